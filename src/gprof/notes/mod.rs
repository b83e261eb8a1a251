//! Notes on where gprof's report misleads, and on options that matched nothing or had no effect.

mod blame;

use super::rows::Attribution;
use crate::gprof::select::Filters;
use crate::load::notes::{Note, Subject};
use crate::load::{ProfiledProgram, capture_of_sum};
use crate::model::capture::{Capture, ModuleId};
use crate::model::names;
use crate::model::profile::Profile;
use crate::support::text::lossy;
use crate::symbols::fit::Fit;
use crate::symbols::symbolize::{Coverage, Detail, Placement, symbolize};

const NEAR_MISSES: usize = 3;
const SIMILAR_ENOUGH: f64 = 0.8;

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
        let (profile, _) = symbolize(&capture, std::slice::from_ref(&placement), detail);
        Self { program, fit, capture, placement, profile }
    }

    /// `blamed` is gprof's attribution, if that is what the report shows.
    pub fn notes(&self, blamed: Option<&Attribution<'a>>) -> Vec<Note> {
        let subject = &Subject::new(self.program, self.fit, &self.capture, &self.placement, &self.profile);
        let mut of_layout = Vec::new();
        if let Some(blamed) = blamed {
            of_layout.extend([blame::wide_counters, blame::relocated, blame::garbage_counts].map(|note| note(subject)));
            of_layout.extend([blame::dropped_symbol(subject, blamed), blame::wrong_caller(subject, blamed)]);
        }
        of_layout.push(blame::inlined_time(subject));
        subject.in_order(of_layout.into_iter().flatten())
    }
}

pub fn unmatched_symspecs(filters: &Filters, attribution: &Attribution) -> Vec<Note> {
    if filters.misses.is_empty() {
        return Vec::new();
    }
    let mut known: Vec<_> = attribution.functions.iter().map(|function| function.name.bytes()).collect();
    known.sort_unstable();
    known.dedup();
    let known: Vec<_> = known.into_iter().map(names::short).collect();
    let mut notes = Vec::new();
    for (spec, name) in &filters.misses {
        let hint = match name.as_deref().map(|name| near_misses(&lossy(name), &known)) {
            Some(near) if !near.is_empty() => &format!("Did you mean {}?", near.join(", ")),
            Some(_) => "`gmonr -p -z` lists every function. One that was inlined has no symbol: look in `gmonr top`.",
            None => "Give a file by its base name. Files and lines need a build with -g, and most lines need -l.",
        };
        notes.push(Note::new("unmatched-symspec", format!("The symspec `{spec}` matches no function."), hint));
    }
    notes.dedup();
    notes
}

fn near_misses<'n>(wanted: &str, known: &'n [String]) -> Vec<&'n str> {
    let likeness = |name: &str| {
        let unqualified = name.rsplit("::").next().unwrap_or(name);
        strsim::jaro_winkler(wanted, name).max(strsim::jaro_winkler(wanted, unqualified))
    };
    let mut near: Vec<_> = known.iter().map(|name| (likeness(name), name.as_str())).collect();
    near.retain(|&(likeness, _)| likeness >= SIMILAR_ENOUGH);
    near.sort_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(b.1)));
    near.dedup();
    near.into_iter().take(NEAR_MISSES).map(|(_, name)| name).collect()
}

pub fn cannot_find_calls() -> Note {
    Note::new("no-static-calls", "-c finds calls only in x86 and AArch64 code, so it had no effect.", "Leave out -c.")
}

pub fn unused_blocks() -> Note {
    let message = "The profile holds basic-block counts, which this report does not show.";
    Note::new("unused-blocks", message, "Pass -l with -C or -A to see them.")
}

pub fn no_demangler_for_d() -> Note {
    let message = "gmonr cannot decode D's names, so they stay mangled.";
    Note::new("no-demangler", message, "Pass the report through `c++filt --format=dlang` or `ddemangle`.")
}
