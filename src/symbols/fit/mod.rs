//! Reads `gmon.out` records as a capture: one module, a thread for each run, and stacks of one bin.

mod bins;
mod matching;
mod writer;

pub use matching::{Fit, Mismatch};
pub use writer::Writer;

use crate::formats::gmon::{ArcCount, Gmon};
use crate::model::capture::{Call, Callers, Capture, Code, Module, ModuleId, Sample, Thread};
use crate::model::metric::{Metric, Metrics};
use crate::support::ranges::length;
use crate::symbols::binary::{Binary, Container};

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

    /// Adds the summed profiles of `module` as a thread of `run`.
    pub fn add_gmon(&mut self, run: usize, module: ModuleId, binary: &Binary, gmon: &Gmon, fit: Fit) {
        let thread = self.threads.push(Thread { run, has_stacks: false, identity: None });
        for histogram in &gmon.histograms {
            for (bin, count) in fit.hits(binary, histogram) {
                let stack = self.stacks.push(None, Code { module, start: bin.start, bytes: length(&bin) });
                self.samples.push(Sample {
                    callers: Callers::Guessed,
                    ..Sample::new(thread, stack, Metrics::CPU, count as f64)
                });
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
