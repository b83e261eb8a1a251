//! A small process between gmonr and the command, which adopts whatever the command leaves running.
//!
//! So gmonr learns when the last daemon has ended and how much CPU time all of them took, for each command apart.

use std::io::{self, PipeReader, Read};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitStatus};
use std::time::Duration;

/// What the subreaper writes to its pipe: a process, its status, and its user and system time in microseconds.
/// The first comes from the command itself and only names it, because the subreaper may be killed before it runs.
type Message = [i64; 4];

pub struct Subreaper {
    child: Child,
    messages: PipeReader,
    pub command: u32,
}

pub enum Event {
    Nothing,
    /// The times include the children that it waited for.
    Ended {
        pid: u32,
        status: ExitStatus,
        user_seconds: f64,
        system_seconds: f64,
    },
    AllEnded,
}

impl Subreaper {
    pub fn start(mut command: Command) -> io::Result<Self> {
        let (messages, writer) = io::pipe()?;
        let pipe = writer.as_raw_fd();
        // SAFETY: `split` calls only functions that are safe between fork and exec.
        let child = unsafe { command.pre_exec(move || split(pipe)) }.spawn()?;
        drop(writer);
        let mut subreaper = Self { child, messages, command: 0 };
        subreaper.command = subreaper.read()?[0] as u32;
        Ok(subreaper)
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    fn read(&mut self) -> io::Result<Message> {
        let mut bytes = [[0; 8]; 4];
        self.messages.read_exact(bytes.as_flattened_mut())?;
        Ok(bytes.map(i64::from_ne_bytes))
    }

    pub fn next_event(&mut self, patience: Duration) -> Event {
        if !super::input::becomes_ready(self.messages.as_raw_fd(), libc::POLLIN, patience) {
            return Event::Nothing;
        }
        let Ok([pid, status, user, system]) = self.read() else {
            // To the command, the subreaper is its parent. Whoever killed it meant gmonr.
            if self.child.wait().is_ok_and(|status| status.signal() == Some(libc::SIGKILL)) {
                super::signals::send(std::process::id(), libc::SIGKILL);
            }
            return Event::AllEnded;
        };
        let [user_seconds, system_seconds] = [user, system].map(|microseconds| microseconds as f64 / 1e6);
        Event::Ended { pid: pid as u32, status: ExitStatus::from_raw(status as i32), user_seconds, system_seconds }
    }
}

/// Processes that it still keeps run on.
impl Drop for Subreaper {
    fn drop(&mut self) {
        _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

fn tell(pipe: RawFd, message: Message) {
    // SAFETY: it only reads the message.
    unsafe { libc::write(pipe, message.as_ptr().cast(), size_of::<Message>()) };
}

/// Forks once more. The child returns, to become the command, and the parent stays as the subreaper.
fn split(pipe: RawFd) -> io::Result<()> {
    // SAFETY: the sets are plain numbers, and this process has one thread.
    unsafe {
        let (mut all, mut before) = std::mem::zeroed();
        libc::sigfillset(&mut all);
        libc::sigprocmask(libc::SIG_SETMASK, &all, &mut before);
        let on_child = libc::signal(libc::SIGCHLD, libc::SIG_DFL);
        libc::prctl(libc::PR_SET_CHILD_SUBREAPER, 1);
        match libc::fork() {
            -1 => Err(io::Error::last_os_error()),
            0 => {
                tell(pipe, [libc::getpid().into(), 0, 0, 0]);
                libc::signal(libc::SIGCHLD, on_child);
                for signal in super::signals::caught() {
                    libc::signal(signal, libc::SIG_DFL);
                }
                libc::sigprocmask(libc::SIG_SETMASK, &before, std::ptr::null_mut());
                Ok(())
            }
            command => keep(command, pipe, &all),
        }
    }
}

/// # Safety
/// It closes every other descriptor, and `signals` must all be blocked.
unsafe fn keep(command: libc::pid_t, pipe: RawFd, signals: &libc::sigset_t) -> ! {
    // SAFETY: the caller's promise. The calls only read and fill in plain numbers.
    unsafe {
        let gmonr = libc::getppid();
        libc::dup2(pipe, 0);
        if libc::syscall(libc::SYS_close_range, 1, u32::MAX, 0) != 0 {
            (1..1024).for_each(|descriptor| _ = libc::close(descriptor));
        }
        loop {
            let (mut status, mut usage, mut signal): (_, libc::rusage, libc::siginfo_t) = std::mem::zeroed();
            match libc::wait4(-1, &mut status, libc::WNOHANG | libc::__WALL, &mut usage) {
                -1 => libc::_exit(0),
                0 => {
                    let number = libc::sigwaitinfo(signals, &mut signal);
                    if super::signals::STOPPING.contains(&number) && signal.si_pid() == command {
                        libc::kill(gmonr, number);
                    }
                }
                pid => {
                    let microseconds = |time: libc::timeval| (time.tv_sec as f64 * 1e6 + time.tv_usec as f64) as i64;
                    tell(0, [pid.into(), status.into(), microseconds(usage.ru_utime), microseconds(usage.ru_stime)]);
                }
            }
        }
    }
}
