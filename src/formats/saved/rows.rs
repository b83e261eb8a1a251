//! The rows of a recording as they are stored, and the checks that they pass on their way into a capture.

use std::num::NonZeroU32;

use serde::{Deserialize, Serialize};

use crate::model::capture::{Activity, Call, Capture, Code, Identity, Level, ModuleId, Sample, Thread, ThreadId};
use crate::model::lifetime::{Checkpoint, Lifetime};
use crate::model::metric::{Metric, MetricId};
use crate::model::observation::{Fact, Observation};
use crate::model::time::Slice;
use crate::support::Address;
use crate::support::stacks::StackId;

/// No sum of counts can then overflow, and no real run comes near it.
const MAX_TOTAL: f64 = (1u64 << 62) as f64;
const MAX_SCALE: f64 = 1e9;
const MAX_METRICS: usize = 1000;
/// The slices of a run that lasts for centuries are narrower.
const MAX_DOUBLINGS: u8 = 48;

/// Some of a recording's rows. Each refers by number to rows before it, and to the modules of the manifest. Keys that a
/// later release adds are skipped.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Rows {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rate: Option<u32>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub metrics: Vec<Metric>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub threads: Vec<ThreadRow>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub stacks: Vec<StackRow>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub samples: Vec<SampleRow>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub levels: Vec<LevelRow>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub checkpoints: Vec<CheckpointRow>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub lifetimes: Vec<LifetimeRow>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<CallRow>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub jumps: Vec<CallRow>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub observations: Vec<ObservationRow>,
}

#[derive(Serialize, Deserialize)]
pub struct ThreadRow {
    program: usize,
    pid: Option<u32>,
    tid: Option<u32>,
    name: String,
    #[serde(default)]
    command: Vec<String>,
    rank: Option<u32>,
}

/// The stack beneath, the module and the address.
pub type StackRow = (Option<usize>, usize, Address);
/// The thread, the stack, the metric, the activity, the slice, the weight and its variance.
pub type SampleRow = (usize, usize, usize, Activity, Option<Slice>, f64, f64);
/// The thread, the metric, the slice and the value.
pub type LevelRow = (usize, usize, Slice, f64);
/// The seconds, the bytes, the scale, and whether its process ends there.
pub type CheckpointRow = (f64, f64, f64, bool);
/// A sample, its first checkpoint, and how many it spans.
pub type LifetimeRow = (SampleRow, u32, NonZeroU32);
/// The thread, the module and address returned to, those of the callee, and the count.
pub type CallRow = (usize, usize, Address, usize, Address, u64);
/// The thread, the module and address of each frame, the seconds, and what was seen.
pub type ObservationRow = (usize, Vec<(usize, Address)>, f64, Fact);

impl ThreadRow {
    pub fn new(identity: &Identity) -> Self {
        let Identity { program, pid, tid, name, command, rank, .. } = identity.clone();
        Self { program: program.index(), pid, tid, name, command, rank }
    }
}

/// What is wrong with a recording.
pub type Fault = String;

/// The capture that the rows so far make.
pub struct Reading {
    capture: Capture,
    modules: usize,
    stacks: Vec<StackId>,
    total: f64,
}

fn checked(index: usize, count: usize, what: &str) -> Result<usize, Fault> {
    if index < count { Ok(index) } else { Err(format!("it refers to {what} {index}, which it does not have")) }
}

impl Reading {
    pub fn new(modules: usize) -> Self {
        Self { capture: Capture::default(), modules, stacks: Vec::new(), total: 0.0 }
    }

    pub fn add(&mut self, rows: Rows) -> Result<(), Fault> {
        self.capture.rate = rows.rate.unwrap_or(self.capture.rate);
        for metric in rows.metrics {
            if self.capture.metrics.named(&metric.name).is_some() || self.capture.metrics.len() == MAX_METRICS {
                return Err(format!("it lists a metric twice, or more than {MAX_METRICS} of them"));
            }
            self.capture.metrics.add(metric);
        }
        for ThreadRow { program, pid, tid, name, command, rank } in rows.threads {
            let identity = Some(Identity { program: self.module(program)?, pid, tid, name, command, rank, folder: 0 });
            self.capture.threads.push(Thread { run: 0, has_stacks: true, identity });
        }
        for (caller, module, address) in rows.stacks {
            let (caller, top) = (caller.map(|caller| self.stack(caller)).transpose()?, self.code(module, address)?);
            self.stacks.push(self.capture.stacks.push(caller, top));
        }
        for row in rows.samples {
            let sample = self.sample(row)?;
            self.capture.samples.push(sample);
        }
        for (seconds, bytes, scale, is_last) in rows.checkpoints {
            self.capture.checkpoints.push(Checkpoint { seconds, bytes, scale: scale.clamp(0.0, MAX_SCALE), is_last });
        }
        for (row, first, count) in rows.lifetimes {
            let (sample, lifetime) = (self.sample(row)?, Lifetime { first, count });
            checked(lifetime.checkpoints().end - 1, self.capture.checkpoints.len(), "checkpoint")?;
            self.capture.samples.push(Sample { lifetime: Some(lifetime), ..sample });
        }
        for (thread, metric, slice, value) in rows.levels {
            let (thread, metric, value) = (self.thread(thread)?, self.metric(metric)?, self.amount(value)?);
            self.capture.levels.push(Level { thread, metric, slice: checked_slice(slice)?, value });
        }
        for (thread, frames, seconds, fact) in rows.observations {
            let frames =
                frames.into_iter().map(|(module, address)| self.code(module, address)).collect::<Result<_, _>>()?;
            let (thread, seconds) = (self.thread(thread)?, self.amount(seconds)?);
            self.capture.observations.push(Observation { thread, frames, seconds, fact });
        }
        for row in rows.calls {
            let call = self.call(row)?;
            self.capture.calls.push(call);
        }
        for row in rows.jumps {
            let jump = self.call(row)?;
            self.capture.jumps.push(jump);
        }
        Ok(())
    }

    fn call(&mut self, (thread, from_module, from, to_module, to, count): CallRow) -> Result<Call, Fault> {
        self.amount(count as f64)?;
        let (returns_to, callee) = (self.code(from_module, from)?, self.code(to_module, to)?);
        Ok(Call { thread: self.thread(thread)?, returns_to, callee, count })
    }

    pub fn finish(self) -> Result<Capture, Fault> {
        if self.capture.rate == 0 || self.capture.metrics.is_empty() {
            return Err("it has no sampling rate, or no metric".into());
        }
        Ok(self.capture)
    }

    fn sample(
        &mut self,
        (thread, stack, metric, activity, slice, weight, variance): SampleRow,
    ) -> Result<Sample, Fault> {
        let sample = Sample::new(self.thread(thread)?, self.stack(stack)?, self.metric(metric)?, self.amount(weight)?);
        let slice = slice.map(checked_slice).transpose()?;
        Ok(Sample { activity, slice, variance: variance.clamp(0.0, MAX_TOTAL.powi(2)), ..sample })
    }

    fn amount(&mut self, amount: f64) -> Result<f64, Fault> {
        self.total += amount;
        if amount >= 0.0 && self.total <= MAX_TOTAL {
            Ok(amount)
        } else {
            Err("its counts are beyond any real run".into())
        }
    }

    fn module(&self, index: usize) -> Result<ModuleId, Fault> {
        checked(index, self.modules, "module").map(ModuleId::new)
    }

    fn code(&self, module: usize, address: Address) -> Result<Code, Fault> {
        Ok(Code::at(self.module(module)?, address))
    }

    fn thread(&self, index: usize) -> Result<ThreadId, Fault> {
        checked(index, self.capture.threads.len(), "thread").map(ThreadId::new)
    }

    fn metric(&self, index: usize) -> Result<MetricId, Fault> {
        checked(index, self.capture.metrics.len(), "metric").map(MetricId::new)
    }

    fn stack(&self, index: usize) -> Result<StackId, Fault> {
        checked(index, self.stacks.len(), "stack").map(|index| self.stacks[index])
    }
}

fn checked_slice(slice: Slice) -> Result<Slice, Fault> {
    if slice.doublings <= MAX_DOUBLINGS { Ok(slice) } else { Err("its times are beyond any real run".into()) }
}
