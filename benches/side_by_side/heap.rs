//! What `--heap` and `--library-calls` add to a plain `gmonr run`, beside heaptrack.

use std::path::Path;

use crate::GMONR;
use crate::usage::{ONE_CORE, ratio, usage_of};

pub fn print_tables(inputs: &Path) {
    println!("| Program | `--heap` | `--heap=all` | `--library-calls` | heaptrack |\n|---|--:|--:|--:|--:|");
    for (name, program, pinning) in [
        ("Lua", "lua_plain/exe 1 20", ONE_CORE),
        ("STL containers", "containers_plain/exe", ONE_CORE),
        ("Lua in four threads", "lua_plain/exe 4 5", ""),
    ] {
        let plain = format!("{GMONR} run {program}");
        let [heap, all, calls] = ["--heap", "--heap=all", "--library-calls"]
            .map(|option| ratio(inputs, pinning, &format!("{GMONR} run {option} {program}"), &plain));
        let heaptrack = usage_of(inputs, &format!("heaptrack -o heaptrack {program}")).seconds;
        println!(
            "| {name} | {heap:.2}× | {all:.1}× | {calls:.2}× | {:.1}× |",
            heaptrack / usage_of(inputs, &plain).seconds
        );
    }
    println!();
}
