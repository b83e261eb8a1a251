//! Tells what wrote a profile. The file does not say, and each writer means something else by the same records.

use rustc_hash::FxHashSet;

use crate::formats::gmon::{Gmon, Histogram};
use crate::support::ranges::length;
use crate::symbols::binary::{Binary, Container, Machine};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Writer {
    /// The code that `-pg` links into the program: glibc's, or one that descends from BSD's.
    Runtime,
    /// glibc's dynamic loader, for the library in `LD_PROFILE`.
    Loader,
    /// A tool such as OpenOCD, which samples from outside and counts no calls.
    Debugger,
    /// Keeps a 32-bit counter for every four bytes, and charges each sample to the function that was entered last.
    Pspsdk,
}

impl Writer {
    pub fn of(binary: &Binary, gmon: &Gmon) -> Self {
        let has_runtime = || binary.has_imports() || binary.is_a_linux_program() || binary.writes_a_profile();
        if gmon.is_from_loader {
            Self::Loader
        } else if is_from_pspsdk(binary, gmon) {
            Self::Pspsdk
        } else if gmon.has_call_graph || (gmon.histograms.iter().all(has_bins_of_profil) && has_runtime()) {
            Self::Runtime
        } else {
            Self::Debugger
        }
    }

    /// How many bytes a recorded return address stands for. Runtimes round it down to their hash table's step.
    pub(super) fn return_address_step(self, binary: &Binary) -> u64 {
        match self {
            Self::Loader | Self::Pspsdk => 1,
            _ if binary.container == Container::Pe => 4,
            _ => 2 * binary.layout.pointer_bytes as u64,
        }
    }
}

/// Runtimes give profil(3) a bin for every four bytes, and round their number up.
pub(super) fn has_bins_of_profil(histogram: &Histogram) -> bool {
    (2.5..=4.0).contains(&histogram.bin_bytes())
}

/// Its counters read as twice as many bins, and those with samples lie where calls were counted.
fn is_from_pspsdk(binary: &Binary, gmon: &Gmon) -> bool {
    let [histogram] = &gmon.histograms[..] else { return false };
    let has_its_layout = binary.layout.pointer_bytes == 4
        && !binary.layout.big_endian
        && u64::from(histogram.bin_count) == 2 * length(&histogram.span).div_ceil(4);
    if !has_its_layout || !gmon.has_call_graph {
        return false;
    }
    let low = histogram.span.start;
    let entered: FxHashSet<_> = gmon.arcs.keys().map(|ends| ends.to.wrapping_sub(low) / 4).collect();
    let at_entries = histogram.hits.keys().filter(|&&bin| entered.contains(&u64::from(bin / 2))).count();
    2 * at_entries > histogram.hits.len() || (binary.machine == Machine::Mips && low == 0)
}
