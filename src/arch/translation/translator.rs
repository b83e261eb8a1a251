//! Answers a thread that has left the cache because a copy is missing.

use std::sync::atomic::Ordering::{Relaxed, Release};

use super::blocks::{BasicBlock, Ending};
use super::cache::{ANY_SITE, Cache, Exit, Memory, Site};
use super::emitter::{Emitter, slot_of};
use super::layout::{MAX_BLOCKS, Point, TABLE_SLOTS, traits};
use super::region::{Region, Source};
use crate::support::Address;
use crate::support::ranges::Span;

/// Those of [`ANY_SITE`]. Each other site adds one.
const FIRST_SLOTS: usize = 1 << 16;
/// More than one region can add.
const ROOM_FOR_A_REGION: usize = 4096;

pub struct Translator<'m> {
    cache: Cache,
    memory: Memory<'m>,
}

type Result<T> = std::result::Result<T, Obstacle>;

/// Why the program must go on without a copy.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Obstacle {
    Instruction,
    Full,
}

/// Where a thread goes on.
pub struct Translation {
    pub address: Address,
    /// Those that are new, in the order of their numbers.
    pub blocks: Vec<BasicBlock>,
    /// If it has come through a word at a fixed address, such as a slot of the offset table: that address. The first of
    /// `blocks` then counts those jumps.
    pub through: Option<Address>,
}

impl<'m> Translator<'m> {
    /// The program has the cache's code at `address`.
    pub fn new(memory: Memory<'m>, address: Address) -> Self {
        let mut cache = Cache { address, ..Cache::default() };
        let mut out = cache.assembler();
        out.mark(Point::in_lookup());
        out.find_slot();
        out.jump_through_table();
        cache.miss = out.here();
        cache.exits.insert(out.exit(Point::in_lookup().with(traits::TRANSLATE)), Exit::Missed);
        cache.append(memory, out);
        memory.table[..FIRST_SLOTS].iter().for_each(|slot| slot.store(address + u64::from(cache.miss), Relaxed));
        Self { cache, memory }
    }

    /// The thread has left by `exit` on its way to `target`. After a lookup, `slot` is the one that it tried.
    pub fn follow(&mut self, source: &mut Source, exit: u32, target: Address, slot: u64) -> Result<Translation> {
        let exit = *self.cache.exits.get(&exit).ok_or(Obstacle::Instruction)?;
        let site = match exit {
            Exit::Missed => Some(self.site_of_lookup(target, slot)),
            Exit::Changed(address) => {
                self.forget(address..address + 1);
                None
            }
            Exit::Unlinked(_) => None,
        };
        let place_of = |cache: &Cache| match site {
            Some(site) => cache.landings.get(&(target, site)).map(|landing| landing.entry),
            None => cache.entries.get(&target).copied(),
        };
        let blocks = if place_of(&self.cache).is_none() { self.translate(source, target, site)? } else { Vec::new() };
        let place = place_of(&self.cache).expect("it has been translated");
        if let Exit::Unlinked(link) = exit {
            self.cache.link(self.memory, link, place);
        }
        let through = site.and_then(|site| self.site(site)?.slot).filter(|_| !blocks.is_empty());
        Ok(Translation { address: self.cache.address + u64::from(place), blocks, through })
    }

    /// For code that has been unmapped, or may now be written to.
    pub fn forget(&mut self, code: Span) {
        self.cache.forget(self.memory, code);
    }

    fn site(&self, number: u32) -> Option<&Site> {
        self.cache.sites.get((number as usize).checked_sub(1)?)
    }

    /// A jump into the middle of its own function is a switch and makes no calls, so from then on it shares its landings.
    fn site_of_lookup(&self, target: Address, slot: u64) -> u32 {
        let number = (slot as usize).wrapping_sub(slot_of(target, ANY_SITE)) as u32;
        let Some(site) = self.site(number) else { return ANY_SITE };
        let is_within = site.function.as_ref().is_some_and(|it| it.start < target && target < it.end);
        if is_within && !site.is_call && site.slot.is_none() {
            self.memory.patch(site.operand, &ANY_SITE.to_le_bytes());
            return ANY_SITE;
        }
        number
    }

    fn translate(&mut self, source: &mut Source, target: Address, site: Option<u32>) -> Result<Vec<BasicBlock>> {
        let edge = site.and_then(|site| self.site(site)).map(|site| (site.end, site.is_call));
        let (used_slots, cache, memory) = (FIRST_SLOTS + self.cache.sites.len(), &mut self.cache, self.memory);
        if cache.block_count as usize + ROOM_FOR_A_REGION > MAX_BLOCKS || used_slots + ROOM_FOR_A_REGION > TABLE_SLOTS {
            return Err(Obstacle::Full);
        }
        if !cache.flags_outlive_returns && source.decode(target).is_some_and(|it| source.reads_flags_after(&it)) {
            cache.flags_outlive_returns = true;
            cache.forget(memory, 0..Address::MAX);
        }
        let can_change = source.can_change;
        let has_copy = |address| cache.entries.contains_key(&address) && (address == target || !can_change);
        let region = match has_copy(target) {
            true => None,
            false => Some(Region::explore(source, target, has_copy).ok_or(Obstacle::Instruction)?),
        };

        let mut emitter = Emitter::new(cache, memory, source, region.as_ref());
        if let Some(site) = site {
            emitter.landing(target, site);
        }
        if let Some((from, is_call)) = edge {
            emitter.count_edge(from, target, if is_call { Ending::Call(target) } else { Ending::Jump(target) });
        }
        emitter.go_on_at(target);
        let Emitter { out, blocks, slots, .. } = emitter;

        let address_of = |cache: &Cache, place: u32| cache.address + u64::from(place);
        for slot in &memory.table[used_slots..FIRST_SLOTS + cache.sites.len()] {
            slot.store(address_of(cache, cache.miss), Relaxed);
        }
        cache.append(memory, out).ok_or(Obstacle::Full)?;
        for (slot, landing) in slots {
            memory.table[slot].store(address_of(cache, landing), Release);
        }
        blocks.iter().for_each(|block| cache.aim_links(memory, block.address));
        Ok(blocks)
    }
}
