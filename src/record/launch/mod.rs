//! Runs a command, collects what each of its processes measured, and saves that with the program's files.

mod attach;
mod collect;
mod executable;
mod inbox;
mod input;
mod measurements;
mod pairs;
mod process_tree;
mod profiles;
mod remarks;
mod session;
mod signals;
mod subreaper;
mod usage;
mod watch;

pub use attach::Attachment;
pub use input::StandardInput;
pub use pairs::{PairKind, Pairs};
pub use process_tree::{Member, list_of};
pub use session::{Plan, Session};
