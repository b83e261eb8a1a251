//! One instruction, in terms that fit every processor.

use super::dataflow::Dataflow;
use crate::arch::code::{Flow, Target};
use crate::support::Address;
use crate::support::ranges::Span;

#[derive(Clone, Debug)]
pub struct Instruction {
    pub span: Span,
    /// In the syntax of GNU's assembler.
    pub text: String,
    pub control: Control,
    /// Where it jumps or calls to, if the instruction itself says so.
    pub target: Option<Address>,
    /// The fixed address that a call or a jump reads its target from.
    pub slot: Option<Address>,
    pub work: Work,
    pub flow: Dataflow,
}

/// What runs after an instruction.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Control {
    Next,
    Call,
    Jump,
    /// A jump that may not be taken.
    Branch,
    /// Nothing in this function, as after a return or a trap.
    Stop,
}

/// What an instruction contributes to the answer to "did it vectorise?".
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Work {
    /// Arithmetic on several elements at once.
    Vector(Width, Option<Element>),
    /// A packed instruction that scalar code uses too, as to flip a sign or count bits. The loop around it decides.
    VectorOrScalar(Width, Option<Element>),
    /// Arithmetic on one floating-point number.
    ScalarFloat(Element),
    /// A load or a store of a whole vector register.
    VectorMove(Width),
    /// It only fills a gap.
    Padding,
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Width {
    Bits(u32),
    /// As wide as the processor's registers, as in SVE.
    Scalable,
}

/// Each with its size in bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Element {
    Integer(u32),
    Float(u32),
}

impl Instruction {
    pub(super) fn plain(span: Span, text: String) -> Self {
        Self {
            span,
            text,
            control: Control::Next,
            target: None,
            slot: None,
            work: Work::Other,
            flow: Dataflow::default(),
        }
    }

    pub(super) fn with_flow(self, flow: Flow, is_conditional: bool) -> Self {
        let address = |target| if let Target::Direct(address) = target { Some(address) } else { None };
        let (control, target) = match flow {
            Flow::Next => (Control::Next, None),
            Flow::Call(target) => (Control::Call, address(target)),
            Flow::Fork(target) => (Control::Branch, Some(target)),
            _ if is_conditional => (Control::Branch, None),
            Flow::Jump(target) => (Control::Jump, address(target)),
            Flow::Return | Flow::Trap => (Control::Stop, None),
        };
        Self { control, target, ..self }
    }

    /// A jump to an address in a register or a table, as a `switch` makes.
    pub fn is_computed_jump(&self) -> bool {
        self.control == Control::Jump && self.target.is_none() && self.slot.is_none()
    }
}

impl Element {
    pub fn bits(self) -> u32 {
        let (Self::Integer(bits) | Self::Float(bits)) = self;
        bits
    }
}

/// Whether `name` starts with one of the words in `stems`.
pub(super) fn has_stem(name: &str, stems: &str) -> bool {
    stems.split_ascii_whitespace().any(|stem| name.starts_with(stem))
}
