//! Reads a whole function, to learn how its frame is laid out, where it leads, and whether it can have a caller.
//!
//! An `Outline` follows the branches, since in firmware constants lie among the instructions.

use rustc_hash::FxHashSet;

use super::image::Image;
use crate::arch::{Effect, Flow, Target};
use crate::support::ranges::{Span, length};

#[derive(Default)]
pub struct Shape {
    /// The least distance from its stack pointer up to its frame record.
    pub bytes_below_record: u64,
    /// Whether that distance is known only at run time.
    pub is_variable: bool,
    /// Whether it can leave by a jump, and so be missing from a stack.
    pub jumps_away: bool,
    /// The end of each call, with where it leads.
    pub calls: Vec<(u64, Target)>,
}

impl Shape {
    pub fn of(image: Image, function: &Span) -> Option<Self> {
        let (abi, code) = (image.abi(), image.code_from(function.start)?.get(..length(function) as usize)?);
        let (mut shape, mut depth, mut record, mut is_prologue) = (Self::default(), 0i64, None, true);
        for step in abi.steps(code, function.start) {
            for effect in step.effects {
                match effect {
                    Effect::Add { to, from, amount } if [to, from] == [abi.stack_pointer; 2] => {
                        depth = depth.wrapping_sub(amount);
                    }
                    Effect::Add { to, from, amount } if [to, from] == [abi.frame_pointer, abi.stack_pointer] => {
                        record.get_or_insert(depth.wrapping_sub(amount));
                    }
                    Effect::Add { to, from, .. } if to == abi.stack_pointer => {
                        shape.is_variable |= from != abi.frame_pointer
                    }
                    Effect::Forget(register) => shape.is_variable |= register == abi.stack_pointer,
                    _ => {}
                }
            }
            if is_prologue && let Some(record) = record {
                let bytes = depth.wrapping_sub(record).try_into().unwrap_or(0);
                shape.bytes_below_record = shape.bytes_below_record.max(bytes);
                is_prologue = step.flow == Flow::Next;
            }
            match step.flow {
                Flow::Call(target) => shape.calls.push((step.end, image.through_stub(target))),
                Flow::Jump(Target::Direct(to)) | Flow::Fork(to) => shape.jumps_away |= !function.contains(&to),
                Flow::Jump(_) => shape.jumps_away = true,
                _ => {}
            }
        }
        Some(shape)
    }
}

#[derive(Clone, Copy, Default)]
pub struct Outline {
    /// It makes calls without saving its return address, as start-up code and functions that never return do.
    pub discards_return_address: bool,
    /// It returns from a trap, so its link register belongs to the code that it interrupted.
    pub is_trap_handler: bool,
    pub may_return: bool,
}

impl Outline {
    pub fn of(image: Image, function: &Span) -> Self {
        let (mut outline, mut makes_calls, mut saves_link) = (Self::default(), false, false);
        let (mut pending, mut seen) = (vec![function.start], FxHashSet::default());
        let is_link = |register| Some(register) == image.abi().link_register;
        while let Some(address) = pending.pop() {
            let code = image.code_from(address).filter(|_| function.contains(&address) && seen.insert(address));
            let Some(step) = code.and_then(|code| image.abi().step(code, address)) else { continue };
            for &effect in &step.effects {
                match effect {
                    Effect::Store { from, .. } | Effect::Add { from, .. } => saves_link |= is_link(from),
                    Effect::Forget(register) => {
                        outline.is_trap_handler |= is_link(register) && step.flow == Flow::Return
                    }
                    _ => {}
                }
            }
            if matches!(step.flow, Flow::Next | Flow::Call(_) | Flow::Fork(_)) {
                pending.push(step.end);
            }
            match step.flow {
                Flow::Call(_) => makes_calls = true,
                Flow::Fork(target) | Flow::Jump(Target::Direct(target)) if function.contains(&target) => {
                    pending.push(target);
                }
                Flow::Fork(_) | Flow::Jump(_) | Flow::Return => outline.may_return = true,
                Flow::Next | Flow::Trap => {}
            }
        }
        Self { discards_return_address: makes_calls && !saves_link, ..outline }
    }
}
