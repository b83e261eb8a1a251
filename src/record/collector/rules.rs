//! What `.eh_frame` says about getting from one frame to its caller's.
//!
//! gimli reads the tables. Every register is restored, and expressions may read the stack, because GCC's frames that
//! align the stack for AVX need that, as do the frames of signal handlers and of the loader.

use gimli::{
    BaseAddresses, CfaRule, EhFrame, EhFrameHdr, Encoding, EndianSlice, EvaluationResult, Expression, LittleEndian,
    Location, RegisterRule, UnwindContext, UnwindSection, Value,
};
use goblin::elf::program_header::PT_GNU_EH_FRAME;

use super::snapshot::{INSTRUCTION_POINTER, Registers, STACK_POINTER};
use crate::record::files::ModuleFile;
use crate::support::Address;

const ENCODING: Encoding = Encoding { format: gimli::Format::Dwarf32, version: 4, address_size: 8 };
const MAX_OPERATIONS: u32 = 256;

/// Reads a word of the stack.
pub type Stack<'s> = &'s dyn Fn(u64) -> Option<u64>;

pub struct Rule {
    pub function_start: Address,
    /// The canonical frame address, which is the caller's stack pointer.
    frame: Formula,
    restored: Vec<(usize, Formula)>,
    /// The kernel's return from a signal handler. The next frame was interrupted, and made no call.
    pub is_signal_frame: bool,
    /// The first frame of a thread or process.
    pub is_outermost: bool,
}

enum Formula {
    FromRegister(usize, i64),
    FromFrame(i64),
    Expression(Box<[u8]>),
    SavedAt(Box<Formula>),
}

impl Rule {
    pub fn find(file: &ModuleFile, address: Address) -> Option<Self> {
        let index_address = file.segment(PT_GNU_EH_FRAME)?.p_vaddr;
        let bases = BaseAddresses::default().set_eh_frame_hdr(index_address);
        let index = EhFrameHdr::new(file.bytes_from(index_address)?, LittleEndian).parse(&bases, 8).ok()?;
        let tables_address = index.eh_frame_ptr().direct().ok()?;
        let tables = EhFrame::new(file.bytes_from(tables_address)?, LittleEndian);
        let bases = bases.set_eh_frame(tables_address);
        let entry = index.table()?.fde_for_address(&tables, &bases, address, EhFrame::cie_from_offset).ok()?;
        let mut context = UnwindContext::new();
        let row = entry.unwind_info_for_address(&tables, &bases, &mut context, address).ok()?;

        let expression =
            |it: &gimli::UnwindExpression<usize>| Some(Formula::Expression(it.get(&tables).ok()?.0.slice().into()));
        let frame = match row.cfa() {
            CfaRule::RegisterAndOffset { register, offset } => Formula::FromRegister(register.0.into(), *offset),
            CfaRule::Expression(it) => expression(it)?,
        };
        let mut restored = Vec::new();
        for (register, rule) in row.registers().filter(|(register, _)| usize::from(register.0) <= INSTRUCTION_POINTER) {
            let formula = match rule {
                RegisterRule::Offset(offset) => Formula::SavedAt(Formula::FromFrame(*offset).into()),
                RegisterRule::ValOffset(offset) => Formula::FromFrame(*offset),
                RegisterRule::Register(other) => Formula::FromRegister(other.0.into(), 0),
                RegisterRule::Expression(it) => Formula::SavedAt(expression(it)?.into()),
                RegisterRule::ValExpression(it) => expression(it)?,
                _ => continue,
            };
            restored.push((register.0.into(), formula));
        }
        let is_outermost = restored.iter().all(|&(register, _)| register != INSTRUCTION_POINTER);
        let (function_start, is_signal_frame) = (entry.initial_address(), entry.is_signal_trampoline());
        Some(Self { function_start, frame, restored, is_signal_frame, is_outermost })
    }

    /// The room of the registers that the prologue pushes after the return address and the frame pointer.
    pub fn pushed_bytes(&self) -> u64 {
        8 * self.restored.len().saturating_sub(2) as u64
    }

    /// The caller's registers, if its return address can be read.
    pub fn apply(&self, registers: &Registers, stack: Stack) -> Option<Registers> {
        let frame = self.frame.value(None, registers, stack)?;
        let mut caller = *registers;
        caller[STACK_POINTER] = Some(frame);
        for (register, formula) in &self.restored {
            // Compilers do not say when an epilogue has popped a register, which leaves its place below the stack.
            let is_popped = match formula {
                Formula::SavedAt(place) => place.value(Some(frame), registers, stack) < registers[STACK_POINTER],
                _ => false,
            };
            if !is_popped || *register == INSTRUCTION_POINTER {
                caller[*register] = formula.value(Some(frame), registers, stack);
            }
        }
        caller[INSTRUCTION_POINTER].and(Some(caller))
    }
}

impl Formula {
    fn value(&self, frame: Option<u64>, registers: &Registers, stack: Stack) -> Option<u64> {
        match self {
            Self::FromRegister(register, offset) => Some((*registers.get(*register)?)?.wrapping_add_signed(*offset)),
            Self::FromFrame(offset) => Some(frame?.wrapping_add_signed(*offset)),
            Self::Expression(bytes) => evaluate(bytes, frame, registers, stack),
            Self::SavedAt(place) => stack(place.value(frame, registers, stack)?),
        }
    }
}

fn evaluate(bytes: &[u8], frame: Option<u64>, registers: &Registers, stack: Stack) -> Option<u64> {
    let mut evaluation = Expression(EndianSlice::new(bytes, LittleEndian)).evaluation(ENCODING);
    evaluation.set_max_iterations(MAX_OPERATIONS);
    if let Some(frame) = frame {
        evaluation.set_initial_value(frame);
    }
    let mut step = evaluation.evaluate();
    loop {
        step = match step.ok()? {
            EvaluationResult::Complete => break,
            EvaluationResult::RequiresMemory { address, size: 8, .. } => {
                evaluation.resume_with_memory(Value::Generic(stack(address)?))
            }
            EvaluationResult::RequiresRegister { register, .. } => {
                evaluation.resume_with_register(Value::Generic((*registers.get(usize::from(register.0))?)?))
            }
            _ => return None,
        };
    }
    match evaluation.as_result().first()?.location {
        Location::Address { address } => Some(address),
        _ => None,
    }
}

/// Whether the instruction before `address` can be a call, as it is before a true return address.
pub fn follows_a_call(file: &ModuleFile, address: Address) -> bool {
    const DIRECT_CALL: u8 = 0xe8;
    let Some(before) = file.bytes_from(address.wrapping_sub(7)).and_then(<[u8]>::first_chunk::<7>) else {
        return false;
    };
    // An indirect call is `ff /2`, and takes 2, 3, 4, 6 or 7 bytes.
    let is_indirect = |length: usize| before[7 - length] == 0xff && (before[8 - length] >> 3) & 7 == 2;
    before[2] == DIRECT_CALL || [2, 3, 4, 6, 7].into_iter().any(is_indirect)
}
