//! Pins what every subcommand prints in every format, so that a change shows exactly what it does to the output.
//! `INSTA_UPDATE=always cargo test --test cli snapshots` writes them again.

use bstr::ByteSlice;
use itertools::Itertools;

use crate::support::{Folder, fixture, page_stacks, pprof};

const CASES: [&str; 9] = [
    "cpp",
    "cycles",
    "cycles_mingw64",
    "fortran",
    "namesakes",
    "openmp",
    "rust",
    "work_tree_inline_g",
    "work_tree_pg_g",
];

/// Standard output and then standard error, beneath the command.
fn transcript(folder: &Folder, command: &str) -> String {
    let ran = folder.gmonr(command);
    format!("$ gmonr {command}\n{}{}\n", ran.text(), ran.stderr())
}

/// JSON is long, and its first rows show all its keys.
fn in_every_format(folder: &Folder, command: &str) -> String {
    let formats = ["table", "markdown --limit 3", "csv --limit 12", "json --limit 2"];
    formats.map(|format| transcript(folder, &format!("{command} --format {format}"))).concat()
}

fn for_each_case(name: &str, output_of: impl Fn(&Folder) -> String) {
    for case in CASES {
        insta::assert_snapshot!(format!("{name}-{case}"), output_of(&Folder::with(case)), "");
    }
}

#[test]
fn top() {
    for_each_case("top", |folder| {
        let views =
            ["", " --by symbol", " --by line", " --by file", " --by address", " --fold-system", " --sort inclusive"];
        views.map(|view| in_every_format(folder, &format!("top exe{view}"))).concat()
    });
}

#[test]
fn tree_callers_and_callees() {
    for_each_case("calls", |folder| {
        let views = ["--tree", "--callers burn|leaf|stir|helper|blend|step|Polygon", "--callees ^main|::main"];
        views.map(|view| in_every_format(folder, &format!("top exe {view}"))).concat()
    });
}

#[test]
fn inlines() {
    for_each_case("inlines", |folder| in_every_format(folder, "inlines exe"));
}

/// The text of system headers differs from one machine to the next, so the C++ case shows only its own code.
#[test]
fn annotate() {
    for_each_case("annotate", |folder| {
        let has_headers = folder.read("exe").contains_str("/usr/include/c++");
        in_every_format(
            folder,
            if has_headers { "annotate exe --function ^(main|geometry|.lambda)" } else { "annotate exe" },
        )
    });
}

#[test]
fn diff() {
    let pairs = [
        ("work_tree_pg_g", "work_tree_heavier"),
        ("work_tree_pg_g", "work_tree_inline_g"),
        ("work_tree_pg", "work_tree_inline"),
        ("cycles", "cycles_dwarf2"),
        ("cpp", "cpp"),
    ];
    for (old, new) in pairs {
        let folder = Folder::with(old);
        for file in ["exe", "gmon.out"] {
            folder.write(&format!("new/{file}"), fixture(&format!("{new}/{file}")));
        }
        let views = ["", " --calls", " --normalize"];
        let text = views.map(|view| in_every_format(&folder, &format!("diff exe gmon.out new/exe new/gmon.out{view}")));
        insta::assert_snapshot!(format!("diff-{old}-{new}"), text.concat(), "");
    }
}

#[test]
fn export() {
    for_each_case("export", |folder| {
        let text =
            ["folded", "dot", "callgrind"].map(|format| transcript(folder, &format!("export exe --format {format}")));
        [text.concat(), svg_titles(folder), pprof_stacks(folder), page_figures(folder)].join("\n\n")
    });
}

fn svg_titles(folder: &Folder) -> String {
    let svg = folder.gmonr("export exe --format svg").text();
    svg.split("<title>").skip(1).map(|rest| rest.split("</title>").next().unwrap()).join("\n")
}

fn pprof_stacks(folder: &Folder) -> String {
    let lines = pprof::stacks(&folder.gmonr("export exe --format pprof").bytes()).into_iter().map(|stack| {
        let frames = stack.frames.iter().map(|(name, line)| format!("{name:.40}:{line}")).join(" < ");
        format!("{frames}: {} calls, {} ns", stack.calls, stack.nanoseconds)
    });
    lines.sorted().join("\n")
}

/// What the page's script makes of them is tested in a browser.
fn page_figures(folder: &Folder) -> String {
    let stacks = page_stacks(&folder.gmonr("export exe --format html").text());
    let lines = stacks.iter().map(|(names, samples)| {
        format!("{}: {samples:.3} samples", names.iter().map(|name| format!("{name:.40}")).join(" < "))
    });
    lines.sorted().join("\n")
}
