//! The bytes are a `perf.data` or folded stacks. Seed it with one of each, and with `perf record -z` and `-o -`.

#![no_main]

use std::io::Write;

const COMMANDS: [&str; 9] = [
    "top FILE",
    "top FILE FILE --tree",
    "top FILE --by thread",
    "top FILE --from 0.01",
    "annotate FILE",
    "diff FILE FILE",
    "export FILE --format html",
    "export FILE --format callgrind",
    "export FILE --format pprof",
];

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(bytes).unwrap();
    let command = COMMANDS[bytes.iter().fold(0, |all, byte| all ^ usize::from(*byte)) % COMMANDS.len()];
    let words = command.split(' ').map(|word| if word == "FILE" { file.path().into() } else { word.into() });
    gmonr::main(std::iter::once("gmonr".into()).chain(words).collect());
});
