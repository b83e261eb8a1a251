//! The kernel's sampler beside perf, from the start of the program to the report, and the reading of perf's files.

use std::fs;
use std::path::Path;

use crate::GMONR;
use crate::measure::measure;
use crate::usage::{ONE_CORE, bytes_in, median, ratio, usage_of};

const RECORD: &str = "perf record -q -e cpu-clock -F 1000 --call-graph dwarf -o perf.data";
const REPORT: &str = "perf report --stdio -i perf.data";

pub fn print_table(inputs: &Path) {
    println!(
        "| At 1 kHz | `-F 1000` ÷ plain run | gmonr | perf | gmonr's recording | `perf.data` | `gmonr top perf.data` | `perf report` |"
    );
    println!("|---|--:|--:|--:|--:|--:|--:|--:|");
    let seconds = |command: &str| median((0..3).map(|_| usage_of(inputs, command).seconds));
    for (name, program) in [("Lua", "lua_plain/exe 1 20"), ("SQLite", "sqlite_plain/exe")] {
        let (plain, fast) = (format!("{GMONR} run {program}"), format!("{GMONR} run -F 1000 {program}"));
        let cost = ratio(inputs, ONE_CORE, &fast, &plain);
        let (ours, recording) = (seconds(&fast), seconds(&format!("{RECORD} {program}")));
        let theirs = recording + seconds(REPORT);
        let [import, report] = [&[GMONR, "top", "perf.data"][..], &REPORT.split(' ').collect::<Vec<_>>()]
            .map(|command| measure(inputs, command).milliseconds);

        _ = fs::remove_dir_all(inputs.join("saved"));
        usage_of(inputs, &format!("{GMONR} run -F 1000 -o saved {program}"));
        let [our_size, their_size] = ["saved/run-1", "perf.data"].map(|path| bytes_in(&inputs.join(path)) / 1e6);
        println!(
            "| {name} | {cost:.2}× | {ours:.2} s | {theirs:.2} s | {our_size:.2} MB | {their_size:.0} MB | {import:.0} ms | {report:.0} ms |"
        );
    }
    println!();
}
