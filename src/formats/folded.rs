//! Folded stacks, as flame graph tools write them: on each line the frames with `;` between them, and a count.

use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use bstr::ByteSlice;
use encoding_rs_io::DecodeReaderBytesBuilder;
use rustc_hash::FxHashMap;

use crate::model::metric::{DEFAULT_METRIC, Metric, MetricUnit, Metrics};
use crate::model::names;
use crate::model::profile::{Function, LocationId, Module, ModuleId, Name, Profile, Sample, Text, Thread, ThreadId};
use crate::model::sample_table::SampleTable;
use crate::support::error::{Error, Result};
use crate::support::text::lossy;

const MAX_LINE_BYTES: u64 = 16 << 20;
/// Sums of such counts stay far from what a float can hold.
const MAX_COUNT: f64 = 1e30;
/// Counts with fractions keep decimals until their total has this many units of the last one.
const FINE_ENOUGH: f64 = 1e6;
/// Flame graph tools mark kernel, inlined, generated, waking, interpreted and quickly compiled code.
const MARKS: [&str; 6] = ["_[k]", "_[i]", "_[j]", "_[w]", "_[0]", "_[1]"];
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();
const EXPECTED: &str = "each line must look like `main;parse;read 30`";

fn as_text(bytes: impl Read) -> impl BufRead {
    BufReader::new(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes))
}

/// Whether a file that starts with these bytes is meant to be folded stacks. Its first line may be longer than they are.
pub fn is_folded(start: &[u8]) -> bool {
    let mut text = Vec::new();
    _ = as_text(start).read_to_end(&mut text);
    let mut lines = ByteSlice::lines(&text[..]).map(trimmed).filter(|line| !is_ignored(line));
    let has_frames = |line: &[u8]| line.contains(&b';') && !line.ends_with(b";");
    let looks_right = match lines.next() {
        Some(first) => split(first).is_some() || has_frames(first),
        None => !text.is_empty(),
    };
    let looks_right = looks_right || lines.any(|line| split(line).is_some() && has_frames(line));
    looks_right && !text.contains(&0) && !text.starts_with(b"#!") && !is_callgrind(start)
}

/// Its lines end in numbers too. Every such file declares its events.
pub fn is_callgrind(start: &[u8]) -> bool {
    ByteSlice::lines(start).any(|line| line.starts_with(b"events: ")) && !start.contains(&0)
}

/// Files that were joined with `cat` each bring their byte-order mark.
fn trimmed(mut line: &[u8]) -> &[u8] {
    while let Some(rest) = line.strip_prefix(BYTE_ORDER_MARK) {
        line = rest;
    }
    line.trim_ascii()
}

/// Julia has functions such as `#solve#12`, so a `;` in the first word makes a stack of what looks like a comment.
fn is_ignored(line: &[u8]) -> bool {
    let first_word = line.split(u8::is_ascii_whitespace).next().unwrap_or(line);
    let is_comment = line.starts_with(b"#") && !first_word.contains(&b';');
    let is_header = |(label, _): (&[u8], f64)| matches!(label.last(), Some(b':' | b'=')) && !label.contains(&b';');
    line.is_empty() || is_comment || split(line).is_some_and(is_header)
}

/// The frames and the count. A name may hold blanks, and samples that had no stack have only a count.
fn split(line: &[u8]) -> Option<(&[u8], f64)> {
    let (frames, count) = line.split_at(line.rfind_byteset(b" \t").map_or(0, |blank| blank + 1));
    let count = count.to_str().ok()?.parse().ok().filter(|count| (0.0..MAX_COUNT).contains(count))?;
    Some((frames.trim_ascii_end(), count))
}

/// A `;` between a pair of brackets is part of a name, as in `<[u8; 2]>::len`. Java's `([B)V` has a lone bracket.
fn names_in(frames: &[u8]) -> impl Iterator<Item = &[u8]> {
    // For each open bracket of each kind, how many names had ended before it.
    let (mut ends, mut open) = (Vec::new(), [const { Vec::new() }; 3]);
    for (at, byte) in frames.iter().enumerate() {
        if *byte == b';' {
            ends.push(at);
        } else if let Some(kind) = b"([{".iter().position(|bracket| bracket == byte) {
            open[kind].push(ends.len());
        } else if let Some(kind) = b")]}".iter().position(|bracket| bracket == byte) {
            ends.truncate(open[kind].pop().unwrap_or(ends.len()));
        }
    }
    ends.push(frames.len());
    let mut start = 0;
    ends.into_iter().map(move |end| &frames[std::mem::replace(&mut start, end + 1)..end])
}

/// How many decimals these counts need.
fn decimals_of(samples: &[Sample]) -> u8 {
    let total: f64 = samples.iter().map(|sample| sample.weight).sum();
    let is_whole = |count: f64| (count - count.round()).abs() <= 1e-9 * count;
    let is_enough = |scale: f64| total * scale >= FINE_ENOUGH || samples.iter().all(|it| is_whole(it.weight * scale));
    (0..30).find(|&decimals| is_enough(10_f64.powi(decimals.into()))).unwrap_or(30)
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
        let modules = vec![Module { path: first.into(), has_only_names: true, ..Module::default() }].into();
        let profile = Profile { modules, ..Profile::default() };
        Self { profile, samples: SampleTable::default(), by_name: FxHashMap::default() }
    }

    pub fn add_run(&mut self, path: &Path, bytes: impl Read) -> Result<()> {
        let run = self.profile.threads.len();
        let thread = self.profile.threads.push(Thread { run, has_stacks: true, identity: None });
        let (mut text, mut buffer) = (as_text(bytes), Vec::new());
        // `None` until there is a stack. A name may end in a number, but hardly the last name of every stack.
        let mut has_two_counts = None;
        for number in 1.. {
            let fault = |cause: &str| Error::in_file(path, format!("line {number} {cause}"), EXPECTED);
            match read_line(&mut text, &mut buffer).map_err(|error| Error::reading(path, error))? {
                0 => break,
                MAX_LINE_BYTES => return Err(fault("is longer than 16 MiB")),
                _ => {}
            }
            for line in buffer.split_str("\r").map(trimmed).filter(|line| !is_ignored(line)) {
                let (frames, count) =
                    split(line).ok_or_else(|| fault("of these folded stacks does not end in a count"))?;
                has_two_counts = Some(has_two_counts != Some(false) && split(frames).is_some());
                self.add_stack(thread, frames, count);
            }
        }
        match has_two_counts {
            None => Err(Error::in_file(path, "it holds no stacks", EXPECTED)),
            Some(true) => {
                let cause = "each line has two counts, as in a comparison that difffolded.pl wrote";
                Err(Error::in_file(path, cause, "pass the two files that it was made from to `gmonr diff OLD NEW`"))
            }
            Some(false) => Ok(()),
        }
    }

    fn add_stack(&mut self, thread: ThreadId, frames: &[u8], count: f64) {
        let mut stack = None;
        for name in names_in(frames) {
            let location = self.location_of(name);
            stack = Some(self.profile.stacks.push(stack, location));
        }
        if let Some(stack) = stack.filter(|_| count > 0.0) {
            self.samples.add(Sample::new(thread, stack, DEFAULT_METRIC, count));
        }
    }

    /// The files do not say what they count, so a unit of the last digit is taken for one sample.
    pub fn finish(self) -> Profile {
        let mut samples: Vec<_> = self.samples.samples().collect();
        let decimals = decimals_of(&samples);
        for sample in &mut samples {
            sample.variance /= 10_f64.powi(decimals.into());
        }
        let counts_samples = decimals == 0;
        let metric = Metric { counts_samples, decimals, ..Metric::new("samples", MetricUnit::Count, "samples") };
        Profile { samples, metrics: Metrics::only(metric), ..self.profile }
    }

    /// Each name is a function with one body, at an address that is made up.
    fn location_of(&mut self, name: &[u8]) -> LocationId {
        let name = MARKS.iter().find_map(|mark| name.strip_suffix(mark.as_bytes())).unwrap_or(name).trim_ascii();
        let name = if name.is_empty() { b"[unknown]" } else { name };
        if let Some(&known) = self.by_name.get(name) {
            return known;
        }
        let (symbol, address) = (Text::from(name), self.profile.locations.len() as u64);
        let is_cpp_or_rust = names::is_mangled(name) || name.contains_str("::");
        let name = if is_cpp_or_rust { Name::Symbol(symbol.clone()) } else { Name::Verbatim(lossy(name)) };
        let function = Function::new(ModuleId::new(0), name, symbol.clone());
        let location = self.profile.add_label(Function { has_body: true, ..function }, address);
        self.by_name.insert(symbol, location);
        location
    }
}

fn read_line(text: &mut impl BufRead, line: &mut Vec<u8>) -> io::Result<u64> {
    line.clear();
    Ok(text.take(MAX_LINE_BYTES).read_until(b'\n', line)? as u64)
}
