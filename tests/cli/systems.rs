//! Recording is harmless and right on the systems that users have. `.ci/systems` installs those and runs this.

use std::collections::BTreeSet;

use itertools::Itertools;
use rayon::prelude::*;

use crate::support::scenes::{Report, WITHOUT_PERF, with_scenes};
use crate::support::{number, timed};

/// Each system is recorded with each of these.
const OPTIONS: [&str; 2] = ["", "--heap --library-calls"];

const CHOICES: [&[&str]; 8] = [
    &["2.17", "2.28", "2.34", "2.39", "host"],
    &["bfd", "gold", "lld", "mold"],
    &["glibc", "jemalloc", "mimalloc", "tcmalloc_minimal"],
    &["gcc", "clang", "rustc"],
    &["lazy", "now"],
    &["-pg", "-g"],
    &["", WITHOUT_PERF],
    // Each runs as an ordinary user.
    &["plain", "program in a namespace", "gmonr in a namespace"],
];

type System = [&'static str; CHOICES.len()];

/// Few systems, among which every combination of so many choices occurs.
fn covering(at_a_time: usize) -> Vec<System> {
    let all = CHOICES.iter().map(|choices| choices.iter().copied()).multi_cartesian_product();
    let all: Vec<System> = all.map(|system| system.try_into().unwrap()).collect();
    let combinations_of = |system: &System| system.iter().copied().enumerate().combinations(at_a_time).collect_vec();
    let all = all.iter().map(|system| (*system, combinations_of(system))).collect_vec();
    let mut missing: BTreeSet<_> = all.iter().flat_map(|(_, combinations)| combinations).collect();
    let mut systems = Vec::new();
    while !missing.is_empty() {
        let gain = |(_, combinations): &&(_, Vec<_>)| combinations.iter().filter(|it| missing.contains(it)).count();
        let (best, combinations) = all.iter().max_by_key(gain).unwrap();
        missing.retain(|combination| !combinations.contains(combination));
        systems.push(*best);
    }
    systems
}

/// Builds `./app`, its plug-in, and `./small`, which needs as few libraries as it can.
fn build_script([glibc, linker, allocator, compiler, binding, counting, ..]: System) -> String {
    let tools = std::env::var("GMONR_SYSTEMS").expect("run .ci/systems");
    let (root, folder) =
        (format!("{tools}/glibc-{glibc}/x86_64-conda-linux-gnu/sysroot"), format!("{tools}/allocators/lib"));
    let (mut compile, mut link) = (String::new(), format!("-fuse-ld={linker} -Wl,-z,{binding}"));
    if glibc != "host" {
        compile = format!("--sysroot={root}");
        // The system's libgcc_s needs the system's glibc.
        link += &format!(" {compile} -B{root}/usr/lib64 -L{root}/usr/lib64 -L{root}/lib64 -L{folder}");
        link += &format!(" -Wl,--dynamic-linker={root}/lib64/ld-linux-x86-64.so.2,-rpath,{root}/lib64:{folder}");
    }
    // Without that option, the path would not hold for what these libraries need in turn.
    let mut libraries = "-Wl,--disable-new-dtags -pthread -ldl -lrt".to_owned();
    if allocator != "glibc" {
        libraries += &format!(" -Wl,--no-as-needed,--allow-shlib-undefined,-rpath,{folder} {folder}/lib{allocator}.so");
    }
    let program = if compiler == "rustc" {
        format!(
            "gcc -O2 -g {counting} {compile} -Dmain=play -c programs/harm.c
             rustc -O -g --edition 2021 programs/portable.rs -o app -Clinker-features=-lld '-Clink-args=harm.o {link} {libraries} -lc'"
        )
    } else {
        format!("{compiler} -O2 -g {counting} programs/harm.c {link} {libraries} -o app")
    };
    format!(
        "gcc -O2 -g -fPIC -shared {compile} -DENTRY=in_first programs/library.c -o first.so
         gcc -O2 -g -fPIC -shared -DPLUG_IN programs/late_threads.c {link} -pthread -o threads.so
         gcc -O2 -g programs/late_threads.c {link} -ldl -o small
         {program}"
    )
}

fn check(system: System) {
    let [.., counting, sampler, place] = system;
    let folder = with_scenes("gcc").unwrap();
    folder.shell(&format!("{}\n./app endures; ./small", build_script(system))).bytes();
    let (outer, inner) = match place {
        "program in a namespace" => ("unshare --user --map-root-user", "unshare --pid --fork"),
        "gmonr in a namespace" => ("unshare --user --map-root-user --pid --fork --mount-proc", ""),
        _ => ("", ""),
    };
    for options in OPTIONS {
        let record = |program: &str, scene: &str| {
            let arguments = format!("{options} --exe {program} -- {inner} ./{program} {scene}");
            folder.record_as_a_user(&format!("{outer} {sampler}"), &arguments)
        };
        timed(|| {
            record("app", "endures").assert_seconds("on_timer", 0.1).assert_seconds("in_first", 0.1);
            record("small", "").assert_seconds("in_a_thread", 0.1).assert_seconds("before_threads", 0.1);
            check_figures(&record("app", "is_measured"), &format!("{options} {counting}"));
        });
    }
    let count = |command: &str| folder.record_as_a_user(outer, &format!("--count -- {inner} ./{command}"));
    if inner.is_empty() {
        count("app endures").assert_calls("runs_a_plug_in", 1);
        count("small").assert_calls("in_a_thread", 1);
        count("app is_measured").assert_calls("works", 1).assert_calls("getppid", 30_000);
    } else {
        count("small").assert_note("uncounted-instructions");
    }
}

fn check_figures(report: &Report, flags: &str) {
    report.assert_seconds("works", 0.1);
    if flags.contains("-pg") {
        report.assert_calls("works", 1);
    }
    if flags.contains("--library-calls") {
        report.assert_calls("getppid", 30_000);
    }
    if flags.contains("--heap") {
        // An allocator's own libraries may keep a little.
        let leaked = number(&report.0["heap"]["leaked_bytes"]);
        assert!((4_096_000.0..4_100_000.0).contains(&leaked), "{leaked} bytes leaked");
        assert!(number(&report.0["heap"]["allocated_bytes"]) >= leaked + 1e6);
    }
}

fn check_all(systems: Vec<System>) {
    let fails = |&system: &System| {
        let has_failed = std::panic::catch_unwind(|| check(system)).is_err();
        eprintln!("{} {}", if has_failed { "FAILED" } else { "ok" }, system.join(" "));
        has_failed
    };
    let failed: Vec<_> = systems.into_par_iter().filter(fails).collect();
    assert!(failed.is_empty(), "{failed:?}");
}

#[test]
#[ignore = "run by .ci/systems --quick"]
fn each_choice() {
    check_all(covering(1));
}

#[test]
#[ignore = "run by .ci/systems"]
fn each_pair_of_choices() {
    check_all(covering(2));
}
