//! AArch64 instructions, through yaxpeax-arm.

use yaxpeax_arch::{Decoder, U8Reader};
use yaxpeax_arm::armv8::a64::{self, InstDecoder, Opcode, Operand, SIMDSizeCode};

use super::dataflow;
use super::instruction::{Control, Element, Instruction, Width, Work, has_stem};
use crate::support::Address;
use crate::support::ranges::span_at;

const INSTRUCTION_BYTES: u64 = 4;
/// Of an address within its page, which `adrp` drops.
const PAGE_OFFSET: u64 = 0xfff;
/// Instructions that move or rearrange the contents of vector registers.
const NO_ARITHMETIC_STEMS: &str = "mov mvni fmov umov smov dup ins ext zip uzp trn tbl tbx rev bsl bit bif fcsel \
                                   xtn sxtl uxtl";
/// These count only in their vector forms.
const CONVERSION_STEMS: &str = "fcvt scvtf ucvtf";

pub fn decode(address: Address, code: &[u8]) -> Vec<Instruction> {
    let addresses = (address..Address::MAX).step_by(INSTRUCTION_BYTES as usize);
    addresses.zip(code.as_chunks().0).map(|(address, &bytes)| decode_one(address, bytes)).collect()
}

fn decode_one(address: Address, bytes: [u8; 4]) -> Instruction {
    let (span, word) = (span_at(address, INSTRUCTION_BYTES), u32::from_le_bytes(bytes));
    let Ok(decoded) = InstDecoder::default().decode(&mut U8Reader::new(&bytes)) else {
        let work = sve_work(word);
        let text = format!(".inst  {word:#010x}{}", if work.is_some() { " // SVE" } else { "" });
        let (work, flow) = (work.unwrap_or(Work::Other), dataflow::aarch64::unknown());
        return Instruction { work, flow, ..Instruction::plain(span, text) };
    };
    let text = text_of(decoded, word);
    let (name, operands) = text.split_once(' ').unwrap_or((&text, ""));
    let (control, referred_to) = (control_of(decoded.opcode, name), address_in(&decoded, address));
    // The crate writes an address as its distance from `$`, and always last.
    let operands = match operands.split_once('$').zip(referred_to) {
        Some(((before, _), address)) => format!("{before}{address:#x}"),
        None => operands.into(),
    };
    Instruction {
        control,
        target: referred_to.filter(|_| control != Control::Next),
        work: work_of(&decoded, name),
        flow: dataflow::aarch64::of(&decoded, name),
        ..Instruction::plain(span, format!("{name:6} {operands}").trim_end().into())
    }
}

/// Mends two slips of the crate: it drops a bit of `msr`'s register, and leaves out the `uxtw` of a sum.
fn text_of(mut decoded: a64::Instruction, word: u32) -> String {
    if let (Opcode::MSR, Operand::Register(_, number)) = (decoded.opcode, &mut decoded.operands[1]) {
        *number = (word & 31) as u16;
    }
    let (text, adds_an_unsigned_word) = (decoded.to_string(), word & 0x9fe0_e000 == 0x8b20_4000);
    if !adds_an_unsigned_word || text.contains("uxtw") {
        return text;
    }
    let (operands, shift) = text.split_once(", lsl").unwrap_or((&text, ""));
    format!("{operands}, uxtw{shift}")
}

fn address_in(decoded: &a64::Instruction, address: Address) -> Option<Address> {
    let base = if decoded.opcode == Opcode::ADRP { address & !PAGE_OFFSET } else { address };
    decoded.operands.iter().find_map(|operand| match operand {
        Operand::PCOffset(distance) => Some(base.wrapping_add_signed(*distance)),
        _ => None,
    })
}

fn control_of(opcode: Opcode, name: &str) -> Control {
    match opcode {
        Opcode::Bcc(_) | Opcode::BCcc(_) | Opcode::CBZ | Opcode::CBNZ | Opcode::TBZ | Opcode::TBNZ => Control::Branch,
        Opcode::BRK | Opcode::UDF => Control::Stop,
        Opcode::B => Control::Jump,
        // Each of these has several forms that authenticate a pointer.
        _ if has_stem(name, "ret eret") => Control::Stop,
        _ if name.starts_with("bl") => Control::Call,
        _ if name.starts_with("br") => Control::Jump,
        _ => Control::Next,
    }
}

fn work_of(decoded: &a64::Instruction, name: &str) -> Work {
    if name == "nop" {
        return Work::Padding;
    }
    let is_conversion = has_stem(name, CONVERSION_STEMS);
    if has_stem(name, NO_ARITHMETIC_STEMS)
        || (is_conversion && !matches!(decoded.operands[0], Operand::SIMDRegisterElements(..)))
    {
        return Work::Other;
    }
    let is_float = name.starts_with('f') || is_conversion;
    if has_stem(name, "ld st") {
        return match decoded.operands[0] {
            Operand::SIMDRegister(SIMDSizeCode::Q, _) => Work::VectorMove(Width::Bits(128)),
            Operand::SIMDRegisterGroup(size, ..) => Work::VectorMove(Width::Bits(bits(size))),
            _ => Work::Other,
        };
    }
    let vectors = decoded.operands.iter().filter_map(|operand| match *operand {
        Operand::SIMDRegisterElements(size, _, element) => Some((bits(size), bits(element))),
        _ => None,
    });
    match (vectors.max(), decoded.operands[0]) {
        (Some((size, element)), _) if is_float => Work::Vector(Width::Bits(size), Some(Element::Float(element))),
        // These also count the bits of one number.
        (Some((size, element)), _) if has_stem(name, "cnt addv uaddlv") => {
            Work::VectorOrScalar(Width::Bits(size), Some(Element::Integer(element)))
        }
        // Logic is always written as if on bytes.
        (Some((size, _)), _) if has_stem(name, "and orr orn eor bic not mvn") => Work::Vector(Width::Bits(size), None),
        (Some((size, element)), _) => Work::Vector(Width::Bits(size), Some(Element::Integer(element))),
        (None, Operand::SIMDRegister(size, _)) if is_float => Work::ScalarFloat(Element::Float(bits(size))),
        _ => Work::Other,
    }
}

fn bits(size: SIMDSizeCode) -> u32 {
    match size {
        SIMDSizeCode::B => 8,
        SIMDSizeCode::H => 16,
        SIMDSizeCode::S => 32,
        SIMDSizeCode::D => 64,
        SIMDSizeCode::Q => 128,
    }
}

/// The crate does not decode SVE, but the top byte of an instruction gives its group. `None` if it is not SVE.
fn sve_work(word: u32) -> Option<Work> {
    if word >> 25 & 0xf != 0b0010 {
        return None;
    }
    // `inc`, `cnt`, `addvl` and their relatives only work with the length of a register.
    let uses_only_length = word & 0xff20_c000 == 0x0420_c000 || word & 0xff20_f000 == 0x0420_5000;
    // The rest of their groups fill registers with a constant, rearrange them, or work on predicates.
    let is_arithmetic_with_immediate = word & 0xff20_c000 == 0x2520_c000 && word >> 19 & 3 != 3;
    let is_logic_with_immediate = word & 0xff3c_0000 == 0x0500_0000 && word >> 22 & 3 != 3;
    let is_comparison = word >> 24 == 0x24 || word & 0xff20_4000 == 0x2500_0000;
    let element_bits = 8 << (word >> 22 & 3);
    Some(match word >> 24 {
        0x65 => Work::Vector(Width::Scalable, Some(Element::Float(element_bits))),
        0x04 | 0x44 | 0x45 | 0x64 if !uses_only_length => Work::Vector(Width::Scalable, None),
        _ if is_logic_with_immediate => Work::Vector(Width::Scalable, None),
        _ if is_arithmetic_with_immediate || is_comparison => {
            Work::Vector(Width::Scalable, Some(Element::Integer(element_bits)))
        }
        0x84.. => Work::VectorMove(Width::Scalable),
        _ => Work::Other,
    })
}
