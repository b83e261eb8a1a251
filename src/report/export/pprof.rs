//! pprof's gzipped protocol buffer. The messages hold the fields of `profile.proto` that gmonr fills in.

use std::hash::Hash;
use std::io::{self, Write};

use flate2::Compression;
use flate2::write::GzEncoder;
use indexmap::{IndexMap, IndexSet};
use prost::Message;

use super::Export;
use crate::model::metric::MetricUnit;
use crate::model::profile::{FrameId, FunctionId, LocationId, ModuleId, SourceLine, Text};
use crate::query::{self, CUT_LABEL, Total};
use crate::support::text::{lossy, printable};

#[derive(Message)]
struct ProfileMessage {
    #[prost(message, repeated, tag = "1")]
    sample_type: Vec<ValueType>,
    #[prost(message, repeated, tag = "2")]
    sample: Vec<Sample>,
    #[prost(message, repeated, tag = "3")]
    mapping: Vec<Mapping>,
    #[prost(message, repeated, tag = "4")]
    location: Vec<Location>,
    #[prost(message, repeated, tag = "5")]
    function: Vec<Function>,
    #[prost(string, repeated, tag = "6")]
    string_table: Vec<String>,
    #[prost(message, optional, tag = "11")]
    period_type: Option<ValueType>,
    #[prost(int64, tag = "12")]
    period: i64,
    #[prost(int64, repeated, tag = "13")]
    comment: Vec<i64>,
    #[prost(int64, tag = "14")]
    default_sample_type: i64,
}

#[derive(Clone, Copy, Message)]
struct ValueType {
    #[prost(int64, tag = "1")]
    kind: i64,
    #[prost(int64, tag = "2")]
    unit: i64,
}

#[derive(Message)]
struct Sample {
    #[prost(uint64, repeated, tag = "1")]
    location_id: Vec<u64>,
    #[prost(int64, repeated, tag = "2")]
    value: Vec<i64>,
}

#[derive(Message)]
struct Mapping {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(int64, tag = "5")]
    filename: i64,
    #[prost(bool, tag = "7")]
    has_functions: bool,
    #[prost(bool, tag = "8")]
    has_filenames: bool,
    #[prost(bool, tag = "9")]
    has_line_numbers: bool,
    #[prost(bool, tag = "10")]
    has_inline_frames: bool,
}

#[derive(Message)]
struct Location {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint64, tag = "2")]
    mapping_id: u64,
    #[prost(message, repeated, tag = "4")]
    line: Vec<Line>,
}

#[derive(Message)]
struct Line {
    #[prost(uint64, tag = "1")]
    function_id: u64,
    #[prost(int64, tag = "2")]
    line: i64,
}

#[derive(Message)]
struct Function {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(int64, tag = "2")]
    name: i64,
    #[prost(int64, tag = "3")]
    system_name: i64,
    #[prost(int64, tag = "4")]
    filename: i64,
    #[prost(int64, tag = "5")]
    start_line: i64,
}

/// The tables that samples refer to. Ids start at 1, and a string's number at 0.
#[derive(Default)]
struct Tables<'p> {
    strings: IndexSet<String>,
    /// An innermost frame with its line. `None` stands for the callers that a cut stack has lost.
    locations: IndexSet<Option<(FrameId, Option<&'p SourceLine>)>>,
    /// A line has no file of its own, so a function is listed once for each file that it has lines in.
    functions: IndexSet<Option<(FunctionId, Option<&'p Text>)>>,
}

fn id_in<T: Hash + Eq>(table: &mut IndexSet<T>, item: T) -> u64 {
    table.insert_full(item).0 as u64 + 1
}

impl Tables<'_> {
    fn text(&mut self, text: &str) -> i64 {
        self.strings.insert_full(text.into()).0 as i64
    }
}

/// pprof's name for a metric's unit, and how many of that one sample is. Without a rate, time stays in samples.
fn unit_of(total: &Total) -> (&'static str, f64) {
    match (total.metric.unit, total.rate) {
        (MetricUnit::Seconds, Some(rate)) => ("nanoseconds", 1e9 / f64::from(rate)),
        (MetricUnit::Bytes, _) => ("bytes", 1.0),
        _ => ("count", 1.0),
    }
}

impl<'e> Export<'e> {
    pub(super) fn write_pprof(&self, out: &mut dyn Write) -> io::Result<()> {
        let mut tables = Tables { strings: [String::new()].into(), ..Tables::default() };
        let mut sample_type = vec![ValueType { kind: tables.text("calls"), unit: tables.text("count") }];
        for (times, _) in self.metrics() {
            let (kind, unit) = (tables.text(&times.total.metric.name), tables.text(unit_of(&times.total).0));
            sample_type.push(ValueType { kind, unit });
        }
        let (time, period) = (sample_type[1], unit_of(&self.times.total).1);
        let message = ProfileMessage {
            sample_type,
            sample: self.pprof_samples(&mut tables),
            location: self.pprof_locations(&mut tables),
            function: self.pprof_functions(&mut tables),
            mapping: self.times.profile.modules.indices().map(|id| self.pprof_mapping(&mut tables, id)).collect(),
            comment: vec![tables.text(self.caveat())],
            period_type: Some(time),
            period: period.round() as i64,
            default_sample_type: time.kind,
            string_table: tables.strings.into_iter().collect(),
        };
        let mut gzip = GzEncoder::new(out, Compression::default());
        gzip.write_all(&message.encode_to_vec())?;
        gzip.finish().map(drop)
    }

    /// Counted calls are stacks of two, with a count and no time.
    fn pprof_samples(&self, tables: &mut Tables<'e>) -> Vec<Sample> {
        let profile = self.times.profile;
        let place = |id: LocationId| Some((profile.locations[id].frame, profile.locations[id].line.as_ref()));
        let mut samples: IndexMap<Vec<u64>, Vec<i64>> = IndexMap::new();
        let zeros = || vec![0; 2 + self.others.len()];
        for ((times, _), column) in self.metrics().zip(1..) {
            let (_, period) = unit_of(&times.total);
            for stack in query::stacks(&times.view) {
                let places = stack.locations.into_iter().map(place).chain(stack.is_cut.then_some(None));
                let values =
                    samples.entry(places.map(|it| id_in(&mut tables.locations, it)).collect()).or_insert_with(zeros);
                values[column] = values[column].saturating_add((stack.samples * period).round() as i64);
            }
        }
        for call in self.times.view.calls.iter().filter(|call| call.count > 0) {
            let entry = profile.bodies[call.to].frame;
            let places = [Some((entry, profile.function_of(entry).line.as_ref())), place(call.from)];
            let values = samples.entry(places.map(|it| id_in(&mut tables.locations, it)).into()).or_insert_with(zeros);
            values[0] = values[0].saturating_add_unsigned(call.count);
        }
        samples.into_iter().map(|(location_id, values)| Sample { location_id, value: values }).collect()
    }

    fn pprof_locations(&self, tables: &mut Tables<'e>) -> Vec<Location> {
        let profile = self.times.profile;
        let mut locations = Vec::new();
        for (place, id) in std::mem::take(&mut tables.locations).into_iter().zip(1..) {
            let Some((innermost, at)) = place else {
                let line = vec![Line { function_id: id_in(&mut tables.functions, None), line: 0 }];
                locations.push(Location { id, mapping_id: 1, line });
                continue;
            };
            let lines = profile.lines_from(innermost, at).map(|(frame, at)| {
                let file = at.or(profile.functions[frame.function].place()).map(|at| &at.file);
                let function_id = id_in(&mut tables.functions, Some((frame.function, file)));
                Line { function_id, line: at.map_or(0, |at| at.line.into()) }
            });
            let mapping_id = profile.function_of(innermost).module.index() as u64 + 1;
            locations.push(Location { id, mapping_id, line: lines.collect() });
        }
        locations
    }

    fn pprof_functions(&self, tables: &mut Tables<'e>) -> Vec<Function> {
        let mut functions = Vec::new();
        for (listed, id) in std::mem::take(&mut tables.functions).into_iter().zip(1..) {
            let Some((function, file)) = listed else {
                functions.push(Function { id, name: tables.text(CUT_LABEL), ..Function::default() });
                continue;
            };
            let (name, function) = (&self.labels[function], &self.times.profile.functions[function]);
            // pprof rewrites a name that equals its symbol.
            let symbol = Some(lossy(&function.symbol)).filter(|symbol| symbol != name);
            functions.push(Function {
                id,
                name: tables.text(name),
                system_name: tables.text(&symbol.unwrap_or_default()),
                filename: tables.text(&file.map(|file| lossy(file)).unwrap_or_default()),
                start_line: function.line.as_ref().map_or(0, |at| at.line.into()),
            });
        }
        functions
    }

    fn pprof_mapping(&self, tables: &mut Tables, module: ModuleId) -> Mapping {
        Mapping {
            id: module.index() as u64 + 1,
            filename: tables.text(&printable(&self.times.profile.module_name(module))),
            has_functions: true,
            has_filenames: true,
            has_line_numbers: true,
            has_inline_frames: true,
        }
    }
}
