//! Reads `gmon.out` records as a capture: one module, a thread for each run, and stacks of the bytes that one bin
//! counted.

mod matching;

use crate::formats::gmon::{ArcCount, Gmon, Histogram};
use crate::model::capture::{Call, Callers, Capture, Code, Module, ModuleId, Sample, Thread};
use crate::model::metric::{Metric, Metrics};
use crate::support::Address;
use crate::support::ranges::{Span, length, span_at};
use crate::symbols::binary::{Binary, Container};
use matching::has_bins_of_profil;
pub use matching::{Fit, Mismatch, Writer};

const SCALE_ONE: u128 = 1 << 16;

/// 64-bit MinGW writes 32 bits of count and leaves garbage in the other 32.
pub fn true_count(binary: &Binary, count: ArcCount) -> u64 {
    if binary.container == Container::Pe { count.low_half } else { count.whole }
}

impl Capture {
    /// A capture of `binary` that has no runs yet.
    pub fn of_program(binary: &Binary, rate: u32) -> Self {
        let program = Module { path: binary.path.clone(), origin: binary.path.clone() };
        Self { rate, metrics: Metrics::only(Metric::cpu()), modules: vec![program].into(), ..Self::default() }
    }

    /// Adds the program's summed profiles as a thread of `run`.
    pub fn add_gmon(&mut self, run: usize, binary: &Binary, gmon: &Gmon, fit: Fit) {
        let module = ModuleId::new(0);
        let thread = self.threads.push(Thread { run, has_stacks: false, identity: None });
        for histogram in &gmon.histograms {
            for (bin, count) in fit.hits(binary, histogram) {
                let stack = self.stacks.push(None, Code { module, start: bin.start, bytes: length(&bin) });
                let sample = Sample::new(thread, stack, Metrics::CPU, count as f64);
                self.samples.push(Sample { callers: Callers::Guessed, ..sample });
            }
        }
        let step = fit.writer.return_address_step(binary);
        self.calls.extend(gmon.arcs.iter().map(|(ends, &count)| Call {
            thread,
            returns_to: Code { module, start: fit.linked(ends.from), bytes: step },
            callee: Code { module, start: fit.linked(ends.to), bytes: 1 },
            count: true_count(binary, count),
        }));
    }
}

impl Fit {
    /// Each sampled bin's code as the linker numbered it, with its count.
    pub fn hits(self, binary: &Binary, histogram: &Histogram) -> impl Iterator<Item = (Span, u64)> {
        let low = self.linked(histogram.span.start);
        histogram.hits.iter().map(move |(&bin, &count)| {
            if self.writer == Writer::Pspsdk {
                return half_of_a_counter(binary, low, bin, count);
            }
            let [start, end] = [bin, bin + 1].map(|bin| low.saturating_add(self.first_offset(histogram, bin)));
            (instructions_from(binary, start..end.max(start.saturating_add(1))), count)
        })
    }

    /// The least distance from the histogram's start that the writer counts in `bin`.
    fn first_offset(self, histogram: &Histogram, bin: u32) -> u64 {
        let (bytes, bins) = (length(&histogram.span), histogram.bin_count);
        if self.writer != Writer::Debugger && has_bins_of_profil(histogram) {
            // The runtime computes the scale for profil(3) in f32.
            let scale = ((2.0 * bins as f32) / bytes as f32 * SCALE_ONE as f32) as u128;
            2 * (u128::from(bin) * SCALE_ONE).div_ceil(scale) as u64
        } else {
            (u128::from(bin) * u128::from(bytes)).div_ceil(bins.into()) as u64
        }
    }
}

/// A sample is the address where an instruction starts, so a bin stands for the instructions that start in it.
fn instructions_from(binary: &Binary, bin: Span) -> Span {
    let aligned = |address: Address| address.checked_next_multiple_of(binary.machine.instruction_alignment());
    match (aligned(bin.start), aligned(bin.end)) {
        (Some(start), Some(end)) if start < end => start..end,
        _ => bin,
    }
}

/// pspsdk's samples say nothing of the place within a function, so they go to its first byte.
fn half_of_a_counter(binary: &Binary, low: Address, bin: u32, count: u64) -> (Span, u64) {
    let address = low.saturating_add(4 * u64::from(bin / 2));
    let entry = binary.function_before(address).map_or(address, |function| function.address);
    (span_at(entry, 1), count.saturating_mul(1 << (16 * (bin % 2))))
}
