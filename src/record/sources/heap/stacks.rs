//! Gives a block its stack. With `--heap=all`, the runtime sends a copy of each stack once, and then only its hash.

use std::sync::atomic::Ordering::Relaxed;

use rustc_hash::FxHashMap;

use crate::model::capture::CUT_STACK;
use crate::record::collector::snapshot::Snapshot;
use crate::record::layout::{FrameRules, Word};
use crate::record::stack_hash::{self, Frame, FrameRule};
use crate::replay::{AddressSpace, Replay};
use crate::support::stacks::StackId;
use crate::symbols::unwind::SimpleRule;

/// Of one process.
pub struct BlockStacks {
    shares_rules: bool,
    by_hash: FxHashMap<u64, StackId>,
}

impl BlockStacks {
    pub fn new(shares_rules: bool) -> Self {
        Self { shares_rules, by_hash: FxHashMap::default() }
    }

    /// `record` has the hash or zero, and then a snapshot unless that hash is known. `None` means that it is damaged.
    pub fn read(
        &mut self,
        record: &[Word],
        rules: &FrameRules,
        space: &mut AddressSpace,
        replay: &mut Replay,
    ) -> Option<StackId> {
        let (hash, snapshot) = record.split_first()?;
        let hash = hash.load(Relaxed);
        if let Some(&stack) = self.by_hash.get(&hash) {
            return Some(stack);
        }
        let snapshot = Snapshot::read(snapshot)?;
        let frames = snapshot.unwind(space, replay).frames;
        let stack = replay.builder.stack_of(&frames).unwrap_or_else(|| replay.labelled(CUT_STACK));
        if hash != 0 {
            self.by_hash.insert(hash, stack);
        } else if self.shares_rules {
            share_rules(&snapshot, rules, space, replay);
        }
        Some(stack)
    }
}

/// Walks the stack as the runtime would, and leaves it the rules that it lacked.
fn share_rules(snapshot: &Snapshot, rules: &FrameRules, space: &mut AddressSpace, replay: &mut Replay) -> Option<u64> {
    let registers = snapshot.registers;
    let frame = Frame {
        address: registers.instruction_pointer()?,
        stack_pointer: registers.stack_pointer()?,
        frame_pointer: registers.frame_pointer()?,
    };
    let rule_at = |address| {
        let rule = match replay.unwinder.simple_rule(registers.abi, address, &mut (&mut *space, &mut replay.modules))? {
            SimpleRule::Outermost => FrameRule::OUTERMOST,
            SimpleRule::Offsets { is_from_frame_pointer, frame, return_address, frame_pointer } => {
                let below = |offset: i64| offset.wrapping_neg();
                FrameRule::new(is_from_frame_pointer, frame, below(return_address), frame_pointer.map_or(0, below))?
            }
        };
        rules.set(address, rule);
        Some(rule)
    };
    stack_hash::hash(frame, 0, rule_at, |address| snapshot.word_at(address))
}
