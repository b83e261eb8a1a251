//! The causes of slow code in real runs, each beside its cured twin, and the report that leads to them.

use crate::support::scenes::{Report, with_program};
use crate::support::{Folder, assert_has, rows};

fn slow_program(compile: &str) -> Option<Folder> {
    with_program(compile, "slow.c")
}

/// Where samples land is the processor's affair, and an emulator puts them elsewhere.
fn on_a_real_processor() -> Option<Folder> {
    slow_program("gcc").filter(|_| cfg!(target_arch = "x86_64"))
}

fn message(report: &Report, code: &str) -> String {
    let notes = rows(&report.assert_note(code).0["notes"]);
    notes.iter().find(|note| note["code"] == code).unwrap()["message"].as_str().unwrap().into()
}

#[track_caller]
fn assert_twins(folder: &Folder, code: &str, phrases: &[&str]) {
    assert_has(&message(&folder.record(&format!("-o slow ./app {code}")), code), phrases);
    let cured = folder.record(&format!("./app {code} cured"));
    assert!(!cured.note_codes().contains(&code), "{:#}", cured.0["notes"]);
}

#[test]
fn a_division_is_named_in_every_view_of_the_run() {
    let Some(folder) = on_a_real_processor() else { return };
    assert_twins(&folder, "division", &["integer division", "hash_by_remainder (slow.c:17)", "does not change"]);
    let [plain, folded] = ["top slow", "top --fold-system --by line slow"].map(|it| Report(folder.json(it)));
    assert_eq!(message(&plain, "division"), message(&folded, "division"));
    assert_eq!(folder.json("annotate --asm slow")["functions"][0]["loops"][0]["causes"][0], "division");
}

#[test]
fn a_stride_has_its_step() {
    let Some(folder) = on_a_real_processor() else { return };
    assert_twins(&folder, "stride", &["add_by_columns (slow.c:29)", "8192 bytes"]);
}

#[test]
fn unoptimized_code_is_known_with_and_without_its_flags() {
    for compiler in ["gcc", "clang"] {
        let Some(folder) = slow_program(compiler) else { continue };
        assert!(!folder.record("./app division cured").note_codes().contains(&"unoptimized"));
        for flags in ["-g", ""] {
            folder.shell(&format!("{compiler} {flags} programs/slow.c -pthread -o app")).bytes();
            assert_has(&message(&folder.record("./app division cured"), "unoptimized"), &["hash_by_mask"]);
        }
    }
}

#[test]
fn the_report_charges_a_library_to_its_caller_and_ends_with_a_command_that_works() {
    let Some(folder) = slow_program("gcc") else { return };
    let report = folder.gmonr("run -o saved ./app printing").stderr();
    let first_row = report.lines().skip_while(|line| !line.contains("Function")).nth(1).unwrap();
    assert_has(first_row, &["print_numbers", "% in fprintf"]);
    let command = report.lines().last().unwrap();
    assert_eq!(command, "  gmonr annotate --function print_numbers saved");
    assert_has(&folder.gmonr(&command["  gmonr ".len()..]).text(), &["fprintf(file"]);
    assert_ne!(folder.record("./app printing").0["rows"][0]["name"], "print_numbers");
}
