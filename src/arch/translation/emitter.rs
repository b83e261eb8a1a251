//! Writes the copy of a region, in which each block starts with its counter.
//!
//! A call stays a call and a return a return, so that the processor predicts them. But a call leads to a thunk that swaps
//! the return address for the program's own, and is followed by a landing for that address.

use std::sync::atomic::Ordering::Relaxed;

use iced_x86::{Code, InstructionInfoFactory, Register};
use rustc_hash::FxHashMap;

use super::assembler::{Assembler, CALL, JUMP, JUMP_IF_NEGATIVE, LOOKUP_REGISTERS};
use super::blocks::{BasicBlock, Ending};
use super::cache::{ANY_SITE, Cache, Exit, Landing, Link, Memory, Site};
use super::layout::{NO_BLOCK, Point, R11, RAX, RCX, call, traits};
use super::region::{Decoded, Flow, Region, Source};
use crate::support::Address;

const JUMP_IF_RCX_IS_ZERO: u8 = 0xe3;
const RETURN: u8 = 0xc3;
/// `lea ecx, [rcx + operand]`
const ADD_TO_ECX: &[u8] = &[0x8d, 0x89];

pub struct Emitter<'e, 's> {
    pub out: Assembler,
    pub blocks: Vec<BasicBlock>,
    /// The slots of the table that are to lead to new landings.
    pub slots: FxHashMap<usize, u32>,
    cache: &'e mut Cache,
    memory: Memory<'e>,
    source: &'e mut Source<'s>,
    region: Option<&'e Region>,
    /// The operands of branches to the region's labels.
    to_labels: Vec<(u32, Address)>,
    /// Code for after the region, each with the operand of the branch that leads there.
    thunks: Vec<(u32, Thunk)>,
    exits: Vec<(u32, Point, Option<Exit>)>,
}

struct Thunk {
    /// Just before the call.
    point: Point,
    returns_to: Address,
    /// `None` if it is in `r11`.
    callee: Option<Address>,
}

pub fn slot_of(target: Address, site: u32) -> usize {
    target as u16 as usize + site as usize
}

impl<'e, 's> Emitter<'e, 's> {
    pub fn new(
        cache: &'e mut Cache,
        memory: Memory<'e>,
        source: &'e mut Source<'s>,
        region: Option<&'e Region>,
    ) -> Self {
        let (blocks, slots, to_labels, thunks, exits) = Default::default();
        Self { out: cache.assembler(), blocks, slots, cache, memory, source, region, to_labels, thunks, exits }
    }

    /// What is written next is where a lookup of `target` from `site` leads.
    pub fn landing(&mut self, target: Address, site: u32) {
        let slot = slot_of(target, site);
        let in_table = || self.memory.table[slot].load(Relaxed).wrapping_sub(self.cache.address) as u32;
        let older = self.slots.insert(slot, self.out.here()).unwrap_or_else(in_table);
        // It compares without the flags: `lea rcx, [rcx + r11]` gives zero on a match.
        self.out.mark(Point::in_lookup());
        self.out.load(RCX, target.wrapping_neg());
        self.out.put(&[0x4a, 0x8d, 0x0c, 0x19, JUMP_IF_RCX_IS_ZERO, 10]);
        let on_match = self.out.here() - 1;
        self.out.with_operand(&[0xb8 | RCX], slot as u32);
        self.out.branch(JUMP, older);
        self.out.restore(LOOKUP_REGISTERS);
        self.cache.landings.insert((target, site), Landing { on_match, entry: self.out.here() });
    }

    /// Counts the times that control takes one way to `target`.
    pub fn count_edge(&mut self, from: Address, target: Address, ending: Ending) {
        self.count(BasicBlock { address: from, lengths: Box::default(), ending }, target);
    }

    /// Writes the region, or else a jump to the copy that `target` already has.
    pub fn go_on_at(&mut self, target: Address) {
        let Some(region) = self.region else {
            self.out.mark(Point::before(target));
            return self.out.branch(JUMP, self.cache.entries[&target]);
        };
        let mut labels = region.labels().peekable();
        while let Some(label) = labels.next() {
            if let Some(next) = self.blocks_from(region, label).filter(|next| labels.peek() != Some(next)) {
                self.out.mark(Point::before(next));
                self.branch(JUMP, next);
            }
        }
        for (operand, thunk) in std::mem::take(&mut self.thunks) {
            self.out.aim(operand, self.out.here());
            self.thunk(thunk);
        }
        for (operand, point, exit) in std::mem::take(&mut self.exits) {
            self.exit(operand, point, exit);
        }
        for &(operand, label) in &self.to_labels {
            self.out.aim(operand, self.cache.entries[&label]);
        }
    }

    /// Writes the blocks up to the next label. Gives the address that the last one falls through to.
    fn blocks_from(&mut self, region: &Region, mut address: Address) -> Option<Address> {
        let mut follows_a_branch = false;
        loop {
            // Only its branch may lead to such a block, or its count would not tell how often that was taken.
            if !follows_a_branch {
                self.cache.entries.insert(address, self.out.here());
            }
            let instructions = region.block_at(address);
            follows_a_branch = matches!(instructions[instructions.len() - 1].flow, Flow::Branch(_));
            address = self.block(&instructions)?;
            if !region.falls_into(address) {
                if follows_a_branch {
                    self.count_edge(address, address, Ending::Other);
                }
                return Some(address);
            }
        }
    }

    /// Gives the address that it falls through to.
    fn block(&mut self, instructions: &[&Decoded]) -> Option<Address> {
        let (last, body) = instructions.split_last().expect("a block has an instruction");
        let address = instructions[0].address();
        let ending = match last.flow {
            Flow::Call(target) => Ending::Call(target),
            Flow::Jump(target) => Ending::Jump(target),
            Flow::Branch(target) => Ending::Branch(target),
            _ => Ending::Other,
        };
        if self.source.can_change {
            self.check_bytes(address, &instructions.iter().flat_map(|it| it.bytes()).copied().collect::<Vec<_>>());
        }
        let lengths = instructions.iter().map(|it| it.bytes().len() as u8).collect();
        let block = self.count(BasicBlock { address, lengths, ending }, address);
        let before = |decoded: &Decoded| Point { block, ..Point::before(decoded.address()) };
        for decoded in body {
            self.out.copy(decoded, before(decoded));
        }
        let point = before(last);
        match last.flow {
            Flow::Next | Flow::Trap => self.out.copy(last, point),
            Flow::SystemCall => self.system_call(last, body, point),
            Flow::Branch(target) => self.conditional_branch(last, target, point),
            Flow::Call(target) => return self.call(last, Some(target), point),
            Flow::IndirectCall => return self.call(last, None, point),
            Flow::Jump(target) => {
                self.out.mark(point);
                self.branch(JUMP, target);
            }
            Flow::IndirectJump => {
                self.start_lookup(last, point);
                self.out.jump_through_table();
            }
            Flow::Return => self.return_through_table(last, point),
        }
        (!matches!(last.flow, Flow::Jump(_) | Flow::IndirectJump | Flow::Return)).then(|| last.end())
    }

    /// `next` is the program's next instruction. Gives the block's number.
    fn count(&mut self, block: BasicBlock, next: Address) -> u32 {
        let number = self.cache.block_count;
        let keeps_flags = !self.source.ignores_flags(next, self.cache.flags_outlive_returns);
        let mut point = Point::before(next);
        self.out.mark(point);
        if keeps_flags {
            self.out.spill(1 << RAX);
            point = point.borrowing(1 << RAX);
            self.out.mark(point);
            self.out.save_flags_in_ax();
            point = point.with(traits::FLAGS_IN_AX);
        }
        self.out.count_down(number);
        point.block = if block.lengths.is_empty() { NO_BLOCK } else { number };
        self.out.mark(point);
        if !block.lengths.is_empty() {
            let operand = self.out.with_operand(JUMP_IF_NEGATIVE, 0);
            let starts_region = self.region.is_some_and(|region| region.entry == next);
            let traits = traits::REFILL | if starts_region { traits::STARTS_REGION } else { 0 };
            let instructions = block.lengths.len().min(u8::MAX.into()) as u8;
            self.exits.push((operand, Point { resume: self.out.here(), instructions, ..point }.with(traits), None));
        }
        if keeps_flags {
            self.out.restore_flags_from_ax();
            self.out.restore(1 << RAX);
        }
        self.blocks.push(block);
        self.cache.block_count += 1;
        number
    }

    fn check_bytes(&mut self, address: Address, bytes: &[u8]) {
        /// `mov ecx, [r11 + operand]`, and `movzx ecx, byte [r11 + operand]`.
        const LOADS: [&[u8]; 2] = [&[0x41, 0x8b, 0x8b], &[0x41, 0x0f, 0xb6, 0x8b]];
        let point = Point::before(address).borrowing(LOOKUP_REGISTERS);
        self.out.mark(Point::before(address));
        self.out.spill(LOOKUP_REGISTERS);
        self.out.mark(point);
        self.out.load(R11, address);
        let (words, rest) = bytes.as_chunks();
        let words = words.iter().enumerate().map(|(index, &word)| (LOADS[0], 4 * index, u32::from_le_bytes(word)));
        let rest = rest.iter().zip(bytes.len() - rest.len()..).map(|(&byte, at)| (LOADS[1], at, byte.into()));
        for (load, at, value) in words.chain(rest) {
            self.out.with_operand(load, at as u32);
            self.out.with_operand(ADD_TO_ECX, value.wrapping_neg());
            self.out.put(&[JUMP_IF_RCX_IS_ZERO, 5]);
            let operand = self.out.with_operand(JUMP, 0);
            self.exits.push((operand, point.with(traits::TRANSLATE), Some(Exit::Changed(address))));
        }
        self.out.restore(LOOKUP_REGISTERS);
    }

    /// A branch to code that could be forgotten without this code goes through a link, which can be undone.
    fn branch(&mut self, opcode: &[u8], target: Address) {
        let stays_with_it = !self.source.can_change && self.source.mapping.contains(&target);
        if self.region.is_some_and(|region| region.has_label(target)) && stays_with_it {
            self.to_labels.push((self.out.with_operand(opcode, 0), target));
        } else if let Some(&copy) = self.cache.entries.get(&target).filter(|_| stays_with_it) {
            self.out.branch(opcode, copy);
        } else {
            let operand = self.out.with_changeable_operand(opcode, 0);
            let exit = Exit::Unlinked(Link { target, operand, exit: 0 });
            self.exits.push((operand, Point::before(target).with(traits::TRANSLATE), Some(exit)));
        }
    }

    fn exit(&mut self, operand: u32, point: Point, mut exit: Option<Exit>) {
        self.out.aim(operand, self.out.here());
        if let Some(Exit::Unlinked(link)) = &mut exit {
            link.exit = self.out.here();
            self.cache.links.insert((link.target, operand), *link);
        }
        let number = self.out.exit(point);
        self.cache.exits.extend(exit.map(|exit| (number, exit)));
    }

    fn conditional_branch(&mut self, decoded: &Decoded, target: Address, point: Point) {
        let (instruction, bytes) = (&decoded.instruction, decoded.bytes());
        self.out.mark(point);
        if instruction.is_jcc_short() {
            self.branch(&[0x0f, 0x80 | bytes[bytes.len() - 2] & 15], target);
        } else if instruction.is_jcc_near() || instruction.code() == Code::Xbegin_rel32 {
            self.branch(&bytes[bytes.len() - 6..][..2], target);
        } else {
            // `loop` and `jrcxz` reach only 127 bytes, so they lead to a jump that is otherwise skipped.
            self.out.put(&bytes[..bytes.len() - 1]);
            self.out.put(&[5]);
            self.out.mark(Point::before(decoded.end()));
            let skip = self.out.with_operand(JUMP, 0);
            self.out.mark(Point::before(target));
            self.branch(JUMP, target);
            self.out.aim(skip, self.out.here());
        }
    }

    fn call(&mut self, decoded: &Decoded, callee: Option<Address>, mut point: Point) -> Option<Address> {
        self.out.mark(point);
        if let Some(&copy) = self.cache.calls.get(&decoded.address()) {
            self.out.branch(JUMP, copy);
            return None;
        }
        if !self.source.can_change {
            self.cache.calls.insert(decoded.address(), self.out.here());
        }
        if callee.is_none() {
            point = self.start_lookup(decoded, point);
        }
        let (operand, returns_to) = (self.out.with_operand(CALL, 0), decoded.end());
        self.thunks.push((operand, Thunk { point, returns_to, callee }));
        // After a call that never returns, the next function may begin.
        if !self.source.mapping.contains(&returns_to) {
            return None;
        }
        self.landing(returns_to, ANY_SITE);
        Some(returns_to)
    }

    fn thunk(&mut self, Thunk { point, returns_to, callee }: Thunk) {
        /// `push [rip + operand]`
        const PUSH: &[u8] = &[0xff, 0x35];
        let out = &mut self.out;
        out.mark(point.with(traits::PUSHED));
        out.drop_from_stack(8);
        out.mark(point);
        let operand = out.with_operand(PUSH, 0);
        match callee {
            Some(callee) => {
                out.mark(Point::before(callee));
                self.branch(JUMP, callee);
            }
            None => {
                out.mark(Point::in_lookup());
                out.jump_through_table();
            }
        }
        self.out.aim(operand, self.out.here());
        self.out.put(&returns_to.to_le_bytes());
    }

    /// Puts the target in `r11` and its slot in `rcx`. Each site has slots of its own, so that its targets are counted.
    fn start_lookup(&mut self, decoded: &Decoded, point: Point) -> Point {
        let (instruction, borrowing) = (&decoded.instruction, point.borrowing(LOOKUP_REGISTERS));
        self.out.mark(point);
        self.out.spill(LOOKUP_REGISTERS);
        self.out.mark(borrowing);
        self.out.load_target(decoded);
        self.out.find_slot();
        let operand = self.out.with_changeable_operand(ADD_TO_ECX, self.cache.sites.len() as u32 + 1);
        self.cache.sites.push(Site {
            end: decoded.end(),
            is_call: decoded.flow == Flow::IndirectCall,
            function: Some(self.source.function.clone()).filter(|function| *function != self.source.mapping),
            slot: instruction.is_ip_rel_memory_operand().then(|| instruction.ip_rel_memory_address()),
            operand,
        });
        borrowing
    }

    fn return_through_table(&mut self, decoded: &Decoded, point: Point) {
        /// `mov r11, [rsp]`
        const LOAD_RETURN_ADDRESS: &[u8] = &[0x4c, 0x8b, 0x1c, 0x24];
        const POP_R11: &[u8] = &[0x41, 0x5b];
        self.out.mark(point);
        self.out.spill(LOOKUP_REGISTERS);
        if decoded.instruction.code() == Code::Retnq_imm16 {
            self.out.mark(point.borrowing(LOOKUP_REGISTERS));
            self.out.put(LOAD_RETURN_ADDRESS);
            self.out.drop_from_stack(8 + u32::from(decoded.instruction.immediate16()));
            self.out.mark(Point::in_lookup());
            self.out.find_slot();
            return self.out.jump_through_table();
        }
        self.out.put(POP_R11);
        self.out.mark(Point::in_lookup());
        self.out.find_slot();
        self.out.push_from_table();
        self.out.mark(Point::in_lookup().with(traits::PUSHED));
        self.out.put(&[RETURN]);
    }

    /// The kernel leaves the address after the instruction in `rcx`.
    fn system_call(&mut self, decoded: &Decoded, earlier: &[&Decoded], point: Point) {
        self.out.mark(point);
        if number_of_system_call(earlier).is_none_or(|number| call::ALL.contains(&number)) {
            let operand = self.out.with_operand(JUMP, 0);
            self.exits.push((operand, Point { resume: self.out.here(), ..point }.with(traits::SYSTEM_CALL), None));
        }
        self.out.put(&[0x0f, 0x05]);
        self.out.mark(Point::before(decoded.end()));
        self.out.load(RCX, decoded.end());
    }
}

/// If the instructions before it in its block tell it.
fn number_of_system_call(earlier: &[&Decoded]) -> Option<u64> {
    let mut factory = InstructionInfoFactory::new();
    let uses_rax =
        |it: &_| factory.info(it).used_registers().iter().any(|it| it.register().full_register() == Register::RAX);
    let last = earlier.iter().map(|decoded| decoded.instruction).rfind(uses_rax)?;
    match last.code() {
        Code::Mov_r32_imm32 => Some(last.immediate32().into()),
        Code::Xor_rm32_r32 | Code::Xor_r32_rm32 if last.op0_register() == last.op1_register() => Some(0),
        _ => None,
    }
}
