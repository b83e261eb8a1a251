//! Rust's start-up ignores `SIGPIPE` and opens closed standard streams. This undoes both for the command.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use super::signals::handler_of;

static IGNORES_BROKEN_PIPES: AtomicBool = AtomicBool::new(false);
static IS_CLOSED: [AtomicBool; 3] = [const { AtomicBool::new(false) }; 3];

#[used]
#[unsafe(link_section = ".init_array")]
static BEFORE_MAIN: extern "C" fn() = save;

extern "C" fn save() {
    IGNORES_BROKEN_PIPES.store(handler_of(libc::SIGPIPE) == libc::SIG_IGN, Relaxed);
    for (stream, is_closed) in (0..).zip(&IS_CLOSED) {
        // SAFETY: it touches no memory.
        is_closed.store(unsafe { libc::fcntl(stream, libc::F_GETFD) } == -1, Relaxed);
    }
}

/// # Safety
/// This must be a child that is about to call `exec`.
pub unsafe fn restore() {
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
