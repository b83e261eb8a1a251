//! pprof's gzipped protocol buffer. The messages hold the fields of `profile.proto` that gmonr fills in.

use std::io::{self, Write};

use flate2::Compression;
use flate2::write::GzEncoder;
use indexmap::IndexSet;
use prost::Message;

use super::{ESTIMATE_CAVEAT, Export};
use crate::source::{Level, Place};
use crate::support::text::lossy;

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

impl<'a> Export<'_, 'a> {
    pub fn write_pprof(&self, out: &mut dyn Write) -> io::Result<()> {
        let source = &self.analysis.source;
        let mut strings = IndexSet::from([String::new()]);
        let mut text = |text: &str| strings.insert_full(text.into()).0 as i64;
        // Without a rate, time stays in samples.
        let (unit, period) = match self.analysis.program.profile.unit().rate {
            0 => ("count", 1.0),
            rate => ("nanoseconds", 1e9 / f64::from(rate)),
        };
        let cpu = ValueType { kind: text("cpu"), unit: text(unit) };

        // Ids start at 1.
        let mut places: IndexSet<Place<'a>> = IndexSet::new();
        let mut sample_at = |stack: &[Place<'a>], value: [i64; 2]| Sample {
            location_id: stack.iter().map(|&place| places.insert_full(place).0 as u64 + 1).collect(),
            value: value.into(),
        };
        let mut sample: Vec<_> = self
            .stacks
            .iter()
            .map(|stack| sample_at(&stack.places, [0, (stack.samples as f64 * period).round() as i64]))
            .collect();
        for call in source.calls.iter().filter(|call| call.count > 0) {
            let stack = [(call.to, source.function_of(call.to).location), (call.from, self.lines.of_call(call))];
            sample.push(sample_at(&stack, [call.count.try_into().unwrap_or(i64::MAX), 0]));
        }
        // A line has no file of its own, so a function is listed once for each file that it has lines in.
        let mut functions = IndexSet::new();
        let mut line_of = |level: Level<'a>| {
            let file = level.location.or(source.functions[level.function].place()).map(|at| at.file);
            Line {
                function_id: functions.insert_full((level.function, file)).0 as u64 + 1,
                line: level.location.map_or(0, |at| at.line.into()),
            }
        };
        let location = places.into_iter().zip(1..).map(|(place, id)| Location {
            id,
            mapping_id: 1,
            line: source.levels(place).map(&mut line_of).collect(),
        });
        let location = location.collect();
        let function = functions.into_iter().zip(1..).map(|((source_id, file), id)| {
            let function = &source.functions[source_id];
            let name = self.nodes.get(&source_id).map_or_else(|| function.name.full(), |node| node.label.clone());
            // pprof rewrites a name that equals its symbol.
            let symbol = Some(lossy(function.symbol)).filter(|symbol| *symbol != name);
            Function {
                id,
                name: text(&name),
                system_name: text(&symbol.unwrap_or_default()),
                filename: text(&lossy(file.unwrap_or_default())),
                start_line: function.location.map_or(0, |at| at.line.into()),
            }
        });
        let profile = ProfileMessage {
            function: function.collect(),
            sample_type: vec![ValueType { kind: text("calls"), unit: text("count") }, cpu],
            mapping: vec![Mapping {
                id: 1,
                filename: text(&self.title()),
                has_functions: true,
                has_filenames: true,
                has_line_numbers: true,
                has_inline_frames: true,
            }],
            comment: vec![text(ESTIMATE_CAVEAT)],
            period_type: Some(cpu),
            period: period.round() as i64,
            default_sample_type: cpu.kind,
            string_table: strings.into_iter().collect(),
            sample,
            location,
        };
        let mut gzip = GzEncoder::new(out, Compression::default());
        gzip.write_all(&profile.encode_to_vec())?;
        gzip.finish().map(drop)
    }
}
