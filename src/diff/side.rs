//! One side of a comparison: the sum of its runs, and each run's own samples.

use index_vec::IndexVec;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::analysis::Analysis;
use crate::attribute::exact;
use crate::input::ProfiledProgram;
use crate::source::{Calls, Inclusive, SourceId};
use crate::support::error::Result;
use crate::support::{Samples, saturating_sum};

/// The mean of a side's runs.
#[derive(Clone, Copy)]
pub struct Figures {
    pub seconds: f64,
    pub percent: f64,
    pub inclusive_seconds: f64,
    pub inclusive_is_estimate: bool,
    pub calls: Calls,
}

pub struct Side<'r, 'a> {
    pub analysis: Analysis<'r, 'a>,
    inclusive: IndexVec<SourceId, Inclusive>,
    runs: Vec<Run>,
}

struct Run {
    own: FxHashMap<SourceId, Samples>,
    total: Samples,
}

impl<'r, 'a> Side<'r, 'a> {
    pub fn new(program: &'r ProfiledProgram<'a>) -> Result<Self> {
        let ProfiledProgram { input, binary, debug, .. } = program;
        let analysis = Analysis::new(program);
        let measure =
            |exact: &exact::Exact| Run { own: analysis.source.own_samples_in(exact), total: exact.attribution.total };
        let runs = match &input.runs[..] {
            [_] => vec![measure(&analysis.exact)],
            runs => (runs.iter())
                .map(|paths| Ok(measure(&exact::attribute(binary, debug, &input.sum(binary, paths, &|_| ())?.0))))
                .collect::<Result<_>>()?,
        };
        Ok(Self { inclusive: analysis.source.inclusive(&analysis.exact.attribution, &analysis.graph), analysis, runs })
    }

    pub fn runs(&self) -> usize {
        self.runs.len()
    }

    pub(super) fn per_run(&self, calls: u64) -> u64 {
        calls.saturating_add(self.runs() as u64 / 2) / self.runs() as u64
    }

    fn mean_seconds(&self, samples: Samples) -> f64 {
        self.analysis.seconds(samples) / self.runs() as f64
    }

    pub(super) fn is_active(&self, id: SourceId) -> bool {
        self.inclusive[id].samples > 0.0 || self.analysis.source.functions[id].calls() != Calls::Unknown
    }

    pub(super) fn figures(&self, id: SourceId) -> Figures {
        let function = &self.analysis.source.functions[id];
        let never_ran = !self.is_active(id) && !function.is_inlined && !self.analysis.exact.call_sites.is_empty();
        Figures {
            seconds: self.mean_seconds(function.own),
            percent: self.analysis.percent(function.own),
            inclusive_seconds: self.mean_seconds(self.inclusive[id].samples),
            inclusive_is_estimate: self.inclusive[id].is_estimate,
            calls: match function.calls() {
                Calls::Unknown if never_ran && function.symbol != b"main" => Calls::Exactly(0),
                Calls::Unknown => Calls::Unknown,
                Calls::AtLeast(count) => Calls::AtLeast(self.per_run(count)),
                Calls::Exactly(count) => Calls::Exactly(self.per_run(count)),
            },
        }
    }

    pub(super) fn total(&self) -> Figures {
        let source = &self.analysis.source;
        let calls = self.per_run(saturating_sum(source.calls.iter().map(|call| call.count)));
        let (seconds, percent) = (self.mean_seconds(source.total), self.analysis.percent(source.total));
        let calls = if source.calls.is_empty() { Calls::Unknown } else { Calls::Exactly(calls) };
        Figures { seconds, percent, inclusive_seconds: seconds, inclusive_is_estimate: false, calls }
    }

    /// A function's samples in each run. One that the build lacks has none.
    pub(super) fn samples(&self, id: Option<SourceId>) -> Vec<Samples> {
        self.runs.iter().map(|run| id.and_then(|id| run.own.get(&id)).copied().unwrap_or(0.0)).collect()
    }

    pub(super) fn totals(&self) -> Vec<Samples> {
        self.runs.iter().map(|run| run.total).collect()
    }

    /// What each run's samples are divided by, to give seconds or shares.
    pub(super) fn exposures(&self, normalize: bool) -> Vec<f64> {
        self.runs
            .iter()
            .map(|run| if normalize { run.total.max(1.0) } else { 1.0 / self.analysis.seconds(1.0) })
            .collect()
    }

    /// The physical caller, the callee and the count of each call site, summed over the runs.
    pub(super) fn arcs(&self) -> impl Iterator<Item = (SourceId, SourceId, u64)> {
        let source = &self.analysis.source;
        source.calls.iter().map(|call| {
            (source.frames[source.body_of(call.from)].function, source.frames[call.to].function, call.count)
        })
    }

    /// The functions that call one of `callees` or hold an inlined copy of one.
    pub(super) fn callers_of(&self, callees: FxHashSet<SourceId>) -> FxHashSet<SourceId> {
        let frames = &self.analysis.source.frames;
        let inlined = frames.iter().filter_map(|frame| Some((frames[frame.parent?].function, frame.function)));
        let links = self.arcs().map(|(caller, callee, _)| (caller, callee)).chain(inlined);
        links.filter(|(_, callee)| callees.contains(callee)).map(|(caller, _)| caller).collect()
    }
}
