//! The ways by which one call instruction can have reached a function through tail calls.
//!
//! A function that ends in a jump leaves its return address to its callee. So every function that was counted with that
//! return address was entered by the call itself or by such a jump, and one that was not counted there did not run.

use indexmap::{IndexMap, IndexSet};
use itertools::Itertools;
use rustc_hash::FxBuildHasher;

use super::exits::{CodeReader, Node};
use crate::arch::Target;
use crate::model::capture::Code;
use crate::support::Address;

/// With more functions than this to choose from, the rest of the way is a gap.
const MAX_NODES: usize = 256;

/// How often each function was entered with one return address.
pub(super) type Counts = IndexMap<Node, u64, FxBuildHasher>;
type Nodes = IndexSet<Node, FxBuildHasher>;

/// A call instruction, or all those within the bytes to which a return address was rounded.
pub(super) struct Site {
    returns_to: Code,
    pub targets: Vec<Node>,
    /// The ends of what reads as a call through a pointer.
    pointer_calls: Vec<Address>,
}

/// A function that was on the way.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Hop {
    /// With the end of the jump by which it left, if only one is possible.
    Through(Node, Option<Address>),
    Gap,
}

#[derive(Clone, Copy)]
struct Edge {
    /// `None` for the call itself.
    from: Option<Node>,
    to: Node,
    jump: Option<Address>,
    /// Whether other functions may have been between its ends.
    is_vague: bool,
}

pub(super) struct Routes<'c, 'r, 'p, 'a> {
    reader: &'c CodeReader<'r, 'p, 'a>,
    counts: &'c Counts,
    edges: Vec<Edge>,
    nodes: Nodes,
}

impl Site {
    pub fn new(reader: &CodeReader, returns_to: Code) -> Self {
        let (module, mut targets, mut pointer_calls) = (returns_to.module, Vec::new(), Vec::new());
        for call in reader.placement(module).binary.calls_returning_to(returns_to.span()) {
            match call.target {
                Target::Slot(slot) if reader.import_in(module, slot).is_none() => pointer_calls.push(call.span.end),
                Target::Computed => pointer_calls.push(call.span.end),
                target => targets.extend(reader.destinations(module, target)),
            }
        }
        if returns_to.bytes == 1 && !targets.is_empty() {
            pointer_calls.clear();
        }
        Self { returns_to, targets, pointer_calls }
    }

    /// Whether it plainly made all these calls itself.
    pub fn explains(&self, reader: &CodeReader, counts: &Counts) -> bool {
        let jumps_to_another = |&node: &Node| reader.jumps_of(node).iter().any(|(_, to)| counts.contains_key(to));
        let is_direct = counts.keys().all(|node| self.targets.contains(node));
        let may_be_by_pointer = || self.targets.is_empty() && !self.pointer_calls.is_empty();
        let made_none = counts.values().all(|&count| count == 0);
        made_none || (is_direct || may_be_by_pointer()) && (counts.len() == 1 || !counts.keys().any(jumps_to_another))
    }

    /// In a window of several bytes, the middle of another instruction can read as such a call.
    fn calls_through_a_pointer(&self, reader: &CodeReader) -> bool {
        let is_an_instruction = |&end: &Address| {
            let caller = reader.node_at(Code::at(self.returns_to.module, end - 1));
            caller.is_some_and(|node| reader.exits_of(node).pointer_calls.as_ref().is_none_or(|it| it.contains(&end)))
        };
        self.pointer_calls.iter().any(|end| self.returns_to.bytes == 1 || is_an_instruction(end))
    }
}

impl<'c, 'r, 'p, 'a> Routes<'c, 'r, 'p, 'a> {
    /// To each counted function, and to `goal`, which a stack shows beneath the site.
    pub fn new(reader: &'c CodeReader<'r, 'p, 'a>, site: &Site, counts: &'c Counts, goal: Option<Node>) -> Self {
        let mut routes = Self { reader, counts, edges: Vec::new(), nodes: Nodes::default() };
        let uncounted_goal = goal.filter(|goal| !counts.contains_key(goal));
        let mut first = site.targets.clone();
        if site.calls_through_a_pointer(reader) {
            first.extend(counts.keys());
            match uncounted_goal {
                Some(to) if counts.is_empty() && reader.has_no_pointer(to) => {
                    routes.edges.push(Edge { from: None, to, jump: None, is_vague: true });
                }
                goal => first.extend(goal),
            }
        }
        for to in first.into_iter().unique() {
            routes.follow(Edge { from: None, to, jump: None, is_vague: false }, goal);
        }
        routes.add_jumps_through_pointers(goal);
        if let Some(goal) = uncounted_goal {
            routes.add_vague_jumps(goal);
        }
        routes.drop_unused_edges();
        routes
    }

    /// Adds an edge, and the jumps beyond it.
    fn follow(&mut self, first: Edge, goal: Option<Node>) {
        let mut pending = vec![first];
        while let Some(edge) = pending.pop() {
            let is_known_to_have_run = self.counts.contains_key(&edge.to) || goal == Some(edge.to);
            let cannot_have_run =
                || self.reader.is_stub(edge.to) || (!self.counts.is_empty() && self.reader.counts_its_calls(edge.to));
            if !is_known_to_have_run && (self.nodes.len() >= MAX_NODES || cannot_have_run()) {
                continue;
            }
            self.edges.push(edge);
            if self.nodes.insert(edge.to) {
                for &(end, to) in self.reader.jumps_of(edge.to) {
                    pending.push(Edge { from: Some(edge.to), to, jump: Some(end), is_vague: false });
                }
            }
        }
    }

    /// A counted function that no plain jump leads to was reached through a pointer.
    fn add_jumps_through_pointers(&mut self, goal: Option<Node>) {
        let unreached: Vec<_> = self.counts.keys().filter(|node| !self.nodes.contains(*node)).copied().collect();
        if unreached.is_empty() {
            return;
        }
        let jumped_to: Nodes =
            unreached.iter().flat_map(|&node| self.reader.jumps_of(node)).map(|&(_, to)| to).collect();
        let open = self.open_exits(self.nodes.iter().chain(&unreached));
        for to in unreached.into_iter().filter(|node| !jumped_to.contains(node)) {
            for &(from, jump) in open.iter().filter(|&&(from, _)| from != to) {
                self.follow(Edge { from: Some(from), to, jump, is_vague: false }, goal);
            }
        }
    }

    /// Without counts, a jump through a pointer may have led to the goal by way of anything.
    fn add_vague_jumps(&mut self, goal: Node) {
        let leads_there = |node: &Node| self.edges.iter().any(|edge| edge.from == Some(*node) && edge.to == goal);
        let mut open = self.open_exits(self.nodes.iter().filter(|&node| *node != goal && !leads_there(node)));
        if self.nodes.len() >= MAX_NODES {
            open.extend(self.nodes.first().map(|&first| (first, None)));
        }
        for (from, jump) in open {
            self.edges.push(Edge { from: Some(from), to: goal, jump, is_vague: true });
        }
    }

    fn open_exits<'n>(&self, nodes: impl Iterator<Item = &'n Node>) -> Vec<(Node, Option<Address>)> {
        let with_exits = nodes.map(|&node| (node, self.reader.exits_of(node)));
        let open = with_exits.filter(|(_, exits)| !exits.open.is_empty());
        open.map(|(node, exits)| (node, exits.open.iter().copied().exactly_one().ok())).take(MAX_NODES).collect()
    }

    /// If functions that always jump on account for all of a count, no other way was taken.
    fn drop_unused_edges(&mut self) {
        for (&node, &count) in self.counts {
            let forwarders = self.forwarders_to(node);
            if !forwarders.is_empty() && forwarders.iter().map(|it| u128::from(it.1)).sum::<u128>() >= count.into() {
                self.edges.retain(|edge| edge.to != node || forwarders.iter().any(|it| Some(it.0) == edge.from));
            }
        }
    }

    fn sources_of(&self, node: Node) -> Vec<Option<Node>> {
        self.edges.iter().filter(|edge| edge.to == node).map(|edge| edge.from).unique().collect()
    }

    /// The counted functions that have no other way out than a jump to `node`, with their counts.
    fn forwarders_to(&self, node: Node) -> Vec<(Node, u64)> {
        let counted =
            self.sources_of(node).into_iter().flatten().filter_map(|from| Some((from, *self.counts.get(&from)?)));
        let always_jumps = |&(from, _): &(Node, u64)| {
            let exits = self.reader.exits_of(from);
            let ends_there = |&(end, _): &(Address, Node)| exits.jumps.contains(&(end, node));
            !exits.may_return && exits.open.is_empty() && exits.jumps.iter().all(ends_there)
        };
        counted.filter(always_jumps).collect()
    }

    fn hop(&self, from: Node, is_taken: impl Fn(&Edge) -> bool) -> Hop {
        let jumps = self.edges.iter().filter(|edge| edge.from == Some(from) && is_taken(edge)).map(|edge| edge.jump);
        Hop::Through(from, jumps.unique().exactly_one().ok().flatten())
    }

    /// What was between the call and `goal`, outermost first: the start and the end that all ways have in common.
    pub fn way_to(&self, goal: Node) -> Vec<Hop> {
        let mut leading = Nodes::from_iter([goal]);
        for index in 0.. {
            let Some(&node) = leading.get_index(index) else { break };
            leading.extend(self.sources_of(node).into_iter().flatten());
        }
        let onwards = |from: Option<Node>, passed: &Nodes| -> Vec<&Edge> {
            let is_onward =
                |edge: &&Edge| edge.from == from && leading.contains(&edge.to) && !passed.contains(&edge.to);
            self.edges.iter().filter(is_onward).collect()
        };
        let (mut way, mut passed, mut at) = (Vec::new(), Nodes::default(), None);
        loop {
            let edges = onwards(at, &passed);
            way.extend(at.map(|at| self.hop(at, |edge| leading.contains(&edge.to))));
            match edges.iter().map(|edge| (edge.to, edge.is_vague)).unique().exactly_one() {
                Ok((next, false)) if next == goal => return way,
                Ok((next, false)) => {
                    passed.insert(next);
                    at = Some(next);
                }
                _ if edges.is_empty() && at.is_none() => return way,
                _ => break,
            }
        }
        let (start, mut next) = (way.len(), goal);
        while let [Some(from)] = self.sources_of(next)[..]
            && !self.edges.iter().any(|edge| edge.to == next && edge.is_vague)
            && from != goal
            && passed.insert(from)
        {
            way.insert(start, self.hop(from, |edge| edge.to == next));
            next = from;
        }
        way.insert(start, Hop::Gap);
        way
    }

    /// Who made the counted calls of `node`, and how many each. `None` is the call itself.
    pub fn callers_of(&self, node: Node, mut count: u64) -> Vec<(Option<Hop>, u64)> {
        let hop_from = |from: Option<Node>| from.map(|from| self.hop(from, |edge| edge.to == node));
        let (mut sources, mut callers) = (self.sources_of(node), Vec::new());
        for (forwarder, forwarded) in self.forwarders_to(node) {
            if sources.len() > 1 && count > 0 {
                sources.retain(|&source| source != Some(forwarder));
                callers.push((hop_from(Some(forwarder)), forwarded.min(count)));
                count = count.saturating_sub(forwarded);
            }
        }
        match sources[..] {
            _ if count == 0 && !callers.is_empty() => {}
            [] => callers.push((None, count)),
            [only] => callers.push((hop_from(only), count)),
            _ => callers.push((Some(Hop::Gap), count)),
        }
        callers
    }
}
