fn main() -> std::process::ExitCode {
    gmonr::main(std::env::args_os().collect())
}
