//! The clocks that the standard library lacks.

use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

/// Of the calling thread.
pub fn own_cpu_time() -> Duration {
    read(ClockId::ThreadCPUTime)
}

/// Of all gmonr's threads.
pub fn process_cpu_time() -> Duration {
    read(ClockId::ProcessCPUTime)
}

/// Unlike an `Instant`, it can be compared with what another process has read.
pub fn monotonic_nanoseconds() -> u64 {
    read(ClockId::Monotonic).as_nanos() as u64
}

fn read(clock: ClockId) -> Duration {
    clock_gettime(clock).try_into().unwrap_or_default()
}
