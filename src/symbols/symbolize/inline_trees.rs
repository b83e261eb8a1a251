//! Adds a module's functions and bodies to the profile, and builds each body's inline tree.

use std::collections::BTreeMap;

use index_vec::{IndexVec, index_vec};
use itertools::Itertools;
use rustc_hash::FxHashSet;

use super::bodies::LinkedBodyId;
use super::catalogue::Catalogue;
use super::frames::{Coverage, Described, Frames};
use super::naming::shared_with;
use super::ownership::Paths;
use super::placement::{CallSite, Placement};
use super::regions::Regions;
use crate::model::names;
use crate::model::profile::{Body, Frame, FunctionId, Profile, Text};
use crate::support::Samples;
use crate::support::ranges::{RangeSet, Span, length, span_at};
use crate::symbols::debuginfo::{Keep, ScopeId, Scopes};

impl Frames {
    pub fn add_to(
        profile: &mut Profile,
        placement: &Placement,
        other_sites: &[(usize, CallSite)],
        coverage: Coverage,
    ) -> Self {
        let regions = if coverage >= Coverage::Whole { Regions::find(placement) } else { Regions::default() };
        let in_use: RangeSet =
            code_in_use(placement, other_sites, coverage).into_iter().chain(regions.starting_code()).collect();
        let scopes = match coverage {
            Coverage::Sampled | Coverage::Used => placement.debug.scopes(&in_use, Keep::Overlapping),
            Coverage::Whole if regions.are_all_referenced() => {
                placement.debug.scopes(&placement.binary.code_spans(), Keep::CopiesIn(&in_use))
            }
            Coverage::Whole | Coverage::EveryCopy => {
                placement.debug.scopes(&placement.binary.code_spans(), Keep::Everything)
            }
        };
        let mut catalogue = Catalogue::new(placement, &mut profile.functions);
        let (entries, entry_of) = scopes.distinct_functions();
        let mut described = Described { entries: catalogue.add_entries(&entries), scopes, entry_of };
        described.keep_one_of_folded_functions(placement);
        let hosts = hosts_of(&described.scopes, placement);
        let owners = functions_of_bodies(&mut catalogue, placement, &described, &hosts, coverage);

        let innermost = described.scopes.innermost(&in_use);
        let mut frames = Self { roots: IndexVec::new(), innermost, of_scope: IndexVec::new() };
        frames.add_bodies(profile, placement, &owners);
        mark_inlined(profile, &described);
        let holders = regions.by_holder(profile, &frames).into_keys().collect();
        let is_needed = frames.scopes_in_use(&described, &holders, coverage);
        frames.add_inlined_copies(profile, &described, &hosts, &is_needed);
        frames.choose_symbols(profile, placement, &described);
        regions.add_to(profile, placement, &frames);
        frames
    }

    fn add_bodies(
        &mut self,
        profile: &mut Profile,
        placement: &Placement,
        owners: &IndexVec<LinkedBodyId, Option<FunctionId>>,
    ) {
        for (id, linked) in placement.bodies.iter_enumerated() {
            let Some(owner) = owners[id] else {
                self.roots.push(None);
                continue;
            };
            let function = &mut profile.functions[owner];
            let symbol = shared_with(&function.symbol, placement.binary.undecorated(linked.name).bytes());
            function.has_body |= placement.has_a_name(id);
            if function.body_symbol.is_none() && names::is_mangled(&symbol) {
                function.body_symbol = Some(shared_with(&symbol, names::without_clone_suffix(&symbol)));
            }
            let frame = profile.frames.next_idx();
            let body = profile.bodies.push(Body { symbol, address: linked.address, frame });
            profile.frames.push(Frame { body, parent: None, function: owner, call_site: None });
            self.roots.push(Some((body, frame)));
        }
    }

    /// The scopes that hold code in use or an OpenMP region, and those around them.
    fn scopes_in_use(
        &self,
        described: &Described,
        region_holders: &FxHashSet<FunctionId>,
        coverage: Coverage,
    ) -> IndexVec<ScopeId, bool> {
        let mut is_needed = index_vec![coverage == Coverage::EveryCopy; described.scopes.list.len()];
        for &(_, scope) in self.innermost.entries() {
            is_needed[scope] = true;
        }
        for (id, scope) in described.scopes.list.iter_enumerated().rev() {
            is_needed[id] |= described.function(id).is_some_and(|function| region_holders.contains(&function));
            if let Some(parent) = scope.parent {
                is_needed[parent] |= is_needed[id];
            }
        }
        is_needed
    }

    fn add_inlined_copies(
        &mut self,
        profile: &mut Profile,
        described: &Described,
        hosts: &IndexVec<ScopeId, Option<LinkedBodyId>>,
        is_needed: &IndexVec<ScopeId, bool>,
    ) {
        let mut paths = Paths::default();
        for (id, scope) in described.scopes.list.iter_enumerated() {
            let mut placed = match scope.parent {
                Some(parent) => self.of_scope[parent],
                None => hosts[id].and_then(|host| Some((host, self.roots[host]?.1))),
            };
            if scope.parent.is_some()
                && is_needed[id]
                && let (Some((host, parent)), Some(function)) = (placed, described.function(id))
            {
                let (body, call_site) = (profile.frames[parent].body, scope.call_site.map(|at| paths.tidy(at)));
                let copy = Frame { body, parent: Some(parent), function, call_site };
                if !is_rest_of_its_parent(profile, &copy, scope.call_column) {
                    placed = Some((host, profile.frames.push(copy)));
                }
            }
            self.of_scope.push(placed);
        }
    }

    /// Of a function's symbols, the one with the most samples stands for it.
    fn choose_symbols(&self, profile: &mut Profile, placement: &Placement, described: &Described) {
        let mut weights: BTreeMap<(FunctionId, Text), Samples> = BTreeMap::new();
        for piece in placement.pieces.iter().filter(|piece| piece.samples > 0.0) {
            for (span, frame) in self.split(piece.body, piece.span.clone()) {
                let Frame { function, parent, .. } = profile.frames[frame];
                let symbol = match &profile.functions[function].body_symbol {
                    Some(symbol) if parent.is_none() => Some(symbol.clone()),
                    _ => self.innermost.get(span.start).and_then(|scope| described.symbol(scope)).map(Text::from),
                };
                if let Some(symbol) = symbol {
                    let share = length(&span) as f64 / length(&piece.span) as f64;
                    *weights.entry((function, symbol)).or_default() += piece.samples * share;
                }
            }
        }
        for function in profile.functions.iter_mut().filter(|function| function.module == placement.module) {
            if let Some(symbol) = &function.body_symbol {
                function.symbol = symbol.clone();
            }
        }
        for ((function, symbol), _) in weights.into_iter().sorted_by(|a, b| a.1.total_cmp(&b.1)) {
            profile.functions[function].symbol = symbol;
        }
    }
}

/// GCC splits a function to inline its first part, and may then inline the rest back. That is no call in the source,
/// and unlike recursion it has no place but the function's own.
fn is_rest_of_its_parent(profile: &Profile, copy: &Frame, column: u32) -> bool {
    let function = &profile.functions[copy.function];
    copy.parent.is_some_and(|parent| profile.frames[parent].function == copy.function)
        && (copy.call_site.is_none() || (copy.call_site == function.line && column == function.column))
}

fn code_in_use(placement: &Placement, other_sites: &[(usize, CallSite)], coverage: Coverage) -> Vec<Span> {
    let mut spans: Vec<_> = placement.pieces.iter().map(|piece| piece.span.clone()).collect();
    if coverage > Coverage::Sampled {
        spans.extend(placement.call_sites.iter().flatten().map(|site| site.span.clone()).dedup());
        spans.extend(other_sites.iter().map(|(_, site)| site.span.clone()));
    }
    if coverage == Coverage::Used {
        spans.extend(placement.callees.iter().flatten().map(|&body| span_at(placement.bodies[body].address, 1)));
    }
    spans
}

/// The body of each scope that was not inlined.
fn hosts_of(scopes: &Scopes, placement: &Placement) -> IndexVec<ScopeId, Option<LinkedBodyId>> {
    let mut hosts = index_vec![None; scopes.list.len()];
    for (span, scope) in scopes.spans_of_bodies() {
        hosts[*scope] = hosts[*scope].or_else(|| placement.owners.get(span.start));
    }
    hosts
}

/// The function of each body that `coverage` asks for: from DWARF, or else from its symbol.
fn functions_of_bodies<'a>(
    catalogue: &mut Catalogue<'_, 'a>,
    placement: &Placement<'_, 'a>,
    described: &Described,
    hosts: &IndexVec<ScopeId, Option<LinkedBodyId>>,
    coverage: Coverage,
) -> IndexVec<LinkedBodyId, Option<FunctionId>> {
    let mut owners: IndexVec<LinkedBodyId, _> = index_vec![None; placement.bodies.len()];
    for (scope, host) in hosts.iter_enumerated() {
        if let Some(host) = *host {
            owners[host] = owners[host].or(described.function(scope));
        }
    }
    let mut is_needed: IndexVec<LinkedBodyId, _> = index_vec![coverage >= Coverage::Whole; owners.len()];
    placement.pieces.iter().for_each(|piece| is_needed[piece.body] = true);
    if coverage == Coverage::Used {
        let callers = placement.call_sites.iter().flatten().map(|site| &site.body);
        callers.chain(placement.callees.iter().flatten()).for_each(|&body| is_needed[body] = true);
    }
    for (id, owner) in owners.iter_mut_enumerated() {
        if owner.is_none() && is_needed[id] {
            *owner = Some(catalogue.add_symbol(&placement.bodies[id]));
        }
    }
    owners
}

fn mark_inlined(profile: &mut Profile, described: &Described) {
    for (id, scope) in described.scopes.list.iter_enumerated() {
        if let (Some(function), Some(parent)) = (described.function(id), scope.parent)
            && described.function(parent) != Some(function)
        {
            profile.functions[function].is_inlined = true;
        }
    }
}
