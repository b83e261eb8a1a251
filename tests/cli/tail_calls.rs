//! Functions that end in a jump are put back, and those that share one body share one row.

use crate::support::scenes::{Report, with_program};
use crate::support::{assert_close, have, named, rows};

/// In seconds, at the slowest tick. One may fall in a caller's own few instructions.
const ONE_SAMPLE: f64 = 0.0101;

#[test]
fn a_chain_of_tail_calls_is_put_back_in_stacks_and_in_counts() {
    for compile in ["gcc -pg", "gcc", "clang -pg", "gcc -s -rdynamic"] {
        let Some(folder) = with_program(compile, "tail_calls.c") else { continue };
        let run = folder.record("./app chain");
        assert_close(run.seconds("heavy") + run.seconds("light"), run.seconds("work"), ONE_SAMPLE);
        folder.stacks("").assert_beneath("heavy", "outer");
        if compile.contains("-pg") {
            let callers = folder.json("top --callers ^work$");
            let names: Vec<_> = rows(&callers["functions"][0]["rows"])
                .iter()
                .map(|row| (row["name"].as_str(), row["calls"].as_u64()))
                .collect();
            assert_eq!(names, [(Some("heavy"), Some(1)), (Some("light"), Some(1))]);
        }
    }
}

#[test]
fn counts_decide_between_two_ways_and_without_them_the_gap_is_shown() {
    let Some(folder) = with_program("gcc -pg", "tail_calls.c") else { return };
    assert_eq!(folder.record("./app forks").sum_or_zero("left", "inclusive_seconds"), 0.0);
    folder.stacks("").assert_beneath("work", "right");
    let Some(folder) = with_program("gcc", "tail_calls.c") else { return };
    let run = folder.record("./app forks");
    folder.stacks("").assert_beneath("work", "[tail calls]").assert_beneath("work", "either");
    assert_eq!(["left", "right"].map(|name| run.sum_or_zero(name, "inclusive_seconds")), [0.0; 2]);
}

#[test]
fn a_function_that_no_pointer_leads_to_was_not_called_through_one() {
    for compile in ["gcc", "gcc -fno-pie -no-pie"] {
        let Some(folder) = with_program(compile, "tail_calls.c") else { return };
        folder.record("./app points");
        folder.stacks("").assert_beneath("work", "[tail calls]");
    }
}

#[test]
fn a_gmon_out_gets_the_true_callers_while_gprofs_report_stays() {
    let Some(folder) = with_program("gcc -pg", "tail_calls.c") else { return };
    folder.shell("./app chain").bytes();
    assert_eq!(named(&folder.json("top --callers ^heavy$ app")["functions"][0]["rows"], "outer")["calls"], 1);
    Report(folder.json("top app")).assert_calls("work", 2);
    if have(&["gprof"]) {
        folder.assert_same_as_gprof("app gmon.out");
    }
}

#[test]
fn functions_with_one_body_have_both_names() {
    let Some(folder) = with_program("gcc -pg", "tail_calls.c") else { return };
    folder.record("./app twins").assert_calls("decode | encode", 101);
}
