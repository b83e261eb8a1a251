//! One process's translated code, and the ways into it. Other threads may run that code while it is changed.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, Release};

use rustc_hash::FxHashMap;

use super::assembler::{Assembler, distance};
use super::layout::POINT_WORDS;
use crate::support::Address;
use crate::support::ranges::Span;

/// Returns and switches share this number, since nobody asks which of them led to a target.
pub const ANY_SITE: u32 = 0;

/// The parts of the shared memory that hold a cache.
#[derive(Clone, Copy)]
pub struct Memory<'m> {
    pub table: &'m [AtomicU64],
    pub point_count: &'m AtomicU64,
    pub points: &'m [AtomicU64],
    pub code: &'m [AtomicU64],
}

/// Why a thread may ask for a copy.
#[derive(Clone, Copy)]
pub enum Exit {
    /// A direct branch, which is to be aimed at the copy of its target.
    Unlinked(Link),
    /// The table had no landing for a target.
    Missed,
    /// The code of this block is no longer what was copied.
    Changed(Address),
}

#[derive(Clone, Copy)]
pub struct Link {
    pub target: Address,
    /// The places of the branch's operand and of its exit.
    pub operand: u32,
    pub exit: u32,
}

/// Code that a slot of the table leads to. It checks the target, and passes any other on to the slot's older landings.
#[derive(Clone, Copy)]
pub struct Landing {
    /// The place of the operand of the branch that is taken if the target is its own.
    pub on_match: u32,
    /// Where that leads, once the registers are the program's again.
    pub entry: u32,
}

/// An indirect call or jump.
pub struct Site {
    /// The address after it.
    pub end: Address,
    pub is_call: bool,
    /// The function that it is in, if that is known.
    pub function: Option<Span>,
    /// The word that it branches through, if that has a fixed address.
    pub slot: Option<Address>,
    /// The place of its number in the code.
    pub operand: u32,
}

/// Places are offsets from `address`.
#[derive(Default)]
pub struct Cache {
    pub address: Address,
    pub used_bytes: u32,
    pub point_count: u32,
    pub block_count: u32,
    /// The place of the exit for a lookup that misses.
    pub miss: u32,
    /// Whether any caller reads the flags that its callee leaves. Until one does, a counter may change them before a return.
    pub flags_outlive_returns: bool,
    /// The copies that a branch may lead to.
    pub entries: BTreeMap<Address, u32>,
    /// Each call has only one copy, so that the processor predicts its return.
    pub calls: BTreeMap<Address, u32>,
    /// By target and site.
    pub landings: BTreeMap<(Address, u32), Landing>,
    /// The branches that are aimed after they are written, by target and operand.
    pub links: BTreeMap<(Address, u32), Link>,
    /// By the number of their point.
    pub exits: FxHashMap<u32, Exit>,
    /// The first has the number 1.
    pub sites: Vec<Site>,
}

impl Memory<'_> {
    /// The bytes must lie within one word.
    pub(super) fn patch(&self, place: u32, bytes: &[u8]) {
        let word = &self.code[place as usize / 8];
        let mut contents = word.load(Relaxed).to_le_bytes();
        contents[place as usize % 8..][..bytes.len()].copy_from_slice(bytes);
        word.store(u64::from_le_bytes(contents), Release);
    }
}

impl Cache {
    pub fn assembler(&self) -> Assembler {
        Assembler::new(self.address, self.used_bytes, self.point_count)
    }

    /// Nothing may lead to the new code before this. `None` if there is no room.
    pub fn append(&mut self, memory: Memory, mut new: Assembler) -> Option<()> {
        const INT3: u8 = 0xcc;
        new.code.resize(new.code.len().next_multiple_of(32), INT3);
        let code = memory.code.get(new.start as usize / 8..new.here() as usize / 8)?;
        let points =
            memory.points.get(self.point_count as usize * POINT_WORDS..)?.get(..new.points.len() * POINT_WORDS)?;
        for (word, bytes) in code.iter().zip(new.code.as_chunks().0) {
            word.store(u64::from_le_bytes(*bytes), Relaxed);
        }
        for (word, value) in points.iter().zip(new.points.iter().flat_map(|point| point.to_words())) {
            word.store(value, Relaxed);
        }
        self.used_bytes = new.here();
        self.point_count += new.points.len() as u32;
        memory.point_count.store(self.point_count.into(), Release);
        Some(())
    }

    pub fn link(&mut self, memory: Memory, link: Link, copy: u32) {
        memory.patch(link.operand, &distance(link.operand, copy));
        self.links.insert((link.target, link.operand), link);
    }

    /// Aims every link to `target` at its copy, if it has one, so that none of them has to ask.
    pub fn aim_links(&self, memory: Memory, target: Address) {
        let Some(&copy) = self.entries.get(&target) else { return };
        for (_, link) in self.links.range((target, 0)..=(target, u32::MAX)) {
            memory.patch(link.operand, &distance(link.operand, copy));
        }
    }

    /// Closes the ways into the copies of this code from outside it. The copies stay, since threads may be in them.
    pub fn forget(&mut self, memory: Memory, code: Span) {
        self.entries.extract_if(code.clone(), |_, _| true).for_each(drop);
        self.calls.extract_if(code.clone(), |_, _| true).for_each(drop);
        let by_target = (code.start, 0)..(code.end, 0);
        for (_, landing) in self.landings.extract_if(by_target.clone(), |_, _| true) {
            memory.patch(landing.on_match, &[0]);
        }
        for (_, link) in self.links.extract_if(by_target, |_, _| true) {
            memory.patch(link.operand, &distance(link.operand, link.exit));
        }
    }
}
