//! Follows the branches of a function in firmware, to learn whether it can have a caller.
//!
//! Reading it from start to end would not do, since constants lie among the instructions.

use rustc_hash::FxHashSet;

use super::image::Image;
use crate::arch::{Effect, Flow, Target};
use crate::support::ranges::Span;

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
