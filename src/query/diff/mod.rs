//! What changed between two profiles, and whether that is more than noise. `docs/diff.md` gives the method.

mod arcs;
#[cfg(test)]
mod by_hand;
mod callers;
mod clocks;
mod gates;
mod matching;
mod risk;
mod side;
#[cfg(test)]
mod simulations;
mod statistics;
#[cfg(test)]
mod tests;
mod verdicts;

use schemars::JsonSchema;
use serde::Serialize;

use arcs::{ArcChange, changed_arcs};
pub use clocks::{Clocks, Pairing};
pub use gates::{BlindSpot, Culprit, Findings, Gates};
pub use risk::Test;
pub use side::{Figures, Side};
pub use statistics::MAX_RUNS;

use crate::model::profile::{Function, FunctionId, Inlining, Module};

/// The places of the two sides in every pair.
pub const OLD: usize = 0;
pub const NEW: usize = 1;

/// The rows stand for the total if they add up to this share of it.
const NEARLY_ALL: f64 = 0.9;

#[derive(Clone, Copy)]
pub struct Method {
    /// As a fraction.
    pub confidence: f64,
    /// Compare shares of the total instead of seconds.
    pub normalize: bool,
    pub pairing: Pairing,
}

/// What both sides have measured alike, and so what the total is and what is judged.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Basis {
    /// The whole CPU time of saved runs, less the cost of counting calls where that is known.
    Clocks,
    /// All the samples.
    Samples,
    /// The samples in the executable, as only one side was recorded by gmonr's runtime.
    Executable,
    /// The same, but the other side also misses threads or processes, or its shares are of another whole.
    Nothing,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Slower,
    Faster,
    Unclear,
    New,
    Gone,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Remark {
    NowInlined,
    NoLongerInlined,
    /// It is missing from the new build, which has no DWARF to say which.
    InlinedOrRemoved,
    InlinedOrAdded,
    /// Its change is no larger than the time of callees that may have been inlined into it.
    MayHoldInlinedCode,
    /// Its inclusive time changed by time that only moved to or from other callers, as a tail call makes it do.
    TimeMoved,
}

/// One function on both sides, or the total.
pub struct Row {
    pub ids: [Option<FunctionId>; 2],
    pub figures: [Option<Figures>; 2],
    pub verdict: Verdict,
    pub remark: Option<Remark>,
    /// On its inclusive time, if both sides have the function and measured stacks.
    pub inclusive_verdict: Option<Verdict>,
    /// Of its self time, unless that has too few samples.
    pub test: Option<Test>,
    pub is_significant: bool,
}

pub struct Comparison<'c> {
    pub sides: [&'c Side<'c>; 2],
    pub method: Method,
    pub basis: Basis,
    pub total: Row,
    /// Significant changes first, and then by size.
    pub rows: Vec<Row>,
    /// Largest first.
    pub arcs: Vec<ArcChange>,
    pub tests: usize,
}

impl Basis {
    fn of(sides: [&Side; 2], method: Method) -> Self {
        let is_parallel = |side: &&Side| side.profile.threads.len() > side.runs();
        match sides.map(Side::is_recorded) {
            [old, new] if old != new && (method.normalize || sides.iter().any(is_parallel)) => Self::Nothing,
            [old, new] if old != new => Self::Executable,
            _ if sides.iter().all(|side| side.has_clocks()) => Self::Clocks,
            _ => Self::Samples,
        }
    }

    fn is_whole(self) -> bool {
        matches!(self, Self::Clocks | Self::Samples)
    }
}

impl Row {
    fn unjudged(ids: [Option<FunctionId>; 2], figures: [Option<Figures>; 2]) -> Self {
        let verdict = Verdict::Unclear;
        Self { ids, figures, verdict, remark: None, inclusive_verdict: None, test: None, is_significant: false }
    }

    /// Old and new, in seconds per run or in percent.
    pub fn values(&self, method: Method) -> [f64; 2] {
        self.figures.map(|side| side.map_or(0.0, |it| if method.normalize { it.percent } else { it.seconds }))
    }

    pub fn inclusive_values(&self, method: Method) -> [f64; 2] {
        let value = |it: Figures| if method.normalize { it.inclusive_percent } else { it.inclusive_seconds };
        self.figures.map(|side| side.map_or(0.0, value))
    }

    /// In percent of the old value.
    pub fn relative_change(&self, method: Method) -> Option<f64> {
        let [old, new] = self.values(method);
        (old > 0.0).then(|| 100.0 * (new - old) / old)
    }

    /// The least and the most that the change can be, at the comparison's confidence.
    pub fn interval(&self, method: Method) -> Option<[f64; 2]> {
        let ([old, new], margin) = (self.values(method), self.test.as_ref()?.margin());
        Some([(new - old - margin).max(-old), new - old + margin])
    }

    /// In percent of the old value.
    pub fn relative_interval(&self, method: Method) -> Option<[f64; 2]> {
        let ([old, _], interval) = (self.values(method), self.interval(method)?);
        (old > 0.0).then(|| interval.map(|change| 100.0 * change / old))
    }

    pub fn inclusive_changed(&self) -> bool {
        matches!(self.inclusive_verdict, Some(Verdict::Slower | Verdict::Faster))
    }

    fn is_on_both_sides(&self) -> bool {
        self.ids.iter().all(Option::is_some)
    }

    pub fn inlining_changed(&self) -> bool {
        matches!(self.remark, Some(Remark::NowInlined | Remark::NoLongerInlined))
    }
}

impl<'c> Comparison<'c> {
    pub fn new(sides: [&'c Side<'c>; 2], method: Method) -> Self {
        let pairs = matching::pair_up(sides.map(|side| &side.times));
        let basis = Basis::of(sides, method);
        let total = Row::unjudged([None; 2], sides.map(|side| Some(side.total(basis))));
        let mut comparison =
            Self { sides, method, basis, total, rows: Vec::new(), arcs: changed_arcs(sides, &pairs), tests: 0 };
        let is_active = |ids: &&[Option<FunctionId>; 2]| {
            (0..2).any(|side| ids[side].is_some_and(|id| sides[side].times.is_active(id)))
        };
        comparison.rows = pairs.iter().filter(is_active).map(|&ids| comparison.row(ids)).collect();
        comparison.judge();
        comparison.excuse_unseen_inlining();
        comparison.excuse_moved_time();
        comparison.sort_rows();
        comparison
    }

    fn sort_rows(&mut self) {
        let importance = |row: &Row| {
            let [old, new] = row.values(self.method);
            let [old_calls, new_calls] = row.figures.map(|side| side.and_then(|it| it.calls.count()));
            let inclusive = row.figures[NEW].map_or(0.0, |it| it.inclusive_seconds);
            (row.is_significant, row.locates_a_change(), (new - old).abs(), old_calls != new_calls, inclusive)
        };
        self.rows.sort_by(|a, b| importance(b).partial_cmp(&importance(a)).unwrap_or(std::cmp::Ordering::Equal));
    }

    /// The function as the new side has it, or else the old.
    pub fn function(&self, ids: [Option<FunctionId>; 2]) -> Option<&Function> {
        [NEW, OLD].into_iter().find_map(|side| Some(&self.sides[side].profile.functions[ids[side]?]))
    }

    /// Whether the verdicts rest on variation between runs, and not only on sampling noise.
    pub fn has_repeats(&self) -> bool {
        self.sides.iter().any(|side| side.runs() > 1)
    }

    pub fn calls_are_lossy(&self) -> bool {
        let mut profiles = self.sides.iter().map(|side| side.profile);
        profiles.any(|it| it.modules[0].can_start_threads && it.threads.iter().any(|thread| !thread.has_stacks))
    }

    /// Whether the rows fall well short of a total, as when the system's runtime cannot see into libc.
    pub fn has_much_unprofiled_time(&self) -> bool {
        let mut totals = self.total.figures.iter().flatten().zip(self.sides);
        totals.any(|(total, side)| side.profiled_seconds() < NEARLY_ALL * total.seconds)
    }

    /// Whether both sides could have seen the function.
    fn covers(&self, row: &Row) -> bool {
        let is_in_executable = |side: usize| row.ids[side].is_none_or(|id| self.sides[side].is_in_executable(id));
        self.basis.is_whole() || (self.basis == Basis::Executable && (0..2).all(is_in_executable))
    }

    fn row(&self, ids: [Option<FunctionId>; 2]) -> Row {
        let figures = [OLD, NEW].map(|side| ids[side].map(|id| self.sides[side].figures(id)));
        // A function of such a library may be missing, or seem inlined, only because of where the samples fell.
        if (0..2).any(|side| self.module_on(side, ids).is_some_and(|module| module.is_foreign)) {
            return Row::unjudged(ids, figures);
        }
        let inlining = [OLD, NEW].map(|side| ids[side].map(|id| self.sides[side].profile.functions[id].inlining()));
        let has_dwarf = [OLD, NEW].map(|side| self.module_on(side, ids).is_none_or(|module| module.has_debug_info));
        let (verdict, remark) = match inlining {
            [Some(_), None] => (Verdict::Gone, (!has_dwarf[NEW]).then_some(Remark::InlinedOrRemoved)),
            [None, _] => (Verdict::New, (!has_dwarf[OLD]).then_some(Remark::InlinedOrAdded)),
            // Without DWARF a side shows no inlined copies, whether it has any or not.
            [Some(old), Some(new)] if old == new || (has_dwarf != [true; 2] && old.max(new) != Inlining::Away) => {
                (Verdict::Unclear, None)
            }
            [Some(old), Some(new)] => {
                (Verdict::Unclear, Some(if new > old { Remark::NowInlined } else { Remark::NoLongerInlined }))
            }
        };
        Row { verdict, remark, ..Row::unjudged(ids, figures) }
    }

    /// The module that has the function on one side, or that would have it.
    fn module_on(&self, side: usize, ids: [Option<FunctionId>; 2]) -> Option<&Module> {
        let [here, there] = [side, 1 - side].map(|side| self.sides[side].profile);
        if let Some(id) = ids[side] {
            return Some(&here.modules[here.functions[id].module]);
        }
        let other = there.functions[ids[1 - side]?].module;
        if other == 0 {
            return here.modules.first();
        }
        here.modules.iter().find(|module| module.path.file_name() == there.modules[other].path.file_name())
    }
}
