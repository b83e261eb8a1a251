//! The sheets that are shown over a page: the choices of metric and thread, the keys, the notes and a program's output.

use itertools::Itertools;
use regex_lite::{Regex, escape};

use super::scene::{Scene, Side};
use super::scope::Scope;
use super::sheet::{Row, Sheet, Target, key_of};
use crate::query::{Focus, Participant, Total, Unit, View};
use crate::report::figures;
use crate::report::finding::Finding;
use crate::report::table::{Column, Table, Tone, wrapping};
use crate::support::text::lossy;

const TEXT_WIDTH: u16 = 78;

const KEYS: &str = "\
Enter         Go in: to a function's source, a line's instructions, a callee
Escape        Go back
q             Leave
↑ ↓ k j       Move by a row. Space, b, d and u move by a page or half of one
← →           Scroll sideways, or move within the flame graph
g G           Go to the first row or the last
/ n N         Search, and go to the next match or the one before
1 2 3         Show the ranking of functions, the call tree or the flame graph
s a c         Show a function's source, instructions, or callers and callees
H Tab         Go to the hottest line or instruction, and on to the next hottest
]             Show the next copy of a function that was inlined or cloned
+             Unfold or fold a branch of the call tree
o             Rank by self time, inclusive time or calls
m t r         Choose the metric, a thread or process, or a range of time
i             Show what the report found, and the notes on how to read it
0 x           In a comparison: show the changes; switch between old and new
w z p         Live: last seconds or whole run; pause; the program's output
Ctrl-L        Draw the screen again

Self is in a function's own code. Incl. adds all that it calls or has inlined.
± is the sampling error. ~ marks an estimate, and a range holds the true time.
+ after a count of calls means that some calls were inlined or not counted.";

pub fn keys() -> Sheet {
    Sheet::of_lines("Keys", KEYS.lines().map(Into::into))
}

/// Enter on a finding leads to its line.
pub fn notes(scene: &Scene) -> Sheet {
    let findings = if scene.comparison.is_none() { scene.sides[0].reader.findings() } else { &[] };
    let on_sources = scene.sides.iter().flat_map(|side| side.reader.sources.notes());
    let mut paragraphs = Vec::new();
    for Finding { message, hint, metric, function, line } in findings {
        let target = function.map(|function| Target::Finding { metric: metric.clone(), function, line: line.clone() });
        paragraphs.push((format!("{message}\n{hint}"), target.unwrap_or_default()));
    }
    for note in scene.notes.iter().cloned().chain(on_sources) {
        if findings.iter().all(|finding| finding.message != note.message) {
            paragraphs.push((format!("{}\n{}", note.message, note.hint), Target::Nowhere));
        }
    }
    let (mut table, mut rows) = (Table::new(&[("", Column::Source)]), Vec::new());
    for (text, target) in &paragraphs {
        for line in textwrap::fill(text.trim_end(), wrapping(TEXT_WIDTH)).lines().chain([""]) {
            table.add([line.into()], Tone::Plain);
            rows.push(Row { key: rows.len() as u64, target: target.clone(), ..Row::default() });
        }
    }
    let heading = match (findings.len(), paragraphs.len()) {
        (_, 0) => "There are no notes.",
        (0, _) => "Notes",
        _ => "Findings and notes. Enter leads to a finding's line.",
    };
    Sheet { heading: vec![heading.into()], ..Sheet::of(table, rows) }
}

/// A carriage return starts its line anew, as a progress bar means it to.
pub fn output(latest: &[u8]) -> Sheet {
    let text = lossy(latest).replace('\t', "    ");
    let lines = text.lines().map(|line| line.rsplit('\r').find(|part| !part.is_empty()).unwrap_or_default().into());
    let sheet = Sheet::of_lines("The program's latest output. All of it is printed when you leave this view.", lines);
    Sheet { first_cursor: sheet.rows.len().saturating_sub(1), ..sheet }
}

fn choice(key: &str, scope: Scope) -> Row {
    Row { key: key_of(key), target: Target::Scope(Box::new(scope)), ..Row::default() }
}

pub fn metrics(side: &Side, scope: &Scope) -> Sheet {
    let view = &side.times.view;
    let (mut table, mut rows) = (Table::new(&[("Metric", Column::Name), ("Total", Column::Aside)]), Vec::new());
    for (id, metric) in view.profile.metrics.iter_enumerated() {
        let total = Total::of(&view.in_metric(id));
        let in_words = format!("{} {}", figures::amount_in_words(total.samples, &total), metric.meaning);
        table.add([metric.name.clone(), in_words], if total.samples > 0.0 { Tone::Plain } else { Tone::Faint });
        rows.push(choice(&metric.name, Scope { metric: Some(metric.name.clone()), ..scope.clone() }));
    }
    let heading = vec!["Choose what to measure.".into()];
    Sheet { heading, first_cursor: view.focus.metric.index(), ..Sheet::of(table, rows) }
}

/// The two sides of a comparison have other numbers for their threads, so there they go `by_name` alone.
pub fn threads(side: &Side, scope: &Scope, by_name: bool) -> Sheet {
    let view = View::new(side.times.profile, &Focus { threads: None, ..side.times.view.focus.clone() });
    let (total, of_threads) = (Total::of(&view), view.samples_by_thread());
    let everyone = Scope { threads: Vec::new(), processes: Vec::new(), label: None, ..scope.clone() };
    let mut choices = vec![(total.samples, "", "all threads".to_owned(), everyone.clone())];
    for unit in [Unit::Process, Unit::Thread] {
        let groups = Participant::all_in(view.profile, unit).into_iter().into_group_map_by(|it| {
            it.label.rsplit_once(" (").filter(|_| by_name).map_or(&*it.label, |(name, _)| name).to_owned()
        });
        let (first, has_several) = (choices.len(), groups.len() > 1);
        for (label, members) in groups.into_iter().filter(|_| has_several) {
            let samples = members.iter().flat_map(|it| &it.threads).map(|&thread| of_threads[thread]).sum();
            let pattern = Regex::new(&format!(r"^{}($| \()", escape(&label))).into_iter().collect();
            let mut scope = Scope { label: Some(label.clone()), ..everyone.clone() };
            *(if unit == Unit::Thread { &mut scope.threads } else { &mut scope.processes }) = pattern;
            choices.push((samples, unit.name(), label, scope));
        }
        choices[first..].sort_by(|a, b| b.0.total_cmp(&a.0).then_with(|| a.2.cmp(&b.2)));
    }
    let first_cursor = choices.iter().position(|(.., chosen)| chosen.label == scope.label).unwrap_or(0);
    let columns =
        [("Total", Column::Number), ("Share", Column::Number), ("Kind", Column::Word), ("Name", Column::Name)];
    let (mut table, mut rows) = (Table::new(&columns), Vec::new());
    for (samples, kind, label, scope) in choices {
        rows.push(choice(&format!("{kind} {label}"), scope));
        let amount = figures::amount_in_words(samples, &total);
        table.add([amount, figures::percent(total.percent(samples)), kind.into(), label], Tone::Plain);
    }
    Sheet { heading: vec!["Choose whose samples to show.".into()], first_cursor, ..Sheet::of(table, rows) }
}
