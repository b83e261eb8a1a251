//! Joins the time that one poll after another finds in one place, and turns it into samples.

use crate::model::capture::{Activity, Sample, ThreadId};
use crate::model::metric::{Metric, MetricId, MetricUnit, Metrics};
use crate::model::sample_table::SampleTable;
use crate::model::time::Period;
use crate::support::stacks::StackId;

pub const BLOCKING: MetricId = MetricId::from_raw_unchecked(3);
/// The usual time between two polls, and so the most that one poll can be wrong by.
const POLL_SECONDS: f64 = 0.01;
const LEAST_SECONDS: f64 = 1e-6;

/// Those of a recording whose threads are polled.
pub fn metrics() -> Metrics {
    let mut metrics = Metrics::of_recording();
    let blocking = Metric::new("blocking", MetricUnit::Seconds, "of blocking");
    assert_eq!(metrics.add(Metric { is_charged_to_caller: true, ..blocking }), BLOCKING);
    metrics
}

/// A stack, and what its thread did there.
pub type Doing = (StackId, Activity);

#[derive(Clone)]
struct Stretch {
    doing: Doing,
    seconds: f64,
    period: Period,
}

/// A thread's time in one metric.
#[derive(Clone, Default)]
pub struct Stretches {
    /// In seconds.
    table: SampleTable,
    /// The latest one, which may yet grow or shrink.
    open: Option<Stretch>,
    /// What was taken back from stretches that had already ended.
    overdrawn: f64,
}

impl Stretches {
    /// Lengthens the latest stretch if it is of the same kind and has not been ended.
    pub fn add(&mut self, doing: Doing, seconds: f64, period: Period) {
        match &mut self.open {
            Some(open) if open.doing == doing && period.start < open.period.end + POLL_SECONDS => {
                open.seconds += seconds;
                open.period.end = period.end;
            }
            _ => {
                self.end();
                self.open = Some(Stretch { doing, seconds, period });
            }
        }
    }

    pub fn end(&mut self) {
        let Some(Stretch { doing: (stack, activity), seconds, period }) = self.open.take() else { return };
        let seconds = seconds - self.overdrawn;
        self.overdrawn = (-seconds).max(0.0);
        if seconds >= LEAST_SECONDS {
            let sample = Sample::new(ThreadId::new(0), stack, MetricId::new(0), seconds);
            let (variance, start) = (seconds.min(POLL_SECONDS) * POLL_SECONDS, period.start.min(period.end - seconds));
            self.table.add_over(Sample { activity, variance, ..sample }, start.max(0.0)..period.end.max(seconds));
        }
    }

    /// `rate` is in samples a second.
    pub fn into_samples(mut self, metric: MetricId, rate: u32) -> Vec<Sample> {
        self.end();
        self.table.samples().map(|sample| Sample { metric, ..sample.scaled(rate.into()) }).collect()
    }
}
