//! The page of a comparison: the tables of each side, and a row for each function with its verdict.

use indexmap::IndexSet;
use serde_json::{Value, json};

use super::catalogue::Key;
use super::document::{Page, Shape};
use super::tables::{Numbering, Tables};
use crate::query::diff::{Ids, NEW, OLD, Row, Verdict};
use crate::query::digest::{Digest, MAX_FUNCTIONS};
use crate::report::diff::DiffReport;
use crate::support::text::printable;

impl Page {
    /// Each report comes with the digests of its old and its new side.
    pub fn of_comparison(shapes: &[Shape<(&DiffReport, [Digest; 2])>]) -> Self {
        let (_, digests) = &shapes[0].of;
        let [old, new] = digests.each_ref().map(|digest| digest.times.profile.module_name(0.into()));
        let title = if old == new { new } else { format!("{old} → {new}") };
        let metric = digests[NEW].times.view.metric;
        let mut page = Self::new(&title, [(metric, vec![0])].into_iter(), metric);
        page.set("threads", json!([{ "run": 0, "process": -1, "thread": -1 }]));
        page.set("participants", json!({ "process": [], "thread": [] }));
        let part = shapes[0].of.0.selected_part().map(|part| format!("This comparison covers only {part}."));
        page.set("part", json!(part));
        let mut pairs = IndexSet::new();
        for Shape { folds_system, of: (report, digests) } in shapes {
            page.add_sides(report, digests, *folds_system, &title, &mut pairs);
        }
        page
    }

    /// A function's key follows from its place in `pairs`.
    fn add_sides(
        &mut self,
        report: &DiffReport,
        digests: &[Digest; 2],
        folds_system: bool,
        title: &str,
        pairs: &mut IndexSet<Ids>,
    ) {
        let rows = &report.comparison.rows[..report.comparison.rows.len().min(MAX_FUNCTIONS)];
        let listed = with_unjudged(rows, digests);
        let mut keys = digests.each_ref().map(|digest| vec![0; digest.times.profile.functions.len()]);
        for (&ids, name) in listed.iter().zip(report.labels(listed.iter().copied())) {
            let key = pairs.insert_full(ids).0 + 1;
            for (side, id) in [NEW, OLD].into_iter().filter_map(|side| Some((side, ids[side]?))) {
                keys[side][id.index()] = key;
                let described = self.catalogue.add_function(key, &name, &digests[side], id);
                // The two programs are one module, whatever their files are called.
                if digests[side].times.profile.functions[id].module == 0 {
                    described.module = printable(title).into();
                }
            }
        }

        let changes = rows.iter().filter_map(|row| Some(change(report, row, pairs.get_index_of(&row.ids)? + 1)));
        let failures = report.accusations().into_iter().map(|line| format!("Failed {line}"));
        let failures = failures.chain(report.undecided_gates().into_iter().map(|line| format!("Undecided {line}")));
        let on_waits = (!report.comparison.longer_waits.is_empty() && report.comparison.sides[NEW].is_of_cpu_time())
            .then(|| "This page has CPU time. Add `--waiting` to the command for a page of the waits.".into());
        let comparison = json!({
            "headline": headline(report),
            "outcome": std::iter::once(report.outcome()).chain(failures).chain(on_waits).collect::<Value>(),
            "method": report.introduction(),
            "unit": report.unit().trim(),
            "isOfShares": report.comparison.method.normalize,
            "rows": changes.collect::<Value>(),
        });
        for (side, name) in [(NEW, "new"), (OLD, "old")] {
            let numbering = Numbering { key: &|id| keys[side][id.index()], thread: &|_| 0, instructions: &|_| 0..0 };
            let mut tables = Tables::new(&digests[side], &numbering, &mut self.catalogue);
            (tables.runs, tables.comparison) = (report.comparison.sides[side].runs(), Some(comparison.clone()));
            self.add_shape(folds_system, name, &tables);
        }
    }
}

/// The functions of the rows, and then those that only link others.
fn with_unjudged(rows: &[Row], digests: &[Digest; 2]) -> Vec<Ids> {
    let mut listed: Vec<Ids> = rows.iter().map(|row| row.ids).collect();
    for side in [NEW, OLD] {
        let judged: IndexSet<_> = rows.iter().filter_map(|row| row.ids[side]).collect();
        let alone = |&id| [OLD, NEW].map(|it| (it == side).then_some(id));
        listed.extend(digests[side].functions.difference(&judged).map(alone));
    }
    listed
}

fn headline(report: &DiffReport) -> String {
    let [old, new, change, _, percent, ..] = report.cells(&report.comparison.total, String::new());
    let total = &report.comparison.sides[NEW].times.total;
    let unit = if report.comparison.method.normalize { "" } else { report.unit() };
    let percent = if percent.is_empty() { percent } else { format!(", {percent}") };
    format!("{old} → {new}{unit} {} ({change}{unit}{percent}).", printable(&total.metric.meaning))
}

fn change(report: &DiffReport, row: &Row, key: Key) -> Value {
    let [old, new, change, margin, percent, word, inclusive, calls, _, remark] = report.cells(row, String::new());
    let inclusive_colour = match row.inclusive_verdict {
        Some(Verdict::Slower) => "slower-beneath",
        Some(Verdict::Faster) => "faster-beneath",
        _ => "unclear",
    };
    let (verdict, colour) = match (row.verdict, row.inclusive_verdict) {
        (Verdict::Slower, _) => (word, "slower"),
        (Verdict::Faster, _) => (word, "faster"),
        (Verdict::New | Verdict::Gone, _) if row.is_significant => (word, "one-sided"),
        (Verdict::Unclear, Some(Verdict::Slower)) => ("slower with callees".into(), inclusive_colour),
        (Verdict::Unclear, Some(Verdict::Faster)) => ("faster with callees".into(), inclusive_colour),
        _ => (word, "unclear"),
    };
    let method = report.comparison.method;
    // With a larger input everything is slower, so only growth beyond n log n is marked.
    let (verdict, colour, inclusive_colour) = match (method.scale, row.growth) {
        (None, _) => (verdict, colour, inclusive_colour),
        (Some(_), None) => ("unclear".into(), "unclear", "unclear"),
        (Some(_), Some(it)) => {
            (report.growth_in_short(it), if it.is_steep() { "slower" } else { "unclear" }, "unclear")
        }
    };
    json!({
        "key": key, "old": old, "new": new, "change": change, "margin": margin, "percent": percent,
        "verdict": verdict, "inclusive": inclusive, "calls": calls, "remark": remark,
        "values": row.values(method), "inclusiveValues": row.inclusive_values(method),
        "colour": colour, "inclusiveColour": inclusive_colour,
        "isOneSided": row.ids.contains(&None),
    })
}
