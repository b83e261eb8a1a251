//! What keeps an innermost loop from using vectors, as far as its code and its compiler's flags show.

use crate::arch::instructions::{Control, Iteration, Operation, Width};
use crate::load::Disassembly;
use crate::model::compilation::{Compilation, Compiler};
use crate::model::profile::Name;

#[derive(Clone, Debug, PartialEq)]
pub enum Obstacle {
    /// With the function that it calls, if that is known.
    Call(Option<Name>),
    /// It walks along a linked list.
    PointerChase,
    /// Vectors would add its terms in another order.
    FloatSum,
    /// An iteration reads what the one before it stored.
    CarriedThroughMemory,
    /// The flags leave the vectorizer off, or let it take only the simplest loops.
    Flags,
    /// It has vectors, but the flags rule out those wider than SSE's.
    BaselineProcessor,
}

/// `members` are the places of the loop's instructions.
pub fn to_vectors(code: &Disassembly, members: &[usize]) -> Vec<Obstacle> {
    let call = members.iter().map(|&index| &code.instructions[index]).find(|it| it.decoded.control == Control::Call);
    if let Some(call) = call {
        return vec![Obstacle::Call(call.callee.as_ref().map(|(name, _)| name.clone()))];
    }
    if chases_a_pointer(code, members) {
        return vec![Obstacle::PointerChase];
    }
    let iteration = Iteration::new(members.iter().map(|&index| &code.instructions[index].decoded).collect());
    let may_reorder = code.compilation.last_flag(&["-ffast-math", "-Ofast", "-fassociative-math"]).is_some();
    let obstacles = [
        (Obstacle::FloatSum, !may_reorder && has_a_float_sum(code, members)),
        (Obstacle::CarriedThroughMemory, iteration.is_some_and(|it| reads_its_last_store(&it))),
        (Obstacle::Flags, restricts_the_vectorizer(&code.compilation)),
    ];
    obstacles.into_iter().filter(|(_, applies)| *applies).map(|(obstacle, _)| obstacle).collect()
}

pub fn to_wider_vectors(compilation: &Compilation, width: Option<Width>) -> Option<Obstacle> {
    let is_baseline = matches!(compilation.last_flag(&["-march="]), Some("x86-64" | "x86-64-v2" | "nocona"))
        && compilation.last_flag(&["-mavx", "-mfma"]).is_none();
    (is_baseline && width == Some(Width::Bits(128))).then_some(Obstacle::BaselineProcessor)
}

/// A register that changes only by a load from the address that it holds.
fn chases_a_pointer(code: &Disassembly, members: &[usize]) -> bool {
    let flows = || members.iter().map(|&index| &code.instructions[index].decoded.flow);
    flows().any(|flow| {
        let Some(base) = flow.memory.filter(|access| access.is_read).and_then(|access| access.address.base) else {
            return false;
        };
        // AArch64 can also step the base as it loads, which has a formula.
        let is_loaded = flow.writes.contains(base) && flow.results.is_empty();
        is_loaded && flows().filter(|other| other.writes.contains(base)).count() == 1
    })
}

/// A register that the loop adds to, and uses in no other way.
fn has_a_float_sum(code: &Disassembly, members: &[usize]) -> bool {
    let flows = || members.iter().map(|&index| &code.instructions[index].decoded.flow);
    flows().any(|flow| {
        let Operation::Accumulation(sum) = flow.operation else { return false };
        flows().all(|other| {
            other.operation == flow.operation || !(other.reads.contains(sum) || other.writes.contains(sum))
        })
    })
}

/// A compiler that cannot rule out aliasing may keep the value in a register, and still store it every time.
fn reads_its_last_store(iteration: &Iteration) -> bool {
    let walks = iteration.constant_walks();
    walks.iter().filter(|walk| walk.access.is_written && !walk.access.is_in_frame).any(|store| {
        let mut loads = walks.iter().filter(|walk| walk.access.is_read && walk.step == store.step);
        store.step == 0 || loads.any(|load| load.address.wrapping_add(load.step) == store.address)
    })
}

/// Before version 12, GCC has no vectorizer at `-O2`. Since then, it takes a loop only if no iterations are left over.
fn restricts_the_vectorizer(compilation: &Compilation) -> bool {
    let has = |prefixes: &[&str]| compilation.last_flag(prefixes).is_some();
    match (compilation.compiler, compilation.optimization_level()) {
        _ if has(&["-fno-tree-vectorize", "-fno-tree-loop-vectorize", "-fno-vectorize"]) => true,
        (_, None | Some("3" | "fast")) => false,
        (_, Some("0" | "g")) => true,
        (Compiler::Gcc(_), _) => !has(&["-ftree-vectorize", "-ftree-loop-vectorize"]),
        (_, Some(level)) => matches!(level, "" | "1" | "z"),
    }
}
