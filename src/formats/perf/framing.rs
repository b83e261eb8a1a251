//! Finds the records in a `perf.data` file, and checks the lengths that `linux-perf-data` would trust.
//!
//! The format is described in Linux's `tools/perf/Documentation/perf.data-file-format.txt`.

use std::io::Read;

use linux_perf_data::Feature;
use linux_perf_data::linux_perf_event_reader::RecordType;
use ruzstd::decoding::StreamingDecoder;

use super::record::{HEADER_BYTES, header_of};

const PIPE_HEADER_BYTES: usize = 16;
const FILE_HEADER_BYTES: usize = 104;
const DATA_SECTION_AT: usize = 40;
const FEATURE_BITS_AT: usize = 72;

/// The types of the records that perf adds to the kernel's.
const TRACING_DATA: RecordType = RecordType(66);
const AUXTRACE: RecordType = RecordType(71);
const FEATURE: RecordType = RecordType(80);
const COMPRESSED: RecordType = RecordType(81);
const COMPRESSED_AND_PADDED: RecordType = RecordType(83);

const MAX_UNPACKED_BYTES: u64 = 4 << 30;

/// What is wrong with a file, and the next step.
pub type Fault = (&'static str, &'static str);

pub const DAMAGED: Fault = ("this perf.data is damaged", "copy or record it again");
const TRUNCATED: Fault = ("this perf.data is cut short", "copy it again, or record it on a disk with more room");
const UNFINISHED: Fault =
    ("perf did not finish this recording", "let `perf record` end by itself or by Ctrl-C, and do not kill it");
const FOREIGN: Fault = (
    "this perf.data does not describe its events, so another tool or a very old perf wrote it",
    "turn it into folded stacks with that tool",
);
const OF_THREADS: Fault =
    ("this is part of a recording that `perf record --threads` spread over several files", "record without --threads");
const TOO_LARGE: Fault = ("this perf.data unpacks to more than 4 GiB", "record it without -z");

#[derive(Clone, Copy)]
pub struct Frame<'b> {
    pub kind: RecordType,
    pub flags: u16,
    pub body: &'b [u8],
}

/// Whether it was written to a pipe, as by `perf record -o -`. Its header is then a row of records too.
pub fn is_piped(bytes: &[u8]) -> bool {
    number::<8>(bytes, 8) == Some(PIPE_HEADER_BYTES)
}

fn number<const BYTES: usize>(bytes: &[u8], at: usize) -> Option<usize> {
    let mut wide = [0; 8];
    wide[..BYTES].copy_from_slice(bytes.get(at..)?.get(..BYTES)?);
    u64::from_le_bytes(wide).try_into().ok()
}

/// The bytes that the offset and the size at `at` stand for.
fn section(bytes: &[u8], at: usize) -> Result<&[u8], Fault> {
    let find = || bytes.get(number::<8>(bytes, at)?..)?.get(..number::<8>(bytes, at + 8)?);
    find().ok_or(TRUNCATED)
}

/// In the order of the file.
pub fn frames_of(bytes: &[u8]) -> Result<Vec<Frame<'_>>, Fault> {
    if !is_piped(bytes) {
        return split(checked_data_section(bytes)?, DAMAGED);
    }
    let frames = split(&bytes[PIPE_HEADER_BYTES..], TRUNCATED)?;
    for frame in frames.iter().filter(|frame| frame.kind == FEATURE) {
        let feature = number::<4>(frame.body, 0).ok_or(DAMAGED)?;
        if feature == Feature::EVENT_DESC.0 as usize {
            check_event_descriptions(frame.body.get(8..).ok_or(DAMAGED)?).ok_or(DAMAGED)?;
        }
    }
    Ok(frames)
}

fn checked_data_section(bytes: &[u8]) -> Result<&[u8], Fault> {
    let feature_bits = bytes.get(FEATURE_BITS_AT..FILE_HEADER_BYTES).ok_or(TRUNCATED)?;
    let has = |feature: u32| feature_bits[feature as usize / 8] >> (feature % 8) & 1 == 1;
    let data = section(bytes, DATA_SECTION_AT)?;
    if data.is_empty() {
        return Err(UNFINISHED);
    }
    let table_at = number::<8>(bytes, DATA_SECTION_AT).ok_or(TRUNCATED)? + data.len();
    for (index, feature) in (0..256).filter(|&feature| has(feature)).enumerate() {
        let contents = section(bytes, table_at + 16 * index)?;
        if feature == Feature::EVENT_DESC.0 {
            check_event_descriptions(contents).ok_or(DAMAGED)?;
        }
    }
    if has(Feature::DIR_FORMAT.0) {
        return Err(OF_THREADS);
    }
    if has(Feature::EVENT_DESC.0) { Ok(data) } else { Err(FOREIGN) }
}

/// Each event has its attributes, the number of its ids, its name with a length before it, and the ids.
fn check_event_descriptions(bytes: &[u8]) -> Option<()> {
    let (events, attribute_bytes) = (number::<4>(bytes, 0)?, number::<4>(bytes, 4)?);
    let mut rest = &bytes[8..];
    for _ in 0..events {
        rest = rest.get(attribute_bytes..)?;
        let (ids, name_bytes) = (number::<4>(rest, 0)?, number::<4>(rest, 4)?);
        rest = rest[8..].get(name_bytes..)?.get(ids.checked_mul(8)?..)?;
    }
    Some(())
}

/// `cut` is the fault if the last record is incomplete.
pub fn split(mut bytes: &[u8], cut: Fault) -> Result<Vec<Frame<'_>>, Fault> {
    let mut frames = Vec::new();
    while !bytes.is_empty() {
        let (kind, flags, size) = header_of(*bytes.first_chunk().ok_or(cut)?);
        let body = bytes.split_off(..size).ok_or(cut)?.get(HEADER_BYTES..).ok_or(DAMAGED)?;
        // These two are followed by data that their size leaves out.
        let appended = match kind {
            TRACING_DATA => number::<4>(body, 0),
            AUXTRACE => number::<8>(body, 0),
            _ => Some(0),
        };
        bytes.split_off(..appended.ok_or(DAMAGED)?).ok_or(cut)?;
        frames.push(Frame { kind, flags, body });
    }
    Ok(frames)
}

/// The records that `perf record -z` compressed. Together they are one zstd frame, which perf never ends.
pub fn unpack(frames: &[Frame]) -> Result<Vec<u8>, Fault> {
    const EMPTY_LAST_BLOCK: [u8; 3] = [1, 0, 0];
    let mut packed = Vec::new();
    for &Frame { kind, body, .. } in frames {
        if kind == COMPRESSED {
            packed.extend_from_slice(body);
        } else if kind == COMPRESSED_AND_PADDED {
            packed.extend_from_slice(number::<8>(body, 0).and_then(|length| body[8..].get(..length)).ok_or(DAMAGED)?);
        }
    }
    let mut unpacked = Vec::new();
    if !packed.is_empty() {
        packed.extend(EMPTY_LAST_BLOCK);
        let decoder = StreamingDecoder::new(&packed[..]).map_err(|_| DAMAGED)?;
        decoder.take(MAX_UNPACKED_BYTES).read_to_end(&mut unpacked).map_err(|_| DAMAGED)?;
    }
    if unpacked.len() as u64 == MAX_UNPACKED_BYTES { Err(TOO_LARGE) } else { Ok(unpacked) }
}
