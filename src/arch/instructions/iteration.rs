//! Follows the addresses of an innermost loop from one iteration to the next, by carrying out its integer arithmetic.

use super::dataflow::{Access, FIRST_VECTOR};
use super::instruction::{Control, Instruction};
use crate::arch::code::Register;

pub const CACHE_LINE_BYTES: u64 = 64;
/// Two give a step, and the third confirms it.
const ITERATIONS: usize = 3;

/// The instructions of a loop that runs from top to bottom, though it may skip some.
pub struct Iteration<'i> {
    pub instructions: Vec<&'i Instruction>,
    is_optional: Vec<bool>,
}

/// A memory access whose address changes by the same amount in each iteration.
#[derive(Clone, Copy, Debug)]
pub struct Walk {
    /// The place of its instruction in the loop.
    pub place: usize,
    pub access: Access,
    pub address: i64,
    pub step: i64,
}

impl<'i> Iteration<'i> {
    /// They are in the order of their addresses. `None` unless only the last one leads backwards.
    pub fn new(instructions: Vec<&'i Instruction>) -> Option<Self> {
        let mut is_optional = vec![false; instructions.len()];
        for (place, instruction) in instructions.iter().enumerate() {
            let target = instruction.target.filter(|_| instruction.control != Control::Call);
            let Some(target) = instructions.iter().position(|it| Some(it.span.start) == target) else { continue };
            if target > place {
                is_optional[place + 1..target].fill(true);
            } else if place + 1 < instructions.len() {
                return None;
            }
        }
        Some(Self { instructions, is_optional })
    }

    pub fn changes(&self, register: Register) -> bool {
        self.instructions.iter().any(|it| it.flow.writes.contains(register))
    }

    /// `value_of` gives the general registers as they are before the instruction at `start`.
    pub fn walks(&self, start: usize, value_of: impl Fn(Register) -> Option<i64>) -> Vec<Walk> {
        let count = self.instructions.len();
        let mut values: Vec<_> = (0..FIRST_VECTOR).map(value_of).collect();
        let mut addresses = vec![Vec::new(); count];
        for place in (start..start + ITERATIONS * count).map(|step| step % count) {
            let (flow, before) = (&self.instructions[place].flow, values.clone());
            addresses[place].extend(flow.memory.and_then(|access| access.address.value(|it| before[it])));
            for register in flow.writes.iter().filter(|&register| register < FIRST_VECTOR) {
                let formula = flow.results.iter().find(|(to, _)| *to == register && !self.is_optional[place]);
                values[register] = formula.and_then(|(_, formula)| formula.value(|it| before[it]));
            }
        }
        let walk = |(place, addresses): (usize, &Vec<i64>)| {
            let &[first, second, third] = &addresses[..] else { return None };
            let (access, step) = (self.instructions[place].flow.memory?, second.wrapping_sub(first));
            (third.wrapping_sub(second) == step).then_some(Walk { place, access, address: first, step })
        };
        addresses.iter().enumerate().filter_map(walk).collect()
    }

    /// Those whose steps the code alone gives, as two unrelated sets of values show. Their addresses mean something
    /// only beside each other.
    pub fn constant_walks(&self) -> Vec<Walk> {
        let [mut walks, others] =
            [0x100_1000, 0x31_7010].map(|apart| self.walks(0, |register| Some(apart * (register as i64 + 1))));
        walks.retain(|walk| others.iter().any(|other| (other.place, other.step) == (walk.place, walk.step)));
        walks
    }

    /// Whether an access is like `rows[i][j]` in a loop over `i`: its base is read from a table that the loop walks
    /// along, and its index stays.
    pub fn changes_rows_at(&self, place: usize, walks: &[Walk]) -> bool {
        let Some(access @ Access { address, .. }) = self.instructions[place].flow.memory else { return false };
        let (Some(base), Some(index)) = (address.base, address.index) else { return false };
        let is_row = |register: Register| {
            let source = self.instructions[..place].iter().rposition(|it| it.flow.writes.contains(register));
            let is_plain_load = |walk: &Walk| {
                let flow = &self.instructions[walk.place].flow;
                walk.access.bytes == 8 && flow.reads.iter().all(|it| walk.access.address.registers().any(|of| of == it))
            };
            walks.iter().any(|walk| Some(walk.place) == source && walk.step != 0 && is_plain_load(walk))
        };
        // In `array[indices[i]]` the number that was read is scaled instead, unless the elements are bytes.
        let is_column = |row: Register, column: Register| is_row(row) && !self.changes(column);
        access.bytes > 1 && (is_column(base, index) || (address.scale == 1 && is_column(index, base)))
    }
}

impl Walk {
    /// Whether it goes to another cache line each time, of which the loop uses less than half. `all` are the loop's.
    pub fn is_strided(&self, all: &[Walk]) -> bool {
        let is_near = |it: &&Walk| it.step == self.step && it.address.abs_diff(self.address) < CACHE_LINE_BYTES;
        let mut near: Vec<_> = all.iter().filter(is_near).map(|it| (it.address, it.access.bytes)).collect();
        near.sort_unstable();
        near.dedup();
        let used: u64 = near.iter().map(|(_, bytes)| bytes).sum();
        self.step.unsigned_abs() >= CACHE_LINE_BYTES && used < CACHE_LINE_BYTES / 2
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::arch::instructions::{decode_aarch64, decode_x86_64};

    /// Each step, and whether it is a stride.
    fn steps(code: &[Instruction], value: Option<i64>) -> Vec<(i64, bool)> {
        let iteration = Iteration::new(code.iter().collect()).unwrap();
        let walks = value.map_or(iteration.constant_walks(), |value| iteration.walks(0, |_| Some(value)));
        walks.iter().map(|walk| (walk.step, walk.is_strided(&walks))).collect()
    }

    #[test]
    fn a_step_in_a_register_needs_its_value() {
        // add %edx,(%rax); add %r8,%rax; jne
        let code = decode_x86_64(0, b"\x01\x10\x4c\x01\xc0\x75\xf9");
        assert_eq!(steps(&code, None), []);
        assert_eq!(steps(&code, Some(4096)), [(4096, true)]);
        assert_eq!(steps(&code, Some(4)), [(4, false)]);
    }

    #[test]
    fn an_index_of_32_bits_may_fall() {
        // movslq %eax,%rdx; add %ecx,%eax; addsd (%rdi,%rdx,8),%xmm0; jne
        let code = decode_x86_64(0, b"\x48\x63\xd0\x01\xc8\xf2\x0f\x58\x04\xd7\x75\xf4");
        assert_eq!(steps(&code, Some(0xffff_ffff)), [(-8, false)]);
    }

    #[test]
    fn an_unrolled_loop_that_uses_its_whole_line_has_no_stride() {
        // vaddps (%rax),%ymm0,%ymm0; vaddps 0x20(%rax),%ymm1,%ymm1; add $0x40,%rax; jne
        let code = decode_x86_64(0, b"\xc5\xfc\x58\x00\xc5\xf4\x58\x48\x20\x48\x83\xc0\x40\x75\xf1");
        assert_eq!(steps(&code, None), [(64, false); 2]);
    }

    #[test]
    fn a_step_that_may_be_skipped_is_unknown() {
        // add %edx,(%rax); je over the next; add $0x1000,%rax; jne
        let code = decode_x86_64(0, b"\x01\x10\x74\x06\x48\x05\x00\x10\x00\x00\x75\xf4");
        assert_eq!(steps(&code, None), []);
    }

    #[test]
    fn aarch64_steps_by_an_addition_or_within_the_load() {
        // ldr d1,[x0]; add x0,x0,#0x4000; ldr d2,[x1],#8; b.ne
        let words = [0xfd40_0001u32, 0x9140_1000, 0xfc40_8422, 0x54ff_ffa1];
        let code = decode_aarch64(0, words.map(u32::to_le_bytes).as_flattened());
        assert_eq!(steps(&code, None), [(0x4000, true), (8, false)]);
    }
}
