//! Runs a command on a pseudo-terminal, and reads its screen as a user would see it.

use std::fs::File;
use std::io::{Read, Write};
use std::num::NonZero;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus};
use std::time::{Duration, Instant};

/// Only a test that fails waits this long.
const PATIENCE: Duration = Duration::from_secs(120);
const POLL_MILLISECONDS: i32 = 20;

pub struct Terminal {
    master: File,
    child: Child,
    parser: vt100::Parser,
    /// All that the command has written.
    pub transcript: Vec<u8>,
}

impl Terminal {
    /// It is 80 by 24, and the command's controlling terminal.
    pub fn start(mut command: Command) -> Self {
        let master = File::options().read(true).write(true).custom_flags(libc::O_NOCTTY).open("/dev/ptmx").unwrap();
        // SAFETY: the calls touch no memory, and the last one gives a new descriptor.
        let slave = unsafe {
            assert_eq!(libc::unlockpt(master.as_raw_fd()), 0);
            let flags = libc::O_RDWR | libc::O_NOCTTY | libc::O_CLOEXEC;
            OwnedFd::from_raw_fd(libc::ioctl(master.as_raw_fd(), libc::TIOCGPTPEER, flags))
        };
        set_size(&master, 80, 24);
        command.stdin(slave.try_clone().unwrap()).stdout(slave.try_clone().unwrap()).stderr(slave);
        // SAFETY: both calls are safe between `fork` and `exec`.
        unsafe {
            command.pre_exec(|| {
                libc::setsid();
                libc::ioctl(libc::STDIN_FILENO, libc::TIOCSCTTY, 0);
                Ok(())
            })
        };
        let child = command.env("TERM", "xterm-256color").spawn().unwrap();
        Self { master, child, parser: vt100::Parser::new(cells(24), cells(80), 0), transcript: Vec::new() }
    }

    pub fn pid(&self) -> i32 {
        self.child.id().cast_signed()
    }

    pub fn screen(&self) -> &vt100::Screen {
        self.parser.screen()
    }

    pub fn lines(&self) -> Vec<String> {
        self.screen().rows(0, self.screen().size().1.get()).map(|line| line.trim_end().into()).collect()
    }

    /// The row in reverse video between the tabs and the last two lines.
    pub fn line_at_cursor(&self) -> String {
        let is_reversed = |&row: &u16| self.screen().cell(row, 0).unwrap().inverse();
        (1..self.screen().size().0.get() - 2)
            .find(is_reversed)
            .map(|row| self.lines().remove(row.into()))
            .unwrap_or_default()
    }

    pub fn press(&mut self, keys: &str) -> &mut Self {
        self.master.write_all(keys.as_bytes()).unwrap();
        self
    }

    pub fn resize(&mut self, columns: u16, rows: u16) -> &mut Self {
        self.parser.screen_mut().set_size(cells(rows), cells(columns));
        set_size(&self.master, columns, rows);
        self
    }

    /// Whether keys are echoed and read by lines, as a shell expects.
    pub fn is_cooked(&self) -> bool {
        // SAFETY: it only fills in plain numbers.
        let mut settings: libc::termios = unsafe { std::mem::zeroed() };
        assert_eq!(unsafe { libc::tcgetattr(self.master.as_raw_fd(), &mut settings) }, 0);
        settings.c_lflag & (libc::ICANON | libc::ECHO) == libc::ICANON | libc::ECHO
    }

    #[track_caller]
    pub fn wait_until(&mut self, holds: impl Fn(&Self) -> bool) -> &mut Self {
        let start = Instant::now();
        while !holds(self) {
            let is_open = self.read();
            assert!(is_open && start.elapsed() < PATIENCE, "the screen stays at:\n{}", self.lines().join("\n"));
        }
        self
    }

    #[track_caller]
    pub fn wait_for(&mut self, phrases: &[&str]) -> &mut Self {
        self.wait_until(|terminal| {
            let text = terminal.lines().join("\n");
            phrases.iter().all(|phrase| text.contains(phrase))
        })
    }

    #[track_caller]
    pub fn wait_for_cursor_at(&mut self, phrase: &str) -> &mut Self {
        self.wait_until(|terminal| terminal.line_at_cursor().contains(phrase))
    }

    /// Waits for the command to end, which must leave the terminal as it found it.
    #[track_caller]
    pub fn finish(&mut self) -> ExitStatus {
        let start = Instant::now();
        while self.read() {
            assert!(start.elapsed() < PATIENCE, "it does not end:\n{}", self.lines().join("\n"));
        }
        assert!(self.is_cooked() && !self.screen().alternate_screen() && !self.screen().hide_cursor());
        self.child.wait().unwrap()
    }

    /// Closes the terminal, as when a connection drops, and waits for the command to end.
    pub fn hang_up(&mut self) -> ExitStatus {
        self.master = File::open("/dev/null").unwrap();
        let start = Instant::now();
        while self.child.try_wait().unwrap().is_none() {
            assert!(start.elapsed() < PATIENCE, "it does not end");
            std::thread::sleep(Duration::from_millis(20));
        }
        self.child.wait().unwrap()
    }

    /// Says whether the command still has the terminal open.
    fn read(&mut self) -> bool {
        let mut request = libc::pollfd { fd: self.master.as_raw_fd(), events: libc::POLLIN, revents: 0 };
        // SAFETY: it only fills in `revents`.
        if unsafe { libc::poll(&mut request, 1, POLL_MILLISECONDS) } <= 0 {
            return true;
        }
        let mut chunk = [0; 1 << 16];
        let Ok(bytes @ 1..) = self.master.read(&mut chunk) else { return false };
        self.parser.process(&chunk[..bytes]);
        self.transcript.extend(&chunk[..bytes]);
        true
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        if let Ok(None) = self.child.try_wait() {
            // SAFETY: the child has not been waited for, so the group that it leads is still its own.
            unsafe { libc::killpg(self.pid(), libc::SIGKILL) };
            _ = self.child.wait();
        }
    }
}

fn cells(count: u16) -> NonZero<u16> {
    count.try_into().unwrap()
}

fn set_size(master: &File, ws_col: u16, ws_row: u16) {
    let size = libc::winsize { ws_row, ws_col, ws_xpixel: 0, ws_ypixel: 0 };
    // SAFETY: it only reads `size`.
    assert_eq!(unsafe { libc::ioctl(master.as_raw_fd(), libc::TIOCSWINSZ, &size) }, 0);
}
