//! The call graph.

use std::cmp::Ordering;
use std::io::{self, Write};

use super::numbering::Entry;
use super::{Report, explain};
use crate::attribute::{ArcId, FunctionId, Role};
use crate::graph::{CycleId, Node, Time};

const RULE: &str = "-----------------------------------------------\n";
const TRADITIONAL_HEADER: &str = concat!(
    "                                  called/total       parents \n",
    "index  %time    self descendants  called+self    name    \tindex\n",
    "                                  called/total       children\n\n"
);

impl Report<'_, '_> {
    pub fn write_call_graph(&self, out: &mut impl Write) -> io::Result<()> {
        let (title, header) = match self.style.traditional {
            true => ("", TRADITIONAL_HEADER),
            false => ("\t\t\tCall graph\n\n", "index % time    self  children    called     name\n"),
        };
        out.write_all(title.as_bytes())?;
        self.write_granularity(out, self.graph.total, "no time propagated")?;
        out.write_all(header.as_bytes())?;
        for &entry in self.numbering.entries.iter().filter(|&&entry| self.has_entry(entry)) {
            match entry {
                Entry::Cycle(id) => self.write_cycle(out, id)?,
                Entry::Function(id) => self.write_function(out, id)?,
            }
            let gap = if self.style.traditional { "\n" } else { "" };
            write!(out, "{gap}{RULE}{gap}")?;
        }
        out.write_all(if self.style.explain { explain::CALL_GRAPH.as_bytes() } else { b"" })
    }

    /// Under `-l`, only functions have entries: lines and cycles do not.
    fn has_entry(&self, entry: Entry) -> bool {
        let (node, is_function) = match entry {
            Entry::Cycle(id) => (&self.graph.cycles[id].node, false),
            Entry::Function(id) => (&self.graph.nodes[id], self.attribution.functions[id].role == Role::Function),
        };
        let is_idle = node.calls == 0 && node.recursive_calls == 0 && node.shown.total() == 0.0;
        node.is_printed && (self.style.show_unused || !is_idle) && (is_function || !self.style.by_line)
    }

    fn write_function(&self, out: &mut impl Write, id: FunctionId) -> io::Result<()> {
        let mut arcs = self.graph.arcs_to(id).to_vec();
        if arcs.is_empty() {
            writeln!(out, "{:1$}<spontaneous>", "", 42 + self.children_width())?;
        }
        arcs.sort_by(|&a, &b| self.by_weight(a, b));
        arcs.iter().try_for_each(|&arc| self.write_arc(out, arc, self.attribution.arcs[arc].caller))?;

        let node = &self.graph.nodes[id];
        self.write_lead(out, self.numbering.of_function(id), node)?;
        match node.calls == 0 && node.recursive_calls == 0 {
            true => write!(out, "{:17}", "")?,
            false => write_calls(out, node, " ")?,
        }
        self.write_reference(out, id)?;

        let mut arcs = self.graph.arcs_from(id).to_vec();
        arcs.sort_by(|&a, &b| self.by_weight(b, a));
        arcs.iter().try_for_each(|&arc| self.write_arc(out, arc, self.attribution.arcs[arc].callee))
    }

    fn write_cycle(&self, out: &mut impl Write, id: CycleId) -> io::Result<()> {
        let (cycle, number) = (&self.graph.cycles[id], self.numbering.of_cycle(id));
        self.write_lead(out, number, &cycle.node)?;
        write_calls(out, &cycle.node, " ")?;
        writeln!(out, "<cycle {} as a whole> [{number}]", id.index() + 1)?;
        let mut members: Vec<_> = cycle.members.iter().map(|&member| (member, &self.graph.nodes[member])).collect();
        let all_calls = |node: &Node| node.calls.saturating_add(node.recursive_calls);
        members.sort_by(|(_, a), (_, b)| {
            b.shown.total().total_cmp(&a.shown.total()).then(all_calls(b).cmp(&all_calls(a)))
        });
        for (member, node) in members {
            out.write_all(&[b' '; 12])?;
            self.write_time(out, node.shown)?;
            write_calls(out, node, "     ")?;
            self.write_reference(out, member)?;
        }
        Ok(())
    }

    fn write_lead(&self, out: &mut impl Write, number: u32, node: &Node) -> io::Result<()> {
        let total = if self.graph.total > 0.0 { self.graph.total } else { 1.0 };
        write!(out, "{:6.6} {:5.1}", format!("[{number}]"), 100.0 * node.shown.total() / total)?;
        self.write_time(out, node.shown)
    }

    fn children_width(&self) -> usize {
        if self.style.traditional { 11 } else { 7 }
    }

    fn write_time(&self, out: &mut impl Write, time: Time) -> io::Result<()> {
        write!(out, " {:7.2} {:2$.2}", self.seconds(time.own), self.seconds(time.children), self.children_width())
    }

    fn write_arc(&self, out: &mut impl Write, id: ArcId, other: FunctionId) -> io::Result<()> {
        let arc = self.attribution.arcs[id];
        if self.graph.is_internal(arc.caller, arc.callee) {
            out.write_all(&[b' '; 32][..21 + self.children_width()])?;
            write!(out, " {:7}             ", arc.count)?;
        } else {
            out.write_all(&[b' '; 12])?;
            self.write_time(out, self.graph.carried[id])?;
            write!(out, " {:7}/{:<7}     ", arc.count, self.graph.outer_node(arc.callee).calls)?;
        }
        self.write_reference(out, other)
    }

    /// Lowest the call to itself, then calls within the cycle by count, then the others by time and count.
    fn by_weight(&self, a: ArcId, b: ArcId) -> Ordering {
        let weight = |id: ArcId| {
            let arc = self.attribution.arcs[id];
            (
                (arc.caller != arc.callee, !self.graph.is_internal(arc.caller, arc.callee)),
                self.graph.carried[id].total(),
                arc.count,
            )
        };
        let (a, b) = (weight(a), weight(b));
        a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)).then(a.2.cmp(&b.2))
    }
}

fn write_calls(out: &mut impl Write, node: &Node, gap: &str) -> io::Result<()> {
    match node.recursive_calls {
        0 => write!(out, " {:7}        {gap}", node.calls),
        recursive => write!(out, " {:7}+{recursive:<7}{gap}", node.calls),
    }
}
