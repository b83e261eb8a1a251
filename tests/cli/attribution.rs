//! The exact attribution names the code that really ran.

use crate::support::gmon::Gmon;
use crate::support::{Folder, assert_close, assert_has, elf, fixture, have, named, number, rows};

#[test]
fn inlined_functions_are_found_in_every_kind_of_dwarf() {
    for case in ["inline_g", "clang", "lto", "split", "zlib", "zstd"].map(|kind| format!("work_tree_{kind}")) {
        let folder = Folder::with(&case);
        let top = folder.json("top exe");
        assert_eq!(top["rows"][0]["name"], "leaf_accumulate", "{case}");
        assert!(number(&top["rows"][0]["percent"]) > 95.0 && top["rows"][0]["calls"].is_null(), "{case}");
        let inlined = &folder.json("inlines exe")["inlined"];
        for name in ["leaf_accumulate", "worker_heavy", "worker_light"] {
            assert_eq!(named(inlined, name)["inlined_away"], true, "{case}");
        }
        let heaviest = &named(inlined, "leaf_accumulate")["sites"][0];
        assert_eq!((&heaviest["caller"], &heaviest["line"]), (&"worker_heavy".into(), &16.into()), "{case}");
        assert_close(number(&heaviest["seconds"]) / number(&top["total_seconds"]), 20.0 / 22.0, 0.1);
        assert_eq!(named(&folder.json("exe")["inlined"], "leaf_accumulate"), named(inlined, "leaf_accumulate"));
    }
}

#[test]
fn nothing_is_invented_without_debug_information() {
    let top = Folder::with("work_tree_inline").json("top exe");
    assert_eq!(rows(&top["rows"]).len(), 1);
    assert_eq!(top["rows"][0]["name"], "main");
}

#[test]
fn symbols_that_gprof_drops_keep_their_time_and_calls() {
    for (case, name, calls) in [("clone", "checksum", 10), ("openmp", "stir", 8)] {
        let folder = Folder::with(case);
        let hottest = &folder.json("top exe")["rows"][0];
        assert_eq!((&hottest["name"], &hottest["calls"]), (&name.into(), &calls.into()));
        assert!(number(&hottest["percent"]) > 95.0);
        assert!(folder.json("--exact exe")["functions"][0]["name"].as_str().unwrap().starts_with(&format!("{name}.")));
    }
}

#[test]
fn every_target_gives_the_true_calls() {
    for case in [
        "cycles",
        "cycles_i686",
        "cycles_arm",
        "cycles_aarch64",
        "cycles_powerpc",
        "cycles_powerpc64",
        "cycles_mingw32",
        "cycles_mingw64",
    ] {
        let top = Folder::with(case).json("top exe");
        assert_eq!([&named(&top["rows"], "burn")["calls"], &named(&top["rows"], "ping")["calls"]], [52, 21], "{case}");
    }
}

#[test]
fn two_lambdas_are_two_rows_and_a_constructor_is_one() {
    let folder = Folder::with("cpp");
    let top = folder.json("top exe");
    for line in [32, 37] {
        assert!(number(&named(&top["rows"], &format!("{{lambda at shapes.cpp:{line}}}"))["percent"]) > 5.0);
    }
    let constructor = "geometry::Polygon::Polygon(unsigned long)";
    assert_eq!(rows(&top["rows"]).iter().filter(|row| row["name"] == constructor).count(), 1);
    assert_eq!(named(&top["rows"], constructor)["calls_are_partial"], true);
    assert_eq!(named(&folder.json("inlines exe")["inlined"], constructor)["inlined_away"], false);
}

#[test]
fn library_code_can_be_folded_into_its_user() {
    let folder = Folder::with("cpp");
    let in_library = |options: &str| {
        let top = folder.json(&format!("top exe {options}"));
        let inlined = rows(&top["rows"])
            .iter()
            .filter(|row| row["calls"].is_null() && row["file"].as_str().is_some_and(|file| file.starts_with("/usr")));
        inlined.map(|row| number(&row["percent"])).sum::<f64>()
    };
    assert!(in_library("") > 10.0);
    assert_eq!(in_library("--fold-system"), 0.0);
}

#[test]
fn rust_and_fortran_names_are_qualified() {
    assert!(number(&named(&Folder::with("rust").json("top exe")["rows"], "<collatz::Walk>::step")["percent"]) > 5.0);
    assert!(number(&named(&Folder::with("fortran").json("top exe")["rows"], "rod::blend")["percent"]) > 5.0);
}

#[test]
fn static_namesakes_stay_apart_and_discarded_code_claims_nothing() {
    let top = Folder::with("namesakes").json("top exe");
    let sampled = rows(&top["rows"]).iter().filter(|row| number(&row["self_samples"]) > 0.0);
    let mut found: Vec<_> =
        sampled.map(|row| format!("{} {} {}", row["name"], row["file"], row["calls"]).replace('"', "")).collect();
    found.sort();
    assert_eq!(found, ["helper left/namesake.c 3", "helper right/namesake.c 5"]);
}

#[test]
fn a_bin_is_shared_by_bytes_and_the_rest_gets_a_row() {
    let (folder, original) = (Folder::with("cycles"), Gmon::of("cycles"));
    let boundary = elf::address_of(&folder.read("exe"), "read_pair");
    folder.write(
        "shared",
        Gmon { low: boundary - 2, high: boundary + 6, bins: vec![100], arcs: Vec::new(), ..original.clone() }.bytes(),
    );
    let top = folder.json("top exe shared");
    assert_eq!(
        [&named(&top["rows"], "burn")["self_samples"], &named(&top["rows"], "read_pair")["self_samples"]],
        [25.0, 75.0]
    );

    let mut outside = original.scaled(0);
    outside.bins[original.bin_of(elf::address_of(&folder.read("exe"), "_init")) + 14] = 2;
    outside.bins[0] = 5;
    let top = folder.write("outside", outside.bytes()).json("top exe outside");
    assert_eq!(named(&top["rows"], "<unattributed>")["self_samples"], 5.0);
    assert!(top["rows"][1]["name"].as_str().unwrap().ends_with("@plt"), "{top:#}");
}

#[test]
fn inclusive_time_counts_no_sample_twice() {
    let top = Folder::with("work_tree_pg_g").json("top exe");
    let inclusive = |name| number(&named(&top["rows"], name)["inclusive_seconds"]) / number(&top["total_seconds"]);
    for (name, share) in
        [("main", 1.0), ("worker_heavy", 20.0 / 22.0), ("worker_light", 2.0 / 22.0), ("leaf_accumulate", 1.0)]
    {
        assert_close(inclusive(name), share, 0.02);
    }
    assert_eq!(named(&top["rows"], "worker_heavy")["inclusive_is_estimate"], true);
    assert_eq!(named(&top["rows"], "leaf_accumulate")["inclusive_is_estimate"], false);
}

#[test]
fn separate_debug_files_are_found() {
    if !have(&["objcopy", "readelf"]) {
        return;
    }
    let folder = Folder::with("work_tree_inline_g");
    folder.shell("objcopy --only-keep-debug exe symbols && objcopy --strip-all exe bare && objcopy --add-gnu-debuglink=symbols bare linked").bytes();
    let by_id = "id=$(readelf -n exe | awk '/Build ID/ {print $3}'); mkdir -p root/.build-id/${id:0:2}
                 cp symbols root/.build-id/${id:0:2}/${id:2}.debug; GMONR_DEBUG_DIR=root $GMONR bare";
    for ran in [folder.gmonr("linked"), folder.gmonr("bare --debug-file symbols"), folder.shell(by_id)] {
        assert_eq!(ran.bytes(), fixture("work_tree_inline_g/expected/default.txt"));
        assert_has(&ran.stderr(), &["leaf_accumulate"]);
    }
    folder.gmonr("bare").assert_fails(1, &["bare", "stripped", "--debug-file"]);
    folder
        .write("other", fixture("cycles/exe"))
        .gmonr("bare --debug-file other")
        .assert_fails(1, &["other", "another build"]);
}

#[test]
fn dwarf_stands_in_for_missing_symbols() {
    if have(&["objcopy"]) {
        let folder = Folder::with("work_tree_pg_g");
        folder.shell("objcopy --strip-symbol=leaf_accumulate exe").bytes();
        let hottest = &folder.json("--exact exe")["functions"][0];
        assert_eq!((&hottest["name"], &hottest["calls"]), (&"leaf_accumulate".into(), &22.into()));
    }
}

#[test]
fn bare_metal_needs_neither_text_nor_etext() {
    let folder = Folder::with("cycles");
    folder.write("exe", elf::renamed(&elf::renamed(&folder.read("exe"), ".text", b".rom"), "etext", b"limit"));
    assert_eq!(folder.gmonr("-p exe").bytes(), fixture("cycles/expected/flat.txt"));
    assert!(!folder.note_codes("exe").contains(&"mismatched-binary".into()));
}
