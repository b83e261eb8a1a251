//! `gmonr top`.

use std::path::PathBuf;

use clap::{ArgGroup, Args};
use regex_lite::Regex;

use super::browse::{Presentation, browse_profile, require_an_interactive_terminal};
use super::options::{Format, SelectionOptions, TableOptions};
use super::terminal::Terminal;
use crate::load::notes::Note;
use crate::load::{Analysis, Request};
use crate::query::{self, Bins, By, Curve, Direction, Order, Ranking, Spread, Timeline, Times, Unit};
use crate::report::browser::{Browser, Page, Scope};
use crate::report::neighbours::NeighbourReport;
use crate::report::spread::SpreadReport;
use crate::report::timeline::TimelineReport;
use crate::report::top::Top;
use crate::report::tree::Tree;
use crate::report::write_json;
use crate::support::error::{Error, Result};
use crate::symbols::symbolize::Detail;

const BRANCHES_IN_A_TABLE: usize = 50;
const LEAST_PERCENT_IN_A_TABLE: f64 = 1.0;
const MATCHES_IN_A_TABLE: usize = 5;

#[derive(Args)]
#[command(group = ArgGroup::new("view").conflicts_with_all(["by", "sort"]))]
pub struct Arguments {
    /// What one row is
    #[arg(long, value_enum, default_value = "function")]
    by: By,
    /// What to rank by
    #[arg(long, value_enum, default_value = "self")]
    sort: Order,
    /// Keep the rows whose readable name matches, or in a tree the paths through them
    #[arg(long, value_name = "REGEX", conflicts_with_all = ["callers", "callees"])]
    filter: Option<Regex>,
    /// Show the call tree from its roots, without its cold branches
    #[arg(long, group = "view")]
    tree: bool,
    /// Show the run's phases in order, and a strip of time for each thread
    #[arg(long, group = "view", conflicts_with = "filter")]
    timeline: bool,
    /// Show who spends the time of the functions whose readable name matches
    #[arg(long, value_name = "REGEX", group = "view")]
    callers: Option<Regex>,
    /// Show what the functions whose readable name matches spend their time on
    #[arg(long, value_name = "REGEX", group = "view")]
    callees: Option<Regex>,
    /// Add each function's or module's least, mean and most time over the threads or the processes
    #[arg(long, value_enum, value_name = "OVER", conflicts_with = "view")]
    spread: Option<Unit>,
    /// Browse the functions, their callers, source and instructions, the tree and a flame graph in the terminal
    #[arg(long, conflicts_with_all = ["by", "filter", "timeline", "callers", "callees", "spread", "format", "limit"])]
    interactive: bool,
    /// With --interactive: look for moved sources in these folders, with : between them
    #[arg(short = 'I', long, value_name = "DIRS", requires = "interactive", hide_short_help = true)]
    directory_path: Vec<PathBuf>,
    #[command(flatten)]
    table: TableOptions,
    #[command(flatten)]
    input: SelectionOptions,
}

impl Arguments {
    pub fn run(self, terminal: &mut Terminal) -> Result<()> {
        if self.interactive {
            return self.browse();
        }
        if !self.by.has_callers() && self.sort != Order::Own {
            return Err(Error::usage(
                "only functions and symbols can be sorted by anything but self time",
                "leave out --sort, or use --by function",
            ));
        }
        if self.spread.is_some() && !matches!(self.by, By::Function | By::Module) {
            return Err(Error::usage("--spread goes with rows of functions or modules", "leave out --by, or --spread"));
        }
        let spread = self.by.unit().or(self.spread).or((self.by == By::Module).then_some(Unit::Process));
        let callers = self.callers.as_ref().map(|pattern| (pattern, Direction::Callers));
        let neighbours = callers.or(self.callees.as_ref().map(|pattern| (pattern, Direction::Callees)));
        let detail = if self.by.needs_lines() || neighbours.is_some() { Detail::LINES } else { Detail::FUNCTIONS };
        let analysis = self.input.open(Request {
            offers_all_metrics: self.timeline,
            asked_about: neighbours.map(|(pattern, _)| pattern),
            ..self.table.functions.request(detail)
        })?;
        let spread = spread.map(|unit| Spread::of(&analysis, unit)).transpose()?;
        let times = Times::of(analysis.view());
        let notes = match (neighbours, self.by.unit().and(spread.as_ref())) {
            (Some((pattern, direction)), _) => {
                self.write_neighbours(terminal, &analysis, &times, pattern, direction)?
            }
            (_, Some(spread)) => self.write_spread(terminal, &analysis, &times, spread)?,
            _ if self.timeline => self.write_timeline(terminal, &analysis, &times)?,
            _ if self.tree => self.write_tree(terminal, &analysis, &times)?,
            _ => self.write_ranking(terminal, &analysis, &times, spread.as_ref())?,
        };
        terminal.write_notes(&notes)
    }

    fn browse(&self) -> Result<()> {
        require_an_interactive_terminal("gmonr top")?;
        let (functions, source_folders) = (&self.table.functions, &self.directory_path);
        let analysis = self.input.open(Request { offers_all_metrics: true, ..functions.request(Detail::LINES) })?;
        let page = if self.tree { Page::Tree } else { Page::Ranking };
        let mut browser = Browser::new(page, Scope::of(self.input.focus.selection()));
        browser.order = self.sort;
        let notes = &self.table.notes.with_causes(&analysis, []);
        browse_profile(browser, &analysis, Presentation { style: self.table.style(), functions, source_folders, notes })
    }

    fn write_ranking(
        &self,
        terminal: &mut Terminal,
        analysis: &Analysis,
        times: &Times,
        spread: Option<&Spread>,
    ) -> Result<Vec<Note>> {
        let ranking = Ranking { by: self.by, order: self.sort, filter: self.filter.as_ref() };
        let top = Top::new(times, &ranking).with_spread(spread);
        let (out, limit) = (&mut terminal.out, self.table.limit(TableOptions::ROWS));
        let guesses =
            (self.sort == Order::Inclusive).then(|| query::notes::guessed_figures(times, top.inclusive_times(limit)));
        let notes = self.table.notes.with_causes(analysis, guesses.flatten());
        match self.table.format {
            Format::Table | Format::Markdown => top.write_table(out, &self.table.style(), limit)?,
            Format::Json => write_json(out, top.document(limit), &notes)?,
            Format::Csv => top.write_csv(out, limit)?,
        }
        Ok(notes)
    }

    fn write_spread(
        &self,
        terminal: &mut Terminal,
        analysis: &Analysis,
        times: &Times,
        spread: &Spread,
    ) -> Result<Vec<Note>> {
        let report = SpreadReport::new(times, spread, self.filter.as_ref());
        let (out, limit) = (&mut terminal.out, self.table.limit(TableOptions::ROWS));
        let mut notes = self.table.notes.with_causes(analysis, []);
        // The table says that.
        notes.retain(|note| note.code != "uneven-ranks");
        match self.table.format {
            Format::Table | Format::Markdown => report.write_table(out, &self.table.style(), limit)?,
            Format::Json => write_json(out, report.document(limit), &notes)?,
            Format::Csv => report.write_csv(out, limit)?,
        }
        Ok(notes)
    }

    fn write_timeline(&self, terminal: &mut Terminal, analysis: &Analysis, chosen: &Times) -> Result<Vec<Note>> {
        analysis.require_a_clock()?;
        let (times, style) = (&Times::of(chosen.view.in_wall_time()), self.table.style());
        let period = chosen.total.period.clone().unwrap_or(0.0..analysis.profile.duration());
        let bins = Bins::new(period.clone(), TimelineReport::bins_for(&style));
        let mut curves = Curve::of_levels(&times.view, &bins);
        if !chosen.view.metric.is_time() && curves.iter().all(|curve| curve.metric != chosen.view.metric) {
            curves.push(Curve::of_samples(chosen, &bins));
        }
        let (timeline, tracks) = (Timeline::new(times, period), query::tracks(times, &bins));
        let report = TimelineReport { times, timeline, tracks, curves };
        let (out, limit) = (&mut terminal.out, self.table.limit(TableOptions::ROWS));
        let notes = self.table.notes.with_causes(analysis, []);
        match self.table.format {
            Format::Table | Format::Markdown => report.write_tables(out, &style, limit)?,
            Format::Json => write_json(out, report.document(limit), &notes)?,
            Format::Csv => report.write_csv(out)?,
        }
        Ok(notes)
    }

    fn write_tree(&self, terminal: &mut Terminal, analysis: &Analysis, times: &Times) -> Result<Vec<Note>> {
        let least = if self.table.is_a_screenful() && self.filter.is_none() { LEAST_PERCENT_IN_A_TABLE } else { 0.0 };
        let tree = Tree::new(times, self.filter.as_ref(), least, self.table.limit(BRANCHES_IN_A_TABLE));
        let notes =
            self.table.notes.with_causes(analysis, query::notes::guessed_figures(times, tree.inclusive_times()));
        let out = &mut terminal.out;
        match self.table.format {
            Format::Table | Format::Markdown => tree.write_table(out, &self.table.style())?,
            Format::Json => write_json(out, tree.document(), &notes)?,
            Format::Csv => tree.write_csv(out)?,
        }
        Ok(notes)
    }

    fn write_neighbours(
        &self,
        terminal: &mut Terminal,
        analysis: &Analysis,
        times: &Times,
        pattern: &Regex,
        direction: Direction,
    ) -> Result<Vec<Note>> {
        let limits = [MATCHES_IN_A_TABLE, TableOptions::ROWS].map(|in_a_table| self.table.limit(in_a_table));
        let report = NeighbourReport::new(times, pattern, direction, limits);
        let notes =
            self.table.notes.with_causes(analysis, query::notes::guessed_figures(times, report.inclusive_times()));
        let out = &mut terminal.out;
        match self.table.format {
            Format::Table | Format::Markdown => report.write_tables(out, &self.table.style())?,
            Format::Json => write_json(out, report.document(), &notes)?,
            Format::Csv => report.write_csv(out)?,
        }
        Ok(notes)
    }
}
