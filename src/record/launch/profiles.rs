//! Takes in the `gmon.out` files of processes that ran under the C library's runtime.
//!
//! There, a child that only forked starts with its parent's profile, so that part is taken out again.

use std::cmp::Reverse;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::process_tree::Member;
use super::remarks::Remarks;
use super::watch::Outcome;
use crate::formats::gmon::{self, DEFAULT_PROFILE, FileFormat, Gmon, pid_in_name};
use crate::support::error::{Error, Result};
use crate::support::files::{last_change, write_atomically};
use crate::symbols::binary::Binary;
use crate::symbols::fit::Fit;

const INCOMING: &str = "incoming";
const EARLIER_PROFILE: &str = "earlier";
/// A process that escaped every poll lived too briefly to take this many samples itself.
const TOO_MANY_FOR_THE_UNSEEN: u64 = 3;

pub(super) struct Inbox {
    folder: PathBuf,
    pub files: Vec<PathBuf>,
    /// When the `gmon.out` in the working folder was last changed before the run, if there is one.
    earlier: Option<SystemTime>,
}

impl Inbox {
    /// MinGW's runtime ignores the prefix, as does a process whose environment was cleared. So a copy is kept of the
    /// `gmon.out` that they would overwrite.
    pub fn new(folder: &Path) -> Result<Self> {
        let (incoming, stray) = (folder.join(INCOMING), Path::new(DEFAULT_PROFILE));
        fs::create_dir_all(&incoming).map_err(|error| Error::writing(folder, error))?;
        let inbox = Self { folder: folder.into(), files: Vec::new(), earlier: last_change(stray) };
        if inbox.earlier.is_some() {
            _ = fs::copy(stray, incoming.with_file_name(EARLIER_PROFILE));
        }
        Ok(inbox)
    }

    /// glibc writes each process's profile to this path with `.PID` added.
    pub fn prefix(&self) -> PathBuf {
        self.folder.join(INCOMING).join(DEFAULT_PROFILE)
    }

    /// A name in the run's folder that no profile has yet.
    pub fn free_name(&self, name: &Path) -> PathBuf {
        let first = self.folder.join(name);
        let numbered = (2..).map(|number| first.with_added_extension(number.to_string()));
        std::iter::once(first.clone()).chain(numbered).find(|path| !path.exists()).expect("the numbers do not end")
    }

    /// Moves new files out of the way at once, since a process on another host may have the same number.
    pub fn claim(&mut self) {
        for entry in fs::read_dir(self.folder.join(INCOMING)).into_iter().flatten().flatten() {
            let target = self.free_name(entry.file_name().as_ref());
            if fs::rename(entry.path(), &target).is_ok() {
                self.files.push(target);
            }
        }
    }

    pub fn has_one_of(&self, pid: u32) -> bool {
        self.files.iter().any(|file| pid_in_name(file) == Some(pid))
    }

    pub fn has_stray(&self) -> bool {
        last_change(DEFAULT_PROFILE.as_ref()).is_some_and(|now| Some(now) != self.earlier)
    }

    /// Takes the `gmon.out` of the working folder, and puts back the one that was there.
    pub fn claim_stray(&mut self) -> Result<()> {
        let (stray, target) = (Path::new(DEFAULT_PROFILE), self.free_name(DEFAULT_PROFILE.as_ref()));
        fs::copy(stray, &target).map_err(|error| Error::writing(&target, error))?;
        self.files.push(target);
        let restored = match self.earlier {
            None => fs::remove_file(stray),
            Some(time) => fs::copy(self.folder.join(EARLIER_PROFILE), stray)
                .and_then(|_| fs::File::open(stray)?.set_modified(time)),
        };
        restored.map_err(|error| Error::writing(stray, error))
    }

    pub fn close(&mut self) {
        _ = fs::remove_dir_all(self.folder.join(INCOMING));
        _ = fs::remove_file(self.folder.join(EARLIER_PROFILE));
    }
}

/// The profile in `file`, unless another program wrote it. Another kind of machine's does not even parse.
pub(super) fn written_by(binary: &Binary, file: &Path) -> Option<Gmon> {
    let (profile, _) = gmon::load(&[file.into()], binary.layout, None, &|| ()).ok()?;
    Fit::of(binary, &profile).mismatch.is_none().then_some(profile)
}

pub(super) fn write(profile: &Gmon, binary: &Binary, file: &Path) -> Result<()> {
    write_atomically(file, |out| gmon::write(profile, binary.layout, FileFormat::Gnu, out))
}

/// Removes other programs' profiles, and from those of forked children what they inherited. Returns the rest.
pub(super) fn sift(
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
