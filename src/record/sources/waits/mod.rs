//! Waiting and blocking. Threads are polled from outside, within a small share of one core, to find where the blocked
//! ones wait and for whom. No signal or timer of the program is involved.

mod blame;
mod blocked;
mod locks;
mod off_cpu;
mod thread;

use std::io;
use std::sync::atomic::Ordering::Relaxed;

use itertools::Itertools;
use rustc_hash::FxHashMap;

use crate::model::capture::{Polls, Sample, ThreadId};
use crate::model::metric::{Metric, MetricId, MetricUnit, Metrics};
use crate::model::sample_table::SampleTable;
use crate::record::clocks::own_cpu_time;
use crate::record::collector::source::{Context, Source};
use crate::record::collector::task::Task;
use crate::record::settings::Settings;
use crate::replay::{ActiveThread, AddressSpace, Builder, Process, Processes, Replay};
use blocked::Blocked;
use off_cpu::{Poll, Wait};
use thread::{Labels, WatchedThread};

/// The row for waits on a lock whose holder is not known.
const UNKNOWN_HOLDER: &str = "[unknown holder]";
/// The row for sleep that the scheduler's sums show and that no poll found.
const UNSEEN_WAITS: &str = "[unseen waits]";
/// The polls earn this share of one core, and can save up enough for a first poll of a thousand threads.
const SHARE_OF_A_CORE: f64 = 0.015;
const MAX_SAVED_SECONDS: f64 = 0.1;
/// So many threads are polled in every round. Beyond that, only those that are due.
const ALWAYS_POLLED: usize = 8;
/// A poll is given up if gmonr was delayed between the sums and the clock, since the delay would look like stolen time.
const MAX_READING_SECONDS: f64 = 0.005;
/// Threads that no poll found get a note if together they were off the CPU for this long, and for this share of the run.
const NOTABLE_SECONDS: f64 = 0.2;
const NOTABLE_SHARE: f64 = 0.1;

/// Its times are seconds since the start of the run.
struct Waits {
    threads: FxHashMap<ThreadId, WatchedThread>,
    /// Of waiting, of being ready with no core, and of blocking others.
    metrics: [MetricId; 3],
    rate: u32,
    labels: Labels,
    /// When the latest round of polls began.
    round_start: f64,
    /// The CPU time that may still be spent.
    allowance: f64,
    /// The threads that ended before their first poll, and the part of their lives that has no samples.
    unpolled_threads: u64,
    unpolled_seconds: f64,
}

pub fn start(_: &Settings, context: &mut Context) -> Option<Box<dyn Source>> {
    let blocking = Metric { is_charged_to_caller: true, ..Metric::new("blocking", MetricUnit::Seconds, "of blocking") };
    let [unknown_holder, unseen_waits] = [UNKNOWN_HOLDER, UNSEEN_WAITS].map(|label| context.replay.labelled(label));
    Some(Box::new(Waits {
        threads: FxHashMap::default(),
        metrics: [Metrics::WAITING, Metrics::WALL, context.replay.builder.metrics.add(blocking)],
        rate: context.replay.builder.rate,
        labels: Labels { unknown_holder, unseen_waits },
        round_start: 0.0,
        allowance: MAX_SAVED_SECONDS,
        unpolled_threads: 0,
        unpolled_seconds: 0.0,
    }))
}

impl Source for Waits {
    /// The runtime queues no waits, so this only notes the threads that are new and those that have exited.
    fn drain(&mut self, process: &mut Process, context: &mut Context) {
        // The kernel reports this process too, with a number that it can be polled by.
        if process.pid.is_none() && context.sampler.is_some() {
            return;
        }
        for thread in &process.threads {
            let watched = self.threads.entry(thread.id).or_insert_with(|| {
                context.clock.reset_backoff();
                if process.pid.is_none() {
                    note_unwatched("they ran in another PID namespace", context);
                }
                let task = process.pid.map(|pid| Task { pid, tid: thread.tid });
                let earlier = context.status(thread.id).earlier.filter(|_| process.was_running);
                WatchedThread::new(task, thread.started, earlier)
            });
            watched.exited = thread.exited;
        }
    }

    fn close_thread(&mut self, thread: &ActiveThread, process: &mut Process, context: &mut Context) {
        let Some(mut watched) = self.threads.remove(&thread.id) else { return };
        let known_end = thread.exited.or(process.replaced);
        let end = known_end.unwrap_or(context.clock.now());
        let was_never_polled = watched.off_cpu.schedule.is_none() && watched.off_cpu.wait.is_none();
        let life = end - thread.started;
        // Without the kernel's record of its end, a brief life is mostly guesswork.
        if watched.task.is_some() && was_never_polled && (thread.exited.is_some() || life > NOTABLE_SECONDS) {
            self.unpolled_threads += 1;
            self.unpolled_seconds +=
                life - context.replay.builder.total(thread.id, Metrics::CPU) / f64::from(self.rate);
        }
        if let Some((stack, time)) = context.status(thread.id).last_sample {
            watched.note_sample(stack, time);
        }
        watched.close(end, known_end.is_some(), self.labels);
        add_ended_stretches(thread.id, &mut watched, self.metrics, &mut context.replay.builder);
    }

    fn poll(&mut self, processes: &mut Processes, context: &mut Context) {
        let now = context.clock.now();
        let gap = now - std::mem::replace(&mut self.round_start, now);
        self.allowance = (self.allowance + SHARE_OF_A_CORE * gap).min(MAX_SAVED_SECONDS);
        for (id, watched) in &mut self.threads {
            if let Some((stack, time)) = context.status(*id).last_sample.take() {
                watched.note_sample(stack, time);
            }
        }
        self.poll_those_due(processes, context);
        for process in processes.all.values() {
            self.blame_holders(process, context);
        }
        for (&id, watched) in &mut self.threads {
            add_ended_stretches(id, watched, self.metrics, &mut context.replay.builder);
        }
        let mut living = self.threads.values().filter(|thread| !thread.has_ended).peekable();
        if living.peek().is_some() && living.all(|it| it.task.is_some() && it.last_moved < it.off_cpu.last_poll) {
            context.polls.stalled_seconds += gap;
        }
    }

    fn finish(&mut self, context: &mut Context) {
        if self.unpolled_seconds > NOTABLE_SECONDS.max(NOTABLE_SHARE * context.clock.now()) {
            context.polls.unwatched_threads += self.unpolled_threads;
            context.polls.obstacle.get_or_insert_with(|| Polls::TOO_BRIEF.into());
        }
    }

    fn pending_samples(&self, thread: &ActiveThread) -> Vec<Sample> {
        let Some(watched) = self.threads.get(&thread.id) else { return Vec::new() };
        let (mut table, all) = (SampleTable::default(), [&watched.waiting, &watched.ready, &watched.blame.stretches]);
        for (mut stretches, metric) in all.into_iter().cloned().zip(self.metrics) {
            stretches.end();
            for (sample, period) in stretches.take_ended(thread.id, metric, self.rate) {
                table.add_over(sample, period);
            }
        }
        table.samples().collect()
    }
}

impl Waits {
    /// Polls as many threads as the allowance covers, the most overdue first.
    fn poll_those_due(&mut self, processes: &mut Processes, context: &mut Context) {
        let mut due = Vec::new();
        for process in processes.all.values() {
            due.extend(
                process.threads.iter().filter_map(|it| Some((self.threads.get(&it.id)?.due()?, process.id, it.id))),
            );
        }
        due.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
        let mut spent = own_cpu_time();
        for (index, (due, process, thread)) in due.into_iter().enumerate() {
            if self.allowance <= 0.0 || (index >= ALWAYS_POLLED && due > self.round_start) {
                break;
            }
            if let Some((watched, process)) = self.threads.get_mut(&thread).zip(processes.all.get_mut(&process)) {
                poll_thread(watched, &mut process.space, self.labels, context);
                watched.report_to(context.status(thread));
                context.moments.extend(watched.take_file_wait(thread));
            }
            let before = std::mem::replace(&mut spent, own_cpu_time());
            self.allowance -= (spent - before).as_secs_f64();
        }
    }

    /// Charges the waits for locks in one process, and tells the runtime which locks' holders should be sampled.
    fn blame_holders(&mut self, process: &Process, context: &mut Context) {
        let ids = || process.threads.iter().map(|thread| thread.id);
        let holding: Vec<_> = ids().flat_map(|id| std::mem::take(&mut context.status(id).holding)).collect();
        let waiters: Vec<_> = ids().filter(|id| self.threads.get(id).is_some_and(|it| !it.blame.is_empty())).collect();
        let mut locks = Vec::new();
        if !waiters.is_empty() {
            let spent = own_cpu_time();
            self.find_holders(&waiters, process, context.clock.now());
            for id in &waiters {
                let blame = &mut self.threads.get_mut(id).expect("it was just listed").blame;
                blame.charge(&holding, self.round_start, self.labels.unknown_holder);
                locks.extend(blame.locks());
            }
            self.allowance -= (own_cpu_time() - spent).as_secs_f64();
        }
        let mut locks = locks.into_iter().unique();
        for [futex, holder] in context.blocks.process(process.id).iter().flat_map(|shared| &shared.watched_locks) {
            let lock = locks.next().unwrap_or_default();
            futex.store(lock.0, Relaxed);
            holder.store(lock.1, Relaxed);
        }
    }

    /// For those of the `waiters` that this round has found waiting for a lock.
    fn find_holders(&mut self, waiters: &[ThreadId], process: &Process, now: f64) {
        let (mut memory, mut holders) = (None, FxHashMap::default());
        for id in waiters {
            let WatchedThread { task: Some(task), off_cpu, last_moved, .. } = &self.threads[id] else { continue };
            let futex = off_cpu.wait.and_then(|wait| wait.futex).filter(|_| off_cpu.last_poll >= self.round_start);
            let Some(futex) = futex else { continue };
            let find = || {
                let memory = memory.get_or_insert_with(|| task.memory()).as_ref().ok()?;
                let holder = futex.holder(|address| memory.half_word_at(address))?;
                let threads = || process.threads.iter().filter_map(|it| Some((it.id, self.threads.get(&it.id)?)));
                let (holder_id, holding) =
                    threads().find(|(_, it)| it.marks().is_some_and(|marks| holder.is(marks)))?;
                // An unlock wakes only one of the waiters, and the holder may take the lock again before that one runs.
                let mut rivals =
                    threads().filter(|(id, it)| *id != holder_id && it.blame.has_waited_for(futex.address));
                let may_have_unlocked = rivals.any(|(_, it)| it.last_moved >= self.round_start);
                Some(((holder, holding.state_as_holder(futex.address)), may_have_unlocked))
            };
            let (found, may_have_unlocked) = holders.entry(futex.address).or_insert_with(find).unzip();
            let has_moved = may_have_unlocked == Some(true) || *last_moved >= self.round_start;
            self.threads.get_mut(id).expect("it was just read").blame.see(futex.address, found, has_moved, now);
        }
    }
}

fn add_ended_stretches(id: ThreadId, thread: &mut WatchedThread, metrics: [MetricId; 3], builder: &mut Builder) {
    for (stretches, metric) in thread.stretches().into_iter().zip(metrics) {
        for (sample, period) in stretches.take_ended(id, metric, builder.rate) {
            builder.add_over(sample, period);
        }
    }
}

fn note_unwatched(obstacle: &str, context: &mut Context) {
    context.polls.unwatched_threads += 1;
    context.polls.obstacle.get_or_insert_with(|| obstacle.into());
}

fn poll_thread(thread: &mut WatchedThread, space: &mut AddressSpace, labels: Labels, context: &mut Context) {
    let Some(task) = thread.task else { return };
    let (began, schedule, earlier) = (context.clock.now(), task.schedule(), thread.off_cpu.wait);
    let has_not_run = schedule.is_some() && schedule == thread.off_cpu.schedule;
    let past_sleeps = if has_not_run && earlier.is_some() { None } else { task.past_sleeps() };
    let now = context.clock.now();
    if now - began > MAX_READING_SECONDS {
        return;
    }
    // With no sums left to read, its last wait is best settled when it is closed.
    if thread.exited.is_some() && schedule.is_none() {
        (thread.has_ended, thread.last_moved) = (true, now);
        return;
    }
    // A thread that has been woken has not run either, and the next holder of its lock is not to blame for that.
    let goes_on =
        |wait: &Wait| has_not_run && (wait.futex.is_none() || Blocked::read(task).is_ok_and(|it| it.is_some()));
    let wait = match earlier.filter(goes_on) {
        Some(wait) => Ok(Some(wait)),
        None => find_wait(thread, task, space, &mut context.replay),
    };
    // A thread that ends during a poll can cause any error.
    if let Err(error) = &wait
        && find_wait(thread, task, space, &mut context.replay).is_err()
        && task.is_alive()
    {
        note_unwatched(&format!("/proc/{}/task/{} could not be read ({error})", task.pid, task.tid), context);
        thread.task = None;
    }
    let wait = wait.unwrap_or(None);
    thread.has_ended = wait.is_none() && (schedule.is_none() || has_not_run) && !task.is_alive();
    if wait.is_none() || !has_not_run {
        thread.last_moved = now;
    }
    if !has_not_run && (wait.is_some() || earlier.is_some()) {
        context.clock.reset_backoff();
    }
    if wait.is_some() && wait != earlier {
        thread.name = task.name().ok();
    }
    let past_sleeps = past_sleeps.filter(|_| wait.is_none());
    context.polls.run_queue_seconds += thread.enter(now, Poll { wait, schedule, past_sleeps }, labels);
}

fn find_wait(
    thread: &mut WatchedThread,
    task: Task,
    space: &mut AddressSpace,
    replay: &mut Replay,
) -> io::Result<Option<Wait>> {
    let Some(blocked) = Blocked::read(task)? else { return Ok(None) };
    let memory = task.memory()?;
    let unwound = replay.unwind(blocked.registers(), &|address| memory.word_at(address), space);
    // If it has moved on meanwhile, its stack may be torn.
    if unwound.is_in_the_runtime || Blocked::read(task)?.is_none_or(|again| again != blocked) {
        return Ok(None);
    }
    let (kind, futex) = (blocked.kind(&memory, || task.has_children()), blocked.futex(&memory));
    if let Some(call) = blocked.file_call(task, kind) {
        thread.file_wait = Some((unwound.frames.clone(), call));
    }
    Ok(replay.builder.stack_of(&unwound.frames).map(|stack| Wait { stack, kind, futex }))
}
