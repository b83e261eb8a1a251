//! The Thumb instructions of a Cortex-M, through thumb-asm.

use thumb_asm::isa::{self, AddrMode, Insn, Mem, Operand, Reg};

use super::abi::Abi;
use super::code::{Effect, Flow, Register, Step, Target};
use crate::support::Address;

const SP: Register = 13;
const LINK_REGISTER: Register = 14;
const PC: Register = 15;
/// Only these lead to a caller: the two frame pointers that compilers use, and the return address.
const FOLLOWED: [Register; 3] = [7, 11, LINK_REGISTER];

pub const ABI: Abi = Abi {
    stack_pointer: SP,
    frame_pointer: 7,
    instruction_pointer: PC,
    link_register: Some(LINK_REGISTER),
    step,
    ..Abi::FIRMWARE
};

pub const REGISTER_NAMES: &str = "r0 r1 r2 r3 r4 r5 r6 r7 r8 r9 r10 r11 r12 sp/r13 lr/r14 pc/r15";

/// It does not know whether an earlier `it` makes the instruction conditional.
fn step(code: &[u8], at: Address) -> Option<Step> {
    let decoded = isa::decode_at_with(code, 0, at.try_into().ok()?, isa::Target::V8M)?;
    let flow = flow_of(&decoded);
    let effects = match flow {
        Flow::Call(_) => vec![Effect::Forget(LINK_REGISTER)],
        _ => effects_of(&decoded, code),
    };
    Some(Step { end: at + decoded.len() as u64, flow, effects })
}

/// A return or a call is taken to happen, whatever its condition.
pub fn flow_of(decoded: &Insn) -> Flow {
    let operands: Vec<_> = decoded.operands.as_slice().collect();
    let target = decoded.branch_target().map_or(Target::Computed, |address| Target::Direct(address.into()));
    match (decoded.mnemonic, &operands[..], target) {
        ("bl" | "blx" | "blxns", ..) => Flow::Call(target),
        ("b", _, Target::Direct(to)) if decoded.cond.is_some() => Flow::Fork(to),
        ("cbz" | "cbnz", _, Target::Direct(to)) => Flow::Fork(to),
        ("b", ..) => Flow::Jump(target),
        ("udf", ..) => Flow::Trap,
        ("bx" | "bxns", [Operand::Reg(Reg::LR)], _) => Flow::Return,
        _ if !decoded.is_branch() => Flow::Next,
        ("pop", ..) | ("mov", [_, Operand::Reg(Reg::LR)], _) => Flow::Return,
        ("ldr", [_, Operand::Mem(Mem { base: Reg::SP, .. })], _) => Flow::Return,
        _ => Flow::Jump(Target::Computed),
    }
}

fn effects_of(decoded: &Insn, code: &[u8]) -> Vec<Effect> {
    use Operand::{Imm, RegList};

    let (name, operands) = (decoded.mnemonic, decoded.operands.as_slice().collect::<Vec<_>>());
    let add = |to: &Reg, from: &Reg, amount: i64| {
        let amount = if name.starts_with("sub") { -amount } else { amount };
        vec![Effect::Add { to: number(*to), from: number(*from), amount }]
    };
    match (name, &operands[..]) {
        ("push", [RegList(list)]) => {
            let bytes = 4 * i64::from(list.count_ones());
            [move_stack(-bytes)].into_iter().chain(slots(*list).map(store)).collect()
        }
        ("pop", [RegList(list)]) => {
            slots(*list).map(load).chain([move_stack(4 * i64::from(list.count_ones()))]).collect()
        }
        // The third byte counts their words.
        ("vpush", _) => vec![move_stack(-4 * i64::from(code[2]))],
        ("vpop", _) => vec![move_stack(4 * i64::from(code[2]))],
        ("add" | "sub", [Operand::Reg(to), Imm(amount)]) => add(to, to, *amount),
        ("add" | "addw" | "sub" | "subw", [Operand::Reg(to), Operand::Reg(from), Imm(amount)]) => {
            add(to, from, *amount)
        }
        ("mov", [Operand::Reg(to), Operand::Reg(from)]) if *to != Reg::PC => add(to, from, 0),
        ("ldr" | "ldrd" | "str" | "strd", [registers @ .., Operand::Mem(memory)])
            if memory.base == Reg::SP && memory.index.is_none() =>
        {
            stack_access(registers, memory, if name.starts_with("ldr") { load } else { store })
        }
        _ => overwritten(name, &operands).map(Effect::Forget).collect(),
    }
}

fn stack_access(registers: &[Operand], memory: &Mem, access: fn((Register, i64)) -> Effect) -> Vec<Effect> {
    let first = if memory.mode == AddrMode::Offset { memory.displacement() } else { 0 };
    let slots = registers.iter().filter_map(register_in).zip([first, first + 4]);
    let mut effects: Vec<_> = slots.map(access).collect();
    match memory.mode {
        AddrMode::PreIndex => effects.insert(0, move_stack(memory.displacement())),
        AddrMode::PostIndex => effects.push(move_stack(memory.displacement())),
        _ => {}
    }
    effects
}

/// The registers that any other instruction may change.
fn overwritten(name: &str, operands: &[Operand]) -> impl Iterator<Item = Register> + use<> {
    let has_stem = |stems: &[&str]| stems.iter().any(|stem| name.starts_with(stem));
    let results = match name {
        _ if has_stem(&["ldrd", "smull", "umull", "smlal", "umlal", "umaal", "vmov"]) => 2,
        _ if has_stem(&["str", "stm", "ldm", "vldm", "vstm", "cmp", "cmn", "tst", "teq", "cb", "bx"]) => 0,
        _ => 1,
    };
    let mut registers: Vec<_> = operands.iter().take(results).filter_map(register_in).collect();
    for operand in operands {
        match *operand {
            Operand::Mem(memory) if memory.mode != AddrMode::Offset => registers.push(number(memory.base)),
            Operand::RegList(list) if name.starts_with("ldm") => registers.extend(slots(list).map(|slot| slot.0)),
            Operand::Text("sp!") | Operand::SpecialReg("MSP" | "PSP" | "CONTROL") => registers.push(SP),
            _ => {}
        }
    }
    registers.into_iter()
}

fn number(register: Reg) -> Register {
    register.num().into()
}

fn register_in(operand: &Operand) -> Option<Register> {
    if let Operand::Reg(register) = operand { Some(number(*register)) } else { None }
}

/// Each register of a list, with its offset from the first.
fn slots(list: u16) -> impl Iterator<Item = (Register, i64)> {
    (0..=PC).filter(move |register| list >> register & 1 == 1).zip((0..).step_by(4))
}

fn move_stack(amount: i64) -> Effect {
    Effect::Add { to: SP, from: SP, amount }
}

/// To load the program counter is to load the link register and then return.
fn load((register, offset): (Register, i64)) -> Effect {
    let to = if register == PC { LINK_REGISTER } else { register };
    if FOLLOWED.contains(&to) { Effect::Load { to, base: SP, offset } } else { Effect::Forget(to) }
}

fn store((from, offset): (Register, i64)) -> Effect {
    Effect::Store { from, base: SP, offset }
}
