//! What each key does. Moving and searching follow `less`, and the rest follows perf.

use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::flame;
use super::scene::Scene;
use super::scope::{Scope, TimeSpan};
use super::sheet::{Page, Target, key_of};
use super::state::{Browser, Prompt, Visit};
use crate::model::profile::FunctionId;
use crate::query::Order;
use crate::report::figures;

const SIDEWAYS_STEP: usize = 8;

#[derive(Clone, Copy, PartialEq)]
pub enum Reaction {
    Stay,
    /// The scope has changed, and needs a new scene.
    Rescope,
    Leave,
}

impl Browser {
    pub fn press(&mut self, key: KeyEvent, scene: &mut Scene) -> Reaction {
        self.message = None;
        self.prepare_sheet(scene);
        let code = without_control(key);
        if let Some((prompt, text)) = self.prompt.take() {
            return self.type_into(prompt, text, code, scene);
        }
        match code {
            KeyCode::Char('q' | 'Q') => return Reaction::Leave,
            KeyCode::Enter => return self.go_in(scene),
            KeyCode::Char('w') if self.live.is_some() => return self.switch_window(scene),
            KeyCode::Esc | KeyCode::Backspace => self.go_back(),
            KeyCode::Char(letter) if self.obey(letter, scene) => {}
            _ => self.move_cursor(code, scene),
        }
        Reaction::Stay
    }

    /// Says whether the letter is a command.
    fn obey(&mut self, letter: char, scene: &mut Scene) -> bool {
        let side = self.visit().side;
        match letter {
            '0' if scene.comparison.is_some() => self.open(Page::Changes, side, scene),
            '1' => self.open(Page::Ranking, side, scene),
            '2' => self.open(Page::Tree, side, scene),
            '3' => self.open(Page::Flame(None), side, scene),
            's' => self.open_function(Page::Source, scene),
            'a' if matches!(self.visit().page, Page::Source(_)) => _ = self.go_in(scene),
            'a' => self.open_function(Page::instructions, scene),
            'c' => self.open_function(Page::Neighbours, scene),
            'm' => self.open(Page::Metrics, side, scene),
            't' => self.open(Page::Threads, side, scene),
            'i' => self.open(Page::Notes, side, scene),
            '?' | 'h' => self.open(Page::Keys, side, scene),
            'p' if self.live.is_some() => self.open(Page::Output, side, scene),
            'z' => self.live.iter_mut().for_each(|live| live.is_paused ^= true),
            'r' => self.ask_for_a_range(scene),
            '/' => self.prompt = Some((Prompt::Search, String::new())),
            'n' | 'N' => self.find(letter == 'n', scene),
            'o' => self.change_order(),
            '+' | '-' | '=' => self.toggle_branch(),
            ']' => self.show_next_copy(),
            'x' => self.switch_side(scene),
            _ => return false,
        }
        true
    }

    fn move_cursor(&mut self, code: KeyCode, scene: &mut Scene) {
        let page_rows = self.page_rows;
        if matches!(code, KeyCode::End | KeyCode::Char('G' | '>'))
            || self.visit().cursor + 2 * page_rows > self.visit().sheet.rows.len()
        {
            self.need_all_rows(scene);
        }
        let visit = self.visit_mut();
        let (cursor, hottest) = (visit.cursor, &visit.sheet.hottest);
        let rank = hottest.iter().position(|&row| row == cursor);
        match code {
            KeyCode::Up | KeyCode::Down | KeyCode::Left | KeyCode::Right | KeyCode::Char('j' | 'k')
                if matches!(visit.page, Page::Flame(_)) =>
            {
                visit.move_to(flame::step(&visit.sheet.rows, cursor, code).unwrap_or(cursor));
            }
            KeyCode::Down | KeyCode::Char('j') => visit.move_to(cursor + 1),
            KeyCode::Up | KeyCode::Char('k') => visit.move_to(cursor.saturating_sub(1)),
            KeyCode::PageDown | KeyCode::Char(' ' | 'f') => scroll(visit, page_rows.cast_signed()),
            KeyCode::PageUp | KeyCode::Char('b') => scroll(visit, -page_rows.cast_signed()),
            KeyCode::Char('d') => scroll(visit, page_rows.cast_signed() / 2),
            KeyCode::Char('u') => scroll(visit, -page_rows.cast_signed() / 2),
            KeyCode::Home | KeyCode::Char('g' | '<') => visit.move_to(0),
            KeyCode::End | KeyCode::Char('G' | '>') => visit.move_to(usize::MAX),
            KeyCode::Right => visit.shift += SIDEWAYS_STEP,
            KeyCode::Left => visit.shift = visit.shift.saturating_sub(SIDEWAYS_STEP),
            KeyCode::Char('H') | KeyCode::Tab | KeyCode::BackTab if !hottest.is_empty() => {
                let next = match (code, rank) {
                    (KeyCode::Tab, Some(rank)) => rank + 1,
                    (KeyCode::BackTab, Some(rank)) => rank + hottest.len() - 1,
                    _ => 0,
                };
                visit.jump_to(hottest[next % hottest.len()]);
            }
            KeyCode::Null => {}
            _ => self.tell("That key does nothing here. ? lists the keys.".into()),
        }
    }

    fn go_in(&mut self, scene: &mut Scene) -> Reaction {
        let visit = self.visit();
        let Some(row) = visit.row() else { return Reaction::Stay };
        let side = row.side.unwrap_or(visit.side);
        match row.target.clone() {
            Target::Nowhere => self.tell("Nothing lies beneath this row. Escape goes back.".into()),
            Target::Page(page) => self.open(page, side, scene),
            Target::Row(row) => {
                self.visits.push(Visit::new(visit.page.clone(), side));
                self.prepare_sheet(scene);
                self.visit_mut().jump_to(row);
            }
            Target::Finding { metric, function, line } => {
                self.open(Page::Source(function), side, scene);
                self.visit_mut().opening_row = line.map(|line| key_of(Some(line)));
                return self.rescope(Scope { metric: Some(metric), ..self.scope.clone() }, scene);
            }
            Target::Scope(scope) => {
                self.go_back();
                return self.rescope(*scope, scene);
            }
        }
        Reaction::Stay
    }

    fn open_function(&mut self, page_of: fn(FunctionId) -> Page, scene: &Scene) {
        match self.visit().function() {
            Some((function, side)) => self.open(page_of(function), side, scene),
            None => self.tell("There is no function at the cursor.".into()),
        }
    }

    fn type_into(&mut self, prompt: Prompt, mut text: String, code: KeyCode, scene: &mut Scene) -> Reaction {
        match (code, prompt) {
            (KeyCode::Enter, Prompt::Search) => self.start_search(text, scene),
            (KeyCode::Enter, Prompt::Range) => match TimeSpan::parse(&text) {
                Some(span) => return self.rescope(Scope { span, ..self.scope.clone() }, scene),
                None => self.tell("Write a range of seconds as 1.5-2, 1.5- or -2.".into()),
            },
            (KeyCode::Esc, _) => {}
            (KeyCode::Backspace, _) => self.prompt = text.pop().map(|_| (prompt, text)),
            _ => {
                text.extend(code.as_char());
                self.prompt = Some((prompt, text));
            }
        }
        Reaction::Stay
    }

    /// A function of that very name comes before one whose name only holds it.
    fn start_search(&mut self, text: String, scene: &mut Scene) {
        if text.is_empty() {
            return self.find(true, scene);
        }
        self.need_all_rows(scene);
        let sheet = &self.visit().sheet;
        let names = sheet.main_column();
        let exact = sheet.rows.iter().position(|row| row.cells[names] == text);
        let is_here = self.visit().row().is_some_and(|row| sheet.matches(row, &text));
        self.search = Some(text);
        match exact {
            Some(row) => self.visit_mut().jump_to(row),
            None if is_here => {}
            None => self.find(true, scene),
        }
    }

    /// It goes on from the other end.
    fn find(&mut self, is_forward: bool, scene: &mut Scene) {
        let Some(wanted) = self.search.clone() else { return self.tell("/ starts a search.".into()) };
        self.need_all_rows(scene);
        let Visit { sheet, cursor, page, .. } = self.visit();
        let count = sheet.rows.len();
        let mut rows = (1..=count).map(|step| if is_forward { cursor + step } else { cursor + count - step } % count);
        let hint =
            if matches!(page, Page::Tree | Page::Flame(_)) { " The ranking, on 1, has every function." } else { "" };
        match rows.find(|&row| sheet.matches(&sheet.rows[row], &wanted)) {
            Some(row) => self.visit_mut().jump_to(row),
            None => self.tell(format!("\"{wanted}\" is not on this page.{hint}")),
        }
    }

    /// A scope that does not fit is refused, with the reason.
    fn rescope(&mut self, scope: Scope, scene: &Scene) -> Reaction {
        if let Some(error) = scene.sides.iter().find_map(|side| scope.focus_on(side.reader.analysis).err()) {
            self.tell(error.cause);
            return Reaction::Stay;
        }
        self.scope = scope;
        Reaction::Rescope
    }

    fn switch_window(&mut self, scene: &Scene) -> Reaction {
        let span = if self.scope.span == TimeSpan::Recent { TimeSpan::Whole } else { TimeSpan::Recent };
        self.rescope(Scope { span, ..self.scope.clone() }, scene)
    }

    fn ask_for_a_range(&mut self, scene: &Scene) {
        let profile = scene.sides[self.visit().side].times.profile;
        if profile.has_clock() {
            self.prompt = Some((Prompt::Range, String::new()));
            self.tell(format!("The run lasts {}. Enter alone shows all of it.", figures::moment(profile.duration())));
        } else {
            self.tell("This profile has no clock. `gmonr run` records one.".into());
        }
    }

    fn change_order(&mut self) {
        self.order = match self.order {
            Order::Own => Order::Inclusive,
            Order::Inclusive => Order::Calls,
            Order::Calls => Order::Own,
        };
        for visit in self.visits.iter_mut().filter(|visit| visit.page == Page::Ranking) {
            *visit = Visit::new(Page::Ranking, visit.side);
        }
    }

    fn toggle_branch(&mut self) {
        let visit = self.visit_mut();
        let Some(key) = visit.row().filter(|_| visit.page == Page::Tree).map(|row| row.key) else { return };
        visit.has_moved = true;
        if !self.toggled_branches.remove(&key) {
            self.toggled_branches.insert(key);
        }
        self.forget_sheets();
    }

    fn show_next_copy(&mut self) {
        let visit = self.visit_mut();
        if let Page::Instructions { function, line, copy } = visit.page.clone() {
            *visit = Visit::new(Page::Instructions { function, line, copy: copy + 1 }, visit.side);
        }
    }

    fn switch_side(&mut self, scene: &Scene) {
        let Some(report) = scene.comparison else { return };
        let (side, other) = (self.visit().side, 1 - self.visit().side);
        let counterpart = |id| report.comparison.rows.iter().find(|row| row.ids[side] == Some(id))?.ids[other];
        match self.visit().page.translated(counterpart) {
            Some(Page::Instructions { function, .. }) => {
                *self.visit_mut() = Visit::new(Page::instructions(function), other)
            }
            Some(page) => *self.visit_mut() = Visit::new(page, other),
            None => self.tell("The other side lacks this function.".into()),
        }
    }
}

/// The plain key that does the same as one with Ctrl.
fn without_control(key: KeyEvent) -> KeyCode {
    match key.code {
        KeyCode::Char(letter) if key.modifiers == KeyModifiers::CONTROL => match letter {
            'n' | 'e' => KeyCode::Down,
            'p' | 'y' => KeyCode::Up,
            'f' | 'v' | 'd' => KeyCode::PageDown,
            'b' | 'u' => KeyCode::PageUp,
            'h' => KeyCode::Backspace,
            'j' => KeyCode::Enter,
            _ => KeyCode::Null,
        },
        code => code,
    }
}

fn scroll(visit: &mut Visit, rows: isize) {
    visit.move_to(visit.cursor.saturating_add_signed(rows));
    visit.top = visit.top.map(|top| top.saturating_add_signed(rows));
}
