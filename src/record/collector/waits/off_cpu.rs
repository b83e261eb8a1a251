//! Shares one thread's time off the CPU among the waits that it was seen in.
//!
//! Counting looks would mislead, because on a busy machine gmonr tends to get a core just when the program blocks. So
//! the scheduler's sums say how long the thread slept, and the looks only say where.

use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;

use super::task::Schedule;
use crate::model::capture::WaitKind;
use crate::support::stacks::StackId;

/// A look stands for at most so many of the gaps between looks. More than that is time that a virtual machine lost.
const MAX_GAPS: f64 = 5.0;

pub type Place = (StackId, WaitKind);

/// All times are seconds, from any one moment on.
#[derive(Default)]
pub struct Ledger {
    pub seconds: IndexMap<Place, f64, FxBuildHasher>,
    /// The thread's sleep has been shared out up to this moment, were it never to have run.
    settled: f64,
    pub last_look: f64,
    /// The wait that the last look found.
    pub place: Option<Place>,
    pub schedule: Option<Schedule>,
}

impl Ledger {
    pub fn starting_at(start: f64) -> Self {
        Self { settled: start, last_look: start, ..Self::default() }
    }

    pub fn enter(&mut self, now: f64, place: Option<Place>, schedule: Option<Schedule>) {
        let gap = now - self.last_look;
        let owed = schedule.map(|it| now - it.running_seconds - it.run_queue_seconds - self.settled);
        match (self.place, place) {
            (Some(before), Some(place)) => {
                let slept = owed.unwrap_or(gap);
                // A thread that has been woken still seems to sleep until it gets a core, and that is taken back here.
                let share = if slept < 0.0 { 1.0 } else { 0.5 };
                self.add(before, slept.min(MAX_GAPS * gap) * share);
                self.add(place, slept.min(MAX_GAPS * gap) * (1.0 - share));
                self.settled += slept;
            }
            (None, Some(place)) => {
                // The sums of a process also cover what it was before `exec`, so they can come to less than nothing.
                let slept = owed.unwrap_or(gap / 2.0);
                self.add(place, slept.clamp(0.0, MAX_GAPS * gap));
                self.settled += slept;
            }
            (Some(before), None) => {
                let slept = owed.unwrap_or(gap).min(gap / 2.0);
                self.add(before, slept);
                self.settled += slept;
            }
            (None, None) => {}
        }
        (self.last_look, self.place, self.schedule) = (now, place, schedule.or(self.schedule));
    }

    fn add(&mut self, place: Place, seconds: f64) {
        *self.seconds.entry(place).or_default() += seconds;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HERE: Place = (StackId::from_raw_unchecked(0), WaitKind::Sleep);
    const THERE: Place = (StackId::from_raw_unchecked(1), WaitKind::Lock);

    fn having_run(running_seconds: f64) -> Option<Schedule> {
        Some(Schedule { running_seconds, run_queue_seconds: 0.0, turns: 1 })
    }

    #[test]
    fn looks_that_always_find_a_brief_wait_do_not_lengthen_it() {
        let mut ledger = Ledger::default();
        for look in 1..=100 {
            ledger.enter(look as f64, Some(HERE), having_run(0.9 * look as f64));
        }
        assert!((ledger.seconds[&HERE] - 10.0).abs() < 1e-6);
    }

    #[test]
    fn time_that_the_machine_lost_is_not_blamed_on_a_later_wait() {
        let mut ledger = Ledger::default();
        for look in 1..=1000 {
            ledger.enter(look as f64, None, having_run(0.5 * look as f64));
        }
        for look in 1001..=1100 {
            ledger.enter(look as f64, Some(HERE), having_run(500.0));
        }
        assert_eq!(ledger.seconds[&HERE], 99.0 + MAX_GAPS);
    }

    #[test]
    fn without_the_schedulers_sums_each_look_stands_for_its_gap() {
        let mut ledger = Ledger::default();
        for (look, place) in [None, Some(HERE), Some(HERE), Some(THERE), None].into_iter().enumerate() {
            ledger.enter(look as f64, place, None);
        }
        assert_eq!([ledger.seconds[&HERE], ledger.seconds[&THERE]], [2.0, 1.0]);
    }
}
