//! The code around a sampled instruction, and what a sample's registers mean there.

use crate::arch::Registers;
use crate::arch::instructions::{Access, Control, Element, FIRST_VECTOR, Instruction, Iteration, Walk, Work};
use crate::support::Address;

/// A longer loop, or the start of a function that lies further back, is not decoded.
const MAX_BYTES: u64 = 512;
/// Most hot loops end within so many bytes, which are tried first.
const USUAL_BYTES: u64 = 64;

pub struct Excerpt {
    instructions: Vec<Instruction>,
    /// The place of the sampled one, which has not run yet.
    next: usize,
    /// Whether they are the whole of a loop.
    is_loop: bool,
}

impl Excerpt {
    /// `decode` gives the instructions in at most so many bytes from an address.
    pub fn around(
        address: Address,
        function: Address,
        decode: impl Fn(Address, u64) -> Vec<Instruction>,
    ) -> Option<Self> {
        let leads_back = |it: &Instruction| {
            it.control != Control::Call && it.target.is_some_and(|target| (function..=address).contains(&target))
        };
        let is_last = |it: &Instruction| leads_back(it) || it.control == Control::Stop || it.is_computed_jump();
        let mut ahead = decode(address, USUAL_BYTES);
        // The final one may have been cut short.
        if !ahead.iter().rev().skip(1).any(is_last) {
            ahead = decode(address, MAX_BYTES);
        }
        let last = ahead.iter().position(is_last);
        ahead.truncate(last.map_or(ahead.len(), |last| last + 1));
        let header = ahead.last().filter(|it| leads_back(it)).and_then(|it| it.target);
        let start = header.unwrap_or(function);
        let mut instructions = decode(start, address.checked_sub(start).filter(|&bytes| bytes <= MAX_BYTES)?);
        let next = instructions.len();
        instructions.extend(ahead);
        (next < instructions.len()).then_some(Self { instructions, next, is_loop: header.is_some() })
    }

    /// An instruction that has just computed a subnormal number, or is about to use one. An integer in a vector register
    /// looks like one too, so a register counts only by way of the arithmetic that touches it.
    pub fn subnormal_arithmetic(&self, vectors: &[u64]) -> Option<Address> {
        let (before, after) = self.instructions.split_at(self.next);
        let (wraps_back, wraps_on) = if self.is_loop { (after, before) } else { (&[][..], &[][..]) };
        (FIRST_VECTOR..).zip(vectors).filter(|(_, word)| **word != 0).find_map(|(register, &word)| {
            let writer =
                before.iter().rev().chain(wraps_back.iter().rev()).find(|it| it.flow.writes.contains(register))?;
            let touches = |it: &&Instruction| it.flow.reads.contains(register) || it.flow.writes.contains(register);
            let reader = after.iter().chain(wraps_on).find(touches).filter(|it| it.flow.reads.contains(register));
            [Some(writer), reader].into_iter().flatten().find(|it| is_subnormal_for(it, word)).map(|it| it.span.start)
        })
    }

    /// Each with the address of its instruction.
    pub fn strides(&self, registers: &Registers) -> Vec<(Address, Walk)> {
        if !self.is_loop || self.instructions.iter().all(|it| it.flow.memory.is_none()) {
            return Vec::new();
        }
        let Some(iteration) = Iteration::new(self.instructions.iter().collect()) else { return Vec::new() };
        let walks = iteration.walks(self.next, |register| value_in(registers, register));
        let strided = walks.iter().filter(|walk| walk.is_strided(&walks));
        strided.map(|&walk| (self.instructions[walk.place].span.start, walk)).collect()
    }

    /// If the instruction that has just run used memory that this code writes: its own address, and that memory's
    /// address and size.
    pub fn last_written(&self, registers: &Registers) -> Option<(Address, u64, u64)> {
        let last = &self.instructions[self.next.checked_sub(1)?];
        let Access { address, bytes, .. } = last.flow.memory?;
        let is_written =
            self.instructions.iter().filter_map(|it| it.flow.memory).any(|it| it.is_written && it.address == address);
        if !is_written || address.registers().any(|register| last.flow.writes.contains(register)) {
            return None;
        }
        // An address without registers is the linker's, like those of the instructions.
        let bias = registers.instruction_pointer()?.wrapping_sub(last.span.end);
        let bias = if address.registers().next().is_none() { bias } else { 0 };
        Some((last.span.start, address.value(|it| value_in(registers, it))?.cast_unsigned().wrapping_add(bias), bytes))
    }
}

fn value_in(registers: &Registers, register: usize) -> Option<i64> {
    registers.get(register).map(u64::cast_signed)
}

/// `word` is the low word of one of its registers.
fn is_subnormal_for(instruction: &Instruction, word: u64) -> bool {
    let [low, high] = [word, word >> 32].map(|half| f32::from_bits(half as u32).is_subnormal());
    match instruction.work {
        // A conversion has integers, or numbers of another size, on one side.
        _ if instruction.text.contains("cvt") => false,
        Work::ScalarFloat(Element::Float(32)) => low,
        Work::Vector(_, Some(Element::Float(32))) => low || high,
        Work::ScalarFloat(Element::Float(64)) | Work::Vector(_, Some(Element::Float(64))) => {
            f64::from_bits(word).is_subnormal()
        }
        _ => false,
    }
}
