//! Looks at threads from outside, to find where the blocked ones wait. No signal or timer of the program is involved.

mod ledger;
mod task;

use std::io;
use std::time::{Duration, Instant};

use ledger::Ledger;
pub use ledger::Place;
pub use task::Task;

use crate::arch::Registers;
use crate::model::capture::Looks;
use crate::record::own_cpu_time;
use crate::support::stacks::StackId;
use crate::symbols::unwind::Stack;

/// The looks earn this share of one core, and can save up enough for a first look at a thousand threads.
const SHARE_OF_A_CORE: f64 = 0.015;
const MAX_SAVED: Duration = Duration::from_millis(100);
/// So many threads are looked at in every round. Beyond that, only those that are due.
const ALWAYS_LOOKED_AT: usize = 8;
/// A thread that has not moved for some time is next due after this share of that time.
const PATIENCE: f64 = 1.0 / 16.0;
/// The same share sets the pause between rounds while no thread changes what it does, within these limits.
const MIN_PAUSE_SECONDS: f64 = 0.01;
const MAX_PAUSE_SECONDS: f64 = 0.03;
/// A thread that lived this long should have been looked at.
const NOTABLE_SECONDS: f64 = 0.2;

/// Turns a blocked thread's registers and memory into its stack.
pub type Unwind<'u> = &'u mut dyn FnMut(Registers, Stack) -> Option<StackId>;

/// Decides when to look, and keeps the sums over all threads. Its times are seconds since its start.
pub struct Watcher {
    start: Instant,
    last_round: f64,
    gap: f64,
    last_change: f64,
    /// The CPU time that may still be spent.
    allowance: f64,
    sums: Looks,
}

/// What the looks have found about one thread.
#[derive(Default)]
pub struct WatchedThread {
    /// Unknown in another PID namespace, and forgotten once `/proc` has refused a look.
    task: Option<Task>,
    ledger: Ledger,
    has_been_looked_at: bool,
    /// The part of the scheduler's sum that dates from before `exec`.
    earlier_run_queue_seconds: f64,
    /// When it was last found to have run, or to be ready to.
    last_moved: f64,
    name: Option<String>,
}

impl Watcher {
    pub fn new() -> Self {
        let allowance = MAX_SAVED.as_secs_f64();
        Self { start: Instant::now(), last_round: 0.0, gap: 0.0, last_change: 0.0, allowance, sums: Looks::default() }
    }

    /// The seconds since the start of the run.
    pub fn now(&self) -> f64 {
        self.start.elapsed().as_secs_f64()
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
        let start = self.last_round.midpoint(self.now());
        WatchedThread { task, ledger: Ledger::starting_at(start), last_moved: start, ..WatchedThread::default() }
    }

    /// Looks at as many threads as the allowance covers, the most overdue first. `look` is given their keys.
    pub fn round<K>(&mut self, mut due: Vec<(f64, K)>, mut look: impl FnMut(&mut Self, K)) {
        let now = self.now();
        (self.gap, self.last_round) = (now - self.last_round, now);
        self.allowance = (self.allowance + SHARE_OF_A_CORE * self.gap).min(MAX_SAVED.as_secs_f64());
        let mut clock = own_cpu_time();
        due.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
        for (index, (due, key)) in due.into_iter().enumerate() {
            if self.allowance <= 0.0 || (index >= ALWAYS_LOOKED_AT && due > now) {
                break;
            }
            look(self, key);
            let before = std::mem::replace(&mut clock, own_cpu_time());
            self.allowance -= (clock - before).as_secs_f64();
        }
    }

    pub fn look(&mut self, thread: &mut WatchedThread, unwind: Unwind) {
        let Some(task) = thread.task else { return };
        let (now, schedule) = (self.now(), task.schedule());
        let has_not_run = schedule.is_some() && schedule == thread.ledger.schedule;
        let place = match thread.ledger.place {
            Some(place) if has_not_run => Ok(Some(place)),
            _ => find_place(task, unwind),
        };
        // A thread that ends during a look can cause any error.
        if let Err(error) = &place
            && find_place(task, unwind).is_err()
            && task.is_alive()
        {
            self.miss(&format!("/proc/{}/task/{} could not be read ({error})", task.pid, task.tid));
            thread.task = None;
        }
        let place = place.unwrap_or(None);
        if place.is_none() || !has_not_run {
            thread.last_moved = now;
        }
        if !has_not_run && (place.is_some() || thread.ledger.place.is_some()) {
            self.hurry();
        }
        if place.is_some_and(|place| !thread.ledger.seconds.contains_key(&place)) {
            thread.name = task.name().ok();
        }
        if let (Some(schedule), false) = (schedule, thread.has_been_looked_at) {
            thread.earlier_run_queue_seconds = (schedule.run_queue_seconds - (now - thread.ledger.last_look)).max(0.0);
        }
        thread.ledger.enter(now, place, schedule);
        thread.has_been_looked_at = true;
    }

    fn miss(&mut self, obstacle: &str) {
        self.sums.unwatched_threads += 1;
        self.sums.obstacle.get_or_insert_with(|| obstacle.into());
    }

    /// Call it after a round, with all threads.
    pub fn note_a_stall<'t>(&mut self, threads: impl Iterator<Item = &'t WatchedThread>) {
        let mut threads = threads.peekable();
        if threads.peek().is_some() && threads.all(|it| it.task.is_some() && it.last_moved < it.ledger.last_look) {
            self.sums.stalled_seconds += self.gap;
        }
    }

    /// The seconds that a thread that has ended spent in each wait.
    pub fn close(&mut self, mut thread: WatchedThread) -> impl Iterator<Item = (Place, f64)> + use<> {
        let now = self.now();
        if thread.task.is_some() && !thread.has_been_looked_at && now - thread.ledger.last_look > NOTABLE_SECONDS {
            self.miss("there were too many threads to look at them all");
        }
        thread.ledger.enter(now, None, None);
        if let Some(schedule) = thread.ledger.schedule {
            self.sums.run_queue_seconds += schedule.run_queue_seconds - thread.earlier_run_queue_seconds;
        }
        thread.ledger.seconds.into_iter()
    }

    pub fn finish(self) -> Looks {
        self.sums
    }
}

impl WatchedThread {
    /// A thread that is blocked to the end may have been named since the runtime last saw it.
    pub fn name_while_waiting(&self) -> Option<&str> {
        self.ledger.place.and(self.name.as_deref())
    }

    /// When it should next be looked at, if it can be.
    pub fn due(&self) -> Option<f64> {
        let last_look = self.ledger.last_look;
        self.task.map(|_| last_look + PATIENCE * (last_look - self.last_moved))
    }
}

fn find_place(task: Task, unwind: Unwind) -> io::Result<Option<Place>> {
    let Some(blocked) = task.blocked()? else { return Ok(None) };
    let memory = task.memory()?;
    let stack = unwind(blocked.registers(), &|address| memory.word_at(address));
    // If it has moved on meanwhile, its stack may be torn.
    let has_stayed = task.blocked()?.is_some_and(|again| again == blocked);
    Ok(stack.filter(|_| has_stayed).map(|stack| (stack, blocked.kind(&memory, || task.has_children()))))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rounds_slow_down_while_nothing_changes_and_a_new_thread_quickens_them() {
        let mut watcher = Watcher::new();
        assert_eq!(watcher.pause(), Duration::from_millis(10));
        watcher.last_round = 0.32;
        assert_eq!(watcher.pause(), Duration::from_millis(20));
        watcher.last_round = 60.0;
        assert_eq!(watcher.pause(), Duration::from_millis(30));
        watcher.watch(None);
        assert_eq!(watcher.pause(), Duration::from_millis(10));
    }
}
