//! Instructions and loops as JSON.

use schemars::JsonSchema;
use serde::Serialize;

use super::loops::{name_of, obstacles_in_words};
use crate::arch::instructions::Width;
use crate::load::{InlinedCall, NamedInstruction};
use crate::query::causes::Cause;
use crate::query::{Assembly, HotLoop, StackSource, Times, Total, Vectorisation};
use crate::report::figures;
use crate::report::keys::{FunctionKeys, TotalKeys};
use crate::report::sources::Sources;
use crate::support::Address;
use crate::support::text::lossy;

/// Instructions with their source lines and their costs, and the hot loops among them.
#[derive(Serialize, JsonSchema)]
pub struct AssemblyDocument {
    #[serde(flatten)]
    pub(super) total: TotalKeys,
    /// One for each symbol, so a function has one for each of its clones. The user's own code comes first, and the
    /// hottest first.
    pub(super) functions: Vec<BodyRow>,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct BodyRow {
    #[serde(flatten)]
    pub function: FunctionKeys,
    symbol: String,
    /// Of its entry. Every address is in hexadecimal, as the linker numbered it.
    address: String,
    /// In all its instructions, those of inlined functions included, in the metric's unit.
    self_value: f64,
    /// The same, or null if the metric is no time.
    self_seconds: Option<f64>,
    /// Those with 1% of the total or more in their own instructions and in the calls that these make.
    loops: Vec<LoopRow>,
    pub instructions: Vec<InstructionRow>,
}

#[derive(Serialize, JsonSchema)]
struct LoopRow {
    /// Of the instruction at which it is entered.
    address: String,
    file: Option<String>,
    line: Option<u32>,
    /// How many it has outside its inner loops. The own figures and the arithmetic are of those.
    instructions: usize,
    self_value: f64,
    /// One standard error of `self_value`.
    error_value: f64,
    percent: f64,
    /// With its inner loops and, if stacks were measured, the functions that it called.
    inclusive_percent: f64,
    /// Whether it shares a bin with other code, or its extent depends on where a computed jump leads.
    is_estimate: bool,
    arithmetic: Vectorisation,
    vector_instructions: usize,
    scalar_float_instructions: usize,
    /// The width of its widest vector arithmetic. Null if it has none, and for SVE, whose width is the processor's.
    vector_bits: Option<u32>,
    /// What those vectors hold, such as `double` or `int32`, if the instructions tell.
    vector_element: Option<String>,
    /// Sentences on why it has no vectors, or only narrow ones.
    obstacles: Vec<String>,
    /// The codes of the notes that name a cause in it.
    causes: Vec<&'static str>,
    /// If a run was counted: how often it was entered.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    entries: Option<u64>,
    /// Likewise, how often its body started. One iteration of an unrolled or vector loop does several of the source's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    iterations: Option<u64>,
    /// With those of its inner loops, but not of its calls.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    instructions_per_iteration: Option<f64>,
    /// With its inner loops and its calls, if other runs were timed and it has enough samples.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    seconds_per_iteration: Option<f64>,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct InstructionRow {
    address: String,
    bytes: u64,
    /// In the syntax of GNU's assembler.
    text: String,
    /// Where it jumps or calls to, if the instruction itself says so.
    target: Option<String>,
    /// The function there, unless this is a jump within the same one.
    target_name: Option<String>,
    file: Option<String>,
    line: Option<u32>,
    /// The text of that line, if the file was found.
    source: Option<String>,
    /// The inlined functions that it belongs to, from the innermost outwards.
    inlined: Vec<InlinedRow>,
    /// The place in `loops` of the innermost loop that it is in, if that one is hot.
    #[serde(rename = "loop")]
    hot_loop: Option<usize>,
    self_value: f64,
    self_seconds: Option<f64>,
    percent: f64,
    /// Whether it has an equal part of a bin in which other instructions start too.
    is_estimate: bool,
    /// In the functions that it called. It is null unless the stacks were measured.
    called_value: Option<f64>,
    /// If a run was counted: how often it ran.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    executions: Option<u64>,
}

#[derive(Serialize, JsonSchema)]
struct InlinedRow {
    name: String,
    call_file: Option<String>,
    call_line: Option<u32>,
}

fn hexadecimal(address: Address) -> String {
    format!("{address:#x}")
}

impl BodyRow {
    pub fn new(times: &Times, assembly: &Assembly, shown: &[usize], causes: &[Cause], sources: &mut Sources) -> Self {
        let (Times { profile, total, .. }, body) = (times, assembly.code.body);
        Self {
            function: FunctionKeys::new(profile, profile.owner(body)),
            symbol: lossy(&profile.bodies[body].symbol),
            address: hexadecimal(profile.bodies[body].address),
            self_value: total.value(assembly.own()),
            self_seconds: total.seconds(assembly.own()),
            loops: assembly.loops.iter().map(|hot| LoopRow::new(assembly, hot, causes, total)).collect(),
            instructions: shown.iter().map(|&index| InstructionRow::new(assembly, index, total, sources)).collect(),
        }
    }
}

impl LoopRow {
    fn new(assembly: &Assembly, hot: &HotLoop, causes: &[Cause], total: &Total) -> Self {
        let (line, arithmetic) = (assembly.line_of(hot), &hot.arithmetic);
        let causes = causes.iter().filter(|cause| cause.is_in(&assembly.code, &hot.shape.own_members));
        Self {
            address: hexadecimal(assembly.code.instructions[hot.shape.header].decoded.span.start),
            file: line.map(|at| lossy(&at.file)),
            line: line.map(|at| at.line),
            instructions: hot.shape.own_members.len(),
            self_value: total.value(hot.own),
            error_value: total.value(hot.error),
            percent: total.percent(hot.own),
            inclusive_percent: total.percent(hot.inclusive),
            is_estimate: hot.is_estimate,
            arithmetic: arithmetic.kind,
            vector_instructions: arithmetic.vector_instructions,
            scalar_float_instructions: arithmetic.scalar_float_instructions,
            vector_bits: if let Some(Width::Bits(bits)) = arithmetic.width { Some(bits) } else { None },
            vector_element: arithmetic.element.map(name_of),
            obstacles: obstacles_in_words(assembly, hot),
            causes: causes.map(Cause::code).collect(),
            entries: hot.counts.map(|counts| counts.entries),
            iterations: hot.counts.map(|counts| counts.iterations),
            instructions_per_iteration: hot.instructions_per_iteration(),
            seconds_per_iteration: hot.seconds_per_iteration(total),
        }
    }
}

impl InstructionRow {
    fn new(assembly: &Assembly, index: usize, total: &Total, sources: &mut Sources) -> Self {
        let (NamedInstruction { decoded, line, inlined, callee }, cost) =
            (&assembly.code.instructions[index], assembly.costs[index]);
        let inlined_row = |call: &InlinedCall| InlinedRow {
            name: call.name.full(),
            call_file: call.call_site.as_ref().map(|at| lossy(&at.file)),
            call_line: call.call_site.as_ref().map(|at| at.line),
        };
        Self {
            address: hexadecimal(decoded.span.start),
            bytes: decoded.span.end - decoded.span.start,
            text: decoded.text.clone(),
            target: decoded.target.map(hexadecimal),
            target_name: callee.as_ref().map(|(name, offset)| match offset {
                0 => name.full(),
                _ => figures::with_offset(&name.full(), *offset),
            }),
            file: line.as_ref().map(|at| lossy(&at.file)),
            line: line.as_ref().map(|at| at.line),
            source: line.as_ref().and_then(|at| sources.line(&at.file, at.line)),
            inlined: inlined.iter().map(inlined_row).collect(),
            hot_loop: assembly.loops.iter().position(|hot| hot.shape.own_members.binary_search(&index).is_ok()),
            self_value: total.value(cost.own),
            self_seconds: total.seconds(cost.own),
            percent: total.percent(cost.own),
            is_estimate: cost.is_estimate,
            called_value: (total.stacks != StackSource::Estimated).then(|| total.value(cost.called)),
            executions: cost.executions,
        }
    }
}
