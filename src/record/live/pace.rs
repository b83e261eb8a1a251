//! Keeps the live view's updates from taking the CPU that the program needs.

use std::time::Duration;

#[cfg(target_os = "linux")]
use crate::record::clocks::process_cpu_time;

const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
/// Updates take one part in so many of a core, which leaves as much again for drawing them.
const RESTRAINT: u32 = 50;

#[derive(Default)]
pub struct Pace {
    last_cost: Duration,
}

impl Pace {
    /// Also gives the pause that is due after it. An update that opens a library costs more than the next one will,
    /// so the cheaper of the last two counts.
    pub fn time<T>(&mut self, update: impl FnOnce() -> T) -> (T, Duration) {
        let start = process_cpu_time();
        let result = update();
        let cost = process_cpu_time() - start;
        (result, SHORTEST_PAUSE.max(RESTRAINT * std::mem::replace(&mut self.last_cost, cost).min(cost)))
    }
}

/// Wall time stands in for it.
#[cfg(not(target_os = "linux"))]
fn process_cpu_time() -> Duration {
    static START: std::sync::LazyLock<std::time::Instant> = std::sync::LazyLock::new(std::time::Instant::now);
    START.elapsed()
}
