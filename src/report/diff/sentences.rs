//! The sentences before and after a comparison's table.

use itertools::Itertools;

use super::words::{DiffReport, signed_percent};
use crate::query::diff::{Basis, Comparison, MAX_RUNS, NEW, Pairing, Remark, Row, Test, Verdict};
use crate::report::figures;
use crate::support::text::counted;

impl DiffReport<'_> {
    /// What is compared, and what the verdicts allow for.
    pub fn introduction(&self) -> String {
        let comparison = self.comparison;
        let (subject, judged) = match comparison.method.scale {
            Some(scale) => (self.growth_introduction(scale), "Intervals"),
            None => (self.what_is_compared(), "Verdicts and ±"),
        };
        let mut allowed_for = vec!["sampling noise".to_string()];
        if comparison.has_repeats() {
            allowed_for.push("the variation between runs".into());
        }
        if comparison.allows_for_drift() {
            allowed_for.push(format!("a machine whose speed drifts by up to {}%", as_typed(comparison.method.drift)));
        }
        let part = self.selected_part().map(|part| format!(" The comparison covers only {part}.")).unwrap_or_default();
        let looks = match comparison.method.looks {
            ..=1 => String::new(),
            looks => format!(" at each of up to {looks} looks"),
        };
        format!(
            "{subject}{part} {judged} have {}% confidence, corrected for {}{looks}, and allow for {}.{}",
            as_typed(comparison.method.confidence),
            counted(comparison.tests, "test"),
            allowed_for.join(" and "),
            self.lossy_calls()
        )
    }

    fn what_is_compared(&self) -> String {
        let comparison = self.comparison;
        let [old, new] = comparison.sides.map(|side| side.runs());
        let quantity = match self.quantity() {
            quantity if comparison.method.normalize => format!("Shares of self {quantity}"),
            quantity if !comparison.metric().is_time() => format!("Self {quantity}"),
            quantity if self.is_in_milliseconds() => format!("Self {quantity} in milliseconds"),
            quantity => format!("Self {quantity} in seconds"),
        };
        let runs = match comparison.method.pairing {
            _ if !comparison.has_repeats() => ", from one run a side".into(),
            Pairing::None => format!(", as means of {} and {}", counted(old, "old run"), counted(new, "new run")),
            Pairing::InTurn => format!(", as means of {} run in turn", counted(old, "pair")),
            Pairing::Together => format!(", as means of {} run together on one core", counted(old, "pair")),
        };
        let total = match comparison.basis {
            Basis::Executable => " Only the executable's own code is judged, as one side sees nothing else.",
            _ if comparison.metric().has_exact_self => " They are exact, and leave out spinning in OpenMP and MPI.",
            _ if comparison.metric().has_exact_total && !comparison.method.normalize => " The totals are exact.",
            _ if comparison.wall.is_some() || !comparison.metric().includes.is_empty() => {
                " Waiting for a core counts as no change."
            }
            _ => "",
        };
        format!("{quantity}{runs}.{total}")
    }

    /// Such as "the chosen threads (worker) and the time from 1 s to 2 s".
    pub fn selected_part(&self) -> Option<String> {
        let view = &self.comparison.sides[NEW].times.view;
        let mut parts = Vec::new();
        if self.has_chosen_processes {
            parts.push("the chosen processes".to_string());
        } else if view.focus.threads.is_some() {
            let identities = view.threads().filter_map(|thread| view.profile.threads[thread].identity.as_ref());
            let name = identities.map(|identity| &identity.name).all_equal_value();
            parts.push(name.map_or("the chosen threads".into(), |name| format!("the chosen threads ({name})")));
        }
        if let Some(period) = &view.focus.period {
            let end = if period.end.is_finite() { figures::moment(period.end) } else { "the end".into() };
            parts.push(format!("the time from {} to {end}", figures::moment(period.start)));
        }
        (!parts.is_empty()).then(|| parts.join(" and "))
    }

    /// It names only what was confirmed.
    pub fn outcome(&self) -> String {
        if self.comparison.method.scale.is_some() {
            return self.growth_outcome();
        }
        let mut findings = self.confirmed_functions();
        for verdict in [Verdict::Slower, Verdict::Faster] {
            if let Some(caller) = self.comparison.responsible_caller(verdict) {
                findings.push(format!("{} {} with its callees", self.name(caller.ids), self.predicate(verdict, 1)));
            }
        }
        let waits = &self.comparison.longer_waits;
        if !waits.is_empty() {
            let verb = if waits.len() == 1 { "waits" } else { "wait" };
            findings.push(format!("{} {verb} longer", self.first_and_others(waits.iter().map(|wait| wait.ids))));
        }
        let called_more: Vec<_> = self.comparison.only_called_more().map(|row| row.ids).collect();
        if !called_more.is_empty() {
            findings.push(format!("the calls to {} rose", self.first_and_others(called_more.into_iter())));
        }
        if findings.is_empty() {
            findings.push("no single function changed clearly".into());
        }
        match self.comparison.rows.iter().filter(|row| row.inlining_changed()).count() {
            0 => {}
            changed => findings.push(format!("inlining changed for {}", counted(changed, "function"))),
        }
        format!("{}; {}.{}{}", self.overall(), findings.join("; "), self.reasons(), self.what_would_settle_it())
    }

    /// The total and the wall time, each with what it is of. Waiting follows if nothing else tells of its change.
    fn totals(&self) -> Vec<(&Row, String)> {
        let Comparison { total, wall, waiting, longer_waits, .. } = self.comparison;
        let mut totals = vec![(total, self.quantity())];
        totals.extend(wall.iter().map(|wall| (wall, "wall time".into())));
        if wall.as_ref().is_some_and(|wall| !wall.is_significant || longer_waits.is_empty()) {
            totals.extend(waiting.iter().filter(|it| it.is_significant).map(|waiting| (waiting, "waiting".into())));
        }
        totals
    }

    /// "Overall" is said only where the totals agree.
    fn overall(&self) -> String {
        let Comparison { total, method, basis, .. } = self.comparison;
        let totals = self.totals();
        if method.normalize {
            let [old, new] = self.comparison.sides.map(|side| &side.times.total);
            let have_one_unit = old.metric.name == new.metric.name && old.rate.is_some() == new.rate.is_some();
            let figures = if have_one_unit { format!(", {},", self.old_to_new(total)) } else { String::new() };
            return format!("The totals{figures} were not compared");
        }
        let judgement = |row: &Row| match row.verdict {
            _ if self.is_the_same(row) => "no change",
            Verdict::Unclear => "no clear change",
            verdict => self.word_for(verdict),
        };
        let mut text = if totals.iter().all(|(row, _)| row.verdict == total.verdict) {
            let extent = match self.selected_part() {
                Some(part) => format!("in {part}"),
                None if *basis == Basis::Executable => "in the executable".into(),
                None => "overall".into(),
            };
            let figures = totals.iter().map(|(row, of)| format!("{of} {}", self.old_to_new(row))).join(", ");
            format!("{} {extent}: {figures}", judgement(total))
        } else {
            let confirmed_first = totals.iter().sorted_by_key(|(row, _)| !row.is_significant);
            confirmed_first.map(|(row, of)| format!("{} in {of}, {}", judgement(row), self.old_to_new(row))).join("; ")
        };
        text[..1].make_ascii_uppercase();
        text
    }

    /// A total on both sides, with its change if that is confirmed and otherwise with its interval.
    fn old_to_new(&self, row: &Row) -> String {
        let [old, new] = row.figures.map(|side| self.amount_in_words(side.map_or(0.0, |it| it.value)));
        let change = match row.relative_interval() {
            _ if row.is_significant => self.change_in_brackets(row),
            _ if row.remark == Some(Remark::WaitedForACore) => " (threads waited for a core)".into(),
            Some([low, high]) if low < high => {
                format!(" (between {} and {})", signed_percent(low), signed_percent(high))
            }
            _ => String::new(),
        };
        format!("{old} → {new}{change}")
    }

    /// What is said of so many functions with this verdict.
    fn predicate(&self, verdict: Verdict, functions: usize) -> String {
        let (is, has) = if functions == 1 { ("is", "has") } else { ("are", "have") };
        let word = self.word_for(verdict);
        match verdict {
            Verdict::Slower if self.comparison.method.normalize => format!("{has} a larger share"),
            Verdict::Faster if self.comparison.method.normalize => format!("{has} a smaller share"),
            Verdict::Slower | Verdict::Faster if !self.comparison.metric().is_time() => format!("{has} {word}"),
            _ => format!("{is} {word}"),
        }
    }

    fn confirmed_functions(&self) -> Vec<String> {
        let phrase = |verdict| {
            let rows = self.comparison.rows.iter();
            let found: Vec<_> = rows.filter(|row| row.is_significant && row.verdict == verdict).collect();
            let alternative = match found.first()?.remark {
                Some(Remark::InlinedOrRemoved) => " or now inlined",
                Some(Remark::InlinedOrAdded) => " or no longer inlined",
                _ => "",
            };
            let names = self.first_and_others(found.iter().map(|row| row.ids));
            Some(format!("{names} {}{alternative}", self.predicate(verdict, found.len())))
        };
        [Verdict::Slower, Verdict::Faster, Verdict::New, Verdict::Gone].into_iter().filter_map(phrase).collect()
    }

    fn what_would_settle_it(&self) -> String {
        let Comparison { total, method, rows, .. } = self.comparison;
        let doubted: Vec<_> =
            self.totals().into_iter().filter(|(row, _)| row.may_be_drift()).map(|(_, of)| of).collect();
        let functions: Vec<_> = rows.iter().filter(|row| row.may_be_drift()).map(|row| row.ids).collect();
        if !doubted.is_empty() || !functions.is_empty() {
            let subject =
                if doubted.is_empty() { self.first_and_others(functions.into_iter()) } else { doubted.join(" and ") };
            return format!(
                " Drift in the machine's speed could explain the change in {subject}. {}",
                self.remedy_for_drift()
            );
        }
        let percent = self.change_of_interest();
        match &total.test {
            None if !method.normalize && !self.is_the_same(total) => " The runs are too short to tell.".into(),
            Some(test) if !total.is_significant && test.least_rise().is_some_and(|rise| rise > percent) => {
                format!(" {}", self.runs_needed(test, percent))
            }
            _ => String::new(),
        }
    }

    pub(super) fn remedy_for_drift(&self) -> String {
        format!("`{}` cancels drift; on a steady machine, pass --drift 0.", self.paired_command)
    }

    pub(super) fn runs_needed(&self, test: &Test, percent: f64) -> String {
        let condition = match self.comparison.allows_for_drift() {
            true => format!(", if they are paired by `{}`", self.paired_command),
            false => String::new(),
        };
        match test.runs_to_confirm(percent) {
            Some(runs) => format!("About {runs} runs a side would settle a change of {percent}%{condition}."),
            None => format!("Even {MAX_RUNS} runs a side would not settle a change of {percent}%."),
        }
    }
}

/// A fraction as the percentage that it was made from.
fn as_typed(fraction: f64) -> f64 {
    (fraction * 1e6).round() / 1e4
}
