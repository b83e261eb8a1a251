use super::support::*;

#[test]
fn the_total_is_the_cpu_time_if_both_sides_have_clocks() {
    let build = || without_stacks("main").samples("main", 100.0).repeated(2);
    let total = |comparison: &Comparison| (comparison.basis, comparison.total.values(METHOD));
    let clocked = || taking(build(), &[3.0, 5.0]);
    assert_eq!(compare(clocked(), build(), METHOD, total), (Basis::Samples, [1.0, 1.0]));
    // Clocks miss the children that nobody waited for.
    assert_eq!(compare(clocked(), taking(build(), &[0.5, 2.0]), METHOD, total), (Basis::Clocks, [4.0, 1.5]));
    let falls_short = |seconds| {
        compare(taking(build(), &[1.0; 2]), taking(build(), &[seconds; 2]), METHOD, |it| it.has_much_unprofiled_time())
    };
    assert_eq!([1.1, 1.2].map(falls_short), [false, true]);
    compare(clocked(), build(), METHOD, |comparison| {
        assert_eq!(comparison.sides.map(Side::wall_seconds), [Some(8.0), None]);
        assert_eq!(comparison.sides.map(Side::profiled_value), [1.0, 1.0]);
    });
}

#[test]
fn sides_from_different_runtimes_compare_only_the_executable() {
    let old = || taking(without_stacks("main").samples("main", 500.0), &[20.0]);
    let new = || recorded("main").samples("main", 500.0).samples("main libc/memset", 500.0);
    compare(old(), taking(new(), &[10.0]), METHOD, |comparison| {
        assert_eq!((comparison.basis, comparison.total.values(METHOD)), (Basis::Executable, [5.0, 5.0]));
        assert!(comparison.named("main").test.is_some() && comparison.named("memset").test.is_none());
        assert_eq!(comparison.named("main").inclusive_verdict, None);
    });
    let refusal = |new: Builder, method| compare_in(None, [old(), new.into()], method, |_| ()).unwrap_err().cause;
    assert!(refusal(new().thread(1, 2), METHOD).contains("the old side misses threads"));
    assert!(refusal(new(), Method { normalize: true, ..METHOD }).contains("the old side misses libraries"));
}

#[test]
fn a_change_is_traced_to_the_narrowest_caller_that_has_most_of_it() {
    let build = |samples| {
        let build = recorded("main load work save copy").samples("main load copy", 2000.0);
        build.samples("main work", 1000.0).samples("main work save copy", samples)
    };
    for (old, new, verdict) in [(1000.0, 3000.0, Verdict::Slower), (3000.0, 1000.0, Verdict::Faster)] {
        compare(build(old), build(new), METHOD, |comparison| {
            let verdicts = |name| (comparison.named(name).verdict, comparison.named(name).inclusive_verdict);
            assert_eq!(verdicts("copy"), (verdict, Some(verdict)));
            assert_eq!(verdicts("save"), (Verdict::Unclear, Some(verdict)));
            assert_eq!(verdicts("load"), (Verdict::Unclear, Some(Verdict::Unclear)));
            assert_eq!(comparison.name_of(comparison.responsible_caller(verdict).unwrap().ids), "save");
            assert_eq!(comparison.name_of(comparison.rows[0].ids), "copy");
        });
    }
}

#[test]
fn a_change_beneath_many_callers_is_traced_to_none() {
    let build = |samples| {
        let build = recorded("main load save copy");
        build.samples("main load copy", samples).samples("main save copy", samples)
    };
    compare(build(1000.0), build(3000.0), METHOD, |comparison| {
        assert!(comparison.named("save").inclusive_changed());
        assert!(comparison.responsible_caller(Verdict::Slower).is_none());
    });
}

#[test]
fn a_change_from_no_samples_is_not_traced_to_the_code_that_starts_the_program() {
    let build = |samples| {
        let build = recorded("_start libc/__libc_start_call_main main work");
        build.samples("_start libc/__libc_start_call_main main work", samples).samples("work", 1.0)
    };
    compare(build(0.0), build(1000.0), METHOD, |comparison| {
        assert!(comparison.named("_start").inclusive_changed());
        assert_eq!(comparison.name_of(comparison.responsible_caller(Verdict::Slower).unwrap().ids), "main");
    });
}

#[test]
fn the_interval_lies_around_the_change_and_never_below_nothing() {
    let build = |samples| recorded("main").samples("main", samples);
    compare(build(10_000.0), build(12_000.0), METHOD, |comparison| {
        // The total has a third of the risk, which is 2.394 deviations of the square root of 22,000 samples.
        let [low, high] = comparison.total.test.as_ref().unwrap().relative_interval().unwrap();
        assert!((low - 16.44).abs() < 0.01 && (high - 23.56).abs() < 0.01, "{low} to {high}");
    });
    assert_eq!(
        compare(build(10.0), build(2.0), METHOD, |it| it.total.test.as_ref().unwrap().relative_interval().unwrap()[0]),
        -100.0
    );
    assert_eq!(
        compare(build(0.0), build(100.0), METHOD, |it| it.total.test.as_ref().unwrap().relative_interval()),
        None
    );
}

#[test]
fn pairs_confirm_what_batches_cannot() {
    let runs = |[first, others @ ..]: [f64; 4]| {
        let first = recorded("main").samples("main", first);
        others.into_iter().fold(first, |runs, samples| runs.next_run().samples("main", samples))
    };
    let (old, new) = (|| runs([1000.0, 2000.0, 3000.0, 1500.0]), || runs([1300.0, 2310.0, 3290.0, 1800.0]));
    let verdict = |pairing| compare(old(), new(), Method { pairing, ..METHOD }, |it| it.named("main").verdict);
    assert_eq!([Pairing::None, Pairing::InTurn].map(verdict), [Verdict::Unclear, Verdict::Slower]);
}

#[test]
fn a_library_function_is_new_or_gone_only_if_its_samples_show_that() {
    let calling =
        |name: &str, samples| recorded("main").samples("main", 100.0).samples(&format!("main libc/{name}"), samples);
    let verdicts = |comparison: &Comparison| {
        ["brk", "mmap"].map(|name| (comparison.named(name).verdict, comparison.named(name).remark))
    };
    assert_eq!(compare(calling("brk", 1.0), calling("mmap", 2.0), METHOD, verdicts), [(Verdict::Unclear, None); 2]);
    let confirmed = compare(calling("brk", 50.0), calling("mmap", 90.0), METHOD, verdicts);
    assert_eq!(confirmed, [(Verdict::Gone, None), (Verdict::New, None)]);
}

#[test]
fn a_caller_of_nearly_everything_is_neither_named_nor_listed_first() {
    let build = |samples, of_main| {
        let build = recorded("main serve work").samples("main", of_main);
        build.samples("main serve work", samples)
    };
    compare(build(1000.0, 50.0), build(2000.0, 55.0), METHOD, |comparison| {
        assert!(comparison.named("serve").inclusive_changed());
        assert!(comparison.responsible_caller(Verdict::Slower).is_none());
        let names: Vec<_> = comparison.rows.iter().map(|row| comparison.name_of(row.ids)).collect();
        assert_eq!(names, ["work", "main", "serve"]);
    });
}

#[test]
fn a_tail_call_is_no_change_but_a_new_call_is() {
    let build = || recorded("main rest wrapper work").samples("main rest", 3000.0);
    let jumping = |samples| build().samples("main work", samples).samples("main wrapper", 10.0);
    let calling = || build().samples("main wrapper work", 2000.0).samples("main wrapper", 10.0);
    let of_wrapper = |it: &Comparison| (it.named("wrapper").inclusive_verdict.unwrap(), it.named("wrapper").remark);
    let moved = (Verdict::Unclear, Some(Remark::TimeMoved));
    assert_eq!(compare(jumping(2000.0), calling(), METHOD, of_wrapper), moved);
    assert_eq!(compare(calling(), jumping(1200.0), METHOD, of_wrapper), moved);
    assert_eq!(compare(calling(), jumping(4000.0), METHOD, of_wrapper), moved);
    assert_eq!(compare(jumping(400.0), calling(), METHOD, of_wrapper), (Verdict::Slower, None));
    assert_eq!(compare(calling(), jumping(600.0), METHOD, of_wrapper), (Verdict::Faster, None));
    let busy = |build: Builder| build.samples("main wrapper", 5000.0);
    assert_eq!(compare(busy(jumping(2000.0)), busy(calling()), METHOD, of_wrapper), moved);
}

#[test]
fn time_that_an_unrelated_caller_lost_excuses_no_other() {
    let build = || recorded("main serve backup cleanup compress").samples("main serve compress", 2000.0);
    for lost in [800.0, 2500.0] {
        let (old, new) =
            (build().samples("main cleanup compress", lost), build().samples("main backup compress", 3000.0));
        compare(old, new, METHOD, |comparison| {
            let verdicts = ["backup", "cleanup"].map(|name| comparison.named(name).inclusive_verdict.unwrap());
            assert_eq!(verdicts, [Verdict::Slower, Verdict::Faster]);
            assert!(findings_of(comparison, (Gate::Slower, 5.0)).contains(&"beneath backup".into()));
        });
    }
}

#[test]
fn a_change_is_in_percent_of_the_old_value_if_there_is_one() {
    let build = |samples| recorded("main").samples("main", samples);
    let change = |old, new| compare(build(old), build(new), METHOD, |it| it.total.relative_change(METHOD));
    assert_eq!([change(400.0, 500.0), change(400.0, 100.0), change(0.0, 100.0)], [Some(25.0), Some(-75.0), None]);
}

#[test]
fn one_repeated_side_shows_how_runs_vary() {
    let has_repeats = |[old, new]: [usize; 2]| {
        compare(recorded("main").repeated(old), recorded("main").repeated(new), METHOD, |it| it.has_repeats())
    };
    assert_eq!([[1, 1], [1, 2], [2, 1]].map(has_repeats), [false, true, true]);
}

#[test]
fn unclear_rows_are_sorted_by_their_change_and_then_by_whether_their_calls_changed() {
    let build = || recorded("main large called small").samples("main large", 500.0);
    let old = build().calls("main", "called", 1).samples("main small", 10.0);
    let new = build().calls("main", "called", 2).samples("main small", 12.0);
    compare(old, new, METHOD, |comparison| {
        let names: Vec<_> = comparison.rows.iter().map(|row| comparison.name_of(row.ids)).collect();
        assert_eq!(names, ["small", "called", "main", "large"]);
        assert!(!comparison.rows.iter().any(Row::inclusive_changed));
    });
}

#[test]
fn a_caller_with_much_steady_time_of_its_own_still_answers_for_its_callees() {
    let build = |own, samples| {
        let build = recorded("main rest save copy").samples("main rest", 9000.0);
        build.samples("main save", own).samples("main save copy", samples)
    };
    let caller = |it: &Comparison| it.responsible_caller(Verdict::Slower).map(|row| it.name_of(row.ids));
    assert_eq!(compare(build(3000.0, 1000.0), build(3100.0, 3000.0), METHOD, caller).unwrap(), "save");
}

#[test]
fn steady_runs_need_enough_samples_unless_clocks_measured_them() {
    let build = |samples| recorded("main").samples("main", samples).repeated(3);
    let runs_needed = |it: &Comparison| it.total.test.as_ref().unwrap().runs_to_confirm(5.0);
    // 20 samples must be 2.394 + 0.84 deviations, and one pair has a variance of 800.
    assert_eq!(compare(build(400.0), build(400.0), METHOD, runs_needed), Some(21));
    assert_eq!(compare(build(400.0), build(400.0), METHOD, |it| it.sides[OLD].profiled_value()), 4.0);

    let verdict = |it: &Comparison| it.total.verdict;
    let clocked = |samples: f64| taking(build(samples), &[samples / 100.0; 3]);
    assert_eq!(compare(build(400.0), build(420.0), METHOD, verdict), Verdict::Unclear);
    assert_eq!(compare(clocked(400.0), clocked(420.0), METHOD, verdict), Verdict::Slower);
    assert_eq!(compare(clocked(400.0), clocked(400.0), METHOD, runs_needed), Some(2));
}

#[test]
fn functions_share_the_risk_by_their_size_if_they_have_eight_samples() {
    let build = || without_stacks("large small tiny").samples("large", 12.0).samples("small", 4.0);
    compare(build().samples("tiny", 7.0), build(), METHOD, |comparison| {
        let risk = |name| Some((comparison.named(name).test.as_ref()?.risk * 1200.0).round());
        assert_eq!(["large", "small", "tiny"].map(risk), [Some(30.0), Some(10.0), None]);
    });
}

#[test]
fn shares_are_tested_in_percent_of_a_total_that_is_always_whole() {
    let shares = Method { normalize: true, ..METHOD };
    let build = |samples| recorded("main work").samples("main", 100.0).samples("work", samples);
    compare(taking(build(100.0), &[9.0]), taking(build(300.0), &[9.0]), shares, |comparison| {
        assert_eq!(comparison.named("work").test.as_ref().unwrap().contrast.means(), [50.0, 75.0]);
        assert_eq!([comparison.total.values(shares), comparison.total.inclusive_values(shares)], [[100.0; 2]; 2]);
    });
}
