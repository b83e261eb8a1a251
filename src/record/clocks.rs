//! The clocks that the standard library lacks.

use std::time::Duration;

/// Of the calling thread.
pub fn own_cpu_time() -> Duration {
    read(libc::CLOCK_THREAD_CPUTIME_ID)
}

/// Of all gmonr's threads.
pub fn process_cpu_time() -> Duration {
    read(libc::CLOCK_PROCESS_CPUTIME_ID)
}

/// Unlike an `Instant`, it can be compared with what another process has read.
pub fn monotonic_nanoseconds() -> u64 {
    read(libc::CLOCK_MONOTONIC).as_nanos() as u64
}

fn read(clock: libc::clockid_t) -> Duration {
    // SAFETY: it only fills in plain numbers.
    let time = unsafe {
        let mut time: libc::timespec = std::mem::zeroed();
        libc::clock_gettime(clock, &mut time);
        time
    };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}
