//! Reads pprof's format, independently of gmonr's own code.

use std::io::Read;

use prost::Message;

#[derive(Message)]
struct Profile {
    #[prost(message, repeated, tag = "2")]
    samples: Vec<Sample>,
    #[prost(message, repeated, tag = "4")]
    locations: Vec<Location>,
    #[prost(message, repeated, tag = "5")]
    functions: Vec<Function>,
    #[prost(string, repeated, tag = "6")]
    strings: Vec<String>,
}

#[derive(Message)]
struct Sample {
    #[prost(uint64, repeated, tag = "1")]
    locations: Vec<u64>,
    #[prost(int64, repeated, tag = "2")]
    values: Vec<i64>,
}

#[derive(Message)]
struct Location {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(message, repeated, tag = "4")]
    lines: Vec<Line>,
}

#[derive(Message)]
struct Line {
    #[prost(uint64, tag = "1")]
    function: u64,
    #[prost(int64, tag = "2")]
    line: i64,
}

#[derive(Message)]
struct Function {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(int64, tag = "2")]
    name: i64,
}

pub struct Stack {
    /// Each function's name and line, innermost first.
    pub frames: Vec<(String, i64)>,
    pub calls: i64,
    pub nanoseconds: i64,
}

pub fn stacks(gzipped: &[u8]) -> Vec<Stack> {
    let mut bytes = Vec::new();
    flate2::read::GzDecoder::new(gzipped).read_to_end(&mut bytes).unwrap();
    let profile = Profile::decode(&bytes[..]).unwrap();
    let lines_at = |id: &u64| &profile.locations.iter().find(|location| location.id == *id).unwrap().lines;
    let frame = |line: &Line| {
        let function = profile.functions.iter().find(|function| function.id == line.function).unwrap();
        (profile.strings[function.name as usize].clone(), line.line)
    };
    let stack = |sample: &Sample| Stack {
        frames: sample.locations.iter().flat_map(lines_at).map(frame).collect(),
        calls: sample.values[0],
        nanoseconds: sample.values[1],
    };
    profile.samples.iter().map(stack).collect()
}
