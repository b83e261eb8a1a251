//! The call graph: its cycles, and time passed from callees up to their callers.

use index_vec::IndexVec;

use crate::gprof::rows::{ArcId, Attribution, RowId};
use crate::gprof::select::Filters;
use crate::support::grouped::Grouped;
use crate::support::{Samples, graph, saturating_sum};

index_vec::define_index_type! {
    /// Reports number cycles from 1.
    pub struct CycleId = u32;
}

/// A function's own time and that of what it calls.
#[derive(Clone, Copy, Debug, Default)]
pub struct Time {
    pub own: Samples,
    pub children: Samples,
}

impl Time {
    pub fn total(self) -> Samples {
        self.own + self.children
    }
}

/// A function, or a cycle as a whole.
#[derive(Clone, Copy, Debug, Default)]
pub struct Node {
    /// From other nodes.
    pub calls: u64,
    /// From a function to itself, or between different members of a cycle.
    pub recursive_calls: u64,
    pub time: Time,
    /// `time` as far as `-n` and `-N` let it count.
    pub shown: Time,
    fraction: f64,
    pub cycle: Option<CycleId>,
    /// Whether `-q` and `-Q` let it be printed.
    pub is_printed: bool,
}

pub struct Cycle {
    pub node: Node,
    /// In the order of discovery.
    pub members: Vec<RowId>,
}

pub struct Graph {
    pub nodes: IndexVec<RowId, Node>,
    pub cycles: IndexVec<CycleId, Cycle>,
    /// The time that each arc passes up, as shown.
    pub carried: IndexVec<ArcId, Time>,
    /// Callees before their callers. A cycle's members stand together, by address.
    pub order: Vec<RowId>,
    /// The sum of the shown self times.
    pub total: Samples,
    incoming: Grouped<ArcId>,
    outgoing: Grouped<ArcId>,
}

impl Graph {
    pub fn new(attribution: &Attribution, filters: &Filters) -> Self {
        let Attribution { functions, arcs, .. } = attribution;
        let nodes =
            functions.iter().map(|it| Node { time: Time { own: it.samples, children: 0.0 }, ..Node::default() });
        let mut graph = Self {
            nodes: nodes.collect(),
            cycles: IndexVec::new(),
            carried: index_vec::index_vec![Time::default(); arcs.len()],
            order: Vec::with_capacity(functions.len()),
            total: 0.0,
            incoming: Grouped::new(functions.len(), arcs.iter_enumerated().map(|(id, arc)| (arc.callee.index(), id))),
            outgoing: Grouped::new(functions.len(), arcs.iter_enumerated().map(|(id, arc)| (arc.caller.index(), id))),
        };
        graph.find_components(attribution);
        for arc in arcs {
            let is_internal = graph.share_a_cycle(arc.caller, arc.callee);
            let callee = &mut graph.nodes[arc.callee];
            callee.count(arc.count, arc.caller == arc.callee);
            if let Some(cycle) = callee.cycle
                && arc.caller != arc.callee
            {
                graph.cycles[cycle].node.count(arc.count, is_internal);
            }
        }
        graph.pass_fractions_down(attribution, filters);
        graph.pass_time_up(attribution);
        graph
    }

    /// The order of the search decides ties in the report.
    fn find_components(&mut self, attribution: &Attribution) {
        let arcs = attribution.arcs.iter().map(|arc| (arc.caller.raw(), arc.callee.raw()));
        graph::Graph::new(self.nodes.len(), arcs).each_component(|members| {
            let start = self.order.len();
            self.order.extend(members.iter().map(|&member| RowId::from_raw(member)));
            if members.len() > 1 {
                self.cycles.push(Cycle { node: Node::default(), members: self.order[start..].into() });
                self.order[start..].sort_unstable();
            }
        });
        self.cycles.sort_by_key(|cycle| cycle.members[0]);
        for (id, cycle) in self.cycles.iter_enumerated() {
            for &member in &cycle.members {
                self.nodes[member].cycle = Some(id);
            }
        }
    }

    /// In the order of their first record.
    pub fn arcs_to(&self, callee: RowId) -> &[ArcId] {
        self.incoming.get(callee.index())
    }

    pub fn arcs_from(&self, caller: RowId) -> &[ArcId] {
        self.outgoing.get(caller.index())
    }

    pub fn share_a_cycle(&self, a: RowId, b: RowId) -> bool {
        !self.cycles.is_empty() && self.nodes[a].cycle.is_some() && self.nodes[a].cycle == self.nodes[b].cycle
    }

    /// Whether a call stays within one node, and so passes no time up.
    pub fn is_internal(&self, caller: RowId, callee: RowId) -> bool {
        caller == callee || self.share_a_cycle(caller, callee)
    }

    /// The node that callers see: the function's cycle if it has one.
    pub fn outer_node(&self, function: RowId) -> &Node {
        self.nodes[function].cycle.map_or(&self.nodes[function], |cycle| &self.cycles[cycle].node)
    }

    /// Whether the profile mentions the function at all.
    pub fn is_active(&self, function: RowId) -> bool {
        self.nodes[function].time.own > 0.0
            || !self.arcs_to(function).is_empty()
            || !self.arcs_from(function).is_empty()
    }
}

/// Shares each function's time among its callers, by their call counts.
///
/// Sums run in gprof's order, last arc first, because rounding in the last bit decides how ties are sorted.
impl Graph {
    /// Decides who is printed and what fraction of each node's time counts. Both pass from callers to callees.
    fn pass_fractions_down(&mut self, attribution: &Attribution, filters: &Filters) {
        let mut current_cycle = None;
        for place in (0..self.order.len()).rev() {
            let function = self.order[place];
            let (is_printed, fraction) = match self.nodes[function].cycle {
                None => self.inherited(attribution, &[function]),
                Some(id) => {
                    if current_cycle.replace(id) != Some(id) {
                        let inherited = self.inherited(attribution, &self.cycles[id].members);
                        (self.cycles[id].node.is_printed, self.cycles[id].node.fraction) = inherited;
                    }
                    (self.cycles[id].node.is_printed, self.cycles[id].node.fraction)
                }
            };
            let node = &mut self.nodes[function];
            node.is_printed =
                if is_printed { !filters.graph.rejects(function) } else { filters.graph.admits(function) };
            node.fraction = match fraction == 0.0 {
                true => f64::from(filters.time.admits(function)),
                false if filters.time.rejects(function) => 0.0,
                false => fraction,
            };
            node.shown.own = node.time.own * node.fraction;
            self.total += node.shown.own;
        }
        for cycle in &mut self.cycles {
            let counted =
                cycle.members.iter().map(|&member| &self.nodes[member]).filter(|member| member.fraction != 0.0);
            cycle.node.time.own = counted.fold(0.0, |sum, member| sum + member.time.own);
            cycle.node.shown.own = cycle.node.fraction * cycle.node.time.own;
        }
    }

    fn inherited(&self, attribution: &Attribution, members: &[RowId]) -> (bool, f64) {
        let calls = self.outer_node(members[0]).calls;
        let (mut is_printed, mut fraction) = (false, 0.0);
        for &id in members.iter().flat_map(|&member| self.arcs_to(member).iter().rev()) {
            let arc = attribution.arcs[id];
            if !self.is_internal(arc.caller, arc.callee) {
                let caller = &self.nodes[arc.caller];
                is_printed |= caller.is_printed;
                fraction += if calls == 0 { 0.0 } else { caller.fraction * (arc.count as f64 / calls as f64) };
            }
        }
        (is_printed, fraction)
    }

    fn pass_time_up(&mut self, attribution: &Attribution) {
        for &caller in &self.order {
            let fraction = self.nodes[caller].fraction;
            if fraction == 0.0 {
                continue;
            }
            for &id in self.outgoing.get(caller.index()).iter().rev() {
                let arc = attribution.arcs[id];
                if arc.count == 0 || self.is_internal(caller, arc.callee) || self.nodes[arc.callee].fraction == 0.0 {
                    continue;
                }
                let callee = self.outer_node(arc.callee);
                let ratio = arc.count as f64 / callee.calls as f64;
                let carried = Time { own: callee.time.own * ratio, children: callee.time.children * ratio };
                self.carried[id] = Time { own: carried.own * fraction, children: carried.children * fraction };
                let node = &mut self.nodes[caller];
                let cycle = node.cycle.map(|cycle| &mut self.cycles[cycle].node);
                for node in std::iter::once(node).chain(cycle) {
                    node.time.children += carried.total();
                    node.shown.children += fraction * carried.total();
                }
            }
        }
    }
}

impl Node {
    fn count(&mut self, calls: u64, is_recursive: bool) {
        let counter = if is_recursive { &mut self.recursive_calls } else { &mut self.calls };
        *counter = saturating_sum([*counter, calls]);
    }
}
