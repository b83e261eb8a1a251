//! Thumb instructions, through thumb-asm.

use thumb_asm::isa::{self, Decoder, Insn, Operand};

use super::instruction::{Element, Instruction, Width, Work, has_stem};
use crate::arch::thumb::flow_of;
use crate::support::Address;
use crate::support::ranges::span_at;

const FLOAT_STEMS: &str = "vadd vsub vmul vdiv vsqrt vmla vmls vnmul vnmla vnmls vfma vfms vfnma vfnms vabs vneg vcmp";
/// The DSP extension works on the halves or the bytes of one register.
const PACKED_STEMS: &str = "smlad smlsd smlald smlsld smuad smusd";

pub fn decode(address: Address, code: &[u8]) -> Vec<Instruction> {
    let (mut decoder, mut instructions) = (Decoder::at(code, 0, address as u32).target(isa::Target::V8M), Vec::new());
    while let Some(&first_half) = code.get(decoder.pos()..).and_then(<[u8]>::first_chunk) {
        let (offset, bytes) = (decoder.pos(), isa::insn_len(u16::from_le_bytes(first_half)));
        let span = span_at(address.saturating_add(offset as u64), bytes as u64);
        if let Some(decoded) = decoder.next() {
            let instruction = Instruction { work: work_of(&decoded), ..Instruction::plain(span, text_of(&decoded)) };
            instructions.push(instruction.with_flow(flow_of(&decoded), decoded.cond.is_some()));
        } else {
            let halves = code[offset..].as_chunks().0.iter().take(bytes / 2);
            let word = halves.fold(0, |word, &half| word << 16 | u32::from(u16::from_le_bytes(half)));
            instructions.push(Instruction::plain(span, format!(".inst  {word:#06x}")));
            Decoder::skip(&mut decoder, bytes);
        }
    }
    instructions
}

fn text_of(decoded: &Insn) -> String {
    let text = decoded.to_string();
    let (name, operands) = text.split_once(' ').unwrap_or((&text, ""));
    // The crate writes the address of a constant as one more operand, and a condition after the type.
    let name = match (decoded.mnemonic.split_once('.'), decoded.cond) {
        (Some((stem, types)), Some(condition)) => format!("{stem}{}.{types}", condition.suffix()),
        _ => name.into(),
    };
    format!("{name:6} {}", operands.replace("], 0x", "]  @ 0x")).trim_end().into()
}

fn work_of(decoded: &Insn) -> Work {
    let name = decoded.mnemonic;
    let (stem, types) = name.split_once('.').unwrap_or((name, ""));
    let bits = types.trim_start_matches(char::is_alphabetic).parse().ok();
    let element = bits.map(if types.starts_with('f') { Element::Float } else { Element::Integer });
    let is_wide = |operand| matches!(operand, Operand::FpReg(isa::FpReg::Q(_)));
    let is_packed_sum = !name.starts_with('v') && (name.contains("add") || name.contains("sub"));
    match element {
        _ if name == "nop" => Work::Padding,
        Some(_) if has_stem(stem, FLOAT_STEMS) && decoded.operands.as_slice().any(is_wide) => {
            Work::Vector(Width::Bits(128), element)
        }
        Some(float @ Element::Float(_)) if has_stem(stem, FLOAT_STEMS) => Work::ScalarFloat(float),
        _ if has_stem(name, PACKED_STEMS) || (is_packed_sum && name.ends_with("16")) => {
            Work::Vector(Width::Bits(32), Some(Element::Integer(16)))
        }
        _ if is_packed_sum && name.ends_with('8') => Work::Vector(Width::Bits(32), Some(Element::Integer(8))),
        _ => Work::Other,
    }
}
