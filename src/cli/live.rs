//! `gmonr run --live`.
//!
//! The recorder keeps the main thread, so that nothing delays its polls. Beside it, one thread names the samples, and
//! one shows them.

use std::io::{self, IsTerminal};
use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::time::Duration;

use super::browse::{News, PATIENCE, Presentation, Screen, require_a_terminal, terminal_error};
use super::options::TableOptions;
use super::terminal::{Stream, tell};
use crate::load::{Analysis, LiveModules, Request};
use crate::model::capture::Capture;
use crate::model::metric::Metrics;
use crate::record::live::{Pace, Tap};
use crate::report::browser::{Browser, Reaction};
use crate::support::arena::Arena;
use crate::support::error::Result;
use crate::support::system::Console;
use crate::symbols::symbolize::{Coverage, Detail};

const FIRST_PAUSE: Duration = Duration::from_millis(300);
/// Each update leaves some names in the arena, so after this many the modules are opened afresh.
const UPDATES_OF_AN_ARENA: usize = 100;

pub struct LiveView<'l> {
    tap: Tap,
    presentation: Presentation<'l>,
    debug_file: Option<&'l Path>,
}

pub fn require_a_live_terminal() -> Result<()> {
    require_a_terminal(io::stdout().is_terminal() || io::stderr().is_terminal(), "--live", "gmonr run")
}

impl<'l> LiveView<'l> {
    pub fn new(tap: Tap, table: &'l TableOptions, debug_file: Option<&'l Path>) -> Self {
        let style = table.style_for(if io::stdout().is_terminal() { Stream::Output } else { Stream::Error });
        let presentation = Presentation { style, functions: &table.functions, source_folders: &[], notes: &[] };
        Self { tap, presentation, debug_file }
    }

    /// Shows the view while `record` runs, or until the user closes it.
    pub fn show_during<T>(&self, record: impl FnOnce() -> T) -> Result<T> {
        let (console, has_ended) = (Console::take_over().map_err(terminal_error)?, &AtomicBool::new(false));
        Ok(std::thread::scope(|scope| {
            scope.spawn(move || {
                let shown = self.show_until(has_ended, &console, &Vec::new);
                drop(console);
                tell_of_closing(shown, has_ended);
            });
            let recorded = record();
            has_ended.store(true, Relaxed);
            recorded
        }))
    }

    /// `output` gives the latest of what the program wrote.
    pub fn show_until(&self, has_ended: &AtomicBool, console: &Console, output: &dyn Fn() -> Vec<u8>) -> Result<()> {
        let ((updates, latest), (is_open, closing)) = (mpsc::sync_channel(0), mpsc::channel::<()>());
        std::thread::scope(|scope| {
            scope.spawn(move || self.send_updates(&updates, &closing));
            let shown = self.show(console, output, latest, has_ended);
            drop(is_open);
            shown
        })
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
        output: &dyn Fn() -> Vec<u8>,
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
                if browser.show_output(output()) { News::Redraw } else { News::Nothing }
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

/// A view that failed does not end the recording.
pub fn tell_of_closing(shown: Result<()>, has_ended: &AtomicBool) {
    if let Err(error) = shown {
        tell(&error.to_string());
    }
    if !has_ended.load(Relaxed) {
        tell("the view is closed, and the recording goes on. Ctrl-C stops it.");
    }
}
