//! The `gmon.out` files of processes that ran under the C library's runtime.
//!
//! There, a child that only forked starts with its parent's profile, so that part is taken out again.

use std::cmp::Reverse;
use std::fs;
use std::path::{Path, PathBuf};

use super::process_tree::Member;
use super::remarks::Remarks;
use super::watch::Outcome;
use crate::formats::gmon::{self, FileFormat, Gmon, pid_in_name};
use crate::support::error::{Error, Result};
use crate::support::files::write_atomically;
use crate::symbols::binary::Binary;
use crate::symbols::fit::Fit;

/// A process that escaped every poll lived too briefly to take this many samples itself.
const TOO_MANY_FOR_THE_UNSEEN: u64 = 3;

/// The profile in `file`, unless another program wrote it. Another kind of machine's does not even parse.
pub(super) fn written_by(binary: &Binary, file: &Path) -> Option<Gmon> {
    let (profile, _) = gmon::load(&[file.into()], binary.layout, None, &|| ()).ok()?;
    Fit::of(binary, &profile).mismatch.is_none().then_some(profile)
}

pub(super) fn write(profile: &Gmon, binary: &Binary, file: &Path) -> Result<()> {
    write_atomically(file, |out| gmon::write(profile, binary.layout, FileFormat::Gnu, out))
}

/// Removes other programs' profiles, and from those of forked children what they inherited. Returns the rest.
pub(super) fn keep_own(
    files: &[PathBuf],
    binary: &Binary,
    executable: &Path,
    outcome: &Outcome,
    remarks: &mut Remarks,
) -> Result<Vec<PathBuf>> {
    let (mut ours, mut kept) = (Vec::new(), Vec::new());
    for file in files {
        let Some(profile) = written_by(binary, file) else {
            remarks.other_profiles += 1;
            fs::remove_file(file).map_err(|error| Error::writing(file, error))?;
            continue;
        };
        let pid = pid_in_name(file).unwrap_or(outcome.pid);
        let origin =
            if pid == outcome.pid { Origin::Afresh } else { origin_of(outcome.tree.seen.get(&pid), executable) };
        ours.push((origin, pid, file, profile));
    }
    // A parent comes before its children: it started afresh, or has more samples, or the lower number.
    ours.sort_by_key(|(origin, pid, _, profile)| (*origin, Reverse(profile.total_samples()), *pid));
    let mut originals = Vec::new();
    for (origin, _, file, mut profile) in ours {
        kept.push(file.clone());
        let parent = if origin == Origin::Afresh { None } else { parent_of(&profile, origin, &originals) };
        if let Some(parent) = parent {
            subtract(&mut profile, parent);
            write(&profile, binary, file)?;
            remarks.forked_children += 1;
        } else {
            let is_doubtful = origin == Origin::Unknown && !originals.is_empty() && binary.can_fork();
            remarks.doubtful_children += usize::from(is_doubtful);
            originals.push(profile);
        }
    }
    Ok(kept)
}

/// How a process came to run the program.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Origin {
    Afresh,
    Unknown,
    Forked,
}

/// A child that has done nothing yet may have been seen just before its `exec`, which proves nothing.
fn origin_of(seen: Option<&Member>, executable: &Path) -> Origin {
    match seen.filter(|member| member.executable.as_deref() == Some(executable)) {
        Some(member) if !member.only_forked => Origin::Afresh,
        Some(member) if member.has_worked => Origin::Forked,
        _ => Origin::Unknown,
    }
}

/// The one of `originals` that a profile started as a copy of. In doubt there is none, so that no work is dropped.
fn parent_of<'g>(profile: &Gmon, origin: Origin, originals: &'g [Gmon]) -> Option<&'g Gmon> {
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
fn subtract(child: &mut Gmon, parent: &Gmon) {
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
