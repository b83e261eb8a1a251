//! Shares one thread's time off the CPU among the waits that it was seen in.
//!
//! Counting polls would mislead, because on a busy machine gmonr tends to get a core just when the program blocks. So
//! the scheduler's sums say how long the thread slept, and the polls only say where.

use super::locks::Futex;
use crate::model::capture::WaitKind;
use crate::model::time::Period;
use crate::record::collector::task::Schedule;
use crate::support::stacks::StackId;

/// A poll stands for at most so many of the gaps between polls. More than that is time that a virtual machine lost.
const MAX_GAPS: f64 = 5.0;

#[derive(Clone, Copy, PartialEq)]
pub struct Wait {
    pub stack: StackId,
    pub kind: WaitKind,
    /// Only if its holder may be known.
    pub futex: Option<Futex>,
}

/// Time that a wait took within a period. Less than none takes back some of an earlier share.
pub struct Share {
    pub wait: Wait,
    pub seconds: f64,
    pub period: Period,
}

/// All times are seconds, from any one moment on.
#[derive(Default)]
pub struct OffCpuTime {
    /// The thread's sleep has been shared out up to this moment, were it never to have run.
    settled: f64,
    pub last_poll: f64,
    /// What the last poll found.
    pub wait: Option<Wait>,
    pub schedule: Option<Schedule>,
}

impl OffCpuTime {
    /// `schedule` has the sums of a thread that is older than `start`.
    pub fn starting_at(start: f64, schedule: Option<Schedule>) -> Self {
        let settled = start - schedule.map_or(0.0, |it| it.running_seconds + it.run_queue_seconds);
        Self { settled, last_poll: start, wait: None, schedule }
    }

    /// Takes in a poll, and gives the shares of the wait that the poll before it found and of the one that it found.
    pub fn enter(&mut self, now: f64, wait: Option<Wait>, schedule: Option<Schedule>) -> [Option<Share>; 2] {
        let (start, gap) = (self.last_poll, now - self.last_poll);
        let owed = schedule.map(|it| now - it.running_seconds - it.run_queue_seconds - self.settled);
        let (slept, of_earlier, of_later) = match (self.wait, wait) {
            (Some(_), Some(_)) => {
                let slept = owed.unwrap_or(gap);
                let half = slept.clamp(0.0, MAX_GAPS * gap) / 2.0;
                // A thread that has been woken still seems to sleep until it gets a core, and that is taken back here.
                (slept, half + slept.min(0.0), half)
            }
            (None, Some(_)) => {
                // The sums of a process also cover what it was before `exec`, so they can come to less than nothing.
                let slept = owed.unwrap_or(gap / 2.0);
                (slept, 0.0, slept.clamp(0.0, MAX_GAPS * gap))
            }
            (Some(_), None) => {
                let slept = owed.unwrap_or(gap).min(gap / 2.0);
                (slept, slept, 0.0)
            }
            (None, None) => (0.0, 0.0, 0.0),
        };
        let shares = [
            self.wait.map(|wait| Share { wait, seconds: of_earlier, period: start..start + of_earlier.min(gap / 2.0) }),
            wait.map(|wait| Share { wait, seconds: of_later, period: now - of_later..now }),
        ];
        self.settled += slept;
        (self.last_poll, self.wait, self.schedule) = (now, wait, schedule.or(self.schedule));
        shares
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HERE: Wait = Wait { stack: StackId::from_raw_unchecked(0), kind: WaitKind::Sleep, futex: None };
    const THERE: Wait = Wait { stack: StackId::from_raw_unchecked(1), kind: WaitKind::Lock, futex: None };

    /// The polls are a second apart. Each has its wait and the seconds that the thread has run.
    fn seconds_in(wanted: Wait, polls: impl IntoIterator<Item = (Option<Wait>, Option<f64>)>) -> f64 {
        let (mut time, mut sum) = (OffCpuTime::default(), 0.0);
        for (now, (wait, running)) in (1..).zip(polls) {
            let schedule =
                running.map(|running_seconds| Schedule { running_seconds, run_queue_seconds: 0.0, turns: 1 });
            let shares = time.enter(now.into(), wait, schedule).into_iter().flatten();
            sum += shares.filter(|share| share.wait == wanted).map(|share| share.seconds).sum::<f64>();
        }
        sum
    }

    #[test]
    fn polls_that_always_find_a_brief_wait_do_not_lengthen_it() {
        let polls = (1..=100).map(|poll| (Some(HERE), Some(0.9 * f64::from(poll))));
        assert!((seconds_in(HERE, polls) - 10.0).abs() < 1e-6);
    }

    #[test]
    fn time_that_the_machine_lost_is_not_blamed_on_a_later_wait() {
        let running = (1..=1000).map(|poll| (None, Some(0.5 * f64::from(poll))));
        assert_eq!(seconds_in(HERE, running.chain([(Some(HERE), Some(500.0)); 100])), 99.0 + MAX_GAPS);
    }

    #[test]
    fn without_the_schedulers_sums_each_poll_stands_for_its_gap() {
        let polls = [None, Some(HERE), Some(HERE), Some(THERE), None].map(|wait| (wait, None));
        assert_eq!([seconds_in(HERE, polls), seconds_in(THERE, polls)], [2.0, 1.0]);
    }
}
