//! The whole exact model of one recording, which every command but gprof's report starts from.

use crate::attribute::Filters;
use crate::attribute::exact::{self, Exact};
use crate::graph::Graph;
use crate::input::ProfiledProgram;
use crate::source::{Coverage, Lines, SourceProfile};
use crate::support::Samples;
use crate::support::text::counted;

pub struct Analysis<'r, 'a> {
    pub program: &'r ProfiledProgram<'a>,
    pub exact: Exact<'a>,
    pub graph: Graph,
    pub source: SourceProfile<'a>,
}

impl<'r, 'a> Analysis<'r, 'a> {
    pub fn new(program: &'r ProfiledProgram<'a>) -> Self {
        Self::of_coverage(program, Coverage::Whole)
    }

    pub fn of_coverage(program: &'r ProfiledProgram<'a>, coverage: Coverage) -> Self {
        let ProfiledProgram { binary, debug, profile, .. } = program;
        let exact = exact::attribute(binary, debug, profile);
        let graph = Graph::new(&exact.attribution, &Filters::default());
        let source = SourceProfile::new(binary, debug, &exact, coverage);
        Self { program, exact, graph, source }
    }

    pub fn seconds(&self, samples: Samples) -> f64 {
        samples / self.program.profile.unit().samples_per_second()
    }

    pub fn percent(&self, samples: Samples) -> f64 {
        100.0 * samples / self.source.total.max(1.0)
    }

    /// One sentence on what was measured.
    pub fn headline(&self) -> String {
        let ProfiledProgram { input, profile, contents, .. } = self.program;
        let summed = match (input.runs.len(), contents.len()) {
            (1, 1) => String::new(),
            (1, files) => format!(", summed over {files} profiles"),
            (runs, _) => format!(", summed over {runs} runs"),
        };
        let samples = counted(profile.total_samples(), "sample");
        match profile.unit().rate {
            0 => format!("{samples}{summed}. Times are in samples."),
            _ => format!("{:.2} seconds in {samples}{summed}.", self.seconds(self.source.total)),
        }
    }

    pub fn lines(&self) -> Lines<'a> {
        self.source.lines(&self.program.debug)
    }
}
