//! The call graph for Graphviz.

use std::io::{self, Write};

use rustc_hash::{FxHashMap, FxHashSet};

use super::Export;
use crate::model::profile::FunctionId;
use crate::query::{self, Flow, Link};
use crate::report::figures;

/// Graphviz takes minutes over graphs much larger than this.
const MAX_NODES: usize = 400;
/// In a larger graph, the calls that only close a cycle would hide the others.
const FEW_NODES: usize = 30;
/// Graphviz refuses a string of over 16 KB.
const MAX_NAME_CHARACTERS: usize = 1000;
const LABEL_WIDTH: usize = 36;

/// Graphviz reads backslash escapes and HTML entities in labels.
fn quoted(lines: &[String]) -> String {
    let escaped: Vec<_> =
        lines.iter().map(|line| line.replace('\\', r"\\").replace('"', "\\\"").replace('&', "&amp;")).collect();
    format!("\"{}\"", escaped.join(r"\n"))
}

/// From pale yellow to red, as hue, saturation and value.
fn heat(percent: f64) -> String {
    let warmth = (percent / 100.0).sqrt();
    format!("\"{:.3} {:.3} 1.000\"", 0.15 * (1.0 - warmth), 0.05 + 0.65 * warmth)
}

impl Export<'_> {
    pub(super) fn write_dot(&self, out: &mut dyn Write) -> io::Result<()> {
        let thresholds = &self.thresholds;
        let inclusive = |id: &FunctionId| self.times.inclusive[*id].samples;
        let mut shown = self.functions.clone();
        shown.retain(|id| self.is_large(inclusive(id), thresholds.node));
        shown.sort_by(|a, b| inclusive(b).total_cmp(&inclusive(a)));
        shown.truncate(if thresholds.node > 0.0 { MAX_NODES } else { usize::MAX });

        let (title, headline) = (self.title(), figures::headline(&self.times.total));
        let legend = quoted(&[
            format!("{title}: {headline} {} of {} functions are shown.", shown.len(), self.functions.len()),
            "Colour is self time. Dashed is inlined. A double border marks a cycle.".into(),
            self.caveat().into(),
        ]);
        writeln!(out, "digraph profile {{")?;
        writeln!(out, "  graph [label={legend}, labelloc=t, fontname=Helvetica, ranksep=0.3, nodesep=0.2];")?;
        writeln!(out, "  node [shape=box, fontname=Helvetica, fontsize=11];")?;
        writeln!(out, "  edge [fontname=Helvetica, fontsize=10, color=gray35];")?;
        let cycles = query::cycles(&self.times.view);
        for &id in &shown {
            self.write_node(out, id, cycles.get(&id).copied())?;
        }
        for (link, flow) in self.edges_among(&shown.into_iter().collect(), &cycles, thresholds.edge) {
            self.write_edge(out, link, flow)?;
        }
        writeln!(out, "}}")
    }

    fn is_large(&self, samples: f64, threshold: f64) -> bool {
        self.times.total.percent(samples) >= threshold || self.times.total.samples == 0.0
    }

    fn write_node(&self, out: &mut dyn Write, id: FunctionId, cycle: Option<usize>) -> io::Result<()> {
        let (total, calls) = (&self.times.total, self.times.calls[id]);
        let (own, inclusive) = (total.percent(self.times.own[id]), self.times.inclusive[id]);
        let mut label = wrap(&self.labels[id]);
        label.push(format!("{} self, {} in all", figures::percent(own), figures::inclusive_percent(inclusive, total)));
        label.extend(calls.count().map(|_| format!("calls: {}", figures::calls(calls))));
        label.extend(cycle.map(|cycle| format!("cycle {cycle}")));
        let style = if self.times.profile.functions[id].has_body { "filled,rounded" } else { "filled,rounded,dashed" };
        let (label, colour, borders) = (quoted(&label), heat(own), 1 + usize::from(cycle.is_some()));
        writeln!(
            out,
            "  f{} [label={label}, fillcolor={colour}, style=\"{style}\", peripheries={borders}];",
            id.index()
        )
    }

    /// Each node keeps its heaviest caller. Calls that close a small cycle carry no time, and show its shape.
    fn edges_among(
        &self,
        shown: &FxHashSet<FunctionId>,
        cycles: &FxHashMap<FunctionId, usize>,
        threshold: f64,
    ) -> Vec<(&Link<'_>, &Flow)> {
        let is_shown = |(link, _): &(&Link, &Flow)| shown.contains(&link.caller) && shown.contains(&link.callee);
        let mut edges: Vec<_> = self.links.flows.iter().filter(is_shown).collect();
        edges.sort_by(|(_, a), (_, b)| b.time.samples.total_cmp(&a.time.samples));
        let mut reached = FxHashSet::default();
        edges.retain(|(link, flow)| {
            let share_a_cycle = cycles.get(&link.caller).is_some_and(|cycle| cycles.get(&link.callee) == Some(cycle));
            let closes_a_cycle = link.caller == link.callee || (shown.len() < FEW_NODES && share_a_cycle);
            reached.insert(link.callee)
                || self.is_large(flow.time.samples, threshold)
                || (closes_a_cycle && !link.is_inlined)
        });
        edges
    }

    fn write_edge(&self, out: &mut dyn Write, link: &Link, flow: &Flow) -> io::Result<()> {
        let share = self.times.total.percent(flow.time.samples);
        let mut label = Vec::new();
        if share > 0.0 {
            label.push(format!(" {}", figures::inclusive_percent(flow.time, &self.times.total)));
        }
        if flow.calls > 0 {
            label.push(format!(" {}×", figures::count(flow.calls)));
        }
        let (label, style, width) =
            (quoted(&label), if link.is_inlined { "dashed" } else { "solid" }, 0.8 + share / 25.0);
        let (caller, callee) = (link.caller.index(), link.callee.index());
        writeln!(out, "  f{caller} -> f{callee} [label={label}, style={style}, penwidth={width:.2}];")
    }
}

/// Breaks a long name after its `::`s, and cuts a huge one.
fn wrap(name: &str) -> Vec<String> {
    if let Some((cut, _)) = name.char_indices().nth(MAX_NAME_CHARACTERS) {
        return [wrap(&name[..cut]), vec!["…".into()]].concat();
    }
    let mut lines: Vec<String> = Vec::new();
    for part in name.split_inclusive("::") {
        match lines.last_mut().filter(|line| line.len() + part.len() <= LABEL_WIDTH) {
            Some(line) => line.push_str(part),
            None => lines.push(part.into()),
        }
    }
    lines
}
