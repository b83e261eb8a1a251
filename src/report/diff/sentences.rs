//! The sentences before and after a comparison's table.

use super::{DiffReport, signed_percent, word_for};
use crate::query::diff::{Basis, Comparison, MAX_RUNS, Pairing, Remark, Row, Test, Verdict};
use crate::report::figures;
use crate::support::text::counted;

impl DiffReport<'_> {
    pub(super) fn lossy_calls(&self) -> &'static str {
        if self.comparison.calls_are_lossy() { " Threads lose counts, so a change in calls may be noise." } else { "" }
    }

    /// What is compared, and what the verdicts allow for.
    pub fn introduction(&self) -> String {
        let comparison = self.comparison;
        let [old, new] = comparison.sides.map(|side| side.runs());
        let quantity = if comparison.method.normalize { "Shares of self time" } else { "Self seconds" };
        let runs = match comparison.method.pairing {
            Pairing::None if !comparison.has_repeats() => String::new(),
            Pairing::None => format!(", as means of {} and {}", counted(old, "old run"), counted(new, "new run")),
            Pairing::InTurn => format!(", as means of {} run in turn", counted(old, "pair")),
            Pairing::Together => format!(", as means of {} run together on one core", counted(old, "pair")),
        };
        let total = match comparison.basis {
            Basis::Nothing => {
                return format!("{quantity}{runs}. The sides were recorded too differently to be judged.");
            }
            Basis::Executable => " Only the executable's own code is judged, as one side sees nothing else.",
            Basis::Clocks if !comparison.method.normalize => " The total is the whole CPU time.",
            Basis::Clocks | Basis::Samples => "",
        };
        let noise = match comparison.has_repeats() {
            true => "and allow for the variation between runs",
            false => "but with one run a side they cover sampling noise only, not a busy machine",
        };
        let confidence = (comparison.method.confidence * 1e6).round() / 1e4;
        format!(
            "{quantity}{runs}.{total} Verdicts and ± have {confidence}% confidence, corrected for {}, {noise}.{}",
            counted(comparison.tests, "test"),
            self.lossy_calls()
        )
    }

    /// It names only what was confirmed.
    pub fn outcome(&self) -> String {
        if self.comparison.basis == Basis::Nothing {
            return "Nothing was judged, as only one side was recorded by gmonr's runtime.".into();
        }
        let mut findings = self.confirmed_functions();
        for verdict in [Verdict::Slower, Verdict::Faster] {
            let caller = self.comparison.responsible_caller(verdict);
            findings
                .extend(caller.map(|row| format!("{} is {} with its callees", self.name(row.ids), word_for(verdict))));
        }
        if findings.is_empty() {
            findings.push("no single function's time changed clearly".into());
        }
        match self.comparison.rows.iter().filter(|row| row.inlining_changed()).count() {
            0 => {}
            changed => findings.push(format!("inlining changed for {}", counted(changed, "function"))),
        }
        format!("{}; {}.{}", self.overall(), findings.join("; "), self.what_would_settle_it())
    }

    fn overall(&self) -> String {
        let Comparison { total, method, basis, .. } = self.comparison;
        let [old, new] = total.figures.map(|side| figures::seconds(side.map_or(0.0, |it| it.seconds)));
        let extent = if *basis == Basis::Executable { "in the executable" } else { "overall" };
        match total.verdict {
            Verdict::Slower => format!("Slower {extent}, {old} s → {new} s{}", self.change_in_brackets(total)),
            Verdict::Faster => format!("Faster {extent}, {old} s → {new} s{}", self.change_in_brackets(total)),
            _ if method.normalize => format!("The totals, {old} s → {new} s, were not compared"),
            _ => {
                let interval = total.relative_interval(*method).map(|interval| interval.map(signed_percent));
                let interval = interval.map_or(String::new(), |[low, high]| format!(" (between {low} and {high})"));
                format!("No clear change {extent}, {old} s → {new} s{interval}")
            }
        }
    }

    /// A rise from nothing has no percentage.
    pub(super) fn change_in_brackets(&self, row: &Row) -> String {
        let change = row.relative_change(self.comparison.method);
        change.map_or(String::new(), |change| format!(" ({})", signed_percent(change)))
    }

    fn confirmed_functions(&self) -> Vec<String> {
        let phrase = |verdict| {
            let rows = self.comparison.rows.iter();
            let found: Vec<_> = rows.filter(|row| row.is_significant && row.verdict == verdict).collect();
            let word = match found.first()?.remark {
                Some(Remark::InlinedOrRemoved) => "inlined or removed",
                Some(Remark::InlinedOrAdded) => "new or no longer inlined",
                _ if self.comparison.method.normalize && verdict == Verdict::Slower => "a larger share of the time",
                _ if self.comparison.method.normalize && verdict == Verdict::Faster => "a smaller share of the time",
                _ => word_for(verdict),
            };
            Some(format!("{} {} {word}", self.first_and_others(&found), if found.len() == 1 { "is" } else { "are" }))
        };
        [Verdict::Slower, Verdict::Faster, Verdict::New, Verdict::Gone].into_iter().filter_map(phrase).collect()
    }

    fn what_would_settle_it(&self) -> String {
        let Comparison { total, method, .. } = self.comparison;
        let is_too_wide = |test: &Test| test.relative_margin().is_some_and(|it| it > self.gates.change_of_interest());
        match &total.test {
            None if !method.normalize => " The runs are too short to tell.".into(),
            Some(test) if !total.is_significant && is_too_wide(test) => format!(" {}", self.runs_needed(test)),
            _ => String::new(),
        }
    }

    pub(super) fn runs_needed(&self, test: &Test) -> String {
        let percent = self.gates.change_of_interest();
        let condition = if self.comparison.has_repeats() { "" } else { " on a steady machine" };
        match test.runs_to_confirm(percent) {
            Some(runs) => format!("About {runs} runs a side would settle a change of {percent}%{condition}."),
            None => format!("Even {MAX_RUNS} runs a side would not settle a change of {percent}%."),
        }
    }
}
