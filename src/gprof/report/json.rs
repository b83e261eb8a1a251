//! gprof's report as a JSON document.

use schemars::JsonSchema;
use serde::Serialize;

use super::layout::Report;
use crate::gprof::rows::Role;
use crate::report::inlines::InlinedFunction;
use crate::support::text::lossy;

/// The flat profile and the call graph.
#[derive(Serialize, JsonSchema)]
pub struct ReportDocument {
    /// `gprof` or `exact`.
    attribution: &'static str,
    /// Samples per second. Where the profile gives none, this is null and all seconds are samples.
    sample_rate: Option<u32>,
    total_seconds: f64,
    /// In the flat profile's order.
    functions: Vec<FunctionRow>,
    arcs: Vec<ArcRow>,
    cycles: Vec<CycleRow>,
    /// The inlined functions that hold samples.
    inlined: Vec<InlinedFunction>,
}

#[derive(Serialize, JsonSchema)]
struct FunctionRow {
    /// Its number in the call graph.
    id: u32,
    name: String,
    symbol: String,
    address: Option<String>,
    file: Option<String>,
    line: Option<u32>,
    self_seconds: f64,
    /// Estimated from call counts.
    children_seconds: f64,
    /// From other functions; null if none were recorded.
    calls: Option<u64>,
    recursive_calls: u64,
    /// The `number` of its cycle.
    cycle: Option<usize>,
    /// Whether symspecs leave it in the flat profile.
    in_flat_profile: bool,
    /// Whether symspecs leave its entry in the call graph.
    in_call_graph: bool,
    /// Basic-block counts, under `-l`.
    blocks: Vec<BlockRow>,
}

#[derive(Serialize, JsonSchema)]
struct BlockRow {
    address: String,
    count: u64,
}

#[derive(Serialize, JsonSchema)]
struct ArcRow {
    caller: u32,
    callee: u32,
    calls: u64,
    /// The part of the callee's self time that falls to this caller.
    self_seconds: f64,
    children_seconds: f64,
}

#[derive(Serialize, JsonSchema)]
struct CycleRow {
    /// Its number in the call graph.
    id: u32,
    /// The N of `<cycle N>`.
    number: usize,
    members: Vec<u32>,
    self_seconds: f64,
    children_seconds: f64,
    /// From outside.
    calls: u64,
    /// Between different members.
    recursive_calls: u64,
}

impl Report<'_, '_> {
    pub fn document(&self, attribution: &'static str, inlined: Vec<InlinedFunction>) -> ReportDocument {
        let number = |function| self.numbering.of_function(function);
        let functions = self.by_self_time().into_iter().map(|id| {
            let (function, node) = (&self.attribution.functions[id], &self.graph.nodes[id]);
            let has_callers = self.graph.arcs_to(id).iter().any(|&arc| self.attribution.arcs[arc].caller != id);
            let blocks = self.attribution.blocks_of(id).iter();
            FunctionRow {
                id: number(id),
                name: lossy(self.mention(id).name()),
                symbol: lossy(function.name.bytes()),
                address: (function.role != Role::Remainder).then(|| format!("{:#x}", function.address)),
                file: function.location.map(|at| lossy(at.file)),
                line: function.location.map(|at| at.line),
                self_seconds: self.seconds(node.time.own),
                children_seconds: self.seconds(node.shown.children),
                calls: has_callers.then_some(node.calls),
                recursive_calls: node.recursive_calls,
                cycle: node.cycle.map(|cycle| cycle.index() + 1),
                in_flat_profile: self.filters.flat.admits(id),
                in_call_graph: node.is_printed,
                blocks: blocks.map(|it| BlockRow { address: format!("{:#x}", it.address), count: it.count }).collect(),
            }
        });
        let arcs = self.attribution.arcs.iter().zip(&self.graph.carried).map(|(arc, carried)| ArcRow {
            caller: number(arc.caller),
            callee: number(arc.callee),
            calls: arc.count,
            self_seconds: self.seconds(carried.own),
            children_seconds: self.seconds(carried.children),
        });
        let cycles = self.graph.cycles.iter_enumerated().map(|(id, cycle)| CycleRow {
            id: self.numbering.of_cycle(id),
            number: id.index() + 1,
            members: cycle.members.iter().copied().map(number).collect(),
            self_seconds: self.seconds(cycle.node.shown.own),
            children_seconds: self.seconds(cycle.node.shown.children),
            calls: cycle.node.calls,
            recursive_calls: cycle.node.recursive_calls,
        });
        ReportDocument {
            attribution,
            sample_rate: Some(self.sampling.unit.rate).filter(|&rate| rate != 0),
            total_seconds: self.seconds(self.attribution.total.max(0.0)),
            functions: functions.collect(),
            arcs: arcs.collect(),
            cycles: cycles.collect(),
            inlined,
        }
    }
}
