//! x86-64, and the calls and jumps of 32-bit x86.

use iced_x86::{Decoder, DecoderOptions, FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpAccess, OpKind};

use super::abi::Abi;
use super::code::{Branch, Effect, Flow, Register, Step, Stub, Target};
use crate::support::Address;
use crate::support::ranges::span_at;

const RBP: Register = 6;
const RSP: Register = 7;

pub const ABI: Abi = Abi {
    word_bytes: 8,
    stack_pointer: RSP,
    frame_pointer: RBP,
    instruction_pointer: 16,
    link_register: None,
    address_mask: u64::MAX,
    system_call_arguments: [5, 4, 1, 10, 8, 9],
    system_call: b"\x0f\x05",
    // mov $15, %rax; syscall
    signal_return: b"\x48\xc7\xc0\x0f\0\0\0\x0f\x05",
    // The `gregset_t` starts at the sixth word of the `ucontext_t`.
    signal_frame_offset: |register| 8 * (5 + [13, 12, 14, 11, 9, 8, 10, 15, 0, 1, 2, 3, 4, 5, 6, 7, 16][register]),
    perf_number: |register| [0, 3, 2, 1, 4, 5, 6, 7, 16, 17, 18, 19, 20, 21, 22, 23, 8][register],
    step,
    dwarf_vendor: gimli::Vendor::Default,
};

const CALL: u8 = 0xe8;
const JUMP: u8 = 0xe9;
const SHORT_JUMP: u8 = 0xeb;
/// The next byte says whether it is a call, a jump or something else, and where the operand is.
const INDIRECT: u8 = 0xff;
/// Starts a conditional jump, among much else.
const ESCAPE: u8 = 0x0f;
const LEA: u8 = 0x8d;
pub const NOP: u8 = 0x90;
const ENDBR64: &[u8] = b"\xf3\x0f\x1e\xfa";

/// It is asked about every byte of a program, so it does without a full decoder.
#[inline(always)]
pub fn branch(code: &[u8], at: Address, is_64_bit: bool, table: impl Fn() -> Option<Address>) -> Option<Branch> {
    const FIXED: u8 = 0x05;
    const FROM_EBX: u8 = 0x83;
    let direct = |bytes: u64, distance: i32, is_call| {
        let span = span_at(at, bytes);
        Some(Branch { target: Target::Direct(span.end.wrapping_add_signed(distance.into())), span, is_call })
    };
    match *code {
        [CALL, a, b, c, d, ..] => direct(5, i32::from_le_bytes([a, b, c, d]), true),
        [JUMP, a, b, c, d, ..] => direct(5, i32::from_le_bytes([a, b, c, d]), false),
        [ESCAPE, 0x80..=0x8f, a, b, c, d, ..] => direct(6, i32::from_le_bytes([a, b, c, d]), false),
        [SHORT_JUMP, distance, ..] => direct(2, (distance as i8).into(), false),
        [INDIRECT, mode, ref operand @ ..] if matches!(mode >> 3 & 7, 2 | 4) => {
            let span = span_at(at, 2 + operand_bytes(mode, operand)?);
            let slot = match (mode & 0xc7, operand.first_chunk().map(|&bytes| i32::from_le_bytes(bytes))) {
                (FIXED, Some(distance)) if is_64_bit => Some(span.end.wrapping_add_signed(distance.into())),
                (FIXED, Some(address)) => Some((address as u32).into()),
                // Position-independent code keeps the offset table's address in EBX.
                (FROM_EBX, Some(distance)) if !is_64_bit => table().map(|it| it.wrapping_add_signed(distance.into())),
                _ => None,
            };
            Some(Branch { span, target: slot.map_or(Target::Computed, Target::Slot), is_call: mode >> 3 & 7 == 2 })
        }
        _ => None,
    }
}

/// The length of the index byte and the displacement that follow a ModR/M byte.
fn operand_bytes(mode: u8, operand: &[u8]) -> Option<u64> {
    let (form, register) = (mode >> 6, mode & 7);
    let has_index = form != 3 && register == 4;
    let base = if has_index { operand.first()? & 7 } else { register };
    let displacement = match (form, base) {
        (1, _) => 1,
        (2, _) | (0, 5) => 4,
        _ => 0,
    };
    Some(u64::from(has_index) + displacement)
}

pub fn stub(code: &[u8], at: Address) -> Option<Stub> {
    let landing_pad = if code.starts_with(ENDBR64) { ENDBR64.len() } else { 0 };
    match step(&code[landing_pad..], at.wrapping_add(landing_pad as u64))?.flow {
        Flow::Jump(Target::Slot(slot)) => Some(Stub { start: at, slot }),
        _ => None,
    }
}

pub fn addresses_taken(code: &[u8], start: Address) -> impl Iterator<Item = (Address, Address)> {
    code.windows(6).zip(span_at(start, code.len() as u64)).filter_map(|(bytes, at)| match *bytes {
        // Position-independent code: lea DISTANCE(%rip), REGISTER.
        [LEA, operands, a, b, c, d] if operands & 0xc7 == 0x05 => {
            Some((at, at.wrapping_add(6).wrapping_add_signed(i32::from_le_bytes([a, b, c, d]).into())))
        }
        // Other code: mov $ADDRESS, REGISTER. A small address would match many constants.
        [0xb8..=0xbf, a, b, c @ 0x20..=0xff, d, _] => Some((at, u32::from_le_bytes([a, b, c, d]).into())),
        _ => None,
    })
}

fn step(code: &[u8], at: Address) -> Option<Step> {
    let instruction = Decoder::with_ip(64, code, at, DecoderOptions::NONE).decode();
    if instruction.is_invalid() {
        return None;
    }
    let target = match instruction.op0_kind() {
        OpKind::NearBranch64 => Target::Direct(instruction.near_branch64()),
        OpKind::Memory if instruction.is_ip_rel_memory_operand() => Target::Slot(instruction.ip_rel_memory_address()),
        _ => Target::Computed,
    };
    let flow = match instruction.flow_control() {
        _ if instruction.mnemonic() == Mnemonic::Syscall => Flow::Next,
        _ if instruction.mnemonic() == Mnemonic::Hlt => Flow::Trap,
        FlowControl::Call | FlowControl::IndirectCall => Flow::Call(target),
        FlowControl::UnconditionalBranch | FlowControl::IndirectBranch => Flow::Jump(target),
        FlowControl::ConditionalBranch => Flow::Fork(instruction.near_branch_target()),
        FlowControl::Return => Flow::Return,
        FlowControl::Interrupt | FlowControl::Exception => Flow::Trap,
        FlowControl::Next | FlowControl::XbeginXabortXend => Flow::Next,
    };
    let effects = match flow {
        Flow::Next => followed_effects(&instruction).unwrap_or_else(|| other_effects(&instruction)),
        _ => Vec::new(),
    };
    Some(Step { end: instruction.next_ip(), flow, effects })
}

/// DWARF's number for a whole general register.
fn number_of(register: iced_x86::Register) -> Option<Register> {
    register.is_gpr64().then(|| [0, 2, 1, 3, RSP, RBP, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15][register.number()])
}

/// Of the instructions that build and remove frames.
fn followed_effects(instruction: &Instruction) -> Option<Vec<Effect>> {
    let register = |operand| number_of(instruction.try_op_register(operand).ok()?);
    let constant = || instruction.try_immediate(1).ok();
    let is_plain = instruction.memory_index() == iced_x86::Register::None;
    let base = number_of(instruction.memory_base()).filter(|_| is_plain);
    let offset = instruction.memory_displacement64().cast_signed();
    let add = |to, amount| Effect::Add { to, from: to, amount };
    let pop = |to| [Effect::Load { to, base: RSP, offset: 0 }, add(RSP, 8)];
    Some(match instruction.mnemonic() {
        Mnemonic::Push => vec![Effect::Store { from: register(0)?, base: RSP, offset: -8 }, add(RSP, -8)],
        Mnemonic::Pop => pop(register(0)?).into(),
        Mnemonic::Leave => [&[Effect::Add { to: RSP, from: RBP, amount: 0 }], &pop(RBP)[..]].concat(),
        Mnemonic::Add => vec![add(register(0)?, constant()?.cast_signed())],
        Mnemonic::Sub => vec![add(register(0)?, constant()?.cast_signed().wrapping_neg())],
        Mnemonic::And => vec![Effect::Mask { register: register(0)?, mask: constant()? }],
        Mnemonic::Lea => vec![Effect::Add { to: register(0)?, from: base?, amount: offset }],
        Mnemonic::Mov => vec![match (register(0), register(1)) {
            (Some(to), Some(from)) => Effect::Add { to, from, amount: 0 },
            (Some(to), None) => Effect::Load { to, base: base?, offset },
            (None, from) => Effect::Store { from: from?, base: base?, offset },
        }],
        _ => return None,
    })
}

fn other_effects(instruction: &Instruction) -> Vec<Effect> {
    let amount = instruction.stack_pointer_increment().into();
    let mut effects = Vec::new();
    for used in InstructionInfoFactory::new().info(instruction).used_registers() {
        let is_written = !matches!(used.access(), OpAccess::Read | OpAccess::CondRead);
        match number_of(used.register().full_register()) {
            Some(RSP) if is_written && amount != 0 => effects.push(Effect::Add { to: RSP, from: RSP, amount }),
            Some(register) if is_written => effects.push(Effect::Forget(register)),
            _ => {}
        }
    }
    effects
}
