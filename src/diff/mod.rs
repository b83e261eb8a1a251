//! What changed between two profiles, and whether that is more than noise. `docs/diff.md` gives the method.

mod arcs;
mod gates;
mod matching;
mod side;
mod statistics;
mod verdicts;

use schemars::JsonSchema;
use serde::Serialize;

use arcs::{ArcChange, changed_arcs};
pub use gates::{Culprit, Gates};
pub use side::{Figures, Side};

use crate::profile::{Function, FunctionId, Inlining};

#[derive(Clone, Copy)]
pub struct Method {
    /// As a fraction.
    pub confidence: f64,
    /// Compare shares of the total instead of seconds.
    pub normalize: bool,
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
}

/// One function on both sides, or the total.
pub struct Row {
    pub ids: [Option<FunctionId>; 2],
    pub figures: [Option<Figures>; 2],
    pub verdict: Verdict,
    pub remark: Option<Remark>,
    /// Before the correction for the number of tests.
    pub p_value: Option<f64>,
    pub is_significant: bool,
}

pub struct Comparison<'c> {
    pub sides: [&'c Side<'c>; 2],
    pub method: Method,
    pub total: Row,
    /// Significant changes first, and then by size.
    pub rows: Vec<Row>,
    /// Largest first.
    pub arcs: Vec<ArcChange>,
    pub tests: usize,
}

impl Row {
    /// Old and new, in seconds per run or in percent.
    pub fn values(&self, method: Method) -> [f64; 2] {
        self.figures.map(|side| side.map_or(0.0, |it| if method.normalize { it.percent } else { it.seconds }))
    }

    /// In percent of the old value.
    pub fn relative_change(&self, method: Method) -> Option<f64> {
        let [old, new] = self.values(method);
        (old > 0.0).then(|| 100.0 * (new - old) / old)
    }

    pub fn inlining_changed(&self) -> bool {
        matches!(self.remark, Some(Remark::NowInlined | Remark::NoLongerInlined))
    }
}

impl<'c> Comparison<'c> {
    pub fn new(sides: [&'c Side<'c>; 2], method: Method) -> Self {
        let pairs = matching::pair_up(sides.map(|side| &side.times));
        let total = Row {
            ids: [None; 2],
            figures: sides.map(|side| Some(side.total())),
            verdict: Verdict::Unclear,
            remark: None,
            p_value: None,
            is_significant: false,
        };
        let mut comparison =
            Self { sides, method, total, rows: Vec::new(), arcs: changed_arcs(sides, &pairs), tests: 0 };
        let is_active = |ids: &&[Option<FunctionId>; 2]| {
            (0..2).any(|side| ids[side].is_some_and(|id| sides[side].times.is_active(id)))
        };
        comparison.rows = pairs.iter().filter(is_active).map(|&ids| comparison.row(ids)).collect();
        comparison.judge();
        comparison.excuse_unseen_inlining();
        let order = |row: &Row| {
            let ([old, new], [old_calls, new_calls]) =
                (row.values(method), row.figures.map(|side| side.and_then(|it| it.calls.count())));
            (
                row.is_significant,
                (new - old).abs(),
                old_calls != new_calls,
                row.figures[1].map_or(0.0, |it| it.inclusive_seconds),
            )
        };
        comparison.rows.sort_by(|a, b| order(b).partial_cmp(&order(a)).unwrap_or(std::cmp::Ordering::Equal));
        comparison
    }

    /// The function as the new side has it, or else the old.
    pub fn function(&self, ids: [Option<FunctionId>; 2]) -> Option<&Function> {
        [1, 0].into_iter().find_map(|side| Some(&self.sides[side].profile.functions[ids[side]?]))
    }

    /// Whether the verdicts rest on variation between runs, and not only on sampling noise.
    pub fn has_repeats(&self) -> bool {
        self.sides.iter().any(|side| side.runs() > 1)
    }

    pub fn calls_are_lossy(&self) -> bool {
        let mut profiles = self.sides.iter().map(|side| side.profile);
        profiles.any(|it| it.modules[0].can_start_threads && it.threads.iter().any(|thread| !thread.has_stacks))
    }

    fn row(&self, ids: [Option<FunctionId>; 2]) -> Row {
        let inlining = [0, 1].map(|side| ids[side].map(|id| self.sides[side].profile.functions[id].inlining()));
        let has_dwarf = self.sides.map(|side| side.profile.modules[0].has_debug_info);
        let (verdict, remark) = match inlining {
            [Some(_), None] => (Verdict::Gone, (!has_dwarf[1]).then_some(Remark::InlinedOrRemoved)),
            [None, _] => (Verdict::New, (!has_dwarf[0]).then_some(Remark::InlinedOrAdded)),
            // Without DWARF a side shows no inlined copies, whether it has any or not.
            [Some(old), Some(new)] if old == new || (has_dwarf != [true; 2] && old.max(new) != Inlining::Away) => {
                (Verdict::Unclear, None)
            }
            [Some(old), Some(new)] => {
                (Verdict::Unclear, Some(if new > old { Remark::NowInlined } else { Remark::NoLongerInlined }))
            }
        };
        let figures = [0, 1].map(|side| ids[side].map(|id| self.sides[side].figures(id)));
        Row { ids, figures, verdict, remark, p_value: None, is_significant: false }
    }
}
