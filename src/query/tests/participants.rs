use regex_lite::Regex;

use crate::model::builder::{Builder, id, name};
use crate::model::participants::meant_by;
use crate::model::profile::{Profile, WaitKind};
use crate::query::*;

fn labels(profile: &Profile, unit: Unit) -> Vec<String> {
    Participant::all_in(profile, unit).into_iter().map(|it| it.label).collect()
}

/// A launcher with the PID 1, and two ranks of which the second has two threads.
fn job() -> Builder {
    let builder = Builder::recorded().samples("launch", 1.0).thread(20, 20).rank(1).samples("work", 5.0);
    builder.thread(20, 21).rank(1).samples("work", 7.0).thread(30, 30).rank(0).samples("work", 9.0)
}

/// A process for each time.
fn spread_of(times: &[f64]) -> Spread {
    let process = |builder: Builder, (&time, pid)| builder.thread(pid, pid).rank(pid - 2).samples("work", time);
    Spread::within(&times.iter().zip(2..).fold(Builder::recorded(), process).0.view(), Unit::Process).unwrap()
}

#[test]
fn ranks_come_first_and_name_their_processes_and_threads() {
    assert_eq!(labels(&job().0, Unit::Process), ["rank 0", "rank 1", "app (1)"]);
    let threads = ["worker (30) of rank 0", "worker (20) of rank 1", "worker (21) of rank 1", "worker (1)"];
    assert_eq!(labels(&job().0, Unit::Thread), threads);
    assert_eq!(labels(&Builder::recorded().rank(0).0, Unit::Process), ["app (1)"]);
    assert_eq!(labels(&Builder::without_stacks().0, Unit::Process), ["app"]);
}

#[test]
fn one_number_in_two_runs_or_folders_is_two_processes_but_one_rank_is_one() {
    let again = || Builder::recorded().thread(1, 1);
    assert_eq!(labels(&again().in_run(1).0, Unit::Process), ["app (1), run 1", "app (1), run 2"]);
    let elsewhere = again().with_identity(|it| it.folder = 1);
    assert_eq!(labels(&elsewhere.0, Unit::Process), ["app (1), folder 1", "app (1), folder 2"]);
    let all = Participant::all_in(&job().thread(40, 40).rank(0).in_run(1).0, Unit::Process);
    let found: Vec<_> = all.iter().map(|it| (it.label.as_str(), it.pid, it.threads.len())).collect();
    assert_eq!(found, [("rank 0", None, 2), ("rank 1", Some(20), 2), ("app (1), run 1", Some(1), 1)]);
}

#[test]
fn a_summed_file_is_a_process_with_the_pid_in_its_name() {
    let mut profile = Builder::recorded().with_identity(|it| it.name = "gmon.out.77".into()).0;
    profile.threads[0].has_stacks = false;
    let file = &Participant::all_in(&profile, Unit::Process)[0];
    assert_eq!((file.label.as_str(), file.pid), ("gmon.out.77", Some(77)));
    assert_eq!([1, 2].map(|count| Unit::Process.counted(count)), ["1 process", "2 processes"]);
    assert_eq!([1, 2].map(|count| Unit::Thread.counted(count)), ["1 thread", "2 threads"]);
}

#[test]
fn a_number_means_a_rank_before_a_pid() {
    let meant = |text, unit| meant_by(&Regex::new(text).unwrap(), unit, &Participant::all_in(&job().0, unit));
    assert_eq!(meant("1", Unit::Process), [false, true, false]);
    assert_eq!(meant("30", Unit::Process), [true, false, false]);
    assert_eq!(meant("rank", Unit::Process), [true, true, false]);
    assert_eq!(meant("21", Unit::Thread), [false, false, true, false]);
    let ranks = Participant::all_in(&Builder::recorded().rank(0).thread(2, 2).rank(0).0, Unit::Process);
    assert_eq!(meant_by(&Regex::new("2").unwrap(), Unit::Process, &ranks), [false, true]);
}

#[test]
fn narrowing_keeps_only_the_runs_samples_and_calls_of_its_threads() {
    let builder = Builder::recorded().samples("a", 1.0).calls("a", "b", 1).thread(2, 2).in_run(1).samples("a", 2.0);
    let profile = builder.calls("a", "b", 5).waits("a", WaitKind::Sleep, 3.0).0;
    let times = Times::of(View::new(&profile, &Focus { threads: Some(vec![false, true].into()), ..Focus::default() }));
    assert_eq!((times.total.runs, times.total.samples, times.calls[1]), (1, 2.0, Calls::Exactly(5)));
}

#[test]
fn narrowing_keeps_the_remaining_runs_apart() {
    let profile = Builder::recorded().thread(2, 2).in_run(1).thread(3, 3).in_run(2).0;
    let view = View::new(&profile, &Focus { threads: Some(vec![true, false, true].into()), ..Focus::default() });
    assert_eq!(view.threads().map(|thread| view.run_of(thread)).collect::<Vec<_>>(), [0, 1]);
}

#[test]
fn the_rank_that_works_is_told_from_those_that_spin_for_it() {
    let rank = |builder: Builder, (rank, relaxing)| {
        let builder = builder.thread(10 + rank, 10 + rank).rank(rank).samples("main setup", 150.0);
        builder.samples("main relax libm/exp", relaxing).samples("main mpi/barrier libc/yield", 400.0 - relaxing)
    };
    let launcher = Builder::recorded().samples("launch", 900.0);
    let profile = [(0, 80.0), (1, 400.0), (2, 120.0)].into_iter().fold(launcher, rank).0;
    let spread = Spread::within(&profile.view(), Unit::Process).unwrap();
    let shares =
        spread.compared().map(|it| (it.working, it.in_parallel_libraries(), name(&profile, it.hottest.unwrap())));
    assert_eq!(shares.collect::<Vec<_>>(), [(230.0, 320.0, "setup"), (550.0, 0.0, "relax"), (270.0, 280.0, "setup")]);
    assert_eq!(spread.shares[3].error(), 30.0);

    let Outlier { share, mean_of_others, cause } = spread.outlier.unwrap();
    assert_eq!((share, mean_of_others, cause), (1, 250.0, Some((id(&profile, "relax"), 400.0, 100.0))));
    let exp = id(&profile, "exp");
    for Extremes { least, mean, most } in [spread.functions[exp], spread.modules[1]].map(Option::unwrap) {
        assert_eq!((least, mean, most), ((80.0, 0), 200.0, (400.0, 1)));
    }
    assert!(spread.functions[id(&profile, "launch")].is_none());
}

#[test]
fn one_who_lacks_a_function_has_the_least_of_it_and_may_be_the_outlier() {
    let both = |builder: Builder| builder.samples("setup", 100.0).samples("solve", 300.0);
    let profile = both(both(Builder::recorded()).thread(2, 2).samples("setup", 100.0).thread(3, 3)).0;
    let spread = Spread::within(&profile.view(), Unit::Process).unwrap();
    let [setup, solve] = [0, 1].map(|function| spread.functions[function].unwrap());
    assert_eq!([setup.least, setup.most, solve.least], [(100.0, 0), (100.0, 0), (0.0, 1)]);
    assert_eq!(spread.outlier.unwrap().cause, Some((id(&profile, "solve"), 0.0, 300.0)));
}

#[test]
fn an_outlier_must_stand_out_from_sampling_error() {
    let outlier = |times: &[f64]| spread_of(times).outlier.map(|it| it.share);
    // Among four the bar is 3.17 errors, and 140 against 100 is 3.17 and a little.
    assert_eq!([139.0, 140.0].map(|time| outlier(&[100.0, time, 100.0, 100.0])), [None, Some(1)]);
    assert_eq!(outlier(&[100.0, 400.0]), Some(1));
    assert_eq!(outlier(&[100.0, 500.0, 550.0, 600.0, 950.0]), Some(0));
    assert_eq!(outlier(&[100.0, 500.0, 550.0, 600.0, 1050.0]), Some(4));
    assert!(spread_of(&[100.0]).working.is_none());
}

#[test]
fn threads_that_only_look_on_and_crowds_are_not_compared() {
    let builder = Builder::recorded().samples("main", 2.0).thread(1, 2).samples("work", 100.0);
    let builder = builder.thread(1, 3).samples("work", 3.0).thread(1, 4).with_identity(|it| it.tid = None);
    let spread = Spread::within(&builder.samples("work", 900.0).0.view(), Unit::Thread).unwrap();
    assert_eq!(spread.compared().map(|it| it.participant.tid.unwrap()).collect::<Vec<_>>(), [2, 3]);
    assert_eq!(spread.shares[0].participant.label, "worker (several)");
}

#[test]
fn an_idle_master_makes_no_worker_an_outlier_but_an_idle_rank_is_one() {
    let server = Builder::recorded().samples("master", 1.0).thread(2, 2).samples("work", 100.0);
    let spread = Spread::within(&server.thread(3, 3).samples("work", 110.0).0.view(), Unit::Process).unwrap();
    assert_eq!(spread.compared().map(|it| it.participant.pid.unwrap()).collect::<Vec<_>>(), [2, 3]);
    assert!(spread.outlier.is_none());
    assert_eq!(spread_of(&[100.0, 1.0, 110.0]).outlier.map(|it| it.share), Some(1));
}

#[test]
fn a_sum_of_profiles_is_not_compared() {
    let spread = Spread::within(&Builder::without_stacks().samples("work", 9.0).0.view(), Unit::Process).unwrap();
    assert_eq!(spread.compared().count(), 0);
}
