use crate::model::builder::{Builder, name};
use crate::model::metric::Metrics;
use crate::model::profile::{Level, WaitKind};
use crate::model::sample::Activity;
use crate::model::time::Slice;
use crate::query::*;

/// Each step is a stack and its length in samples. One that ends in `nap` sleeps.
fn run_of(builder: Builder, steps: &[(&str, usize)]) -> Builder {
    let stacks = steps.iter().flat_map(|&(stack, samples)| std::iter::repeat_n(stack, samples));
    stacks.enumerate().fold(builder, |builder, (tick, stack)| {
        let is_asleep = stack.ends_with("nap");
        let builder = if is_asleep { builder.waits(stack, WaitKind::Sleep, 1.0) } else { builder.samples(stack, 1.0) };
        builder.at(0.01 * tick as f64 + 0.005)
    })
}

fn phases_of(builder: &Builder) -> Vec<String> {
    let times = Times::of(builder.0.view().in_wall_time());
    let spell = |phase: &Phase| {
        let name = if phase.is_start_up { "start-up" } else { name(&builder.0, phase.function.unwrap()) };
        format!("{name} {:.1}", phase.period.end)
    };
    Timeline::new(&times, 0.0..builder.0.duration()).phases.iter().map(spell).collect()
}

fn phases(steps: &[(&str, usize)]) -> Vec<String> {
    phases_of(&run_of(Builder::recorded(), steps))
}

#[test]
fn a_phase_is_named_by_the_outermost_function_that_tells_it_from_its_neighbours() {
    let steps = [("main run load hash", 50), ("main run fetch nap", 100), ("main run solve hash", 50)];
    assert_eq!(phases(&steps), ["load 0.5", "fetch 1.5", "solve 2.0"]);
}

#[test]
fn a_steady_mix_is_one_phase() {
    use rand::{RngExt, SeedableRng};
    for seed in 0..20 {
        let mut random = rand::rngs::StdRng::seed_from_u64(seed);
        let stacks = ["main solve a", "main solve b", "main solve b c"];
        let steps: Vec<_> = (0..1000).map(|_| (stacks[random.random_range(0..3)], 1)).collect();
        assert_eq!(phases(&steps), ["solve 10.0"], "seed {seed}");
    }
}

#[test]
fn a_few_samples_on_a_busy_machine_make_no_phases() {
    let mut builder = Builder::recorded();
    for tick in 0..480 {
        builder = builder.samples(&format!("main solve step{}", tick / 40), 1.0).at(0.01 * f64::from(tick) + 0.005);
        if tick % 10 != 0 {
            builder.0.samples.last_mut().unwrap().activity = Activity::Ready;
        }
    }
    assert_eq!(phases_of(&builder), ["solve 4.8"]);
    let times = Times::of(builder.0.view().in_wall_time());
    let track = &tracks(&times, &Bins::new(0.0..4.8, 1))[0];
    assert!((track.ready[0] - 0.9).abs() < 0.01 && track.ready == track.off_cpu);
}

#[test]
fn a_loop_is_one_phase_however_long_its_steps_are() {
    for (length, turns) in [(1, 200), (10, 20), (50, 4)] {
        let turns = [("main serve read", length), ("main serve answer", length)].repeat(turns);
        let steps = [&[("main prepare", 100)][..], &turns].concat();
        assert_eq!(phases(&steps), ["prepare 1.0", "serve 5.0"], "steps of {length}");
    }
}

#[test]
fn the_time_before_main_is_start_up() {
    assert_eq!(phases(&[("ld/relocate", 20), ("construct", 20), ("main work", 60)]), ["start-up 0.4", "work 1.0"]);
}

#[test]
fn idle_threads_do_not_hide_the_phases() {
    let mut builder = run_of(Builder::recorded(), &[("main load", 50), ("main nap", 50), ("main solve", 50)]);
    for tid in 2..10 {
        builder = run_of(builder.thread(1, tid), &[("pool idle_nap", 150)]);
    }
    assert_eq!(phases_of(&builder), ["load 0.5", "nap 1.0", "solve 1.5"]);
}

#[test]
fn a_period_has_its_part_of_the_samples_and_no_calls() {
    let profile = run_of(Builder::recorded(), &[("main load", 50), ("main solve", 50)]).calls("main", "load", 7).0;
    let times = Times::of(View::new(&profile, &Focus { period: Some(0.4..0.7), ..Focus::default() }));
    assert_eq!((&times.own.raw[..], times.calls[1]), (&[0.0, 10.0, 20.0][..], Calls::Unknown));
}

#[test]
fn the_levels_of_processes_add_up_and_stand_until_the_next() {
    let mut profile = Builder::recorded().thread(2, 2).0;
    for (thread, seconds, value) in [(0, 0.1, 5.0), (0, 3.5, 1.0), (1, 1.5, 20.0)] {
        profile.levels.push(Level { thread: thread.into(), metric: Metrics::CPU, slice: Slice::at(seconds), value });
    }
    assert_eq!(Curve::of_levels(&profile.view(), &Bins::new(0.0..5.0, 5))[0].values, [5.0, 25.0, 5.0, 1.0, 0.0]);
}

#[test]
fn runs_that_peak_at_different_times_each_show_their_peak() {
    let mut profile = Builder::recorded().thread(2, 2).0;
    profile.threads[1].run = 1;
    for (thread, seconds, value) in [(0, 0.1, 210.0), (0, 1.0, 5.0), (1, 1.5, 210.0)] {
        profile.levels.push(Level { thread: thread.into(), metric: Metrics::CPU, slice: Slice::at(seconds), value });
    }
    assert_eq!(Curve::of_levels(&profile.view(), &Bins::new(0.0..2.0, 2))[0].values, [210.0, 210.0]);
}
