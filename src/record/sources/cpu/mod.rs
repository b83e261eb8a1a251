//! CPU time, from the runtime's samples at the tick and from the kernel's sampler. `choice.rs` decides between the two.

mod choice;
mod cross_check;
mod lockstep;

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use rustc_hash::FxHashMap;

use crate::model::capture::{Activity, KERNEL, Sample, ThreadId};
use crate::model::metric::Metrics;
use crate::model::time::Slice;
use crate::record::collector::snapshot::TickSample;
use crate::record::collector::source::{Context, KernelSample, Moment, Source, State};
use crate::record::collector::task::Task;
use crate::record::layout;
use crate::record::settings::Settings;
use crate::replay::{ActiveThread, Builder, Process, ProcessState, Processes, Replay, Unwound};
use choice::{Account, Choice, Missing, Rates, Sighting};
use cross_check::CrossCheck;
use lockstep::{Lockstep, Tick};

/// By chance alone, a thread that runs in short bursts hardly ever misses so many ticks in a row.
const LATE_TICKS: u64 = 8;
/// A sample of many ticks is divided among at most so many slices of time.
const MAX_PARTS: u64 = 256;
/// Of the thread's own CPU time.
const READ_EVERY_SECONDS: f64 = 0.1;
/// The row for CPU time that a thread used and that no sample stands for.
const UNSAMPLED: &str = "[unsampled time]";

struct Cpu {
    rates: Rates,
    threads: FxHashMap<ThreadId, SampledThread>,
}

#[derive(Default)]
struct SampledThread {
    choice: Choice,
    lockstep: Lockstep,
    cross_check: CrossCheck,
    /// The weight of the samples within the runtime, which the capture leaves out.
    counting_samples: u64,
    late_samples: u64,
    /// The latest reading of its system time.
    system_seconds: f64,
    running_seconds_when_read: f64,
}

pub fn start(_: &Settings, context: &mut Context) -> Option<Box<dyn Source>> {
    let rates = Rates { tick_rate: context.clock.tick_rate, kernel: context.sampler.as_ref().map(|it| it.clock) };
    Some(Box::new(Cpu { rates, threads: FxHashMap::default() }))
}

impl Source for Cpu {
    fn drain(&mut self, process: &mut Process, context: &mut Context) {
        let written_by =
            |thread: &ActiveThread| Some((thread.id, context.blocks.thread(thread.id)?.written.load(Acquire)));
        let queues: Vec<_> = process.threads.iter().filter_map(written_by).collect();
        context.load_modules(process);
        // The kernel reports a process in another PID namespace under a number that its runtime cannot know.
        let is_sampled_twice = process.pid.is_none() && self.rates.kernel.is_some();
        for (thread, written) in queues {
            if !is_sampled_twice && self.drain_queue(thread, written, process, context).is_none() {
                context.losses.damaged_records += 1;
            }
            if let Some(queue) = context.blocks.thread(thread) {
                queue.read.store(written, Release);
            }
        }
    }

    fn add_kernel_sample(&mut self, sample: &KernelSample, process: &mut Process, context: &mut Context) {
        if sample.event.is_some() {
            return;
        }
        let (shared, seconds) = (context.blocks.process(process.id), context.clock.seconds_at(sample.nanoseconds));
        let has_timer = context.blocks.thread(sample.thread).is_some_and(|it| it.has_timer.load(Relaxed) != 0);
        let is_ticking = has_timer && shared.is_some_and(|it| sample.nanoseconds > it.started.load(Relaxed));
        let has_paused = shared.is_some_and(|it| has_paused(it, sample.nanoseconds));
        let unwound = context.replay.unwind_sample(&sample.raw, &mut process.space);
        let thread = self.threads.entry(sample.thread).or_default();
        let sighting = Sighting { seconds: Some(seconds), has_paused, is_too_deep: unwound.is_truncated };
        if !thread.choice.uses_kernel_sample(sighting, is_ticking, self.rates) {
            return;
        }
        if thread.cross_check.add_kernel_sample(seconds, unwound.function) {
            thread.choice.keep_to_the_tick();
            context.polls.lockstep_seconds += cross_check::WINDOW as f64 / f64::from(self.rates.rate());
        }
        if unwound.is_in_the_runtime {
            thread.counting_samples += 1;
            return;
        }
        if !is_ticking
            && let Some(state) = State::at_a_kernel_sample(&sample.raw, unwound.function, process.id, seconds)
        {
            let stands_for = 1.0 / f64::from(self.rates.rate());
            context.moments.push(Moment::new(sample.thread, &unwound.frames, stands_for, state));
        }
        let stack = context.replay.stack_of_sample(&sample.raw, unwound, &mut process.space);
        context.status(sample.thread).last_sample = Some((stack, seconds));
        let (activity, slice) = (sample.raw.activity(), Some(Slice::at(seconds)));
        context.replay.builder.add(Sample { activity, slice, ..Sample::new(sample.thread, stack, Metrics::CPU, 1.0) });
    }

    fn close_thread(&mut self, thread: &ActiveThread, process: &mut Process, context: &mut Context) {
        let (sampled, rates) = (self.threads.remove(&thread.id).unwrap_or_default(), self.rates);
        let lost_ticks = context.blocks.thread(thread.id).map(|shared| shared.lost_samples.load(Relaxed));
        let is_paused = context.blocks.process(process.id).is_some_and(|shared| has_paused(shared, u64::MAX));
        let running_seconds = if is_paused { 0.0 } else { context.status(thread.id).running_seconds() };
        let system_seconds = sampled.system_seconds + running_seconds - sampled.running_seconds_when_read;
        let turns = context.status(thread.id).turns();
        let account = Account { running_seconds, turns, system_seconds, lost_ticks: lost_ticks.unwrap_or(0) };
        let missing = sampled.choice.missing(account, rates);
        add_missing(&missing, thread, context);
        let has_only_forked = process.state == ProcessState::Replaced || process.space.program.is_none();
        if lost_ticks.is_none() && has_only_forked && context.replay.builder.is_empty(thread.id) {
            return;
        }
        if let Some(samples) = thread.exited.and(sampled.choice.brief_life(lost_ticks.is_some(), rates)) {
            context.polls.brief_seconds += samples / f64::from(rates.rate());
        }
        context.polls.lockstep_seconds +=
            (sampled.lockstep.notable_weight + missing.between_ticks) / f64::from(rates.tick_rate);
        context.losses.lost_seconds += lost_ticks.unwrap_or(0) as f64 / f64::from(rates.tick_rate);
        let program = context.program_of(process);
        program.counting_samples = program.counting_samples.saturating_add(sampled.counting_samples);
        program.late_samples = program.late_samples.saturating_add(sampled.late_samples);
    }

    fn poll(&mut self, processes: &mut Processes, context: &mut Context) {
        match self.rates.kernel {
            // The sums go on through `exec`, of which only the kernel tells. So they count from a thread's first poll.
            None => context.statuses.values_mut().for_each(|it| it.earlier = it.earlier.or(it.latest)),
            Some(kernel) if !kernel.sees_the_kernel => self.read_system_times(processes, context),
            Some(_) => {}
        }
    }

    /// Both samplers lose the same stretch of time when the collector falls behind.
    fn finish(&mut self, context: &mut Context) {
        let by_the_kernel = context.sampler.as_ref().map_or(0.0, |sampler| sampler.lost_seconds());
        context.losses.lost_seconds = context.losses.lost_seconds.max(by_the_kernel);
    }
}

impl Cpu {
    /// Where no tick tells a thread's system time, `/proc` does.
    fn read_system_times(&mut self, processes: &Processes, context: &Context) {
        for process in processes.all.values() {
            for thread in process.threads.iter().filter(|thread| context.blocks.thread(thread.id).is_none()) {
                let running_seconds = context.statuses.get(&thread.id).map_or(0.0, |status| status.running_seconds());
                let sampled = self.threads.entry(thread.id).or_default();
                if running_seconds > sampled.running_seconds_when_read + READ_EVERY_SECONDS
                    && let Some(seconds) = process.pid.and_then(|pid| Task { pid, tid: thread.tid }.system_seconds())
                {
                    (sampled.system_seconds, sampled.running_seconds_when_read) = (seconds, running_seconds);
                }
            }
        }
    }

    /// `None` means that the queue is damaged.
    fn drain_queue(&mut self, id: ThreadId, written: u64, process: &mut Process, context: &mut Context) -> Option<()> {
        let Context { blocks, replay, clock, statuses, moments, .. } = context;
        let (shared, queue) = (blocks.process(process.id)?, blocks.thread(id)?);
        let read = queue.read.load(Relaxed);
        if read == written {
            return Some(());
        }
        let [start, end] = [read, written].map(|words| words.wrapping_sub(queue.origin.load(Relaxed)) as usize);
        let mut words = queue.queue.get(start..end)?;
        if words.len() > layout::QUEUE_WORDS / 8 {
            clock.reset_backoff();
        }
        let (thread, status) = (self.threads.entry(id).or_default(), statuses.entry(id).or_default());
        while !words.is_empty() {
            let tick = TickSample::take(&mut words)?;
            let seconds = clock.seconds_or_now(tick.time.unwrap_or(0));
            let has_paused = has_paused(shared, tick.time.unwrap_or(u64::MAX));
            let (unwound, is_too_deep) = unwind_tick(&tick, self.rates, process, replay);
            let sighting = Sighting { seconds: tick.time.and(Some(seconds)), has_paused, is_too_deep };
            let is_in_kernel = thread.choice.was_in_kernel(tick.charged) || unwound.is_at_a_system_call;
            let weight = thread.choice.weight_of_tick(tick.weight, sighting, is_in_kernel, self.rates);
            if weight == 0 {
                thread.cross_check.add_tick(seconds, unwound.function);
            }
            if unwound.is_in_the_runtime {
                thread.counting_samples += weight;
                continue;
            }
            let state = State::at_a_tick(&tick, &unwound, is_in_kernel, process.id, seconds);
            let stands_for = tick.weight as f64 / f64::from(self.rates.tick_rate);
            moments.extend(state.map(|state| Moment::new(id, &unwound.frames, stands_for, state)));
            let held: Vec<_> = tick.held_locks.into_iter().filter(|&futex| futex != 0).collect();
            if weight == 0 && held.is_empty() {
                continue;
            }
            let Some(stack) = replay.builder.stack_of(&unwound.frames) else { continue };
            status.last_sample = Some((stack, seconds));
            status.holding.extend(held.into_iter().map(|futex| (futex, stack)));
            if weight > 0 {
                let (rate, ticks) = (f64::from(self.rates.tick_rate), tick.weight as f64);
                let place = (unwound.function, replay.builder.stacks[stack].caller);
                let wake_ups = status.wake_ups.map(|(count, seconds)| (count, seconds * rate));
                let in_lockstep = thread.lockstep.add(Tick { time: seconds * rate, weight: ticks, place, wake_ups });
                // The ticks of one long system call were all spent there. Other missed ticks may have been spent anywhere.
                let at_random = if unwound.is_at_a_system_call { ticks } else { ticks * ticks };
                let variance = (in_lockstep + at_random) * self.rates.weight_of_ticks(1).powi(2);
                let activity = if is_in_kernel { Activity::InKernel } else { Activity::Running };
                let sample = Sample { variance, activity, ..Sample::new(id, stack, Metrics::CPU, weight as f64) };
                add_ending_at(sample, seconds, &mut replay.builder);
                if tick.weight >= LATE_TICKS && !unwound.is_at_a_system_call {
                    thread.late_samples += weight;
                }
            }
        }
        Some(())
    }
}

/// Nothing is known of where or when that time was spent, so it gets labelled rows over the thread's whole life.
fn add_missing(missing: &Missing, thread: &ActiveThread, context: &mut Context) {
    let withheld = (KERNEL, Activity::InKernel, missing.withheld_by_the_kernel);
    let unsampled = (UNSAMPLED, Activity::Running, missing.between_ticks + missing.unexplained);
    for (label, activity, weight) in [withheld, unsampled] {
        if weight > 0.0 {
            let sample = Sample::new(thread.id, context.replay.labelled(label), Metrics::CPU, weight);
            context.replay.builder.add_over(Sample { activity, ..sample }, thread.started..context.clock.now());
        }
    }
}

/// Whether the program had called `moncontrol` by then.
fn has_paused(process: &layout::Process, nanoseconds: u64) -> bool {
    (1..=nanoseconds).contains(&process.first_pause.load(Relaxed))
}

/// Also says whether the kernel's copy of the stack would have been too short for it.
fn unwind_tick(tick: &TickSample, rates: Rates, process: &mut Process, replay: &mut Replay) -> (Unwound, bool) {
    let snapshot = &tick.snapshot;
    if let Some(kernel) = rates.kernel {
        let top = snapshot.registers.stack_pointer().unwrap_or(0);
        let within_the_copy =
            |address: u64| snapshot.word_at(address).filter(|_| address.wrapping_sub(top) <= kernel.stack_bytes - 8);
        let unwound = replay.unwind(snapshot.registers, &within_the_copy, &mut process.space);
        if !unwound.is_truncated {
            return (unwound, false);
        }
    }
    (snapshot.unwind(&mut process.space, replay), true)
}

/// Spreads a sample back over the time that it stands for, in whole parts so that sums stay whole.
fn add_ending_at(sample: Sample, seconds: f64, builder: &mut Builder) {
    let weight = sample.weight as u64;
    let step = weight.div_ceil(MAX_PARTS).max(1);
    for first in (0..weight).step_by(step as usize) {
        let part = step.min(weight - first) as f64;
        let slice = Some(Slice::at(seconds - (first as f64 + part / 2.0) / f64::from(builder.rate)));
        builder.add(Sample { slice, weight: part, ..sample.part(part / sample.weight) });
    }
}
