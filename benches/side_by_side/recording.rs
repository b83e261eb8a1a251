//! What recording costs: the CPU time of a program under each runtime, and gmonr's memory over a long run.

use std::fs;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use crate::GMONR;

const ROUNDS: usize = 5;
const PERF: &str = "perf record -q -e cpu-clock -F 250 --call-graph dwarf -o perf.data";

pub fn print_tables(inputs: &Path) {
    println!("| Program | No `-pg` | No `-pg`, gmonr | No `-pg`, perf | `-pg`, glibc | `-pg`, gmonr | gmonr ÷ glibc |");
    println!("|---|--:|--:|--:|--:|--:|--:|");
    // Sharing one core, two commands meet the same drift. Threads need several to get in each other's way.
    for (name, program, arguments, pinning) in [
        ("Lua", "lua", "1 60", "taskset -c 0"),
        ("SQLite", "sqlite", "", "taskset -c 0"),
        ("Lua in four threads", "lua", "4 15", ""),
    ] {
        let (plain, counted) = (format!("{program}_plain/exe {arguments}"), format!("{program}/exe {arguments}"));
        let (recorded_plain, recorded) = (format!("{GMONR} run {plain}"), format!("{GMONR} run {counted}"));
        let ratio = |of: &str, to: &str| {
            median((0..ROUNDS).map(|_| {
                let [of, to] = [of, to].map(|command| start(inputs, &format!("{pinning} {command}")));
                usage_of(of).0 / usage_of(to).0
            }))
        };
        let others = [&recorded_plain, &format!("{PERF} {plain}"), &counted, &recorded];
        let beside_plain = others.map(|other| format!("{:.2}×", ratio(other, &plain))).join(" | ");
        let seconds = usage_of(start(inputs, &plain)).0;
        println!("| {name} | {seconds:.2} s | {beside_plain} | {:.2} |", ratio(&recorded, &counted));
    }

    println!("\n| CPU time of Lua | Peak memory of gmonr | The recording | The whole folder |\n|--:|--:|--:|--:|");
    for rounds in [60, 600] {
        let saved = inputs.join("saved");
        _ = fs::remove_dir_all(&saved);
        let (seconds, megabytes) = usage_of(start(inputs, &format!("{GMONR} run -o saved lua/exe 1 {rounds}")));
        let (recording, whole) = (bytes_in(&saved.join("run-1/recording.jsonl.gz")) / 1e3, bytes_in(&saved) / 1e6);
        println!("| {seconds:.0} s | {megabytes:.0} MB | {recording:.0} KB | {whole:.1} MB |");
    }
    println!();
}

/// All that gmonr does while threads sleep: a run that sleeps, less one that ends at once.
pub fn print_cost_of_looks(inputs: &Path) {
    const SECONDS: u32 = 10;
    println!("| Sleeping threads | Share of one core |\n|--:|--:|");
    for threads in [1, 1000] {
        let cost =
            |seconds| usage_of(start(inputs, &format!("{GMONR} run --no-notes sleepers/exe {threads} {seconds}"))).0;
        let share = median((0..3).map(|_| (cost(SECONDS) - cost(0)) / f64::from(SECONDS)));
        println!("| {threads} | {:.1}% |", 100.0 * share);
    }
    println!();
}

fn start(folder: &Path, command: &str) -> Child {
    let mut shell = Command::new("sh");
    shell.args(["-c", &format!("exec {command}")]).current_dir(folder).stdout(Stdio::null()).spawn().unwrap()
}

/// The CPU seconds of a process with its children, and the peak memory of the largest in megabytes.
fn usage_of(child: Child) -> (f64, f64) {
    // SAFETY: these are plain numbers, which `wait4` only fills in.
    let (status, usage) = unsafe {
        let (mut status, mut usage): (_, libc::rusage) = std::mem::zeroed();
        libc::wait4(child.id().cast_signed(), &mut status, 0, &mut usage);
        (status, usage)
    };
    assert_eq!(status, 0, "a command of the benchmark failed");
    let seconds = [usage.ru_utime, usage.ru_stime].map(|time| time.tv_sec as f64 + time.tv_usec as f64 / 1e6);
    (seconds[0] + seconds[1], usage.ru_maxrss as f64 / 1024.0)
}

fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values: Vec<_> = values.collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

fn bytes_in(path: &Path) -> f64 {
    match fs::read_dir(path) {
        Ok(entries) => entries.map(|entry| bytes_in(&entry.unwrap().path())).sum(),
        Err(_) => path.metadata().unwrap().len() as f64,
    }
}
