//! Decides when to poll which thread, within a small share of one core.

use std::io;
use std::time::Duration;

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::off_cpu::Wait;
use super::task::Task;
use super::thread::{PATIENCE, WatchedThread};
use crate::arch::Registers;
use crate::model::capture::{Polls, Sample};
use crate::record::clocks::{monotonic_nanoseconds, own_cpu_time};
use crate::support::stacks::StackId;
use crate::symbols::unwind::Stack;

/// The polls earn this share of one core, and can save up enough for a first poll of a thousand threads.
const SHARE_OF_A_CORE: f64 = 0.015;
const MAX_SAVED_SECONDS: f64 = 0.1;
/// So many threads are polled in every round. Beyond that, only those that are due.
const ALWAYS_POLLED: usize = 8;
/// While no thread changes what it does, the pause between rounds grows within these limits.
const MIN_PAUSE_SECONDS: f64 = 0.01;
const MAX_PAUSE_SECONDS: f64 = 0.03;
/// A thread that lived this long should have been polled.
const NOTABLE_SECONDS: f64 = 0.2;

/// Turns a blocked thread's registers and memory into its stack.
pub type Unwind<'u> = &'u mut dyn FnMut(Registers, Stack) -> Option<StackId>;

/// Its times are seconds since the start of the run.
pub struct Watcher {
    start_nanoseconds: u64,
    /// Samples a second, which is the unit of all weights.
    rate: u32,
    /// The stack that stands for a lock's holder where none is known.
    unknown_holder: StackId,
    last_round: f64,
    gap: f64,
    last_change: f64,
    /// The CPU time that may still be spent.
    allowance: f64,
    sums: Polls,
}

impl Watcher {
    pub fn new(rate: u32, unknown_holder: StackId) -> Self {
        let (last_round, gap, last_change, sums) = Default::default();
        Self {
            start_nanoseconds: monotonic_nanoseconds(),
            rate,
            unknown_holder,
            last_round,
            gap,
            last_change,
            allowance: MAX_SAVED_SECONDS,
            sums,
        }
    }

    pub fn start_clock_at(&mut self, nanoseconds: u64) {
        self.start_nanoseconds = nanoseconds;
    }

    /// The time since the start of the run, at a moment of the monotonic clock.
    pub fn seconds_at(&self, nanoseconds: u64) -> f64 {
        nanoseconds.saturating_sub(self.start_nanoseconds) as f64 / 1e9
    }

    pub fn now(&self) -> f64 {
        self.seconds_at(monotonic_nanoseconds())
    }

    /// Until the next round. Waking up is most of what a round costs.
    pub fn pause(&self) -> Duration {
        let calm_seconds = self.last_round - self.last_change;
        Duration::from_secs_f64((PATIENCE * calm_seconds).clamp(MIN_PAUSE_SECONDS, MAX_PAUSE_SECONDS))
    }

    /// Brings the rounds back to their quickest.
    pub fn hurry(&mut self) {
        self.last_change = self.last_round;
    }

    /// For a thread that has appeared since the last round.
    pub fn watch(&mut self, task: Option<Task>) -> WatchedThread {
        self.hurry();
        if task.is_none() {
            self.miss("they ran in another PID namespace");
        }
        WatchedThread::new(task, self.last_round.midpoint(self.now()), None)
    }

    /// For a thread that is older than the recording.
    pub fn watch_running(&mut self, task: Task) -> WatchedThread {
        WatchedThread::new(Some(task), self.now(), task.schedule())
    }

    /// Polls as many threads as the allowance covers, the most overdue first. `poll` is given their keys.
    pub fn round<K>(&mut self, mut due: Vec<(f64, K)>, mut poll: impl FnMut(&mut Self, K)) {
        let now = self.now();
        (self.gap, self.last_round) = (now - self.last_round, now);
        self.allowance = (self.allowance + SHARE_OF_A_CORE * self.gap).min(MAX_SAVED_SECONDS);
        let mut clock = own_cpu_time();
        due.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
        for (index, (due, key)) in due.into_iter().enumerate() {
            if self.allowance <= 0.0 || (index >= ALWAYS_POLLED && due > now) {
                break;
            }
            poll(self, key);
            let before = std::mem::replace(&mut clock, own_cpu_time());
            self.allowance -= (clock - before).as_secs_f64();
        }
    }

    pub fn poll(&mut self, thread: &mut WatchedThread, unwind: Unwind) {
        let Some(task) = thread.task else { return };
        let (now, schedule, earlier) = (self.now(), task.schedule(), thread.off_cpu.wait);
        let has_not_run = schedule.is_some() && schedule == thread.off_cpu.schedule;
        // A thread that has been woken has not run either, and the next holder of its lock is not to blame for that.
        let is_still =
            |wait: &Wait| has_not_run && (wait.futex.is_none() || task.blocked().is_ok_and(|it| it.is_some()));
        let wait = earlier.filter(is_still).map_or_else(|| find_wait(task, unwind), |wait| Ok(Some(wait)));
        // A thread that ends during a poll can cause any error.
        if let Err(error) = &wait
            && find_wait(task, unwind).is_err()
            && task.is_alive()
        {
            self.miss(&format!("/proc/{}/task/{} could not be read ({error})", task.pid, task.tid));
            thread.task = None;
        }
        let wait = wait.unwrap_or(None);
        thread.has_ended = wait.is_none() && (schedule.is_none() || has_not_run) && !task.is_alive();
        if wait.is_none() || !has_not_run {
            thread.last_moved = now;
        }
        if !has_not_run && (wait.is_some() || earlier.is_some()) {
            self.hurry();
        }
        if wait.is_some() && wait != earlier {
            thread.name = task.name().ok();
        }
        self.sums.run_queue_seconds += thread.enter(now, wait, schedule, self.unknown_holder);
    }

    /// Call it after a round, with the threads of one process. It gives the locks whose holders should be sampled: the
    /// futex of each, and where it names its holder.
    pub fn blame_holders<'t>(&mut self, threads: impl Iterator<Item = &'t mut WatchedThread>) -> Vec<(u64, u64)> {
        let mut threads: Vec<_> = threads.collect();
        let holding: Vec<_> = threads.iter_mut().flat_map(|thread| thread.holding.drain(..)).collect();
        if threads.iter().all(|thread| thread.blame.is_empty()) {
            return Vec::new();
        }
        let clock = own_cpu_time();
        self.find_holders(&mut threads);
        for thread in &mut threads {
            thread.blame.charge(&holding, self.last_round, self.unknown_holder);
        }
        self.allowance -= (own_cpu_time() - clock).as_secs_f64();
        threads.iter().flat_map(|thread| thread.blame.locks()).unique().collect()
    }

    /// For the threads that this round has found waiting for a lock.
    fn find_holders(&self, threads: &mut [&mut WatchedThread]) {
        let (mut memory, mut holders, now) = (None, FxHashMap::default(), self.now());
        for index in 0..threads.len() {
            let WatchedThread { task: Some(task), off_cpu, last_moved, .. } = &*threads[index] else { continue };
            let futex = off_cpu.wait.and_then(|wait| wait.futex).filter(|_| off_cpu.last_poll >= self.last_round);
            let Some(futex) = futex else { continue };
            let find = || {
                let memory = memory.get_or_insert_with(|| task.memory()).as_ref().ok()?;
                let holder = futex.holder(|address| memory.half_word_at(address))?;
                let thread = threads.iter().find(|it| it.task.is_some_and(|task| task.tid == holder.tid))?;
                Some((holder, thread.sighting(futex.address)))
            };
            let (found, has_moved) =
                (*holders.entry(futex.address).or_insert_with(find), *last_moved >= self.last_round);
            threads[index].blame.see(futex.address, found, has_moved, now);
        }
    }

    fn miss(&mut self, obstacle: &str) {
        self.sums.unwatched_threads += 1;
        self.sums.obstacle.get_or_insert_with(|| obstacle.into());
    }

    /// Call it after a round, with all threads.
    pub fn note_a_stall<'t>(&mut self, threads: impl Iterator<Item = &'t WatchedThread>) {
        let mut threads = threads.filter(|thread| !thread.has_ended).peekable();
        if threads.peek().is_some() && threads.all(|it| it.task.is_some() && it.last_moved < it.off_cpu.last_poll) {
            self.sums.stalled_seconds += self.gap;
        }
    }

    /// All that a thread that has ended did off the CPU. The samples have no thread yet.
    pub fn close(&mut self, mut thread: WatchedThread) -> Vec<Sample> {
        let (now, was_never_polled) = (self.now(), thread.off_cpu.schedule.is_none() && thread.off_cpu.wait.is_none());
        if thread.task.is_some() && was_never_polled && now - thread.off_cpu.last_poll > NOTABLE_SECONDS {
            self.miss("there were too many threads to poll them all");
        }
        thread.enter(now, None, None, self.unknown_holder);
        thread.into_samples(self.rate, self.unknown_holder)
    }

    pub fn finish(self) -> Polls {
        self.sums
    }
}

fn find_wait(task: Task, unwind: Unwind) -> io::Result<Option<Wait>> {
    let Some(blocked) = task.blocked()? else { return Ok(None) };
    let memory = task.memory()?;
    let stack = unwind(blocked.registers(), &|address| memory.word_at(address));
    // If it has moved on meanwhile, its stack may be torn.
    let has_stayed = task.blocked()?.is_some_and(|again| again == blocked);
    let (kind, futex) = (blocked.kind(&memory, || task.has_children()), blocked.futex(&memory));
    Ok(stack.filter(|_| has_stayed).map(|stack| Wait { stack, kind, futex }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rounds_slow_down_while_nothing_changes_and_a_new_thread_quickens_them() {
        let mut watcher = Watcher::new(250, StackId::new(0));
        assert_eq!(watcher.pause(), Duration::from_millis(10));
        watcher.last_round = 0.32;
        assert_eq!(watcher.pause(), Duration::from_millis(20));
        watcher.last_round = 60.0;
        assert_eq!(watcher.pause(), Duration::from_millis(30));
        watcher.watch(None);
        assert_eq!(watcher.pause(), Duration::from_millis(10));
    }
}
