//! The HTML page in real browsers. Each test here writes pages, and a script in `tests/page/` drives them.

use serde_json::json;

use crate::export::hostile;
use crate::support::gmon::Gmon;
use crate::support::{Folder, RECORDER, Ran, elf, have, in_project, timed};

fn drive(folder: &Folder, script: &str) {
    drive_in("chromium", folder, script);
}

fn drive_in(browser: &str, folder: &Folder, script: &str) {
    if have(&[browser, "node", "node_modules"]) {
        let mut node = folder.command("node", "");
        node.arg(in_project(&format!("tests/page/{script}.mjs")));
        node.env("BROWSER", which::which(browser).unwrap());
        let ran = Ran(node.output().unwrap());
        assert!(ran.0.status.success(), "{script} failed:\n{}{}", String::from_utf8_lossy(&ran.0.stdout), ran.stderr());
    }
}

/// Writes a case's page into `folder` as `NAME.html`.
fn add_page(folder: &Folder, name: &str, case: &Folder) {
    folder.write(&format!("{name}.html"), case.gmonr("export exe --format html").bytes());
}

/// The comparison of two programs that have little in common.
fn add_unrelated_page(folder: &Folder) {
    let [old, new] = ["work_tree_pg_g", "cycles"].map(|case| in_project("fixtures").join(case).display().to_string());
    let unrelated = format!("diff '{old}/exe' '{old}/gmon.out' '{new}/exe' '{new}/gmon.out' --format html");
    folder.write("unrelated.html", folder.gmonr(&unrelated).bytes());
}

fn with_pages(cases: &[&str]) -> Folder {
    let folder = Folder::with(cases[0]);
    for case in cases {
        add_page(&folder, case, &Folder::with(case));
    }
    folder
}

/// With one of the programs in `tests/page/` built as `exe`, where it can be recorded.
fn with_program(source: &str) -> Option<Folder> {
    have(&[RECORDER, "gcc"]).then(|| {
        let folder = Folder::with("cycles");
        folder.write(source, std::fs::read(in_project("tests/page").join(source)).unwrap());
        folder.shell(&format!("gcc -g -pg -pthread -Iprograms {source} -o exe")).bytes();
        folder
    })
}

#[test]
fn a_reader_can_follow_a_problem_and_come_back() {
    let folder = with_pages(&["work_tree_inline_g", "cpp"]);
    add_page(&folder, "hostile", &hostile());
    drive(&folder, "navigation");
}

#[test]
fn the_figures_are_those_of_top() {
    let folder = with_pages(&["cycles", "cpp", "namesakes", "work_tree_inline_g"]);
    let rateless = Folder::with("cycles");
    rateless.write("gmon.out", Gmon { rate: 0, ..Gmon::of("cycles") }.bytes());
    add_page(&folder, "rateless", &rateless);

    // Of 16 samples at 8 a second, one is exactly 6.25% and 0.125 seconds, which JavaScript alone would round up.
    let (ties, mut profile) = (Folder::with("cycles"), Gmon { rate: 8, ..Gmon::of("cycles") });
    profile.bins.fill(0);
    for (function, samples) in [("burn", 15), ("ping", 1)] {
        let bin = profile.bin_of(elf::address_of(&ties.read("exe"), function) + 16);
        profile.bins[bin] = samples;
    }
    add_page(&folder, "ties", ties.write("gmon.out", profile.bytes()));

    for (name, case) in [("cpp", &Folder::with("cpp")), ("namesakes", &Folder::with("namesakes")), ("ties", &ties)] {
        folder.write(&format!("{name}.md"), case.gmonr("top exe --format markdown --limit 0").bytes());
    }
    folder.write("cycles.md", folder.gmonr("top exe --format markdown --limit 0").bytes());
    folder.write("folded.md", Folder::with("cpp").gmonr("top exe --fold-system --format markdown --limit 0").bytes());
    drive(&folder, "figures");
}

#[test]
fn each_graph_divides_the_same_time() {
    drive(&with_pages(&["work_tree_inline_g", "work_tree_pg_g"]), "graphs");
}

/// `main` is long and calls 150 functions, which all call `hub`. It has two loops, of which one is in an included file.
#[test]
fn nothing_of_a_large_function_is_out_of_reach() {
    if !have(&["gcc"]) {
        return;
    }
    let spin =
        |name: &str, rounds: u32| format!("for (long {name} = 0; {name} < {rounds}; {name}++) noise += {name};\n");
    let spokes: String = (0..150).map(|number| format!("void spoke_{number}(void) {{ hub(); }}\n")).collect();
    let calls: String = (0..150).map(|number| format!("spoke_{number}();\n")).collect();
    let (hottest, included) = (spin("hottest", 400_000_000), spin("included", 100_000_000));
    // glibc sizes its table of calls by the size of the code.
    let head = "asm(\".text; .skip 100000\");\nvolatile long noise;\nvoid hub(void) {}\n";
    let program = format!("{head}{spokes}int main(void) {{\n{calls}{hottest}#include \"part.inc\"\n}}\n");
    let folder = Folder::with("cycles");
    folder.write("long.c", program).write("part.inc", included);
    folder.shell("rm gmon.out; gcc -g -pg long.c -o exe; ./exe; $GMONR export exe -o long.html").bytes();
    drive(&folder, "large");
}

#[test]
fn a_very_deep_chain_is_cut() {
    const DEPTH: u64 = 30_000;
    const BASE: u64 = 0x10_0000;
    const FUNCTION_BYTES: u64 = 32;
    if !have(&["gcc"]) {
        return;
    }
    let address = |function: u64| BASE + function * FUNCTION_BYTES;
    let assembly =
        |at| format!(".globl f{at}\n.type f{at}, %function\nf{at}: .skip {FUNCTION_BYTES}\n.size f{at}, . - f{at}\n");
    let profile = Gmon {
        low: BASE,
        high: address(DEPTH),
        rate: 100,
        bins: vec![1; DEPTH as usize],
        arcs: (1..DEPTH).map(|callee| [address(callee - 1) + 16, address(callee) + 8, 1]).collect(),
        blocks: Vec::new(),
    };
    let folder = Folder::with("cycles");
    folder.write("gmon.out", profile.bytes()).write("chain.s", (0..DEPTH).map(assembly).collect::<String>());
    folder.shell(&format!("gcc -nostdlib -static -Wl,-e,f0,-Ttext={BASE:#x} chain.s -o exe")).bytes();
    folder.gmonr("export exe -o deep.html").bytes();
    assert!(folder.read("deep.html").len() < 3_000_000);
    drive(&folder, "deep");
}

#[test]
fn a_recorded_run_can_be_narrowed() {
    timed(|| {
        let Some(folder) = with_program("crew.c") else { return };
        let script = "$GMONR run -o saved -- ./exe; $GMONR export saved -o crew.html
            $GMONR export saved --waiting --thread sleeper -o sleeper.html
            top() { $GMONR top saved --format markdown --limit 0 $2 > $1.md; }
            top all; top miller '--thread miller'; top waiting --waiting
            $GMONR run -o many -- ./exe 70; $GMONR export many -o crowd.html";
        folder.shell(script).bytes();
        drive(&folder, "recorded");
    });
}

/// `steady` and `growing` both spend their time in `spin`. The new side gives `growing` five times the work.
#[test]
fn a_comparison_is_coloured_by_its_verdicts() {
    timed(|| {
        let Some(folder) = with_program("growing.c") else { return };
        folder.shell("$GMONR run -o old -- ./exe 1; $GMONR run -o new -- ./exe 5").bytes();
        let gated = folder.gmonr("diff old new --format html --fail-if-slower 10");
        gated.assert_fails(3, &["--fail-if-slower"]);
        folder.write("slower.html", gated.0.stdout);
        folder.write("slower.md", folder.gmonr("diff old new --format markdown --limit 0").bytes());
        folder.write("faster.html", folder.gmonr("diff new old --format html").bytes());
        folder.write("narrowed.html", folder.gmonr("diff old new --from 0.1 --format html").bytes());
        folder.write("growth.html", folder.gmonr("diff old new --scale 2 --format html").bytes());
        add_unrelated_page(&folder);
        drive(&folder, "comparison");
    });
}

#[test]
fn everyone_can_use_it() {
    drive(&with_pages(&["cycles", "cpp"]), "access");
}

fn with_the_shop() -> Option<Folder> {
    let folder = with_program("shop.c")?;
    let script = "$GMONR run --heap -o old -- ./exe; cp exe newer; $GMONR run -o new -- ./newer more; $GMONR export old -o shop.html
        $GMONR export old --thread picker -o picker.html; $GMONR diff old new --format html >changed.html";
    folder.shell(script).bytes();
    let view = |(metric, thread, from, to): (&str, &str, f64, f64)| {
        let only = if thread.is_empty() { String::new() } else { format!("--thread {thread}") };
        let top = folder.json(&format!("top old --limit 0 --metric {metric} --from {from} --to {to} {only}"));
        json!({ "state": format!("metric={metric}&from={from}&to={to}"), "thread": thread, "top": top })
    };
    let views = [
        ("cpu", "", 0.0, 99.0),
        ("cpu", "", 0.1235, 0.5),
        ("wall", "picker", 0.2, 0.45),
        ("waiting", "", 0.3, 99.0),
        ("leaked", "", 0.0, 99.0),
        ("leaked", "", 0.3, 0.5),
        ("peak", "", 0.4, 99.0),
    ];
    folder.write("views.json", json!(views.map(view)).to_string());
    let faults = format!("gcc -g '{}' -o faults", in_project("tests/page/faults.c").display());
    folder.shell(&format!("{faults}; $GMONR run --heap -o slow ./faults; $GMONR export slow -o faults.html")).bytes();
    folder.shell("$GMONR run --count -o exact ./faults 100000; $GMONR export exact -o counted.html").bytes();
    add_page(&folder, "estimated", &Folder::with("cycles"));
    add_page(&folder, "inlined", &Folder::with("cpp"));
    add_unrelated_page(&folder);
    Some(folder)
}

#[test]
fn metrics_periods_and_every_way_around_work_in_chromium() {
    timed(|| {
        with_the_shop().inspect(|folder| drive(folder, "shop"));
    });
}

#[test]
fn metrics_periods_and_every_way_around_work_in_firefox() {
    timed(|| {
        with_the_shop().inspect(|folder| drive_in("firefox-esr", folder, "shop"));
    });
}
