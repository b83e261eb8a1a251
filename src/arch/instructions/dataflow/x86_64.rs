//! The dataflow of x86-64 instructions.

use iced_x86::Register as Named;
use iced_x86::{FlowControl, Instruction, InstructionInfo, InstructionInfoFactory, Mnemonic, OpAccess, OpKind};

use super::{Access, Dataflow, FIRST_VECTOR, Formula, Operation, RegisterSet};
use crate::arch::code::Register;

/// DWARF's number for each general register, in the order of their encoding.
const DWARF_NUMBERS: [Register; 16] = [0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15];
/// All but `rbx`, `rbp`, `rsp` and `r12` to `r15`.
const CHANGED_BY_A_CALL: RegisterSet = RegisterSet(!0xf0c8);

pub fn of(decoded: &Instruction, factory: &mut InstructionInfoFactory) -> Dataflow {
    let info = factory.info(decoded);
    let mut flow =
        Dataflow { memory: access_of(decoded, info), operation: operation_of(decoded), ..Dataflow::default() };
    for used in info.used_registers() {
        flow.reads.extend(number_of(used.register()).filter(|_| reads(used.access())));
        flow.writes.extend(number_of(used.register()).filter(|_| writes(used.access())));
    }
    if matches!(decoded.flow_control(), FlowControl::Call | FlowControl::IndirectCall) {
        flow.writes = CHANGED_BY_A_CALL;
    }
    flow.results.extend(result_of(decoded));
    flow
}

fn reads(access: OpAccess) -> bool {
    matches!(access, OpAccess::Read | OpAccess::CondRead | OpAccess::ReadWrite | OpAccess::ReadCondWrite)
}

fn writes(access: OpAccess) -> bool {
    matches!(access, OpAccess::Write | OpAccess::CondWrite | OpAccess::ReadWrite | OpAccess::ReadCondWrite)
}

fn number_of(register: Named) -> Option<Register> {
    if register.is_vector_register() {
        return Some(FIRST_VECTOR + register.number());
    }
    DWARF_NUMBERS.get(register.full_register().number()).copied().filter(|_| register.is_gpr())
}

/// `None` where the registers do not give it, as for a gather or a thread's own variable.
fn address_of(decoded: &Instruction) -> Option<Formula> {
    if decoded.is_vsib() || matches!(decoded.segment_prefix(), Named::FS | Named::GS) {
        return None;
    }
    let (base, index) = (number_of(decoded.memory_base()), number_of(decoded.memory_index()));
    let constant = decoded.memory_displacement64().cast_signed();
    Some(Formula { constant, ..Formula::indexed(base, index, decoded.memory_index_scale().into()) })
}

fn access_of(decoded: &Instruction, info: &InstructionInfo) -> Option<Access> {
    let access = info.op_access(decoded.op_kinds().position(|kind| kind == OpKind::Memory)? as u32);
    let address = address_of(decoded).filter(|_| reads(access) || writes(access))?;
    Some(Access {
        address,
        bytes: decoded.memory_size().size() as u64,
        is_read: reads(access),
        is_written: writes(access),
        is_in_frame: matches!(decoded.memory_base(), Named::RSP | Named::RBP) && address.index.is_none(),
    })
}

fn result_of(decoded: &Instruction) -> Option<(Register, Formula)> {
    use Mnemonic::*;
    if decoded.mnemonic() == Cdqe {
        return Some((0, Formula { is_narrow: true, ..Formula::offset(Some(0), 0) }));
    }
    let target = Some(decoded.op0_register()).filter(|register| register.is_gpr32() || register.is_gpr64())?;
    let (to, from) = (number_of(target), number_of(decoded.op1_register()).filter(|&from| from < FIRST_VECTOR));
    let immediate = decoded.try_immediate(decoded.op_count() - 1).ok().map(u64::cast_signed);
    let formula = match (decoded.mnemonic(), from, immediate) {
        (Lea, ..) => address_of(decoded)?,
        (Mov | Movsxd, Some(_), _) => Formula::offset(from, 0),
        (Mov, _, Some(constant)) => Formula::offset(None, constant),
        (Xor, ..) if from == to => Formula::default(),
        (Inc, ..) => Formula::offset(to, 1),
        (Dec, ..) => Formula::offset(to, -1),
        (Add, Some(_), _) => Formula::indexed(to, from, 1),
        (Sub, Some(_), _) => Formula::indexed(to, from, -1),
        (Add, _, Some(constant)) => Formula::offset(to, constant),
        (Sub, _, Some(constant)) => Formula::offset(to, constant.wrapping_neg()),
        (Shl | Sal, _, Some(bits)) => Formula::indexed(None, to, 1 << (bits & 63)),
        (Imul, Some(_), Some(scale)) => Formula::indexed(None, from, scale),
        (Imul, Some(_), None) => Formula { factor: from, ..Formula::indexed(None, to, 1) },
        _ => return None,
    };
    Some((to?, Formula { is_narrow: target.is_gpr32() || decoded.mnemonic() == Movsxd, ..formula }))
}

fn operation_of(decoded: &Instruction) -> Operation {
    use Mnemonic::*;
    let register = |operand: u32| number_of(decoded.op_register(operand));
    let accumulation = || register(0).map_or(Operation::Other, Operation::Accumulation);
    match decoded.mnemonic() {
        Div | Idiv | Divss | Divsd | Divps | Divpd | Vdivss | Vdivsd | Vdivps | Vdivpd => {
            Operation::Division(register(decoded.op_count() - 1))
        }
        Fdiv | Fdivp | Fdivr | Fdivrp => Operation::Division(None),
        Sqrtss | Sqrtsd | Sqrtps | Sqrtpd | Vsqrtss | Vsqrtsd | Vsqrtps | Vsqrtpd | Fsqrt => Operation::SquareRoot,
        Addss | Addsd | Subss | Subsd | Vfmadd231ss | Vfmadd231sd | Vfnmadd231ss | Vfnmadd231sd => accumulation(),
        Vaddss | Vaddsd | Vsubss | Vsubsd if register(0) == register(1) => accumulation(),
        Vaddss | Vaddsd if register(0) == register(2) => accumulation(),
        _ => Operation::Other,
    }
}
