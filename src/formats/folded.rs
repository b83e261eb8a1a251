//! Folded stacks, as flame graph tools write them: on each line the frames with `;` between them, and a count.

use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use bstr::ByteSlice;
use encoding_rs_io::DecodeReaderBytesBuilder;
use rustc_hash::FxHashMap;

use crate::model::metric::{DEFAULT_METRIC, Metric, MetricUnit, Metrics};
use crate::model::profile::{
    Body, Frame, Function, Location, LocationId, Module, ModuleId, Name, Profile, Sample, Text, Thread,
};
use crate::model::sample_table::SampleTable;
use crate::support::error::{Error, Result};

const MAX_LINE_BYTES: u64 = 16 << 20;
/// Sums of such counts stay far from what a float can hold.
const MAX_COUNT: f64 = 1e30;
/// `stackcollapse-perf.pl --all` marks kernel, inlined and generated code, and its relatives mark wakers.
const MARKS: [&str; 4] = ["_[k]", "_[i]", "_[j]", "_[w]"];
const EXPECTED: &str = "each line must look like `main;parse;read 30`";

/// The files do not say what they count.
fn metric() -> Metric {
    Metric { counts_samples: true, ..Metric::new("samples", MetricUnit::Count, "samples") }
}

fn as_text(bytes: impl Read) -> impl BufRead {
    BufReader::new(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes))
}

/// Whether a file that starts with these bytes is meant to be folded stacks. Its first line may be longer than they are.
pub fn is_folded(start: &[u8]) -> bool {
    let mut text = Vec::new();
    _ = as_text(start).read_to_end(&mut text);
    let mut lines = ByteSlice::lines(&text[..]).map(<[u8]>::trim_ascii).filter(|line| !is_ignored(line));
    let has_frames = |line: &[u8]| line.contains(&b';') && !line.ends_with(b";");
    let looks_right = lines.next().is_some_and(|first| split(first).is_some() || has_frames(first))
        || lines.any(|line| split(line).is_some() && has_frames(line));
    looks_right && !text.contains(&0) && !text.starts_with(b"#!")
}

fn is_ignored(line: &[u8]) -> bool {
    line.is_empty() || line.starts_with(b"# ") || line == b"#"
}

/// The frames and the count. A name may hold blanks, and samples that had no stack have only a count.
fn split(line: &[u8]) -> Option<(&[u8], f64)> {
    let (frames, count) = line.split_at(line.rfind_byteset(b" \t").map_or(0, |blank| blank + 1));
    let count = count.to_str().ok()?.parse().ok().filter(|count| (0.0..MAX_COUNT).contains(count))?;
    Some((frames.trim_ascii_end(), count))
}

/// Builds one profile from several files, each of which is a run.
pub struct FoldedReader {
    profile: Profile,
    samples: SampleTable,
    by_name: FxHashMap<Text, LocationId>,
}

impl FoldedReader {
    /// The file at `first` stands in for the program, which is unknown.
    pub fn new(first: &Path) -> Self {
        let modules = vec![Module { path: first.into(), ..Module::default() }].into();
        let profile = Profile { metrics: Metrics::only(metric()), modules, ..Profile::default() };
        Self { profile, samples: SampleTable::default(), by_name: FxHashMap::default() }
    }

    pub fn add_run(&mut self, path: &Path, bytes: impl Read) -> Result<()> {
        let run = self.profile.threads.len();
        let thread = self.profile.threads.push(Thread { run, has_stacks: true, identity: None });
        let (mut text, mut buffer) = (as_text(bytes), Vec::new());
        for number in 1.. {
            let fault = |cause: &str| Error::in_file(path, format!("line {number} {cause}"), EXPECTED);
            match read_line(&mut text, &mut buffer).map_err(|error| Error::reading(path, error))? {
                0 => break,
                MAX_LINE_BYTES => return Err(fault("is longer than 16 MiB")),
                _ => {}
            }
            let line = buffer.trim_ascii();
            if is_ignored(line) {
                continue;
            }
            let (frames, count) = split(line).ok_or_else(|| fault("of these folded stacks does not end in a count"))?;
            let mut stack = None;
            for name in frames.split_str(";") {
                let location = self.location_of(name);
                stack = Some(self.profile.stacks.push(stack, location));
            }
            if let Some(stack) = stack.filter(|_| count > 0.0) {
                self.samples.add(Sample::new(thread, stack, DEFAULT_METRIC, count));
            }
        }
        Ok(())
    }

    pub fn finish(self) -> Profile {
        Profile { samples: self.samples.samples().collect(), ..self.profile }
    }

    /// Each name is a function with one body, at an address that is made up.
    fn location_of(&mut self, name: &[u8]) -> LocationId {
        let name = MARKS.iter().find_map(|mark| name.strip_suffix(mark.as_bytes())).unwrap_or(name).trim_ascii();
        let name = if name.is_empty() { b"[unknown]" } else { name };
        if let Some(&known) = self.by_name.get(name) {
            return known;
        }
        let Profile { functions, bodies, frames, locations, .. } = &mut self.profile;
        let (symbol, address) = (Text::from(name), locations.len() as u64);
        let function = Function::new(ModuleId::new(0), Name::Symbol(symbol.clone()), symbol.clone());
        let function = functions.push(Function { has_body: true, ..function });
        let frame = frames.push(Frame { body: bodies.next_idx(), parent: None, function, call_site: None });
        bodies.push(Body { symbol: symbol.clone(), address, frame });
        let location = locations.push(Location { frame, address, bytes: 1, line: None });
        self.by_name.insert(symbol, location);
        location
    }
}

fn read_line(text: &mut impl BufRead, line: &mut Vec<u8>) -> io::Result<u64> {
    line.clear();
    Ok(text.take(MAX_LINE_BYTES).read_until(b'\n', line)? as u64)
}
