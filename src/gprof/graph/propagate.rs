//! Shares each function's time among its callers, by their call counts.
//!
//! Sums run in gprof's order, last arc first, because rounding in the last bit decides how ties are sorted.

use super::{Graph, Time};
use crate::gprof::rows::{Attribution, RowId};
use crate::gprof::select::Filters;

impl Graph {
    /// Decides who is printed and what fraction of each node's time counts. Both pass from callers to callees.
    pub(super) fn pass_fractions_down(&mut self, attribution: &Attribution, filters: &Filters) {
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
        let arcs =
            members.iter().flat_map(|&member| self.arcs_to(member).iter().rev()).map(|&arc| attribution.arcs[arc]);
        arcs.filter(|arc| !self.is_internal(arc.caller, arc.callee)).fold(
            (false, 0.0),
            |(is_printed, fraction), arc| {
                let caller = &self.nodes[arc.caller];
                let share = if calls == 0 { 0.0 } else { caller.fraction * (arc.count as f64 / calls as f64) };
                (is_printed | caller.is_printed, fraction + share)
            },
        )
    }

    pub(super) fn pass_time_up(&mut self, attribution: &Attribution) {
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
