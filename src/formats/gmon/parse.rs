//! Reads one file into the sum, and says where a damaged one goes wrong.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use nom::IResult;

use super::records::{ARC_TAG, BLOCKS_TAG, HISTOGRAM_TAG, HistogramHeader, LOADER_VERSION, MAGIC, Window};
use super::{ArcCount, ArcEnds, FileFormat, Gmon, Layout};
use crate::support::error::{Error, Result};

pub(super) const ONE_BUILD: &str = "sum only profiles that one build of the program wrote";
const RERUN: &str =
    "run the program again and let it finish; a full disk or a second process writing the same file damages it";

/// What one file holds, as `-i` lists it.
pub struct Contents {
    pub path: PathBuf,
    pub version: u32,
    pub histograms: u64,
    pub arcs: u64,
    pub block_records: u64,
}

/// Adds the records of one file to `sum`. `path` is only for messages.
pub fn parse(
    source: impl Read,
    path: &Path,
    layout: Layout,
    format: Option<FileFormat>,
    sum: &mut Gmon,
) -> Result<Contents> {
    let contents = Contents { path: path.into(), version: 0, histograms: 0, arcs: 0, block_records: 0 };
    let mut reader = Reader { window: Window::new(source), path, layout, sum, contents, fullest_bins: BTreeMap::new() };
    let start = reader.window.peek(64).map_err(|error| Error::reading(path, error))?;
    refuse_other_files(start, path, layout)?;
    match (start.starts_with(MAGIC), format) {
        (true, None | Some(FileFormat::Gnu)) => reader.gnu_file()?,
        (false, None | Some(FileFormat::Bsd44 | FileFormat::OldBsd)) => reader.bsd_file()?,
        _ => {
            let hint = "leave out -O, and gmonr finds the format";
            return Err(Error::in_file(path, "not in the format that -O names", hint));
        }
    }
    reader.sum.fullest_bin = reader.fullest_bins.into_values().fold(reader.sum.fullest_bin, u16::max);
    Ok(reader.contents)
}

fn refuse_other_files(start: &[u8], path: &Path, layout: Layout) -> Result<()> {
    let refuse = |cause: &str, hint: &str| Err(Error::in_file(path, cause, hint));
    if start.is_empty() {
        return refuse("the file is empty", RERUN);
    }
    if start.starts_with(b"\x7fELF") || start.starts_with(b"MZ\x90\0") {
        let hint = "pass one executable and then its profiles: gmonr EXE gmon.out";
        return refuse("this is an executable, not a profile", hint);
    }
    if start.starts_with(b"PERFILE") {
        let hint = "pass it by itself to a subcommand, as in `gmonr top perf.data`";
        return refuse("this is a recording by perf, not a gmon.out", hint);
    }
    let layouts = [(false, 4), (false, 8), (true, 4), (true, 8)];
    let mut layouts = layouts.into_iter().map(|(big_endian, pointer_bytes)| Layout { big_endian, pointer_bytes });
    let Some(other) = layouts.find(|other| other.explains(start) && !layout.explains(start)) else { return Ok(()) };
    let [found, own] = [other, layout].map(Layout::describe);
    let cause = format!(
        "the profile's byte order or pointer size is not the executable's: it is {found}, the executable is {own}"
    );
    refuse(&cause, "pass the executable that wrote this profile")
}

struct Reader<'a, R> {
    window: Window<R>,
    path: &'a Path,
    layout: Layout,
    sum: &'a mut Gmon,
    contents: Contents,
    /// For each histogram, by its first address.
    fullest_bins: BTreeMap<u64, u16>,
}

/// Which record is being read, for messages.
#[derive(Clone, Copy)]
struct Record {
    kind: &'static str,
    number: u64,
    offset: u64,
}

impl Record {
    fn error(self, path: &Path, fault: &str, hint: &str) -> Error {
        let Self { kind, number, offset } = self;
        let name = if number == 0 { format!("the {kind}") } else { format!("{kind} record {number}") };
        Error::in_file(path, format_args!("{name}, at byte {offset}, {fault}"), hint)
    }

    fn finish<T>(self, path: &Path, read: io::Result<Option<T>>) -> Result<T> {
        let read = read.map_err(|error| Error::reading(path, error))?;
        read.ok_or_else(|| self.error(path, "is cut short: the file is truncated", RERUN))
    }
}

impl<R: Read> Reader<'_, R> {
    fn record(&self, kind: &'static str, number: u64) -> Record {
        Record { kind, number, offset: self.window.offset() }
    }

    fn read<T>(&mut self, record: Record, parser: impl Fn(Layout, &[u8]) -> IResult<&[u8], T>) -> Result<T> {
        record.finish(self.path, self.window.parse(|input| parser(self.layout, input)))
    }

    fn next_byte(&mut self) -> Result<Option<u8>> {
        Ok(self.window.peek(1).map_err(|error| Error::reading(self.path, error))?.first().copied())
    }

    fn gnu_file(&mut self) -> Result<()> {
        let header = self.record("file header", 0);
        self.contents.version = self.read(header, Layout::gnu_version)?;
        if self.contents.version == LOADER_VERSION {
            return self.loader_records();
        }
        if self.contents.version > 1 {
            let fault = format!("gives version {}, and only 0 and 1 exist", self.contents.version);
            return Err(header.error(self.path, &fault, "check that this executable wrote the profile"));
        }
        while let Some(tag) = self.next_byte()? {
            let record = match tag {
                HISTOGRAM_TAG => self.record("histogram", self.contents.histograms + 1),
                ARC_TAG => self.record("call-graph", self.contents.arcs + 1),
                BLOCKS_TAG => self.record("basic-block", self.contents.block_records + 1),
                _ => {
                    let fault = format!("has the unknown tag {tag}");
                    return Err(self.record("record", 0).error(self.path, &fault, RERUN));
                }
            };
            self.window.consume(1);
            match tag {
                HISTOGRAM_TAG => {
                    let header = self.read(record, Layout::gnu_histogram)?;
                    self.histogram(record, header)?;
                }
                ARC_TAG => {
                    let (ends, count) = self.read(record, Layout::gnu_arc)?;
                    self.add_arc(ends, count);
                }
                _ => self.blocks(record)?,
            }
        }
        Ok(())
    }

    /// One histogram and one table of arcs, each after a 32-bit tag. The rest of the file is room for more arcs.
    fn loader_records(&mut self) -> Result<()> {
        let record = self.record("histogram", 1);
        self.read(record, Layout::word)?;
        let header = self.read(record, Layout::gnu_histogram)?;
        let low = header.span.start;
        self.histogram(record, header)?;
        let table = self.record("table of calls", 0);
        self.read(table, Layout::word)?;
        for number in 1..=self.read(table, Layout::word)? {
            let (ArcEnds { from, to }, count) = self.read(self.record("call-graph", number.into()), Layout::gnu_arc)?;
            // Addresses are relative to the histogram, and 0 stands for a caller outside the library.
            let from = if from == 0 { 0 } else { low.wrapping_add(from) };
            self.add_arc(ArcEnds { from, to: low.wrapping_add(to) }, count);
        }
        self.sum.is_from_loader = true;
        Ok(())
    }

    fn bsd_file(&mut self) -> Result<()> {
        let foreign = || {
            let hint = "pass the gmon.out that a program built with -pg wrote";
            Error::in_file(self.path, "not a profile in the GNU or BSD format", hint)
        };
        let record = self.record("histogram", 1);
        let (header, _) = self.read(record, Layout::bsd_header).map_err(|_| foreign())?;
        self.histogram(record, header)?;
        self.sum.has_call_graph = true;
        while self.next_byte()?.is_some() {
            let (ends, count) = self.read(self.record("call-graph", self.contents.arcs + 1), Layout::bsd_arc)?;
            self.add_arc(ends, count);
        }
        Ok(())
    }

    fn histogram(&mut self, record: Record, header: HistogramHeader) -> Result<()> {
        let HistogramHeader { mut span, bin_count, unit } = header;
        // A halted core's address reads as all ones, and the end of a range that holds it wraps around.
        if self.layout.pointer_bytes == 4 && span.end < span.start && span.end <= 2 {
            span.end += 1 << 32;
        }
        if span.end < span.start {
            return Err(record.error(self.path, "ends before it begins", RERUN));
        }
        let start = span.start;
        self.sum.add_unit(unit).map_err(|fault| record.error(self.path, &fault, ONE_BUILD))?;
        let blame = |fault: &str| record.error(self.path, fault, ONE_BUILD).cause;
        let hits = &mut self.sum.histogram_for(span, bin_count, blame).hits;
        let (mut done, mut fullest) = (0, 0);
        while done < bin_count {
            let available = self.window.peek(2).map(|bytes| Some(bytes).filter(|bytes| bytes.len() >= 2));
            let (bins, _) = record.finish(self.path, available)?.as_chunks();
            let bins = &bins[..bins.len().min((bin_count - done) as usize)];
            for_each_hit(bins, |index, bytes| {
                let count = if self.layout.big_endian { u16::from_be_bytes(bytes) } else { u16::from_le_bytes(bytes) };
                *hits.entry(done + index as u32).or_default() += u64::from(count);
                fullest = count.max(fullest);
            });
            let read = bins.len();
            self.window.consume(2 * read);
            done += read as u32;
        }
        // A range that comes again marks a sum spread over several records, where full bins have lost nothing.
        self.fullest_bins.entry(start).and_modify(|fullest| *fullest = 0).or_insert(fullest);
        self.contents.histograms += 1;
        Ok(())
    }

    fn add_arc(&mut self, ends: ArcEnds, count: u64) {
        self.sum.add_arc(ends, ArcCount { whole: count, low_half: count & 0xffff_ffff });
        self.contents.arcs += 1;
    }

    fn blocks(&mut self, record: Record) -> Result<()> {
        for _ in 0..self.read(record, Layout::word)? {
            let (address, count) = self.read(record, Layout::pointer_pair)?;
            self.sum.add_block(address, count);
        }
        self.contents.block_records += 1;
        Ok(())
    }
}

/// Visits the non-zero bins. Folding a whole stretch at once lets the compiler use vector instructions.
fn for_each_hit(bins: &[[u8; 2]], mut visit: impl FnMut(usize, [u8; 2])) {
    const STRETCH: usize = 128;
    for (number, stretch) in bins.chunks(STRETCH).enumerate() {
        if stretch.as_flattened().iter().fold(0, |any, byte| any | byte) != 0 {
            let hits = stretch.iter().enumerate().filter(|(_, bin)| **bin != [0, 0]);
            hits.for_each(|(index, &bin)| visit(number * STRETCH + index, bin));
        }
    }
}
