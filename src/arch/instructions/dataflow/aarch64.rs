//! The dataflow of AArch64 instructions. The decoder gives only their operands, so their names tell what is written.

use yaxpeax_arm::armv8::a64::{Instruction, Opcode, Operand, SIMDSizeCode, ShiftStyle, SizeCode};

use super::{Access, Dataflow, FIRST_VECTOR, Formula, Operation, RegisterSet};
use crate::arch::code::Register;

const FRAME_POINTER: Register = 29;
const STACK_POINTER: Register = 31;
/// All but `x19` to `x29`, `sp` and `v8` to `v15`.
const CHANGED_BY_A_CALL: RegisterSet = RegisterSet(!0xff00_bff8_0000);
/// These read a word of memory and write it.
const ATOMIC_STEMS: [&str; 10] = ["ldadd", "ldclr", "ldeor", "ldset", "ldsm", "ldum", "swp", "cas", "stadd", "stset"];
const READ_ONLY_STEMS: [&str; 10] = ["cb", "tbz", "tbnz", "ccm", "fcmp", "fccmp", "br", "ret", "msr", "prf"];

/// For one that the decoder does not know, which may have written anything.
pub fn unknown() -> Dataflow {
    Dataflow { writes: RegisterSet(u64::MAX), ..Dataflow::default() }
}

/// `name` is its mnemonic, or that of its alias.
pub fn of(decoded: &Instruction, name: &str) -> Dataflow {
    let starts_with_any = |stems: &[&str]| stems.iter().any(|stem| name.starts_with(stem));
    let (is_atomic, is_load, is_store) =
        (starts_with_any(&ATOMIC_STEMS), name.starts_with("ld"), name.starts_with("st"));
    let transferred = decoded.operands.iter().take_while(|operand| address_of(operand).is_none());
    let written_operands = match () {
        () if is_load || is_atomic => transferred.clone().count(),
        // An exclusive store writes its status.
        () if is_store => usize::from(name.contains('x')),
        () => usize::from(!starts_with_any(&READ_ONLY_STEMS)),
    };
    let mut flow = Dataflow { operation: operation_of(decoded), ..Dataflow::default() };
    for (place, operand) in decoded.operands.iter().enumerate() {
        match address_of(operand) {
            Some((address, new_base)) => {
                let sizes = transferred.clone().map(bytes_of);
                let bytes = narrow_bytes(name).unwrap_or(if is_atomic { sizes.take(1).sum() } else { sizes.sum() });
                let is_in_frame =
                    matches!(address.base, Some(FRAME_POINTER | STACK_POINTER)) && address.index.is_none();
                let (is_read, is_written) = (is_load || is_atomic, is_store || is_atomic);
                let access = Access { address, bytes, is_read, is_written, is_in_frame };
                flow.memory = (is_read || is_written).then_some(access);
                flow.reads.extend(address.registers());
                flow.results.extend(address.base.zip(new_base));
                flow.writes.extend(new_base.and(address.base));
            }
            None if place < written_operands => flow.writes.extend(number_of(operand)),
            None => flow.reads.extend(number_of(operand)),
        }
    }
    if name.starts_with("bl") {
        flow.writes = CHANGED_BY_A_CALL;
    }
    flow.results.extend(result_of(decoded));
    flow
}

/// `None` for the zero register too.
fn number_of(operand: &Operand) -> Option<Register> {
    match *operand {
        Operand::RegisterOrSP(_, number) => Some(number.into()),
        Operand::Register(_, number) | Operand::RegShift(_, _, _, number) => general(number),
        Operand::SIMDRegister(_, number)
        | Operand::SIMDRegisterElements(_, number, _)
        | Operand::SIMDRegisterElementsLane(_, number, ..)
        | Operand::SIMDRegisterGroup(_, number, ..) => Some(FIRST_VECTOR + Register::from(number & 31)),
        _ => None,
    }
}

fn general(number: u16) -> Option<Register> {
    (number < 31).then_some(number.into())
}

/// With the new value of its base register, if that is changed.
fn address_of(operand: &Operand) -> Option<(Formula, Option<Formula>)> {
    let at = |base: u16, offset: i32| Formula::offset(Some(base.into()), offset.into());
    let indexed = |base: u16, index: u16, shift: u8| Formula::indexed(Some(base.into()), general(index), 1 << shift);
    Some(match *operand {
        Operand::RegRegOffset(base, index, _, _, shift) => (indexed(base, index, shift), None),
        Operand::RegPreIndex(base, offset, writes_back) => (at(base, offset), writes_back.then(|| at(base, offset))),
        Operand::RegPostIndex(base, offset) => (at(base, 0), Some(at(base, offset))),
        Operand::RegPostIndexReg(base, index) => (at(base, 0), Some(indexed(base, index, 0))),
        _ => return None,
    })
}

fn bytes_of(operand: &Operand) -> u64 {
    let of_vector = |size| match size {
        SIMDSizeCode::B => 1,
        SIMDSizeCode::H => 2,
        SIMDSizeCode::S => 4,
        SIMDSizeCode::D => 8,
        SIMDSizeCode::Q => 16,
    };
    match *operand {
        Operand::Register(SizeCode::W, _) => 4,
        Operand::SIMDRegister(size, _) | Operand::SIMDRegisterGroupLane(_, size, ..) => of_vector(size),
        Operand::SIMDRegisterGroup(size, _, _, count) => of_vector(size) * u64::from(count),
        _ => 8,
    }
}

/// Of a transfer of less than its register.
fn narrow_bytes(name: &str) -> Option<u64> {
    [("b", 1), ("h", 2), ("sw", 4)].into_iter().find(|(ending, _)| name.ends_with(ending)).map(|(_, bytes)| bytes)
}

fn result_of(decoded: &Instruction) -> Option<(Register, Formula)> {
    let [target, first, second, third] = &decoded.operands;
    let (Operand::Register(size, _) | Operand::RegisterOrSP(size, _)) = *target else { return None };
    let (from, is_narrow) = (number_of(first), size == SizeCode::W);
    let formula = match (decoded.opcode, *first, *second, *third) {
        (Opcode::ADD | Opcode::ADDS, ..) => sum_with(from, second, 1)?,
        (Opcode::SUB | Opcode::SUBS, ..) => sum_with(from, second, -1)?,
        (Opcode::ORR, Operand::Register(_, 31), ..) => sum_with(None, second, 1)?,
        (Opcode::MOVZ, ..) => sum_with(None, first, 1)?,
        (Opcode::MADD | Opcode::SMADDL | Opcode::UMADDL, ..) => {
            Formula { factor: Some(number_of(second)?), ..Formula::indexed(number_of(third), from, 1) }
        }
        // `sxtw`, and the shifts to the left.
        (Opcode::SBFM, _, Operand::Immediate(0), Operand::Immediate(31)) => Formula::offset(from, 0),
        (Opcode::SBFM | Opcode::UBFM, _, Operand::Immediate(rotation), Operand::Immediate(top)) if top < rotation => {
            Formula::indexed(None, from, 1 << (if is_narrow { 32u32 } else { 64 }).checked_sub(rotation)?)
        }
        _ => return None,
    };
    Some((number_of(target)?, Formula { is_narrow, ..formula }))
}

fn sum_with(base: Option<Register>, operand: &Operand, sign: i64) -> Option<Formula> {
    use ShiftStyle::{LSL, SXTW, SXTX, UXTW, UXTX};
    Some(match *operand {
        Operand::Immediate(constant) => Formula::offset(base, sign * i64::from(constant)),
        Operand::ImmShift(constant, shift) => Formula::offset(base, sign * (i64::from(constant) << shift)),
        Operand::Register(_, index) => Formula::indexed(base, general(index), sign),
        Operand::RegShift(LSL | SXTW | SXTX | UXTW | UXTX, shift, _, index) => {
            Formula::indexed(base, general(index), sign << shift)
        }
        _ => return None,
    })
}

fn operation_of(decoded: &Instruction) -> Operation {
    let [target, first, second, third] = decoded.operands.each_ref().map(number_of);
    let is_scalar = matches!(decoded.operands[0], Operand::SIMDRegister(..));
    let accumulates = match decoded.opcode {
        Opcode::SDIV | Opcode::UDIV | Opcode::FDIV => return Operation::Division(second),
        Opcode::FSQRT => return Operation::SquareRoot,
        Opcode::FADD => target == first || target == second,
        Opcode::FSUB => target == first,
        Opcode::FMADD | Opcode::FMSUB => target == third,
        _ => false,
    };
    target.filter(|_| accumulates && is_scalar).map_or(Operation::Other, Operation::Accumulation)
}
