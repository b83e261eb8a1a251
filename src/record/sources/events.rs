//! The events that `--event` asks for, such as page faults. The kernel's sampler takes their samples, and each thread's
//! are checked against its own exact count.

use rustc_hash::FxHashMap;

use crate::model::capture::{Sample, ThreadId};
use crate::model::metric::{Metric, MetricId, MetricUnit};
use crate::model::sample_table::SampleTable;
use crate::model::time::Slice;
use crate::record::collector::source::{Context, KernelSample, Source};
use crate::record::settings::Settings;
use crate::replay::{ActiveThread, Process, Processes, Replay};

/// The row for events that were counted where too few samples can stand for them.
const UNSAMPLED: &str = "[unsampled events]";
/// Samples are scaled up to their count by at most this factor.
const MAX_FACTOR: f64 = 3.0;

struct Events {
    events: Vec<SampledEvent>,
    /// The threads that were closed in this round, or whose samples still wait for their count, by their `tid`.
    just_closed: FxHashMap<u32, ThreadId>,
    last_closed: Option<ThreadId>,
}

struct SampledEvent {
    metric: MetricId,
    period: Option<u64>,
    /// By `tid`, since a count goes on through `exec`.
    unchecked: FxHashMap<u32, Unchecked>,
    /// The sum of the counts that have been used.
    checked: f64,
}

/// Samples that wait for their count.
#[derive(Default)]
struct Unchecked {
    samples: SampleTable,
    /// Their weight, with that of the samples within the runtime, which are left out.
    weight: f64,
}

pub fn start(settings: &Settings, context: &mut Context) -> Option<Box<dyn Source>> {
    let mut events = Vec::new();
    for event in &settings.events {
        let metric = context.replay.builder.metrics.add(Metric::new(&event.name, MetricUnit::Count, &event.name));
        events.push(SampledEvent { metric, period: event.period(), unchecked: FxHashMap::default(), checked: 0.0 });
    }
    if events.is_empty() {
        return None;
    }
    Some(Box::new(Events { events, just_closed: FxHashMap::default(), last_closed: None }))
}

impl Source for Events {
    fn add_kernel_sample(&mut self, sample: &KernelSample, process: &mut Process, context: &mut Context) {
        let Some(event) = sample.event.map(|index| &mut self.events[index]) else { return };
        let period = event.period.or(sample.raw.period).unwrap_or(1) as f64;
        let unchecked = event.unchecked.entry(sample.raw.thread.tid).or_default();
        unchecked.weight += period;
        let unwound = context.replay.unwind_sample(&sample.raw, &mut process.space);
        if !unwound.is_in_the_runtime {
            let stack = context.replay.stack_of_sample(&sample.raw, unwound, &mut process.space);
            let slice = Some(Slice::at(context.clock.seconds_at(sample.nanoseconds)));
            unchecked.samples.add(Sample { slice, ..Sample::of_events(sample.thread, stack, event.metric, period) });
        }
    }

    fn close_thread(&mut self, thread: &ActiveThread, _: &mut Process, _: &mut Context) {
        self.just_closed.insert(thread.tid, thread.id);
        self.last_closed = Some(thread.id);
    }

    fn poll(&mut self, processes: &mut Processes, context: &mut Context) {
        let (Some(sampler), now) = (&mut context.sampler, Slice::at(context.clock.now())) else { return };
        for (index, event) in self.events.iter_mut().enumerate() {
            for (numbers, count) in sampler.take_thread_counts(index) {
                let open = processes.thread(numbers).map(|thread| thread.id);
                let Some(thread) = open.or(self.just_closed.get(&numbers.tid).copied()) else { continue };
                let unchecked = event.unchecked.remove(&numbers.tid);
                event.add_checked(unchecked.into_iter().collect(), count, (thread, now), &mut context.replay);
            }
        }
        self.just_closed.retain(|tid, _| self.events.iter().any(|event| event.unchecked.contains_key(tid)));
    }

    fn pending_samples(&self, thread: &ActiveThread) -> Vec<Sample> {
        let unchecked = self.events.iter().filter_map(|event| event.unchecked.get(&thread.tid));
        unchecked.flat_map(|it| it.samples.samples()).filter(|sample| sample.thread == thread.id).collect()
    }

    /// Threads that still run, or that ran before the recording, share what is left of the total.
    fn finish(&mut self, context: &mut Context) {
        let Some((sampler, thread)) = context.sampler.as_ref().zip(self.last_closed) else { return };
        for (event, total) in self.events.iter_mut().zip(sampler.event_totals()) {
            let (unchecked, rest) =
                (std::mem::take(&mut event.unchecked).into_values().collect(), total - event.checked);
            event.add_checked(unchecked, rest, (thread, Slice::at(context.clock.now())), &mut context.replay);
        }
    }
}

impl SampledEvent {
    /// Makes the samples add up to `count`. A labelled row, if one is needed, goes to that thread and time.
    fn add_checked(
        &mut self,
        parts: Vec<Unchecked>,
        count: f64,
        (thread, slice): (ThreadId, Slice),
        replay: &mut Replay,
    ) {
        let weight: f64 = parts.iter().map(|part| part.weight).sum();
        let is_scaled = count > 0.0 && count <= MAX_FACTOR * weight;
        for sample in parts.iter().flat_map(|part| part.samples.samples()) {
            replay.builder.add(if is_scaled { sample.scaled(count / weight) } else { sample });
        }
        if !is_scaled && count - weight >= 1.0 {
            let rest = Sample::new(thread, replay.labelled(UNSAMPLED), self.metric, count - weight);
            replay.builder.add(Sample { slice: Some(slice), variance: 0.0, ..rest });
        }
        self.checked += count;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::capture::Identity;
    use crate::model::metric::Metrics;
    use crate::replay::tests::{lines_of, new_replay};

    #[test]
    fn each_thread_is_held_to_its_own_count_and_one_with_too_few_samples_gets_a_label() {
        let mut replay = new_replay();
        let mut event =
            SampledEvent { metric: Metrics::CPU, period: None, unchecked: FxHashMap::default(), checked: 0.0 };
        for (tid, weight, count) in [(1, 1000.0, 1000.0), (2, 100.0, 200.0), (3, 5.0, 200.0)] {
            let (thread, mut unchecked) = (replay.builder.open_thread(), Unchecked { weight, ..Unchecked::default() });
            unchecked.samples.add(Sample::of_events(thread, replay.labelled("work"), event.metric, weight));
            event.add_checked(vec![unchecked], count, (thread, Slice::at(0.0)), &mut replay);
            replay.builder.close_thread(thread, Identity { tid: Some(tid), ..Identity::of(replay.modules.unknown) });
        }
        let lines = ["1 : work+0 = 1000", "2 : work+0 = 200", "3 : work+0 = 5", "3 : [unsampled events]+0 = 195"];
        assert_eq!(lines_of(&replay.capture()), lines);
    }
}
