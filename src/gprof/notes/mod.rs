//! Notes on where gprof's report misleads, and on options that had no effect.

mod blame;
mod misread;
mod options;

pub use options::{cannot_find_calls, no_demangler_for_d, unmatched_symspecs, unused_blocks};

use super::rows::Attribution;
use crate::load::ProfiledProgram;
use crate::load::capture_of_sum;
use crate::load::notes::{Note, Subject};
use crate::model::capture::{Capture, ModuleId};
use crate::model::profile::Profile;
use crate::symbols::fit::Fit;
use crate::symbols::symbolize::{Coverage, Detail, Placement, symbolize};

/// As much of the truth as it takes to judge a report in gprof's layout.
pub struct Diagnosis<'p, 'a> {
    program: &'p ProfiledProgram<'a>,
    fit: Fit,
    capture: Capture,
    placement: Placement<'p, 'a>,
    profile: Profile,
}

impl<'p, 'a> Diagnosis<'p, 'a> {
    pub fn new(program: &'p ProfiledProgram<'a>) -> Self {
        let fit = Fit::of(&program.binary, &program.gmon);
        let capture = capture_of_sum(program, fit);
        let placement = Placement::new(&capture, ModuleId::new(0), &program.binary, &program.debug);
        let detail = Detail { coverage: Coverage::Sampled, lines: false };
        let profile = symbolize(&capture, std::slice::from_ref(&placement), detail);
        Self { program, fit, capture, placement, profile }
    }

    /// `blamed` is gprof's attribution, if that is what the report shows.
    pub fn notes(&self, blamed: Option<&Attribution<'a>>) -> Vec<Note> {
        let subject = &Subject::new(self.program, self.fit, &self.capture, &self.placement, &self.profile);
        let mut of_layout = Vec::new();
        if let Some(blamed) = blamed {
            of_layout.extend([
                misread::wide_counters(subject),
                misread::relocated(subject),
                misread::garbage_counts(subject),
            ]);
            of_layout.extend([blame::dropped_symbol(subject, blamed), blame::wrong_caller(subject, blamed)]);
        }
        of_layout.push(blame::inlined_time(subject));
        subject.in_order(of_layout.into_iter().flatten())
    }
}
