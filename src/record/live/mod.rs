//! What the live view needs of a run: copies of its samples at a pace that spares the CPU, and a terminal for the
//! program.

#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
mod terminal;

use std::sync::mpsc::{self, Sender};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use crate::model::capture::Capture;
#[cfg(target_os = "linux")]
use crate::record::clocks::process_cpu_time;
#[cfg(target_os = "linux")]
pub use terminal::ProgramTerminal;

const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
/// Updates take one part in so many of a core, which leaves as much again for drawing them.
const BACKOFF: u32 = 50;

#[derive(Clone, Default)]
pub struct Tap {
    /// Where to send the next copy, if one is wanted.
    request: Arc<Mutex<Option<Sender<Capture>>>>,
}

impl Tap {
    /// The recorder calls this at every poll. The copy is made only if one is wanted.
    pub fn offer(&self, so_far: impl FnOnce() -> Capture) {
        let request = self.request.lock().expect("nothing panics while it is locked").take();
        if let Some(reply) = request {
            _ = reply.send(so_far());
        }
    }

    /// `None` if the recorder offers nothing in that time.
    pub fn ask(&self, timeout: Duration) -> Option<Capture> {
        let (reply, copy) = mpsc::channel();
        *self.request.lock().expect("nothing panics while it is locked") = Some(reply);
        let first = copy.recv_timeout(timeout).ok();
        // If the recorder has taken the request by now, its copy is on the way.
        self.request.lock().expect("nothing panics while it is locked").take();
        first.or_else(|| copy.recv().ok())
    }
}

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
        (result, SHORTEST_PAUSE.max(BACKOFF * std::mem::replace(&mut self.last_cost, cost).min(cost)))
    }
}

/// Wall time stands in for it.
#[cfg(not(target_os = "linux"))]
fn process_cpu_time() -> Duration {
    static START: std::sync::LazyLock<std::time::Instant> = std::sync::LazyLock::new(std::time::Instant::now);
    START.elapsed()
}
