//! The time in system calls on files, by the user's line that it came from.

use indexmap::IndexMap;

use crate::model::names;
use crate::model::observation::{Fact, Observation, SystemCall};
use crate::model::profile::{FunctionId, LocationId, Profile, SourceLine};
use crate::model::view::View;

/// A C library makes the call at most so many frames beneath the function that is named after it.
const MAX_DEPTH: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum FileCall {
    Read,
    Write,
    Open,
    Seek,
    Sync,
}

/// The calls of one kind from one line on one file.
pub struct FileUse<'p> {
    pub call: FileCall,
    pub file: Option<&'p str>,
    /// If the run did not change it.
    pub file_bytes: Option<u64>,
    /// The call in the user's code, with that function and line.
    pub location: LocationId,
    pub function: FunctionId,
    pub line: Option<&'p SourceLine>,
    /// The functions of the libraries that led from there to the system call, from the outermost inwards.
    pub through: Vec<FunctionId>,
    pub running_seconds: f64,
    pub waiting_seconds: f64,
    /// How many samples found it running.
    pub samples: u64,
    /// Sizes, each with the seconds of the transfers of about that size.
    pub sizes: Vec<(f64, f64)>,
}

impl FileCall {
    fn named(name: &str) -> Option<Self> {
        Some(match name.trim_end_matches("_nocancel").trim_end_matches("64") {
            "read" | "pread" | "readv" | "preadv" | "recv" | "recvfrom" | "recvmsg" => Self::Read,
            "write" | "pwrite" | "writev" | "pwritev" | "send" | "sendto" | "sendmsg" => Self::Write,
            "open" | "openat" => Self::Open,
            "lseek" | "llseek" => Self::Seek,
            "fsync" | "fdatasync" => Self::Sync,
            _ => return None,
        })
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Read => "read",
            Self::Write => "write",
            Self::Open => "open",
            Self::Seek => "seek",
            Self::Sync => "sync",
        }
    }
}

impl<'p> FileUse<'p> {
    /// The longest first. A line that uses many files has a row for each that stands out, and one for the rest.
    pub fn all_in(view: &View<'p>) -> Vec<Self> {
        let mut by_file: IndexMap<_, Self> = IndexMap::new();
        for observation in view.observations() {
            if let Fact::SystemCall(call) = &observation.fact
                && let Some(found) = Self::of(view.profile, observation, call)
            {
                found.add_to(&mut by_file);
            }
        }
        let mut by_line: IndexMap<_, f64> = IndexMap::new();
        for row in by_file.values() {
            *by_line.entry((row.function, row.line, row.call)).or_default() += row.seconds();
        }
        let mut rows = IndexMap::new();
        for row in by_file.into_values() {
            let stands_out = row.seconds() >= 0.1 * by_line[&(row.function, row.line, row.call)];
            if stands_out { row } else { Self { file: None, file_bytes: None, ..row } }.add_to(&mut rows);
        }
        rows.sort_by(|_, a, _, b| b.seconds().total_cmp(&a.seconds()));
        rows.into_values().collect()
    }

    /// `None` for a call that has no file, or that none of the user's code led to.
    fn of(profile: &'p Profile, observation: &Observation<LocationId>, seen: &'p SystemCall) -> Option<Self> {
        let (frames, seconds) = (&observation.frames, observation.seconds);
        let depth = frames.iter().position(|&location| profile.users_part(location).is_some())?;
        let (frame, line) = profile.users_part(frames[depth])?;
        let function = profile.frames[frame].function;
        let within = profile.frames_at(frames.iter().copied()).map(|frame| frame.function);
        let mut through: Vec<_> = within.take_while(|&other| other != function).collect();
        through.reverse();
        let name_at = |&location: &LocationId| profile.functions[profile.owner_at(location)].name.short();
        let call =
            frames[..depth].iter().take(MAX_DEPTH).find_map(|it| FileCall::named(names::as_called(&name_at(it))))?;
        let size = seen.bytes.filter(|_| matches!(call, FileCall::Read | FileCall::Write));
        Some(Self {
            call,
            file: seen.file.as_deref(),
            file_bytes: seen.file_bytes,
            location: frames[depth],
            function,
            line,
            through,
            running_seconds: if seen.is_waiting { 0.0 } else { seconds },
            waiting_seconds: if seen.is_waiting { seconds } else { 0.0 },
            samples: if seen.is_waiting { 0 } else { seen.samples },
            sizes: size.map(|bytes| (bytes, seconds)).into_iter().collect(),
        })
    }

    fn add_to(self, rows: &mut IndexMap<Key<'p>, Self>) {
        let key = (self.function, self.line, self.call, self.file);
        let Some(row) = rows.get_mut(&key) else {
            rows.insert(key, self);
            return;
        };
        row.running_seconds += self.running_seconds;
        row.waiting_seconds += self.waiting_seconds;
        row.samples = row.samples.saturating_add(self.samples);
        row.sizes.extend(self.sizes);
    }

    pub fn seconds(&self) -> f64 {
        self.running_seconds + self.waiting_seconds
    }

    /// Half of the time goes to transfers of at most this size.
    pub fn typical_bytes(&self) -> Option<f64> {
        let mut sizes = self.sizes.clone();
        sizes.sort_by(|a, b| a.0.total_cmp(&b.0));
        let mut rest = sizes.iter().map(|(_, seconds)| seconds).sum::<f64>() / 2.0;
        for (bytes, seconds) in sizes {
            rest -= seconds;
            if rest <= 0.0 {
                return Some(bytes);
            }
        }
        None
    }

    /// How many times over each run read this file, if that is several. The kernel counts only the bytes of all files
    /// together, so this file must have nearly all the time of reading, and enough of it for that many calls.
    pub fn times_read(&self, all: &[Self], bytes_per_run: f64, runs: usize) -> Option<f64> {
        const LEAST_SHARE: f64 = 0.97;
        const LEAST_TIMES: f64 = 3.0;
        const LEAST_CALL_SECONDS: f64 = 5e-8;
        let seconds_of = |is_meant: &dyn Fn(&Self) -> bool| -> f64 {
            all.iter().filter(|it| it.call == FileCall::Read && is_meant(it)).map(Self::seconds).sum()
        };
        let (own, times) = (seconds_of(&|it| it.file == self.file), bytes_per_run / self.file_bytes? as f64);
        let calls = bytes_per_run * runs as f64 / self.typical_bytes()?.max(1.0);
        let is_sure = own >= LEAST_SHARE * seconds_of(&|_| true) && own >= calls * LEAST_CALL_SECONDS;
        (self.call == FileCall::Read && is_sure && times >= LEAST_TIMES).then_some(times)
    }
}

type Key<'p> = (FunctionId, Option<&'p SourceLine>, FileCall, Option<&'p str>);
