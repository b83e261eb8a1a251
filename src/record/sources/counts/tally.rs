//! Turns a thread's counts of blocks into the executions of each instruction, and into calls and jumps.
//!
//! Counts have no callers, so each is divided among the stacks that were taken in its block. A block without any gets one
//! of those from the rest of its region, which lies within one function.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use crate::arch::translation::{BasicBlock, Ending};
use crate::model::capture::{Call, Code, ModuleId, Sample, ThreadId};
use crate::model::metric::DEFAULT_METRIC;
use crate::replay::Builder;
use crate::support::stacks::StackId;
use crate::support::{Address, saturating_sum};

pub struct PlacedBlock {
    pub block: BasicBlock,
    pub code: Code,
    /// Of its ending.
    pub target: Option<Code>,
    /// The number of the first block that was translated with it.
    pub region: u32,
}

pub fn first_with_code(blocks: &[PlacedBlock], from: usize) -> Option<usize> {
    (from..blocks.len()).find(|&number| !blocks[number].block.lengths.is_empty())
}

/// The stack above a function. The first function of a thread has none.
type Callers = Option<StackId>;

/// The first stack that any thread had in each region.
pub type Regions = FxHashMap<u32, Callers>;

/// Callers with their weights, in the order in which they were met.
#[derive(Default)]
struct Shares {
    weights: indexmap::IndexMap<Callers, u64, rustc_hash::FxBuildHasher>,
    total: u64,
    samples: u64,
}

/// What is learnt of a thread while it runs.
#[derive(Default)]
pub struct Tally {
    /// Each with the block's count at its latest sample.
    by_block: FxHashMap<u32, (Shares, u64)>,
    by_region: FxHashMap<u32, Shares>,
    /// How often a block was left for good just before an address, by a signal whose handler did not return there.
    interruptions: BTreeMap<(u32, Address), i64>,
}

impl Shares {
    fn add(&mut self, callers: Callers, weight: u64) {
        let sum = self.weights.entry(callers).or_default();
        *sum = sum.saturating_add(weight);
        self.total = self.total.saturating_add(weight);
        self.samples += 1;
    }

    fn total(&self) -> u128 {
        self.total.max(1).into()
    }

    /// The parts are whole, and add up to `count`.
    fn divide(&self, count: u64) -> impl Iterator<Item = (Callers, u64)> {
        let (total, mut weight_so_far, mut given) = (self.total(), 0, 0);
        self.weights.iter().map(move |(&callers, &weight)| {
            weight_so_far += u128::from(weight);
            let due = (weight_so_far.saturating_mul(count.into()).saturating_add(total / 2) / total) as u64;
            (callers, due.saturating_sub(std::mem::replace(&mut given, due)))
        })
    }

    /// Over many addresses, each of the callers is picked in proportion to its weight.
    fn pick(&self, address: Address) -> Option<Callers> {
        let mut place = (u128::from(address.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) * self.total()) >> 32;
        for (&callers, &weight) in &self.weights {
            match place.checked_sub(weight.into()) {
                Some(rest) => place = rest,
                None => return Some(callers),
            }
        }
        None
    }
}

impl Tally {
    /// The stack was taken as the block started for the `count`th time. It stands for the times since the last one.
    pub fn add_sample(&mut self, number: u32, block: &PlacedBlock, count: u64, callers: Callers) {
        let mut executions = 1;
        // A stack at the first execution says little, and is only there so that the region has one.
        if count > 1 {
            let (shares, earlier) = self.by_block.entry(number).or_default();
            executions = count.saturating_sub(std::mem::replace(earlier, count));
            shares.add(callers, executions);
        }
        let instructions = executions.saturating_mul(block.block.lengths.len() as u64);
        self.by_region.entry(block.region).or_default().add(callers, instructions);
    }

    pub fn add_interruption(&mut self, number: u32, address: Address, is_resumed: bool) {
        *self.interruptions.entry((number, address)).or_default() += if is_resumed { -1 } else { 1 };
    }

    /// Of the instruction at `address`, in a block that was started `count` times.
    fn executions(&self, number: u32, address: Address, count: u64) -> u64 {
        count.saturating_sub_signed(self.interruptions.range((number, 0)..=(number, address)).map(|(_, it)| it).sum())
    }
}

/// A thread that has ended.
pub struct Totals<'t> {
    pub thread: ThreadId,
    pub tally: &'t Tally,
    pub blocks: &'t [PlacedBlock],
    /// Of each block.
    pub counts: &'t [u64],
    pub regions: &'t Regions,
    /// Stands in where no stack is known.
    pub unknown_callers: StackId,
    pub left_out: Option<ModuleId>,
}

impl Totals<'_> {
    fn that_ran(&self) -> impl Iterator<Item = (u32, &PlacedBlock, u64)> {
        let all = (0..).zip(self.blocks).zip(self.counts).map(|((number, block), &count)| (number, block, count));
        all.filter(|&(_, block, count)| count > 0 && Some(block.code.module) != self.left_out)
    }

    pub fn instructions(&self) -> u64 {
        saturating_sum(self.that_ran().map(|(_, it, count)| count.saturating_mul(it.block.lengths.len() as u64)))
    }

    pub fn add_to(&self, builder: &mut Builder) {
        let mut by_region: FxHashMap<u32, f64> = FxHashMap::default();
        for (_, placed, count) in self.that_ran() {
            *by_region.entry(placed.region).or_default() += count as f64 * placed.block.lengths.len() as f64;
        }
        for (number, placed, count) in self.that_ran() {
            self.add_instructions(number, count, by_region[&placed.region], builder);
            self.add_ending(number, count, builder);
        }
    }

    /// Of each instruction that is given to `callers` in a region that ran so many in all. The division is as unsure as
    /// a share of its samples, allowing for one more that might have had other callers.
    fn variance(&self, region: u32, callers: Callers, instructions: f64) -> f64 {
        let Some(shares) = self.tally.by_region.get(&region) else { return instructions };
        let entry = first_with_code(self.blocks, region as usize);
        if entry.is_some_and(|entry| self.counts[entry] == 1) && shares.weights.len() == 1 {
            return 0.0;
        }
        let samples = shares.samples as f64;
        let share = shares.weights.get(&callers).map_or(0.0, |&weight| weight as f64 / shares.total() as f64);
        instructions / samples * (1.0 - share * samples / (samples + 1.0))
    }

    fn add_instructions(&self, number: u32, count: u64, in_region: f64, builder: &mut Builder) {
        let PlacedBlock { block, code, region, .. } = &self.blocks[number as usize];
        let mut borrowed = Shares::default();
        let shares = match self.tally.by_block.get(&number) {
            Some((shares, _)) => shares,
            None => {
                let picked = self.tally.by_region.get(region).and_then(|shares| shares.pick(code.start));
                borrowed.add(picked.or(self.regions.get(region).copied()).unwrap_or(Some(self.unknown_callers)), 1);
                &borrowed
            }
        };
        for address in block.instructions() {
            let instruction = Code::at(code.module, code.start + (address - block.address));
            let parts = shares.divide(self.tally.executions(number, address, count));
            for (callers, executions) in parts.filter(|&(_, executions)| executions > 0) {
                let (stack, weight) = (builder.stacks.push(callers, instruction), executions as f64);
                builder.add(Sample {
                    variance: weight * self.variance(*region, callers, in_region),
                    ..Sample::new(self.thread, stack, DEFAULT_METRIC, weight)
                });
            }
        }
    }

    fn add_ending(&self, number: u32, count: u64, builder: &mut Builder) {
        let PlacedBlock { block, code, target, .. } = &self.blocks[number as usize];
        let Some(callee) = target.filter(|target| Some(target.module) != self.left_out) else { return };
        let mut count = block.instructions().last().map_or(count, |last| self.tally.executions(number, last, count));
        if let Ending::Branch(_) = block.ending {
            count = count.saturating_sub(self.counts[number as usize + 1]);
        }
        let returns_to = Code::at(code.module, code.start + (block.end() - block.address));
        if count > 0 {
            let is_jump = !matches!(block.ending, Ending::Call(_));
            builder.add_call_or_jump(Call { thread: self.thread, returns_to, callee, count }, is_jump);
        }
    }
}
