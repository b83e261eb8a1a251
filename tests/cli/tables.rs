//! How `top`, `inlines` and `annotate` look.

use bstr::ByteSlice;

use crate::support::gmon::Gmon;
use crate::support::{Folder, assert_has, elf, fixture, have, rows};

#[test]
fn tables_fit_the_terminal() {
    let folder = Folder::with("cpp");
    for (width, command) in [60, 80, 140]
        .into_iter()
        .flat_map(|width| ["top", "top --full-names", "inlines", "annotate"].map(|it| (width, it)))
    {
        let text = folder.shell(&format!("COLUMNS={width} $GMONR {command} exe")).text();
        assert!(text.lines().all(|line| line.chars().count() <= width), "{command} at {width}:\n{text}");
    }
}

#[test]
fn colour_needs_a_terminal_and_honours_no_color() {
    if have(&["script"]) {
        let folder = Folder::with("cpp");
        let is_coloured = |script: &str| folder.shell(script).text().contains('\x1b');
        assert!(is_coloured("NO_COLOR= script -qec \"$GMONR top exe\" /dev/null"));
        assert!(!is_coloured("NO_COLOR=1 script -qec \"$GMONR top exe\" /dev/null") && !is_coloured("$GMONR top exe"));
        assert_has(
            &folder.shell("script -qc \"$GMONR export --format pprof exe\" /dev/null").text(),
            &["binary", "-o"],
        );
    }
}

#[test]
fn top_limits_filters_sorts_and_shortens() {
    let folder = Folder::with("cpp");
    let all = rows(&folder.json("top exe")["rows"]).len();
    assert_has(&folder.gmonr("top exe --limit 2").text(), &[&format!("{} functions left out", all - 2)]);
    assert_eq!(rows(&folder.json("top exe --filter ^geometry::(op|Pol)")["rows"]).len(), 2);
    assert_eq!(folder.json("top exe --sort inclusive")["rows"][0]["name"], "main");
    assert!(!folder.gmonr("top exe").text().contains("(unsigned long)"));
    assert_has(&folder.gmonr("top exe --full-names").text(), &["Polygon::Polygon(unsigned long)"]);
    assert_eq!(Folder::with("work_tree_inline_g").json("top exe --by file")["rows"][0]["name"], "programs/work_tree.c");
}

#[test]
fn the_inline_tree_shows_each_branch() {
    let text = Folder::with("work_tree_inline_g").gmonr("inlines exe").text();
    assert_has(&text, &["├ worker_heavy", "│ └ leaf_accumulate", "└ worker_light", "work_tree.c:16 in worker_heavy"]);
}

#[test]
fn cold_inlined_functions_come_only_on_request() {
    let folder = Folder::with("cpp");
    let [few, all] = ["", "--all"].map(|option| folder.gmonr(&format!("inlines exe {option}")).text());
    assert!(!few.contains("__make_heap") && all.contains("__make_heap"), "{few}");
}

#[test]
fn annotate_finds_moved_sources_however_they_were_saved() {
    let folder = Folder::with("work_tree_pg_g");
    let expected = folder.gmonr("annotate exe").text();
    assert_has(
        &expected,
        &["leaf_accumulate (work_tree.c:8)", "22 calls", "state = (state ^ left) * 6364136223846793005UL;"],
    );
    let heavy = &folder.json("annotate exe --function heavy")["functions"][0];
    assert!(rows(&heavy["lines"]).iter().any(|line| line["line"] == 16 && line["calls"] == 20), "{heavy:#}");

    std::fs::remove_file(folder.path("programs")).unwrap();
    let without_source = folder.json("annotate exe");
    assert_eq!(without_source["notes"][0]["code"], "missing-source");
    assert!(
        rows(&without_source["functions"][0]["lines"])
            .iter()
            .any(|line| line["text"].is_null() && line["self_seconds"] != 0.0)
    );

    let source = fixture("programs/work_tree.c");
    let utf16: Vec<_> = format!("\u{feff}{}", source.as_bstr()).encode_utf16().flat_map(u16::to_le_bytes).collect();
    for saved in [source.replace("\n", "\r\n"), source.replace("One leaf", b"Caf\xe9"), utf16] {
        assert_eq!(folder.write("new hôme/work_tree.c", saved).gmonr("annotate exe -I 'new hôme'").text(), expected);
    }
}

#[test]
fn a_source_edited_since_the_build_is_noted() {
    let folder = Folder::with("work_tree_pg_g");
    assert_eq!(folder.note_codes("annotate exe").len(), 0);
    folder.shell("touch -d 2001-01-01 exe").bytes();
    assert_eq!(folder.note_codes("annotate exe"), ["changed-source"]);
}

#[test]
fn names_stay_text_in_tables_csv_and_markdown() {
    let folder = Folder::with("work_tree_inline_g");
    let exe = elf::renamed(&folder.read("exe"), "leaf_accumulate", b"=1+1,\"|`\x1b[0m\n\xff");
    folder.write("exe", exe);
    for command in ["top exe", "inlines exe", "annotate exe", "diff exe gmon.out gmon.out"] {
        assert_has(&folder.gmonr(command).text(), &["=1+1,\"|`\\u{1b}[0m\\n\u{fffd}"]);
        let csv = folder.gmonr(&format!("{command} --format csv")).bytes();
        let cells: Vec<String> = csv::Reader::from_reader(&csv[..])
            .records()
            .flat_map(|record| record.unwrap().iter().map(String::from).collect::<Vec<_>>())
            .collect();
        assert!(
            cells.iter().any(|cell| cell.starts_with("'=1+1,\"|")) && !cells.iter().any(|cell| cell.starts_with('=')),
            "{command}"
        );
    }
    assert_has(&folder.gmonr("top exe --format markdown").text(), &["| `` =1+1,\"\\|`\\u{1b}"]);
}

#[test]
fn a_count_that_rounds_up_keeps_three_digits() {
    let (folder, mut profile) = (Folder::with("work_tree_pg"), Gmon::of("work_tree_pg"));
    for (count, text) in
        [(999_999, " 999999 "), (9_999_999, " 10.0M "), (99_999_999, " 100M "), (999_999_999, " 1.00G ")]
    {
        for arc in &mut profile.arcs {
            arc[2] = count;
        }
        assert_has(&folder.write("gmon.out", profile.bytes()).gmonr("top --filter worker_light exe").text(), &[text]);
    }
}
