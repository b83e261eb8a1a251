//! Prints the tables of `docs/performance.md`. `cargo bench -- NAME` prints only some.

mod browser;
mod counting;
mod heap;
mod kernel;
mod measure;
mod page;
mod previous;
mod recording;
mod scale;
mod usage;

use std::path::Path;
use std::process::Command;

use measure::{Cost, measure};

const GMONR: &str = env!("CARGO_BIN_EXE_gmonr");
const PROJECT: &str = env!("CARGO_MANIFEST_DIR");
const SUBCOMMANDS: [&str; 5] =
    ["top exe", "inlines exe", "annotate exe", "diff exe gmon.out gmon.out", "export exe --format html"];

fn main() {
    let inputs = Path::new(env!("CARGO_TARGET_TMPDIR")).join("bench");
    let names: Vec<_> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let is_wanted = |table: &str| names.is_empty() || names.iter().any(|name| name == table);
    let build = |programs: &[&str]| {
        let mut script = Command::new(format!("{PROJECT}/benches/build-programs"));
        assert!(script.arg(&inputs).args(programs).status().unwrap().success());
    };
    if is_wanted("recording") {
        build(&["lua", "lua_plain", "sqlite", "sqlite_plain"]);
        recording::print_tables(&inputs);
    }
    if is_wanted("waiting") {
        build(&["sleepers"]);
        recording::print_cost_of_polling(&inputs);
    }
    if is_wanted("heap") {
        build(&["lua_plain", "containers_plain"]);
        heap::print_tables(&inputs);
    }
    if is_wanted("counting") {
        build(&["lua_plain", "sqlite_plain", "containers_plain", "glslang_plain", "llvm"]);
        counting::print_tables(&inputs);
    }
    if is_wanted("kernel") {
        build(&["lua_plain", "sqlite_plain"]);
        kernel::print_table(&inputs);
    }
    if let Some(previous) = std::env::var_os("GMONR_PREVIOUS").filter(|_| is_wanted("previous")) {
        build(&["glslang"]);
        previous::print_table(&inputs.join("glslang"), &std::path::absolute(previous).unwrap());
    }
    if is_wanted("gprof") {
        build(&["sqlite", "glslang", "llvm"]);
        beside_gprof(&inputs);
    }
    if is_wanted("page") {
        build(&["glslang"]);
        page::print_table(&inputs.join("glslang"));
    }
    if is_wanted("browser") {
        build(&["glslang", "lua_plain"]);
        browser::print_table(&inputs);
    }
    if is_wanted("scale") {
        scale::print_table(&inputs.join("scale"));
    }
}

fn beside_gprof(inputs: &Path) {
    let gprof = std::env::var("GPROF").unwrap_or("gprof".into());
    let [tiny, sqlite, glslang, llvm] = [
        Path::new(PROJECT).join("fixtures/work_tree_pg"),
        inputs.join("sqlite"),
        inputs.join("glslang"),
        inputs.join("llvm"),
    ];
    let one = ["exe", "gmon.out"];
    let many: Vec<_> = std::iter::once("exe").chain(["gmon.out"; 256]).collect();
    let jobs: [(&str, &Path, &[&str], &[&str]); 7] = [
        ("Tiny program", &tiny, &[], &one),
        ("SQLite", &sqlite, &[], &one),
        ("glslang", &glslang, &[], &one),
        ("LLVM", &llvm, &[], &one),
        ("256 SQLite profiles", &sqlite, &[], &many),
        ("SQLite `-l`", &sqlite, &["-l"], &one),
        ("glslang `-l`", &glslang, &["-l"], &one),
    ];
    println!("| Job | gprof | gmonr | Speed-up | Reading the inputs | Same bytes |\n|---|--:|--:|--:|--:|---|");
    for (name, folder, options, files) in jobs {
        let theirs = measure(folder, &[&[&gprof, "-b"], options, files].concat());
        let ours = measure(folder, &[&[GMONR], options, files].concat());
        let reading = measure(folder, &[&["cat"], files].concat()).milliseconds;
        let is_same = if ours.output_checksum == theirs.output_checksum { "yes" } else { "NO" };
        println!(
            "| {name} | {theirs} | {ours} | {:.1}× | {reading:.1} ms | {is_same} |",
            theirs.milliseconds / ours.milliseconds
        );
    }
    println!("\n| Command on glslang | gmonr | Share of gprof's report |\n|---|--:|--:|");
    let report = measure(&glslang, &[&gprof, "-b", "exe", "gmon.out"]);
    for command in SUBCOMMANDS {
        let ours: Cost = measure(&glslang, &std::iter::once(GMONR).chain(command.split(' ')).collect::<Vec<_>>());
        println!(
            "| `{}` | {ours} | {:.0}% |",
            command.split(' ').next().unwrap(),
            100.0 * ours.milliseconds / report.milliseconds
        );
    }
}
