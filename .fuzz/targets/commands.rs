//! Runs one of gmonr's commands on the fuzzer's bytes.

use std::io::Write;

pub const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../fixtures");

/// `EXE` and `GMON` stand for the two files.
const COMMANDS: [&str; 16] = [
    "EXE GMON",
    "EXE GMON -l -z -C -q",
    "EXE GMON -T -c -r -p -q",
    "EXE GMON --exact -c --format json",
    "EXE GMON -A -x -l -pcycles.c -Nmain",
    "top EXE GMON",
    "top EXE GMON --by line --format csv",
    "inlines EXE GMON --all",
    "annotate EXE GMON",
    "diff EXE GMON GMON --fail-if-more-calls 1",
    "export EXE GMON --format html",
    "export EXE GMON --format svg",
    "export EXE GMON --format dot",
    "export EXE GMON --format callgrind",
    "export EXE GMON --format pprof",
    "EXE GMON GMON -i -p",
];

/// `bytes` take the place of the word `fuzzed`, and `other` is the path of the other file.
pub fn run(bytes: &[u8], fuzzed: &str, other: &str) {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(bytes).unwrap();
    let command = COMMANDS[bytes.iter().fold(0, |all, byte| all ^ usize::from(*byte)) % COMMANDS.len()];
    let words = command.split(' ').map(|word| match word {
        _ if word == fuzzed => file.path().into(),
        "EXE" | "GMON" => other.into(),
        _ => word.into(),
    });
    gmonr::main(std::iter::once("gmonr".into()).chain(words).collect());
}
