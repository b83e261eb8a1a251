//! Notes: what the reader must know to read a report rightly. `docs/notes.md` lists them.

mod blame;
mod recording;
mod request;

use std::path::Path;

use schemars::JsonSchema;
use serde::Serialize;

pub use request::{
    cannot_find_calls, changed_source, forked_children, missing_sources, other_programs, unmatched_symspecs,
    unused_blocks,
};

use crate::analysis::Analysis;
use crate::attribute::Attribution;
use crate::attribute::exact::{self, Exact};
use crate::input::ProfiledProgram;
use crate::source::{Coverage, SourceProfile};
use crate::support::Samples;

/// Something that changes how the report should be read.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Note {
    /// The kind of note, such as `inlined-time`. Codes are stable; the texts are not.
    pub code: &'static str,
    /// The cause, with this profile's names and figures.
    pub message: String,
    /// The next step.
    pub hint: String,
}

impl Note {
    pub(crate) fn new(code: &'static str, message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self { code, message: message.into(), hint: hint.into() }
    }
}

/// What the checks look at.
struct Subject<'s, 'a> {
    program: &'s ProfiledProgram<'a>,
    exact: &'s Exact<'a>,
    source: &'s SourceProfile<'a>,
}

/// As much of the exact model as it takes to judge a report in gprof's layout.
pub struct Diagnosis<'r, 'a> {
    program: &'r ProfiledProgram<'a>,
    exact: Exact<'a>,
    source: SourceProfile<'a>,
}

impl<'r, 'a> Diagnosis<'r, 'a> {
    pub fn new(program: &'r ProfiledProgram<'a>) -> Self {
        let ProfiledProgram { binary, debug, profile, .. } = program;
        let exact = exact::attribute(binary, debug, profile);
        Self { program, source: SourceProfile::new(binary, debug, &exact, Coverage::Sampled), exact }
    }

    /// `blamed` is gprof's attribution, if that is what the report shows.
    pub fn notes(&self, blamed: Option<&Attribution>) -> Vec<Note> {
        let subject = Subject { program: self.program, exact: &self.exact, source: &self.source };
        let of_gprof =
            blamed.map(|blamed| [subject.relocated(), subject.garbage_counts(), subject.dropped_symbol(blamed)]);
        subject.in_order(of_gprof.into_iter().flatten().chain([subject.inlined_time()]).flatten())
    }
}

pub fn on_analysis(analysis: &Analysis) -> Vec<Note> {
    Subject { program: analysis.program, exact: &analysis.exact, source: &analysis.source }.in_order([])
}

/// What went wrong while reading. Ask last, since the reading is done on demand.
pub fn on_reading(program: &ProfiledProgram) -> Vec<Note> {
    [recording::damaged_debug_info(program), recording::missing_dwo(program), recording::no_demangler()]
        .into_iter()
        .flatten()
        .collect()
}

impl Subject<'_, '_> {
    /// Gravest first. With the wrong executable, nothing else can be judged.
    fn in_order(&self, of_layout: impl IntoIterator<Item = Note>) -> Vec<Note> {
        if let Some(mismatch) = self.mismatched_binary() {
            return vec![mismatch];
        }
        let first = [self.zero_rate(), self.mixed_rates(), self.counter_overflow(), self.coarse_bins()];
        let last = [self.no_debug_info(), self.no_arcs(), self.threads(), self.few_samples()];
        first.into_iter().flatten().chain(of_layout).chain(last.into_iter().flatten()).collect()
    }

    fn share(&self, samples: Samples) -> f64 {
        samples / self.exact.attribution.total.max(1.0)
    }

    /// `gmonr WORDS` on the same input, ready to paste.
    fn command(&self, words: &str) -> String {
        let input = &self.program.input;
        let debug_file = input.debug_file.iter().filter(|_| !input.typed.first().is_some_and(|path| path.is_dir()));
        let paths: Vec<_> = input.typed.iter().take(4).map(|path| quoted(path)).collect();
        let more = (input.typed.len() > paths.len()).then(|| "...".to_owned());
        let arguments = debug_file.map(|path| format!("--debug-file {}", quoted(path))).chain(paths).chain(more);
        format!("`gmonr {words}{}`", arguments.map(|argument| format!(" {argument}")).collect::<String>())
    }
}

pub fn quoted(path: &Path) -> String {
    let text = path.to_string_lossy();
    shlex::try_quote(&text).map_or_else(|_| text.to_string(), Into::into)
}

fn percent(share: f64) -> String {
    format!("{:.0}%", 100.0 * share)
}
