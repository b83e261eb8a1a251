//! RISC-V instructions, through disc-v.

use super::instruction::{Element, Instruction, Width, Work, has_stem};
use crate::arch::riscv::{decoder, flow_of};
use crate::support::Address;
use crate::support::ranges::span_at;

const FLOAT_STEMS: &str = "fadd fsub fmul fdiv fsqrt fmadd fmsub fnmadd fnmsub fmin fmax";
/// Vector instructions that set the length, or only move or rearrange elements.
const NO_ARITHMETIC_STEMS: &str = "vset vmv vfmv vslide vfslide vrgather vmerge vfmerge vcompress vid";
const VECTOR_MOVE_STEMS: &str = "vl vse8 vse16 vse32 vse64 vsse vsux vsox vs1r vs2r vs4r vs8r vsm.";

pub fn decode(address: Address, code: &[u8], is_64_bit: bool, has_zcmp: bool) -> Vec<Instruction> {
    let (mut instructions, mut before) = (Vec::new(), None);
    for decoded in decoder(is_64_bit, has_zcmp).disassemble(address, code) {
        let (text, span) = (decoded.to_string(), span_at(decoded.pc(), decoded.length() as u64));
        let (name, operands) = text.split_once(' ').unwrap_or((&text, ""));
        let text = format!("{name:6} {operands}").trim_end().into();
        let instruction = Instruction { work: work_of(name), ..Instruction::plain(span, text) };
        instructions.push(instruction.with_flow(flow_of(&decoded, before.as_ref()), false));
        before = Some(decoded);
    }
    instructions
}

fn work_of(name: &str) -> Work {
    match name.rsplit_once('.') {
        _ if name == "nop" => Work::Padding,
        Some((_, "s")) if has_stem(name, FLOAT_STEMS) => Work::ScalarFloat(Element::Float(32)),
        Some((_, "d")) if has_stem(name, FLOAT_STEMS) => Work::ScalarFloat(Element::Float(64)),
        _ if has_stem(name, VECTOR_MOVE_STEMS) => Work::VectorMove(Width::Scalable),
        // The size of the elements is not in the instruction.
        _ if name.starts_with('v') && !has_stem(name, NO_ARITHMETIC_STEMS) => Work::Vector(Width::Scalable, None),
        _ => Work::Other,
    }
}
