//! Finds each source line of a function in the other build, by its text.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::row::Row;
use super::side::{Ids, NEW, OLD, Side};
use super::sums::Sums;
use crate::model::profile::{FunctionId, SourceLine};

/// No more of a function's lines are matched by their text.
const MAX_LINES: u32 = 20_000;

/// The text of a line on one side, if its file is still as it was compiled.
pub type ReadLine<'r> = &'r mut dyn FnMut(usize, &SourceLine) -> Option<String>;

/// One line on both sides.
pub struct LineRow {
    /// Its `ids` are the function's.
    pub row: Row,
    pub line: MatchedLine,
}

#[derive(Default)]
pub struct MatchedLine {
    /// Code without debug information has none.
    pub places: [Option<SourceLine>; 2],
    pub texts: [Option<String>; 2],
    /// Whether it was matched only by its distance from the function's first line, for lack of a side's text.
    pub is_by_position: bool,
}

pub(super) struct LineMatcher<'m> {
    sides: [&'m Side<'m>; 2],
    /// The own samples of each function, by their distance from its first line.
    sums: [FxHashMap<FunctionId, BTreeMap<usize, Sums>>; 2],
    /// Where each function is written, which is also where the one before it ends.
    starts: [BTreeSet<&'m SourceLine>; 2],
}

impl<'m> LineMatcher<'m> {
    pub fn new(sides: [&'m Side<'m>; 2]) -> Self {
        let starts = sides.map(|side| side.profile.functions.iter().filter_map(|it| it.line.as_ref()).collect());
        Self { sides, sums: sides.map(sums_by_line), starts }
    }

    /// The lines of a function that have samples on either side. A side that lacks the line has no sums.
    pub fn lines_of(&self, ids: Ids, read: ReadLine) -> Vec<(MatchedLine, [Option<Sums>; 2])> {
        let starts = [OLD, NEW].map(|side| self.sides[side].profile.functions[ids[side]?].line.as_ref());
        let sums = [OLD, NEW].map(|side| self.sums[side].get(&ids[side]?));
        let sampled = sums.map(|sums| sums.into_iter().flat_map(BTreeMap::keys).copied().collect_vec());
        if sampled.iter().all(Vec::is_empty) {
            return Vec::new();
        }
        let mut texts = [OLD, NEW].map(|side| self.text_from(side, starts[side], sampled[side].last(), read));
        if let [Some(old), Some(new)] = starts
            && old.file == new.file
            && old.line != new.line
            && texts[OLD].first() != texts[NEW].first()
        {
            // The file was edited between the builds.
            texts[OLD].clear();
        }
        let is_by_position = texts.iter().any(Vec::is_empty);
        let counterparts = counterparts(&texts);
        let pair_of = |side: usize, offset: usize| {
            let other = if is_by_position { Some(offset) } else { counterparts[side].get(&offset).copied() };
            let other = other.filter(|_| ids[1 - side].is_some());
            if side == OLD { [Some(offset), other] } else { [other, Some(offset)] }
        };
        let mut pairs = BTreeSet::new();
        for side in [OLD, NEW] {
            pairs.extend(sampled[side].iter().map(|&offset| pair_of(side, offset)));
        }
        let line = |offsets: [Option<usize>; 2]| {
            let line = MatchedLine {
                places: [OLD, NEW].map(|side| Some(line_after(starts[side]?, offsets[side]?))),
                texts: [OLD, NEW].map(|side| texts[side].get(offsets[side]?).cloned()),
                is_by_position: is_by_position && starts.iter().all(Option::is_some),
            };
            let sums_on = |side: usize| {
                let offset = offsets[side]?;
                Some(sums[side].and_then(|it| it.get(&offset)).cloned().unwrap_or(Sums::zero(self.sides[side].runs())))
            };
            (line, [OLD, NEW].map(sums_on))
        };
        pairs.into_iter().map(line).collect()
    }

    /// Up to the next function, and past a lambda as far as the function has samples.
    fn text_from(&self, side: usize, start: Option<&SourceLine>, last: Option<&usize>, read: ReadLine) -> Vec<String> {
        let Some(start) = start.filter(|start| start.line > 0) else { return Vec::new() };
        let after_the_last = line_after(start, last.map_or(1, |last| last + 1));
        let next =
            self.starts[side].range::<&SourceLine, _>(&after_the_last..).next().filter(|it| it.file == start.file);
        let length = next.map_or(MAX_LINES, |next| MAX_LINES.min(next.line - start.line));
        let texts = (0..length as usize).map_while(|offset| read(side, &line_after(start, offset)));
        texts.map(|text| text.split_whitespace().join(" ")).collect()
    }
}

fn line_after(start: &SourceLine, offset: usize) -> SourceLine {
    SourceLine { file: start.file.clone(), line: start.line.saturating_add(offset as u32) }
}

fn sums_by_line(side: &Side) -> FxHashMap<FunctionId, BTreeMap<usize, Sums>> {
    let (view, mut functions) = (&side.times.view, FxHashMap::<_, BTreeMap<_, _>>::default());
    for sample in view.samples.iter() {
        let id = view.profile.sampled_frame(sample).function;
        let function = &view.profile.functions[id];
        let line = function.line_in_own_file(view.profile.location_of(sample).line.as_ref());
        let offset = function.line.as_ref().map_or(0, |start| line.saturating_sub(start.line));
        let sums = functions.entry(id).or_default().entry(offset as usize).or_insert_with(|| Sums::zero(side.runs()));
        sums.by_run[view.run_of(sample.thread)] += sample.weight;
        sums.variance += sample.own_variance(view.metric);
    }
    functions
}

/// For each side, the other side's line for each of its own. Equal lines match in their order. A line that has no
/// equal was edited, if the line that stands in its place has none either.
fn counterparts(texts: &[Vec<String>; 2]) -> [FxHashMap<usize, usize>; 2] {
    let mut unmatched = texts[NEW].iter().zip(0..texts[NEW].len()).rev().into_group_map();
    let mut to_new = FxHashMap::default();
    for (old, text) in texts[OLD].iter().enumerate() {
        to_new.extend(unmatched.get_mut(text).and_then(Vec::pop).map(|new| (old, new)));
    }
    let mut to_old: FxHashMap<_, _> = to_new.iter().map(|(&old, &new)| (new, old)).collect();
    for old in 0..texts[OLD].len() {
        let in_its_place = if old == 0 { Some(0) } else { to_new.get(&(old - 1)).map(|new| new + 1) };
        if let Some(new) = in_its_place.filter(|new| *new < texts[NEW].len() && !to_old.contains_key(new))
            && !to_new.contains_key(&old)
        {
            to_new.insert(old, new);
            to_old.insert(new, old);
        }
    }
    [to_new, to_old]
}
