//! A small process between gmonr and the command, which adopts whatever the command leaves running.
//!
//! So gmonr learns when the last daemon has ended and what all of them used, for each command apart. The times are taken
//! here and in the command's own process, so gmonr's start-up and polling are no part of them.

use std::io::{self, PipeReader, Read};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use rustix::event::PollFlags;
use rustix::process::{getpid, set_child_subreaper};

use super::executable;
use super::input::becomes_ready;
use super::signals::{self, Request};
use super::usage::{IoBytes, Scheduling, Usage};
use crate::record::clocks::monotonic_nanoseconds;

/// Two arrivals of a signal within this time count as one.
const SAME_SIGNAL_NANOSECONDS: u64 = 1_000_000_000;

/// What is known of a process at its start or at its end.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Message {
    pub pid: u32,
    /// As `wait` gives it.
    pub status: i32,
    pub at_nanoseconds: u64,
    pub usage: Usage,
}

pub struct Subreaper {
    child: Child,
    messages: PipeReader,
    /// From just before its `exec`. The command sends this itself, because it may kill the subreaper at once.
    pub command: Message,
    /// The last signal that the command sent to its whole process group, and when.
    sent_by_command: Option<(i32, u64)>,
}

pub enum Event {
    Nothing,
    Ended(Box<Message>),
    AllEnded,
}

impl Subreaper {
    pub fn start(mut command: Command) -> io::Result<Self> {
        let (mut messages, writer) = io::pipe()?;
        let pipe = writer.as_raw_fd();
        // SAFETY: `fork_command` calls only functions that are safe between fork and exec.
        unsafe { command.pre_exec(move || fork_command(pipe)) };
        executable::keep_binaries_from_the_shell(&mut command)?;
        let child = command.spawn()?;
        drop(writer);
        Ok(Self { child, command: receive(&mut messages)?, messages, sent_by_command: None })
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// Passes a signal on to the command, unless that has had it too. The subreaper knows, as it is in the same group.
    pub fn relay(&mut self, request: &Request) {
        let now = monotonic_nanoseconds();
        if request.senders.contains(&self.command.pid) {
            self.sent_by_command = Some((request.signal, now));
        }
        let is_the_same = |(signal, then)| signal == request.signal && now - then < SAME_SIGNAL_NANOSECONDS;
        if !self.sent_by_command.is_some_and(is_the_same) && matches!(self.child.try_wait(), Ok(None)) {
            signals::send(self.pid(), request.signal);
        }
    }

    pub fn next_event(&mut self, timeout: Duration) -> Event {
        if !becomes_ready(&self.messages, PollFlags::IN, timeout) {
            return Event::Nothing;
        }
        if let Ok(message) = receive(&mut self.messages) {
            return Event::Ended(message.into());
        }
        // To the command, the subreaper is its parent. So a SIGKILL for it was meant for gmonr.
        if self.child.wait().is_ok_and(|status| status.signal() == Some(libc::SIGKILL)) {
            signals::send(std::process::id(), libc::SIGKILL);
        }
        Event::AllEnded
    }
}

/// The processes that it has adopted run on.
impl Drop for Subreaper {
    fn drop(&mut self) {
        _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

fn send(pipe: RawFd, message: &Message) {
    // SAFETY: it only reads the message.
    unsafe { libc::write(pipe, std::ptr::from_ref(message).cast(), size_of::<Message>()) };
}

fn receive(pipe: &mut PipeReader) -> io::Result<Message> {
    let mut bytes = [0; size_of::<Message>()];
    pipe.read_exact(&mut bytes)?;
    // SAFETY: a message holds only numbers, so any bytes are one.
    Ok(unsafe { bytes.as_ptr().cast::<Message>().read_unaligned() })
}

/// Forks once more. The child returns, to become the command, and the parent stays as the subreaper.
fn fork_command(pipe: RawFd) -> io::Result<()> {
    // SAFETY: the sets are plain numbers, and this process has one thread.
    unsafe {
        let (mut all, mut before) = std::mem::zeroed();
        libc::sigfillset(&mut all);
        libc::sigprocmask(libc::SIG_SETMASK, &all, &mut before);
        let on_child = libc::signal(libc::SIGCHLD, libc::SIG_DFL);
        _ = set_child_subreaper(Some(getpid()));
        let scheduling = Scheduling::own();
        match libc::fork() {
            -1 => Err(io::Error::last_os_error()),
            0 => {
                libc::signal(libc::SIGCHLD, on_child);
                for &signal in signals::CAUGHT.iter() {
                    libc::signal(signal, libc::SIG_DFL);
                }
                let (pid, usage) = (std::process::id(), Usage::own(size_of::<Message>()));
                send(pipe, &Message { pid, status: 0, at_nanoseconds: monotonic_nanoseconds(), usage });
                restore_what_was_inherited();
                libc::sigprocmask(libc::SIG_SETMASK, &before, std::ptr::null_mut());
                Ok(())
            }
            command => reap_all(command, pipe, &all, scheduling),
        }
    }
}

/// Reaps processes and relays signals until no process is left. `before_sleep` was read before the command started.
///
/// # Safety
/// It closes every other descriptor, and the `blocked` signals must be all.
unsafe fn reap_all(command: libc::pid_t, pipe: RawFd, blocked: &libc::sigset_t, mut before_sleep: Scheduling) -> ! {
    // SAFETY: the caller's promise. The calls only read and fill in plain numbers.
    unsafe {
        let (gmonr, mut is_running) = (libc::getppid(), true);
        // When each relayed signal last came to all of gmonr's process group, as a terminal or a batch system sends it.
        let mut sent_to_all = [None; signals::RELAYED.len()];
        // So `pkill gmonr` does not look like a signal to the whole group.
        _ = rustix::thread::set_name(c"subreaper");
        libc::dup2(pipe, 0);
        if libc::syscall(libc::SYS_close_range, 1, u32::MAX, 0) != 0 {
            for descriptor in 1..1024 {
                libc::close(descriptor);
            }
        }
        loop {
            let (now, scheduling) = (monotonic_nanoseconds(), Scheduling::own());
            let mut info: libc::siginfo_t = std::mem::zeroed();
            let only_look = libc::WEXITED | libc::WNOHANG | libc::WNOWAIT | libc::__WALL;
            if libc::waitid(libc::P_ALL, 0, &mut info, only_look) != 0 {
                libc::_exit(0);
            }
            if info.si_pid() != 0 {
                // On a busy machine, this process had to wait for a core before it could see the end.
                let delay = scheduling.ready_nanoseconds.saturating_sub(before_sleep.ready_nanoseconds);
                send(0, &reap(info.si_pid(), now - delay));
                is_running &= info.si_pid() != command;
                continue;
            }
            before_sleep = scheduling;
            let signal = libc::sigwaitinfo(blocked, &mut info);
            if signals::STOPPING.contains(&signal) && info.si_pid() == command {
                libc::kill(gmonr, signal);
            }
            let relayed = signals::RELAYED.iter().position(|&relayed| relayed == signal);
            if let Some(index) = relayed.filter(|_| info.si_pid() != command) {
                let now = monotonic_nanoseconds();
                if info.si_pid() != gmonr {
                    sent_to_all[index] = signals::shares_our_process_group(command.cast_unsigned()).then_some(now);
                } else if is_running
                    && sent_to_all[index].take().is_none_or(|then| now - then > SAME_SIGNAL_NANOSECONDS)
                {
                    libc::kill(command, signal);
                }
            }
        }
    }
}

fn reap(pid: libc::pid_t, at_nanoseconds: u64) -> Message {
    let mut usage = Usage { scheduling: Scheduling::of(pid), ..Usage::zero() };
    let (mut status, io) = (0, IoBytes::own());
    // SAFETY: it only fills in numbers.
    unsafe { libc::wait4(pid, &mut status, libc::__WALL, &mut usage.resources) };
    usage.io = IoBytes::own().since(io);
    Message { pid: pid.cast_unsigned(), status, at_nanoseconds, usage }
}

static IGNORES_BROKEN_PIPES: AtomicBool = AtomicBool::new(false);
static IS_CLOSED: [AtomicBool; 3] = [const { AtomicBool::new(false) }; 3];

#[used]
#[unsafe(link_section = ".init_array")]
static BEFORE_MAIN: extern "C" fn() = save_what_was_inherited;

extern "C" fn save_what_was_inherited() {
    IGNORES_BROKEN_PIPES.store(signals::handler_of(libc::SIGPIPE) == libc::SIG_IGN, Relaxed);
    for (stream, is_closed) in (0..).zip(&IS_CLOSED) {
        // SAFETY: it touches no memory.
        is_closed.store(unsafe { libc::fcntl(stream, libc::F_GETFD) } == -1, Relaxed);
    }
}

/// Rust's start-up ignores `SIGPIPE` and opens closed standard streams. This undoes both for the command.
///
/// # Safety
/// This must be a child that is about to call `exec`.
unsafe fn restore_what_was_inherited() {
    // SAFETY: the caller's promise.
    unsafe {
        if IGNORES_BROKEN_PIPES.load(Relaxed) {
            libc::signal(libc::SIGPIPE, libc::SIG_IGN);
        }
        for (stream, _) in (0..).zip(&IS_CLOSED).filter(|(_, is_closed)| is_closed.load(Relaxed)) {
            libc::close(stream);
        }
    }
}
