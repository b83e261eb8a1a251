//! Under the system's runtime, a child that only forked starts with its parent's profile. This takes that part out.

use std::path::Path;

use super::process_tree::Member;
use crate::formats::gmon::Gmon;

/// A process that escaped every poll lived too briefly to take this many samples itself.
const TOO_MANY_FOR_THE_UNSEEN: u64 = 3;

/// How a process came to run the program.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Origin {
    Afresh,
    Unknown,
    Forked,
}

/// A child that has done nothing yet may have been seen just before its `exec`, which proves nothing.
pub(super) fn origin_of(seen: Option<&Member>, executable: &Path) -> Origin {
    match seen.filter(|member| member.executable.as_deref() == Some(executable)) {
        Some(member) if !member.only_forked => Origin::Afresh,
        Some(member) if member.has_worked => Origin::Forked,
        _ => Origin::Unknown,
    }
}

/// The one of `originals` that a profile started as a copy of. In doubt there is none, so that no work is dropped.
pub(super) fn parent_of<'g>(profile: &Gmon, origin: Origin, originals: &'g [Gmon]) -> Option<&'g Gmon> {
    let parent = originals.iter().max_by_key(|parent| shared_samples(profile, parent))?;
    let samples = profile.total_samples();
    let repeats_it = samples >= TOO_MANY_FOR_THE_UNSEEN && shared_samples(profile, parent) == samples;
    (origin == Origin::Forked || (origin == Origin::Unknown && repeats_it)).then_some(parent)
}

/// How many of the child's samples `parent` has too.
fn shared_samples(child: &Gmon, parent: &Gmon) -> u64 {
    let histograms = child.histograms.iter().zip(&parent.histograms);
    let shared = histograms.flat_map(|(child, parent)| {
        child.hits.iter().map(|(bin, &count)| count.min(parent.hits.get(bin).copied().unwrap_or(0)))
    });
    shared.sum()
}

/// Leaves the child with what it did itself, as far as the two profiles tell.
pub(super) fn subtract(child: &mut Gmon, parent: &Gmon) {
    // The timer is not inherited. A child that set it again has samples of its own, among which those of the parent
    // can be told only where the two counts are equal.
    let has_own_samples = shared_samples(child, parent) < child.total_samples();
    for (child, parent) in child.histograms.iter_mut().zip(&parent.histograms) {
        child.hits.retain(|bin, count| has_own_samples && parent.hits.get(bin) != Some(count));
    }
    child.arcs.retain(|ends, count| {
        count.whole = count.whole.saturating_sub(parent.arcs.get(ends).map_or(0, |inherited| inherited.whole));
        count.whole > 0
    });
}
