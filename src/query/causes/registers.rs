//! The causes that the recorder saw in registers: subnormal numbers and false sharing.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};

use super::cause::{Evidence, Finding, Place};
use crate::model::observation::{Fact, Observation};
use crate::model::profile::{BodyId, LocationId, ThreadId};
use crate::model::view::View;
use crate::support::Address;

/// Threads are held against each other in windows of at least this long, and at most so many.
const LEAST_WINDOW_SECONDS: f64 = 0.05;
const MAX_WINDOWS: f64 = 32.0;
/// Threads that keep more cores busy than this ran at the same time, beyond the error of sampling.
const SEVERAL_CORES: f64 = 1.3;

pub fn subnormals(view: &View) -> Vec<Finding> {
    let groups = by_body(view, |fact| *fact == Fact::Subnormals);
    groups.iter().map(|group| finding_of(view, group, Evidence::Subnormals, 1.0)).collect()
}

/// `name_of` gives the variable at an address in a body's module. Threads that take turns on one core lose nothing.
pub fn false_sharing(view: &View, mut name_of: impl FnMut(BodyId, Address) -> Option<String>) -> Vec<Finding> {
    let groups = by_body(view, |fact| matches!(fact, Fact::FalseSharing { .. }));
    let threads: FxHashSet<_> = groups.iter().flatten().map(|observation| observation.thread).collect();
    let share = share_in_parallel(view, &threads);
    let mut findings = Vec::new();
    for group in &groups {
        let Fact::FalseSharing { variable } = group[0].fact else { continue };
        let variable = variable.and_then(|address| name_of(view.profile.frame_at(group[0].frames[0]).body, address));
        findings.push(finding_of(view, group, Evidence::FalseSharing { variable }, share));
    }
    findings
}

/// Each group has its longest first.
fn by_body<'p>(view: &View<'p>, is_meant: impl Fn(&Fact) -> bool) -> Vec<Vec<&'p Observation<LocationId>>> {
    let mut groups: BTreeMap<BodyId, Vec<_>> = BTreeMap::new();
    for observation in view.observations().filter(|observation| is_meant(&observation.fact)) {
        groups.entry(view.profile.frame_at(observation.frames[0]).body).or_default().push(observation);
    }
    groups.values_mut().for_each(|group| group.sort_by(|a, b| b.seconds.total_cmp(&a.seconds)));
    groups.into_values().collect()
}

fn finding_of(view: &View, group: &[&Observation<LocationId>], evidence: Evidence, share: f64) -> Finding {
    let seconds: f64 = group.iter().map(|observation| observation.seconds).sum();
    let samples = share * seconds * f64::from(view.profile.rate);
    Finding { evidence, samples, place: Place::of(view.profile, group[0].frames[0]) }
}

/// The share of these threads' CPU time in which several of them had a core.
fn share_in_parallel(view: &View, threads: &FxHashSet<ThreadId>) -> f64 {
    let profile = view.profile;
    let width = LEAST_WINDOW_SECONDS.max(profile.duration() / MAX_WINDOWS);
    let mut windows: FxHashMap<(usize, u32), f64> = FxHashMap::default();
    for sample in view.samples.iter().filter(|sample| threads.contains(&sample.thread)) {
        let time = sample.slice.map_or(0.0, |slice| slice.period().start);
        *windows.entry((profile.threads[sample.thread].run, (time / width) as u32)).or_default() += sample.weight;
    }
    let in_parallel = windows.values().filter(|&&samples| samples > SEVERAL_CORES * width * f64::from(profile.rate));
    in_parallel.sum::<f64>() / windows.values().sum::<f64>().max(f64::MIN_POSITIVE)
}
