//! Sets two sides beside each other, and judges every figure.

use rustc_hash::FxHashMap;

use super::callers;
use super::clocks::Pairing;
use super::code::CodeChange;
use super::drift::Drift;
use super::inlining;
use super::lines::LineRow;
use super::matching::{ArcChange, changed_arcs, pair_up};
use super::risk::{Evidence, Tests};
use super::row::{Method, Row, Verdict};
use super::side::{Basis, Ids, NEW, OLD, Side};
use super::statistics::Contrast;
use super::sums::Sums;
use super::waits::{LongerWait, longer_waits};
use super::wall::WallTime;
use crate::model::metric::Metric;
use crate::model::profile::Function;
use crate::query::total::StackSource;
use crate::support::error::{Error, Result};

/// The rows stand for the total if they add up to this share of it.
const NEARLY_ALL: f64 = 0.9;
/// More CPU time explains a rise in wall time if it is this share of it.
const MOST_OF_A_RISE: f64 = 0.75;

pub struct Comparison<'c> {
    pub sides: [&'c Side<'c>; 2],
    pub method: Method,
    pub basis: Basis,
    pub total: Row,
    /// If the total is CPU time and both sides know their wall time.
    pub wall: Option<Row>,
    /// The part of the wall time in which the whole program was blocked, if runs were repeated.
    pub waiting: Option<Row>,
    /// Those that explain a rise in either.
    pub longer_waits: Vec<LongerWait>,
    /// Significant changes first, and then by size. With a scale, by their cost at the projected size.
    pub rows: Vec<Row>,
    /// Of the confirmed changes and the largest functions, once it has been read.
    pub code: FxHashMap<Ids, CodeChange>,
    /// Empty unless they were asked for.
    pub lines: Vec<LineRow>,
    /// Largest first.
    pub arcs: Vec<ArcChange>,
    pub tests: usize,
    /// The smallest margin among the totals and the confirmed changes, which a report must not round away.
    pub finest_margin: Option<f64>,
}

impl<'c> Comparison<'c> {
    pub fn new(sides: [&'c Side<'c>; 2], method: Method) -> Result<Self> {
        let basis = Basis::of(sides);
        require_alike(sides, basis, method)?;
        let pairs = pair_up(sides.map(|side| &side.times));
        let is_active = |ids: &&Ids| (0..2).any(|side| ids[side].is_some_and(|id| sides[side].times.is_active(id)));
        let mut comparison = Self {
            sides,
            method,
            basis,
            total: Row::unjudged([None; 2], sides.map(|side| Some(side.total(basis)))),
            wall: None,
            waiting: None,
            longer_waits: Vec::new(),
            rows: pairs.iter().filter(is_active).map(|&ids| function_row(sides, ids)).collect(),
            code: FxHashMap::default(),
            lines: Vec::new(),
            arcs: changed_arcs(sides, &pairs),
            tests: 0,
            finest_margin: None,
        };
        comparison.judge();
        comparison.excuse_negligible_counts();
        inlining::excuse_unseen_inlining(sides, &mut comparison.rows, method);
        callers::excuse_moved_time(sides, &mut comparison.rows, method);
        comparison.explain_wall_time(&pairs);
        comparison.add_factors();
        comparison.sort_rows();
        comparison.finest_margin = comparison.margins_in_evidence().reduce(f64::min);
        if let Some(scale) = method.scale {
            comparison.add_growth(scale);
        }
        Ok(comparison)
    }

    pub fn metric(&self) -> &'c Metric {
        self.sides[NEW].times.total.metric
    }

    /// The function as the new side has it, or else the old.
    pub fn function(&self, ids: Ids) -> Option<&Function> {
        [NEW, OLD].into_iter().find_map(|side| Some(&self.sides[side].profile.functions[ids[side]?]))
    }

    /// Whether the verdicts rest on variation between runs, and not only on sampling noise.
    pub fn has_repeats(&self) -> bool {
        self.sides.iter().any(|side| side.runs() > 1)
    }

    /// Pairs cancel drift, but one pair that ran in turn is no better than two runs. Shares and exact counts do not drift.
    /// A period holds less work on a busy machine.
    pub(super) fn allowance(&self) -> Drift {
        let is_cancelled = match self.method.pairing {
            Pairing::None => false,
            Pairing::InTurn => self.has_repeats(),
            Pairing::Together => true,
        };
        if is_cancelled || self.method.normalize {
            return Drift::NONE;
        }
        let of_speed = if self.metric().has_exact_total { Drift::NONE } else { Drift::up_to(self.method.drift) };
        let [old, new] = self.sides.map(|side| side.hindrance);
        of_speed.widened((old / new).max(new / old))
    }

    pub fn allows_for_drift(&self) -> bool {
        self.allowance() != Drift::NONE
    }

    pub fn calls_are_lossy(&self) -> bool {
        let mut profiles = self.sides.iter().map(|side| side.profile);
        profiles.any(|it| it.modules[0].can_start_threads && it.threads.iter().any(|thread| !thread.has_stacks))
    }

    /// Whether the rows fall well short of a total, as when the system's runtime cannot see into libc.
    pub fn has_much_unprofiled_time(&self) -> bool {
        let mut totals = self.total.figures.iter().flatten().zip(self.sides);
        totals.any(|(total, side)| side.profiled_value() < NEARLY_ALL * total.value)
    }

    /// The narrowest caller that has most of the largest confirmed change beneath it.
    pub fn responsible_caller(&self, verdict: Verdict) -> Option<&Row> {
        callers::responsible_caller(&self.rows, self.method, verdict)
    }

    /// Whether both sides could have seen the function.
    pub(super) fn covers(&self, row: &Row) -> bool {
        let is_in_executable = |side: usize| row.ids[side].is_none_or(|id| self.sides[side].is_in_executable(id));
        self.basis != Basis::Executable || (0..2).all(is_in_executable)
    }

    pub(super) fn contrast(&self, sums_of_side: impl Fn(usize) -> Sums) -> Contrast {
        Side::contrast(self.sides, [OLD, NEW].map(sums_of_side), self.method.normalize, self.is_paired())
    }

    fn is_paired(&self) -> bool {
        self.method.pairing != Pairing::None && self.sides[OLD].runs() == self.sides[NEW].runs()
    }

    fn judge(&mut self) {
        let has_wall_time = !self.method.normalize && self.basis != Basis::Executable;
        let wall = WallTime::of(self.sides, self.is_paired(), self.allows_for_drift()).filter(|_| has_wall_time);
        let totals = [
            self.total_contrast(),
            wall.as_ref().map(|wall| wall.contrast.clone()),
            wall.as_ref().and_then(|wall| wall.waiting.clone()),
        ];
        let functions = self.rows.iter().map(|row| self.evidence(row)).collect();
        let tests = Tests::of(totals, functions, self.method.risk(), self.allowance());
        self.tests = tests.iter().count();

        self.total.accept(tests.total);
        if let Some(wall) = wall {
            let (wall, waiting) = wall.into_rows(tests.wall, tests.waiting);
            (self.wall, self.waiting) = (Some(wall), waiting);
        }
        let has_measured_stacks = self.has_measured_stacks();
        for ((row, own), inclusive) in self.rows.iter_mut().zip(tests.own).zip(tests.inclusive) {
            row.accept(own);
            if has_measured_stacks && row.is_on_both_sides() {
                row.inclusive_verdict = Some(inclusive.as_ref().map_or(row.verdict, Verdict::of));
            }
        }
    }

    fn has_measured_stacks(&self) -> bool {
        self.sides.iter().all(|side| side.times.total.stacks == StackSource::Measured)
    }

    fn total_contrast(&self) -> Option<Contrast> {
        let totals = |side: usize| self.sides[side].totals(self.basis);
        let seconds = |side: usize| totals(side).by_run.iter().map(|it| it / self.sides[side].rate()).collect();
        match self.basis {
            _ if self.method.normalize => None,
            Basis::Clocks => {
                let [old, new] = self.total.values(self.method);
                Some(Contrast::of_clocks([OLD, NEW].map(seconds), old.max(new), self.is_paired()))
            }
            Basis::Samples | Basis::Executable => Some(self.contrast(totals)),
        }
    }

    fn evidence(&self, row: &Row) -> Evidence {
        // Where a function's callees have no samples, the test of its self value serves for both.
        let has_callees = row.figures.iter().flatten().any(|it| it.inclusive_value > it.value);
        let has_inclusive = self.has_measured_stacks() && row.is_on_both_sides() && has_callees;
        let work_ratio = self.instructions_ratio(row).or(self.calls_ratio(row));
        Evidence {
            own: self.covers(row).then(|| self.contrast(|side| self.sides[side].own_sums(row.ids[side]))),
            inclusive: has_inclusive.then(|| self.contrast(|side| self.sides[side].inclusive_sums(row.ids[side]))),
            work_ratio: if self.metric().has_exact_self { None } else { work_ratio },
            is_alike: row.is_alike(),
        }
    }

    fn explain_wall_time(&mut self, pairs: &[Ids]) {
        let Some(wall) = &self.wall else { return };
        let rise = wall.change(self.method);
        let is_beyond_cpu_time =
            wall.verdict == Verdict::Slower && self.total.change(self.method) < MOST_OF_A_RISE * rise;
        let rise = match self.waiting.as_ref().filter(|waiting| waiting.verdict == Verdict::Slower) {
            _ if is_beyond_cpu_time => rise,
            Some(waiting) => waiting.change(self.method),
            None => return,
        };
        self.longer_waits = longer_waits(self.sides, pairs, wall.values(self.method), rise);
    }

    fn margins_in_evidence(&self) -> impl Iterator<Item = f64> {
        let confirmed = self.rows.iter().chain(&self.waiting).filter(|row| row.is_significant);
        let rows = confirmed.chain([&self.total]).chain(&self.wall);
        rows.filter_map(|row| Some(row.test.as_ref()?.margin())).filter(|&margin| margin > 0.0)
    }

    fn sort_rows(&mut self) {
        let importance = |row: &Row| {
            let inclusive = row.figures[NEW].map_or(0.0, |it| it.inclusive_value);
            (row.is_significant, row.locates_a_change(), row.change(self.method).abs(), row.calls_changed(), inclusive)
        };
        self.rows.sort_by(|a, b| importance(b).partial_cmp(&importance(a)).unwrap_or(std::cmp::Ordering::Equal));
    }
}

fn function_row(sides: [&Side; 2], ids: Ids) -> Row {
    let figures = [OLD, NEW].map(|side| ids[side].map(|id| sides[side].figures(id)));
    let (verdict, remark) = inlining::judge_presence(sides, ids);
    // A side with next to no samples does not show which frames start the program.
    let starts = |side: usize| ids[side].is_some_and(|id| sides[side].times.only_starts_the_program(id));
    let only_starts_the_program = (0..2).any(starts) && figures.iter().flatten().all(|it| it.value == 0.0);
    Row { verdict, remark, only_starts_the_program, ..Row::unjudged(ids, figures) }
}

fn require_alike(sides: [&Side; 2], basis: Basis, method: Method) -> Result<()> {
    let [old, new] = sides.map(|side| &side.times.total);
    if (&old.metric.name, old.metric.unit) != (&new.metric.name, new.metric.unit) && !method.normalize {
        let cause = format!("the old side measures {}, and the new side {}", old.metric.name, new.metric.name);
        return Err(Error::new(
            cause,
            "name a metric that both have with --metric, or compare shares with --normalize",
        ));
    }
    if old.metric.is_time() && old.rate.is_some() != new.rate.is_some() && !method.normalize {
        let cause = "one side's profile has no sampling rate, so its time is not in seconds";
        return Err(Error::new(cause, "compare shares with --normalize"));
    }
    let is_parallel = sides.iter().any(|side| side.profile.threads.len() > side.runs());
    if basis == Basis::Executable && (method.normalize || is_parallel) {
        let (recorded, other) = if sides[OLD].is_recorded() { ("old", "new") } else { ("new", "old") };
        let missing = if method.normalize {
            "libraries, so its shares are of another total"
        } else {
            "threads and child processes"
        };
        let cause =
            format!("only the {recorded} side was recorded by gmonr's runtime, and the {other} side misses {missing}");
        return Err(Error::new(cause, "record both alike, as `gmonr diff --run OLD NEW` does"));
    }
    Ok(())
}
