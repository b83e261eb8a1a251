//! What `run --count` costs, beside Valgrind's two counters.

use std::path::Path;

use crate::GMONR;
use crate::measure::measure;
use crate::usage::{ONE_CORE, Usage, ratio, usage_of};

const VALGRIND: [&str; 2] = [
    "valgrind -q --tool=callgrind --callgrind-out-file=/dev/null",
    "valgrind -q --tool=cachegrind --cache-sim=no --cachegrind-out-file=/dev/null",
];

pub fn print_tables(inputs: &Path) {
    println!("| Program | Alone | `--count` | Callgrind | Cachegrind |\n|---|--:|--:|--:|--:|");
    for (name, command, pinning) in [
        ("Lua", "lua_plain/exe 1 60", ONE_CORE),
        ("SQLite", "sqlite_plain/exe", ONE_CORE),
        ("STL containers", "containers_plain/exe", ONE_CORE),
        ("glslang", "glslang_plain/exe", ONE_CORE),
        ("Lua in four threads", "lua_plain/exe 4 15", ""),
    ] {
        let seconds = usage_of(inputs, command).seconds;
        let ours = ratio(inputs, pinning, &format!("{GMONR} run --count {command}"), command);
        let [callgrind, cachegrind] =
            VALGRIND.map(|tool| usage_of(inputs, &format!("{tool} {command}")).seconds / seconds);
        println!("| {name} | {seconds:.2} s | {ours:.1}× | {callgrind:.0}× | {cachegrind:.0}× |");
    }

    println!("\n| Counted | CPU time | Peak memory |\n|---|--:|--:|");
    for (name, command) in
        [("Lua", "lua_plain/exe 1 60"), ("Lua, ten times as long", "lua_plain/exe 1 600"), ("LLVM", "llvm/exe")]
    {
        let Usage { seconds, megabytes } = usage_of(inputs, &format!("{GMONR} run --count {command}"));
        println!("| {name} | {seconds:.1} s | {megabytes:.0} MB |");
    }
    let cache = format!("XDG_CACHE_HOME={}", inputs.join("cache").display());
    println!("\nCounting `true` takes {}.\n", measure(inputs, &["env", &cache, GMONR, "run", "--count", "true"]));
}
