//! What recording costs: the CPU time of a program under each runtime, and gmonr's memory over a long run.

use std::fs;
use std::path::Path;

use crate::GMONR;
use crate::usage::{ONE_CORE, Usage, bytes_in, median, ratio, usage_of};

const PERF: &str = "perf record -q -e cpu-clock -F 250 --call-graph dwarf -o perf.data";

pub fn print_tables(inputs: &Path) {
    println!("| Program | No `-pg` | No `-pg`, gmonr | No `-pg`, perf | `-pg`, glibc | `-pg`, gmonr | gmonr ÷ glibc |");
    println!("|---|--:|--:|--:|--:|--:|--:|");
    // Threads need several cores to get in each other's way.
    for (name, program, arguments, pinning) in [
        ("Lua", "lua", "1 60", ONE_CORE),
        ("SQLite", "sqlite", "", ONE_CORE),
        ("Lua in four threads", "lua", "4 15", ""),
    ] {
        let (plain, counted) = (format!("{program}_plain/exe {arguments}"), format!("{program}/exe {arguments}"));
        let (recorded_plain, recorded) = (format!("{GMONR} run {plain}"), format!("{GMONR} run {counted}"));
        let others = [&recorded_plain, &format!("{PERF} {plain}"), &counted, &recorded];
        let beside_plain = others.map(|other| format!("{:.2}×", ratio(inputs, pinning, other, &plain))).join(" | ");
        let seconds = usage_of(inputs, &plain).seconds;
        println!("| {name} | {seconds:.2} s | {beside_plain} | {:.2} |", ratio(inputs, pinning, &recorded, &counted));
    }

    println!("\n| CPU time of Lua | Peak memory of gmonr | The recording | The whole folder |\n|--:|--:|--:|--:|");
    for rounds in [60, 600] {
        let saved = inputs.join("saved");
        _ = fs::remove_dir_all(&saved);
        let Usage { seconds, megabytes } = usage_of(inputs, &format!("{GMONR} run -o saved lua/exe 1 {rounds}"));
        let (recording, whole) = (bytes_in(&saved.join("run-1/recording.jsonl.gz")) / 1e3, bytes_in(&saved) / 1e6);
        println!("| {seconds:.0} s | {megabytes:.0} MB | {recording:.0} KB | {whole:.1} MB |");
    }
    println!();
}

/// All that gmonr does while threads sleep: a run that sleeps, less one that ends at once.
pub fn print_cost_of_polling(inputs: &Path) {
    const SECONDS: u32 = 5;
    println!("| Sleeping threads | Share of one core |\n|--:|--:|");
    for threads in [1, 1000] {
        let cost = |seconds| usage_of(inputs, &format!("{GMONR} run sleepers/exe {threads} {seconds}")).seconds;
        let share = median((0..3).map(|_| (cost(SECONDS) - cost(0)) / f64::from(SECONDS)));
        println!("| {threads} | {:.1}% |", 100.0 * share);
    }
    println!();
}
