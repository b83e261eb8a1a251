//! The metric, threads and period that the user has chosen, and the results of queries on them, worked out when needed.

use std::cell::OnceCell;
use std::collections::BTreeMap;

use regex_lite::Regex;

use super::sheet::{RowKey, key_of};
use crate::load::{Analysis, Disassembler, Selection, SourceFinder};
use crate::model::note::Note;
use crate::model::profile::FunctionId;
use crate::model::time::Slice;
use crate::query::{CallTree, Focus, Links, Listing, Times, all_listings, causes};
use crate::report::diff::DiffReport;
use crate::report::finding::Finding;
use crate::report::findings::findings_of;
use crate::report::sources::Sources;
use crate::report::table::TableStyle;
use crate::support::arena::Arena;
use crate::support::error::Result;

/// How far back the live view looks, unless it shows the whole run.
const RECENT_SECONDS: f64 = 5.0;

/// The user's choices, by name, so that they fit any profile of the run.
#[derive(Clone, Default)]
pub struct Scope {
    pub(super) metric: Option<String>,
    pub(super) threads: Vec<Regex>,
    pub(super) processes: Vec<Regex>,
    /// What to call those, unless they are all.
    pub(super) label: Option<String>,
    pub(super) span: TimeSpan,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum TimeSpan {
    #[default]
    Whole,
    Between(Option<f64>, Option<f64>),
    Recent,
}

impl Scope {
    pub fn of(selection: Selection) -> Self {
        let Selection { metric, threads, processes, from, to } = selection;
        let patterns: Vec<_> = processes.iter().chain(threads).map(Regex::as_str).collect();
        Self {
            metric: metric.map(Into::into),
            threads: threads.into(),
            processes: processes.into(),
            label: (!patterns.is_empty()).then(|| patterns.join(", ")),
            span: TimeSpan::between(from, to),
        }
    }

    pub fn focus_on(&self, analysis: &Analysis) -> Result<Focus> {
        let (from, to) = match self.span {
            TimeSpan::Whole => (None, None),
            TimeSpan::Between(from, to) => (from, to),
            TimeSpan::Recent => (start_of_recent(analysis), None),
        };
        // Of a sum of `gmon.out` files, only the chosen processes were read.
        let processes = if analysis.summed.is_some() { &[] } else { &self.processes[..] };
        let selection = Selection { metric: self.metric.as_deref(), threads: &self.threads, processes, from, to };
        selection.focus_on(&analysis.profile, analysis.executable().file_name().unwrap_or_default().as_ref())
    }
}

/// At the edge of a slice of time, since dividing one would be a guess. A long run's wide slices make it earlier.
fn start_of_recent(analysis: &Analysis) -> Option<f64> {
    let wanted = analysis.profile.duration() - RECENT_SECONDS;
    let slices = analysis.profile.samples.iter().filter_map(|sample| sample.slice);
    let narrowest = slices.filter(|slice| slice.period().end > wanted).map(Slice::seconds).reduce(f64::min)?;
    Some((wanted / narrowest).floor() * narrowest).filter(|&start| start > 0.0)
}

impl TimeSpan {
    fn between(from: Option<f64>, to: Option<f64>) -> Self {
        if from.is_none() && to.is_none() { Self::Whole } else { Self::Between(from, to) }
    }

    /// `1.5-2`, `1.5-`, `-2`, or nothing for the whole run.
    pub fn parse(text: &str) -> Option<Self> {
        let (from, to) = text.split_once('-').unwrap_or((text, ""));
        let limit = |text: &str| match text.trim().trim_end_matches('s') {
            "" => Some(None),
            number => number.parse().ok().filter(|number: &f64| number.is_finite() && *number >= 0.0).map(Some),
        };
        Some(Self::between(limit(from)?, limit(to)?))
    }

    pub fn in_words(self) -> String {
        match self {
            Self::Whole => "whole run".into(),
            Self::Between(from, None) => format!("from {} s", from.unwrap_or(0.0)),
            Self::Between(from, Some(to)) => format!("{}-{to} s", from.unwrap_or(0.0)),
            Self::Recent => format!("last {RECENT_SECONDS} s"),
        }
    }
}

/// A profile's source and machine code, which stay the same whatever part of it is in view.
pub struct Reader<'a> {
    pub analysis: &'a Analysis,
    pub(super) sources: Sources<'a>,
    pub(super) disassembler: Disassembler<'a>,
    findings: OnceCell<Vec<Finding>>,
}

pub struct Scene<'s, 'a> {
    /// One, or the old and the new one of a comparison.
    pub(super) sides: Vec<Side<'s, 'a>>,
    pub(super) comparison: Option<&'s DiffReport<'s>>,
    pub(super) notes: &'s [Note],
}

pub(super) struct Side<'s, 'a> {
    pub times: &'s Times<'s>,
    pub reader: &'s mut Reader<'a>,
    pub style: TableStyle,
    links: OnceCell<Links<'s>>,
    tree: OnceCell<WholeTree>,
    listings: OnceCell<BTreeMap<FunctionId, Listing<'s>>>,
}

pub(super) struct WholeTree {
    pub tree: CallTree,
    /// Every branch in reading order, with its depth.
    pub order: Vec<(usize, usize)>,
    pub keys: Vec<RowKey>,
}

impl<'a> Reader<'a> {
    pub fn new(analysis: &'a Analysis, finder: &'a SourceFinder, arena: &'a Arena, folds_system: bool) -> Self {
        let profile = &analysis.profile;
        Self {
            analysis,
            sources: Sources::new(finder, profile),
            disassembler: Disassembler::new(arena, profile, folds_system),
            findings: OnceCell::new(),
        }
    }

    /// Only a saved run has them. A `gmon.out`'s causes are among its notes.
    pub(super) fn findings(&self) -> &[Finding] {
        if self.analysis.saved.is_empty() {
            return &[];
        }
        self.findings.get_or_init(|| findings_of(self.analysis, &causes::of(self.analysis)))
    }
}

impl<'s, 'a> Scene<'s, 'a> {
    pub fn of_profile(reader: &'s mut Reader<'a>, times: &'s Times<'s>, style: TableStyle, notes: &'s [Note]) -> Self {
        Self { sides: vec![Side::new(reader, times, style)], comparison: None, notes }
    }

    pub fn of_comparison(readers: &'s mut [Reader<'a>], report: &'s DiffReport<'s>, notes: &'s [Note]) -> Self {
        let sides = readers.iter_mut().zip(report.comparison.sides);
        let sides = sides.map(|(reader, side)| Side::new(reader, &side.times, report.style)).collect();
        Self { sides, comparison: Some(report), notes }
    }
}

impl<'s, 'a> Side<'s, 'a> {
    fn new(reader: &'s mut Reader<'a>, times: &'s Times<'s>, style: TableStyle) -> Self {
        Self { times, reader, style, links: OnceCell::new(), tree: OnceCell::new(), listings: OnceCell::new() }
    }

    /// Whether all that the command chose is in view.
    pub fn is_whole(&self) -> bool {
        let (shown, chosen) = (&self.times.view.focus, &self.reader.analysis.focus);
        (&shown.threads, &shown.period) == (&chosen.threads, &chosen.period)
    }

    pub fn links_by_call_site(&self) -> &Links<'s> {
        self.links.get_or_init(|| Links::by_call_site(self.times))
    }

    pub fn listing(&self, function: FunctionId) -> Option<&Listing<'s>> {
        self.listings.get_or_init(|| all_listings(self.times)).get(&function)
    }

    pub fn tree(&self) -> &WholeTree {
        self.tree.get_or_init(|| {
            let tree = CallTree::new(self.times, &Links::between_functions(self.times));
            let mut keys: Vec<RowKey> = Vec::with_capacity(tree.branches.len());
            for branch in &tree.branches {
                keys.push(key_of((branch.parent.map(|it| keys[it]), self.key_of(branch.function), branch.is_inlined)));
            }
            WholeTree { order: tree.pruned(|_| true, 0.0, usize::MAX), tree, keys }
        })
    }

    pub fn key_of(&self, function: FunctionId) -> RowKey {
        let function = &self.times.profile.functions[function];
        key_of((&function.symbol, function.place().map(|at| at.line)))
    }
}
