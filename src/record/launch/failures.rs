//! Says how a run failed, and why it measured nothing.

use std::os::unix::process::ExitStatusExt;

use super::watch::Outcome;
use super::{Session, signals};
use crate::support::arena::Arena;
use crate::support::error::Error;
use crate::symbols::binary::Binary;

impl Session {
    pub(super) fn nothing_measured(&self, failure: Option<&str>, has_other_profiles: bool) -> Error {
        if let Some(failure) = failure {
            let hint = "the system's runtime writes a profile on normal exit only, so make the program call exit";
            let cause = format!("the program {failure}, and no profile appeared");
            return Error::in_file(self.plan.command[0].as_ref(), cause, hint);
        }
        let arena = Arena::default();
        let binary = Binary::open(&arena, &self.program, self.plan.debug_file.as_deref()).ok();
        let (cause, hint) = match binary {
            _ if has_other_profiles => ("only other programs wrote profiles", "name the one that runs with --exe"),
            Some(binary) if binary.writes_a_profile() => (
                "no profile appeared, although it was built with -pg: it left through _exit or exec, or was never started",
                "make it return from main or call exit",
            ),
            Some(binary) if binary.counts_calls() => (
                "no profile appeared, because it was compiled with -pg but not linked with it",
                "add -pg to the command that links",
            ),
            _ => (
                "it was not built with -pg, and gmonr's runtime did not run in it, so nothing was measured",
                "compile and link it with -pg, or if it only launches your program, name that with --exe",
            ),
        };
        let fallback =
            self.remarks.fallback.as_ref().map(|why| format!(" (gmonr's runtime was not used, because {why})"));
        Error::in_file(&self.program, format!("{cause}{}", fallback.unwrap_or_default()), hint)
    }
}

/// Completes "the program ...".
pub(super) fn failure_of(outcome: &Outcome) -> Option<String> {
    match (outcome.stopped_by, outcome.status) {
        (Some(signal), _) => Some(format!("was stopped by {}", signals::name_of(signal))),
        (None, Some(status)) if status.success() => None,
        (None, Some(status)) if status.signal().is_some() => Some(format!("was killed ({status})")),
        (None, Some(status)) => Some(format!("failed ({status})")),
        (None, None) => Some("ended in an unknown way".into()),
    }
}
