//! What a counted thread does whenever it is outside the cache.

mod exits;
mod process;
#[path = "../../sources/counts/protocol.rs"]
#[allow(dead_code, reason = "some of it is only for gmonr")]
mod protocol;
mod signals;
mod system_calls;
mod thread;

pub use exits::{on_child, on_exit, start};
pub use signals::on_signal;
