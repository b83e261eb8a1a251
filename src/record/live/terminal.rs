//! Gives the program a pseudo-terminal of its own while the live view has the real one.
//!
//! The program behaves as on any terminal. What it writes is held back until the view closes, then written out in
//! full, and from then on passed through.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, IsTerminal, Read, Seek, Write};
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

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
    /// gmonr's standard streams that lead to the pseudo-terminal, each with a copy of what it was.
    redirected: Vec<(RawFd, OwnedFd)>,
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
    pub fn open(real: &'static File, mut settings: libc::termios, file: File) -> io::Result<Self> {
        let held = HeldOutput { file, bytes_in_file: 0, overflow: Vec::new(), tail: [].into() };
        // The real terminal adds the carriage returns.
        settings.c_oflag &= !libc::OPOST;
        let (master, slave) = open_pair(&settings)?;
        let mut terminal =
            Self { master, slave: slave.into(), real, held: Mutex::new(Some(held)), redirected: Vec::new() };
        terminal.copy_the_size();
        for stream in [io::stdout().as_fd(), io::stderr().as_fd()].into_iter().filter(|it| it.is_terminal()) {
            terminal.redirected.push((stream.as_raw_fd(), stream.try_clone_to_owned()?));
            // SAFETY: both descriptors are open.
            unsafe { libc::dup2(terminal.slave.as_raw_fd(), stream.as_raw_fd()) };
        }
        Ok(terminal)
    }

    /// What the program should read, if it would have read the real terminal.
    pub fn input(&self) -> Option<Arc<OwnedFd>> {
        io::stdin().is_terminal().then(|| self.slave.clone())
    }

    /// Waits at most that long for output, and takes it. Says whether there was some.
    pub fn relay_output(&self, patience: Duration) -> bool {
        self.copy_the_size();
        let mut request = libc::pollfd { fd: self.master.as_raw_fd(), events: libc::POLLIN, revents: 0 };
        // SAFETY: it only fills in `revents`.
        if unsafe { libc::poll(&mut request, 1, patience.as_millis() as i32) } <= 0 {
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
        // SAFETY: it writes within `keys`. Standard input's own buffer would keep some of them back.
        let bytes = unsafe { libc::read(libc::STDIN_FILENO, keys.as_mut_ptr().cast(), keys.len()) };
        _ = (&self.master).write_all(&keys[..bytes.max(0) as usize]);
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
        // SAFETY: the first call fills in plain numbers, and the second reads them.
        unsafe {
            let mut size: libc::winsize = std::mem::zeroed();
            if libc::ioctl(self.real.as_raw_fd(), libc::TIOCGWINSZ, &mut size) == 0 {
                libc::ioctl(self.master.as_raw_fd(), libc::TIOCSWINSZ, &size);
            }
        }
    }
}

impl Drop for ProgramTerminal {
    fn drop(&mut self) {
        for (stream, original) in &self.redirected {
            // SAFETY: both descriptors are open.
            unsafe { libc::dup2(original.as_raw_fd(), *stream) };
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
fn open_pair(settings: &libc::termios) -> io::Result<(File, OwnedFd)> {
    let (mut master, mut slave) = (0, 0);
    // SAFETY: it fills in two new descriptors, which nothing else owns.
    unsafe {
        if libc::openpty(&mut master, &mut slave, std::ptr::null_mut(), settings, std::ptr::null()) != 0 {
            return Err(io::Error::last_os_error());
        }
        libc::fcntl(master, libc::F_SETFL, libc::O_NONBLOCK);
        for end in [master, slave] {
            libc::fcntl(end, libc::F_SETFD, libc::FD_CLOEXEC);
        }
        Ok((File::from_raw_fd(master), OwnedFd::from_raw_fd(slave)))
    }
}
