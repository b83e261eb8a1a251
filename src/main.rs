fn main() -> std::process::ExitCode {
    gmonr::main()
}
