//! What an instruction reads and writes, and how it computes addresses, in terms that fit every processor.

pub(super) mod aarch64;
pub(super) mod x86_64;

use crate::arch::code::Register;

/// General registers have DWARF's numbers, and vector registers are numbered from here on.
pub const FIRST_VECTOR: Register = 32;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct RegisterSet(pub(super) u64);

#[derive(Clone, Debug, Default)]
pub struct Dataflow {
    pub reads: RegisterSet,
    /// For a call, those that the callee may change.
    pub writes: RegisterSet,
    /// The new values of those written general registers that a formula can describe.
    pub results: Vec<(Register, Formula)>,
    pub memory: Option<Access>,
    pub operation: Operation,
}

/// `base + index × factor × scale + constant`, of the registers as they were before the instruction.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Formula {
    pub base: Option<Register>,
    pub index: Option<Register>,
    pub factor: Option<Register>,
    pub scale: i64,
    pub constant: i64,
    /// Whether it is computed in 32 bits.
    pub is_narrow: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Access {
    pub address: Formula,
    pub bytes: u64,
    pub is_read: bool,
    pub is_written: bool,
    /// Whether it is at a fixed distance from the stack pointer or the frame pointer.
    pub is_in_frame: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Operation {
    /// With its divisor, unless that is in memory or on the x87's stack.
    Division(Option<Register>),
    SquareRoot,
    /// It adds to the floating-point number in this register, or subtracts from it.
    Accumulation(Register),
    #[default]
    Other,
}

impl RegisterSet {
    pub fn contains(self, register: Register) -> bool {
        self.0 >> register & 1 == 1
    }

    pub fn iter(self) -> impl Iterator<Item = Register> {
        (0..u64::BITS as Register).filter(move |&register| self.contains(register))
    }
}

impl Extend<Register> for RegisterSet {
    fn extend<I: IntoIterator<Item = Register>>(&mut self, registers: I) {
        for register in registers {
            self.0 |= 1 << register;
        }
    }
}

impl Formula {
    pub(super) fn offset(base: Option<Register>, constant: i64) -> Self {
        Self { base, constant, ..Self::default() }
    }

    pub(super) fn indexed(base: Option<Register>, index: Option<Register>, scale: i64) -> Self {
        Self { base, index, scale, ..Self::default() }
    }

    pub fn registers(&self) -> impl Iterator<Item = Register> + use<> {
        [self.base, self.index, self.factor].into_iter().flatten()
    }

    /// A narrow result is taken as signed, as loop counters and strides are.
    pub fn value(&self, value_of: impl Fn(Register) -> Option<i64>) -> Option<i64> {
        let or = |register: Option<Register>, default| register.map_or(Some(default), &value_of);
        let product = or(self.index, 0)?.wrapping_mul(or(self.factor, 1)?).wrapping_mul(self.scale);
        let sum = or(self.base, 0)?.wrapping_add(product).wrapping_add(self.constant);
        Some(if self.is_narrow { (sum as i32).into() } else { sum })
    }
}
