//! Where the user is, and the way back.

use rustc_hash::FxHashSet;

use super::scene::Scene;
use super::scope::{Scope, TimeSpan};
use super::sheet::{Page, Row, RowKey, Sheet};
use super::{code, lists, menus};
use crate::load::Analysis;
use crate::model::profile::{Function, FunctionId};
use crate::query::Order;
use crate::query::diff::NEW;

/// Naming every function would delay the first screen, so a list has only so many until more are needed.
const FIRST_ROWS: usize = 150;

#[derive(Default)]
pub struct Browser {
    pub scope: Scope,
    /// If the program still runs.
    pub(super) live: Option<LiveState>,
    pub order: Order,
    /// The first one is never left, and the last one is shown.
    pub(super) visits: Vec<Visit>,
    pub(super) toggled_branches: FxHashSet<RowKey>,
    pub(super) prompt: Option<(Prompt, String)>,
    pub(super) search: Option<String>,
    /// It stays in the status line until the next key.
    pub(super) message: Option<String>,
    /// How many rows the screen had room for.
    pub(super) page_rows: usize,
}

#[derive(Default)]
pub(super) struct LiveState {
    pub is_paused: bool,
    pub latest_output: Vec<u8>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Prompt {
    Search,
    Range,
}

#[derive(Default)]
pub(super) struct Visit {
    pub page: Page,
    pub side: usize,
    pub sheet: Sheet,
    is_stale: bool,
    wants_all_rows: bool,
    pub cursor: usize,
    /// Until the user moves it, the cursor goes wherever a new sheet puts it. From then on it stays with its row.
    pub has_moved: bool,
    /// Where it starts, in place of the sheet's own choice.
    pub opening_row: Option<RowKey>,
    /// The first row on the screen. `None` puts the cursor's row in the middle.
    pub top: Option<usize>,
    /// How far the main column is scrolled sideways.
    pub shift: usize,
}

impl Visit {
    pub fn new(page: Page, side: usize) -> Self {
        Self { page, side, is_stale: true, ..Self::default() }
    }

    pub fn row(&self) -> Option<&Row> {
        self.sheet.rows.get(self.cursor)
    }

    pub fn move_to(&mut self, row: usize) {
        (self.cursor, self.has_moved) = (row.min(self.sheet.rows.len().saturating_sub(1)), true);
    }

    /// For a move that may be far.
    pub fn jump_to(&mut self, row: usize) {
        self.move_to(row);
        self.top = None;
    }

    /// The function at the cursor, or else the page's, with its side.
    pub fn function(&self) -> Option<(FunctionId, usize)> {
        let at_cursor = self.row().and_then(|row| Some((row.function?, row.side.unwrap_or(self.side))));
        at_cursor.or(self.page.function().map(|function| (function, self.side)))
    }

    fn replace_sheet(&mut self, sheet: Sheet) {
        let key = self.row().filter(|_| self.has_moved).map(|row| row.key).or(self.opening_row);
        let kept = sheet.rows.iter().position(|row| Some(row.key) == key);
        (self.cursor, self.sheet, self.is_stale) = (kept.unwrap_or(sheet.first_cursor), sheet, false);
    }
}

impl Browser {
    pub fn new(page: Page, scope: Scope) -> Self {
        let side = if page == Page::Changes { NEW } else { 0 };
        Self { scope, visits: vec![Visit::new(page, side)], page_rows: 1, ..Self::default() }
    }

    /// It starts with the last few seconds.
    pub fn of_a_running_program() -> Self {
        let scope = Scope { span: TimeSpan::Recent, ..Scope::default() };
        Self { live: Some(LiveState::default()), ..Self::new(Page::Ranking, scope) }
    }

    pub fn is_paused(&self) -> bool {
        self.live.as_ref().is_some_and(|live| live.is_paused)
    }

    pub(super) fn tell(&mut self, message: String) {
        self.message = Some(message);
    }

    /// Says whether the output has changed.
    pub fn show_output(&mut self, latest: Vec<u8>) -> bool {
        let Some(live) = self.live.as_mut().filter(|live| live.latest_output != latest) else { return false };
        live.latest_output = latest;
        self.visits.iter_mut().for_each(|visit| visit.is_stale |= visit.page == Page::Output);
        true
    }

    /// The figures have changed, and each page is laid out again when it is next shown.
    pub fn forget_sheets(&mut self) {
        self.visits.iter_mut().for_each(|visit| visit.is_stale = true);
    }

    /// Moves on to a later profile of the same run, whose functions have other numbers.
    pub fn follow(&mut self, old: &Analysis, new: &Analysis) {
        if self.scope.focus_on(new).is_err() {
            self.scope = Scope::default();
        }
        let (old, new) = (&old.profile, &new.profile);
        let translate = |id: FunctionId| {
            let (wanted, module) = (&old.functions[id], &old.modules[old.functions[id].module].path);
            new.functions.position(|it: &Function| {
                it.symbol == wanted.symbol && it.place() == wanted.place() && new.modules[it.module].path == *module
            })
        };
        self.visits.retain_mut(|visit| visit.page.translated(translate).map(|page| visit.page = page).is_some());
    }

    pub(super) fn visit(&self) -> &Visit {
        self.visits.last().expect("the first visit is never left")
    }

    pub(super) fn visit_mut(&mut self) -> &mut Visit {
        self.visits.last_mut().expect("the first visit is never left")
    }

    /// A function without source lines opens at its instructions.
    pub(super) fn open(&mut self, mut page: Page, side: usize, scene: &Scene) {
        if let Page::Source(function) = page
            && scene.sides[side].times.profile.functions[function].line.is_none()
        {
            page = Page::instructions(function);
        }
        if (&self.visit().page, self.visit().side) != (&page, side) {
            self.visits.pop_if(|visit| visit.page.is_overlay());
            self.visits.push(Visit::new(page, side));
        }
    }

    pub(super) fn go_back(&mut self) {
        if self.visits.len() > 1 {
            self.visits.pop();
        } else {
            self.tell("This is the first screen. q leaves.".into());
        }
    }

    pub(super) fn need_all_rows(&mut self, scene: &mut Scene) {
        let visit = self.visit_mut();
        visit.is_stale |= visit.sheet.is_partial;
        visit.wants_all_rows = true;
        self.prepare_sheet(scene);
    }

    pub(super) fn prepare_sheet(&mut self, scene: &mut Scene) {
        if self.visit().is_stale {
            let sheet = self.sheet(scene);
            self.visit_mut().replace_sheet(sheet);
        }
    }

    fn sheet(&self, scene: &mut Scene) -> Sheet {
        let (visit, comparison) = (self.visit(), scene.comparison);
        let limit = if visit.wants_all_rows { usize::MAX } else { FIRST_ROWS.max(2 * self.page_rows) };
        let side = &mut scene.sides[visit.side];
        match (&visit.page, comparison) {
            (Page::Changes, Some(report)) => lists::changes(scene, report, visit.side, limit),
            (Page::Changes | Page::Ranking, _) => lists::ranking(side, self.order, limit),
            (Page::Tree, _) => lists::call_tree(side, &self.toggled_branches),
            (&Page::Flame(root), _) => lists::flame_graph(side, root),
            (&Page::Neighbours(function), _) => lists::callers_and_callees(side, function),
            (&Page::Source(function), _) => code::source(side, function),
            (Page::Instructions { function, line, copy }, _) => {
                code::instructions(side, *function, line.as_ref(), *copy)
                    .unwrap_or_else(|error| Sheet::of_lines(&error.to_string(), []))
            }
            (Page::Metrics, _) => menus::metrics(side, &self.scope),
            (Page::Threads, _) => menus::threads(side, &self.scope, comparison.is_some()),
            (Page::Keys, _) => menus::keys(),
            (Page::Notes, _) => menus::notes(scene),
            (Page::Output, _) => menus::output(self.live.as_ref().map_or(&[], |live| &live.latest_output)),
        }
    }
}
