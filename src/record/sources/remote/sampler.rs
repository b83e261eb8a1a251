//! Halts the target at random times, and adds up its stacks.

use std::cell::RefCell;
use std::time::{Duration, Instant};

use super::code_check::CodeCheck;
use super::target::{StackReader, Stop, Target};
use crate::model::capture::{CUT_STACK, Capture, Code, Identity, Module, ModuleId, Sample, ThreadId, UNKNOWN_CODE};
use crate::model::metric::{Metric, Metrics};
use crate::model::time::Slice;
use crate::replay::Builder;
use crate::support::error::{Error, Result};
use crate::symbols::binary::Binary;
use crate::symbols::unwind::{Backtrace, FirmwareUnwinder};

/// The modules of the capture that follow the firmware.
pub const LABELS: [&str; 2] = [UNKNOWN_CODE, CUT_STACK];
const FIRMWARE: ModuleId = ModuleId::from_raw_unchecked(0);
const UNKNOWN: ModuleId = ModuleId::from_raw_unchecked(1);
const CUT: ModuleId = ModuleId::from_raw_unchecked(2);

pub struct Sampler<'f> {
    binary: &'f Binary<'f>,
    unwinder: FirmwareUnwinder<'f>,
    pub check: CodeCheck<'f>,
    builder: Builder,
    thread: ThreadId,
    /// The mean time for which the target runs between two samples.
    interval: Duration,
    pub samples: u64,
    halts: u64,
    /// Both end with the last halt.
    pub running: Duration,
    pub halted: Duration,
    has_left_reset: bool,
}

impl<'f> Sampler<'f> {
    pub fn new(binary: &'f Binary<'f>, unwinder: FirmwareUnwinder<'f>, frequency: u32) -> Self {
        let mut builder = Builder::new(frequency, Metrics::only(Metric::cpu()));
        let (thread, name) = (builder.open_thread(), binary.path.file_name().unwrap_or_default().to_string_lossy());
        builder.close_thread(thread, Identity { name: name.into(), ..Identity::of(FIRMWARE) });
        Self {
            binary,
            unwinder,
            check: CodeCheck::new(binary),
            builder,
            thread,
            interval: Duration::from_secs(1) / frequency,
            samples: 0,
            halts: 0,
            running: Duration::ZERO,
            halted: Duration::ZERO,
            has_left_reset: false,
        }
    }

    /// Until `goes_on` says no, or the firmware exits. `goes_on` is called while the target runs.
    pub fn run(&mut self, mut target: Target, mut goes_on: impl FnMut(&Self) -> bool) -> Result<()> {
        self.check.compare_largest_section(&mut target)?;
        target.resume()?;
        let mut resumed_at = Instant::now();
        while goes_on(self) {
            std::thread::sleep(self.next_interval());
            let halted_at = Instant::now();
            let stop = target.halt()?;
            if stop == Stop::Exited {
                break;
            }
            let backtrace = self.read_stack(&mut target, stop)?;
            target.resume()?;
            self.running += halted_at - resumed_at;
            if let Some(backtrace) = backtrace {
                self.add(&backtrace);
            }
            resumed_at = Instant::now();
            self.halted += resumed_at - halted_at;
            self.halts += 1;
        }
        Ok(())
    }

    /// It is random, so as not to fall in step with the firmware's timers. Behind a slow probe it is long enough for the
    /// target to run half of the time.
    fn next_interval(&self) -> Duration {
        let mean_halt = self.halted.div_f64(self.halts.max(1) as f64);
        self.interval.max(mean_halt).mul_f64(0.5 + fastrand::f64())
    }

    /// `None` for a halt that says nothing about the firmware.
    fn read_stack(&mut self, target: &mut Target, stop: Stop) -> Result<Option<Backtrace>> {
        let registers = target.registers()?;
        let is_at_reset = self.unwinder.is_at_reset(&registers);
        if is_at_reset && (self.has_left_reset || stop == Stop::ByItself) {
            return Err(Error::new("the target was reset", "stop its watchdog, which may go on while it is halted"));
        }
        self.has_left_reset |= !is_at_reset;
        if stop == Stop::ByItself {
            let address = registers.instruction_pointer().unwrap_or(0);
            let cause = format!("the target halted by itself at {}", self.binary.place_name(address));
            return Err(Error::new(
                cause,
                "look there for a fault or a breakpoint, or turn on the server's semihosting",
            ));
        }
        // QEMU takes a pending interrupt as it halts. On a busy host, where it often waits for a core while its timers go
        // on, most samples would be of that.
        if target.is_qemu && self.unwinder.is_entering_a_handler(&registers) {
            return Ok(None);
        }
        let stack = RefCell::new(StackReader::new(target, registers.stack_pointer().unwrap_or(0)));
        let backtrace = self.unwinder.unwind(registers, &|address| stack.borrow_mut().word_at(address));
        stack.into_inner().finish()?;
        for &address in &backtrace.frames {
            self.check.compare_around(address, target)?;
        }
        Ok(Some(backtrace))
    }

    fn add(&mut self, backtrace: &Backtrace) {
        let mut frames: Vec<_> = backtrace.frames.iter().map(|&address| Code::at(FIRMWARE, address)).collect();
        if !backtrace.is_whole {
            frames.push(Code::at(if frames.is_empty() { UNKNOWN } else { CUT }, 0));
        }
        if let Some(stack) = self.builder.stack_of(&frames) {
            let slice = Some(Slice::at(self.elapsed().as_secs_f64()));
            self.builder.add(Sample { slice, ..Sample::new(self.thread, stack, Metrics::CPU, 1.0) });
            self.samples += 1;
        }
    }

    pub fn elapsed(&self) -> Duration {
        self.running + self.halted
    }

    /// The samples share the time for which the target ran, at the rate that was really reached.
    pub fn capture(&self) -> Capture {
        let mut capture = self.builder.capture();
        if self.samples > 0 {
            let rate = self.samples as f64 / self.running.as_secs_f64();
            capture.rate = (rate.round() as u32).max(1);
            for sample in &mut capture.samples {
                *sample = sample.scaled(f64::from(capture.rate) / rate);
            }
        }
        let paths = [self.binary.path.clone()].into_iter().chain(LABELS.map(Into::into));
        capture.modules = paths.map(|path| Module { origin: path.clone(), path }).collect();
        capture
    }
}
