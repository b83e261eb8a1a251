//! Reads a whole function, to learn how its frame is laid out and where it leads.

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
            if let (Some(record), true) = (record, is_prologue) {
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
