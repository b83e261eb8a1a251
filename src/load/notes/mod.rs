//! Notes on the input, whatever the view, and on what went wrong while it was read.

mod counting;
mod gmon;
mod run;

use index_vec::IndexVec;

use crate::load::ProfiledProgram;
use crate::model::capture::Capture;
use crate::model::names;
pub use crate::model::note::{Note, percent, quoted};
use crate::model::profile::Profile;
use crate::support::Samples;
use crate::support::system::GNU_CPP_LIBRARY;
use crate::support::text::{counted, lossy};
use crate::symbols::binary::Binary;
use crate::symbols::debuginfo::DebugInfo;
use crate::symbols::fit::Fit;
use crate::symbols::symbolize::{LinkedBodyId, Placement};
pub use run::{different_runtimes, on_runs, on_waiting, threads_on_one_core};

const PATHS_IN_A_HINT: usize = 4;
/// One or two samples prove nothing, whatever their share.
const ENOUGH_SAMPLES: Samples = 3.0;

/// What the checks on a `gmon.out` look at: each stage from its records to the profile.
pub struct Subject<'s, 'a> {
    pub program: &'s ProfiledProgram<'a>,
    pub fit: Fit,
    pub capture: &'s Capture,
    pub placement: &'s Placement<'s, 'a>,
    pub profile: &'s Profile,
    pub samples: IndexVec<LinkedBodyId, Samples>,
    total: Samples,
}

impl<'s, 'a> Subject<'s, 'a> {
    pub fn new(
        program: &'s ProfiledProgram<'a>,
        fit: Fit,
        capture: &'s Capture,
        placement: &'s Placement<'s, 'a>,
        profile: &'s Profile,
    ) -> Self {
        let total = capture.total_samples() as f64;
        Self { program, fit, capture, placement, profile, samples: placement.samples_of_bodies(), total }
    }

    /// Gravest first. With the wrong executable, nothing else can be judged.
    pub fn in_order(&self, of_layout: impl IntoIterator<Item = Note>) -> Vec<Note> {
        if let Some(mismatch) = self.mismatched_binary() {
            return vec![mismatch];
        }
        let first = [
            self.zero_rate(),
            self.mixed_rates(),
            self.counter_overflow(),
            self.arc_overflow(),
            self.coarse_bins(),
            self.outside_code(),
        ];
        let unseen = [self.unseen_library(), self.counting_overhead(), self.uncounted_code()];
        let last = [self.no_debug_info(), self.no_arcs(), self.threads(), self.few_samples()];
        let first = on_runs(&self.program.input).into_iter().chain(first.into_iter().flatten());
        first.chain(of_layout).chain(unseen.into_iter().chain(last).flatten()).collect()
    }

    pub fn share(&self, samples: Samples) -> f64 {
        samples / self.total.max(1.0)
    }

    pub fn is_notable(&self, samples: Samples, share: f64) -> bool {
        samples >= ENOUGH_SAMPLES && self.share(samples) >= share
    }

    pub fn body_name(&self, body: LinkedBodyId) -> String {
        names::short(self.program.binary.undecorated(self.placement.bodies[body].name).bytes())
    }

    /// `gmonr WORDS` on the same input, ready to paste.
    pub fn command(&self, words: &str) -> String {
        let input = &self.program.input;
        let mut command = vec!["gmonr".to_owned(), words.into()];
        let is_saved_run = input.typed.first().is_some_and(|path| path.is_dir());
        if !is_saved_run && let Some(path) = &input.debug_file {
            command.extend(["--debug-file".into(), quoted(path)]);
        }
        command.extend(input.typed.iter().take(PATHS_IN_A_HINT).map(|path| quoted(path)));
        if input.typed.len() > PATHS_IN_A_HINT {
            command.push("...".into());
        }
        format!("`{}`", command.join(" "))
    }
}

/// Ask last, since the reading is done on demand.
pub fn on_reading(binary: &Binary, debug: &DebugInfo) -> Vec<Note> {
    let mut notes = Vec::new();
    if let Some(damage) = debug.damage() {
        let file = binary.debug_file_path().unwrap_or(&binary.path).display();
        let message = format!(
            "Part of the debug information in {file} cannot be read ({damage}), so some lines and inlined functions \
             are missing."
        );
        notes.push(Note::new("damaged-debug-info", message, "Copy or build the program again."));
    }
    if let Some(file) = debug.missing_part() {
        let message =
            format!("The debug file {file} is missing or from another build, so its inlined functions have no names.");
        let hint = "Put it beside the executable. A .dwp package can stand in for .dwo files.";
        notes.push(Note::new("missing-dwo", message, hint));
    }
    if names::gnu_demangler_is_missing() {
        let message =
            format!("{GNU_CPP_LIBRARY} was not found, so some C++ names are not spelled as gprof spells them.");
        notes.push(Note::new("no-demangler", message, "Install GCC's C++ library, or pass --no-demangle."));
    }
    notes
}

pub fn missing_sources(paths: &[&[u8]]) -> Option<Note> {
    let others = match paths.len().checked_sub(1)? {
        0 => String::new(),
        others => format!(", nor {}", counted(others, "other file")),
    };
    let message = format!("The source file {} was not found{others}.", lossy(paths[0]));
    Some(Note::new("missing-source", message, "Pass the folder that holds the sources of this build with -I."))
}

pub fn changed_source(path: &[u8]) -> Note {
    let message = format!(
        "{} has changed since the program was built. If its lines moved, the times stand beside the wrong text.",
        lossy(path)
    );
    let hint = "Build and run the program again, or restore the source that it was built from.";
    Note::new("changed-source", message, hint)
}
