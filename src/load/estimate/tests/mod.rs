//! Random programs whose true stacks are known are reduced to what a `gmon.out` holds, and then estimated.

mod callers;

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::estimate;
use crate::model::profile::{BodyId, Callers, FrameId, FunctionId, LocationId, Profile, Range, Sample};
use crate::query::{CallTree, Inclusive, Links, Times};

/// Each function of a stack, and whether it is inlined there.
type Path = [(FunctionId, bool)];

const NAMES: [&str; 10] = ["main", "a", "b", "c", "d", "e", "f", "g", "h", "callback"];

type TrueStack = (Vec<LocationId>, f64);

/// Bodies with inlined copies and clones. Each stack is a random walk, so there are cycles. `callback` is called by
/// code that counts nothing, from anywhere.
fn random_run(random: &mut StdRng) -> (Profile, Vec<TrueStack>) {
    let mut profile = Profile::with_functions(&NAMES);
    let owners = [0, 9, 1, 2, 3, 4, 5, 6, random.random_range(1..9)];
    let mut frames: Vec<_> = owners.iter().map(|&function| vec![profile.add_body(function)]).collect();
    for _ in 0..random.random_range(0..8) {
        let body = random.random_range(0..frames.len());
        let copy = profile.add_inlined(*frames[body].choose(random).unwrap(), random.random_range(1..9));
        frames[body].push(copy);
    }
    let chance_of_callback = *[0.0, 0.05].choose(random).unwrap();
    let mut stacks = Vec::new();
    for _ in 0..random.random_range(1..8) {
        let mut stack = vec![*frames[0].choose(random).unwrap()];
        for _ in 0..random.random_range(0..6) {
            let is_callback = random.random_bool(chance_of_callback);
            let callee = &frames[if is_callback { 1 } else { random.random_range(2..frames.len()) }];
            if !is_callback {
                profile.add_call(stack[stack.len() - 1], callee[0], *[1, 2, 1000].choose(random).unwrap());
            }
            stack.push(*callee.choose(random).unwrap());
        }
        let weight = *[0.0, 0.25, 1.0, 7.0, 300.0].choose(random).unwrap();
        if weight > 0.0 {
            profile.add_sample(stack[stack.len() - 1], weight);
        }
        stacks.push((stack, weight));
    }
    (profile, stacks)
}

fn estimated_stacks(profile: &Profile) -> Vec<TrueStack> {
    let stack = |sample: &Sample| (profile.stacks.entries(sample.stack).collect(), sample.weight);
    profile.samples.iter().map(stack).collect()
}

fn time_under(profile: &Profile, stacks: &[TrueStack], is_wanted: impl Fn(FrameId) -> bool) -> f64 {
    let holds = |location: &LocationId| profile.inline_chain(profile.locations[*location].frame).any(&is_wanted);
    stacks.iter().filter(|(stack, _)| stack.iter().any(holds)).map(|(_, weight)| weight).sum()
}

fn limits(range: Range) -> (f64, f64) {
    (range.low, range.high)
}

#[test]
fn the_truth_and_the_estimate_lie_in_every_range() {
    let mut narrow = 0;
    for seed in 0..3000 {
        let (profile, truth) = random_run(&mut StdRng::seed_from_u64(seed));
        let profile = estimate(profile);
        let (ranges, guess) = (profile.ranges.as_ref().unwrap(), estimated_stacks(&profile));
        let mut check = |range: Range, is_wanted: &dyn Fn(FrameId) -> bool| {
            for time in [&truth, &guess].map(|stacks| time_under(&profile, stacks, is_wanted)) {
                assert!(range.low <= time + 1e-6 && time <= range.high + 1e-6, "seed {seed}: {time} in {range:?}");
            }
            narrow += usize::from(range.low > 0.0 && range.low == range.high);
        };
        for (id, &range) in ranges.functions.iter_enumerated() {
            check(range, &|frame| profile.frames[frame].function == id);
        }
        for (id, &range) in ranges.bodies.iter_enumerated() {
            check(range, &|frame| frame == profile.bodies[id].frame);
        }
        let lost = time_under(&profile, &truth, |_| true) - time_under(&profile, &guess, |_| true);
        assert!(lost.abs() < 1e-6, "seed {seed}");
    }
    assert!(narrow > 5000, "only {narrow} ranges say anything");
}

/// Each function from the root down with whether it was inlined, and a function's calls to itself folded.
fn path_of(profile: &Profile, stack: &[LocationId]) -> Vec<(FunctionId, bool)> {
    let frames = profile.frames_at(stack.iter().rev().copied());
    let mut path: Vec<_> = frames.map(|frame| (frame.function, frame.parent.is_some())).collect();
    path.reverse();
    path.dedup_by_key(|(function, _)| *function);
    path
}

#[test]
fn the_truth_lies_in_the_range_of_every_link_and_branch() {
    for seed in 0..3000 {
        let (profile, truth) = random_run(&mut StdRng::seed_from_u64(seed));
        let profile = estimate(profile);
        let times = Times::of(profile.view());
        // Beneath an unknown caller, a tree cannot have the true path at all.
        if profile.ranges.as_ref().unwrap().unplaced > 0.0 {
            continue;
        }
        let paths: Vec<_> = truth.iter().map(|(stack, weight)| (path_of(&profile, stack), weight)).collect();
        let check = |time: Inclusive, holds: &dyn Fn(&Path) -> bool| {
            let truth: f64 = paths.iter().filter(|(path, _)| holds(path)).map(|(_, weight)| *weight).sum();
            assert!(time.low <= truth + 1e-6 && truth <= time.high + 1e-6, "seed {seed}: {truth} in {time:?}");
        };
        let links = Links::between_functions(&times);
        for (link, flow) in &links.flows {
            let is_link =
                |pair: &[(FunctionId, bool)]| pair[0].0 == link.caller && pair[1] == (link.callee, link.is_inlined);
            check(flow.time, &|path| path.windows(2).any(is_link));
        }
        let mut prefixes: Vec<Vec<_>> = Vec::new();
        for branch in CallTree::new(&times, &links).branches {
            let above = branch.parent.map_or(&[][..], |parent| &prefixes[parent]);
            let prefix = [above, &[(branch.function, branch.is_inlined)]].concat();
            check(branch.inclusive, &|path| path.starts_with(&prefix));
            prefixes.push(prefix);
        }
    }
}

#[test]
fn a_very_deep_chain_keeps_its_whole_stacks_in_linear_memory() {
    const DEPTH: usize = 30_000;
    let mut profile = Profile::with_functions(&[vec!["main"], vec!["link"; DEPTH]].concat());
    let bodies: Vec<_> = (0..=DEPTH).map(|function| profile.add_body(function)).collect();
    for pair in bodies.windows(2) {
        profile.add_call(pair[0], pair[1], 1);
        profile.add_sample(pair[1], 1.0);
    }
    let profile = estimate(profile);
    assert!(profile.stacks.len() <= 2 * DEPTH);
    let deepest = profile.samples[DEPTH - 1];
    assert_eq!((profile.stacks.entries(deepest.stack).count(), deepest.callers), (DEPTH + 1, Callers::Deduced));
    let main = profile.ranges.unwrap().functions[0];
    assert_eq!(limits(main), (DEPTH as f64, DEPTH as f64));
}

#[test]
fn past_the_budget_ranges_only_widen_a_little() {
    const LEAVES: usize = 40_000;
    let mut profile = Profile::with_functions(&[vec!["main"], vec!["leaf"; LEAVES]].concat());
    let main = profile.add_body(0);
    for function in 1..=LEAVES {
        let leaf = profile.add_body(function);
        profile.add_call(main, leaf, 1);
        profile.add_sample(leaf, 1.0);
    }
    let ranges = estimate(profile).ranges.unwrap().functions;
    assert_eq!(limits(ranges[0]), (LEAVES as f64, LEAVES as f64));
    assert!(ranges.into_iter().skip(1).all(|leaf| limits(leaf) == (1.0, 2.0)));
}
