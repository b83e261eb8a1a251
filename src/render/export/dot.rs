//! The call graph for Graphviz.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};

use super::{ESTIMATE_CAVEAT, Export};
use crate::render::figures;
use crate::source::SourceId;

/// Graphviz takes minutes over graphs much larger than this.
const MAX_NODES: usize = 400;
const LABEL_WIDTH: usize = 36;

/// In percent of the total.
#[derive(Clone, Copy)]
pub struct Thresholds {
    pub node: f64,
    pub edge: f64,
}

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

impl Export<'_, '_> {
    pub fn write_dot(&self, out: &mut dyn Write, thresholds: Thresholds) -> io::Result<()> {
        let percent = |samples: u64| self.analysis.percent(samples as f64);
        let is_large = |samples: u64, threshold: f64| percent(samples) >= threshold || self.total() == 0;
        let mut shown: Vec<_> =
            self.nodes.iter().filter(|(_, node)| is_large(node.inclusive, thresholds.node)).collect();
        shown.sort_by_key(|(_, node)| std::cmp::Reverse(node.inclusive));
        shown.truncate(if thresholds.node > 0.0 { MAX_NODES } else { usize::MAX });
        let legend = [
            format!(
                "{}: {} {} of {} functions are shown.",
                self.title(),
                self.analysis.headline(),
                shown.len(),
                self.nodes.len()
            ),
            "Colour is self time. Dashed is inlined. A double border marks a cycle.".into(),
            ESTIMATE_CAVEAT.into(),
        ];
        writeln!(
            out,
            "digraph profile {{\n  graph [label={}, labelloc=t, fontname=Helvetica, ranksep=0.3, nodesep=0.2];",
            quoted(&legend)
        )?;
        writeln!(
            out,
            "  node [shape=box, fontname=Helvetica, fontsize=11];\n  edge [fontname=Helvetica, fontsize=10, color=gray35];"
        )?;
        let cycles = self.cycles();
        for &(&id, node) in &shown {
            let function = &self.analysis.source.functions[id];
            let mut label = wrap(&node.label);
            label.push(format!(
                "{} self, {} in all",
                figures::percent(percent(node.own)),
                figures::percent(percent(node.inclusive))
            ));
            label.extend(function.calls().count().map(|_| format!("calls: {}", figures::calls(function.calls()))));
            label.extend(cycles.get(&id).map(|cycle| format!("cycle {cycle}")));
            let style = if function.has_body { "filled,rounded" } else { "filled,rounded,dashed" };
            let borders = 1 + usize::from(cycles.contains_key(&id));
            writeln!(
                out,
                "  f{} [label={}, fillcolor={}, style=\"{style}\", peripheries={borders}];",
                id.index(),
                quoted(&label),
                heat(percent(node.own))
            )?;
        }
        let shown: BTreeSet<_> = shown.into_iter().map(|(&id, _)| id).collect();
        let mut edges = self.merged_edges();
        edges.retain(|link, _| shown.contains(&link.caller) && shown.contains(&link.callee));
        edges.sort_by(|_, a, _, b| b.samples.cmp(&a.samples));
        let mut reached = BTreeSet::new();
        for (link, flow) in edges {
            // Each node keeps its heaviest caller. Calls that close a small cycle carry no time, and show its shape.
            let closes_a_cycle = link.caller == link.callee
                || (shown.len() < 30
                    && cycles.get(&link.caller).is_some_and(|cycle| cycles.get(&link.callee) == Some(cycle)));
            if reached.insert(link.callee)
                || is_large(flow.samples, thresholds.edge)
                || (closes_a_cycle && !link.is_inlined)
            {
                let label = [
                    (flow.samples > 0).then(|| figures::percent(percent(flow.samples))),
                    (flow.calls > 0).then(|| format!("{}×", figures::count(flow.calls))),
                ];
                let label = quoted(&label.into_iter().flatten().map(|line| format!(" {line}")).collect::<Vec<_>>());
                let (style, width) =
                    (if link.is_inlined { "dashed" } else { "solid" }, 0.8 + percent(flow.samples) / 25.0);
                writeln!(
                    out,
                    "  f{} -> f{} [label={label}, style={style}, penwidth={width:.2}];",
                    link.caller.index(),
                    link.callee.index()
                )?;
            }
        }
        writeln!(out, "}}")
    }

    /// The number of the cycle that a function's body is in.
    fn cycles(&self) -> BTreeMap<SourceId, usize> {
        let bodies = self.analysis.source.frames.iter().filter(|frame| frame.parent.is_none());
        bodies
            .filter_map(|body| Some((body.function, self.analysis.graph.nodes[body.physical].cycle?.index() + 1)))
            .collect()
    }
}

/// Breaks a long name after its `::`s.
fn wrap(name: &str) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for part in name.split_inclusive("::") {
        match lines.last_mut().filter(|line| line.len() + part.len() <= LABEL_WIDTH) {
            Some(line) => line.push_str(part),
            None => lines.push(part.into()),
        }
    }
    lines
}
