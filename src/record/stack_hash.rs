//! Tells stacks apart quickly, for `--heap=all`. Both the runtime and the collector compile this file.
//!
//! The runtime copies a stack only the first time that it sees its hash. It cannot read unwind tables, so the collector
//! walks each copy in the same way and leaves the rule for each return address in the shared memory.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::layout::{FrameRules, MAX_FRAMES};

const MIX: u64 = 0x9e37_79b9_7f4a_7c15;
/// The upper bits of a return address may hold a signature.
const ADDRESS_MASK: u64 = (1 << 48) - 1;
const MAX_PROBES: usize = 8;
const FIELD_BITS: u32 = 20;
const IS_FROM_FRAME_POINTER: u64 = 1 << 62;

/// How to get from a frame to its caller's. Its three fields count words.
#[derive(Clone, Copy, PartialEq)]
pub struct FrameRule(u64);

/// The registers that a walk needs.
#[derive(Clone, Copy)]
pub struct Frame {
    pub address: u64,
    pub stack_pointer: u64,
    pub frame_pointer: u64,
}

impl FrameRule {
    pub const OUTERMOST: Self = Self(0);

    /// The caller's stack pointer is `frame_bytes` above the frame or stack pointer, and the other two are saved so far
    /// below it. A frame pointer that is not saved has zero.
    pub fn new(is_from_frame_pointer: bool, frame_bytes: i64, return_address: i64, frame_pointer: i64) -> Option<Self> {
        let mut fields = 0;
        for bytes in [frame_pointer, return_address, frame_bytes] {
            let fits = (0..8 << FIELD_BITS).contains(&bytes) && bytes % 8 == 0;
            fields = fields << FIELD_BITS | fits.then_some(bytes as u64 / 8)?;
        }
        (return_address != 0).then_some(Self(fields | (u64::from(is_from_frame_pointer) * IS_FROM_FRAME_POINTER)))
    }

    #[inline(always)]
    fn caller_of(self, frame: Frame, word_at: impl Fn(u64) -> Option<u64>) -> Option<Frame> {
        let field = |index: u32| 8 * (self.0 >> (index * FIELD_BITS) & ((1 << FIELD_BITS) - 1));
        let base = if self.0 & IS_FROM_FRAME_POINTER == 0 { frame.stack_pointer } else { frame.frame_pointer };
        let stack_pointer = base.wrapping_add(field(0));
        let saved = |below: u64| word_at(stack_pointer.wrapping_sub(below));
        let frame_pointer = if field(2) == 0 { frame.frame_pointer } else { saved(field(2))? };
        Some(Frame { address: saved(field(1))? & ADDRESS_MASK, stack_pointer, frame_pointer })
    }
}

/// Of the return addresses from `frame` to the outermost one. It is never zero.
#[inline(always)]
pub fn hash(
    mut frame: Frame,
    seed: u64,
    mut rule_at: impl FnMut(u64) -> Option<FrameRule>,
    word_at: impl Fn(u64) -> Option<u64>,
) -> Option<u64> {
    let mut hash = seed.wrapping_mul(MIX);
    for _ in 0..MAX_FRAMES {
        hash = (hash.rotate_left(29) ^ frame.address).wrapping_mul(MIX);
        match rule_at(frame.address)? {
            FrameRule::OUTERMOST => return Some(hash | 1),
            rule => frame = rule.caller_of(frame, &word_at)?,
        }
    }
    None
}

impl FrameRules {
    #[inline(always)]
    fn first_place(&self, address: u64) -> usize {
        ((address.wrapping_mul(MIX) >> 32) as usize * (self.0.len() - MAX_PROBES)) >> 32
    }

    #[inline(always)]
    pub fn get(&self, address: u64) -> Option<FrameRule> {
        let places = &self.0[self.first_place(address)..][..MAX_PROBES];
        let [_, rule] = places.iter().find(|[key, _]| key.load(Acquire) == address && address != 0)?;
        Some(FrameRule(rule.load(Relaxed)))
    }

    /// Where there is no room, another rule makes way.
    pub fn set(&self, address: u64, FrameRule(rule): FrameRule) {
        let places = &self.0[self.first_place(address)..][..MAX_PROBES];
        let [key, value] =
            places.iter().find(|[key, _]| [0, address].contains(&key.load(Relaxed))).unwrap_or(&places[0]);
        if (key.load(Relaxed), value.load(Relaxed)) != (address, rule) {
            key.store(0, Relaxed);
            value.store(rule, Release);
            key.store(address, Release);
        }
    }
}
