//! Finds the length and the operands of an x86-64 instruction. The runtime is too small for a whole disassembler.

const MAX_BYTES: usize = 15;

/// The tables of opcodes, as VEX numbers them.
pub const ONE_BYTE: u8 = 0;
pub const AFTER_0F: u8 = 1;
pub const AFTER_0F38: u8 = 2;
const AFTER_0F3A: u8 = 3;

/// The operand that the ModRM byte describes.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Operand {
    #[default]
    None,
    Register(u8),
    /// With its base and index registers.
    Memory([Option<u8>; 2]),
    /// Relative to the next instruction, with the position of the displacement within this one.
    Relative(usize),
}

#[derive(Clone, Copy, Default)]
pub struct Instruction {
    pub length: usize,
    pub table: u8,
    pub opcode: u8,
    /// ModRM's middle field: a register, or more of the opcode.
    pub middle: u8,
    pub operand: Operand,
    /// The register in the opcode's low bits or in a VEX prefix, for the instructions that have one there.
    pub other_register: u8,
    pub is_64_bit: bool,
    pub is_16_bit: bool,
}

/// Gives `None` for what is cut off, and for much that is no instruction.
pub fn decode(code: &[u8]) -> Option<Instruction> {
    let byte = |at: usize| code.get(at).copied().filter(|_| at < MAX_BYTES);
    let (mut at, mut rex, mut has_short_operand, mut has_short_address) = (0, 0, false, false);
    while let prefix @ (0x26 | 0x2e | 0x36 | 0x3e | 0x40..=0x4f | 0x64..=0x67 | 0xf0 | 0xf2 | 0xf3) = byte(at)? {
        rex = if prefix >> 4 == 4 { prefix } else { 0 };
        has_short_operand |= prefix == 0x66;
        has_short_address |= prefix == 0x67;
        at += 1;
    }
    // VEX and EVEX hold the bits of REX and a further register, inverted.
    let (table, escape_bytes, vex_register) = match (byte(at)?, byte(at + 1)) {
        (0x0f, Some(0x38)) => (AFTER_0F38, 2, None),
        (0x0f, Some(0x3a)) => (AFTER_0F3A, 2, None),
        (0x0f, _) => (AFTER_0F, 1, None),
        (0xc5, Some(second)) => {
            rex = !second >> 5 & 4;
            (AFTER_0F, 2, Some(!second >> 3 & 15))
        }
        (first @ (0xc4 | 0x62), Some(second)) if second & 7 != 0 => {
            rex = !second >> 5 | byte(at + 2)? >> 4 & 8;
            (second & 7, if first == 0xc4 { 3 } else { 4 }, Some(!byte(at + 2)? >> 3 & 15))
        }
        _ => (ONE_BYTE, 0, None),
    };
    let opcode = byte(at + escape_bytes)?;
    at += escape_bytes + 1;
    let other_register = vex_register.unwrap_or(opcode & 7 | (rex & 1) << 3);
    let (is_64_bit, is_16_bit) = (rex & 8 != 0, has_short_operand && rex & 8 == 0);
    let mut found = Instruction { table, opcode, other_register, is_64_bit, is_16_bit, ..Instruction::default() };
    if found.has_modrm() {
        at = found.read_operand(code, at, rex)?;
    }
    found.length = at + found.immediate_bytes(has_short_address)?;
    byte(found.length - 1).map(|_| found)
}

impl Instruction {
    fn has_modrm(&self) -> bool {
        match (self.table, self.opcode) {
            (ONE_BYTE, ..0x40) => self.opcode & 7 < 4,
            (ONE_BYTE, 0x63 | 0x69 | 0x6b | 0x80..=0x8f | 0xc0 | 0xc1 | 0xc6 | 0xc7) => true,
            (ONE_BYTE, 0xd0..=0xd3 | 0xd8..=0xdf | 0xf6 | 0xf7 | 0xfe | 0xff) => true,
            (ONE_BYTE, _) | (AFTER_0F, 0x05..=0x09 | 0x0b | 0x0e | 0x30..=0x37 | 0x77 | 0x80..=0x8f) => false,
            (AFTER_0F, 0xa0..=0xa2 | 0xa8..=0xaa | 0xc8..=0xcf) => false,
            _ => true,
        }
    }

    /// Reads the ModRM byte at `at` and what belongs to it, and gives the position after that.
    fn read_operand(&mut self, code: &[u8], at: usize, rex: u8) -> Option<usize> {
        let modrm = *code.get(at)?;
        let (mode, low) = (modrm >> 6, modrm & 7);
        let as_base = |number: u8| number | (rex & 1) << 3;
        let displacement_bytes = [0, 1, 4, 0][usize::from(mode)];
        self.middle = modrm >> 3 & 7 | (rex & 4) << 1;
        let more_bytes;
        (self.operand, more_bytes) = match (mode, low) {
            (3, _) => (Operand::Register(as_base(low)), 0),
            (0, 5) => (Operand::Relative(at + 1), 4),
            (_, 4) => {
                let sib = *code.get(at + 1)?;
                let index = Some(sib >> 3 & 7 | (rex & 2) << 2).filter(|&index| index != 4);
                match (mode, sib & 7) {
                    (0, 5) => (Operand::Memory([None, index]), 5),
                    (_, base) => (Operand::Memory([Some(as_base(base)), index]), 1 + displacement_bytes),
                }
            }
            _ => (Operand::Memory([Some(as_base(low)), None]), displacement_bytes),
        };
        Some(at + 1 + more_bytes)
    }

    fn immediate_bytes(&self, has_short_address: bool) -> Option<usize> {
        let full = if self.is_16_bit { 2 } else { 4 };
        Some(match (self.table, self.opcode) {
            (ONE_BYTE, ..0x40) => *[0, 0, 0, 0, 1, full].get(usize::from(self.opcode & 7))?,
            // Invalid, or a prefix of XOP or APX.
            (ONE_BYTE, 0x60..=0x62 | 0x82 | 0x9a | 0xc4 | 0xc5 | 0xce | 0xd4..=0xd6 | 0xea) => return None,
            (ONE_BYTE, 0x8f) if self.middle & 7 != 0 => return None,
            (ONE_BYTE, 0x6a | 0x6b | 0x70..=0x80 | 0x83 | 0xa8 | 0xb0..=0xb7 | 0xc0 | 0xc1 | 0xc6 | 0xcd) => 1,
            (ONE_BYTE, 0xe0..=0xe7 | 0xeb) => 1,
            (ONE_BYTE, 0xf6) if self.middle & 7 < 2 => 1,
            (ONE_BYTE, 0xf7) if self.middle & 7 < 2 => full,
            (ONE_BYTE, 0xb8..=0xbf) if self.is_64_bit => 8,
            (ONE_BYTE, 0x68 | 0x69 | 0x81 | 0xa9 | 0xb8..=0xbf | 0xc7) => full,
            (ONE_BYTE, 0xa0..=0xa3) if has_short_address => 4,
            (ONE_BYTE, 0xa0..=0xa3) => 8,
            (ONE_BYTE, 0xc2 | 0xca) => 2,
            (ONE_BYTE, 0xc8) => 3,
            (ONE_BYTE, 0xe8 | 0xe9) | (AFTER_0F, 0x80..=0x8f) => 4,
            // AMD's `extrq` and `insertq`.
            (AFTER_0F, 0x78) if self.is_16_bit => return None,
            (AFTER_0F, 0x0f | 0x70..=0x73 | 0xa4 | 0xac | 0xba | 0xc2 | 0xc4..=0xc6) | (AFTER_0F3A, _) => 1,
            _ => 0,
        })
    }
}
