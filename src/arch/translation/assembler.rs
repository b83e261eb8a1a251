//! Encodes the instructions that translation adds, and keeps the points that say what they hide from the program.

use iced_x86::{Code, Decoder, DecoderOptions, InstructionInfoFactory, Register};

use super::layout::{NO_BLOCK, Point, R11, RCX, area, traits};
use super::region::Decoded;
use crate::support::Address;

pub const JUMP: &[u8] = &[0xe9];
pub const CALL: &[u8] = &[0xe8];
pub const JUMP_IF_NEGATIVE: &[u8] = &[0x0f, 0x88];
/// A lookup borrows `r11` for its target and `rcx` for the slot.
pub const LOOKUP_REGISTERS: u16 = 1 << R11 | 1 << RCX;

const GS: u8 = 0x65;
const FS: u8 = 0x64;
const ADDRESS_SIZE: u8 = 0x67;
const NOPS: [&[u8]; 4] = [&[], &[0x90], &[0x66, 0x90], &[0x0f, 0x1f, 0x00]];

/// New code for the end of the cache. Places in it are offsets from the start of the cache.
pub struct Assembler {
    pub code: Vec<u8>,
    pub points: Vec<Point>,
    /// Where the program has the cache.
    cache: Address,
    pub start: u32,
    first_point: u32,
}

impl Point {
    /// The program is about to run `address`, and nothing is hidden.
    pub fn before(address: Address) -> Self {
        Self { address, offset: 0, block: NO_BLOCK, resume: 0, spilled: 0, instructions: 0, traits: 0 }
    }

    pub fn in_lookup() -> Self {
        Self::before(0).borrowing(LOOKUP_REGISTERS).with(traits::TARGET_IN_R11)
    }

    pub fn borrowing(self, spilled: u16) -> Self {
        Self { spilled, ..self }
    }

    pub fn with(self, traits: u8) -> Self {
        Self { traits: self.traits | traits, ..self }
    }
}

/// The operand of a branch, given where that operand is.
pub fn distance(operand: u32, target: u32) -> [u8; 4] {
    target.wrapping_sub(operand + 4).to_le_bytes()
}

impl Assembler {
    pub fn new(cache: Address, start: u32, first_point: u32) -> Self {
        Self { code: Vec::with_capacity(4096), points: Vec::with_capacity(256), cache, start, first_point }
    }

    pub fn here(&self) -> u32 {
        self.start + self.code.len() as u32
    }

    pub fn put(&mut self, bytes: &[u8]) {
        self.code.extend_from_slice(bytes);
    }

    /// The point holds from here on. Gives its number.
    pub fn mark(&mut self, point: Point) -> u32 {
        let offset = self.here();
        self.points.pop_if(|last| last.offset == offset);
        let says_the_same = |last: &Point| {
            let advance = if last.has(traits::COPIED) { u64::from(offset - last.offset) } else { 0 };
            Point { address: last.address + advance, offset: point.offset, ..*last } == point
        };
        if point.has(traits::EXITS) || !self.points.last().is_some_and(says_the_same) {
            self.points.push(Point { offset, ..point });
        }
        self.first_point + self.points.len() as u32 - 1
    }

    /// Gives the place of the operand, for [`Self::aim`].
    pub fn with_operand(&mut self, opcode: &[u8], operand: u32) -> u32 {
        self.put(opcode);
        self.put(&operand.to_le_bytes());
        self.here() - 4
    }

    /// Its operand lies within one word, so that it can be changed while other threads run it.
    pub fn with_changeable_operand(&mut self, opcode: &[u8], operand: u32) -> u32 {
        let within_word = (self.here() as usize + opcode.len()) % 8;
        self.put(NOPS[if within_word > 4 { 8 - within_word } else { 0 }]);
        self.with_operand(opcode, operand)
    }

    pub fn aim(&mut self, operand: u32, target: u32) {
        self.code[(operand - self.start) as usize..][..4].copy_from_slice(&distance(operand, target));
    }

    pub fn branch(&mut self, opcode: &[u8], target: u32) {
        let operand = self.with_operand(opcode, 0);
        self.aim(operand, target);
    }

    fn move_to_or_from_spill(&mut self, opcode: u8, register: u8) {
        let encoding = [GS, 0x48 | register >> 3 << 2, opcode, (register & 7) << 3 | 4, 0x25];
        self.with_operand(&encoding, area::SPILLS + 8 * u32::from(register));
    }

    pub fn spill(&mut self, registers: u16) {
        (0..16).filter(|it| registers >> it & 1 == 1).for_each(|register| self.move_to_or_from_spill(0x89, register));
    }

    /// `r11` comes last, so it holds the target of a lookup to the end.
    pub fn restore(&mut self, registers: u16) {
        (0..16).filter(|it| registers >> it & 1 == 1).for_each(|register| self.move_to_or_from_spill(0x8b, register));
    }

    pub fn load(&mut self, register: u8, value: u64) {
        self.put(&[0x48 | register >> 3, 0xb8 | register & 7]);
        self.put(&value.to_le_bytes());
    }

    /// One instruction does it, so a signal handler that runs the same block loses no count.
    pub fn count_down(&mut self, block: u32) {
        self.with_operand(&[GS, 0x48, 0xff, 0x0c, 0x25], area::COUNTDOWNS + 8 * block);
    }

    /// `lahf; seto al`
    pub fn save_flags_in_ax(&mut self) {
        self.put(&[0x9f, 0x0f, 0x90, 0xc0]);
    }

    /// `add al, 127; sahf`
    pub fn restore_flags_from_ax(&mut self) {
        self.put(&[0x04, 0x7f, 0x9e]);
    }

    /// `lea rsp, [rsp + bytes]`
    pub fn drop_from_stack(&mut self, bytes: u32) {
        match i8::try_from(bytes) {
            Ok(bytes) => self.put(&[0x48, 0x8d, 0x64, 0x24, bytes as u8]),
            Err(_) => _ = self.with_operand(&[0x48, 0x8d, 0xa4, 0x24], bytes),
        }
    }

    /// `movzx ecx, r11w`
    pub fn find_slot(&mut self) {
        self.put(&[0x41, 0x0f, 0xb7, 0xcb]);
    }

    /// `jmp gs:[TABLE + 8 * rcx]`
    pub fn jump_through_table(&mut self) {
        self.with_operand(&[GS, 0xff, 0x24, 0xcd], area::TABLE);
    }

    /// `push gs:[TABLE + 8 * rcx]`
    pub fn push_from_table(&mut self) {
        self.with_operand(&[GS, 0xff, 0x34, 0xcd], area::TABLE);
    }

    /// Leaves the cache for the runtime. Gives the number of the exit.
    pub fn exit(&mut self, point: Point) -> u32 {
        let number = self.mark(point);
        self.with_operand(&[GS, 0xc7, 0x04, 0x25], area::EXIT);
        self.put(&number.to_le_bytes());
        self.with_operand(&[GS, 0xff, 0x24, 0x25], area::RUNTIME);
        number
    }

    /// Copies an instruction that goes on to the next. `point` is just before it.
    pub fn copy(&mut self, decoded: &Decoded, point: Point) {
        let (instruction, mut bytes) = (&decoded.instruction, decoded.bytes);
        if instruction.is_ip_rel_memory_operand() {
            let end = self.cache + u64::from(self.here()) + instruction.len() as u64;
            let Ok(displacement) = i32::try_from(instruction.ip_rel_memory_address().wrapping_sub(end) as i64) else {
                return self.copy_with_far_operand(decoded, point);
            };
            bytes[decoded.displacement_at..][..4].copy_from_slice(&displacement.to_le_bytes());
        }
        self.mark(point.with(traits::COPIED));
        self.put(&bytes[..instruction.len()]);
    }

    /// The operand is out of the cache's reach, so a register stands in for the instruction pointer.
    fn copy_with_far_operand(&mut self, decoded: &Decoded, point: Point) {
        let (instruction, address) = (&decoded.instruction, decoded.instruction.ip_rel_memory_address());
        self.mark(point);
        if matches!(instruction.code(), Code::Lea_r64_m) {
            return self.load(instruction.op0_register().number() as u8, address);
        }
        let (base, bytes) = with_unused_base(decoded);
        self.spill(1 << base);
        self.mark(point.borrowing(1 << base));
        self.load(base, address);
        self.put(&bytes);
        self.mark(Point { address: decoded.end(), ..point }.borrowing(1 << base));
        self.restore(1 << base);
    }

    /// Turns an indirect call or jump into a `mov r11` from the same operand.
    pub fn load_target(&mut self, decoded: &Decoded) {
        if decoded.instruction.is_ip_rel_memory_operand() {
            self.load(R11, decoded.instruction.ip_rel_memory_address());
            return self.put(&[0x4d, 0x8b, 0x1b]);
        }
        let bytes = decoded.bytes();
        let (prefixes, rest) = bytes.split_at(bytes.iter().position(|&byte| byte == 0xff).expect("it is the opcode"));
        let index_and_base = prefixes.last().filter(|&rex| rex & 0xf0 == 0x40).map_or(0, |rex| rex & 3);
        self.code.extend([FS, ADDRESS_SIZE].iter().filter(|prefix| prefixes.contains(prefix)));
        self.put(&[0x4c | index_and_base, 0x8b, rest[1] & !0x38 | (R11 & 7) << 3]);
        self.put(&rest[2..]);
    }
}

/// The instruction with `[base + 0]` for its operand, and that base. Its prefix decides which half of the registers the
/// ModRM byte chooses from, so each choice is decoded.
fn with_unused_base(decoded: &Decoded) -> (u8, Vec<u8>) {
    let mut factory = InstructionInfoFactory::new();
    let used = factory.info(&decoded.instruction).used_registers();
    let is_used = |base: Register| used.iter().any(|it| it.register().full_register() == base);
    let (mut bytes, at) = (decoded.bytes().to_vec(), decoded.displacement_at);
    bytes[at..][..4].fill(0);
    for choice in [6, 7, 5, 3, 1, 2, 0] {
        bytes[at - 1] = bytes[at - 1] & 0x38 | 0x80 | choice;
        let base = Decoder::new(64, &bytes, DecoderOptions::NONE).decode().memory_base();
        if !is_used(base) {
            return (base.number() as u8, bytes);
        }
    }
    unreachable!("no instruction uses seven registers")
}
