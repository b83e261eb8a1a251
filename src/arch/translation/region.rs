//! Finds the code that is translated in one go: what direct branches reach from an entry, within its function.

use std::collections::{BTreeSet, VecDeque};

use iced_x86::{Code, Decoder, DecoderOptions, FlowControl, Instruction, Mnemonic, OpKind, Register, RflagsBits};
use rustc_hash::FxHashMap;

use crate::support::Address;
use crate::support::ranges::Span;

pub const MAX_INSTRUCTION_BYTES: usize = 15;
/// More would mostly be code that never runs.
const MAX_INSTRUCTIONS: usize = 400;
/// So many instructions are searched for one that overwrites the flags.
const LOOKAHEAD: u32 = 24;
/// What `dec` changes.
const COUNTERS_FLAGS: u32 = RflagsBits::OF | RflagsBits::SF | RflagsBits::ZF | RflagsBits::AF | RflagsBits::PF;

/// The program's code around an entry.
pub struct Source<'s> {
    pub mapping: Span,
    /// The entry's function as the unwind tables have it, or else all of the mapping.
    pub function: Span,
    /// Whether the program may rewrite it without a system call. Each block then checks its bytes whenever it runs.
    pub can_change: bool,
    /// Fills a buffer from an address on, and gives the number of bytes that could be read.
    pub read: &'s mut dyn FnMut(Address, &mut [u8]) -> usize,
}

#[derive(Clone, Copy)]
pub struct Decoded {
    pub instruction: Instruction,
    pub flow: Flow,
    pub bytes: [u8; MAX_INSTRUCTION_BYTES],
    /// Where the displacement starts, if that is relative to the instruction pointer.
    pub displacement_at: usize,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Flow {
    Next,
    /// It raises a signal, whose handler may return to the next instruction.
    Trap,
    SystemCall,
    Branch(Address),
    Jump(Address),
    Call(Address),
    IndirectJump,
    IndirectCall,
    Return,
}

/// What becomes of the flags, from the most harmless on.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum FlagUse {
    Overwritten,
    Returned,
    Unknown,
    Read,
}

pub struct Region {
    pub entry: Address,
    instructions: FxHashMap<Address, Decoded>,
    /// Where control comes from somewhere other than the instruction before.
    labels: BTreeSet<Address>,
}

impl Decoded {
    pub fn bytes(&self) -> &[u8] {
        &self.bytes[..self.instruction.len()]
    }

    pub fn address(&self) -> Address {
        self.instruction.ip()
    }

    pub fn end(&self) -> Address {
        self.instruction.next_ip()
    }

    /// The flags that it leaves without a trace of their earlier values. A shift or a repetition by zero leaves them all.
    fn overwritten_flags(&self) -> u32 {
        use Mnemonic::{Rcl, Rcr, Rol, Ror, Sal, Sar, Shl, Shld, Shr, Shrd};
        let it = &self.instruction;
        let is_shift = matches!(it.mnemonic(), Rcl | Rcr | Rol | Ror | Sal | Sar | Shl | Shld | Shr | Shrd);
        let may_do_nothing =
            it.is_string_instruction() || (is_shift && it.op_kind(it.op_count() - 1) == OpKind::Register);
        if may_do_nothing { 0 } else { it.rflags_modified() }
    }
}

/// `None` for an instruction that cannot run from a copy.
fn flow_of(instruction: &Instruction) -> Option<Flow> {
    let needs_gs = instruction.segment_prefix() == Register::GS
        || matches!(instruction.mnemonic(), Mnemonic::Wrgsbase | Mnemonic::Rdgsbase | Mnemonic::Lgs)
        || (instruction.op0_register() == Register::GS && instruction.mnemonic() != Mnemonic::Push);
    if instruction.is_invalid() || needs_gs || instruction.memory_base() == Register::EIP {
        return None;
    }
    let target = instruction.near_branch_target();
    Some(match (instruction.flow_control(), instruction.code()) {
        (FlowControl::Next, _) | (_, Code::Xabort_imm8 | Code::Xend) => Flow::Next,
        (FlowControl::Interrupt | FlowControl::Exception, _) => Flow::Trap,
        (FlowControl::ConditionalBranch, _) | (_, Code::Xbegin_rel32) => Flow::Branch(target),
        (FlowControl::UnconditionalBranch, _) => Flow::Jump(target),
        (_, Code::Syscall) => Flow::SystemCall,
        (_, Code::Call_rel32_64) => Flow::Call(target),
        (_, Code::Jmp_rm64) => Flow::IndirectJump,
        (_, Code::Call_rm64) => Flow::IndirectCall,
        (_, Code::Retnq | Code::Retnq_imm16) => Flow::Return,
        _ => return None,
    })
}

impl Source<'_> {
    pub fn decode(&mut self, address: Address) -> Option<Decoded> {
        let mut bytes = [0; MAX_INSTRUCTION_BYTES];
        let length = if self.mapping.contains(&address) { (self.read)(address, &mut bytes) } else { 0 };
        let mut decoder = Decoder::with_ip(64, &bytes[..length], address, DecoderOptions::NONE);
        let instruction = decoder.decode();
        let is_relative = instruction.is_ip_rel_memory_operand();
        let displacement_at =
            if is_relative { decoder.get_constant_offsets(&instruction).displacement_offset() } else { 0 };
        Some(Decoded { instruction, flow: flow_of(&instruction)?, bytes, displacement_at })
    }

    /// Whether a counter may change the flags just before `address`.
    pub fn ignores_flags(&mut self, address: Address, flags_outlive_returns: bool) -> bool {
        let allowed = if flags_outlive_returns { FlagUse::Overwritten } else { FlagUse::Returned };
        !self.can_change && self.use_at(address) <= allowed
    }

    /// Whether it is a call that is followed by code which reads the flags. Either that is hand-written, or the call never
    /// returns. Few of the latter ever run, so such a call is translated only when it is reached.
    pub fn reads_flags_after(&mut self, call: &Decoded) -> bool {
        matches!(call.flow, Flow::Call(_) | Flow::IndirectCall) && self.use_at(call.end()) == FlagUse::Read
    }

    fn use_at(&mut self, address: Address) -> FlagUse {
        self.use_of(COUNTERS_FLAGS, address, false, &mut LOOKAHEAD.clone())
    }

    /// The gravest use on any path from `address`.
    fn use_of(&mut self, mut flags: u32, mut address: Address, mut has_pushed: bool, steps_left: &mut u32) -> FlagUse {
        let mut gravest = FlagUse::Overwritten;
        while flags != 0 {
            let Some(decoded) = self.decode(address).filter(|_| *steps_left > 0) else {
                return gravest.max(FlagUse::Unknown);
            };
            *steps_left -= 1;
            if decoded.instruction.rflags_read() & flags != 0 {
                return FlagUse::Read;
            }
            address = match decoded.flow {
                Flow::Next => decoded.end(),
                Flow::Jump(target) | Flow::Call(target) => target,
                Flow::Branch(target) => {
                    gravest = gravest.max(self.use_of(flags, target, has_pushed, steps_left));
                    decoded.end()
                }
                // No calling convention passes flags through a pointer or the PLT, whose lazy binding destroys them.
                Flow::IndirectCall => return gravest,
                Flow::IndirectJump if decoded.instruction.is_ip_rel_memory_operand() => return gravest,
                // After a push or a call, a return does not lead to the caller.
                Flow::Return if !has_pushed => return gravest.max(FlagUse::Returned),
                _ => return gravest.max(FlagUse::Unknown),
            };
            has_pushed |= writes_to_the_stack(&decoded.instruction);
            flags &= !decoded.overwritten_flags();
        }
        gravest
    }
}

fn writes_to_the_stack(instruction: &Instruction) -> bool {
    matches!(instruction.mnemonic(), Mnemonic::Push | Mnemonic::Call)
        || (instruction.op0_kind() == OpKind::Memory && instruction.memory_base() == Register::RSP)
}

impl Region {
    /// `None` if its first instruction cannot run from a copy. Code that can change is taken a block at a time.
    pub fn explore(source: &mut Source, entry: Address, has_copy: impl Fn(Address) -> bool) -> Option<Self> {
        let instructions = FxHashMap::with_capacity_and_hasher(MAX_INSTRUCTIONS / 4, Default::default());
        let mut region = Self { entry, instructions, labels: BTreeSet::from([entry]) };
        let mut pending = VecDeque::from([entry]);
        while let Some(mut address) = pending.pop_front() {
            while region.instructions.len() < MAX_INSTRUCTIONS
                && source.function.contains(&address)
                && !has_copy(address)
            {
                if region.instructions.contains_key(&address) {
                    region.labels.insert(address);
                    break;
                }
                let Some(decoded) = source.decode(address) else { break };
                if address != entry && source.reads_flags_after(&decoded) {
                    break;
                }
                region.instructions.insert(address, decoded);
                if source.can_change && (decoded.flow != Flow::Next || may_patch_code(&decoded.instruction)) {
                    break;
                }
                if let Flow::Branch(target) | Flow::Jump(target) = decoded.flow {
                    region.labels.insert(target);
                    pending.push_back(target);
                }
                if matches!(decoded.flow, Flow::Jump(_) | Flow::IndirectJump | Flow::Return | Flow::Trap) {
                    break;
                }
                address = decoded.end();
            }
        }
        region.labels.retain(|label| region.instructions.contains_key(label));
        region.labels.contains(&entry).then_some(region)
    }

    /// In the compiler's order, but starting with the entry.
    pub fn labels(&self) -> impl Iterator<Item = Address> {
        self.labels.range(self.entry..).chain(self.labels.range(..self.entry)).copied()
    }

    pub fn has_label(&self, address: Address) -> bool {
        self.labels.contains(&address)
    }

    /// Whether control gets to `address` only from the instruction before it.
    pub fn falls_into(&self, address: Address) -> bool {
        self.instructions.contains_key(&address) && !self.has_label(address)
    }

    /// It ends with a transfer of control, or before a label.
    pub fn block_at(&self, address: Address) -> Vec<&Decoded> {
        let next = |last: &&Decoded| {
            (last.flow == Flow::Next && self.falls_into(last.end())).then(|| &self.instructions[&last.end()])
        };
        std::iter::successors(self.instructions.get(&address), next).collect()
    }
}

/// A store near the code itself could change the very next instruction.
fn may_patch_code(instruction: &Instruction) -> bool {
    instruction.op0_kind() == OpKind::Memory && instruction.is_ip_rel_memory_operand()
}
