//! Samples firmware through the GDB server of a debug probe or an emulator. It needs nothing of Linux.

mod code_check;
mod connection;
mod sampler;
mod session;
mod target;

pub use session::{RemotePlan, RemoteSession};
