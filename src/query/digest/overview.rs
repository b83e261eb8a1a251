//! What a digest can be narrowed to: its processes, its threads and its time.

use index_vec::{IndexVec, index_vec};
use itertools::Itertools;
use rustc_hash::FxHashMap;

use crate::model::metric::MetricUnit;
use crate::model::profile::{Profile, ThreadId};
use crate::model::time::Period;
use crate::query::{Focus, Participant, Unit};

pub struct Overview {
    pub processes: Choices,
    pub threads: Choices,
    /// `None` without a clock.
    pub period: Option<Period>,
    /// The size of a process's heap, by its place in `processes`.
    pub levels: Vec<(usize, Period, f64)>,
}

/// The processes or the threads in focus. Those with estimated stacks are not among them, as a part of an estimate has
/// no known range.
pub struct Choices {
    pub labels: Vec<String>,
    pub place_of: IndexVec<ThreadId, Option<usize>>,
}

impl Overview {
    pub fn new(profile: &Profile, focus: &Focus) -> Self {
        let [processes, threads] = [Unit::Process, Unit::Thread].map(|unit| Choices::new(profile, focus, unit));
        let (asked, duration) = (focus.period.clone().unwrap_or(0.0..f64::INFINITY), profile.duration());
        let period = Some(asked.start..asked.end.min(duration)).filter(|it| profile.has_clock() && !it.is_empty());
        Self { levels: levels(profile, &processes), processes, threads, period }
    }
}

impl Choices {
    fn new(profile: &Profile, focus: &Focus, unit: Unit) -> Self {
        let mut choices = Self { labels: Vec::new(), place_of: index_vec![None; profile.threads.len()] };
        for Participant { label, threads, .. } in Participant::all_in(profile, unit) {
            let is_measured = threads.iter().all(|&thread| profile.threads[thread].has_stacks);
            if is_measured && threads.iter().any(|&thread| focus.has_thread(thread)) {
                threads.iter().for_each(|&thread| choices.place_of[thread] = Some(choices.labels.len()));
                choices.labels.push(label);
            }
        }
        choices
    }
}

/// A level stands until the next one, or until its process's last sample.
fn levels(profile: &Profile, processes: &Choices) -> Vec<(usize, Period, f64)> {
    let process_of = |id: ThreadId| {
        let thread = &profile.threads[id];
        (processes.place_of[id], thread.run, thread.identity.as_ref().map(|identity| identity.pid))
    };
    let mut ends: FxHashMap<_, f64> = FxHashMap::default();
    for sample in &profile.samples {
        let end = ends.entry(process_of(sample.thread)).or_default();
        *end = end.max(sample.slice.map_or(0.0, |slice| slice.period().end));
    }
    let sizes = profile.levels.iter().filter(|level| profile.metrics[level.metric].unit == MetricUnit::Bytes);
    let mut found = Vec::new();
    for level in sizes.sorted_by(|a, b| b.slice.period().start.total_cmp(&a.slice.period().start)) {
        let (own, process) = (level.slice.period(), process_of(level.thread));
        let next = ends.insert(process, own.start).unwrap_or(0.0);
        found.extend(process.0.map(|place| (place, own.start..next.max(own.end), level.value)));
    }
    found
}
