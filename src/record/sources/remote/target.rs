//! Halts, reads and resumes the processor behind a GDB server. None of these requests writes to it.

use std::time::Instant;

use rustc_hash::FxHashMap;

use super::connection::{Connection, TIMEOUT};
use crate::arch::{Microcontroller, Registers};
use crate::formats::gdb::description;
use crate::formats::gdb::packet::{self, Event, Features, INTERRUPT};
use crate::support::Address;
use crate::support::error::{Error, Result};
use crate::support::ranges::{Span, length, span_at};

/// OpenOCD's for RISC-V lists some 4,000 registers.
const MAX_DESCRIPTION_BYTES: usize = 4 << 20;
/// A probe takes as long for a request as for many words, and a frame's saved registers lie together. Memory and
/// peripherals never share a block that is aligned to its size.
const BLOCK_BYTES: u64 = 32;
/// To read a peripheral has effects, so an address further above the stack pointer is not trusted.
const MAX_STACK_BYTES: u64 = 1 << 20;

/// Dropping it leaves the processor running.
pub struct Target {
    connection: Connection,
    processor: Microcontroller,
    /// For each register by DWARF's number, where it is in the reply to `g`.
    offsets: Vec<Option<usize>>,
    /// The most that one request asks for.
    read_bytes: usize,
    /// QEMU halts at any byte that it gets while running, so only a processor that is halted may be told to continue.
    is_halted: bool,
    pub is_qemu: bool,
}

#[derive(PartialEq)]
pub enum Stop {
    /// As it was asked to.
    Interrupted,
    /// At a breakpoint, a fault or a reset.
    ByItself,
    /// With success.
    Exited,
}

impl Target {
    /// Servers halt the processor when a debugger connects.
    pub fn connect(address: &str, processor: Microcontroller) -> Result<Self> {
        let connection = Connection::open(address)?;
        let offsets = (0..processor.register_names().count()).map(|register| Some(4 * register)).collect();
        let mut target = Self { connection, processor, offsets, read_bytes: 0, is_halted: true, is_qemu: false };
        // pyOCD needs a list here.
        let features = Features::of(&target.ask("qSupported:swbreak+;hwbreak+")?);
        target.read_bytes = (features.packet_bytes.saturating_sub(4) / 2).clamp(4, 2048) & !3;
        if features.can_drop_acknowledgements && target.ask("QStartNoAckMode")? == b"OK" {
            target.connection.acknowledges = false;
        }
        target.is_qemu = target.ask("qqemu.sstepbits")?.starts_with(b"ENABLE");
        if features.has_description {
            target.read_description()?;
        }
        Ok(target)
    }

    fn read_description(&mut self) -> Result<()> {
        let mut failure = None;
        let described = description::registers(&mut |name| self.read_file(name).map_err(|it| failure = Some(it)).ok());
        let described = described.ok_or_else(|| failure.unwrap_or_else(|| self.connection.garbled()))?;
        // A description may name only the architecture.
        if described.is_empty() {
            return Ok(());
        }
        let offset_of = |names: Vec<&str>| described.iter().find(|it| it.bytes == 4 && names.contains(&&*it.name));
        self.offsets = self.processor.register_names().map(|names| Some(offset_of(names)?.offset)).collect();
        if self.offsets[1..16].contains(&None) {
            let what = format!("has another processor than the firmware, which is for {}", self.processor.name());
            return Err(self.connection.error(&what, "name the ELF file that runs there"));
        }
        Ok(())
    }

    fn read_file(&mut self, name: &str) -> Result<Vec<u8>> {
        let mut file = Vec::new();
        loop {
            let reply = self.ask(&format!("qXfer:features:read:{name}:{:x},{:x}", file.len(), self.read_bytes))?;
            match packet::part_of_a_file(&reply) {
                Some((part, true)) => return Ok([file, part].concat()),
                Some((part, false)) if !part.is_empty() && file.len() < MAX_DESCRIPTION_BYTES => file.extend(part),
                _ => return Err(self.connection.error("does not describe its processor", "see what its log says")),
            }
        }
    }

    pub fn resume(&mut self) -> Result<()> {
        self.is_halted = false;
        self.connection.send("c")
    }

    pub fn halt(&mut self) -> Result<Stop> {
        for payload in self.connection.arrived()? {
            if let Some(stop) = self.stop_in(&payload, Stop::ByItself)? {
                return Ok(stop);
            }
        }
        self.is_halted = true;
        self.connection.write(INTERRUPT)?;
        let deadline = Instant::now() + TIMEOUT;
        loop {
            let payload = self.connection.receive(deadline)?;
            if let Some(stop) = self.stop_in(&payload, Stop::Interrupted)? {
                return Ok(stop);
            }
        }
    }

    /// Servers differ in the signal that they give for an interrupt, so `halt` says what a halt means at this point.
    fn stop_in(&mut self, payload: &[u8], halt: Stop) -> Result<Option<Stop>> {
        let event = Event::of(payload);
        self.is_halted |= event != Some(Event::Output);
        match event {
            Some(Event::Output) => Ok(None),
            Some(Event::Halted) => Ok(Some(halt)),
            Some(Event::Exited(Some(0))) => Ok(Some(Stop::Exited)),
            Some(event) => Err(self.error_for(&event)),
            None => Err(self.refusal("let the target run", payload)),
        }
    }

    pub fn registers(&mut self) -> Result<Registers> {
        let reply = self.ask("g")?;
        let value_of = |register: usize| packet::word_at(&reply, self.offsets[register]?).map(u64::from);
        let registers = Registers::new(self.processor.abi(), value_of);
        match registers.instruction_pointer().and(registers.stack_pointer()) {
            Some(_) => Ok(registers),
            None => Err(self.refusal("read the registers", &reply)),
        }
    }

    /// `None` if the server cannot read all of it.
    pub fn read(&mut self, span: &Span) -> Result<Option<Vec<u8>>> {
        let (mut memory, wanted) = (Vec::new(), length(span) as usize);
        // A server may send less than it was asked for.
        while memory.len() < wanted {
            let (address, bytes) = (span.start + memory.len() as u64, self.read_bytes.min(wanted - memory.len()));
            let reply = self.ask(&format!("m{address:x},{bytes:x}"))?;
            let Some(part) = packet::bytes_in(&reply).filter(|part| part.len() <= bytes) else { return Ok(None) };
            memory.extend(part);
        }
        Ok(Some(memory))
    }

    /// Console output may come first, and so may the report of a halt that nobody waited for.
    fn ask(&mut self, request: &str) -> Result<Vec<u8>> {
        self.connection.send(request)?;
        let deadline = Instant::now() + TIMEOUT;
        loop {
            let payload = self.connection.receive(deadline)?;
            match Event::of(&payload) {
                None => return Ok(payload),
                Some(Event::Output | Event::Halted) => {}
                Some(event) => return Err(self.error_for(&event)),
            }
        }
    }

    fn error_for(&self, event: &Event) -> Error {
        match event {
            Event::FileRequest => self.connection.error(
                "passes the firmware's semihosting on to the debugger",
                "have the server do it, as with QEMU's `-semihosting-config enable=on,target=native`",
            ),
            Event::Exited(Some(status)) => {
                self.connection.error(&format!("says that the target exited with status {status}"), "see its output")
            }
            _ => self.connection.error("says that the target was ended", "see what its log says"),
        }
    }

    fn refusal(&self, request: &str, reply: &[u8]) -> Error {
        let what = format!("refused to {request}, with the reply '{}'", reply[..reply.len().min(40)].escape_ascii());
        self.connection.error(&what, "check the probe's connection, and that the chip stays open to it while asleep")
    }
}

/// Not every server resumes when its debugger detaches, but each lets a running processor be.
impl Drop for Target {
    fn drop(&mut self) {
        if self.is_halted {
            _ = self.resume();
        }
    }
}

/// Reads a halted target's stack as the unwinder asks for it.
pub struct StackReader<'t> {
    target: &'t mut Target,
    stack: Span,
    blocks: FxHashMap<Address, Option<Vec<u8>>>,
    error: Option<Error>,
}

impl<'t> StackReader<'t> {
    pub fn new(target: &'t mut Target, stack_pointer: Address) -> Self {
        Self { target, stack: span_at(stack_pointer, MAX_STACK_BYTES), blocks: FxHashMap::default(), error: None }
    }

    pub fn word_at(&mut self, address: Address) -> Option<u64> {
        if self.error.is_some() || !self.stack.contains(&address) || !address.is_multiple_of(4) {
            return None;
        }
        let aligned = address - address % BLOCK_BYTES;
        let block = aligned.max(self.stack.start)..aligned + BLOCK_BYTES;
        let read = || self.target.read(&block).map_err(|error| self.error = Some(error)).ok()?;
        let bytes = self.blocks.entry(aligned).or_insert_with(read).as_ref()?;
        Some(u32::from_le_bytes(*bytes[(address - block.start) as usize..].first_chunk()?).into())
    }

    /// An error if the connection failed meanwhile.
    pub fn finish(self) -> Result<()> {
        self.error.map_or(Ok(()), Err)
    }
}
