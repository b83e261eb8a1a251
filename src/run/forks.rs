//! Tells a child that only forked, and so repeats its parent's profile, from a process that started afresh.

use procfs::process::{Process, StatFlags};
use rustc_hash::FxHashMap;

use crate::gmon::Gmon;

/// A process that escaped every look lived too briefly to take this many samples itself.
const TOO_MANY_FOR_THE_UNSEEN: u64 = 3;

/// For each process that was seen: whether it had forked without `exec`, at the last look.
#[derive(Default)]
pub(super) struct ForkFlags(FxHashMap<u32, bool>);

impl ForkFlags {
    pub fn look_below(&mut self, root: u32) {
        let mut pending = vec![root];
        while let Some(pid) = pending.pop() {
            let Ok(process) = Process::new(pid as i32) else { continue };
            if let Ok(stat) = process.stat() {
                self.0.insert(pid, stat.flags & StatFlags::PF_FORKNOEXEC.bits() != 0);
            }
            pending.extend(
                process.tasks().into_iter().flatten().flatten().flat_map(|task| task.children().unwrap_or_default()),
            );
        }
    }

    pub fn started_afresh(&self, pid: u32) -> bool {
        self.0.get(&pid) == Some(&false)
    }

    /// A launcher forks too, and may have been seen just before its `exec`, so then only the samples can tell.
    pub fn may_be_a_copy(&self, pid: u32, profile: &Gmon, has_launcher: bool) -> bool {
        !self.started_afresh(pid) && (!has_launcher || profile.total_samples() >= TOO_MANY_FOR_THE_UNSEEN)
    }
}

/// Whether every sample of `child` is in `parent` too.
pub(super) fn repeats(child: &Gmon, parent: &Gmon) -> bool {
    let histograms = child.histograms.iter().zip(&parent.histograms);
    histograms
        .flat_map(|(child, parent)| child.hits.iter().map(|(bin, count)| parent.hits.get(bin) >= Some(count)))
        .all(|is_there| is_there)
}
