//! The kernel's records of perf events, which are the same in a ring buffer and in a `perf.data` file.

use std::io;
use std::ops::Range;
use std::path::PathBuf;

use linux_perf_data::linux_perf_event_reader::constants::PERF_RECORD_MISC_MMAP_BUILD_ID;
use linux_perf_data::linux_perf_event_reader::{
    CpuMode, EventRecord, Mmap2FileId, RawData, RawEventRecord, RecordType, SampleFormat, SampleRecord,
};

use crate::arch::{Abi, Registers};
use crate::model::capture::Activity;
use crate::support::text::{as_path, lossy};

/// A callchain has marks between its parts. They are the highest numbers, and the second comes before the user's frames.
pub const FIRST_MARK: u64 = -4095_i64 as u64;
pub const USER_MARK: u64 = -512_i64 as u64;
pub const HEADER_BYTES: usize = 8;
const PROT_EXEC: u32 = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ThreadNumbers {
    pub pid: u32,
    pub tid: u32,
}

pub enum Record {
    Sample(Box<RawSample>),
    /// Code was mapped.
    Mapped(Mapping),
    /// A new thread, which is a new process if its `pid` is not its parent's.
    Started {
        thread: ThreadNumbers,
        parent: ThreadNumbers,
    },
    Named {
        thread: ThreadNumbers,
        name: String,
        is_exec: bool,
    },
    Ended(ThreadNumbers),
    /// So many records found the ring buffer full.
    Lost(u64),
    /// The kernel paused an event whose samples came too fast.
    Throttled,
}

pub struct RawSample {
    pub thread: ThreadNumbers,
    /// How many events it stands for, where that varies.
    pub period: Option<u64>,
    pub is_in_kernel: bool,
    pub address: Option<u64>,
    /// What the kernel found by following frame pointers, innermost first, with its marks between the parts.
    pub callchain: Vec<u64>,
    /// Those of user mode, with a copy of the stack from their stack pointer on.
    pub registers: Option<Registers>,
    pub stack: Vec<u8>,
}

#[derive(Clone, Default)]
pub struct Mapping {
    pub pid: u32,
    pub addresses: Range<u64>,
    pub file_offset: u64,
    pub path: PathBuf,
    pub inode: Option<u64>,
    pub build_id: Option<Vec<u8>>,
    pub is_kernel: bool,
}

/// A record's type, its flags, and its size with this header.
pub fn header_of(bytes: [u8; HEADER_BYTES]) -> (RecordType, u16, usize) {
    let [a, b, c, d, e, f, g, h] = bytes;
    (RecordType(u32::from_le_bytes([a, b, c, d])), u16::from_le_bytes([e, f]), u16::from_le_bytes([g, h]).into())
}

impl RawSample {
    fn of(sample: &SampleRecord, abi: Option<&'static Abi>) -> Self {
        let (room, used) = sample.user_stack.unwrap_or((RawData::empty(), 0));
        let registers = abi.zip(sample.user_regs.as_ref());
        let callchain = sample.callchain.iter().flat_map(|chain| (0..chain.len()).filter_map(|index| chain.get(index)));
        let used = usize::try_from(used).unwrap_or(usize::MAX).min(room.len());
        Self {
            thread: ThreadNumbers { pid: sample.pid.unwrap_or(0) as u32, tid: sample.tid.unwrap_or(0) as u32 },
            period: sample.period,
            is_in_kernel: sample.cpu_mode == CpuMode::Kernel,
            address: sample.ip,
            callchain: callchain.collect(),
            registers: registers.map(|(abi, values)| Registers::from_perf(abi, |number| values.get(number.into()))),
            stack: room.get(0..used).map(|bytes| bytes.as_slice().into_owned()).unwrap_or_default(),
        }
    }

    pub fn activity(&self) -> Activity {
        if self.is_in_kernel { Activity::InKernel } else { Activity::Running }
    }

    /// The addresses that frame pointers led to in the kernel and in the program, each with the innermost first.
    pub fn chains(&self) -> (&[u64], &[u64]) {
        match self.callchain.iter().position(|&entry| entry == USER_MARK) {
            Some(mark) => (&self.callchain[..mark], &self.callchain[mark + 1..]),
            None if self.is_in_kernel => (&self.callchain, &[]),
            None => (&[], self.address.as_slice()),
        }
    }
}

impl Record {
    /// `None` for a record that says nothing about samples or code. Registers are read only if the `abi` is known.
    pub fn decode(raw: &RawEventRecord, abi: Option<&'static Abi>) -> io::Result<Option<Self>> {
        check_lengths(raw)?;
        let numbers = |pid: i32, tid: i32| ThreadNumbers { pid: pid as u32, tid: tid as u32 };
        let mapping = |pid: i32, start: u64, length: u64, file_offset, path: RawData, mode| Mapping {
            pid: pid as u32,
            addresses: start..start.saturating_add(length),
            file_offset,
            path: as_path(&path.as_slice()).into(),
            inode: None,
            build_id: None,
            is_kernel: mode == CpuMode::Kernel,
        };
        Ok(Some(match raw.parse()? {
            EventRecord::Sample(sample) => Self::Sample(Box::new(RawSample::of(&sample, abi))),
            EventRecord::Mmap(it) if it.is_executable => {
                Self::Mapped(mapping(it.pid, it.address, it.length, it.page_offset, it.path, it.cpu_mode))
            }
            EventRecord::Mmap2(it) if it.protection & PROT_EXEC != 0 || it.cpu_mode == CpuMode::Kernel => {
                let mapping = mapping(it.pid, it.address, it.length, it.page_offset, it.path, it.cpu_mode);
                Self::Mapped(match it.file_id {
                    Mmap2FileId::InodeAndVersion(file) => Mapping { inode: Some(file.inode), ..mapping },
                    Mmap2FileId::BuildId(id) => Mapping { build_id: Some(id), ..mapping },
                })
            }
            EventRecord::Fork(it) => {
                Self::Started { thread: numbers(it.pid, it.tid), parent: numbers(it.ppid, it.ptid) }
            }
            EventRecord::Comm(it) => {
                Self::Named { thread: numbers(it.pid, it.tid), name: lossy(&it.name.as_slice()), is_exec: it.is_execve }
            }
            EventRecord::Exit(it) => Self::Ended(numbers(it.pid, it.tid)),
            EventRecord::Lost(it) => Self::Lost(it.count),
            EventRecord::Throttle(_) => Self::Throttled,
            _ => return Ok(None),
        }))
    }
}

/// The library trusts these two lengths, and would panic.
fn check_lengths(raw: &RawEventRecord) -> io::Result<()> {
    const BUILD_ID_LENGTH_AT: usize = 32;
    const MAX_BUILD_ID_BYTES: u8 = 20;
    const BEFORE_CALLCHAIN: [SampleFormat; 9] = {
        use SampleFormat as Field;
        let (identifier, stream) = (Field::IDENTIFIER, Field::STREAM_ID);
        [identifier, Field::IP, Field::TID, Field::TIME, Field::ADDR, Field::ID, stream, Field::CPU, Field::PERIOD]
    };
    let (mut data, format) = (raw.data, raw.parse_info.sample_format);
    let is_too_long = match raw.record_type {
        RecordType::MMAP2 if raw.misc & PERF_RECORD_MISC_MMAP_BUILD_ID != 0 => {
            data.skip(BUILD_ID_LENGTH_AT)?;
            data.read_u8()? > MAX_BUILD_ID_BYTES
        }
        RecordType::SAMPLE if format.contains(SampleFormat::CALLCHAIN) => {
            let mut frames = [0; 8];
            data.skip(8 * BEFORE_CALLCHAIN.iter().filter(|&&field| format.contains(field)).count())?;
            data.read_exact(&mut frames)?;
            u64::from_le_bytes(frames) > data.len() as u64
        }
        _ => false,
    };
    if is_too_long { Err(io::ErrorKind::InvalidData.into()) } else { Ok(()) }
}
