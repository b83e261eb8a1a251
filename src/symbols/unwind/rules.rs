//! What an unwind table says about getting from one frame to its caller's.
//!
//! gimli reads the tables. Every register is restored, and expressions may read the stack, because GCC's frames that
//! align the stack for AVX need that, as do the frames of signal handlers and of the loader.

use gimli::{
    BaseAddresses, CfaRule, Encoding, EndianSlice, EvaluationResult, Expression, FrameDescriptionEntry, LittleEndian,
    Location, RegisterRule, UnwindContext, UnwindSection, Value,
};

use crate::arch::{Abi, Register, Registers};
use crate::support::Address;
use crate::support::ranges::{Span, span_at};

const ENCODING: Encoding = Encoding { format: gimli::Format::Dwarf32, version: 4, address_size: 8 };
const MAX_OPERATIONS: u32 = 256;

/// Reads a word of the stack.
pub type Stack<'s> = &'s dyn Fn(u64) -> Option<u64>;

pub type Bytes<'f> = EndianSlice<'f, LittleEndian>;

pub struct Rule {
    pub function: Span,
    /// The canonical frame address, which is the caller's stack pointer.
    frame: Formula,
    restored: Vec<(Register, Formula)>,
    /// The register that holds the return address once the others are restored.
    return_address: Register,
    /// The kernel's return from a signal handler. The next frame was interrupted, and made no call.
    pub is_signal_frame: bool,
    /// The first frame of a thread or process.
    pub is_outermost: bool,
}

/// What most rules come to, for a walk that knows only the stack and frame pointers.
pub enum SimpleRule {
    Outermost,
    /// `frame` leads from one of the two pointers to the caller's stack pointer, and the others from there to where
    /// the caller's values are saved.
    Offsets {
        is_from_frame_pointer: bool,
        frame: i64,
        return_address: i64,
        frame_pointer: Option<i64>,
    },
}

enum Formula {
    FromRegister(Register, i64),
    FromFrame(i64),
    Expression(Box<[u8]>),
    SavedAt(Box<Formula>),
}

impl Rule {
    pub fn from_table<'f>(
        section: &impl UnwindSection<Bytes<'f>>,
        bases: &BaseAddresses,
        entry: &FrameDescriptionEntry<Bytes<'f>>,
        address: Address,
        abi: &Abi,
    ) -> Option<Self> {
        let mut context = UnwindContext::new();
        let row = entry.unwind_info_for_address(section, bases, &mut context, address).ok()?;
        let expression =
            |it: &gimli::UnwindExpression<usize>| Some(Formula::Expression(it.get(section).ok()?.0.slice().into()));
        let frame = match row.cfa() {
            CfaRule::RegisterAndOffset { register, offset } => Formula::FromRegister(register.0.into(), *offset),
            CfaRule::Expression(it) => expression(it)?,
        };
        let mut restored = Vec::new();
        for (register, rule) in row.registers().filter(|(it, _)| usize::from(it.0) <= abi.instruction_pointer) {
            let formula = match rule {
                RegisterRule::Offset(offset) => Formula::saved_at(*offset),
                RegisterRule::ValOffset(offset) => Formula::FromFrame(*offset),
                RegisterRule::Register(other) => Formula::FromRegister(other.0.into(), 0),
                RegisterRule::Expression(it) => Formula::SavedAt(expression(it)?.into()),
                RegisterRule::ValExpression(it) => expression(it)?,
                _ => continue,
            };
            restored.push((register.0.into(), formula));
        }
        let return_address = entry.cie().return_address_register();
        // Without a rule, a link register still holds the return address.
        let is_outermost = match row.register(return_address) {
            Some(rule) => rule == RegisterRule::Undefined,
            None => abi.link_register.is_none(),
        };
        let (function, is_signal_frame) = (entry.initial_address()..entry.end_address(), entry.is_signal_trampoline());
        Some(Self { function, frame, restored, return_address: return_address.0.into(), is_signal_frame, is_outermost })
    }

    /// For the code that signal handlers return to, which has no table in AArch64's vdso or in musl.
    pub fn for_signal_return(address: Address, abi: &Abi) -> Self {
        Self {
            function: span_at(address, abi.signal_return.len() as u64),
            frame: Formula::FromRegister(abi.stack_pointer, 0),
            restored: abi.saved_by_a_signal().map(|(register, offset)| (register, Formula::saved_at(offset))).collect(),
            return_address: abi.instruction_pointer,
            is_signal_frame: true,
            is_outermost: false,
        }
    }

    pub fn restores(&self, register: Register) -> bool {
        self.restored.iter().any(|&(restored, _)| restored == register)
    }

    pub fn simplified(&self, abi: &Abi) -> Option<SimpleRule> {
        if self.is_outermost {
            return Some(SimpleRule::Outermost);
        }
        let Formula::FromRegister(base, frame) = self.frame else { return None };
        let is_simple = [abi.stack_pointer, abi.frame_pointer].contains(&base) && !self.is_signal_frame;
        let frame_pointer =
            if self.restores(abi.frame_pointer) { Some(self.place_of(abi.frame_pointer)?) } else { None };
        let (is_from_frame_pointer, return_address) = (base == abi.frame_pointer, self.place_of(self.return_address)?);
        is_simple.then_some(SimpleRule::Offsets { is_from_frame_pointer, frame, return_address, frame_pointer })
    }

    /// From the frame's address, if the register is saved at a fixed distance from that.
    fn place_of(&self, register: Register) -> Option<i64> {
        let (_, saved) = self.restored.iter().find(|&&(restored, _)| restored == register)?;
        let Formula::SavedAt(place) = saved else { return None };
        let Formula::FromFrame(offset) = **place else { return None };
        Some(offset)
    }

    /// The caller's stack pointer.
    pub fn frame_address(&self, registers: &Registers, stack: Stack) -> Option<u64> {
        self.frame.value(None, registers, stack).or_else(|| {
            // A frame that was reached by its record alone has no stack pointer, but the record has a known place in it.
            let offset = self.place_of(registers.abi.frame_pointer)?;
            registers.frame_pointer().filter(|_| registers.stack_pointer().is_none())?.checked_sub_signed(offset)
        })
    }

    /// The caller's registers, if its return address can be read.
    pub fn apply(&self, registers: &Registers, stack: Stack) -> Option<Registers> {
        let frame = self.frame_address(registers, stack)?;
        let mut caller = *registers;
        caller.set(registers.abi.stack_pointer, Some(frame));
        for (register, formula) in &self.restored {
            let value = formula.value(Some(frame), registers, stack);
            // Compilers do not say when an epilogue has popped a register, which leaves its place below the stack.
            let is_popped = || match formula {
                Formula::SavedAt(place) => place.value(Some(frame), registers, stack) < registers.stack_pointer(),
                _ => false,
            };
            if value.is_some() || *register == self.return_address || !is_popped() {
                caller.set(*register, value);
            }
        }
        let address = caller.get(self.return_address)?;
        if self.is_signal_frame {
            return Some(caller);
        }
        let mut returned = caller.returning_to(address);
        // RISC-V's -msave-restore calls with another register, and leaves the link register to the caller.
        if let Some(link) = registers.abi.link_register.filter(|&link| link != self.return_address) {
            returned.set(link, caller.get(link));
        }
        Some(returned)
    }
}

impl Formula {
    fn saved_at(offset: i64) -> Self {
        Self::SavedAt(Self::FromFrame(offset).into())
    }

    fn value(&self, frame: Option<u64>, registers: &Registers, stack: Stack) -> Option<u64> {
        match self {
            Self::FromRegister(register, offset) => Some(registers.get(*register)?.wrapping_add_signed(*offset)),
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
                evaluation.resume_with_register(Value::Generic(registers.get(register.0.into())?))
            }
            _ => return None,
        };
    }
    match evaluation.as_result().first()?.location {
        Location::Address { address } => Some(address),
        _ => None,
    }
}
