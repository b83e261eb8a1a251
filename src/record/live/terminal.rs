//! Gives the program a pseudo-terminal of its own while the live view has the real one.
//!
//! The program behaves as on any terminal. What it writes is held back until the view closes, then written out in
//! full, and from then on passed through.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, IsTerminal, Read, Seek, Write};
use std::os::fd::{AsFd, FromRawFd, OwnedFd};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::{OFlags, fcntl_setfl};
use rustix::io::{FdFlags, fcntl_setfd};
use rustix::stdio::{dup2_stderr, dup2_stdout};
use rustix::termios::{OptionalActions, OutputModes, Termios, tcgetwinsize, tcsetattr, tcsetwinsize};

const CHUNK_BYTES: usize = 64 << 10;
/// How much of the latest output the view can show.
const TAIL_BYTES: usize = 32 << 10;
/// A pseudo-terminal holds far less than this. More comes only from a process that outlives the run.
const LAST_CHUNKS: usize = 256;

pub struct ProgramTerminal {
    master: File,
    slave: Arc<OwnedFd>,
    real: &'static File,
    /// `None` once it has been written out.
    held: Mutex<Option<HeldOutput>>,
    /// What gmonr's standard output and error were, if they now lead to the pseudo-terminal.
    output: Option<OwnedFd>,
    error: Option<OwnedFd>,
}

struct HeldOutput {
    file: File,
    bytes_in_file: u64,
    /// What came after the file's disk was full.
    overflow: Vec<u8>,
    tail: VecDeque<u8>,
}

impl ProgramTerminal {
    /// gmonr's own output and error go to it too, where they went to a terminal, and every child inherits them.
    /// `file` will hold the output.
    pub fn open(real: &'static File, mut settings: Termios, file: File) -> io::Result<Self> {
        let held = HeldOutput { file, bytes_in_file: 0, overflow: Vec::new(), tail: [].into() };
        // The real terminal adds the carriage returns.
        settings.output_modes.remove(OutputModes::OPOST);
        let (master, slave) = open_pair(&settings)?;
        let [output, error] = [io::stdout().as_fd(), io::stderr().as_fd()]
            .map(|stream| stream.is_terminal().then(|| stream.try_clone_to_owned()).transpose());
        let (slave, held) = (Arc::new(slave), Mutex::new(Some(held)));
        let terminal = Self { master, slave, real, held, output: output?, error: error? };
        terminal.copy_the_size();
        if terminal.output.is_some() {
            dup2_stdout(&terminal.slave)?;
        }
        if terminal.error.is_some() {
            dup2_stderr(&terminal.slave)?;
        }
        Ok(terminal)
    }

    /// What the program should read, if it would have read the real terminal.
    pub fn input(&self) -> Option<Arc<OwnedFd>> {
        io::stdin().is_terminal().then(|| self.slave.clone())
    }

    /// Waits at most that long for output, and takes it. Says whether there was some.
    pub fn relay_output(&self, timeout: Duration) -> bool {
        self.copy_the_size();
        if poll(&mut [PollFd::new(&self.master, PollFlags::IN)], timeout.try_into().ok().as_ref()) != Ok(1) {
            return false;
        }
        let mut chunk = [0; CHUNK_BYTES];
        let Ok(bytes @ 1..) = (&self.master).read(&mut chunk) else { return false };
        match self.held().as_mut() {
            Some(held) => held.add(&chunk[..bytes]),
            None => _ = { self.real }.write_all(&chunk[..bytes]),
        }
        true
    }

    /// Passes on the keys that are waiting. Those that do not fit are dropped, as by any terminal.
    pub fn relay_keys(&self) {
        let mut keys = [0; 1024];
        // Standard input's own buffer would keep some of them back.
        let bytes = rustix::io::read(io::stdin(), &mut keys).unwrap_or(0);
        _ = (&self.master).write_all(&keys[..bytes]);
    }

    pub fn latest_output(&self) -> Vec<u8> {
        self.held().as_ref().map(|held| held.tail.iter().copied().collect()).unwrap_or_default()
    }

    /// Writes out what was held back, and holds nothing back from now on.
    pub fn release(&self) -> io::Result<()> {
        let (mut guard, mut real) = (self.held(), self.real);
        let Some(mut held) = guard.take() else { return Ok(()) };
        held.file.rewind()?;
        io::copy(&mut held.file.take(held.bytes_in_file), &mut real)?;
        real.write_all(&held.overflow)
    }

    fn held(&self) -> MutexGuard<'_, Option<HeldOutput>> {
        self.held.lock().expect("nothing panics while it is locked")
    }

    fn copy_the_size(&self) {
        if let Ok(size) = tcgetwinsize(self.real) {
            _ = tcsetwinsize(&self.master, size);
        }
    }
}

impl Drop for ProgramTerminal {
    fn drop(&mut self) {
        if let Some(output) = &self.output {
            _ = dup2_stdout(output);
        }
        if let Some(error) = &self.error {
            _ = dup2_stderr(error);
        }
        _ = self.release();
        _ = (0..LAST_CHUNKS).all(|_| self.relay_output(Duration::ZERO));
    }
}

impl HeldOutput {
    fn add(&mut self, chunk: &[u8]) {
        if self.overflow.is_empty() && self.file.write_all(chunk).is_ok() {
            self.bytes_in_file += chunk.len() as u64;
        } else {
            self.overflow.extend(chunk);
        }
        self.tail.extend(chunk);
        self.tail.drain(..self.tail.len().saturating_sub(TAIL_BYTES));
    }
}

/// The master never blocks, and the program inherits neither end by accident.
fn open_pair(settings: &Termios) -> io::Result<(File, OwnedFd)> {
    let (mut master, mut slave) = (0, 0);
    // SAFETY: it fills in two new descriptors, which nothing else owns.
    let (master, slave) = unsafe {
        if libc::openpty(&mut master, &mut slave, std::ptr::null_mut(), std::ptr::null(), std::ptr::null()) != 0 {
            return Err(io::Error::last_os_error());
        }
        (File::from_raw_fd(master), OwnedFd::from_raw_fd(slave))
    };
    tcsetattr(&slave, OptionalActions::Now, settings)?;
    fcntl_setfl(&master, OFlags::NONBLOCK)?;
    fcntl_setfd(&master, FdFlags::CLOEXEC)?;
    fcntl_setfd(&slave, FdFlags::CLOEXEC)?;
    Ok((master, slave))
}
