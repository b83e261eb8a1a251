//! Polls threads from outside, to find where the blocked ones wait, and for whom. No signal or timer of the program is
//! involved.

mod blame;
mod locks;
mod off_cpu;
mod stretches;
mod task;
mod thread;
mod watcher;

pub use stretches::metrics;
pub use task::Task;
pub use thread::WatchedThread;
pub use watcher::Watcher;
