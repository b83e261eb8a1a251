//! Turns Ctrl-C and its relatives into a flag, so that gmonr can finish what it is doing.

use std::ffi::c_int;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

#[cfg(unix)]
const SIGNALS: &[c_int] = &[libc::SIGINT, libc::SIGTERM, libc::SIGHUP, libc::SIGQUIT];
/// The last is `SIGBREAK`.
#[cfg(windows)]
const SIGNALS: &[c_int] = &[libc::SIGINT, libc::SIGTERM, 21];

static HAS_COME: AtomicBool = AtomicBool::new(false);

/// The signals are caught while it exists, except for those that were ignored, as under nohup.
pub struct StopRequests(Vec<(c_int, libc::sighandler_t)>);

impl StopRequests {
    pub fn catch() -> Self {
        let before: Vec<_> = SIGNALS.iter().map(|&signal| (signal, catch(signal))).collect();
        for &(signal, handler) in before.iter().filter(|&&(_, handler)| handler == libc::SIG_IGN) {
            set_handler(signal, handler);
        }
        Self(before)
    }

    pub fn has_come(&self) -> bool {
        HAS_COME.load(Relaxed)
    }
}

impl Drop for StopRequests {
    fn drop(&mut self) {
        for &(signal, handler) in &self.0 {
            set_handler(signal, handler);
        }
    }
}

fn catch(signal: c_int) -> libc::sighandler_t {
    extern "C" fn on_signal(signal: c_int) {
        // Windows has removed the handler by now.
        catch(signal);
        HAS_COME.store(true, Relaxed);
    }
    set_handler(signal, on_signal as *const () as libc::sighandler_t)
}

/// Gives the handler from before.
fn set_handler(signal: c_int, handler: libc::sighandler_t) -> libc::sighandler_t {
    // SAFETY: the handler is safe at any moment, or is the one that was there.
    unsafe { libc::signal(signal, handler) }
}
