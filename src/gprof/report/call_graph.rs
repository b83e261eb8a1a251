//! The call graph, and its index of function names.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::io::{self, Write};

use super::explain;
use super::layout::Report;
use super::numbering::Entry;
use crate::gprof::graph::{CycleId, Node, Time};
use crate::gprof::rows::{ArcId, CallArc, Role, RowId};
use crate::support::parallel;

const RULE: &str = "-----------------------------------------------\n";
const TRADITIONAL_HEADER: &str = concat!(
    "                                  called/total       parents \n",
    "index  %time    self descendants  called+self    name    \tindex\n",
    "                                  called/total       children\n\n"
);
/// Writing an arc's two lines takes about as long as decoding this many bytes.
const BYTES_PER_ARC: usize = 500;
const COLUMNS: usize = 3;
const TRADITIONAL_NAME_WIDTH: usize = 19;

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Reach {
    Itself,
    SameCycle,
    Outside,
}

/// An arc, as one of its ends lists it. An entry's lines are all fetched before any is written, so that their cache
/// misses overlap.
struct Line<'r> {
    reach: Reach,
    carried: Time,
    count: u64,
    all_calls: u64,
    reference: &'r [u8],
}

impl Line<'_> {
    fn by_weight(&self, other: &Self) -> Ordering {
        (self.reach.cmp(&other.reach))
            .then(self.carried.total().total_cmp(&other.carried.total()))
            .then(self.count.cmp(&other.count))
    }
}

impl Report<'_, '_> {
    pub fn write_call_graph(&self, out: &mut impl Write) -> io::Result<()> {
        let (title, header) = match self.style.traditional {
            true => ("", TRADITIONAL_HEADER),
            false => ("\t\t\tCall graph\n\n", "index % time    self  children    called     name\n"),
        };
        out.write_all(title.as_bytes())?;
        self.write_granularity(out, self.graph.total, "no time propagated")?;
        out.write_all(header.as_bytes())?;
        let entries: Vec<_> = self.numbering.entries.iter().copied().filter(|&entry| self.has_entry(entry)).collect();
        parallel::write_each(out, &entries, self.attribution.arcs.len() * BYTES_PER_ARC, |out, &entry| {
            match entry {
                Entry::Cycle(id) => self.write_cycle(out, id)?,
                Entry::Row(id) => self.write_function(out, id)?,
            }
            let gap = if self.style.traditional { "\n" } else { "" };
            write!(out, "{gap}{RULE}{gap}")
        })?;
        out.write_all(if self.style.explain { explain::CALL_GRAPH.as_bytes() } else { b"" })
    }

    /// Under `-l`, only functions have entries: lines and cycles do not.
    fn has_entry(&self, entry: Entry) -> bool {
        let (node, is_function) = match entry {
            Entry::Cycle(id) => (&self.graph.cycles[id].node, false),
            Entry::Row(id) => (&self.graph.nodes[id], self.attribution.functions[id].role == Role::Function),
        };
        let is_idle = node.calls == 0 && node.recursive_calls == 0 && node.shown.total() == 0.0;
        node.is_printed && (self.style.show_unused || !is_idle) && (is_function || !self.style.by_line)
    }

    fn write_function(&self, out: &mut impl Write, id: RowId) -> io::Result<()> {
        let mut callers: Vec<_> = self.graph.arcs_to(id).iter().map(|&arc| self.line(arc, |it| it.caller)).collect();
        if callers.is_empty() {
            writeln!(out, "{:1$}<spontaneous>", "", 42 + self.children_width())?;
        }
        callers.sort_by(Line::by_weight);
        callers.iter().try_for_each(|line| self.write_line(out, line))?;

        let node = &self.graph.nodes[id];
        self.write_lead(out, self.numbering.of_function(id), node)?;
        match node.calls == 0 && node.recursive_calls == 0 {
            true => write!(out, "{:17}", "")?,
            false => write_calls(out, node, " ")?,
        }
        out.write_all(self.mention(id).reference())?;

        let mut callees: Vec<_> = self.graph.arcs_from(id).iter().map(|&arc| self.line(arc, |it| it.callee)).collect();
        callees.sort_by(|a, b| b.by_weight(a));
        callees.iter().try_for_each(|line| self.write_line(out, line))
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
            out.write_all(self.mention(member).reference())?;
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

    fn line(&self, id: ArcId, other_end: fn(CallArc) -> RowId) -> Line<'_> {
        let arc = self.attribution.arcs[id];
        Line {
            reach: match self.graph.is_internal(arc.caller, arc.callee) {
                true if arc.caller == arc.callee => Reach::Itself,
                true => Reach::SameCycle,
                false => Reach::Outside,
            },
            carried: self.graph.carried[id],
            count: arc.count,
            all_calls: self.graph.outer_node(arc.callee).calls,
            reference: self.mention(other_end(arc)).reference(),
        }
    }

    fn write_line(&self, out: &mut impl Write, line: &Line) -> io::Result<()> {
        if line.reach == Reach::Outside {
            out.write_all(&[b' '; 12])?;
            self.write_time(out, line.carried)?;
            write!(out, " {:7}/{:<7}     ", line.count, line.all_calls)?;
        } else {
            out.write_all(&[b' '; 32][..21 + self.children_width()])?;
            write!(out, " {:7}             ", line.count)?;
        }
        out.write_all(line.reference)
    }
}

fn write_calls(out: &mut impl Write, node: &Node, gap: &str) -> io::Result<()> {
    match node.recursive_calls {
        0 => write!(out, " {:7}        {gap}", node.calls),
        recursive => write!(out, " {:7}+{recursive:<7}{gap}", node.calls),
    }
}

impl Report<'_, '_> {
    pub fn write_index(&self, out: &mut impl Write) -> io::Result<()> {
        let is_indexed = |id: &RowId| {
            self.style.show_unused || self.graph.nodes[*id].calls > 0 || self.graph.nodes[*id].time.own != 0.0
        };
        let indexed = self.listed.iter().copied().filter(is_indexed);
        let mut named: Vec<_> = indexed.map(|id| (self.attribution.functions[id].name.bytes(), id)).collect();
        named.sort_unstable();
        let rows = named.into_iter().map(|(_, id)| Entry::Row(id));
        let entries: Vec<_> = rows.chain(self.graph.cycles.indices().map(Entry::Cycle)).collect();

        out.write_all(b"Index by function name\n\n")?;
        let rows = entries.len().div_ceil(COLUMNS);
        let column_width = self.style.width.saturating_sub(1) / COLUMNS;
        for row in 0..rows {
            // gprof's running column leaves out the blanks around each label.
            let mut column = 0;
            for (place, &entry) in entries[row..].iter().step_by(rows).enumerate() {
                let label = match entry {
                    Entry::Row(id) => self.label(id),
                    Entry::Cycle(id) if self.graph.cycles[id].node.is_printed => {
                        format!("[{}]", self.numbering.of_cycle(id))
                    }
                    Entry::Cycle(id) => format!("({})", self.numbering.of_cycle(id)),
                };
                let mut name = self.index_name(entry);
                if self.style.traditional {
                    write!(out, "{label:>6.6} ")?;
                    name.to_mut().resize(TRADITIONAL_NAME_WIDTH, b' ');
                } else {
                    let padding = (place * column_width + 5).saturating_sub(column + label.len());
                    write!(out, "{:padding$} {label} ", "")?;
                    column += padding + label.len() + name.len();
                }
                out.write_all(&name)?;
            }
            writeln!(out)?;
        }
        Ok(())
    }

    fn index_name(&self, entry: Entry) -> Cow<'_, [u8]> {
        match entry {
            Entry::Cycle(id) => format!("<cycle {}>", id.index() + 1).into_bytes().into(),
            Entry::Row(id) if self.style.traditional => self.attribution.functions[id].name.bytes().into(),
            Entry::Row(id) => {
                let (function, name) = (&self.attribution.functions[id], self.mention(id).placed_name());
                match function.location {
                    Some(at) if function.is_static && !self.style.by_line => {
                        [name, b" (", self.file_label(at.file), b")"].concat().into()
                    }
                    _ => name.into(),
                }
            }
        }
    }
}
