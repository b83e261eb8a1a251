//! Samples gathered by function, symbol, line, file, address or module, hottest first.

use std::cmp::Ordering;
use std::hash::Hash;

use clap::ValueEnum;
use index_vec::{Idx, IndexVec, index_vec};
use indexmap::IndexMap;
use regex_lite::Regex;
use schemars::JsonSchema;
use serde::Serialize;

use super::{Calls, FrameTimes, Inclusive, Times, Unit, WaitKinds, passes};
use crate::model::profile::{Frame, FunctionId, Location, ModuleId, Name, Profile, Sample, SourceLine, Text};
use crate::support::{Address, Samples};

#[derive(Clone, Copy, Default, PartialEq, ValueEnum, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum By {
    /// Source functions, with their inlined copies and clones
    #[default]
    Function,
    /// Functions as the linker sees them
    Symbol,
    /// Source lines
    Line,
    /// Source files
    File,
    /// Instructions, or the bins of a gmon.out
    Address,
    /// The executable and its libraries
    Module,
    /// Threads, compared with each other
    #[schemars(skip)]
    Thread,
    /// Processes, MPI ranks or the files of a sum, compared with each other
    #[schemars(skip)]
    Process,
    /// Executables, each with all its processes, as of a build or a pipeline
    #[schemars(skip)]
    Program,
}

#[derive(Clone, Copy, Default, PartialEq, ValueEnum)]
pub enum Order {
    #[default]
    #[value(name = "self")]
    Own,
    Inclusive,
    Calls,
}

#[derive(Default)]
pub struct Ranking<'r> {
    pub by: By,
    pub order: Order,
    pub filter: Option<&'r Regex>,
}

/// One row of a ranking.
pub struct Ranked<'p> {
    /// For a line, a file, an address or a module, the function that has most of its samples.
    pub function: FunctionId,
    pub symbol: &'p Text,
    pub line: Option<SourceLine>,
    /// With its distance from the start of `symbol`.
    pub address: Option<(Address, i64)>,
    pub own: Samples,
    pub inclusive: Option<Inclusive>,
    pub calls: Calls,
    /// Of `own`.
    pub variance: f64,
    /// The kinds of `own`.
    pub waits: WaitKinds,
}

impl By {
    /// Whether its rows are called, and so have calls and inclusive times.
    pub fn has_callers(self) -> bool {
        matches!(self, Self::Function | Self::Symbol)
    }

    /// If its rows are those of a [`Spread`](super::Spread), and not of a ranking.
    pub fn unit(self) -> Option<Unit> {
        match self {
            Self::Thread => Some(Unit::Thread),
            Self::Process => Some(Unit::Process),
            Self::Program => Some(Unit::Program),
            _ => None,
        }
    }

    pub fn needs_lines(self) -> bool {
        matches!(self, Self::Line | Self::File | Self::Address)
    }
}

impl Ranked<'_> {
    /// One standard error of `own`.
    pub fn error(&self) -> Samples {
        self.variance.sqrt()
    }

    /// Of the symbol in a ranking of symbols, and otherwise of the function.
    pub fn name(&self, by: By, times: &Times) -> Name {
        match by {
            By::Symbol => Name::Symbol(self.symbol.clone()),
            _ => times.profile.functions[self.function].name.clone(),
        }
    }

    /// `FILE:LINE`, `FILE` or the module, if that is what the row stands for.
    pub fn place_name(&self, by: By, profile: &Profile) -> Option<String> {
        match by {
            By::Line | By::File => self.line.as_ref().map(SourceLine::full),
            By::Module => Some(profile.module_name(profile.functions[self.function].module)),
            _ => None,
        }
    }
}

impl Ranking<'_> {
    pub fn rows<'p>(&self, times: &Times<'p>) -> Vec<Ranked<'p>> {
        let mut rows = match self.by {
            By::Function => by_function(times),
            By::Symbol => by_symbol(times),
            By::Line => by_place(times, |at| at.clone()),
            By::File => by_place(times, |at| SourceLine { line: 0, ..at.clone() }),
            By::Address => by_address(times),
            By::Module => by_module(times),
            By::Thread | By::Process | By::Program => Vec::new(),
        };
        if let Some(filter) = self.filter {
            let is_at_the_place =
                |row: &Ranked| row.place_name(self.by, times.profile).is_some_and(|name| filter.is_match(&name));
            rows.retain(|row| passes(Some(filter), &row.name(self.by, times)) || is_at_the_place(row));
        } else if self.by.has_callers() {
            rows.retain(|row| !times.only_starts_the_program(row.function));
        }
        rows.sort_by(|a, b| self.compare(b, a));
        rows
    }

    fn compare(&self, a: &Ranked, b: &Ranked) -> Ordering {
        let [inclusive_a, inclusive_b] = [a, b].map(|row| row.inclusive.map_or(0.0, |it| it.samples));
        let (own, inclusive) = (compare_times(a.own, b.own), compare_times(inclusive_a, inclusive_b));
        let calls = a.calls.count().unwrap_or(0).cmp(&b.calls.count().unwrap_or(0));
        match self.order {
            Order::Own => own.then(inclusive).then(calls),
            // Of two with the same time, the one with less of its own is the caller.
            Order::Inclusive => inclusive.then(own.reverse()).then(calls),
            Order::Calls => calls.then(own).then(inclusive),
        }
    }
}

/// Sums of fractions that differ only in their rounding are a tie.
fn compare_times(a: Samples, b: Samples) -> Ordering {
    ((a * 1e6 + 0.5) as u64).cmp(&((b * 1e6 + 0.5) as u64))
}

fn row_of<'p>(times: &Times<'p>, id: FunctionId, own: Samples, details: Details) -> Ranked<'p> {
    let function = &times.profile.functions[id];
    let (symbol, line, Details { variance, waits }) = (&function.symbol, function.place().cloned(), details);
    Ranked { function: id, symbol, line, address: None, own, inclusive: None, calls: Calls::Unknown, variance, waits }
}

/// What is known of some samples besides their sum.
#[derive(Clone, Default)]
struct Details {
    variance: f64,
    waits: WaitKinds,
}

impl Details {
    fn add(&mut self, sample: &Sample, times: &Times) {
        self.variance += sample.own_variance(times.total.metric);
        self.waits.add(sample);
    }
}

fn details_by<K: Idx>(times: &Times, keys: usize, key_of: impl Fn(&Frame) -> K) -> IndexVec<K, Details> {
    let mut details: IndexVec<K, Details> = index_vec![Details::default(); keys];
    for sample in times.view.samples.iter() {
        details[key_of(times.profile.sampled_frame(sample))].add(sample, times);
    }
    details
}

fn by_function<'p>(times: &Times<'p>) -> Vec<Ranked<'p>> {
    let mut details = details_by(times, times.own.len(), |frame| frame.function);
    let row = |id: FunctionId| Ranked {
        inclusive: Some(times.inclusive[id]),
        calls: times.calls[id],
        ..row_of(times, id, times.own[id], std::mem::take(&mut details[id]))
    };
    times.own.indices().filter(|&id| times.is_active(id)).map(row).collect()
}

fn by_symbol<'p>(times: &Times<'p>) -> Vec<Ranked<'p>> {
    let profile = times.profile;
    let (frames, inclusive, calls) = (FrameTimes::of(&times.view), times.of_bodies(), Calls::of_bodies(&times.view));
    let mut is_in_a_call = index_vec![false; profile.bodies.len()];
    for call in times.view.calls.iter() {
        (is_in_a_call[profile.frame_at(call.from).body], is_in_a_call[call.to]) = (true, true);
    }
    let active = profile.bodies.iter_enumerated().filter(|&(id, _)| is_in_a_call[id] || inclusive[id].samples > 0.0);
    let mut details = details_by(times, profile.bodies.len(), |frame| frame.body);
    let rows = active.map(|(id, body)| Ranked {
        symbol: &body.symbol,
        inclusive: Some(inclusive[id]),
        calls: calls[id],
        ..row_of(times, profile.owner(id), frames.within[body.frame], std::mem::take(&mut details[id]))
    });
    rows.collect()
}

/// Code without lines gets a row for each function.
fn by_place<'p>(times: &Times<'p>, place_of: impl Fn(&SourceLine) -> SourceLine) -> Vec<Ranked<'p>> {
    let groups = gather(times, |location, function| location.line.as_ref().map(&place_of).ok_or(function));
    groups.map(|(place, _, row)| Ranked { line: place.ok(), ..row }).collect()
}

fn by_address<'p>(times: &Times<'p>) -> Vec<Ranked<'p>> {
    let profile = times.profile;
    let groups = gather(times, |location, _| (profile.frames[location.frame].body, location.address));
    let rows = groups.map(|((body, address), hottest, row)| Ranked {
        symbol: &profile.bodies[body].symbol,
        line: hottest.line.clone(),
        address: Some((address, address.wrapping_sub(profile.bodies[body].address) as i64)),
        ..row
    });
    rows.collect()
}

fn by_module<'p>(times: &Times<'p>) -> Vec<Ranked<'p>> {
    let profile = times.profile;
    let weights = times.steps.inclusive_by(profile.modules.len(), |frame| profile.function_of(frame).module);
    // A `gmon.out` sees one module, so nothing here is an estimate.
    let inclusive = |module: ModuleId| Some(Inclusive::exactly(weights[module].all));
    let groups = gather(times, |_, function| profile.functions[function].module);
    groups.map(|(module, _, row)| Ranked { line: None, inclusive: inclusive(module), ..row }).collect()
}

#[derive(Default)]
struct Group<'p> {
    functions: IndexMap<FunctionId, (&'p Location, Samples)>,
    details: Details,
}

/// A row for each key, under the function that has most of its samples, and a location of that function.
fn gather<'p, K: Hash + Eq>(
    times: &Times<'p>,
    key_of: impl Fn(&Location, FunctionId) -> K,
) -> impl Iterator<Item = (K, &'p Location, Ranked<'p>)> {
    let profile = times.profile;
    let mut groups: IndexMap<K, Group> = IndexMap::new();
    for sample in times.view.samples.iter() {
        let location = profile.location_of(sample);
        let function = profile.frames[location.frame].function;
        let Group { functions, details } = groups.entry(key_of(location, function)).or_default();
        functions.entry(function).or_insert((location, 0.0)).1 += sample.weight;
        details.add(sample, times);
    }
    groups.into_iter().filter_map(|(key, Group { functions, details })| {
        let (&hottest, &(location, _)) = functions.iter().max_by(|(_, a), (_, b)| compare_times(a.1, b.1))?;
        let own = functions.values().map(|(_, samples)| samples).sum();
        Some((key, location, row_of(times, hottest, own, details)))
    })
}
