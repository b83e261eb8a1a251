//! Gives each of several runs the same standard input.

use std::fs::File;
use std::io::{self, PipeWriter, Read, Seek, SeekFrom, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::{FileExt, FileTypeExt};
use std::process::Stdio;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, poll};

use crate::support::error::{Error, Result};

const CHUNK_BYTES: usize = 64 << 10;
const READ_TIMEOUT: Duration = Duration::from_millis(20);

#[derive(Clone)]
pub enum StandardInput {
    /// A terminal or a device, or anything for a single run.
    Inherited,
    /// A file, from this position on.
    File(u64),
    Pipe(Arc<Mutex<Spool>>),
    /// The pseudo-terminal that a program gets under a live view.
    Terminal(Arc<OwnedFd>),
}

/// What has been read from a pipe so far. It is read only as a run needs it, since it may never end.
pub struct Spool {
    source: File,
    copy: File,
    bytes: u64,
    has_ended: bool,
}

impl StandardInput {
    pub fn repeatable() -> Result<Self> {
        Self::by_kind().map_err(|error| Error::writing(&std::env::temp_dir(), error))
    }

    fn by_kind() -> io::Result<Self> {
        let Ok(mut source) = shared_input() else {
            return Ok(Self::Inherited);
        };
        let kind = source.metadata()?.file_type();
        if kind.is_file() {
            Ok(Self::File(source.stream_position()?))
        } else if kind.is_fifo() || kind.is_socket() {
            let spool = Spool { source, copy: tempfile::tempfile()?, bytes: 0, has_ended: false };
            Ok(Self::Pipe(Arc::new(Mutex::new(spool))))
        } else {
            Ok(Self::Inherited)
        }
    }

    /// The input for one run. A pipe comes with the thread that feeds it, which ends soon after its last reader.
    pub(super) fn open(&self) -> io::Result<(Stdio, Option<std::thread::JoinHandle<io::Result<()>>>)> {
        match self {
            Self::Inherited => Ok((Stdio::inherit(), None)),
            Self::Terminal(terminal) => Ok((terminal.try_clone()?.into(), None)),
            Self::File(start) => {
                // Opened anew, it has a position of its own.
                let mut file = File::open("/proc/self/fd/0").or_else(|_| shared_input())?;
                file.seek(SeekFrom::Start(*start))?;
                Ok((file.into(), None))
            }
            Self::Pipe(spool) => {
                let ((reader, writer), spool) = (io::pipe()?, Arc::clone(spool));
                Ok((reader.into(), Some(std::thread::Builder::new().spawn(move || feed(writer, &spool))?)))
            }
        }
    }
}

/// A duplicate of gmonr's standard input, which shares its position.
fn shared_input() -> io::Result<File> {
    io::stdin().as_fd().try_clone_to_owned().map(File::from)
}

fn feed(mut pipe: PipeWriter, spool: &Mutex<Spool>) -> io::Result<()> {
    let (mut chunk, mut position) = (vec![0; CHUNK_BYTES], 0);
    // With no events asked for, a pipe is ready once it has no reader.
    while !becomes_ready(&pipe, PollFlags::empty(), Duration::ZERO) {
        let Some(bytes) = spool.lock().expect("nothing panics while it is locked").read_at(&mut chunk, position)?
        else {
            break;
        };
        position += bytes as u64;
        if pipe.write_all(&chunk[..bytes]).is_err() {
            break;
        }
    }
    Ok(())
}

impl Spool {
    /// Gives `None` at the end, and no bytes if none came in time.
    fn read_at(&mut self, chunk: &mut [u8], position: u64) -> io::Result<Option<usize>> {
        if position < self.bytes {
            return self.copy.read_at(chunk, position).map(Some);
        }
        if self.has_ended {
            return Ok(None);
        }
        if !becomes_ready(&self.source, PollFlags::IN, READ_TIMEOUT) {
            return Ok(Some(0));
        }
        let bytes = self.source.read(chunk)?;
        self.copy.write_all(&chunk[..bytes])?;
        self.bytes += bytes as u64;
        self.has_ended = bytes == 0;
        Ok(Some(bytes))
    }
}

pub(super) fn becomes_ready(file: impl AsFd, events: PollFlags, timeout: Duration) -> bool {
    poll(&mut [PollFd::new(&file, events)], timeout.try_into().ok().as_ref()).is_ok_and(|ready| ready > 0)
}
