//! What the polls have found about one thread.

use super::blame::{Blame, Sighting};
use super::off_cpu::{OffCpuTime, Share, Wait};
use super::stretches::{BLOCKING, Stretches};
use super::task::{Schedule, Task};
use crate::model::capture::{Activity, Sample, WaitKind};
use crate::model::metric::Metrics;
use crate::support::stacks::StackId;

/// A thread that has not moved for some time is next due after this share of that time.
pub const PATIENCE: f64 = 1.0 / 16.0;
/// While it waits for a lock, the holder may move on.
const MAX_PATIENCE_FOR_A_LOCK_SECONDS: f64 = 0.1;
/// A thread that was seen blocked within this time is taken to be paced by its waits.
const PACED_SECONDS: f64 = 0.15;

/// Its times are seconds since the start of the run.
#[derive(Default)]
pub struct WatchedThread {
    /// Unknown in another PID namespace, and forgotten once `/proc` has refused a poll.
    pub(super) task: Option<Task>,
    pub(super) off_cpu: OffCpuTime,
    /// When it was last found to have run, or to be ready to.
    pub(super) last_moved: f64,
    /// The runtime tells of that only when another thread starts or ends.
    pub(super) has_ended: bool,
    last_blocked: Option<f64>,
    pub(super) name: Option<String>,
    /// The stack and the time of its latest sample.
    last_sample: Option<(StackId, f64)>,
    /// Where it was last seen, running or blocked.
    last_stack: Option<StackId>,
    /// Its samples since the last round that were taken with a contended lock held, each with that lock's futex.
    pub(super) holding: Vec<(u64, StackId)>,
    /// Time that it was ready before it was seen anywhere.
    unplaced_ready_seconds: f64,
    waiting: Stretches,
    ready: Stretches,
    pub(super) blame: Blame,
}

impl WatchedThread {
    /// `schedule` has the sums of a thread that is older than `start`.
    pub(super) fn new(task: Option<Task>, start: f64, schedule: Option<Schedule>) -> Self {
        Self { task, off_cpu: OffCpuTime::starting_at(start, schedule), last_moved: start, ..Self::default() }
    }

    /// Tells it of a sample of the running thread, and of the futexes of the contended locks that it held then.
    pub fn note_sample(&mut self, stack: StackId, time: f64, held: impl IntoIterator<Item = u64>) {
        (self.last_sample, self.last_stack) = (Some((stack, time)), Some(stack));
        self.holding.extend(held.into_iter().map(|futex| (futex, stack)));
    }

    /// A thread that is blocked to the end may have been named since the runtime last saw it.
    pub fn name_while_waiting(&self) -> Option<&str> {
        self.off_cpu.wait.and(self.name.as_deref())
    }

    /// The CPU time that it had used at its latest poll.
    pub fn running_seconds(&self) -> f64 {
        self.off_cpu.schedule.map_or(0.0, |schedule| schedule.running_seconds)
    }

    /// When it should next be polled, if it can be.
    pub fn due(&self) -> Option<f64> {
        let OffCpuTime { last_poll, wait, .. } = self.off_cpu;
        let has_holder = wait.is_some_and(|wait| wait.futex.is_some());
        let limit = if has_holder { MAX_PATIENCE_FOR_A_LOCK_SECONDS } else { f64::INFINITY };
        self.task.map(|_| last_poll + limit.min(PATIENCE * (last_poll - self.last_moved)))
    }

    /// If it has been blocked lately: how often it has been given a core so far, and when that was read.
    pub fn wake_ups(&self) -> Option<(u64, f64)> {
        let is_paced = self.last_blocked.is_some_and(|time| self.off_cpu.last_poll - time < PACED_SECONDS);
        is_paced.then(|| (self.off_cpu.schedule.map_or(0, |schedule| schedule.turns), self.off_cpu.last_poll))
    }

    /// Takes in a poll, and gives the time that the thread has newly been ready with no core.
    pub(super) fn enter(&mut self, now: f64, wait: Option<Wait>, schedule: Option<Schedule>, unknown: StackId) -> f64 {
        let has_run = schedule.is_none() || schedule != self.off_cpu.schedule;
        let ready_seconds = schedule.map_or(0.0, |schedule| self.enter_ready_time(now, schedule, wait));
        let [earlier, later] = self.off_cpu.enter(now, wait, schedule);
        earlier.into_iter().for_each(|share| self.add_share(share, unknown));
        if has_run {
            self.waiting.end();
        }
        later.into_iter().for_each(|share| self.add_share(share, unknown));
        if let Some(wait) = wait {
            (self.last_blocked, self.last_stack) = (Some(now), Some(wait.stack));
        }
        ready_seconds
    }

    /// A thread stands in the queue where it was preempted or woken, which is where it was last seen.
    fn enter_ready_time(&mut self, now: f64, schedule: Schedule, wait: Option<Wait>) -> f64 {
        let start = self.off_cpu.last_poll;
        let seconds = match self.off_cpu.schedule {
            Some(earlier) => (schedule.run_queue_seconds - earlier.run_queue_seconds).max(0.0),
            // The sum may date from before `exec`.
            None => schedule.run_queue_seconds.min(now - start),
        };
        self.unplaced_ready_seconds += seconds;
        if let Some(stack) = self.last_stack.or(wait.map(|wait| wait.stack))
            && self.unplaced_ready_seconds > 0.0
        {
            self.ready.add((stack, Activity::Ready), std::mem::take(&mut self.unplaced_ready_seconds), start..now);
            self.ready.end();
        }
        seconds
    }

    fn add_share(&mut self, share: Share, unknown: StackId) {
        let Wait { stack, kind, .. } = share.wait;
        self.waiting.add((stack, Activity::Waiting(kind)), share.seconds, share.period.clone());
        if kind == WaitKind::Lock {
            self.blame.add(share, unknown);
        }
    }

    /// What it is doing now, as the holder of the lock at `futex`.
    pub(super) fn sighting(&self, futex: u64) -> Sighting {
        let is_for_another = |wait: &Wait| wait.futex.is_none_or(|other| other.address != futex);
        // Its wait may have ended since the poll, and before it took the lock.
        let has_not_run = |_: &Wait| self.task.is_some_and(|task| task.schedule() == self.off_cpu.schedule);
        match self.off_cpu.wait.filter(is_for_another).filter(has_not_run) {
            Some(wait) => Sighting::Blocked((wait.stack, Activity::Waiting(wait.kind))),
            None => Sighting::Running(self.last_sample),
        }
    }

    /// `rate` is in samples a second.
    pub(super) fn into_samples(mut self, rate: u32, unknown: StackId) -> Vec<Sample> {
        self.blame.charge(&[], f64::INFINITY, unknown);
        self.samples_so_far(rate)
    }

    /// Up to its latest poll.
    pub fn samples_so_far(&self, rate: u32) -> Vec<Sample> {
        let metrics =
            [(&self.waiting, Metrics::WAITING), (&self.ready, Metrics::WALL), (&self.blame.stretches, BLOCKING)];
        metrics.into_iter().flat_map(|(stretches, metric)| stretches.clone().into_samples(metric, rate)).collect()
    }
}
