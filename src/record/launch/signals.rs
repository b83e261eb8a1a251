//! Catches the signals that are meant for the command, so that gmonr can pass them on, report and clean up.

use std::ffi::{c_int, c_void};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, LazyLock, Mutex};
use std::time::Duration;

use libc::{SIGALRM, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
use rustix::process::{Pid, Signal, kill_process};
use signal_hook::iterator::SignalsInfo;
use signal_hook::iterator::exfiltrator::WithRawSiginfo;

/// These also end the recording.
pub const STOPPING: [c_int; 4] = [SIGINT, SIGTERM, SIGHUP, SIGQUIT];
/// The others may be a batch system's warning that the job's time is nearly over.
pub const RELAYED: [c_int; 7] = [SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGALRM];
/// Time for a sender that signals every process of a job in turn, as Slurm and systemd do.
const SETTLING_TIME: Duration = Duration::from_millis(10);

/// An ignored signal, as under nohup, stays ignored for the command too.
pub static CAUGHT: LazyLock<Vec<c_int>> = LazyLock::new(|| {
    let caught: Vec<_> = RELAYED.into_iter().filter(|&signal| handler_of(signal) == libc::SIG_DFL).collect();
    for &signal in &caught {
        _ = signal_hook::flag::register_conditional_default(signal, Arc::clone(&HAS_NO_CATCHERS));
    }
    caught
});
static HAS_NO_CATCHERS: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);
static CATCHERS: Mutex<isize> = Mutex::new(0);

pub struct Request {
    pub signal: c_int,
    /// The processes that sent it at about the same time.
    pub senders: Vec<u32>,
}

/// The signals are caught for as long as one of these exists. Each sees them all.
pub struct Requests(SignalsInfo<WithRawSiginfo>);

impl Request {
    pub fn is_to_stop(&self) -> bool {
        STOPPING.contains(&self.signal)
    }
}

impl Requests {
    pub fn catch() -> std::io::Result<Self> {
        let signals = SignalsInfo::new(CAUGHT.iter())?;
        add_catchers(1);
        Ok(Self(signals))
    }

    /// One for each signal that has come since the last call.
    pub fn take(&mut self) -> Vec<Request> {
        let mut arrivals: Vec<_> = self.0.pending().collect();
        if !arrivals.is_empty() {
            std::thread::sleep(SETTLING_TIME);
            arrivals.extend(self.0.pending());
        }
        let request_for = |signal| {
            let own = arrivals.iter().filter(|info| info.si_signo == signal);
            // SAFETY: the field is a plain number.
            Request { signal, senders: own.map(|info| unsafe { info.si_pid() }.cast_unsigned()).collect() }
        };
        RELAYED.into_iter().map(request_for).filter(|request| !request.senders.is_empty()).collect()
    }
}

impl Drop for Requests {
    fn drop(&mut self) {
        add_catchers(-1);
    }
}

fn add_catchers(change: isize) {
    let mut catchers = CATCHERS.lock().expect("nothing panics while it is locked");
    *catchers += change;
    HAS_NO_CATCHERS.store(*catchers == 0, Relaxed);
}

/// Makes a write beyond `ulimit -f` an error instead of gmonr's end. A handler, unlike `SIG_IGN`, does not outlast `exec`.
pub fn survive_the_file_size_limit() {
    if handler_of(libc::SIGXFSZ) == libc::SIG_DFL {
        _ = signal_hook::flag::register(libc::SIGXFSZ, Arc::default());
    }
}

/// The program's files are mapped, and a script may overwrite one at any moment. What it cuts off then reads as zeros,
/// instead of ending gmonr with the recording unsaved.
pub fn survive_truncated_files() {
    extern "C" fn fill_with_zeros(signal: c_int, info: &libc::siginfo_t, _: *mut c_void) {
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED;
        // SAFETY: the page is one that could not be read. Any other fault comes again, with its default effect.
        unsafe {
            let page = info.si_addr().map_addr(|address| address & !(rustix::param::page_size() - 1));
            if info.si_code != libc::BUS_ADRERR || libc::mmap(page, 1, libc::PROT_READ, flags, -1, 0) != page {
                libc::signal(signal, libc::SIG_DFL);
                libc::raise(signal);
            }
        }
    }
    // SAFETY: the handler is safe at any moment. signal-hook would also call Rust's own, which resets the signal.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        (action.sa_sigaction, action.sa_flags) =
            (fill_with_zeros as *const () as _, libc::SA_SIGINFO | libc::SA_RESTART);
        libc::sigaction(libc::SIGBUS, &action, std::ptr::null_mut());
    }
}

pub fn handler_of(signal: c_int) -> libc::sighandler_t {
    // SAFETY: it only fills in plain numbers.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action);
        action.sa_sigaction
    }
}

pub fn send(pid: u32, signal: c_int) {
    if let Some((pid, signal)) = Pid::from_raw(pid.cast_signed()).zip(Signal::from_named_raw(signal)) {
        _ = kill_process(pid, signal);
    }
}

pub fn shares_our_process_group(pid: u32) -> bool {
    // SAFETY: they touch no memory. Within a PID namespace the group can be 0, which rustix does not allow for.
    unsafe { libc::getpgid(pid.cast_signed()) == libc::getpgrp() }
}

pub fn name_of(signal: c_int) -> &'static str {
    match signal {
        libc::SIGINT => "Ctrl-C",
        libc::SIGHUP => "SIGHUP",
        libc::SIGQUIT => "SIGQUIT",
        _ => "SIGTERM",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_cut_off_a_mapped_file_reads_as_zeros() {
        survive_truncated_files();
        let mut file = tempfile::tempfile().unwrap();
        std::io::Write::write_all(&mut file, &[7; 1 << 17]).unwrap();
        // SAFETY: that the file shrinks is the point.
        let map = unsafe { memmap2::Mmap::map(&file) }.unwrap();
        file.set_len(1).unwrap();
        assert_eq!(std::hint::black_box([map[0], map[1 << 16]]), [7, 0]);
    }
}
