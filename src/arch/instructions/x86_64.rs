//! x86-64 instructions, through iced-x86.

use iced_x86::{
    Decoder, DecoderOptions, FlowControl, Formatter, GasFormatter, InstructionInfoFactory, Mnemonic, OpKind, Register,
};

use super::dataflow;
use super::instruction::{Control, Element, Instruction, Width, Work, has_stem};
use crate::support::Address;
use crate::support::ranges::span_at;

const FLOAT_STEMS: &str = "add sub mul div sqrt rsqrt rcp min max fmadd fmsub fnmadd fnmsub hadd hsub dp round \
                           rndscale scalef cmp comi ucomi";
const FLOAT_LOGIC_STEMS: &str = "andp andnp orp xorp";
const X87_STEMS: &str = "fadd fsub fmul fdiv fsqrt fiadd fisub fimul fidiv fprem";
/// The last letter of these is the size of their elements.
const SIZED_INTEGER_STEMS: &str = "padd psub pmull pmulh pmin pmax pavg pabs psll psrl psra pcmpeq pcmpgt phadd phsub \
                                   prol pror psign popcnt plzcnt";
const OTHER_INTEGER_STEMS: &str = "pmul pmadd psad pdp pand por pxor pternlog pcmp ptest pclmul";
const MOVE_STEMS: &str = "movap movup movdq movnt lddqu maskmov pmaskmov gather pgather scatter pscatter";

pub fn decode(address: Address, code: &[u8]) -> Vec<Instruction> {
    let (mut formatter, mut factory) = (formatter_like_objdump(), InstructionInfoFactory::new());
    let mut instructions = Vec::new();
    for decoded in Decoder::with_ip(64, code, address, DecoderOptions::NONE) {
        let mut text = String::new();
        formatter.format(&decoded, &mut text);
        let control = control_of(&decoded);
        let is_direct = decoded.op0_kind() == OpKind::NearBranch64;
        let has_slot = control != Control::Next && decoded.is_ip_rel_memory_operand();
        instructions.push(Instruction {
            control,
            target: is_direct.then(|| decoded.near_branch_target()),
            slot: has_slot.then(|| decoded.ip_rel_memory_address()),
            work: work_of(&decoded),
            flow: dataflow::x86_64::of(&decoded, &mut factory),
            ..Instruction::plain(span_at(decoded.ip(), decoded.len() as u64), text)
        });
    }
    instructions
}

fn formatter_like_objdump() -> GasFormatter {
    let mut formatter = GasFormatter::new();
    let options = formatter.options_mut();
    options.set_first_operand_char_index(7);
    options.set_uppercase_hex(false);
    options.set_small_hex_numbers_in_decimal(false);
    options.set_branch_leading_zeros(false);
    options.set_rip_relative_addresses(true);
    formatter
}

fn control_of(decoded: &iced_x86::Instruction) -> Control {
    match decoded.flow_control() {
        FlowControl::Call if decoded.mnemonic() == Mnemonic::Syscall => Control::Next,
        FlowControl::Call | FlowControl::IndirectCall => Control::Call,
        FlowControl::UnconditionalBranch | FlowControl::IndirectBranch => Control::Jump,
        FlowControl::ConditionalBranch => Control::Branch,
        FlowControl::Return | FlowControl::Exception => Control::Stop,
        _ => Control::Next,
    }
}

fn work_of(decoded: &iced_x86::Instruction) -> Work {
    if matches!(decoded.mnemonic(), Mnemonic::Nop | Mnemonic::Int3) {
        return Work::Padding;
    }
    let name = format!("{:?}", decoded.mnemonic()).to_lowercase();
    if has_stem(&name, X87_STEMS) {
        return Work::ScalarFloat(Element::Float(80));
    }
    let registers: Vec<Register> = (0..decoded.op_count()).map(|operand| decoded.op_register(operand)).collect();
    let Some(bytes) = registers.iter().filter(|it| it.is_vector_register()).map(|it| it.size()).max() else {
        return Work::Other;
    };
    let (name, width) = (name.strip_prefix('v').unwrap_or(&name), Width::Bits(8 * bytes as u32));
    if has_stem(name, FLOAT_STEMS) {
        return float_work(name, width);
    }
    if let Some((_, to)) = name.strip_prefix("cvt").and_then(|forms| forms.split_once('2'))
        && !to.starts_with('s')
        && !to.ends_with("si")
    {
        let is_float = to.starts_with('p');
        return if is_float { float_work(to.trim_end_matches('x'), width) } else { Work::Vector(width, None) };
    }
    if has_stem(name, MOVE_STEMS) && decoded.op_kinds().any(|kind| kind == OpKind::Memory) {
        return if is_spill_or_constant(decoded) { Work::Other } else { Work::VectorMove(width) };
    }
    let has_one_source = matches!(registers[..], [.., first, second] if first == second);
    let makes_a_constant = has_one_source && has_stem(name, "xorp pxor pcmpeq psub");
    let shifts_whole_register = matches!(name, "pslldq" | "psrldq");
    if makes_a_constant || shifts_whole_register {
        Work::Other
    } else if has_stem(name, FLOAT_LOGIC_STEMS) {
        Work::VectorOrScalar(width, Some(Element::Float(if name.ends_with('d') { 64 } else { 32 })))
    } else if has_stem(name, SIZED_INTEGER_STEMS) {
        Work::Vector(width, integer_element(name))
    } else if has_stem(name, OTHER_INTEGER_STEMS) {
        Work::Vector(width, None)
    } else {
        Work::Other
    }
}

/// Scalar code moves whole registers to and from such fixed places too.
fn is_spill_or_constant(decoded: &iced_x86::Instruction) -> bool {
    matches!(decoded.memory_base(), Register::RSP | Register::RIP) && decoded.memory_index() == Register::None
}

/// A name ends in `s` for scalar or `p` for packed, and then in its precision.
fn float_work(name: &str, width: Width) -> Work {
    let (form, element) = match name.as_bytes() {
        [.., form, b'h'] => (form, Element::Float(16)),
        [.., form, b's'] => (form, Element::Float(32)),
        [.., form, b'd'] => (form, Element::Float(64)),
        _ => return Work::Other,
    };
    if *form == b'p' { Work::Vector(width, Some(element)) } else { Work::ScalarFloat(element) }
}

fn integer_element(name: &str) -> Option<Element> {
    let size = "bwdq".find(name.chars().last()?)?;
    Some(Element::Integer(8 << size))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn work(code: &[u8]) -> Work {
        decode(0, code)[0].work
    }

    #[test]
    fn packed_arithmetic_has_its_width_and_its_elements() {
        let (vaddpd_ymm, paddd) = ([0xc5, 0xfd, 0x58, 0xc1], [0x66, 0x0f, 0xfe, 0xc1]);
        assert_eq!(work(&vaddpd_ymm), Work::Vector(Width::Bits(256), Some(Element::Float(64))));
        let (vcvtdq2pd_ymm, cvtsi2sd) = ([0xc5, 0xfe, 0xe6, 0xc1], [0xf2, 0x0f, 0x2a, 0xc0]);
        assert_eq!([work(&vcvtdq2pd_ymm), work(&cvtsi2sd)], [work(&vaddpd_ymm), Work::Other]);
        assert_eq!(work(&paddd), Work::Vector(Width::Bits(128), Some(Element::Integer(32))));
    }

    #[test]
    fn the_packed_instructions_of_scalar_code_are_no_vector_arithmetic() {
        let (zeroing_pxor, zeroing_xorps) = ([0x66, 0x0f, 0xef, 0xc0], [0x0f, 0x57, 0xc0, 0x90]);
        let (movapd, spill) = ([0x66, 0x0f, 0x28, 0xc1], [0x0f, 0x29, 0x04, 0x24]);
        assert_eq!([zeroing_pxor, zeroing_xorps, movapd, spill].map(|code| work(&code)), [Work::Other; 4]);
        let addsd = [0xf2, 0x0f, 0x58, 0xc1];
        assert_eq!(work(&addsd), Work::ScalarFloat(Element::Float(64)));
    }
}
