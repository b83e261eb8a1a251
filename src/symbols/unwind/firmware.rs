//! Walks the stack of a halted microcontroller.
//!
//! A stack ends at the start-up code, at a task's entry or at an interrupt's handler. The code that a handler
//! interrupted did not call it, and so is not charged for it.

use std::rc::Rc;

use goblin::elf::Elf;
use rustc_hash::FxHashMap;

use super::epilogue::Epilogue;
use super::image::{Headers, Image};
use super::rules::{Rule, Stack};
use super::shape::Outline;
use super::walk::MAX_FRAMES;
use crate::arch::{Microcontroller, Registers, Target};
use crate::support::Address;
use crate::support::ranges::Span;
use crate::symbols::binary::Binary;

pub struct FirmwareUnwinder<'f> {
    binary: &'f Binary<'f>,
    bytes: &'f [u8],
    pub processor: Microcontroller,
    headers: Headers,
    /// Where it starts after a reset.
    entry: Option<Address>,
    /// With whether the frame is in a call, of which the address is the last byte.
    places: FxHashMap<(Address, bool), Option<Rc<Place>>>,
    outlines: FxHashMap<Span, Outline>,
}

#[derive(Debug, Default, PartialEq)]
pub struct Backtrace {
    /// The running instruction, and then the last byte of each call. There are none outside the firmware's code.
    pub frames: Vec<Address>,
    /// Otherwise frames are missing beyond the last.
    pub is_whole: bool,
}

/// What is known of one instruction.
struct Place {
    function: Span,
    is_outermost: bool,
    outline: Outline,
    /// These come before the rule, because many compilers leave epilogues and early returns out of their tables.
    epilogues: Vec<Epilogue>,
    rule: Option<Rule>,
    /// Where the call leads that ends with this byte, if one can.
    call: Option<Target>,
}

enum Caller {
    Found(Box<Registers>),
    None,
    Unknown,
}

impl<'f> FirmwareUnwinder<'f> {
    /// `bytes` are the file of `binary`.
    pub fn new(binary: &'f Binary<'f>, bytes: &'f [u8]) -> Option<Self> {
        let processor = binary.microcontroller?;
        let headers = Headers::with_abi(bytes, binary.machine, processor.abi())?;
        let entry = processor.entry_point(Elf::parse_header(bytes).ok()?.e_entry);
        Some(Self {
            binary,
            bytes,
            processor,
            headers,
            entry,
            places: Default::default(),
            outlines: Default::default(),
        })
    }

    /// A loop can lead back to the entry point too, but only after a call has set the link register.
    pub fn is_at_reset(&self, registers: &Registers) -> bool {
        registers.instruction_pointer() == self.entry && self.has_no_return_address(registers)
    }

    /// Whether an interrupt has just been taken, and its handler is about to run and return.
    pub fn is_entering_a_handler(&mut self, registers: &Registers) -> bool {
        let Some(address) = registers.instruction_pointer() else { return false };
        let Some(place) = self.place(address, false) else { return false };
        let has_no_caller = place.outline.is_trap_handler || self.has_no_return_address(registers);
        place.function.start == address && place.outline.may_return && has_no_caller
    }

    fn has_no_return_address(&self, registers: &Registers) -> bool {
        let link = registers.abi.link_register.and_then(|link| registers.get(link));
        link.is_some_and(|address| self.processor.marks_the_first_frame(address))
    }

    pub fn unwind(&mut self, mut registers: Registers, stack: Stack) -> Backtrace {
        let mut frames = Vec::new();
        while frames.len() < MAX_FRAMES
            && let Some(resumes_at) = registers.instruction_pointer()
        {
            let is_in_call = !frames.is_empty();
            let address = resumes_at - u64::from(is_in_call);
            let Some(place) = self.place(address, is_in_call) else { break };
            frames.push(address);
            match self.caller_of(&place, &registers, stack) {
                Caller::Found(caller) => registers = *caller,
                Caller::None => return Backtrace { frames, is_whole: true },
                Caller::Unknown => break,
            }
        }
        Backtrace { frames, is_whole: false }
    }

    fn caller_of(&mut self, place: &Place, registers: &Registers, stack: Stack) -> Caller {
        if place.is_outermost {
            return Caller::None;
        }
        let by_epilogue = place.epilogues.iter().filter_map(|epilogue| epilogue.apply(*registers, stack));
        let by_rule = place.rule.iter().filter_map(|rule| rule.apply(registers, stack));
        for caller in by_epilogue.chain(by_rule).filter(|it| it.stack_pointer() >= registers.stack_pointer()) {
            let Some(address) = caller.instruction_pointer() else { continue };
            if self.processor.marks_the_first_frame(address) {
                return Caller::None;
            }
            let call = self.place(address - 1, true).and_then(|caller| caller.call);
            // A scheduler starts a task as if a function that ends it were about to run.
            let starts_a_function = self.place(address, false).is_some_and(|it| it.function.start == address);
            if starts_a_function && call != Some(Target::Direct(place.function.start)) {
                return Caller::None;
            }
            if call.is_some() {
                return Caller::Found(caller.into());
            }
        }
        // Other schedulers leave anything at all as the return address of a task that never ends.
        if place.outline.may_return { Caller::Unknown } else { Caller::None }
    }

    fn place(&mut self, address: Address, is_in_call: bool) -> Option<Rc<Place>> {
        if !self.places.contains_key(&(address, is_in_call)) {
            let place = self.read_place(address, is_in_call).map(Rc::new);
            self.places.insert((address, is_in_call), place);
        }
        self.places[&(address, is_in_call)].clone()
    }

    fn read_place(&mut self, address: Address, is_in_call: bool) -> Option<Place> {
        let image = Image { path: &self.binary.path, bytes: self.bytes, headers: &self.headers };
        let (rule, resumes_at) = (image.rule_at(address), address + u64::from(is_in_call));
        let around = self.binary.function_around(address)?;
        let function = rule.as_ref().map_or(around, |rule| rule.function.clone());
        let outline = *self.outlines.entry(function.clone()).or_insert_with(|| Outline::of(image, &function));
        let has_saved_link = rule.as_ref().zip(image.abi().link_register).is_some_and(|(it, link)| it.restores(link));
        let is_outermost = self.entry.is_some_and(|entry| function.contains(&entry))
            || outline.is_trap_handler
            || (outline.discards_return_address && !has_saved_link)
            || rule.as_ref().is_some_and(|rule| rule.is_outermost);
        let epilogues = match rule {
            None => Epilogue::all_from(image, resumes_at, is_in_call),
            Some(_) if is_in_call => Vec::new(),
            Some(_) => Epilogue::without_calls(image, address, &function),
        };
        let call = if is_in_call { image.call_before(resumes_at) } else { None };
        Some(Place { function, is_outermost, outline, epilogues, rule, call })
    }
}
