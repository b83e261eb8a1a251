//! What `gmonr run` left out or did another way, which only that command knows, and the notes that say so.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::process_tree::{Member, list_of};
use crate::model::note::Note;
use crate::support::error::Error;
use crate::support::text::counted;

const NAMED_FILES: usize = 3;

/// Over all runs.
#[derive(Default)]
pub struct Remarks {
    /// Why gmonr's runtime did not record the program, or some of its processes.
    pub fallback: Option<String>,
    /// What kept gmonr's runtime from being set up, where the program would have taken it.
    pub setup_failure: Option<Error>,
    /// Profiles from which a parent's part was taken out.
    pub forked_children: usize,
    /// Profiles that are kept whole, although they may repeat a parent's calls.
    pub doubtful_children: usize,
    pub other_profiles: usize,
    pub left_running: Vec<Member>,
    /// Processes whose work neither runtime measured.
    pub unrecorded: Vec<Member>,
    /// The `gmon.out` in the working folder changed, and it is not known by whom.
    pub has_stray_profile: bool,
    /// Programs by name, each with the reason why `--heap` or `--library-calls` did not work in it.
    pub unseen_heaps: BTreeMap<String, &'static str>,
    pub uncounted_programs: BTreeMap<String, &'static str>,
}

impl Remarks {
    pub fn notes(&self) -> Vec<Note> {
        let mut notes = Vec::from_iter(unserved("unseen-heap", "The heap", &self.unseen_heaps));
        notes.extend(unserved("uncounted-library-calls", "The calls into libraries", &self.uncounted_programs));
        notes.extend(self.fallback.as_deref().map(system_runtime));
        notes.extend(forked_children(self.forked_children, self.doubtful_children));
        if self.other_profiles > 0 {
            let profiles = counted(self.other_profiles, "profile");
            let message =
                format!("The report leaves out {profiles} that other programs wrote, or that a full disk cut short.");
            notes.push(Note::new("other-programs", message, "To see another program's profile, name it with --exe."));
        }
        if self.has_stray_profile {
            let message = "The gmon.out in this folder changed during the run, but gmonr saw no -pg program that could \
                           have written it. It is not in the report.";
            let hint = "If one of the command's processes wrote it, keep LD_PRELOAD and GMONR_MEMORY in that process's \
                        environment.";
            notes.push(Note::new("stray-profile", message, hint));
        }
        if !self.left_running.is_empty() {
            let message =
                format!("gmonr did not wait for {}, which the command left running.", list_of(&self.left_running));
            let hint = "To wait for a program that is not built with -pg, name it with --exe.";
            notes.push(Note::new("left-running", message, hint));
        }
        if !self.unrecorded.is_empty() {
            let message = format!(
                "gmonr's runtime was not loaded into {}, so that time is not sampled.",
                list_of(&self.unrecorded)
            );
            let hint =
                "To record it, link the program dynamically and keep LD_PRELOAD and GMONR_MEMORY in its environment.";
            notes.push(Note::new("unrecorded-programs", message, hint));
        }
        notes
    }
}

fn unserved(code: &'static str, what: &str, programs: &BTreeMap<String, &str>) -> Option<Note> {
    let reasons = programs
        .iter()
        .take(NAMED_FILES)
        .map(|(name, reason)| format!("{what} of {name} could not be recorded, because {reason}."));
    let hint = "Record a dynamically linked build that uses the system's allocator, or one in a shared library.";
    (!programs.is_empty()).then(|| Note::new(code, reasons.format(" ").to_string(), hint))
}

fn system_runtime(reason: &str) -> Note {
    let message = format!(
        "gmonr's runtime was not used, because {reason}. The C library's runtime records no stacks and no shared libraries."
    );
    let hint = "gmonr's runtime needs a dynamically linked glibc program that keeps LD_PRELOAD. On a cluster, give each \
                rank its own `gmonr run`. `--runtime system` silences this note.";
    Note::new("system-runtime", message, hint)
}

fn forked_children(certain: usize, doubtful: usize) -> Option<Note> {
    let mut sentences = Vec::new();
    if certain > 0 {
        sentences.push(format!(
            "A child that forks without exec inherits its parent's counts, so gmonr subtracted them from {}. Such a child \
             has samples only if it restarts the profiling timer, and calls that both made after the fork are undercounted.",
            counted(certain, "profile")
        ));
    }
    if doubtful > 0 {
        sentences.push(format!(
            "gmonr could not tell whether the short-lived processes behind {} forked without exec. If they did, their \
             parent's earlier calls are counted again.",
            counted(doubtful, "profile")
        ));
    }
    let hint = "gmonr's own runtime records forks exactly. It needs a dynamically linked glibc program.";
    (!sentences.is_empty()).then(|| Note::new("forked-children", sentences.join(" "), hint))
}
