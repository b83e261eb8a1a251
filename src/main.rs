use std::process::ExitCode;

fn main() -> ExitCode {
    gmonr::main(std::env::args_os().collect()).into()
}
