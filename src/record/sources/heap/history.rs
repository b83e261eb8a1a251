//! Follows which of a process's sampled blocks were live when, in memory that does not grow with the length of the run.
//!
//! Each slice of time keeps two states of the heap: its largest and its last. A block that is freed is remembered only
//! by the states that it was live in, and the slices double in width when there are too many.

use std::ops::Range;

use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;

use super::block::SampledBlock;
use crate::model::capture::{Sample, ThreadId};
use crate::model::lifetime::{Checkpoint, Lifetime};
use crate::model::time::Slice;
use crate::support::stacks::StackId;

const MAX_SLICES: u32 = 512;
/// With more rows than this, it makes do with fewer slices, down to [`MIN_SLICES`].
const MAX_ROWS: usize = 50_000;
const MIN_SLICES: u32 = 32;

/// Changes of the heap are numbered from one.
pub type EventNumber = u64;

/// The heap after an event.
#[derive(Clone, Copy, Default)]
struct State {
    event: EventNumber,
    seconds: f64,
    bytes: u64,
}

struct Span {
    slice: Slice,
    peak: State,
    end: State,
}

/// Blocks that are alike, and were live in the same states.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Group {
    thread: ThreadId,
    stack: StackId,
    is_estimate: bool,
    events: Range<EventNumber>,
}

#[derive(Default)]
pub struct History {
    spans: Vec<Span>,
    doublings: u8,
    /// Each with its weight and variance.
    groups: IndexMap<Group, (f64, f64), FxBuildHasher>,
    /// Blocks that were live at the last span's peak, which may yet move.
    freed_since_peak: Vec<(SampledBlock, Range<EventNumber>)>,
}

/// What a process's history comes to.
pub struct Lifetimes {
    pub checkpoints: Vec<Checkpoint>,
    /// At each checkpoint, those that were live add up to its bytes.
    pub samples: Vec<Sample>,
    /// The checkpoint at which the heap was largest.
    pub peak: usize,
    /// The most that it held in each slice.
    pub levels: Vec<(Slice, f64)>,
}

impl History {
    fn latest(&self) -> State {
        self.spans.last().map_or(State::default(), |span| span.end)
    }

    /// `bytes` is what the process held afterwards.
    pub fn add_event(&mut self, seconds: f64, bytes: u64) -> EventNumber {
        let earlier = self.latest();
        let state = State { event: earlier.event + 1, seconds: seconds.max(earlier.seconds), bytes };
        let span = self.span_at(state.seconds);
        span.end = state;
        if bytes > span.peak.bytes {
            span.peak = state;
            self.group_freed_blocks();
        }
        state.event
    }

    pub fn add_free(&mut self, block: SampledBlock, allocated: EventNumber, seconds: f64, bytes: u64) {
        let freed = self.add_event(seconds, bytes);
        if self.spans.last().is_some_and(|span| allocated <= span.peak.event) {
            self.freed_since_peak.push((block, allocated..freed));
        }
    }

    /// For a round without events, in which unsampled blocks may have come and gone.
    pub fn add_poll(&mut self, seconds: f64, bytes: u64) {
        if bytes == self.latest().bytes {
            self.span_at(seconds);
        } else {
            self.add_event(seconds, bytes);
        }
    }

    fn span_at(&mut self, seconds: f64) -> &mut Span {
        let slice = Slice::at(seconds);
        let is_later = |history: &Self| {
            let slice = slice.widened(history.doublings);
            history.spans.last().is_none_or(|span| span.slice.widened(slice.doublings).index < slice.index)
        };
        if is_later(self) {
            self.group_freed_blocks();
            self.make_room_for(slice);
            if is_later(self) {
                let (slice, latest) = (slice.widened(self.doublings), self.latest());
                self.spans.push(Span { slice, peak: latest, end: latest });
            }
        }
        let last = self.spans.len() - 1;
        &mut self.spans[last]
    }

    fn make_room_for(&mut self, slice: Slice) {
        loop {
            let Slice { index, doublings } = slice.widened(self.doublings);
            let has_too_many_rows = self.groups.len() > MAX_ROWS && index >= MIN_SLICES;
            if index < MAX_SLICES && doublings == self.doublings && !has_too_many_rows {
                return;
            }
            self.double_slices();
        }
    }

    fn double_slices(&mut self) {
        self.doublings += 1;
        for span in &mut self.spans {
            span.slice = span.slice.widened(self.doublings);
        }
        self.spans.dedup_by(|later, earlier| {
            let is_joined = later.slice == earlier.slice;
            if is_joined {
                earlier.peak = if later.peak.bytes > earlier.peak.bytes { later.peak } else { earlier.peak };
                earlier.end = later.end;
            }
            is_joined
        });
        for (group, amounts) in std::mem::take(&mut self.groups) {
            self.add_to_group(group, amounts);
        }
    }

    fn group_freed_blocks(&mut self) {
        while let Some((block, events)) = self.freed_since_peak.pop() {
            self.add_block(block, events);
        }
    }

    fn add_block(&mut self, block: SampledBlock, events: Range<EventNumber>) {
        let group = Group { thread: block.thread, stack: block.stack, is_estimate: block.is_estimate(), events };
        self.add_to_group(group, block.weight_and_variance(block.bytes));
    }

    /// Narrows its events to the states that are kept, so that more blocks share a group.
    fn add_to_group(&mut self, group: Group, (weight, variance): (f64, f64)) {
        let [first, end] = [group.events.start, group.events.end].map(|event| self.states_before(event));
        if first < end {
            let events = self.state(first).event..self.state(end - 1).event + 1;
            let sums = self.groups.entry(Group { events, ..group }).or_default();
            *sums = (sums.0 + weight, sums.1 + variance);
        }
    }

    fn state(&self, index: usize) -> State {
        let span = &self.spans[index / 2];
        [span.peak, span.end][index % 2]
    }

    fn states_before(&self, event: EventNumber) -> usize {
        let whole_spans = self.spans.partition_point(|span| span.end.event < event);
        2 * whole_spans + usize::from(self.spans.get(whole_spans).is_some_and(|span| span.peak.event < event))
    }

    /// Its last event must be the process's end, at which `live` were. `peak_bytes` was counted, while the states know
    /// only what sampled blocks saw. `unsampled` is the pattern for all the samples.
    pub fn finish(
        mut self,
        live: impl IntoIterator<Item = (SampledBlock, EventNumber)>,
        peak_bytes: u64,
        unsampled: Sample,
    ) -> Lifetimes {
        self.group_freed_blocks();
        for (block, allocated) in live {
            self.add_block(block, allocated..EventNumber::MAX);
        }
        let highest = self.spans.iter().rev().map(|span| span.peak).max_by_key(|state| state.bytes).unwrap_or_default();
        let bytes_of = |state: State| if state.event == highest.event { peak_bytes } else { state.bytes } as f64;
        let mut states: Vec<_> = self.spans.iter().flat_map(|span| [span.peak, span.end]).collect();
        states.dedup_by_key(|state| state.event);
        let checkpoint_of = |event: EventNumber| states.partition_point(|state| state.event < event);

        let mut checkpoints: Vec<_> = (states.iter())
            .map(|&state| Checkpoint { seconds: state.seconds, bytes: bytes_of(state), scale: 1.0, is_last: false })
            .collect();
        let mut samples = Vec::new();
        for (Group { thread, stack, events, .. }, &(weight, variance)) in &self.groups {
            if let Some(lifetime) = Lifetime::between(checkpoint_of(events.start), checkpoint_of(events.end)) {
                let slice = Some(Slice::at(checkpoints[lifetime.checkpoints().start].seconds));
                let (thread, stack, lifetime) = (*thread, *stack, Some(lifetime));
                samples.push(Sample { thread, stack, slice, weight, variance, lifetime, ..unsampled });
            }
        }
        fit_to_totals(&mut checkpoints, &mut samples, unsampled);
        let levels = self.spans.iter().map(|span| (span.slice, bytes_of(span.peak))).collect();
        Lifetimes { checkpoints, samples, peak: checkpoint_of(highest.event), levels }
    }
}

/// Scales the estimates at each checkpoint, or labels the rest where there are none.
fn fit_to_totals(checkpoints: &mut [Checkpoint], samples: &mut Vec<Sample>, unsampled: Sample) {
    // Those of the certain samples, and those of the estimates.
    let mut sums = vec![[0.0; 2]; checkpoints.len()];
    for sample in samples.iter() {
        for sums in &mut sums[sample.lifetime.map_or(0..0, Lifetime::checkpoints)] {
            sums[usize::from(sample.variance > 0.0)] += sample.weight;
        }
    }
    let count = checkpoints.len();
    for (index, (checkpoint, [certain, estimated])) in checkpoints.iter_mut().zip(sums).enumerate() {
        let rest = (checkpoint.bytes - certain).max(0.0);
        checkpoint.is_last = index + 1 == count;
        if estimated > 0.0 {
            checkpoint.scale = rest / estimated;
        } else {
            let (slice, lifetime) = (Some(Slice::at(checkpoint.seconds)), Lifetime::between(index, index + 1));
            samples.push(Sample { slice, weight: rest, variance: 0.0, lifetime, ..unsampled });
        }
    }
    samples.retain(|sample| sample.weight > 0.0);
}
