//! The causes of slow code in real runs, each beside its cured twin, and the report that leads to them.

use itertools::Itertools;

use crate::support::scenes::{Report, WITHOUT_PERF, with_program};
use crate::support::{Folder, X86_64, assert_has, have, named, number, rows, timed};

fn slow_program(compile: &str) -> Option<Folder> {
    with_program(compile, "slow.c")
}

/// Where samples land is the processor's affair, and an emulator puts them elsewhere.
fn on_a_real_processor() -> Option<Folder> {
    slow_program("gcc").filter(|_| have(&[X86_64]))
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

#[test]
fn subnormal_numbers_are_seen_in_the_registers() {
    let Some(folder) = slow_program("gcc") else { return };
    assert_twins(&folder, "subnormals", &["mix_levels (slow.c:45)"]);
}

/// Whether it is a cause depends on two free cores, so this reads what the recorder saw.
#[test]
fn false_sharing_is_seen_only_within_one_cache_line() {
    let Some(folder) = on_a_real_processor() else { return };
    for (arguments, is_shared) in [("", true), ("cured", false)] {
        let report = folder.record(&format!("-o run{arguments} ./app false-sharing {arguments}"));
        let recording = folder.shell(&format!("gzip -dc run{arguments}/run-1/recording.jsonl.gz")).text();
        assert_eq!(recording.contains(r#""kind":"false-sharing""#), is_shared, "{arguments}");
        if report.note_codes().contains(&"false-sharing") {
            assert_has(&message(&report, "false-sharing"), &["count_up", "in tallies"]);
        }
    }
}

#[test]
fn small_writes_have_their_line_file_and_size() {
    let Some(folder) = on_a_real_processor() else { return };
    assert_twins(&folder, "small-io", &["log_lines (slow.c:51)", "log.txt in pieces of 20 bytes"]);
    assert_has(&folder.gmonr("top slow").stderr(), &["Do not call fflush"]);
}

#[test]
fn a_file_that_is_read_many_times_over_is_named() {
    let Some(folder) = on_a_real_processor() else { return };
    let report = folder.write("table.txt", vec![b'x'; 1 << 20]).record("./app rereading");
    assert_has(&message(&report, "small-io"), &["read_table", "table.txt about"]);
    let times = number(&report.0["counters"]["read_bytes"]) / f64::from(1 << 20);
    assert_eq!(report.0["file_calls"][0]["times_read"], times);
}

#[test]
fn a_wait_has_its_file() {
    timed(|| {
        let Some(folder) = slow_program("gcc") else { return };
        let report = folder.report_of("mkfifo table.txt; sleep 0.5 >table.txt & $GMONR run --format json ./app table");
        let row = &report.0["file_calls"][0];
        assert_eq!([&row["call"], &row["function"]], ["read", "read_table"]);
        assert!(
            row["path"].as_str().unwrap().ends_with("/table.txt") && number(&row["waiting_seconds"]) > 0.2,
            "{row}"
        );
    });
}

#[test]
fn regions_are_counted_and_tiny_ones_are_named() {
    for compiler in ["gcc -fopenmp", "clang -fopenmp", "gcc -fopenmp -fno-plt -Wl,-z,now"] {
        let Some(folder) = slow_program(compiler) else { continue };
        // Threads that spin on a busy machine would take minutes.
        let run = |words| folder.report_of(&format!("OMP_WAIT_POLICY=passive $GMONR run --format json ./app {words}"));
        let [tiny, long] = ["small-regions", "small-regions cured"].map(run);
        assert_eq!([&tiny, &long].map(|it| number(&it.0["regions"][0]["count"])), [20_000.0, 20.0], "{compiler}");
        assert_has(&message(&tiny, "small-regions"), &["scale_in_parallel", "20000 times"]);
        assert!(!long.note_codes().contains(&"small-regions"));
        assert!(rows(&tiny.0["rows"]).iter().all(|row| row["calls"].is_null()), "they are no counted calls");
    }
}

#[test]
fn a_build_is_grouped_by_program_and_its_compilers_have_their_files() {
    let Some(folder) = slow_program("gcc") else { return };
    // A command is read from /proc, so each compiler is kept waiting for its source until gmonr has had a turn.
    let script = "for file in one.c two.c; do
                      mkfifo $file; (sleep 1; cat programs/slow.c) >$file & gcc -O2 -c $file &
                  done; wait; exec sleep 0.1";
    folder.write("build", script).record("-o saved sh build");
    assert_eq!(named(&folder.json("top --by program saved")["rows"], "cc1")["processes"], 2);
    let processes = folder.json("top --by process saved");
    let compilers = rows(&processes["rows"]).iter().filter(|row| row["name"].as_str().unwrap().starts_with("cc1"));
    let files: Vec<_> = compilers.map(|row| row["arguments"].as_str().unwrap()).sorted().collect();
    assert_eq!(files, ["one.c", "two.c"]);
    let empty = rows(&processes["rows"]).iter().filter(|row| row["self_samples"] == 0.0);
    for row in empty.filter(|row| row["name"].as_str().unwrap().starts_with("dash")) {
        assert_eq!(rows(&processes["rows"]).iter().filter(|other| other["pid"] == row["pid"]).count(), 1, "{row}");
    }
}

#[test]
fn a_short_run_is_offered_an_option_that_works_without_the_kernels_sampler() {
    let Some(folder) = slow_program("gcc") else { return };
    let report = folder.shell(&format!("{WITHOUT_PERF} $GMONR run ./app nothing")).stderr();
    let option = if cfg!(target_arch = "x86_64") { "--count" } else { "-n 20" };
    assert!(report.ends_with(&format!("  gmonr run {option} -- ./app ...\n")), "{report}");
}
