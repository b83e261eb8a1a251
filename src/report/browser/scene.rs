//! The results of queries that the browser draws from. Each is worked out when it is first needed.

use std::cell::OnceCell;
use std::collections::BTreeMap;

use super::sheet::{RowKey, key_of};
use crate::load::{Analysis, Disassembler, SourceFinder};
use crate::model::note::Note;
use crate::model::profile::FunctionId;
use crate::query::{CallTree, Links, Listing, Times, all_listings, causes};
use crate::report::diff::DiffReport;
use crate::report::finding::Finding;
use crate::report::findings::findings_of;
use crate::report::sources::Sources;
use crate::report::table::TableStyle;
use crate::support::arena::Arena;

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
