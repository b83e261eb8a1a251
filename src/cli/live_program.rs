//! The live view of a program, which gets a terminal of its own meanwhile. One more thread takes its output.

use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use super::browse::{PATIENCE, terminal_error};
use super::live::{LiveView, tell_of_closing};
use crate::record::live::ProgramTerminal;
use crate::support::error::{Error, Result};
use crate::support::system::Console;

impl LiveView<'_> {
    /// As [`Self::show_during`]. `record` gets what the program should read in place of the terminal.
    pub fn show_with_output<T>(&self, record: impl FnOnce(Option<Arc<OwnedFd>>) -> T) -> Result<T> {
        let for_output = tempfile::tempfile().map_err(|error| {
            let cause = format!("--live cannot hold the program's output there: {error}");
            Error::in_file(&std::env::temp_dir(), cause, "set TMPDIR to a folder that you can write to")
        })?;
        let console = Console::take_over().map_err(terminal_error)?;
        let terminal =
            &ProgramTerminal::open(console.screen(), console.settings(), for_output).map_err(terminal_error)?;
        let has_ended = &AtomicBool::new(false);
        Ok(std::thread::scope(|scope| {
            scope.spawn(|| {
                while !has_ended.load(Relaxed) {
                    terminal.relay_output(PATIENCE);
                }
            });
            scope.spawn(move || {
                let shown = self.show_until(has_ended, &console, &|| terminal.latest_output());
                hand_over(console, terminal, shown, has_ended);
            });
            let recorded = record(terminal.input());
            has_ended.store(true, Relaxed);
            recorded
        }))
    }
}

/// Gives the terminal to the program for the rest of the run.
fn hand_over(console: Console, terminal: &ProgramTerminal, shown: Result<()>, has_ended: &AtomicBool) {
    console.leave_screen();
    tell_of_closing(shown.and(terminal.release().map_err(terminal_error)), has_ended);
    while terminal.input().is_some() && !has_ended.load(Relaxed) {
        match console.wait_for_a_key(PATIENCE) {
            Ok(true) => terminal.relay_keys(),
            Ok(false) => {}
            Err(_) => return,
        }
    }
}
