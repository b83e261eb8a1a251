//! What the live view needs of a run: its samples so far, and a terminal for the program.

mod pace;
mod tap;
#[cfg(target_os = "linux")]
mod terminal;

pub use pace::Pace;
pub use tap::Tap;
#[cfg(target_os = "linux")]
pub use terminal::ProgramTerminal;
