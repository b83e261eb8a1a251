//! Catches the signals that ask gmonr to stop, so that it can pass them on, report and clean up.
//!
//! Handlers belong to the whole process. Any number of runs can follow the requests, each with its own [`Requests`].

use std::ffi::{c_int, c_void};
use std::sync::Mutex;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicUsize};

pub const STOPPING: [c_int; 4] = [libc::SIGINT, libc::SIGTERM, libc::SIGHUP, libc::SIGQUIT];
/// These are the program's business, as when a batch system warns it of the end of its time.
pub const RELAYED: [c_int; 3] = [libc::SIGUSR1, libc::SIGUSR2, libc::SIGALRM];

static RELAYED_COUNTS: [AtomicUsize; RELAYED.len()] = [const { AtomicUsize::new(0) }; RELAYED.len()];
static COUNT: AtomicUsize = AtomicUsize::new(0);
static LAST: AtomicI32 = AtomicI32::new(0);
static IS_FROM_TERMINAL: AtomicBool = AtomicBool::new(false);
static CATCHERS: Mutex<usize> = Mutex::new(0);

#[derive(Clone, Copy)]
pub struct Request {
    pub signal: c_int,
    /// Then gmonr's whole process group has had it.
    pub is_from_terminal: bool,
}

/// The signals are caught for as long as one of these exists.
pub struct Requests {
    seen: usize,
    relayed: [usize; RELAYED.len()],
}

impl Requests {
    pub fn catch() -> Self {
        let mut catchers = CATCHERS.lock().expect("nothing panics while it is locked");
        *catchers += 1;
        // A signal that is ignored, as under nohup, stays so for the command too.
        for signal in STOPPING.into_iter().chain(RELAYED).filter(|&signal| handler_of(signal) == libc::SIG_DFL) {
            set_handler(signal, on_signal);
        }
        Self { seen: 0, relayed: [0; RELAYED.len()] }
    }

    /// Those that have come since the last call.
    pub fn take_relayed(&mut self) -> impl Iterator<Item = c_int> {
        let counts = RELAYED_COUNTS.each_ref().map(|count| count.load(Relaxed));
        let before = std::mem::replace(&mut self.relayed, counts);
        (0..RELAYED.len()).filter(move |&index| counts[index] != before[index]).map(|index| RELAYED[index])
    }

    /// The latest request, if there was one since the last call.
    pub fn take_new(&mut self) -> Option<Request> {
        let count = COUNT.load(Acquire);
        let is_new = std::mem::replace(&mut self.seen, count) != count;
        is_new.then(|| Request { signal: LAST.load(Relaxed), is_from_terminal: IS_FROM_TERMINAL.load(Relaxed) })
    }
}

impl Drop for Requests {
    fn drop(&mut self) {
        let mut catchers = CATCHERS.lock().expect("nothing panics while it is locked");
        *catchers -= 1;
        if *catchers == 0 {
            // SAFETY: that was the disposition before.
            caught().for_each(|signal| _ = unsafe { libc::signal(signal, libc::SIG_DFL) });
        }
    }
}

/// Makes a write beyond `ulimit -f` an error instead of gmonr's end. A handler, unlike `SIG_IGN`, does not outlast `exec`.
pub fn survive_the_file_size_limit() {
    extern "C" fn carry_on(_: c_int) {}
    if handler_of(libc::SIGXFSZ) == libc::SIG_DFL {
        // SAFETY: the handler does nothing.
        unsafe { libc::signal(libc::SIGXFSZ, carry_on as *const () as libc::sighandler_t) };
    }
}

/// The program's files are mapped, and a script may overwrite one at any moment. What it cuts off then reads as zeros,
/// instead of ending gmonr with the recording unsaved.
pub fn survive_truncated_files() {
    extern "C" fn fill_with_zeros(signal: c_int, info: &libc::siginfo_t, _: *mut c_void) {
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED;
        // SAFETY: the page is one that could not be read. Any other fault comes again, with its default effect.
        unsafe {
            let page = info.si_addr().map_addr(|address| address & !(libc::getauxval(libc::AT_PAGESZ) as usize - 1));
            if info.si_code != libc::BUS_ADRERR || libc::mmap(page, 1, libc::PROT_READ, flags, -1, 0) != page {
                libc::signal(signal, libc::SIG_DFL);
                libc::raise(signal);
            }
        }
    }
    set_handler(libc::SIGBUS, fill_with_zeros);
}

fn set_handler(signal: c_int, handler: extern "C" fn(c_int, &libc::siginfo_t, *mut c_void)) {
    // SAFETY: each handler here is safe at any moment.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        (action.sa_sigaction, action.sa_flags) = (handler as *const () as _, libc::SA_SIGINFO | libc::SA_RESTART);
        libc::sigaction(signal, &action, std::ptr::null_mut());
    }
}

extern "C" fn on_signal(signal: c_int, info: &libc::siginfo_t, _: *mut c_void) {
    if let Some(index) = RELAYED.iter().position(|&relayed| relayed == signal) {
        RELAYED_COUNTS[index].fetch_add(1, Relaxed);
        return;
    }
    LAST.store(signal, Relaxed);
    IS_FROM_TERMINAL.store(info.si_code == libc::SI_KERNEL && signal != libc::SIGHUP, Relaxed);
    COUNT.fetch_add(1, Release);
}

pub fn handler_of(signal: c_int) -> libc::sighandler_t {
    // SAFETY: it only fills in plain numbers.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action);
        action.sa_sigaction
    }
}

pub fn caught() -> impl Iterator<Item = c_int> {
    STOPPING
        .into_iter()
        .chain(RELAYED)
        .filter(|&signal| handler_of(signal) == on_signal as *const () as libc::sighandler_t)
}

pub fn send(pid: u32, signal: c_int) {
    // SAFETY: it touches no memory.
    unsafe { libc::kill(pid.cast_signed(), signal) };
}

pub fn shares_our_process_group(pid: u32) -> bool {
    // SAFETY: they touch no memory.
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
