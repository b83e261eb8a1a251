//! Notes on what `-pg` costs, and on the calls and the time that it does not see.

use index_vec::{IndexVec, index_vec};

use super::{Note, Subject, percent};
use crate::support::Samples;
use crate::support::grouped::Grouped;
use crate::support::ranges::length;
use crate::support::text::{counted, first_few, lossy};
use crate::symbols::binary::{Container, is_counting_code, is_root_of_the_users_code, is_start_up_code};
use crate::symbols::fit::Writer;
use crate::symbols::symbolize::LinkedBodyId;

const NOTABLE_SHARE: f64 = 0.10;

impl Subject<'_, '_> {
    /// MinGW's table has an entry for every 50 bytes of code, within these limits, and the first is not used.
    pub(super) fn arc_overflow(&self) -> Option<Note> {
        let room = (length(&self.program.gmon.histograms.first()?.span) / 50).clamp(50, 65_534) - 1;
        let is_full = self.program.contents.iter().any(|file| file.arcs == room);
        let message = format!(
            "MinGW's table of calls is full at {room} pairs of caller and callee. It counted nothing after that, so the counts are lower bounds and callers are missing."
        );
        let hint = "Self times are whole. For the counts, compile fewer files with -pg, or profile a smaller part of the work.";
        (is_full && self.program.binary.container == Container::Pe).then(|| Note::new("arc-overflow", message, hint))
    }

    pub(super) fn counting_overhead(&self) -> Option<Note> {
        let sampled = self.samples.iter_enumerated().filter(|&(_, &samples)| samples > 0.0);
        let counting: Vec<_> =
            sampled.filter(|&(body, _)| is_counting_code(self.placement.bodies[body].name)).collect();
        let samples = counting.iter().map(|(_, samples)| *samples).sum();
        let &(hottest, _) = counting.iter().max_by(|a, b| a.1.total_cmp(b.1))?;
        let (share, name) = (percent(self.share(samples)), self.body_name(hottest));
        let message = format!(
            "{share} of the samples are in the code that counts calls, above all {name}. That is the cost of -pg, not \
             the program's own work."
        );
        let hint = "For undisturbed times without counts, compile without -pg and keep it in the command that links.";
        self.is_notable(samples, NOTABLE_SHARE).then(|| Note::new("counting-overhead", message, hint))
    }

    pub(super) fn unseen_library(&self) -> Option<Note> {
        if self.fit.writer != Writer::Runtime {
            return None;
        }
        let libraries = self.program.binary.own_libraries();
        let first = lossy(libraries.first()?);
        let names = first_few(libraries.iter().map(|name| lossy(name)));
        let hint = match self.program.binary.is_recordable() {
            true => "`gmonr run -- PROGRAM` samples libraries too.".into(),
            false => format!("Link the code of {first} into the program itself."),
        };
        let message = format!(
            "The program uses {names}, and a gmon.out holds no time from shared libraries. The shares here are of the rest."
        );
        Some(Note::new("unseen-library", message, hint))
    }

    pub(super) fn uncounted_code(&self) -> Option<Note> {
        let uncounted = self.uncounted_bodies();
        let hottest = *uncounted.iter().max_by(|&&a, &&b| self.samples[a].total_cmp(&self.samples[b]))?;
        let samples = self.samples_in_and_beneath(&uncounted);
        if !self.is_notable(samples, NOTABLE_SHARE) {
            return None;
        }
        let (name, share) = (self.body_name(hottest), percent(self.share(samples)));
        let subject = match uncounted.len() - 1 {
            0 => format!("{name} was"),
            others => format!("{name} and {} were", counted(others, "other function")),
        };
        let message = format!(
            "{subject} not compiled with -pg. Calls to such code are not counted, so its callers lack the time in and beneath it: up to {share} of the samples."
        );
        let hint = match self.program.binary.is_recordable() {
            true => "`gmonr run -- PROGRAM` measures the callers of any code. For the counts, compile it with -pg too.",
            false => "If the code is your own, compile it with -pg too. Self times are right as they are.",
        };
        Some(Note::new("uncounted-code", message, hint))
    }

    /// Whether it is certain that a body does not count its calls, in a program where others do.
    pub(super) fn is_uncounted(&self, body: LinkedBodyId) -> bool {
        !self.placement.counts_its_calls(body) && self.hooks_are_recognised()
    }

    fn hooks_are_recognised(&self) -> bool {
        let placement = self.placement;
        let main = || placement.body_starting_at(self.program.binary.address_of("main")?);
        let known_to_count = placement.callees.iter().flatten().next().copied().or_else(main);
        self.fit.writer == Writer::Runtime && known_to_count.is_some_and(|body| placement.counts_its_calls(body))
    }

    /// Those with samples, and those of the user's that made counted calls. The C library calls `main` and threads,
    /// and has no caller that could lose their time.
    fn uncounted_bodies(&self) -> Vec<LinkedBodyId> {
        let placement = self.placement;
        let mut is_suspect: IndexVec<LinkedBodyId, _> = self.samples.iter().map(|&samples| samples > 0.0).collect();
        placement.call_sites.iter().flatten().for_each(|site| is_suspect[site.body] = true);
        placement.callees.iter().flatten().for_each(|&callee| is_suspect[callee] = false);
        let is_program_code = |body: LinkedBodyId| {
            let name = self.program.binary.undecorated(placement.bodies[body].name);
            let is_stub = name.bytes().ends_with(b"@plt") || name.starts_with("<");
            !(is_stub || name.is("main") || is_counting_code(placement.bodies[body].name) || is_start_up_code(name))
        };
        let mut bodies: Vec<_> =
            is_suspect.indices().filter(|&body| is_suspect[body] && is_program_code(body)).collect();
        bodies.retain(|&body| !placement.counts_its_calls(body));
        if bodies.is_empty() || !self.hooks_are_recognised() {
            return Vec::new();
        }
        bodies.retain(|&body| self.samples[body] > 0.0 || self.is_described(body));
        bodies
    }

    fn samples_in_and_beneath(&self, bodies: &[LinkedBodyId]) -> Samples {
        let calls: Vec<_> =
            self.placement.calls(self.capture).map(|(caller, callee, _)| (caller.index(), callee)).collect();
        let callees = Grouped::new(self.samples.len(), calls.iter().copied());
        let mut is_reached: IndexVec<LinkedBodyId, _> = index_vec![false; self.samples.len()];
        let (mut pending, mut samples) = (bodies.to_vec(), 0.0);
        while let Some(body) = pending.pop() {
            let name = self.program.binary.undecorated(self.placement.bodies[body].name);
            if !is_root_of_the_users_code(name) && !std::mem::replace(&mut is_reached[body], true) {
                samples += self.samples[body];
                pending.extend(callees.get(body.index()));
            }
        }
        samples
    }
}
