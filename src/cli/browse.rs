//! Shows the browser on the terminal, for `top --interactive`, `diff --interactive` and `run --live`.

use std::fs::File;
use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::PathBuf;
use std::time::Duration;

use ratatui::backend::CrosstermBackend;
use ratatui::crossterm::event::{self, Event, KeyCode, KeyEventKind, KeyModifiers};

use super::options::FunctionOptions;
use crate::formats::cache;
use crate::load::Analysis;
use crate::model::note::Note;
use crate::query::{Times, View};
use crate::report::browser::{Browser, Reaction, Reader, Scene};
use crate::report::diff::DiffReport;
use crate::report::table::TableStyle;
use crate::support::arena::Arena;
use crate::support::error::{Error, Result};
use crate::support::system::Console;

/// How long a change of size, new samples or the end of the program can go unnoticed.
pub const PATIENCE: Duration = Duration::from_millis(100);
const SCREENFUL_BYTES: usize = 64 << 10;

type Canvas = ratatui::Terminal<CrosstermBackend<BufWriter<IgnoringErrors>>>;

/// ratatui reports a failure to write with `eprintln!`, which panics once the terminal has closed. The wait for keys
/// notices that anyway.
struct IgnoringErrors(Box<dyn Write>);

impl Write for IgnoringErrors {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        _ = self.0.write_all(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        _ = self.0.flush();
        Ok(())
    }
}

/// Works out a comparison of two views, and lends it to the browser.
pub type Comparer<'c> = &'c dyn Fn([View; 2], &mut dyn FnMut(&DiffReport) -> Result<Reaction>) -> Result<Reaction>;

/// How the profiles are shown, whatever part of them is in view.
#[derive(Clone, Copy)]
pub struct Presentation<'p> {
    pub style: TableStyle,
    pub functions: &'p FunctionOptions,
    pub source_folders: &'p [PathBuf],
    pub notes: &'p [Note],
}

/// What has happened besides keys.
pub enum News {
    Nothing,
    Redraw,
    /// The scene is out of date, or the view must close.
    End,
}

pub struct Screen<'c> {
    console: &'c Console,
    terminal: Canvas,
}

/// Says so before any work is done. `plain` is the command that needs none.
pub fn require_a_terminal(has_one: bool, option: &str, plain: &str) -> Result<()> {
    let cause = match std::env::var_os("TERM") {
        _ if !has_one => format!("{option} needs a terminal, and the output goes to a file or a pipe"),
        Some(kind) if kind == "dumb" => format!("{option} needs a terminal that can move its cursor, and TERM is dumb"),
        _ => return Ok(()),
    };
    Err(Error::usage(cause, format!("leave it out: `{plain}` prints the same figures as a table")))
}

pub fn require_an_interactive_terminal(plain: &str) -> Result<()> {
    require_a_terminal(io::stdout().is_terminal(), "--interactive", plain)
}

pub fn terminal_error(error: io::Error) -> Error {
    Error::new(format!("cannot use the terminal: {error}"), "run it in an interactive shell, or over `ssh -t`")
}

pub fn browse_profile(mut browser: Browser, analysis: &Analysis, presentation: Presentation) -> Result<()> {
    let _holds = hold_in_cache([analysis]);
    let console = Console::take_over().map_err(terminal_error)?;
    Screen::new(&console)?.show_profile(&mut browser, analysis, presentation, &mut |_| News::Nothing).map(drop)
}

pub fn browse_comparison(
    mut browser: Browser,
    analyses: &[Analysis; 2],
    presentation: Presentation,
    compare: Comparer,
) -> Result<()> {
    let _holds = hold_in_cache(analyses);
    let console = Console::take_over().map_err(terminal_error)?;
    let (mut screen, arena) = (Screen::new(&console)?, Arena::default());
    let finders = analyses.each_ref().map(|analysis| analysis.sources(presentation.source_folders));
    let folds_system = presentation.functions.fold_system;
    let mut readers = [0, 1].map(|side| Reader::new(&analyses[side], &finders[side], &arena, folds_system));
    loop {
        let [old, new] =
            analyses.each_ref().map(|it| Ok::<_, Error>(View::new(&it.profile, &browser.scope.focus_on(it)?)));
        let reaction = compare([old?, new?], &mut |report| {
            let mut scene = Scene::of_comparison(&mut readers, report, presentation.notes);
            screen.show(&mut browser, &mut scene, &mut |_| News::Nothing)
        })?;
        if reaction == Reaction::Leave {
            return Ok(());
        }
    }
}

/// The browser reads machine code only when it is asked for, and new runs may fill the cache meanwhile.
fn hold_in_cache<'a>(analyses: impl IntoIterator<Item = &'a Analysis>) -> Vec<File> {
    analyses.into_iter().flat_map(|it| &it.saved).filter_map(|saved| cache::hold(&saved.folder)).collect()
}

impl<'c> Screen<'c> {
    pub fn new(console: &'c Console) -> Result<Self> {
        // crossterm listens for a change of size only from its first poll on.
        event::poll(Duration::ZERO).map_err(terminal_error)?;
        Ok(Self { console, terminal: blank_terminal(console).map_err(terminal_error)? })
    }

    /// Until the user leaves, or until `news` ends it, which gives `Reaction::Stay`.
    pub fn show_profile(
        &mut self,
        browser: &mut Browser,
        analysis: &Analysis,
        presentation: Presentation,
        news: &mut dyn FnMut(&mut Browser) -> News,
    ) -> Result<Reaction> {
        let (arena, finder) = (Arena::default(), analysis.sources(presentation.source_folders));
        let mut reader = Reader::new(analysis, &finder, &arena, presentation.functions.fold_system);
        loop {
            let times = Times::of(View::new(&analysis.profile, &browser.scope.focus_on(analysis)?));
            let mut scene = Scene::of_profile(&mut reader, &times, presentation.style, presentation.notes);
            match self.show(browser, &mut scene, news)? {
                Reaction::Rescope => {}
                reaction => return Ok(reaction),
            }
        }
    }

    fn show(
        &mut self,
        browser: &mut Browser,
        scene: &mut Scene,
        news: &mut dyn FnMut(&mut Browser) -> News,
    ) -> Result<Reaction> {
        browser.forget_sheets();
        let mut has_changed = true;
        loop {
            if std::mem::take(&mut has_changed) {
                self.terminal.draw(|frame| browser.draw(frame.buffer_mut(), scene)).map_err(terminal_error)?;
            }
            match self.next_event().map_err(terminal_error)? {
                Some(Event::Key(key)) if key.kind != KeyEventKind::Release => {
                    match (key.modifiers, key.code) {
                        (KeyModifiers::CONTROL, KeyCode::Char('c')) => return Ok(Reaction::Leave),
                        (KeyModifiers::CONTROL, KeyCode::Char('l')) => self.start_afresh()?,
                        _ => {}
                    }
                    match browser.press(key, scene) {
                        Reaction::Stay => has_changed = true,
                        reaction => return Ok(reaction),
                    }
                }
                Some(Event::Resize(..)) => {
                    self.start_afresh()?;
                    has_changed = true;
                }
                _ => {}
            }
            match news(browser) {
                News::Nothing => {}
                News::Redraw => has_changed = true,
                News::End => return Ok(Reaction::Stay),
            }
        }
    }

    fn next_event(&self) -> io::Result<Option<Event>> {
        // This only checks that the terminal is still there, since crossterm may hold keys that it has read already.
        self.console.wait_for_a_key(Duration::ZERO)?;
        event::poll(PATIENCE)?.then(event::read).transpose()
    }

    pub fn start_afresh(&mut self) -> Result<()> {
        *self = Self::new(self.console)?;
        Ok(())
    }
}

/// ratatui's own way to clear the screen asks the terminal where the cursor is, and waits for the answer.
fn blank_terminal(console: &Console) -> io::Result<Canvas> {
    let screen = IgnoringErrors(Box::new(console.screen()));
    let mut backend = CrosstermBackend::new(BufWriter::with_capacity(SCREENFUL_BYTES, screen));
    ratatui::backend::Backend::clear(&mut backend)?;
    ratatui::Terminal::new(backend)
}
