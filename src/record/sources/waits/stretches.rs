//! Joins the time that one poll after another finds in one place, and turns it into samples.

use crate::model::capture::{Activity, Sample, ThreadId};
use crate::model::metric::MetricId;
use crate::model::time::Period;
use crate::support::stacks::StackId;

/// The usual time between two polls, and so the most that one poll can be wrong by.
const POLL_SECONDS: f64 = 0.01;
const LEAST_SECONDS: f64 = 1e-6;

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
    ended: Vec<Stretch>,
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
        let Some(stretch) = self.open.take() else { return };
        let seconds = stretch.seconds - self.overdrawn;
        self.overdrawn = (-seconds).max(0.0);
        if seconds >= LEAST_SECONDS {
            self.ended.push(Stretch { seconds, ..stretch });
        }
    }

    /// Takes those that have ended, each as a sample with its period. `rate` is in samples a second.
    pub fn take_ended(
        &mut self,
        thread: ThreadId,
        metric: MetricId,
        rate: u32,
    ) -> impl Iterator<Item = (Sample, Period)> {
        self.ended.drain(..).map(move |Stretch { doing: (stack, activity), seconds, period }| {
            let (variance, start) = (seconds.min(POLL_SECONDS) * POLL_SECONDS, period.start.min(period.end - seconds));
            let sample = Sample { activity, variance, ..Sample::new(thread, stack, metric, seconds) };
            (sample.scaled(rate.into()), start.max(0.0)..period.end.max(seconds))
        })
    }
}
