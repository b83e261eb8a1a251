//! Notes on a `gmon.out` and its executable, which hold for every command.

use super::Subject;
use crate::load::ProfiledProgram;
use crate::model::note::{FEW_SAMPLES, Note, percent};
use crate::support::ranges::span_at;
use crate::support::text::counted;
use crate::symbols::binary::is_counting_code;
use crate::symbols::fit::{Mismatch, Writer};
use crate::symbols::symbolize::LinkedBodyId;

const NOTABLE_SHARE: f64 = 0.05;
/// Nine tenths of a bin's range.
const NEARLY_FULL: u16 = 59_000;
/// glibc's bins have four bytes. Up to this size they still fall within one function, as a rule.
const COARSE_BIN_BYTES: f64 = 16.0;

impl Subject<'_, '_> {
    pub(super) fn mismatched_binary(&self) -> Option<Note> {
        let evidence = match self.fit.mismatch? {
            Mismatch::Elsewhere => "the profile was taken at addresses where it has no code".into(),
            Mismatch::CodeSize { profile_end, code_end } => {
                format!("its code ends at {code_end:#x}, and the profile's at {profile_end:#x}")
            }
            Mismatch::NoHook => "the profile counts calls, and it was not compiled with -pg".into(),
            Mismatch::Calls { wrong, checked } => {
                format!("{wrong} of {} in the profile do not match its code", counted(checked, "function"))
            }
        };
        let program = self.program.binary.path.display();
        let message = format!(
            "{program} is not the build that wrote this profile: {evidence}. The names in this report are probably wrong."
        );
        let hint = "Run this build again, or pass the executable that ran. `gmonr run -o DIR` keeps the two together.";
        Some(Note::new("mismatched-binary", message, hint))
    }

    pub(super) fn zero_rate(&self) -> Option<Note> {
        let message =
            "The profile gives its sampling rate as 0, so every time here is a number of samples, not seconds.";
        let hint = "Shares are still right. For seconds, divide by the rate of the timer, or set it in the code that writes the profile.";
        (self.program.gmon.unit().rate == 0).then(|| Note::new("zero-rate", message, hint))
    }

    pub(super) fn mixed_rates(&self) -> Option<Note> {
        let (first, other) = (self.program.gmon.unit().rate, self.program.gmon.other_rate?);
        let message = format!(
            "Profiles sampled at {first} Hz and at {other} Hz were summed, and all samples count at {first} Hz."
        );
        Some(Note::new("mixed-rates", message, "Report on them one at a time, or compare them with `gmonr diff`."))
    }

    pub(super) fn counter_overflow(&self) -> Option<Note> {
        let (fullest, unit) = (self.program.gmon.fullest_bin, self.program.gmon.unit());
        if fullest < NEARLY_FULL || self.fit.writer == Writer::Pspsdk {
            return None;
        }
        let message = format!(
            "One histogram bin holds {fullest} samples. Bins wrap to 0 after 65535, so hotter code may have lost time."
        );
        let seconds = f64::from(u16::MAX) / unit.samples_per_second();
        let hint =
            format!("Profile runs of under {seconds:.0} s and pass all their profiles: gmonr sums in wide counters.");
        Some(Note::new("counter-overflow", message, hint))
    }

    pub(super) fn coarse_bins(&self) -> Option<Note> {
        let bytes = self.program.gmon.histograms.first()?.bin_bytes();
        let shared: f64 =
            self.placement.pieces.iter().filter(|piece| piece.share < 1.0).map(|piece| piece.samples).sum();
        let message = format!(
            "Each histogram bin covers {bytes:.0} bytes, and {} of the samples lie in bins that several functions \
             share. Their time is divided by size, which is a guess.",
            percent(self.share(shared))
        );
        let hint = "Record with more bins or over a narrower range of addresses.";
        (bytes > COARSE_BIN_BYTES && self.share(shared) >= NOTABLE_SHARE)
            .then(|| Note::new("coarse-bins", message, hint))
    }

    pub(super) fn outside_code(&self) -> Option<Note> {
        let code = self.program.binary.code_spans();
        let outside: Vec<_> = self.placement.pieces.iter().filter(|piece| !code.overlaps(piece.span.clone())).collect();
        let samples = outside.iter().map(|piece| piece.samples).sum();
        let low = outside.iter().map(|piece| piece.span.start).min()?;
        let high = outside.iter().map(|piece| piece.span.end).max()?;
        let (share, program) = (self.share(samples), self.program.binary.path.display());
        let message = format!(
            "{} of the samples lie within {low:#x}-{high:#x}, at addresses where {program} has no code, so they have no name.",
            percent(share)
        );
        let hint = "Look them up in the memory map: they may be ROM, a boot loader or another build. A halted core \
                    reads as 0xffffffff.";
        (self.fit.writer == Writer::Debugger && share >= NOTABLE_SHARE)
            .then(|| Note::new("outside-code", message, hint))
    }

    pub(super) fn no_debug_info(&self) -> Option<Note> {
        let (body, &samples) = self.samples.iter_enumerated().find(|&(_, &samples)| self.share(samples) > 0.5)?;
        let has_arcs = self.placement.calls(self.capture).any(|(caller, callee, _)| caller == body || callee == body);
        if has_arcs || !self.placement.has_a_name(body) || self.is_described(body) || !self.may_be_profiled(body) {
            return None;
        }
        let (name, share) = (self.body_name(body), percent(self.share(samples)));
        let message = format!(
            "{name} holds {share} of the samples and calls nothing that was counted. This is how inlining looks, and \
             without debug information the inlined functions have no names."
        );
        let hint = "Rebuild with -g, which leaves the code unchanged and lets gmonr name the functions. -fno-inline \
                    restores their call counts.";
        Some(Note::new("no-debug-info", message, hint))
    }

    pub(super) fn is_described(&self, body: LinkedBodyId) -> bool {
        let address = self.placement.bodies[body].address;
        let in_profile = self.profile.bodies.iter().find(|body| body.address == address);
        in_profile.is_some_and(|body| self.profile.function_of(body.frame).line.is_some())
            || !self.program.debug.lines(&[span_at(address, 1)].into_iter().collect()).entries().is_empty()
    }

    /// A function from a library that was compiled without `-pg` has no arcs either. Those that the start-up code or
    /// a threading library calls have none although they were.
    fn may_be_profiled(&self, body: LinkedBodyId) -> bool {
        let name = self.program.binary.undecorated(self.placement.bodies[body].name);
        let is_entry = name.is("main")
            || name.is("MAIN__")
            || self.program.gmon.arcs.len() < 4
            || self.program.binary.can_start_threads();
        let is_foreign = is_counting_code(name) || (!name.is("main") && self.is_uncounted(body));
        is_entry && !is_foreign && self.fit.writer == Writer::Runtime && self.program.binary.counts_calls()
    }

    pub(super) fn no_arcs(&self) -> Option<Note> {
        let ProfiledProgram { binary, gmon, .. } = self.program;
        let (program, is_of_runtime) = (binary.path.display(), self.fit.writer == Writer::Runtime);
        if !gmon.arcs.is_empty() {
            return None;
        }
        // A static program holds the hook even if nothing calls it.
        let is_compiled_with_pg = binary.counts_calls()
            && (!binary.can_find_calls() || self.samples.indices().any(|body| self.placement.counts_its_calls(body)));
        if !is_compiled_with_pg {
            let message = format!(
                "There are no call counts, because {program} was not compiled with -pg. Linking with it gives only the times."
            );
            return is_of_runtime.then(|| Note::new("no-arcs", message, "Add -pg to the commands that compile, too."));
        }
        let (cause, hint) = match is_of_runtime {
            true => (
                "every call was inlined, came from a library, or was not counted",
                "For the counts, compile all of it with -pg -fno-inline.",
            ),
            false => (
                "whatever wrote this profile took only samples",
                "Self times are whole. For the counts, use the profile that the program itself writes.",
            ),
        };
        let message =
            format!("There are no call counts, although {program} has code that was compiled with -pg: {cause}.");
        (self.capture.total_samples() > 0).then(|| Note::new("no-arcs", message, hint))
    }

    pub(super) fn threads(&self) -> Option<Note> {
        let ProfiledProgram { input, binary, gmon, .. } = self.program;
        if input.is_all_recorded() || gmon.arcs.is_empty() || !binary.can_start_threads() {
            return None;
        }
        let message = "This program can start threads, and threads lose each other's call counts. If it did, the \
                       counts are lower bounds.";
        Some(Note::new("threads", message, "For exact counts, run it with one thread (for OpenMP, OMP_NUM_THREADS=1)."))
    }

    pub(super) fn few_samples(&self) -> Option<Note> {
        let hint = match self.fit.writer {
            Writer::Runtime | Writer::Loader => {
                "Give it more work, or sum several runs. `gmonr run -- PROGRAM` shows where the rest of the time went."
            }
            Writer::Debugger | Writer::Pspsdk => "Record for longer, or sum several profiles.",
        };
        let samples = self.capture.total_samples();
        if samples == 0 {
            let message = "The profile holds no samples: the run was too short, or its time went to shared libraries or to waiting.";
            return Some(Note::new("no-samples", message, hint));
        }
        let message = format!(
            "The times rest on {}, so they are rough. Time in shared libraries or spent waiting is never sampled.",
            counted(samples, "sample")
        );
        (samples < FEW_SAMPLES).then(|| Note::new("few-samples", message, hint))
    }
}
