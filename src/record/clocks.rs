//! The clocks that the standard library lacks.

use std::time::Duration;

/// Of the calling thread.
pub fn own_cpu_time() -> Duration {
    // SAFETY: it only fills in plain numbers.
    let time = unsafe {
        let mut time: libc::timespec = std::mem::zeroed();
        libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut time);
        time
    };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}
