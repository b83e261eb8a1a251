//! `gmonr run --live`.
//!
//! The recorder keeps the main thread, so that nothing delays its polls. Beside it, one thread names the samples, one
//! shows them, and one takes the program's output.

use std::io::{self, IsTerminal};
use std::os::fd::OwnedFd;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::time::Duration;

use super::browse::{News, PATIENCE, Presentation, Screen, require_a_terminal, terminal_error};
use super::terminal::tell;
use crate::load::{Analysis, LiveModules, Request};
use crate::model::capture::Capture;
use crate::model::metric::Metrics;
use crate::record::live::{Pace, ProgramTerminal, Tap};
use crate::report::browser::{Browser, Reaction};
use crate::support::arena::Arena;
use crate::support::error::{Error, Result};
use crate::support::system::Console;
use crate::symbols::symbolize::{Coverage, Detail};

const FIRST_PAUSE: Duration = Duration::from_millis(300);
/// Each update leaves some names in the arena, so after this many the modules are opened afresh.
const UPDATES_OF_AN_ARENA: usize = 100;

pub struct LiveView<'l> {
    pub tap: Tap,
    pub presentation: Presentation<'l>,
    pub debug_file: Option<&'l Path>,
}

pub fn require_a_live_terminal() -> Result<()> {
    require_a_terminal(io::stdout().is_terminal() || io::stderr().is_terminal(), "--live", "gmonr run")
}

impl LiveView<'_> {
    /// Shows the view while `record` runs, or until the user closes it. `record` gets what the program should read in
    /// place of the terminal.
    pub fn show_during<T>(&self, record: impl FnOnce(Option<Arc<OwnedFd>>) -> T) -> Result<T> {
        let for_output = tempfile::tempfile().map_err(|error| {
            let cause = format!("--live cannot hold the program's output there: {error}");
            Error::in_file(&std::env::temp_dir(), cause, "set TMPDIR to a folder that you can write to")
        })?;
        let console = Console::take_over().map_err(terminal_error)?;
        let terminal =
            &ProgramTerminal::open(console.screen(), console.settings(), for_output).map_err(terminal_error)?;
        let (has_ended, (updates, latest), (is_open, closing)) =
            (&AtomicBool::new(false), mpsc::sync_channel(0), mpsc::channel::<()>());
        Ok(std::thread::scope(|scope| {
            scope.spawn(move || self.send_updates(&updates, &closing));
            scope.spawn(|| {
                while !has_ended.load(Relaxed) {
                    terminal.relay_output(PATIENCE);
                }
            });
            scope.spawn(move || {
                let shown = self.show(&console, terminal, latest, has_ended);
                drop(is_open);
                hand_over(console, terminal, shown, has_ended);
            });
            let recorded = record(terminal.input());
            has_ended.store(true, Relaxed);
            recorded
        }))
    }

    fn request(&self) -> Request<'static> {
        self.presentation.functions.request(Detail { coverage: Coverage::Sampled, ..Detail::LINES })
    }

    /// Nothing is ever sent to `closing`, and it is disconnected when the view closes.
    fn send_updates(&self, updates: &SyncSender<Analysis>, closing: &Receiver<()>) {
        let (mut pace, mut pause) = (Pace::default(), FIRST_PAUSE);
        loop {
            let arena = Arena::default();
            let mut modules = LiveModules::new(&arena, self.debug_file);
            for _ in 0..UPDATES_OF_AN_ARENA {
                if closing.recv_timeout(pause) != Err(RecvTimeoutError::Timeout) {
                    return;
                }
                let update;
                (update, pause) =
                    pace.time(|| Some(Analysis::so_far(&self.tap.ask(PATIENCE)?, &mut modules, self.request())));
                // This waits for as long as the view is paused.
                if let Some(analysis) = update {
                    _ = updates.send(analysis);
                }
            }
        }
    }

    fn show(
        &self,
        console: &Console,
        terminal: &ProgramTerminal,
        latest: Receiver<Analysis>,
        has_ended: &AtomicBool,
    ) -> Result<()> {
        let (mut screen, mut browser) = (Screen::new(console)?, Browser::of_a_running_program());
        let nothing = Capture { rate: 1, metrics: Metrics::of_recording(), ..Capture::default() };
        let mut analysis = Analysis::so_far(&nothing, &mut LiveModules::new(&Arena::default(), None), self.request());
        loop {
            let mut next = None;
            let reaction = screen.show_profile(&mut browser, &analysis, self.presentation, &mut |browser| {
                next = if browser.is_paused() { None } else { latest.try_recv().ok() };
                if next.is_some() || has_ended.load(Relaxed) {
                    return News::End;
                }
                if browser.show_output(terminal.latest_output()) { News::Redraw } else { News::Nothing }
            })?;
            let Some(next) = next.filter(|_| reaction != Reaction::Leave) else { return Ok(()) };
            // A program at the other end of a pipe, such as tee, may have written over the view.
            if !io::stdout().is_terminal() {
                screen.start_afresh()?;
            }
            browser.follow(&analysis, &next);
            analysis = next;
        }
    }
}

/// Gives the terminal to the program for the rest of the run. A view that failed does not end the recording.
fn hand_over(console: Console, terminal: &ProgramTerminal, shown: Result<()>, has_ended: &AtomicBool) {
    console.leave_screen();
    if let Err(error) = shown.and(terminal.release().map_err(terminal_error)) {
        tell(&error.to_string());
    }
    if !has_ended.load(Relaxed) {
        tell("the view is closed, and the recording goes on. Ctrl-C stops it.");
    }
    while terminal.input().is_some() && !has_ended.load(Relaxed) {
        match console.wait_for_a_key(PATIENCE) {
            Ok(true) => terminal.relay_keys(),
            Ok(false) => {}
            Err(_) => return,
        }
    }
}
