//! How time and memory grow when a generated input is ten times as large.

use std::fs;
use std::path::Path;
use std::process::Command;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use crate::GMONR;
use crate::measure::measure;

const BASE: u64 = 0x1000_0000;
const FUNCTION_BYTES: u64 = 32;
const CALL_BYTES: u64 = 5;

/// The caller and callee of each arc, among this many functions.
type Shape = fn(u64) -> Vec<(u64, u64)>;

fn five_arcs_each(functions: u64) -> Vec<(u64, u64)> {
    let mut random = StdRng::seed_from_u64(1);
    (0..5 * (functions - 1)).map(|arc| (arc / 5, random.random_range(arc / 5 + 1..functions))).collect()
}

const SHAPES: [(&str, Shape); 4] = [
    ("Five arcs each", five_arcs_each),
    ("One cycle through all", |functions| (0..functions).map(|at| (at, at % (functions - 1) + 1)).collect()),
    ("All call one", |functions| (1..functions).map(|at| (at, 0)).collect()),
    ("One chain", |functions| (1..functions).map(|at| (at - 1, at)).collect()),
];

pub fn print_table(folder: &Path) {
    fs::create_dir_all(folder).unwrap();
    println!(
        "\n| Input | Command | Small | Ten times as large | Growth in time | In memory |\n|---|---|--:|--:|--:|--:|"
    );
    let print_row = |name: &str, command: &str, arguments: [[String; 2]; 2]| {
        let [small, large] = arguments.map(|files| {
            let line = format!("{} {}", command.trim_start_matches("report"), files.join(" "));
            measure(folder, &[GMONR].into_iter().chain(line.split_whitespace()).collect::<Vec<_>>())
        });
        println!(
            "| {name} | {command} | {small} | {large} | {:.1}× | {:.1}× |",
            large.milliseconds / small.milliseconds,
            large.megabytes / small.megabytes
        );
    };
    let sizes = [100_000, 1_000_000];
    for (name, shape) in SHAPES {
        let files = sizes.map(|functions| {
            fs::write(folder.join(format!("{functions}.out")), profile(functions, &shape(functions))).unwrap();
            [executable(folder, functions), format!("{functions}.out")]
        });
        ["report", "top"].iter().for_each(|command| print_row(name, command, files.clone()));
    }
    let ranks = [1000, 10_000].map(|ranks| {
        let (job, bytes) = (folder.join(format!("job-{ranks}")), profile(1000, &five_arcs_each(1000)[..1000]));
        fs::create_dir_all(&job).unwrap();
        (0..ranks).for_each(|rank| fs::write(job.join(format!("gmon.out.{rank}")), &bytes).unwrap());
        [executable(folder, 1000), format!("job-{ranks}")]
    });
    for command in ["report", "top --by process"] {
        print_row("A folder of profiles", command, ranks.clone());
    }
}

/// Each function starts with a call, as if to `mcount`. The assembly is for x86-64.
fn executable(folder: &Path, functions: u64) -> String {
    let name = format!("{functions}.exe");
    if !folder.join(&name).exists() {
        let function = |id| {
            format!(
                ".globl f{id}\n.type f{id}, @function\nf{id}: call f0\n.fill {}\n.size f{id}, . - f{id}\n",
                FUNCTION_BYTES - CALL_BYTES
            )
        };
        fs::write(folder.join("program.s"), (0..=functions).map(function).collect::<String>()).unwrap();
        let placement = format!("-Wl,-e,f0,-Ttext={BASE:#x}");
        assert!(
            Command::new("gcc")
                .args(["-nostdlib", "-static", &placement, "program.s", "-o", &name])
                .current_dir(folder)
                .status()
                .unwrap()
                .success()
        );
    }
    name
}

/// Every tenth function has samples.
fn profile(functions: u64, arcs: &[(u64, u64)]) -> Vec<u8> {
    let (address, bins) = (|function| BASE + function * FUNCTION_BYTES, functions * FUNCTION_BYTES / 4);
    let range = [BASE, address(functions)].map(u64::to_le_bytes);
    let counts = [bins as u32, 100].map(u32::to_le_bytes);
    let mut bytes =
        [&b"gmon\x01"[..], &[0; 16], range.as_flattened(), counts.as_flattened(), b"seconds\0\0\0\0\0\0\0\0s"].concat();
    bytes.extend((0..bins).flat_map(|bin| (if bin % 80 == 3 { 1 + bin as u16 % 97 } else { 0 }).to_le_bytes()));
    for &(caller, callee) in arcs {
        let ends = [address(caller) + 16, address(callee) + CALL_BYTES].map(u64::to_le_bytes);
        bytes.extend([&[1][..], ends.as_flattened(), &(1 + caller as u32 % 9).to_le_bytes()].concat());
    }
    bytes
}
