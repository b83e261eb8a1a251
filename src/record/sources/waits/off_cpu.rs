//! Shares one thread's time off the CPU among the waits that it was seen in, and turns each stretch into samples.
//!
//! Counting polls would mislead, because on a busy machine gmonr tends to get a core just when the program blocks. So
//! the scheduler's sums say how long the thread slept, and the polls only say where.
//!
//! Time that the host steals from a virtual machine is in neither of those sums, so it looks like sleep. It is known by
//! the thread's not having gone to sleep between two polls.

use super::locks::Futex;
use crate::model::capture::{Activity, Sample, ThreadId, WaitKind};
use crate::model::metric::MetricId;
use crate::model::time::Period;
use crate::record::collector::task::Schedule;
use crate::support::stacks::StackId;

/// A poll stands for at most so many of the gaps between polls. More than that was spent elsewhere.
const MAX_GAPS: f64 = 5.0;
/// Between two polls that find a thread running, more sleep than this is a wait that came and went while gmonr was late.
const UNSEEN_SECONDS: f64 = 0.1;
/// The usual time between two polls, and so the most that one poll can be wrong by.
const POLL_SECONDS: f64 = 0.01;
const LONGEST_TICK_SECONDS: f64 = 0.01;
const LEAST_SECONDS: f64 = 1e-6;

#[derive(Clone, Copy, PartialEq)]
pub struct Wait {
    pub stack: StackId,
    pub kind: WaitKind,
    /// Only if its holder may be known.
    pub futex: Option<Futex>,
}

/// Time that a wait took within a period. Less than none takes back some of an earlier share.
#[derive(Clone)]
pub struct Share {
    pub wait: Wait,
    pub seconds: f64,
    pub period: Period,
}

/// What a poll found.
#[derive(Clone, Copy, Default)]
pub struct Poll {
    pub wait: Option<Wait>,
    pub schedule: Option<Schedule>,
    /// How often it had gone to sleep, if it was awake.
    pub past_sleeps: Option<u64>,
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
    past_sleeps: Option<u64>,
    /// The sleep that had not been shared out at the last poll.
    unsettled: f64,
    /// Its time in the run queue.
    queued: f64,
    /// The time that was stolen from it for certain, and the further time that looked stolen when the sums last moved.
    stolen: f64,
    seemingly_stolen: f64,
    /// The last share of the latest wait, if that has ended. The sums of a running thread lag, so it may be too large.
    overestimate: Option<Share>,
}

impl OffCpuTime {
    /// `schedule` has the sums of a thread that is older than `start`.
    pub fn starting_at(start: f64, schedule: Option<Schedule>) -> Self {
        let settled = start - schedule.map_or(0.0, |it| it.running_seconds + it.run_queue_seconds);
        Self { settled, last_poll: start, schedule, ..Self::default() }
    }

    /// Takes in a poll, and gives the shares of the latest earlier wait and of the one that it found. `unseen` stands
    /// for a wait that no poll found.
    pub fn enter(&mut self, now: f64, poll: Poll, unseen: Wait) -> [Option<Share>; 2] {
        let Poll { wait, schedule, past_sleeps } = poll;
        let (start, gap) = (self.last_poll, now - self.last_poll);
        let has_run = self.has_run_before(schedule);
        let owed = schedule.map(|schedule| self.unshared_sleep(now, schedule, past_sleeps));
        let from_start = |wait, seconds: f64| Some(Share { wait, seconds, period: start..start + seconds.min(gap) });
        let until_now = |wait, seconds: f64| Some(Share { wait, seconds, period: now - seconds..now });
        let is_unseen = |owed: &f64| owed - self.unsettled > UNSEEN_SECONDS && has_run;
        let (slept, shares) = match (self.wait, wait, owed.filter(is_unseen)) {
            (Some(earlier), Some(later), _) => {
                let slept = owed.unwrap_or(gap);
                let half = slept.clamp(0.0, MAX_GAPS * gap) / 2.0;
                // A thread that has been woken still seems to sleep until it gets a core, and that is taken back here.
                (slept, [from_start(earlier, half + slept.min(0.0)), until_now(later, half)])
            }
            (None, Some(later), _) => {
                let slept = owed.unwrap_or(gap / 2.0);
                (slept, [self.take_back(slept), until_now(later, slept.clamp(0.0, MAX_GAPS * gap))])
            }
            (Some(earlier), None, _) => {
                let slept = owed.map_or(gap / 2.0, |owed| owed.min(gap));
                self.overestimate = from_start(earlier, slept);
                (slept, [from_start(earlier, slept), None])
            }
            (None, None, Some(owed)) => {
                self.overestimate = until_now(unseen, owed - self.unsettled);
                (owed - self.unsettled, [None, self.overestimate.clone()])
            }
            (None, None, None) => {
                let slept = owed.unwrap_or(0.0).min(0.0);
                (slept, [self.take_back(slept), None])
            }
        };
        self.settled += slept;
        self.unsettled = owed.map_or(0.0, |owed| owed - slept);
        (self.last_poll, self.wait, self.past_sleeps) = (now, wait, past_sleeps);
        self.schedule = schedule.or(self.schedule);
        shares
    }

    /// The moment that a poll stands for if it comes after the thread has `exited`. It may still have run since then.
    pub fn end_of_life(&self, exited: f64, schedule: Option<Schedule>) -> f64 {
        let explained = self.settled + schedule.map_or(0.0, |it| it.running_seconds + it.run_queue_seconds);
        exited.max(explained).max(self.last_poll)
    }

    /// Whether it can have run between the last poll and one that finds `schedule`.
    pub fn has_run_before(&self, schedule: Option<Schedule>) -> bool {
        schedule.is_none() || schedule != self.schedule
    }

    /// Sets aside as stolen what the sums leave unexplained, and yet the thread cannot have slept.
    fn unshared_sleep(&mut self, now: f64, schedule: Schedule, past_sleeps: Option<u64>) -> f64 {
        let has_run = self.has_run_before(Some(schedule));
        let queued = match self.schedule {
            Some(earlier) => (schedule.run_queue_seconds - earlier.run_queue_seconds).max(0.0),
            // The sum may date from before `exec`.
            None => schedule.run_queue_seconds.min(now - self.last_poll),
        };
        self.queued += queued;
        if has_run {
            // A stay in the run queue shows in the sums only once it has ended.
            let certain = (self.seemingly_stolen - queued - LONGEST_TICK_SECONDS).max(0.0);
            self.settled += certain;
            self.stolen += certain;
        }
        let unexplained = now - schedule.running_seconds - schedule.run_queue_seconds - self.settled;
        let has_stayed_awake = past_sleeps.is_some() && past_sleeps == self.past_sleeps;
        let sleep = unexplained.min(self.unsettled + if has_stayed_awake { 0.0 } else { now - self.last_poll });
        if has_run {
            self.seemingly_stolen = unexplained - sleep;
        }
        sleep
    }

    /// The least time that it can have been queued or stolen from. The sums of a running thread lag by up to a tick.
    pub fn ready_seconds(&self) -> f64 {
        self.queued + self.stolen + (self.seemingly_stolen - LONGEST_TICK_SECONDS).max(0.0)
    }

    /// Less than no sleep means that the latest wait got too much. Before any wait, the sums date from before `exec`.
    fn take_back(&mut self, slept: f64) -> Option<Share> {
        let given = self.overestimate.as_mut().filter(|given| slept < 0.0 && given.seconds > 0.0)?;
        let seconds = slept.max(-given.seconds);
        given.seconds += seconds;
        given.period.end += seconds;
        Some(Share { wait: given.wait, seconds, period: given.period.end..given.period.end })
    }

    /// The rest of the wait that the last poll found, if it took this `share` of the time until the thread's `end`.
    pub fn last_share(&self, end: f64, share: f64) -> Option<Share> {
        let seconds = share * (end - self.last_poll).max(0.0);
        Some(Share { wait: self.wait?, seconds, period: self.last_poll..self.last_poll + seconds })
    }
}

/// A stack, and what its thread did there.
pub type Doing = (StackId, Activity);

#[derive(Clone)]
struct Stretch {
    doing: Doing,
    seconds: f64,
    period: Period,
}

/// A thread's time in one metric. It joins the time that one poll after another finds in one place.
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

    /// Takes back what the latest stretch has after that time.
    pub fn cut_at(&mut self, time: f64) {
        if let Some(open) = self.open.as_mut().filter(|open| open.period.end > time) {
            open.seconds = (open.seconds - (open.period.end - time)).max(0.0);
            open.period.end = time;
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

#[cfg(test)]
mod tests {
    use super::*;

    const HERE: Wait = Wait { stack: StackId::from_raw_unchecked(0), kind: WaitKind::Sleep, futex: None };
    const THERE: Wait = Wait { stack: StackId::from_raw_unchecked(1), kind: WaitKind::Lock, futex: None };
    const UNSEEN: Wait = Wait { stack: StackId::from_raw_unchecked(2), kind: WaitKind::Other, futex: None };

    /// The polls are a second apart. Each has its wait and the seconds that the thread has run.
    fn seconds_in(wanted: Wait, polls: impl IntoIterator<Item = (Option<Wait>, Option<f64>)>) -> f64 {
        let (mut time, mut sum) = (OffCpuTime::default(), 0.0);
        for (now, (wait, running)) in (1..).zip(polls) {
            let schedule =
                running.map(|running_seconds| Schedule { running_seconds, run_queue_seconds: 0.0, turns: 1 });
            let shares =
                time.enter(now.into(), Poll { wait, schedule, past_sleeps: None }, UNSEEN).into_iter().flatten();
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
    fn a_long_run_of_missed_waits_is_not_blamed_on_a_later_one() {
        let running = (1..=1000).map(|poll| (None, Some(0.9375 * f64::from(poll))));
        assert_eq!(seconds_in(HERE, running.chain([(Some(HERE), Some(937.5)); 100])), 99.0 + MAX_GAPS);
    }

    #[test]
    fn a_single_wait_has_its_true_length_wherever_it_ends_and_though_the_sums_lag() {
        for length in [2.625, 2.875, 3.375] {
            // It starts at 1.5. The sums of the running thread lag by a sixteenth, except at the last poll.
            let running = |now: f64, lag: f64| (None, Some(now - length - lag));
            let waiting = [(Some(HERE), Some(1.5)); 3];
            let polls =
                [(None, Some(0.9375))].into_iter().chain(waiting).chain([running(5.0, 0.0625), running(6.0, 0.0)]);
            assert_eq!(seconds_in(HERE, polls), length);
        }
    }

    #[test]
    fn a_long_wait_between_two_polls_gets_a_row_of_its_own() {
        let polls = [(None, Some(1.0)), (None, Some(1.25)), (Some(HERE), Some(2.0))];
        assert_eq!([seconds_in(UNSEEN, polls), seconds_in(HERE, polls)], [0.75, 0.25]);
    }

    #[test]
    fn without_the_schedulers_sums_each_poll_stands_for_its_gap() {
        let polls = [None, Some(HERE), Some(HERE), Some(THERE), None].map(|wait| (wait, None));
        assert_eq!([seconds_in(HERE, polls), seconds_in(THERE, polls)], [2.0, 1.0]);
    }
}
