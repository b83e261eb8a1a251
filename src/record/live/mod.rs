//! What the live view needs of a run: its samples so far, and a terminal for the program.

mod pace;
mod tap;
mod terminal;

pub use pace::Pace;
pub use tap::Tap;
pub use terminal::ProgramTerminal;
