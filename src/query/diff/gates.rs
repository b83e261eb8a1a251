//! The limits that fail a CI job.

use rustc_hash::FxHashSet;

use super::comparison::Comparison;
use super::count_gate::CountGate;
use super::drift::Drift;
use super::growth::GrowthSource;
use super::risk::Test;
use super::row::{Remark, Row, Verdict};
use super::sequential::Need;
use super::side::{Ids, NEW, OLD, Side};
use super::waits::LongerWait;
use crate::formats::saved::Manifest;
use crate::query::calls::Calls;
use crate::support::error::{Error, Result};
use crate::support::saturating_sum;

/// A function's calls matter from this share of all calls on, however little time they take.
const NOTABLE_SHARE_OF_CALLS: f64 = 0.001;
/// Fewer calls than this are too few for their growth to matter, even in a tiny program.
const NOTABLE_CALLS: u64 = 100;
/// In fewer samples than this, a function's share of the time may be luck.
const NOTABLE_SAMPLES: f64 = 8.0;
/// A function is named for a rise in an exact total if it has this share of the rise.
const NOTABLE_SHARE_OF_A_RISE: f64 = 0.1;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Gate {
    /// On the time that is compared, and on the wall time.
    Slower,
    /// On any one metric.
    More,
    MoreCalls,
    Growth,
}

/// What one gate found. It tripped if it has culprits.
pub struct Finding<'c> {
    pub gate: Gate,
    /// An exponent for growth, and otherwise in percent.
    pub limit: f64,
    pub comparison: &'c Comparison<'c>,
    pub culprits: Vec<Culprit<'c>>,
    /// Only if it held.
    pub blind_spot: Option<BlindSpot<'c>>,
    /// If it held: a total that may have risen by the limit all the same.
    pub undecided: Option<&'c Row>,
    need: Need,
}

pub enum Culprit<'c> {
    /// A function or the total.
    Rise(&'c Row),
    Wall(&'c Row),
    Waiting(&'c Row),
    MoreCalls(&'c Row, [u64; 2]),
    /// With its chief caller.
    Growth(&'c Row, Option<Ids>),
    /// A run of this side ended so, and its figures cover only a part of the work.
    CutShort(usize, &'c str),
    /// The metric's total on this side may be wrong, for this reason.
    Partial(usize, &'c str),
    // The rest trip no gate by themselves, and only say where a rise is.
    Caller(&'c Row),
    Wait(&'c LongerWait),
    /// The function that rose most, though by no more than its sampling error.
    Suspect(&'c Row),
}

/// Why a gate that held may have missed what it guards against.
pub enum BlindSpot<'c> {
    TooFewSamples,
    /// Even this, the keenest test, could not have confirmed a rise of the gate's size.
    TooMuchNoise(&'c Test),
    /// The wall time rose beyond the limit, but a busy machine cannot be ruled out.
    UnjudgedWallTime([f64; 2]),
    NoCounts,
    /// Their calls rose, but the old build may have inlined them.
    InlinedBefore(Vec<&'c Row>),
    /// Some of their calls were not counted.
    PartlyCounted(Vec<&'c Row>),
    /// Their measured growth is above the limit, but their intervals reach below it.
    UnsureGrowth(Vec<&'c Row>),
    /// They have many calls, but only with the larger input.
    OneSizeOnly(Vec<&'c Row>),
}

type Found<'c> = (Vec<Culprit<'c>>, Option<BlindSpot<'c>>);

/// A function with its old and new calls, those to itself included.
type Counted<'c> = (&'c Row, [u64; 2]);

impl Gate {
    /// Calls that only one side counts would pass for a rise or hide one.
    pub fn require_alike(self, manifests: [Option<&Manifest>; 2]) -> Result<()> {
        let side = match manifests.map(|manifest| manifest.is_some_and(|it| it.counts_library_calls)) {
            [true, false] if self == Self::MoreCalls => "old",
            [false, true] if self == Self::MoreCalls => "new",
            _ => return Ok(()),
        };
        let cause = format!(
            "only the {side} side counts the calls into libraries, so its calls cannot be held against the other's"
        );
        Err(Error::new(cause, "record both with --library-calls, or neither"))
    }

    /// `min_share` is the percentage of the new total that makes a function matter.
    pub fn check<'c>(self, comparison: &'c Comparison, limit: f64, min_share: f64) -> Finding<'c> {
        let partial =
            |side: usize| Some(Culprit::Partial(side, comparison.sides[side].times.total.metric.partial.as_ref()?));
        let partial_sides: Vec<_> = [OLD, NEW].into_iter().filter_map(partial).collect();
        let counts = CountGate { comparison, limit, min_share };
        let (culprits, blind_spot) = match self {
            Self::More if !partial_sides.is_empty() => (partial_sides, None),
            Self::Slower => check_rise(comparison, comparison.wall.as_ref(), limit, min_share),
            Self::More if comparison.metric().has_exact_self => check_counts(&counts),
            Self::More if comparison.metric().has_exact_total => check_exact_total(comparison, limit),
            Self::More => check_rise(comparison, None, limit, min_share),
            Self::MoreCalls => check_calls(comparison, limit, min_share),
            Self::Growth => check_growth(comparison, limit, min_share),
        };
        let blind_spot =
            if self == Self::Slower { unjudged_wall_time(comparison, limit).or(blind_spot) } else { blind_spot };
        let has_held = culprits.is_empty();
        let (undecided, need) = if self == Self::More && comparison.metric().has_exact_self {
            let need = counts.runs_needed().map_or(Need::Nothing, Need::CountedPairs);
            (counts.is_undecided().then_some(&comparison.total), need)
        } else {
            let undecided = self.undecided(comparison, limit);
            (undecided, if undecided.is_some() { Need::TimedPairs } else { Need::Nothing })
        };
        let (blind_spot, undecided) = (blind_spot.filter(|_| has_held), undecided.filter(|_| has_held));
        Finding { gate: self, limit, comparison, culprits, blind_spot, undecided, need }
    }

    fn undecided<'c>(self, comparison: &'c Comparison, limit: f64) -> Option<&'c Row> {
        let wall = match self {
            Self::Slower => comparison.wall.as_ref(),
            Self::More if !comparison.metric().has_exact_total => None,
            _ => return None,
        };
        if comparison.method.normalize {
            return weakness(comparison, None, limit).map(|_| &comparison.total);
        }
        let may_have_risen = |row: &&Row| row.values(comparison.method)[NEW] > 0.0 && !is_within(row, limit);
        [&comparison.total].into_iter().chain(wall).find(may_have_risen).filter(|_| limit > 0.0)
    }
}

impl<'c> Finding<'c> {
    /// Of all the gates together. One that has tripped settles the job, once its counts are known to be steady.
    pub fn need_of(findings: &[Self]) -> Need {
        let needs = || findings.iter().map(|finding| finding.need);
        if let Some(counts) = needs().find(|need| matches!(need, Need::CountedPairs(_))) {
            return counts;
        }
        let have_held = findings.iter().all(|finding| finding.culprits.is_empty());
        needs().find(|&need| have_held && need == Need::TimedPairs).unwrap_or(Need::Nothing)
    }

    /// A run that failed or was stopped did less work, and would pass any gate.
    pub fn trip_if_cut_short(&mut self, manifests: [Option<&'c Manifest>; 2]) {
        for side in [OLD, NEW] {
            let failure = manifests[side].and_then(|it| it.runs.iter().find_map(|run| run.failure.as_deref()));
            if let Some(failure) = failure {
                self.culprits.push(Culprit::CutShort(side, failure));
                (self.blind_spot, self.undecided) = (None, None);
            }
        }
    }
}

/// Any rise from nothing is beyond every limit.
fn rises_by(limit: f64, [old, new]: [f64; 2]) -> bool {
    new > old && 100.0 * (new - old) >= limit * old
}

fn is_confirmed_rise(comparison: &Comparison, row: &Row, limit: f64) -> bool {
    row.verdict == Verdict::Slower && rises_by(limit, row.values(comparison.method))
}

fn check_rise<'c>(comparison: &'c Comparison, wall: Option<&'c Row>, limit: f64, min_share: f64) -> Found<'c> {
    let rose = |row: &Row| is_confirmed_rise(comparison, row, limit);
    let new_code_costs_more = new_code_costs_more(comparison, limit);
    let is_culprit = |row: &&Row| {
        let is_costly_and_new = row.verdict == Verdict::New && row.is_significant && new_code_costs_more;
        (rose(row) || is_costly_and_new) && row.figures[NEW].is_some_and(|new| new.percent >= min_share)
    };
    let mut culprits: Vec<_> = comparison.rows.iter().filter(is_culprit).map(Culprit::Rise).collect();
    if rose(&comparison.total) {
        culprits.push(Culprit::Rise(&comparison.total));
    }
    if !culprits.is_empty() {
        culprits.extend(comparison.responsible_caller(Verdict::Slower).map(Culprit::Caller));
    }
    let of_wall = wall.filter(|wall| rose(wall)).map(Culprit::Wall);
    if let Some(culprit) = of_wall.or_else(|| added_waiting(comparison, wall?, limit).map(Culprit::Waiting)) {
        culprits.push(culprit);
        culprits.extend(comparison.longer_waits.iter().map(Culprit::Wait));
    }
    (culprits, weakness(comparison, wall, limit))
}

/// The waiting, if it alone adds the limit to the wall time. CPU time that was saved makes up for it.
fn added_waiting<'c>(comparison: &'c Comparison, wall: &Row, limit: f64) -> Option<&'c Row> {
    let Comparison { total, method, .. } = comparison;
    let waiting = comparison.waiting.as_ref().filter(|waiting| waiting.verdict == Verdict::Slower)?;
    let saved = if total.verdict == Verdict::Faster { -total.change(*method) } else { 0.0 };
    let [old, _] = wall.values(*method);
    (wall.verdict != Verdict::Faster && rises_by(limit, [old, old + waiting.change(*method) - saved]))
        .then_some(waiting)
}

/// Whether the new functions take longer than those that are gone. Renaming one, or carving it out of its caller,
/// only moves time.
fn new_code_costs_more(comparison: &Comparison, limit: f64) -> bool {
    let one_sided = || comparison.rows.iter().filter(|row| !row.is_on_both_sides() && comparison.covers(row));
    let ids_of = |side: usize| one_sided().filter_map(move |row| row.ids[side]);
    let value = |row: &Row, side: usize| row.figures[side].map_or(0.0, |it| it.value);

    let added: f64 = one_sided().map(|row| value(row, NEW) - value(row, OLD)).sum();
    let callers = comparison.sides[NEW].callers_of(ids_of(NEW).collect());
    let of_callers = comparison.rows.iter().filter(|row| row.ids[NEW].is_some_and(|id| callers.contains(&id)));
    let lost_by_callers: f64 = of_callers.map(|row| (value(row, OLD) - value(row, NEW)).max(0.0)).sum();
    let was_carved_out = added > 0.0 && lost_by_callers > added / 2.0;

    let tests = one_sided().filter_map(|row| row.test.as_ref());
    let drift = tests.map(|test| test.drift).min_by(|a, b| a.high.total_cmp(&b.high)).unwrap_or(Drift::NONE);
    // It only ever spares a function that has a verdict already, so it adds no risk of its own.
    let contrast = comparison.contrast(|side| comparison.sides[side].own_sums(ids_of(side)));
    let test = Test::new(contrast, comparison.method.risk(), drift);
    !was_carved_out && test.is_significant() && rises_by(limit, test.contrast.means())
}

fn weakness<'c>(comparison: &'c Comparison, wall: Option<&'c Row>, limit: f64) -> Option<BlindSpot<'c>> {
    // A limit of 0 asks for whatever can be confirmed.
    if limit == 0.0 {
        return None;
    }
    let of_functions = comparison.rows.iter().filter_map(|row| row.test.as_ref());
    let hottest = of_functions.max_by(|a, b| a.contrast.means()[OLD].total_cmp(&b.contrast.means()[OLD]));
    let of_row = |row: &'c Row| {
        let Some(test) = row.test.as_ref().or(hottest) else { return Some(BlindSpot::TooFewSamples) };
        match test.least_rise() {
            None => Some(BlindSpot::TooFewSamples),
            Some(rise) => (rise > limit).then_some(BlindSpot::TooMuchNoise(test)),
        }
    };
    [&comparison.total].into_iter().chain(wall).filter(|row| !is_within(row, limit)).find_map(of_row)
}

fn is_within(row: &Row, limit: f64) -> bool {
    row.verdict == Verdict::Faster || row.test.as_ref().is_some_and(|test| test.rules_out(limit))
}

fn unjudged_wall_time<'c>(comparison: &Comparison, limit: f64) -> Option<BlindSpot<'c>> {
    let [Some(old), Some(new)] = comparison.sides.map(Side::wall_seconds) else { return None };
    let is_unjudged = comparison.wall.is_none() && !comparison.method.normalize;
    let is_beyond_cpu_time = new - old > 2.0 * comparison.total.change(comparison.method);
    (is_unjudged && is_beyond_cpu_time && rises_by(limit, [old, new]))
        .then_some(BlindSpot::UnjudgedWallTime([old, new]))
}

fn check_counts<'c>(gate: &CountGate<'c>) -> Found<'c> {
    let mut culprits: Vec<_> = gate.risen().into_iter().map(Culprit::Rise).collect();
    if !culprits.is_empty() {
        culprits.extend(gate.comparison.responsible_caller(Verdict::Slower).map(Culprit::Caller));
    }
    (culprits, None)
}

/// Only the total trips it, as the functions' parts may be sampled.
fn check_exact_total<'c>(comparison: &'c Comparison, limit: f64) -> Found<'c> {
    let Comparison { total, method, .. } = comparison;
    // Repeats that vary a little must not hide what any one run a side would show.
    let [old, new] = comparison.sides.map(|side| side.totals(comparison.basis));
    let extremes =
        [old.by_run.iter().copied().fold(0.0, f64::max), new.by_run.iter().copied().fold(f64::MAX, f64::min)];
    let rose_in_every_run = old.variance + new.variance == 0.0 && rises_by(limit, extremes);
    if !rose_in_every_run && !is_confirmed_rise(comparison, total, limit) {
        let is_too_noisy = |test: &&Test| limit > 0.0 && test.least_rise().is_some_and(|rise| rise > limit);
        return (Vec::new(), total.test.as_ref().filter(is_too_noisy).map(BlindSpot::TooMuchNoise));
    }
    let mut risen: Vec<_> = comparison.rows.iter().filter(|row| row.change(*method) > 0.0).collect();
    risen.sort_by(|a, b| b.change(*method).total_cmp(&a.change(*method)));
    let is_notable = |row: &&&Row| row.change(*method) >= NOTABLE_SHARE_OF_A_RISE * total.change(*method);
    let confirmed: Vec<_> = risen.iter().filter(is_notable).filter(|row| row.is_significant).copied().collect();

    let mut culprits = vec![Culprit::Rise(total)];
    match (confirmed.is_empty(), risen.first()) {
        (true, Some(row)) if row.is_significant => culprits.push(Culprit::Rise(row)),
        (true, Some(row)) => culprits.push(Culprit::Suspect(row)),
        _ => culprits.extend(confirmed.into_iter().map(Culprit::Rise)),
    }
    culprits.extend(comparison.responsible_caller(Verdict::Slower).map(Culprit::Caller));
    (culprits, None)
}

fn check_calls<'c>(comparison: &'c Comparison, limit: f64, min_share: f64) -> Found<'c> {
    if !comparison.sides.iter().all(|side| side.has_counts()) {
        return (Vec::new(), Some(BlindSpot::NoCounts));
    }
    let calls = comparison.sides.map(|side| side.all_calls(comparison.basis));
    let calls_of = |row: &Row| [OLD, NEW].map(|side| row.ids[side].map_or(0, |id| calls[side][id]));
    let rows: Vec<Counted> =
        comparison.rows.iter().filter(|row| comparison.covers(row)).map(|row| (row, calls_of(row))).collect();
    let sum_where = |is_meant: &dyn Fn(&Counted) -> bool| {
        [OLD, NEW].map(|side| saturating_sum(rows.iter().filter(|row| is_meant(row)).map(|(_, calls)| calls[side])))
    };
    let rises = |calls: [u64; 2]| rises_by(limit, calls.map(|count| count as f64));

    let [_, all_new_calls] = sum_where(&|_| true);
    // A renamed function is both gone and new.
    let new_code_has_more = rises(sum_where(&|(row, _)| !row.is_on_both_sides()));
    let is_suspect = |&&(row, [old, new]): &&Counted| {
        let are_many = new.saturating_sub(old) as f64 >= NOTABLE_SHARE_OF_CALLS * all_new_calls as f64;
        let take_time = old > 0 && holds_time(comparison, row, min_share);
        rises([old, new]) && (are_many || take_time) && (row.verdict != Verdict::New || new_code_has_more)
    };
    let less_is_inlined = rows.iter().any(|(row, _)| row.remark == Some(Remark::InlinedOrAdded));
    let may_have_been_inlined = |&(row, [old, _]): &Counted| match row.remark {
        Some(Remark::NoLongerInlined | Remark::InlinedOrAdded) => true,
        // A function that is inlined in every place may still keep its body, and only DWARF shows that.
        _ => old == 0 && less_is_inlined,
    };
    let (excused, guilty): (Vec<Counted>, Vec<Counted>) =
        rows.iter().filter(is_suspect).partition(|&row| may_have_been_inlined(row));

    let mut culprits: Vec<_> = guilty.into_iter().map(|(row, calls)| Culprit::MoreCalls(row, calls)).collect();
    // Inlining takes counts away without taking work away, so it neither hides a rise nor makes one.
    let is_inlined_now = |row: &Row| matches!(row.remark, Some(Remark::NowInlined | Remark::InlinedOrRemoved));
    let total = sum_where(&|counted| !may_have_been_inlined(counted) && !is_inlined_now(counted.0));
    if rises(total) {
        culprits.push(Culprit::MoreCalls(&comparison.total, total));
    }
    let excused: Vec<_> = excused.into_iter().map(|(row, _)| row).collect();
    (
        culprits,
        (!excused.is_empty()).then_some(BlindSpot::InlinedBefore(excused)).or_else(|| partly_counted(comparison)),
    )
}

fn partly_counted<'c>(comparison: &'c Comparison) -> Option<BlindSpot<'c>> {
    let functions: [FxHashSet<_>; 2] = comparison
        .sides
        .map(|side| Calls::partly_counted(&side.times.view).map(|body| side.profile.owner(body)).collect());
    let is_one =
        |row: &&Row| [OLD, NEW].iter().any(|&side| row.ids[side].is_some_and(|id| functions[side].contains(&id)));
    let rows: Vec<_> = comparison.rows.iter().filter(|row| comparison.covers(row)).filter(is_one).collect();
    (!rows.is_empty()).then_some(BlindSpot::PartlyCounted(rows))
}

/// Whether this share of the new time is certain to be in the function or beneath it.
fn holds_time(comparison: &Comparison, row: &Row, min_share: f64) -> bool {
    let samples = row.figures[NEW].map_or(0.0, |new| new.inclusive.low);
    samples >= NOTABLE_SAMPLES && comparison.sides[NEW].times.total.percent(samples) >= min_share
}

/// Rounding must not lift an exponent of exactly 1 or 2 above that limit.
fn is_above(exponent: f64, limit: f64) -> bool {
    exponent > limit + 1e-6
}

fn calls_in<'r>(rows: impl IntoIterator<Item = &'r Row>, side: usize) -> u64 {
    saturating_sum(rows.into_iter().filter_map(|row| row.calls()[side]))
}

/// Whether the calls of all functions grow too fast only with those of `one_sized`, which have no exponent of their own.
fn lift_all_calls_above(comparison: &Comparison, one_sized: &[&Row], limit: f64) -> bool {
    let [old, new] = [OLD, NEW].map(|side| calls_in(&comparison.rows, side));
    let scale = comparison.method.scale.unwrap_or(f64::INFINITY);
    let is_too_many = |calls: u64| is_above((calls as f64 / old as f64).log(scale), limit);
    is_too_many(new) && !is_too_many(new - calls_in(one_sized.iter().copied(), NEW))
}

fn check_growth<'c>(comparison: &'c Comparison, limit: f64, min_share: f64) -> Found<'c> {
    let all_calls = calls_in(&comparison.rows, NEW);
    let are_many = |calls: u64| calls >= NOTABLE_CALLS && calls as f64 >= NOTABLE_SHARE_OF_CALLS * all_calls as f64;
    let matters = |row: &&Row| {
        let calls = row.calls()[NEW].filter(|_| row.growth.is_some_and(|it| it.source == GrowthSource::Calls));
        let has_its_share = row.figures[NEW].is_some_and(|new| new.percent >= min_share) && row.test.is_some();
        has_its_share || calls.is_some_and(|calls| are_many(calls) || holds_time(comparison, row, min_share))
    };
    let rows: Vec<_> = comparison.rows.iter().chain([&comparison.total]).filter(matters).collect();
    let (mut culprits, mut unsure) = (Vec::new(), Vec::new());
    for &row in &rows {
        let Some(growth) = row.growth.filter(|growth| is_above(growth.exponent, limit)) else { continue };
        if is_above(growth.interval[0], limit) {
            let caller = row.ids[NEW].and_then(|id| comparison.sides[NEW].chief_caller(id));
            culprits.push(Culprit::Growth(row, caller.map(|caller| [None, Some(caller)])));
        } else {
            unsure.push(row);
        }
    }
    // Only the larger input calls these.
    let is_one_sized = |row: &&Row| row.is_only_called_now() && row.calls()[NEW].is_some_and(are_many);
    let one_sized: Vec<_> = comparison.rows.iter().filter(is_one_sized).collect();
    if lift_all_calls_above(comparison, &one_sized, limit) {
        culprits
            .extend(one_sized.iter().map(|row| Culprit::MoreCalls(row, row.calls().map(Option::unwrap_or_default))));
    }
    let blind_spot = if rows.iter().all(|row| row.growth.is_none()) {
        Some(BlindSpot::TooFewSamples)
    } else if !unsure.is_empty() {
        Some(BlindSpot::UnsureGrowth(unsure))
    } else {
        (!one_sized.is_empty()).then_some(BlindSpot::OneSizeOnly(one_sized)).or_else(|| partly_counted(comparison))
    };
    (culprits, blind_spot)
}
