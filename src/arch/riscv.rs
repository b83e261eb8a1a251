//! 32-bit RISC-V, through disc-v, which gives each instruction as objdump writes it.

use disc_v::{Decoder, Extension, Isa};

use super::abi::Abi;
use super::code::{Effect, Flow, Register, Step, Target};
use crate::support::Address;

const LINK_REGISTER: Register = 1;
const SP: Register = 2;
const FRAME_POINTER: Register = 8;

pub const ABI: Abi = Abi {
    stack_pointer: SP,
    frame_pointer: FRAME_POINTER,
    instruction_pointer: 32,
    link_register: Some(LINK_REGISTER),
    step,
    ..Abi::FIRMWARE
};

pub const REGISTER_NAMES: &str = "zero/x0 ra/x1 sp/x2 gp/x3 tp/x4 t0/x5 t1/x6 t2/x7 s0/fp/x8 s1/x9 a0/x10 a1/x11 \
    a2/x12 a3/x13 a4/x14 a5/x15 a6/x16 a7/x17 s2/x18 s3/x19 s4/x20 s5/x21 s6/x22 s7/x23 s8/x24 s9/x25 s10/x26 s11/x27 \
    t3/x28 t4/x29 t5/x30 t6/x31 pc";

/// The push and pop of Zcmp take the encodings of some stores of doubles, so a program has only one or the other.
pub fn decoder(is_64_bit: bool, has_zcmp: bool) -> Decoder {
    let usual = Decoder::new(if is_64_bit { Isa::Rv64 } else { Isa::Rv32 });
    if has_zcmp { usual.without(Extension::Zcd).try_with(Extension::Zcmp) } else { usual }
}

/// An `auipc` and the `jalr` that completes it are one step. A store that is mistaken for Zcmp only loses the stack
/// pointer, which leaves the function to its unwind table.
fn step(code: &[u8], at: Address) -> Option<Step> {
    let decoder = decoder(false, true);
    let mut instructions = decoder.disassemble(at, code);
    let mut decoded = instructions.next().filter(|decoded| decoded.raw() != 0)?;
    let mut flow = flow_of(&decoded, None);
    if decoded.mnemonic() == "auipc"
        && let Some(next) = instructions.next().filter(|next| far_target(&decoded, next).is_some())
    {
        (flow, decoded) = (flow_of(&next, Some(&decoded)), next);
    }
    Some(Step { end: decoded.pc() + decoded.length() as u64, flow, effects: effects_of(&decoded, flow) })
}

pub fn flow_of(decoded: &disc_v::Instruction, before: Option<&disc_v::Instruction>) -> Flow {
    let operands = decoded.operands().to_string();
    let written = operands.rsplit_once("0x").and_then(|(_, digits)| Address::from_str_radix(digits, 16).ok());
    let far = before.and_then(|before| far_target(before, decoded)).map_or(Target::Computed, Target::Direct);
    match (decoded.mnemonic(), written) {
        ("jal", Some(to)) => Flow::Call(Target::Direct(to)),
        ("j", Some(to)) => Flow::Jump(Target::Direct(to)),
        ("jalr", _) => Flow::Call(far),
        ("jr", _) => Flow::Jump(far),
        ("ret" | "mret" | "sret" | "cm.popret" | "cm.popretz", _) => Flow::Return,
        ("unimp", _) => Flow::Trap,
        (name, Some(to)) if ["beq", "bne", "blt", "bge", "bgt", "ble"].iter().any(|it| name.starts_with(it)) => {
            Flow::Fork(to)
        }
        _ => Flow::Next,
    }
}

/// Where a `jalr` leads, if the `auipc` before it has set its register.
fn far_target(auipc: &disc_v::Instruction, jalr: &disc_v::Instruction) -> Option<Address> {
    let (upper, lower) = (auipc.raw() as u32, jalr.raw() as u32);
    let is_pair = upper & 0x7f == 0x17 && lower & 0x707f == 0x67 && upper >> 7 & 31 == lower >> 15 & 31;
    let distance = i64::from((upper & !0xfff).cast_signed()) + i64::from(lower.cast_signed() >> 20);
    let mask = Address::MAX >> (64 - auipc.isa().xlen());
    is_pair.then(|| auipc.pc().wrapping_add_signed(distance) & mask)
}

fn effects_of(decoded: &disc_v::Instruction, flow: Flow) -> Vec<Effect> {
    let text = decoded.operands().to_string();
    let operands: Vec<_> = text.split([',', '(', ')']).collect();
    let register = |index: usize| register_named(operands.get(index)?);
    let number = |index: usize| operands.get(index)?.parse::<i64>().ok();
    let saves_out_of_sight = || vec![Effect::Store { from: LINK_REGISTER, base: SP, offset: 0 }, Effect::Forget(SP)];
    let followed = || match decoded.mnemonic() {
        "addi" => Some(Effect::Add { to: register(0)?, from: register(1)?, amount: number(2)? }),
        "mv" => Some(Effect::Add { to: register(0)?, from: register(1)?, amount: 0 }),
        "sw" if register(2)? == SP => Some(Effect::Store { from: register(0)?, base: SP, offset: number(1)? }),
        "lw" if register(2)? == SP && matches!(register(0)?, LINK_REGISTER | FRAME_POINTER) => {
            Some(Effect::Load { to: register(0)?, base: SP, offset: number(1)? })
        }
        "sb" | "sh" | "sw" => None,
        _ => register(0).map(Effect::Forget),
    };
    match (decoded.mnemonic(), flow) {
        // The return from a trap has no use for the link register.
        ("mret" | "sret", _) => vec![Effect::Forget(LINK_REGISTER)],
        ("cm.push", _) => saves_out_of_sight(),
        ("cm.pop" | "cm.popret" | "cm.popretz", _) => vec![Effect::Forget(SP)],
        // This is how -msave-restore calls the code that makes a frame.
        (_, Flow::Call(Target::Direct(_))) if decoded.length() == 4 && decoded.raw() >> 7 & 31 == 5 => {
            saves_out_of_sight()
        }
        (_, Flow::Call(_)) => vec![Effect::Forget(LINK_REGISTER)],
        (_, Flow::Next) => followed().into_iter().collect(),
        _ => Vec::new(),
    }
}

fn register_named(name: &str) -> Option<Register> {
    REGISTER_NAMES.split(' ').position(|names| names.split('/').next() == Some(name))
}
