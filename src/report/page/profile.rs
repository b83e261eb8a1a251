//! The page of one profile, with all its metrics, threads and time.

use index_vec::IndexVec;
use itertools::Itertools;
use serde_json::{Value, json};

use super::catalogue::{Key, MachineCode, or_none};
use super::document::{Page, Shape, packed};
use super::tables::{Numbering, Tables};
use crate::model::metric::{DEFAULT_METRIC, Metric};
use crate::model::profile::{FunctionId, Location, Profile, ThreadId};
use crate::query::digest::{Digest, Overview};
use crate::query::{Focus, Labels, Spelling, Unit};
use crate::report::figures::moment;
use crate::report::finding::Finding;
use crate::support::text::printable;

/// More threads than this are counted and not named.
const NAMED_THREADS: usize = 3;

fn key(function: FunctionId) -> Key {
    function.index() + 1
}

impl Page {
    pub fn of_profile(shapes: &[Shape<Digest>], code: &MachineCode, focus: &Focus, spelling: Spelling) -> Self {
        let profile = shapes[0].of.times.profile;
        let covered = |metric: &Metric| profile.metrics.iter().positions(|other| metric.covers(other)).collect();
        let metrics = profile.metrics.iter().map(|metric| (metric, covered(metric)));
        let mut page = Self::new(&profile.module_name(0.into()), metrics, &profile.metrics[focus.metric]);
        let threads: Vec<_> = profile.threads.indices().filter(|&thread| focus.has_thread(thread)).collect();
        page.add_overview(profile, focus, &threads);

        let places: IndexVec<ThreadId, _> =
            profile.threads.indices().map(|id| threads.partition_point(|&it| it < id)).collect();
        for Shape { folds_system, of: digest } in shapes {
            let unnamed =
                digest.functions.iter().copied().filter(|&id| !page.catalogue.functions.contains_key(&key(id)));
            let unnamed = unnamed.collect_vec();
            let labels = Labels::new(&digest.times, spelling, unnamed.iter().copied());
            for id in unnamed {
                page.catalogue.add_function(key(id), &labels[id], digest, id);
            }
            let instructions = |at: &Location| code.instructions_at(digest.times.profile.frames[at.frame].body, at);
            let numbering = Numbering { key: &key, thread: &|thread| places[thread], instructions: &instructions };
            let tables = Tables::new(digest, &numbering, &mut page.catalogue);
            page.add_shape(*folds_system, "new", &tables);
        }
        let bodies = code.bodies(key, &mut page.catalogue);
        if !bodies.is_empty() {
            page.set("bodies", packed(&bodies).into());
        }
        page
    }

    pub fn add_findings(&mut self, findings: &[Finding]) {
        let mut list = Vec::new();
        for Finding { message, hint, metric, function, line } in findings {
            let key = function.map(key).filter(|key| self.catalogue.functions.contains_key(key));
            let line = self.catalogue.line(line.as_ref());
            list.push(json!({ "message": message, "hint": hint, "metric": metric, "key": key, "line": line }));
        }
        self.set("findings", list.into());
    }

    fn add_overview(&mut self, profile: &Profile, focus: &Focus, threads: &[ThreadId]) {
        let overview = Overview::new(profile, focus);
        let thread_data = |&id: &ThreadId| {
            let [process, thread] = [&overview.processes, &overview.threads].map(|it| or_none(it.place_of[id]));
            json!({ "run": profile.threads[id].run, "process": process, "thread": thread })
        };
        let [of_processes, of_threads] =
            [&overview.processes, &overview.threads].map(|it| it.labels.iter().map(|it| printable(it)).collect_vec());
        self.set("threads", threads.iter().map(thread_data).collect());
        self.set("participants", json!({ "process": of_processes, "thread": of_threads }));
        self.set("profiles", json!(profile.profiles));
        self.set("part", json!(sentence_on_the_part(profile, focus, &overview, threads.len())));
        self.set("timeline", timeline(profile, focus, &overview));
    }
}

fn timeline(profile: &Profile, focus: &Focus, overview: &Overview) -> Value {
    let Some(period) = &overview.period else { return Value::Null };
    let levels = overview.levels.iter().map(|(process, period, bytes)| (process, period.start, period.end, bytes));
    let duration = profile.duration();
    let checkpoints = profile.checkpoints.iter().map(|it| (it.seconds.min(duration), it.bytes, it.scale, it.is_last));
    json!({
        "period": [period.start, period.end],
        "isCut": focus.period.is_some(),
        "metric": profile.metrics.named(Metric::WALL).unwrap_or(DEFAULT_METRIC).index(),
        "levels": levels.collect_vec(),
        "checkpoints": checkpoints.collect_vec(),
    })
}

/// Empty unless the page was narrowed as it was written.
fn sentence_on_the_part(profile: &Profile, focus: &Focus, overview: &Overview, threads: usize) -> String {
    let mut parts = Vec::new();
    if threads < profile.threads.len() {
        let few = [&overview.threads, &overview.processes].into_iter().find(|it| it.labels.len() <= NAMED_THREADS);
        let names = few.map_or(String::new(), |it| format!(": {}", printable(&it.labels.join(", "))));
        parts.push(format!("{threads} of {}{names}", Unit::Thread.counted(profile.threads.len())));
    }
    if let (Some(_), Some(period)) = (&focus.period, &overview.period) {
        parts.push(format!("the time from {} to {}", moment(period.start), moment(period.end)));
    }
    if parts.is_empty() { String::new() } else { format!("This page holds only {}.", parts.join(", and only ")) }
}
