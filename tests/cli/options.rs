//! gprof's options that read or write files, and its way of reading a command line.

use std::collections::BTreeSet;

use bstr::ByteSlice;

use crate::support::gmon::{Gmon, HEADER_BYTES};
use crate::support::{Folder, assert_has, elf, fixture, gprof, have, named, rows};

fn utf16(text: &str) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()
}

#[test]
fn arguments_are_read_as_getopt_reads_them() {
    let folder = Folder::with("cycles");
    let expected = folder.gmonr("-b -z -w 60 -pburn --graph exe gmon.out").bytes();
    assert_ne!(expected, folder.gmonr("exe").bytes());
    folder.write("crlf", "-bz -w\r\n60\r\n\r\n'-pburn' @utf16\r\n").write("utf16", utf16("--graph \"exe\""));
    folder.write("a b/é", folder.read("gmon.out"));
    for arguments in [
        "-bzw60 -pburn -q exe",
        "exe --flat=burn gmon.out --gr --wid 9 --wid=60 -zz",
        "@crlf",
        "-zqpburn -q -w60 -pburn -- exe 'a b/é'",
    ] {
        assert_eq!(folder.gmonr(arguments).bytes(), expected, "{arguments}");
    }
    assert_eq!(folder.shell("$GMONR -zw60 -pburn -q exe - < gmon.out").bytes(), expected);
    folder.write("loop", "@loop").gmonr("@loop").assert_fails(1, &["loop", "include each other"]);
}

#[test]
fn the_defaults_are_a_out_and_gmon_out() {
    let folder = Folder::with("cycles");
    folder.write("a.out", folder.read("exe")).write("diff", folder.read("exe"));
    for arguments in ["", "./diff", "-b diff"] {
        assert_eq!(folder.gmonr(arguments).bytes(), fixture("cycles/expected/default.txt"));
    }
}

#[test]
fn bsd_profiles_give_the_same_report() {
    let folder = Folder::with("cycles");
    for (states_rate, name) in [(true, "4.4bsd"), (false, "bsd")] {
        folder.write("bsd.out", Gmon::of("cycles").bsd_bytes(states_rate));
        for option in [String::new(), format!("-O {name}")] {
            assert_eq!(folder.gmonr(&format!("{option} exe bsd.out")).bytes(), fixture("cycles/expected/default.txt"));
        }
        folder.gmonr("-O magic exe bsd.out").assert_fails(1, &["bsd.out", "-O"]);
    }
}

#[test]
fn gprof_reads_a_sum_to_the_same_report() {
    if !have(&[&gprof()]) {
        return;
    }
    let folder = Folder::with("cycles");
    for format in ["", "-O 4.4bsd", "-O bsd"] {
        let profile = Gmon::of("cycles");
        folder.write("in", if format.is_empty() { profile.bytes() } else { profile.bsd_bytes(format.contains("4.4")) });
        assert_eq!(folder.gmonr(&format!("-s {format} exe in in")).text(), "");
        folder.gmonr(&format!("-s {format} exe gmon.sum in")).bytes();
        folder.assert_same_as_gprof(&format!("{format} exe gmon.sum"));
        assert_eq!(folder.gmonr("exe gmon.sum").bytes(), folder.gmonr("exe in in in").bytes());
    }
}

#[test]
fn a_sum_keeps_what_narrow_counters_would_lose() {
    let (folder, mut profile) = (Folder::with("work_tree_pg"), Gmon::of("work_tree_pg"));
    profile.bins.iter_mut().for_each(|count| *count = 40_000 * (*count).min(1));
    profile.arcs.iter_mut().for_each(|arc| arc[2] = 3_000_000_000);
    folder.write("big", profile.bytes()).gmonr("-s exe big big big").bytes();
    let top = folder.json("top exe gmon.sum");
    assert_eq!(top["total_samples"], 3 * profile.samples() as u64);
    assert_eq!(named(&top["rows"], "worker_heavy")["calls"], 9_000_000_000u64);
    assert_eq!(rows(&top["notes"]).len(), 0);
    if have(&[&gprof()]) {
        folder.assert_same_as_gprof("exe gmon.sum");
    }
}

#[test]
fn histograms_of_different_ranges_are_kept_apart() {
    let (folder, whole) = (Folder::with("cycles"), Gmon::of("cycles"));
    let part = |start: usize| {
        Gmon { low: 4 * start as u64, high: 4 * (start + 100) as u64, bins: vec![3; 100], ..whole.clone() }.bytes()
    };
    folder.write("gmon.out", [&part(1200)[..], &part(1100)[HEADER_BYTES..]].concat());
    assert_eq!(folder.json("top exe")["total_samples"], 600);
    if have(&[&gprof()]) {
        folder.assert_same_as_gprof("exe gmon.out");
    }
    folder.write("other", part(1150)).gmonr("exe gmon.out other").assert_fails(1, &["other", "an earlier one covers"]);
}

#[test]
fn an_external_symbol_table_is_read_however_it_was_saved() {
    if !have(&[&gprof(), "nm"]) {
        return;
    }
    let folder = Folder::with("cycles");
    let table = folder.shell("nm --defined-only exe").text().replace("burn", "renamed");
    folder.write("plain", &table).assert_same_as_gprof("-S plain -p -z exe gmon.out");
    let expected = folder.gmonr("-S plain exe").text();
    assert_has(&expected, &["renamed"]);
    for saved in
        [table.replace('\n', "\r\n\r\n").into_bytes(), utf16(&table), [table.as_bytes(), b"0 d caf\xe9\n"].concat()]
    {
        assert_eq!(folder.write("saved", saved).gmonr("-S saved exe").text(), expected);
    }
}

#[test]
fn basic_blocks_are_counted_and_annotated_as_gprof_does() {
    if !have(&[&gprof()]) {
        return;
    }
    let (folder, mut profile) = (Folder::with("cycles"), Gmon::of("cycles"));
    let burn = elf::address_of(&folder.read("exe"), "burn");
    profile.blocks =
        (0..120).map(|block| [burn + 5 * block, [7, 7, 0, 1200, 123_456_789][block as usize % 5]]).collect();
    folder.write("gmon.out", profile.bytes());
    for options in ["-C -l", "-C -l -z", "-A -l", "-A -l -x -m 8", "-i", "-C"] {
        folder.assert_same_as_gprof(&format!("{options} exe gmon.out"));
    }
    assert!(folder.note_codes("exe").contains(&"unused-blocks".into()));
}

#[test]
fn annotated_source_goes_to_files_and_keeps_its_bytes() {
    if !have(&[&gprof()]) {
        return;
    }
    let folder = Folder::with("cycles");
    let source = fixture("programs/cycles.c").replace("\n", "\r\n").replace("parser", b"caf\xe9");
    std::fs::remove_file(folder.path("programs")).unwrap();
    assert_has(&folder.gmonr("-A exe").stderr(), &["missing-source", "cycles.c"]);
    folder.write("moved here/cycles.c", source).assert_same_as_gprof("-A -I 'moved here' exe gmon.out");
    let theirs = folder
        .shell(&format!("GPROF_PATH='moved here' {} -A -y exe && cat cycles.c-ann && rm cycles.c-ann", gprof()))
        .bytes();
    assert_eq!(folder.shell("GPROF_PATH='moved here' $GMONR -A -y exe && cat cycles.c-ann").bytes(), theirs);
}

#[test]
fn link_orders_list_everything_once_with_the_hot_chain_first() {
    let folder = Folder::with("work_tree_pg");
    let order = folder.gmonr("-r exe").text();
    assert!(order.starts_with("main\nworker_heavy\nleaf_accumulate\nworker_light\n"), "{order}");
    let all = folder.json("-z exe");
    let mut names: Vec<_> = rows(&all["functions"]).iter().map(|row| row["symbol"].as_str().unwrap()).collect();
    names.sort_unstable();
    assert_eq!(Vec::from_iter(BTreeSet::from_iter(order.lines())), names);
    assert_eq!(order.lines().count(), names.len());

    folder.write("map", "cold.o:0 T other\r\nleaf.o:0 T leaf_accumulate\r\nmy main.o:0 T main\r\nleaf.o:8 T spare\r\n");
    assert_eq!(folder.gmonr("-R map exe").text(), "my main.o\nleaf.o\ncold.o\n");
}

#[test]
fn symspecs_take_readable_names_and_suggest_near_misses() {
    let folder = Folder::with("cpp");
    let expected = folder.gmonr("-p_ZN8geometry10called_forEm exe").text();
    for name in ["geometry::called_for", "geometry::called_for(unsigned long)", "shapes.cpp:geometry::called_for"] {
        assert_eq!(folder.gmonr(&format!("'-p{name}' exe")).text(), expected);
    }
    assert_has(&folder.gmonr("-pcaled_for exe").stderr(), &["unmatched-symspec", "Did you mean geometry::called_for"]);
}

#[test]
fn options_that_make_no_sense_together_are_refused_by_name() {
    let folder = Folder::with("cycles");
    for (first, second) in [
        ("-l", "--exact"),
        ("-a", "--exact"),
        ("-A", "--format json"),
        ("-T", "--format json"),
        ("-r", "--format json"),
    ] {
        folder.gmonr(&format!("{first} {second} exe")).assert_fails(2, &[first, second]);
    }
    folder.gmonr("--no-such-option").assert_fails(2, &["--no-such-option"]);
}

#[test]
fn explanations_are_added_and_nothing_else_changes() {
    let explained = Folder::with("cycles").gmonr("--explain -p exe").bytes();
    assert_has(
        &explained.strip_prefix(&fixture("cycles/expected/flat.txt")[..]).unwrap().to_str_lossy(),
        &["cumulative seconds"],
    );
}

#[test]
fn gprof2dot_reads_both_attributions() {
    if have(&["gprof2dot"]) {
        assert_has(&Folder::with("cycles").shell("$GMONR exe | gprof2dot").text(), &["read_value", "burn"]);
        assert_has(&Folder::with("clone").shell("$GMONR --exact exe | gprof2dot").text(), &["checksum", "10×"]);
    }
}
