//! A digest as the tables that the page's script adds up. Each is stored by columns, which pack better than rows.

use std::collections::BTreeMap;
use std::ops::Range;

use index_vec::IndexVec;
use indexmap::IndexSet;
use itertools::Itertools;
use serde::Serialize;
use serde_json::{Value, json};

use super::catalogue::{Catalogue, Key, LEFT_OUT_KEY, or_none};
use crate::model::profile::{FunctionId, Location, ThreadId};
use crate::model::sample::{Activity, Callers};
use crate::query::digest::{Bounds, CallKind, Digest};
use crate::query::executions_of_lines;
use crate::report::export::caveat;
use crate::support::stacks::StackId;

/// How the page numbers the things of one profile.
pub struct Numbering<'n> {
    pub key: &'n dyn Fn(FunctionId) -> Key,
    pub thread: &'n dyn Fn(ThreadId) -> usize,
    /// Those that can have taken a sample there.
    pub instructions: &'n dyn Fn(&Location) -> Range<usize>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Tables {
    rate: Option<u32>,
    pub runs: usize,
    steps: Steps,
    samples: Samples,
    sites: Sites,
    activities: Value,
    calls: Calls,
    executions: Vec<(Key, isize, u64)>,
    bare_links: Vec<(Key, Key, bool)>,
    cycles: BTreeMap<Key, usize>,
    bounds: Option<Value>,
    pub comparison: Option<Value>,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Steps {
    back: Vec<usize>,
    key: Vec<Key>,
    is_inlined: Vec<u8>,
    line: Vec<isize>,
}

#[derive(Default, Serialize)]
struct Samples {
    step: Vec<usize>,
    line: Vec<isize>,
    instruction: Vec<usize>,
    instructions: Vec<usize>,
    site: Vec<isize>,
    thread: Vec<usize>,
    metric: Vec<usize>,
    activity: Vec<usize>,
    slice: Vec<u32>,
    seconds: Vec<f64>,
    weight: Vec<f64>,
    variance: Vec<f64>,
    checkpoint: Vec<u32>,
    checkpoints: Vec<u32>,
}

/// The stacks as a tree of those call instructions that the page holds.
#[derive(Default, Serialize)]
struct Sites {
    outer: Vec<isize>,
    instruction: Vec<usize>,
    /// The innermost one that led to each stack.
    #[serde(skip)]
    of_stack: IndexVec<StackId, Option<usize>>,
}

#[derive(Default, Serialize)]
struct Calls {
    caller: Vec<isize>,
    callee: Vec<Key>,
    user: Vec<isize>,
    line: Vec<isize>,
    kind: Vec<CallKind>,
    thread: Vec<usize>,
    count: Vec<u64>,
}

impl Tables {
    pub fn new(digest: &Digest, numbering: &Numbering, catalogue: &mut Catalogue) -> Self {
        let key = numbering.key;
        let activities: IndexSet<_> = digest.samples.iter().map(|(_, sample)| sample.activity).collect();
        let in_cycles = digest.cycles.iter().filter(|(id, _)| digest.functions.contains(*id));
        let sites = Sites::new(digest, numbering);
        Self {
            rate: digest.times.total.rate,
            runs: 1,
            steps: Steps::new(digest, numbering, catalogue),
            samples: Samples::new(digest, &activities, &sites, numbering, catalogue),
            sites,
            activities: activities.into_iter().map(activity_data).collect(),
            calls: Calls::new(digest, numbering, catalogue),
            executions: executions(digest, numbering, catalogue),
            bare_links: digest.bare_links.iter().map(|it| (key(it.caller), key(it.callee), it.is_inlined)).collect(),
            cycles: in_cycles.map(|(&id, &number)| (key(id), number)).collect(),
            bounds: digest.bounds.as_ref().map(|bounds| bounds_data(digest, bounds, key)),
            comparison: None,
        }
    }
}

impl Steps {
    fn new(digest: &Digest, numbering: &Numbering, catalogue: &mut Catalogue) -> Self {
        let mut table = Self::default();
        for (place, step) in digest.steps.iter().enumerate() {
            table.back.push(step.caller.map_or(0, |caller| place - caller));
            table.key.push(step.function.map_or(LEFT_OUT_KEY, numbering.key));
            table.is_inlined.push(step.is_inlined.into());
            table.line.push(catalogue.line(step.call_site));
        }
        table
    }
}

impl Samples {
    fn new(
        digest: &Digest,
        activities: &IndexSet<Activity>,
        sites: &Sites,
        numbering: &Numbering,
        catalogue: &mut Catalogue,
    ) -> Self {
        let mut table = Self::default();
        for (step, sample) in &digest.samples {
            let instructions = (numbering.instructions)(digest.times.profile.location_of(sample));
            table.step.push(*step);
            table.line.push(catalogue.line(digest.line_of(*step, sample)));
            table.instruction.push(instructions.start);
            table.instructions.push(instructions.len());
            table.site.push(or_none(sites.of_stack[sample.stack].filter(|_| sample.callers == Callers::Measured)));
            table.thread.push((numbering.thread)(sample.thread));
            table.metric.push(sample.metric.index());
            table.activity.extend(activities.get_index_of(&sample.activity));
            table.slice.push(sample.slice.map_or(0, |slice| slice.index));
            table.seconds.push(sample.slice.map_or(0.0, |slice| slice.seconds()));
            table.weight.push(sample.weight);
            table.variance.push(sample.variance);
            table.checkpoint.push(sample.lifetime.map_or(0, |lifetime| lifetime.first));
            table.checkpoints.push(sample.lifetime.map_or(0, |lifetime| lifetime.count.get()));
        }
        table
    }
}

impl Sites {
    fn new(digest: &Digest, numbering: &Numbering) -> Self {
        let (profile, mut table, mut known) = (digest.times.profile, Self::default(), IndexSet::new());
        for (_, stack) in profile.stacks.iter() {
            let mut site = stack.caller.and_then(|caller| table.of_stack[caller]);
            if let Some(caller) = stack.caller
                && let Some(call) = (numbering.instructions)(&profile.locations[profile.stacks[caller].top]).next()
            {
                site = Some(known.insert_full((site, call)).0);
            }
            table.of_stack.push(site);
        }
        (table.outer, table.instruction) = known.into_iter().map(|(outer, call)| (or_none(outer), call)).unzip();
        table
    }
}

impl Calls {
    fn new(digest: &Digest, numbering: &Numbering, catalogue: &mut Catalogue) -> Self {
        let mut table = Self::default();
        for (site, &count) in &digest.calls {
            table.caller.push(or_none(site.caller.map(numbering.key)));
            table.callee.push((numbering.key)(site.callee));
            table.user.push(or_none(site.user.map(numbering.key)));
            table.line.push(catalogue.line(site.line));
            table.kind.push(site.kind);
            table.thread.push((numbering.thread)(site.thread));
            table.count.push(count);
        }
        table
    }
}

/// How often each line of a function on the page ran.
fn executions(digest: &Digest, numbering: &Numbering, catalogue: &mut Catalogue) -> Vec<(Key, isize, u64)> {
    let lines = executions_of_lines(&digest.times.view).into_iter().sorted();
    let shown = lines.filter(|((function, _), _)| digest.functions.contains(function));
    shown.map(|((function, line), count)| ((numbering.key)(function), catalogue.line(Some(line)), count)).collect()
}

fn activity_data(activity: Activity) -> Value {
    let (name, track) = match activity {
        Activity::Running | Activity::InKernel => ("running", "running"),
        Activity::Ready => ("ready", "ready"),
        Activity::Waiting(kind) => (kind.name(), "waiting"),
    };
    json!({ "name": name, "track": track })
}

fn bounds_data(digest: &Digest, bounds: &Bounds, key: &dyn Fn(FunctionId) -> Key) -> Value {
    let total = &digest.times.total;
    let mut functions: Vec<_> = bounds.functions.iter().map(|(id, time)| (key(*id), time.low, time.high)).collect();
    if digest.steps.iter().any(|step| step.function.is_none()) {
        functions.push((LEFT_OUT_KEY, 0.0, total.samples));
    }
    let links =
        bounds.links.iter().map(|(it, time)| (key(it.caller), key(it.callee), it.is_inlined, time.low, time.high));
    json!({
        "caveat": caveat(total.stacks),
        "functions": functions,
        "links": links.collect::<Vec<_>>(),
        "steps": bounds.steps.iter().map(|time| (time.low, time.high)).collect::<Vec<_>>(),
    })
}
