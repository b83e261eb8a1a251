//! Profile bytes to records and back, and their sum.

mod load;
mod parse;
mod records;
mod write;

use std::collections::BTreeMap;
use std::fmt;

use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;

pub use crate::model::participants::pid_in_name;
pub use load::{load, profiles_in};
pub use parse::Contents;
pub use records::MAGIC;
pub use write::write;

use crate::support::ranges::Span;
use crate::support::{Address, saturating_sum};

pub const DEFAULT_PROFILE: &str = "gmon.out";

/// How the executable, and so its profile, stores numbers. The profile itself does not say.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Layout {
    pub big_endian: bool,
    pub pointer_bytes: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FileFormat {
    Gnu,
    Bsd44,
    OldBsd,
}

/// What one sample stands for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SampleUnit {
    pub rate: u32,
    unit_name: [u8; 15],
    pub unit_letter: u8,
}

impl SampleUnit {
    fn seconds(rate: u32) -> Self {
        Self { rate, unit_name: *b"seconds\0\0\0\0\0\0\0\0", unit_letter: b's' }
    }

    pub fn unit_name(&self) -> &[u8] {
        self.unit_name.split(|&byte| byte == 0).next().unwrap_or_default()
    }

    /// The divisor that turns samples into seconds. Without a rate, time stays in samples.
    pub fn samples_per_second(&self) -> f64 {
        self.rate.max(1).into()
    }
}

/// Sample counts for equal slices of the code. Nearly all are zero, so only the hits are kept.
#[derive(Clone, Debug, PartialEq)]
pub struct Histogram {
    pub span: Span,
    pub bin_count: u32,
    pub hits: BTreeMap<u32, u64>,
}

impl Histogram {
    pub fn bin_bytes(&self) -> f64 {
        (self.span.end - self.span.start) as f64 / f64::from(self.bin_count.max(1))
    }
}

impl fmt::Display for Histogram {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{:#x}-{:#x} in {} bins", self.span.start, self.span.end, self.bin_count)
    }
}

/// The two ends of a call: where it returns to, and a place in the callee's prologue.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ArcEnds {
    pub from: Address,
    pub to: Address,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct ArcCount {
    pub whole: u64,
    /// The sum of each record's low 32 bits, for runtimes that leave garbage in the rest.
    pub low_half: u64,
}

/// One or more profiles, summed. Records keep the order of their first appearance, which decides gprof's ties.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Gmon {
    pub histograms: Vec<Histogram>,
    pub arcs: IndexMap<ArcEnds, ArcCount, FxBuildHasher>,
    pub blocks: IndexMap<Address, u64, FxBuildHasher>,
    pub has_call_graph: bool,
    /// The largest count in a single record's bin. Those counters wrap at 65,536.
    pub fullest_bin: u16,
    /// A rate that disagrees with the first one, which holds.
    pub other_rate: Option<u32>,
    /// Whether the dynamic loader wrote it, for one library. Its arcs are the calls through the PLT, with exact ends.
    pub is_from_loader: bool,
    /// Says which histogram first overlapped another or had bins of another width. gprof refuses such a sum.
    pub clash: Option<String>,
    unit: Option<SampleUnit>,
    /// By the two ends and the number of bins.
    histogram_at: BTreeMap<(Address, Address, u32), usize>,
}

impl Gmon {
    /// A profile of `rate` samples a second.
    pub fn of(rate: u32, histogram: Histogram, arcs: impl Iterator<Item = (ArcEnds, u64)>) -> Self {
        let histogram_at = [((histogram.span.start, histogram.span.end, histogram.bin_count), 0)].into();
        let unit = Some(SampleUnit::seconds(rate));
        let mut profile = Self { histograms: vec![histogram], histogram_at, unit, ..Self::default() };
        arcs.for_each(|(ends, count)| profile.add_arc(ends, ArcCount { whole: count, low_half: count }));
        profile
    }

    pub fn unit(&self) -> SampleUnit {
        self.unit.unwrap_or(SampleUnit::seconds(100))
    }

    pub fn total_samples(&self) -> u64 {
        saturating_sum(self.histograms.iter().flat_map(|histogram| histogram.hits.values().copied()))
    }

    /// Takes the unit of one more histogram, or says why it cannot be added to the others.
    fn add_unit(&mut self, unit: SampleUnit) -> Result<(), String> {
        let first_unit = *self.unit.get_or_insert(unit);
        if unit.unit_name() != first_unit.unit_name() {
            let [new, old] = [&unit, &first_unit].map(|unit| unit.unit_name().escape_ascii());
            return Err(format!("counts {new}, but an earlier one counts {old}"));
        }
        if unit.rate != first_unit.rate {
            self.other_rate = Some(unit.rate);
        }
        Ok(())
    }

    /// The histogram that a record with this header adds to. `blame` names the record before a fault of it.
    fn histogram_for(&mut self, span: Span, bin_count: u32, blame: impl FnOnce(&str) -> String) -> &mut Histogram {
        let key = (span.start, span.end, bin_count);
        if let Some(&index) = self.histogram_at.get(&key) {
            return &mut self.histograms[index];
        }
        let new = Histogram { span, bin_count, hits: BTreeMap::new() };
        if self.clash.is_none() {
            self.clash =
                self.clashing_with(&new).map(|old| blame(&format!("covers {new}, but an earlier one covers {old}")));
        }
        self.histogram_at.insert(key, self.histograms.len());
        self.histograms.push_mut(new)
    }

    fn clashing_with(&self, new: &Histogram) -> Option<&Histogram> {
        let last_address = new.span.end.saturating_sub(1).max(new.span.start);
        if let Some((_, &index)) = self.histogram_at.range(..=(last_address, Address::MAX, u32::MAX)).next_back() {
            let old = &self.histograms[index];
            if old.span.end > new.span.start || old.span.start == new.span.start {
                return Some(old);
            }
        }
        self.histograms.first().filter(|first| (first.bin_bytes() - new.bin_bytes()).abs() > 2e-6)
    }

    fn add_arc(&mut self, ends: ArcEnds, count: ArcCount) {
        let sum = self.arcs.entry(ends).or_default();
        sum.whole = sum.whole.saturating_add(count.whole);
        sum.low_half = sum.low_half.saturating_add(count.low_half);
        self.has_call_graph = true;
    }

    fn add_block(&mut self, address: Address, count: u64) {
        let sum = self.blocks.entry(address).or_default();
        *sum = sum.saturating_add(count);
    }

    /// Adds `other`, or says why its histogram does not fit. `blame` names it before a fault.
    fn add(&mut self, other: &Gmon, blame: impl Fn(&str) -> String) -> Result<(), String> {
        self.clash = self.clash.take().or(other.clash.clone());
        for histogram in &other.histograms {
            self.add_unit(other.unit()).map_err(|fault| blame(&fault))?;
            let sum = self.histogram_for(histogram.span.clone(), histogram.bin_count, &blame);
            for (&bin, &count) in &histogram.hits {
                *sum.hits.entry(bin).or_default() += count;
            }
        }
        other.arcs.iter().for_each(|(&ends, &count)| self.add_arc(ends, count));
        other.blocks.iter().for_each(|(&address, &count)| self.add_block(address, count));
        self.has_call_graph |= other.has_call_graph;
        self.is_from_loader |= other.is_from_loader;
        self.fullest_bin = self.fullest_bin.max(other.fullest_bin);
        self.other_rate = self.other_rate.or(other.other_rate);
        Ok(())
    }
}
