//! Takes over the console for a full-screen view, and gives it back.

use std::io;
use std::time::Duration;

use ratatui::crossterm::{cursor, event, execute, terminal};

/// Keys arrive one by one and unechoed while it exists, Ctrl-C among them.
pub struct Console;

impl Console {
    pub fn take_over() -> io::Result<Self> {
        let report_panic = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            give_back();
            report_panic(panic);
        }));
        terminal::enable_raw_mode()?;
        let console = Self;
        execute!(io::stdout(), terminal::EnterAlternateScreen, cursor::Hide)?;
        Ok(console)
    }

    pub fn screen(&self) -> io::Stdout {
        io::stdout()
    }

    /// Waits at most that long for a key.
    pub fn wait_for_a_key(&self, timeout: Duration) -> io::Result<bool> {
        event::poll(timeout)
    }
}

impl Drop for Console {
    fn drop(&mut self) {
        give_back();
    }
}

fn give_back() {
    _ = execute!(io::stdout(), cursor::Show, terminal::LeaveAlternateScreen);
    _ = terminal::disable_raw_mode();
}
