//! Code that was compiled without optimization.

use rustc_hash::FxHashMap;

use super::cause::{Evidence, Finding, Place};
use crate::arch::instructions::{Access, Control, FIRST_VECTOR, Instruction, RegisterSet};
use crate::load::{Disassembler, Disassembly};
use crate::model::compilation::{Compilation, Compiler};
use crate::model::profile::{BodyId, LocationId};
use crate::model::view::View;
use crate::query::loops::loops_in;
use crate::support::Samples;

/// The search ends if so many of the hottest bodies are all optimized.
const FIRST_BODIES: usize = 8;
const MAX_BODIES: usize = 500;
/// Without optimization every variable lives in the frame, and at least this share of the instructions go there.
const LEAST_SHARE_IN_FRAME: f64 = 0.2;
/// The same where the flags already say so.
const LEAST_CONFIRMING_SHARE: f64 = 0.1;
/// An optimizer runs out of registers before it keeps variables in the frame.
const MAX_GENERAL_REGISTERS: usize = 12;

/// `bodies` are the user's, the hottest first. The place is in the user's function that has most of that time.
pub fn find(view: &View, bodies: &[(BodyId, Samples)], disassembler: &mut Disassembler) -> Option<Finding> {
    let mut unoptimized = Vec::new();
    for (rank, &(body, _)) in bodies.iter().enumerate().take(MAX_BODIES) {
        if rank == FIRST_BODIES && unoptimized.is_empty() {
            return None;
        }
        let compilation = disassembler.compilation_of(body);
        let by_its_flags = compilation.optimization_level() == Some("0");
        if may_be_unoptimized(&compilation) && disassembler.decode(body).map_or(by_its_flags, |it| is_unoptimized(&it))
        {
            unoptimized.push(body);
        }
    }
    let (profile, mut samples) = (view.profile, 0.0);
    let mut by_user: FxHashMap<BodyId, (Samples, LocationId)> = FxHashMap::default();
    for sample in view.samples.iter().filter(|it| unoptimized.contains(&profile.sampled_frame(it).body)) {
        samples += sample.weight;
        if let Some(location) = profile.stacks.entries(sample.stack).find(|&it| profile.users_part(it).is_some()) {
            by_user.entry(profile.frame_at(location).body).or_insert((0.0, location)).0 += sample.weight;
        }
    }
    let (_, location) = by_user.into_values().max_by(|a, b| a.0.total_cmp(&b.0))?;
    Some(Finding { evidence: Evidence::Unoptimized, samples, place: Place::of(profile, location) })
}

fn may_be_unoptimized(compilation: &Compilation) -> bool {
    compilation.compiler != Compiler::Other && compilation.optimization_level().is_none_or(|level| level == "0")
}

/// A pragma can overrule the flags, and not every compiler records them, so the code must show it too.
pub fn is_unoptimized(code: &Disassembly) -> bool {
    let instructions: Vec<_> = code.instructions.iter().map(|it| &it.decoded).collect();
    let share_in_frame = instructions.iter().filter_map(|it| slot_of(it)).count() as f64 / instructions.len() as f64;
    if !may_be_unoptimized(&code.compilation) {
        return false;
    }
    if code.compilation.flags.is_some() {
        // Only x86-64 and AArch64 have their operands decoded.
        let has_operands = instructions.iter().any(|it| it.flow.reads != RegisterSet::default());
        return share_in_frame >= LEAST_CONFIRMING_SHARE || !has_operands;
    }
    share_in_frame >= LEAST_SHARE_IN_FRAME
        && uses_few_registers(&instructions)
        && (reloads_an_argument(&instructions) || counts_in_its_frame(code))
}

fn slot_of(instruction: &Instruction) -> Option<Access> {
    instruction.flow.memory.filter(|access| access.is_in_frame)
}

fn uses_few_registers(instructions: &[&Instruction]) -> bool {
    let mut used = RegisterSet::default();
    used.extend(instructions.iter().flat_map(|it| it.flow.reads.iter()));
    used.iter().filter(|&register| register < FIRST_VECTOR).count() <= MAX_GENERAL_REGISTERS
}

/// Whether it stores an argument in its frame, and reads that back although the register still holds it.
fn reloads_an_argument(instructions: &[&Instruction]) -> bool {
    let (mut changed, mut stored) = (RegisterSet::default(), Vec::new());
    for instruction in instructions {
        let slot = slot_of(instruction);
        match instruction.control {
            // That of `mcount`, which keeps the arguments.
            Control::Call if stored.is_empty() => continue,
            Control::Next => {}
            _ => return false,
        }
        if let Some(slot) = slot {
            let is_held = |&(address, register): &_| address == slot.address && !changed.contains(register);
            if slot.is_read && stored.iter().any(is_held) {
                return true;
            }
            let sources = instruction.flow.reads.iter().filter(|&it| slot.is_written && Some(it) != slot.address.base);
            stored.extend(sources.map(|register| (slot.address, register)));
        }
        changed.extend(instruction.flow.writes.iter());
    }
    false
}

/// Whether a loop tests an integer in the frame at its top and changes it there. For a `volatile` counter, GCC's optimizer
/// moves the test to the bottom. That of clang keeps the jump back, but changes the counter in one instruction.
fn counts_in_its_frame(code: &Disassembly) -> bool {
    let decoded = |index: usize| &code.instructions[index].decoded;
    let is_integer = |it: &&Instruction| it.flow.reads.iter().chain(it.flow.writes.iter()).all(|it| it < FIRST_VECTOR);
    loops_in(code).iter().any(|shape| {
        let top = (shape.header..code.instructions.len()).map(decoded).take_while(|it| it.control == Control::Next);
        let tested: Vec<_> = top.filter(is_integer).filter_map(slot_of).collect();
        let latch = decoded(shape.latch).control;
        let is_plain_change = |slot: &Access| slot.is_written && !(slot.is_read && latch == Control::Jump);
        let mut changed = shape.members.iter().filter_map(|&it| slot_of(decoded(it))).filter(is_plain_change);
        latch != Control::Branch
            && changed.any(|slot| tested.iter().any(|it| it.is_read && !it.is_written && it.address == slot.address))
    })
}
