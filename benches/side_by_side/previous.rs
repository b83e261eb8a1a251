//! This build beside another one, which `GMONR_PREVIOUS` names. They take turns, so both meet the same machine.

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use crate::{GMONR, SUBCOMMANDS};

const ROUNDS: usize = 41;

pub fn print_table(folder: &Path, previous: &Path) {
    println!("\n| Command on glslang | Previous | This build | Ratio |\n|---|--:|--:|--:|");
    for command in std::iter::once("exe").chain(SUBCOMMANDS) {
        let mut times = [Vec::new(), Vec::new()];
        for round in 0..ROUNDS {
            for side in [round % 2, 1 - round % 2] {
                times[side].push(milliseconds_of([previous, GMONR.as_ref()][side], command, folder));
            }
        }
        let [before, now] = times.map(|mut times| *times.select_nth_unstable_by(ROUNDS / 2, f64::total_cmp).1);
        println!("| `{command}` | {before:.1} ms | {now:.1} ms | {:.2} |", now / before);
    }
}

fn milliseconds_of(gmonr: &Path, arguments: &str, folder: &Path) -> f64 {
    let mut command = Command::new(gmonr);
    command.args(arguments.split(' ')).current_dir(folder).stdout(Stdio::null()).stderr(Stdio::null());
    let start = Instant::now();
    assert!(command.status().unwrap().success());
    start.elapsed().as_secs_f64() * 1e3
}
