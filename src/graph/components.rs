//! Finds cycles. The order of the search decides ties in the report, so it is gprof's and not a library's.

use super::{Cycle, Graph, Node};
use crate::attribute::{Attribution, RowId};

const UNSEEN: u32 = u32::MAX;
const FINISHED: u32 = u32::MAX - 1;

impl Graph {
    /// The path-based algorithm for strongly connected components, with explicit stacks. Fills `order` and `cycles`.
    pub(super) fn find_components(&mut self, attribution: &Attribution) {
        let mut places = index_vec::index_vec![UNSEEN; self.nodes.len()];
        let mut unfinished: Vec<RowId> = Vec::new();
        let mut component_starts: Vec<u32> = Vec::new();
        // The current chain of calls, with how many arcs each function has left to follow.
        let mut path: Vec<(RowId, usize)> = Vec::new();
        for root in self.nodes.indices() {
            let mut next = Some(root);
            loop {
                if let Some(function) = next.take() {
                    if places[function] == UNSEEN {
                        places[function] = unfinished.len() as u32;
                        component_starts.push(places[function]);
                        unfinished.push(function);
                        path.push((function, self.arcs_from(function).len()));
                    }
                    while component_starts.pop_if(|start| *start > places[function]).is_some() {}
                }
                let Some((function, arcs_left)) = path.last_mut() else { break };
                if *arcs_left > 0 {
                    *arcs_left -= 1;
                    next = Some(attribution.arcs[self.arcs_from(*function)[*arcs_left]].callee);
                    continue;
                }
                if let Some(start) = component_starts.pop_if(|start| *start == places[*function]) {
                    self.add_component(&unfinished[start as usize..]);
                    unfinished.drain(start as usize..).for_each(|member| places[member] = FINISHED);
                }
                path.pop();
            }
        }
        self.cycles.sort_by_key(|cycle| cycle.members[0]);
        for (id, cycle) in self.cycles.iter_enumerated() {
            cycle.members.iter().for_each(|&member| self.nodes[member].cycle = Some(id));
        }
    }

    fn add_component(&mut self, members: &[RowId]) {
        let start = self.order.len();
        self.order.extend(members);
        if members.len() > 1 {
            self.order[start..].sort_unstable();
            self.cycles.push(Cycle { node: Node::default(), members: members.into() });
        }
    }
}
