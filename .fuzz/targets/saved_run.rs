//! The bytes are the manifest of a stored run if they have its first key, and otherwise its recording, unpacked.

#![no_main]

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;

const STORED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../fixtures/stored/run-v3");
const RECORDING: &str = "run-1/recording.jsonl.gz";
const COMMANDS: [&str; 13] = [
    "DIR",
    "top DIR DIR",
    "top DIR --by line",
    "top DIR --tree",
    "top DIR --timeline",
    "top DIR --metric peak --from 0.1",
    "export DIR --format firefox",
    "inlines DIR",
    "annotate DIR",
    "diff DIR DIR",
    "export DIR --format html",
    "export DIR --format callgrind",
    "export DIR --format pprof",
];

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let (stored, folder) = (Path::new(STORED), tempfile::tempdir().unwrap());
    let folder = folder.path();
    fs::create_dir(folder.join("run-1")).unwrap();
    let is_manifest = bytes.windows(14).any(|window| window == b"format_version");
    let fuzzed = if is_manifest { "manifest.json" } else { RECORDING };
    let mut file = File::create(folder.join(fuzzed)).unwrap();
    if is_manifest {
        file.write_all(bytes).unwrap();
    } else {
        flate2::write::GzEncoder::new(file, flate2::Compression::none()).write_all(bytes).unwrap();
    }
    // Linking fails for what is there already.
    for entry in fs::read_dir(stored).unwrap().chain(fs::read_dir(stored.join("run-1")).unwrap()) {
        let path = entry.unwrap().path();
        _ = std::os::unix::fs::symlink(&path, folder.join(path.strip_prefix(stored).unwrap()));
    }
    let command = COMMANDS[bytes.iter().fold(0, |all, byte| all ^ usize::from(*byte)) % COMMANDS.len()];
    let words = command.split(' ').map(|word| if word == "DIR" { folder.into() } else { word.into() });
    gmonr::main(std::iter::once("gmonr".into()).chain(words).collect());
});
