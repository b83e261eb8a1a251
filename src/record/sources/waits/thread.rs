//! What the polls have found about one thread.

use std::cell::Cell;

use super::blame::{Blame, HolderState};
use super::off_cpu::{OffCpuTime, Poll, Share, Stretches, Wait};
use crate::model::capture::{Activity, Code, ThreadId, WaitKind};
use crate::model::time::Period;
use crate::record::collector::source::{InSystemCall, Moment, State, ThreadStatus};
use crate::record::collector::task::{Schedule, Task, ThreadMarks};
use crate::support::stacks::StackId;

/// A thread that has not moved for some time is next due after this share of that time.
const BACKOFF: f64 = 1.0 / 16.0;
/// While it waits for a lock, the holder may move on.
const MAX_BACKOFF_FOR_A_LOCK_SECONDS: f64 = 0.1;
/// A thread that was seen blocked within this time is taken to be paced by its waits.
const PACED_SECONDS: f64 = 0.15;
/// A thread has set itself up by then, even on a busy machine.
const STARTING_SECONDS: f64 = 0.2;

/// The stacks of the labelled rows.
#[derive(Clone, Copy)]
pub struct Labels {
    pub unknown_holder: StackId,
    pub unseen_waits: StackId,
}

/// Its times are seconds since the start of the run.
#[derive(Default)]
pub struct WatchedThread {
    /// Unknown in another PID namespace, and forgotten once `/proc` has refused a poll.
    pub task: Option<Task>,
    marks: Cell<Option<ThreadMarks>>,
    pub off_cpu: OffCpuTime,
    /// When it was last found to have run, or to be ready to.
    pub last_moved: f64,
    started: f64,
    /// A poll has found it gone. The runtime tells of that only when another thread starts or ends.
    pub has_ended: bool,
    /// When it did, if the kernel has told of that.
    pub exited: Option<f64>,
    last_blocked: Option<f64>,
    pub name: Option<String>,
    /// The stack and the time of its latest sample.
    last_sample: Option<(StackId, f64)>,
    /// Where it was last seen, running or blocked.
    last_stack: Option<StackId>,
    /// Its time with no core, and the part of that from before it was seen anywhere.
    ready_seconds: f64,
    unplaced_ready_seconds: f64,
    /// The latest wait for a file with its frames, and the time of such waits that has not been passed on yet.
    pub file_wait: Option<(Vec<Code>, InSystemCall)>,
    file_seconds: f64,
    pub waiting: Stretches,
    pub ready: Stretches,
    pub blame: Blame,
}

impl WatchedThread {
    /// `schedule` has the sums of a thread that is older than `start`.
    pub fn new(task: Option<Task>, start: f64, schedule: Option<Schedule>) -> Self {
        let off_cpu = OffCpuTime::starting_at(start, schedule);
        Self { task, off_cpu, last_moved: start, started: start, ..Self::default() }
    }

    /// Takes in the latest sample of the running thread.
    pub fn note_sample(&mut self, stack: StackId, time: f64) {
        (self.last_sample, self.last_stack) = (Some((stack, time)), Some(stack));
    }

    /// Tells the other sources what the latest poll has found.
    pub fn report_to(&self, status: &mut ThreadStatus) {
        let OffCpuTime { last_poll, wait, schedule, .. } = self.off_cpu;
        let is_paced = self.last_blocked.is_some_and(|time| last_poll - time < PACED_SECONDS);
        status.wake_ups = is_paced.then(|| (schedule.map_or(0, |schedule| schedule.turns), last_poll));
        status.latest = schedule;
        status.name_while_waiting = wait.and_then(|_| self.name.clone());
    }

    pub fn take_file_wait(&mut self, id: ThreadId) -> Option<Moment> {
        let seconds = std::mem::take(&mut self.file_seconds);
        let (frames, call) = self.file_wait.as_ref().filter(|_| seconds != 0.0)?;
        Some(Moment::new(id, frames, seconds, State::InSystemCall(call.clone())))
    }

    /// Of waiting, of being ready with no core, and of what the holders of its locks did.
    pub fn stretches(&mut self) -> [&mut Stretches; 3] {
        [&mut self.waiting, &mut self.ready, &mut self.blame.stretches]
    }

    /// When it should next be polled, if it can be.
    pub fn due(&self) -> Option<f64> {
        let OffCpuTime { last_poll, wait, .. } = self.off_cpu;
        let has_holder = wait.is_some_and(|wait| wait.futex.is_some());
        let limit = if has_holder { MAX_BACKOFF_FOR_A_LOCK_SECONDS } else { f64::INFINITY };
        let is_over = self.has_ended && self.exited.is_some();
        self.task.filter(|_| !is_over).map(|_| last_poll + limit.min(BACKOFF * (last_poll - self.last_moved)))
    }

    /// Takes in a poll, and gives the time that the thread has newly been ready with no core.
    pub fn enter(&mut self, now: f64, poll: Poll, labels: Labels) -> f64 {
        let Poll { wait, schedule, .. } = poll;
        let now = self.exited.map_or(now, |exited| now.min(self.off_cpu.end_of_life(exited, schedule)));
        let (start, has_run) = (self.off_cpu.last_poll, self.off_cpu.has_run_before(schedule));
        let unseen = Wait { stack: labels.unseen_waits, kind: WaitKind::Other, futex: None };
        let [earlier, later] = self.off_cpu.enter(now, poll, unseen);
        let ready_seconds = self.enter_ready_time(start..now, wait);
        if let Some(share) = earlier {
            self.add_share(share, labels.unknown_holder);
        }
        if let Some(share) = later {
            if has_run {
                self.waiting.end();
            }
            self.add_share(share, labels.unknown_holder);
        }
        if let Some(wait) = wait {
            (self.last_blocked, self.last_stack) = (Some(now), Some(wait.stack));
        }
        ready_seconds
    }

    /// Its last wait lasted to the `end`, if that is exact and no sample came after the last poll. Otherwise it is taken
    /// to have ended halfway.
    pub fn close(&mut self, end: f64, is_exact: bool, labels: Labels) {
        let has_waited_to_the_end = is_exact && self.last_sample.is_none_or(|(_, time)| time <= self.off_cpu.last_poll);
        // A poll just after `exec` has found the wait of another program.
        self.waiting.cut_at(end);
        if let Some(share) = self.off_cpu.last_share(end, if has_waited_to_the_end { 1.0 } else { 0.5 }) {
            self.add_share(share, labels.unknown_holder);
        }
        self.blame.charge(&[], f64::INFINITY, labels.unknown_holder);
        for stretches in self.stretches() {
            stretches.end();
        }
    }

    /// A thread stands in the queue where it was preempted or woken, which is where it was last seen.
    fn enter_ready_time(&mut self, period: Period, wait: Option<Wait>) -> f64 {
        // A stay in the queue looks stolen until it ends, and must not count again then.
        let seconds = (self.off_cpu.ready_seconds() - self.ready_seconds).max(0.0);
        self.ready_seconds += seconds;
        self.unplaced_ready_seconds += seconds;
        if let Some(stack) = self.last_stack.or(wait.map(|wait| wait.stack))
            && self.unplaced_ready_seconds > 0.0
        {
            self.ready.add((stack, Activity::Ready), std::mem::take(&mut self.unplaced_ready_seconds), period);
            self.ready.end();
        }
        seconds
    }

    fn add_share(&mut self, share: Share, unknown: StackId) {
        let Wait { stack, kind, .. } = share.wait;
        self.waiting.add((stack, Activity::Waiting(kind)), share.seconds, share.period.clone());
        if matches!(kind, WaitKind::Reading | WaitKind::Writing) {
            self.file_seconds += share.seconds;
        }
        if kind == WaitKind::Lock {
            self.blame.add(share, unknown);
        }
    }

    /// They are read when a holder is first looked for, and again for a thread that had only just started.
    pub fn marks(&self) -> Option<ThreadMarks> {
        let has_started = self.off_cpu.last_poll - self.started > STARTING_SECONDS;
        let marks = self.marks.get().or_else(|| self.task?.marks());
        self.marks.set(marks.filter(|marks| marks.robust_list != 0 || has_started));
        marks
    }

    /// What it is doing now, as the holder of the lock at `futex`.
    pub fn state_as_holder(&self, futex: u64) -> HolderState {
        let is_for_another = |wait: &Wait| wait.futex.is_none_or(|other| other.address != futex);
        // Its wait may have ended since the poll, and before it took the lock.
        let has_not_run = |_: &Wait| self.task.is_some_and(|task| task.schedule() == self.off_cpu.schedule);
        match self.off_cpu.wait.filter(is_for_another).filter(has_not_run) {
            Some(wait) => HolderState::Blocked((wait.stack, Activity::Waiting(wait.kind))),
            None => HolderState::Running(self.last_sample),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::metric::Metrics;

    const HERE: Wait = Wait { stack: StackId::from_raw_unchecked(0), kind: WaitKind::Sleep, futex: None };
    const LABEL: StackId = StackId::from_raw_unchecked(1);
    const LABELS: Labels = Labels { unknown_holder: LABEL, unseen_waits: LABEL };

    fn waiting_of(thread: &mut WatchedThread) -> f64 {
        thread.waiting.end();
        thread.waiting.take_ended(ThreadId::new(0), Metrics::WAITING, 1).map(|(sample, _)| sample.weight).sum()
    }

    /// A poll with the seconds that the thread has run and stood in the queue, and with its past sleeps if it is awake.
    fn poll(running_seconds: f64, run_queue_seconds: f64, past_sleeps: Option<u64>) -> Poll {
        let schedule = Some(Schedule { running_seconds, run_queue_seconds, turns: 1 });
        Poll { wait: past_sleeps.is_none().then_some(HERE), schedule, past_sleeps }
    }

    /// The polls are a second apart, and the first finds a thread that has only run.
    #[track_caller]
    fn assert_waiting_and_ready(polls: &[Poll], expected: [f64; 2]) {
        assert_until_exit(None, polls, expected);
    }

    #[track_caller]
    fn assert_until_exit(exited: Option<f64>, polls: &[Poll], expected: [f64; 2]) {
        let (mut thread, mut ready) = (WatchedThread { exited, ..WatchedThread::default() }, 0.0);
        for (now, &poll) in (1..).zip([poll(1.0, 0.0, Some(0))].iter().chain(polls)) {
            ready += thread.enter(now.into(), poll, LABELS);
        }
        let found = [waiting_of(&mut thread), ready];
        assert!((0..2).all(|index| (found[index] - expected[index]).abs() < 0.011), "{found:?}");
    }

    #[test]
    fn stolen_time_is_time_with_no_core_and_lengthens_no_later_wait() {
        let awake = [1.9375, 2.875, 3.8125, 4.75].map(|running| poll(running, 0.0, Some(0)));
        assert_waiting_and_ready(&awake, [0.0, 0.25]);
        assert_waiting_and_ready(&[&awake[..], &[poll(4.75, 0.0, None); 2]].concat(), [2.0, 0.25]);
    }

    #[test]
    fn stolen_time_does_not_fill_up_the_gap_in_which_a_wait_began() {
        assert_waiting_and_ready(&[poll(1.25, 0.0, Some(0)), poll(2.0, 0.0, None)], [0.25, 0.75]);
    }

    #[test]
    fn a_stall_between_two_polls_is_a_wait_only_if_the_thread_went_to_sleep() {
        assert_waiting_and_ready(&[poll(1.25, 0.0, Some(0))], [0.0, 0.75]);
        assert_waiting_and_ready(&[poll(1.25, 0.0, Some(1))], [0.75, 0.0]);
    }

    #[test]
    fn a_stay_in_the_queue_counts_once_though_the_sums_show_it_late() {
        assert_waiting_and_ready(&[poll(1.25, 0.0, Some(0)), poll(2.0, 1.0, Some(0))], [0.0, 1.0]);
    }

    #[test]
    fn sums_that_were_read_just_before_a_wait_count_no_stay_in_the_queue_twice() {
        let polls = [poll(1.25, 0.0, Some(0)), poll(1.25, 0.0, None), poll(1.25, 1.75, None), poll(1.25, 1.75, None)];
        assert_waiting_and_ready(&polls, [2.0, 1.75]);
    }

    #[test]
    fn a_late_poll_finds_no_waiting_after_the_threads_exit() {
        let zombie = |running| Poll { wait: None, ..poll(running, 0.0, None) };
        assert_until_exit(Some(2.25), &[poll(1.0, 0.0, None), zombie(1.125), zombie(1.125)], [1.125, 0.0]);
        assert_until_exit(Some(1.25), &[zombie(1.25)], [0.0, 0.0]);
        // It took this long to give back its memory.
        assert_until_exit(Some(2.0), &[poll(1.0, 0.0, None), zombie(1.5)], [1.0, 0.0]);
    }

    #[test]
    fn a_wait_that_began_after_exec_is_not_the_old_programs() {
        let mut thread = WatchedThread::default();
        thread.enter(1.0, poll(1.0, 0.0, Some(0)), LABELS);
        thread.enter(2.0, poll(1.5, 0.0, None), LABELS);
        thread.close(1.25, true, LABELS);
        assert_eq!(waiting_of(&mut thread), 0.0);
    }

    #[test]
    fn the_last_wait_lasts_to_the_end_unless_a_later_sample_shows_work() {
        let last_wait = |sampled_at| {
            let mut thread = WatchedThread::default();
            thread.enter(1.0, poll(0.5, 0.0, None), LABELS);
            thread.note_sample(LABEL, sampled_at);
            thread.close(2.0, true, LABELS);
            waiting_of(&mut thread)
        };
        assert_eq!([0.25, 1.75].map(last_wait), [1.5, 1.0]);
    }

    #[test]
    fn a_lag_of_the_sums_shortens_no_later_wait() {
        assert_waiting_and_ready(&[poll(1.25, 0.0, Some(0)), poll(1.5, 1.0, None)], [0.5, 1.0]);
    }
}
