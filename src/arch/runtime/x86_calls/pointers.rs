//! Proves that a function's address in a register is only ever called. Then a stub's address can take its place unseen.
//!
//! clang and rustc load an address once, before a loop of calls.

use super::decoder::{AFTER_0F, AFTER_0F38, Instruction, ONE_BYTE, Operand, decode};

const RAX: u8 = 0;
const RBX: u8 = 3;
const RBP: u8 = 5;
const MAX_BLOCKS: usize = 256;

/// What an instruction does with the value in a register.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Use {
    None,
    Calls,
    Overwrites,
    MayRead,
}

/// Where a function goes on after an instruction.
enum Flow {
    Next,
    Call,
    /// By so many bytes from the next instruction.
    Branch(isize),
    Jump(isize),
    Unknown,
    Trap,
}

/// Whether `register` is only called, on every path from `start` until it gets another value.
pub fn is_only_called(function: &[u8], start: usize, register: u8) -> bool {
    // The others carry arguments.
    let is_followed = is_kept_by_calls(register) || matches!(register, RAX | 10 | 11);
    let mut blocks = Blocks { starts: [0; MAX_BLOCKS], count: 0 };
    if !is_followed || blocks.add(start).is_none() {
        return false;
    }
    let mut done = 0;
    while let Some(&start) = blocks.starts.get(done).filter(|_| done < blocks.count) {
        if follow_block(function, start as usize, register, &mut blocks).is_none() {
            return false;
        }
        done += 1;
    }
    true
}

fn is_kept_by_calls(register: u8) -> bool {
    matches!(register, RBX | RBP | 12..=15)
}

/// The blocks that the value reaches.
struct Blocks {
    starts: [u32; MAX_BLOCKS],
    count: usize,
}

impl Blocks {
    fn add(&mut self, start: usize) -> Option<()> {
        let start = u32::try_from(start).ok()?;
        if !self.starts.get(..self.count)?.contains(&start) {
            *self.starts.get_mut(self.count)? = start;
            self.count += 1;
        }
        Some(())
    }
}

/// Adds the blocks that come next. Gives `None` if the value may be used in another way.
fn follow_block(function: &[u8], mut at: usize, register: u8, blocks: &mut Blocks) -> Option<()> {
    loop {
        let instruction = decode(function.get(at..)?)?;
        let (next, used) = (at + instruction.length, use_of(&instruction, register));
        let flow = flow_of(&instruction, function.get(at..next)?);
        match (used, flow) {
            (Use::MayRead, _) => return None,
            (Use::Overwrites, _) | (_, Flow::Trap) => return Some(()),
            (Use::Calls, _) if !is_kept_by_calls(register) => return Some(()),
            // A function ends with a call that never returns.
            (_, Flow::Call) if is_kept_by_calls(register) && next == function.len() => return Some(()),
            (_, Flow::Call) if is_kept_by_calls(register) => {}
            (_, Flow::Call | Flow::Unknown) => return None,
            (_, Flow::Jump(distance)) => return blocks.add(next.checked_add_signed(distance)?),
            (_, Flow::Branch(distance)) => return blocks.add(next.checked_add_signed(distance)?).and(blocks.add(next)),
            (_, Flow::Next) => {}
        }
        at = next;
    }
}

fn flow_of(instruction: &Instruction, bytes: &[u8]) -> Flow {
    let short = bytes.last().map_or(0, |&last| last.cast_signed().into());
    let long = bytes.last_chunk().map_or(0, |&last| i32::from_le_bytes(last) as isize);
    match (instruction.table, instruction.opcode, instruction.middle & 7) {
        (ONE_BYTE, 0x70..=0x7f | 0xe0..=0xe3, _) => Flow::Branch(short),
        (AFTER_0F, 0x80..=0x8f, _) => Flow::Branch(long),
        (ONE_BYTE, 0xeb, _) => Flow::Jump(short),
        (ONE_BYTE, 0xe9, _) => Flow::Jump(long),
        (ONE_BYTE, 0xe8, _) | (ONE_BYTE, 0xff, 2) => Flow::Call,
        (ONE_BYTE, 0xc2 | 0xc3 | 0xca | 0xcb | 0xcf, _) | (ONE_BYTE, 0xff, 3..=5) | (ONE_BYTE, 0xc7, 7) => {
            Flow::Unknown
        }
        (ONE_BYTE, 0xcc | 0xf4, _) | (AFTER_0F, 0x0b, _) => Flow::Trap,
        _ => Flow::Next,
    }
}

/// In doubt, it may read. Compiled code that writes to a part of a register has no more use for the rest.
pub fn use_of(instruction: &Instruction, register: u8) -> Use {
    let Instruction { table, opcode, middle, operand, other_register, .. } = *instruction;
    let in_operand = operand == Operand::Register(register);
    let in_middle = operand != Operand::None && middle == register;
    let in_other = other_register == register;
    let in_address = matches!(operand, Operand::Memory(parts) if parts.contains(&Some(register)));
    let reads_if = |reads: bool| if reads { Use::MayRead } else { Use::None };
    let moves = |is_source: bool, is_target: bool| match (is_source, is_target) {
        (false, true) => Use::Overwrites,
        _ => reads_if(is_source),
    };
    // Without REX, the number of `rbp` stands for `ch`.
    let moves_a_byte = |is_source, is_target| moves(is_source || (is_target && register == RBP), is_target);
    match (table, opcode) {
        // Padding, and hints such as `endbr64`.
        (AFTER_0F, 0x1e | 0x1f) => Use::None,
        (ONE_BYTE, 0x90) if other_register == RAX => Use::None,
        _ if in_address => Use::MayRead,
        (ONE_BYTE, 0xff) if in_operand && matches!(middle & 7, 2 | 4) => Use::Calls,
        (ONE_BYTE, 0x31 | 0x33) if in_operand && in_middle => Use::Overwrites,
        (ONE_BYTE, 0x63 | 0x69 | 0x6b | 0x8b | 0x8d) | (AFTER_0F, 0xb6 | 0xb7 | 0xbe | 0xbf) => {
            moves(in_operand, in_middle)
        }
        (ONE_BYTE, 0x89) => moves(in_middle, in_operand),
        (ONE_BYTE, 0xc7) if middle & 7 == 0 => moves(false, in_operand),
        (ONE_BYTE, 0x58..=0x5f | 0xb8..=0xbf) => moves(false, in_other),
        (ONE_BYTE, 0xb0..=0xb7) => moves_a_byte(false, in_other),
        (ONE_BYTE, 0x31 | 0x33) => reads_if(in_operand || in_middle),
        // Their registers are vectors.
        (AFTER_0F, 0x10..=0x17 | 0x28 | 0x29 | 0x2e | 0x2f | 0x51..=0x5f | 0x6f | 0x7f | 0xd8..=0xfe) => Use::None,
        // Many instructions use these without naming them.
        _ if !is_kept_by_calls(register) => Use::MayRead,
        (ONE_BYTE, 0xc8 | 0xc9 | 0xcd | 0xd7) | (AFTER_0F, 0x01 | 0x05 | 0xa6 | 0xa7 | 0xc7) => Use::MayRead,
        (ONE_BYTE, 0x50..=0x57 | 0x90..=0x97) | (AFTER_0F, 0xc8..=0xcf) => reads_if(in_other),
        (AFTER_0F, 0x90..=0x9f) if register != RBP && middle == 0 && !matches!(opcode, 0x92 | 0x93) => {
            moves(false, in_operand)
        }
        // Their middle field is no register.
        (ONE_BYTE, 0x80..=0x83 | 0xc0 | 0xc1 | 0xc6 | 0xd0..=0xdf | 0xf6 | 0xf7 | 0xfe | 0xff) => reads_if(in_operand),
        (AFTER_0F38, 0xe0..) => reads_if(in_operand || in_middle || in_other),
        _ => reads_if(in_operand || in_middle),
    }
}
