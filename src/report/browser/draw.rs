//! Draws the screen: the tabs, the heading, the rows, the status line and the keys that apply.

use itertools::Itertools;
use ratatui::buffer::Buffer;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::style::Style;
use textwrap::core::display_width;

use super::flame;
use super::scene::Scene;
use super::sheet::{Columns, Page, Row, clipped};
use super::state::{Browser, Prompt, Visit};
use crate::query::diff::NEW;
use crate::report::figures;
use crate::report::table::{Tone, wrapping};
use crate::support::text::{counted, printable};

/// perf's limits for red and green, in percent.
const HOT: f64 = 5.0;
const WARM: f64 = 0.5;
/// Each level of the call tree is indented by so many cells.
const TREE_INDENT: usize = 2;

const NO_SAMPLES_YET: &str = "No samples yet. If the program is blocked, m and `waiting` show where. Under the C \
                              library's runtime, samples come only when it ends.";

impl Browser {
    pub fn draw(&mut self, buffer: &mut Buffer, scene: &mut Scene) {
        self.prepare_sheet(scene);
        let (area, has_colour) = (buffer.area, scene.sides[0].style.colour);
        let heading = self.heading(scene, area);
        let parts = [Length(1), Length(heading.len() as u16), Fill(1), Length(2)];
        let [tabs, above, body, beneath] = Layout::vertical(parts).areas(area);
        self.draw_tabs(buffer, tabs, scene);
        for (line, area) in heading.iter().zip(above.rows()) {
            write(buffer, area, line, Style::new());
        }
        let search = self.search.clone();
        self.page_rows = usize::from(body.height.saturating_sub(1)).max(1);
        let visit = self.visit_mut();
        if let Page::Flame(_) = visit.page {
            let depths = visit.sheet.rows.iter().map(|frame| frame.depth + 1).max().unwrap_or(0);
            let top = scroll_into_view(visit, visit.row().map_or(0, |frame| frame.depth), depths, body.height.into());
            flame::draw(buffer, body, &visit.sheet, [visit.cursor, top], search.as_deref(), has_colour);
        } else {
            draw_rows(buffer, body, visit, search.as_deref(), has_colour);
        }
        let last_lines = [(self.status(scene), Style::new()), (self.hints(scene, area.width), Style::new().reversed())];
        for ((line, style), area) in last_lines.into_iter().zip(beneath.rows()) {
            write(buffer, area, &line, style);
        }
    }

    fn draw_tabs(&self, buffer: &mut Buffer, mut area: Rect, scene: &Scene) {
        let changes = scene.comparison.map(|_| ("0 Changes", Page::Changes));
        let tabs = [("1 Functions", Page::Ranking), ("2 Tree", Page::Tree), ("3 Flame", Page::Flame(None))];
        for (title, page) in changes.into_iter().chain(tabs) {
            let is_shown = std::mem::discriminant(&page) == std::mem::discriminant(&self.visit().page);
            let width = area.width.min(title.len() as u16 + 2);
            let style = if is_shown { Style::new().reversed().bold() } else { Style::new() };
            write(buffer, Rect { width, ..area }, &format!(" {title}"), style);
            (area.x, area.width) = (area.x + width, area.width - width);
        }
        let (metric, span) = (&scene.sides[0].times.total.metric.name, self.scope.span.in_words());
        let threads =
            clipped(&printable(self.scope.label.as_deref().unwrap_or("all threads")), 0, usize::from(area.width) / 2);
        let scope = format!("m {metric}  t {threads}  {} {span}", if self.live.is_some() { 'w' } else { 'r' });
        let padding = " ".repeat(usize::from(area.width).saturating_sub(display_width(&scope)).max(1));
        write(buffer, area, &(padding + &scope), Style::new());
    }

    /// It leaves most of the screen to the rows.
    fn heading(&self, scene: &Scene, screen: Rect) -> Vec<String> {
        let visit = self.visit();
        let state = match (&self.live, scene.comparison) {
            (Some(live), _) if live.is_paused => "Paused: ",
            (Some(_), _) => "Live: ",
            (_, Some(_)) if visit.side == NEW => "New side: ",
            (_, Some(_)) => "Old side: ",
            (None, None) => "",
        };
        let has_figures = visit.page != Page::Changes && !visit.page.is_overlay();
        let headline =
            has_figures.then(|| format!("{state}{}", figures::headline(&scene.sides[visit.side].times.total)));
        let is_empty = visit.sheet.rows.is_empty() && visit.sheet.heading.is_empty();
        let nothing = if self.live.is_some() { NO_SAMPLES_YET } else { "Nothing to list." };
        let sentences = headline.into_iter().chain(visit.sheet.heading.clone()).chain(is_empty.then(|| nothing.into()));
        let text = textwrap::fill(&sentences.map(|it| printable(&it).into_owned()).join("\n"), wrapping(screen.width));
        text.lines().take(usize::from(screen.height) / 3).map(Into::into).collect()
    }

    fn status(&self, scene: &Scene) -> String {
        let visit = self.visit();
        let full_name = |row: &Row| {
            let profile = scene.sides[row.side.unwrap_or(visit.side)].times.profile;
            let function = &profile.functions[row.function?];
            let name = function.name.full();
            Some(format!("{name}  {}", figures::location(profile, function, &name, function.place())))
        };
        let of_row = || visit.row().and_then(|row| row.detail.clone().or_else(|| full_name(row)));
        self.message.clone().or_else(of_row).unwrap_or_else(|| visit.sheet.legend.clone())
    }

    /// The keys that matter most here, as many as fit. A question takes their place.
    fn hints(&self, scene: &Scene, width: u16) -> String {
        match &self.prompt {
            Some((Prompt::Search, text)) => return format!("/{text}█"),
            Some((Prompt::Range, text)) => return format!("From and to in seconds, such as 0.5-2: {text}█"),
            None => {}
        }
        let (first, others): (&str, &[&str]) = match self.visit().page {
            Page::Changes => ("Enter source", &["a instructions", "c callers", "/ search"]),
            Page::Ranking => ("Enter source", &["a instructions", "c callers", "/ search", "o order"]),
            Page::Tree => ("Enter source", &["+ unfold", "a instructions", "c callers", "/ search"]),
            Page::Flame(_) => ("Enter zoom", &["arrows move", "s source", "c callers", "/ search"]),
            Page::Neighbours(_) => ("Enter follow", &["s source", "a instructions", "/ search"]),
            Page::Source(_) => ("Enter instructions", &["Tab next hottest", "c callers", "H hottest", "/ search"]),
            Page::Instructions { .. } => ("Enter follow", &["H hottest", "Tab next hottest", "s source", "c callers"]),
            Page::Metrics | Page::Threads => ("Enter choose", &["/ search"]),
            Page::Keys | Page::Notes | Page::Output => ("↑↓ scroll", &["/ search"]),
        };
        let notes = (!scene.notes.is_empty() && self.visits.len() == 1)
            .then(|| format!("i {}", counted(scene.notes.len(), "note")));
        let situational = [
            (self.visits.len() > 1).then_some("Esc back"),
            notes.as_deref(),
            (scene.comparison.is_some() && self.visit().page != Page::Changes).then_some("x other side"),
            self.live.as_ref().filter(|live| !live.latest_output.is_empty()).map(|_| "p output"),
            self.live.as_ref().map(|_| "z pause"),
        ];
        let last = if self.live.is_some() { "? keys  q close view" } else { "? keys  q quit" };
        let mut hints = String::new();
        for hint in [first].into_iter().chain(situational.into_iter().flatten()).chain(others.iter().copied()) {
            if display_width(&hints) + display_width(hint) + 2 + last.len() <= usize::from(width) {
                hints += &format!("{hint}  ");
            }
        }
        hints + last
    }
}

fn draw_rows(buffer: &mut Buffer, area: Rect, visit: &mut Visit, search: Option<&str>, has_colour: bool) {
    let has_titles = visit.sheet.columns.iter().any(|(title, ..)| !title.is_empty());
    let height = usize::from(area.height).saturating_sub(has_titles.into());
    let top = scroll_into_view(visit, visit.cursor, visit.sheet.rows.len(), height);
    let (sheet, mut lines) = (&visit.sheet, area.rows());
    let columns = Columns::fit(sheet, area.width.into());
    if has_titles && let Some(line) = lines.next() {
        write(buffer, line, &columns.titles(), Style::new().bold());
    }
    // A deep branch is scrolled sideways until its name can be read.
    let marks = visit
        .row()
        .filter(|row| row.depth > 0)
        .map_or(0, |row| row.cells[sheet.main_column()].chars().take_while(|mark| "│├└ ".contains(*mark)).count());
    let shift = visit.shift + marks.saturating_sub(columns.main_width() / 3).next_multiple_of(TREE_INDENT);
    for ((index, row), line) in sheet.rows.iter().enumerate().skip(top).zip(lines) {
        let mut style = if index == visit.cursor { Style::new().reversed() } else { style_of(row, has_colour) };
        if search.is_some_and(|wanted| sheet.matches(row, wanted)) {
            style = style.underlined();
        }
        write(buffer, line, &columns.line(&row.cells, shift), style);
    }
}

/// The first of `count` lines to show, so that `wanted` is among the `height` that fit.
fn scroll_into_view(visit: &mut Visit, wanted: usize, count: usize, height: usize) -> usize {
    let top = visit.top.unwrap_or(wanted.saturating_sub(height / 2));
    *visit.top.insert(top.max((wanted + 1).saturating_sub(height)).min(wanted).min(count.saturating_sub(height)))
}

fn style_of(row: &Row, has_colour: bool) -> Style {
    let style = match row.tone {
        Some(Tone::Faint) => return Style::new().dim(),
        _ if row.heat >= HOT => Style::new().red().bold(),
        _ if row.heat >= WARM => Style::new().green(),
        Some(Tone::Bad) => Style::new().red(),
        Some(Tone::Good) => Style::new().green(),
        _ => Style::new(),
    };
    Style { fg: style.fg.filter(|_| has_colour), ..style }
}

/// Fills one line. Control characters are spelled out, whoever wrote the text.
fn write(buffer: &mut Buffer, line: Rect, text: &str, style: Style) {
    if !line.is_empty() {
        buffer.set_style(line, style);
        let text = clipped(printable(text).trim_end(), 0, line.width.into());
        buffer.set_stringn(line.x, line.y, text, line.width.into(), style);
    }
}
