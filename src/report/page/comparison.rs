//! The page of a comparison: a view of each side, and a row for each function with its verdict.

use index_vec::IndexVec;
use serde::Serialize;

use super::view::{MAX_FUNCTIONS, View};
use super::{Choices, Page};
use crate::model::profile::FunctionId;
use crate::query::Inclusive;
use crate::query::diff::{NEW, OLD, Row, Verdict};
use crate::report::diff::DiffReport;
use crate::report::figures;
use crate::report::sources::Sources;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ComparisonData {
    outcome: Vec<String>,
    method: String,
    legend: Vec<String>,
    is_of_shares: bool,
    rows: Vec<Change>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Change {
    name: String,
    old: String,
    new: String,
    change: String,
    margin: String,
    percent: String,
    verdict: String,
    inclusive: String,
    calls: String,
    remark: String,
    values: [f64; 2],
    inclusive_values: [f64; 2],
    colour: &'static str,
}

impl Page {
    /// `sources` are the new side's. The old side's text has usually been overwritten by them.
    pub fn of_comparison(report: &DiffReport, sources: &mut Sources) -> Self {
        let comparison = report.comparison;
        let [old, new] = comparison.sides.map(|side| side.profile.module_name(0.into()));
        let mut page = Self::new(if old == new { new } else { format!("{old} → {new}") }, report.style.spelling);

        let rows = &comparison.rows[..comparison.rows.len().min(MAX_FUNCTIONS)];
        for (side, sources) in [(NEW, Some(sources)), (OLD, None)] {
            let of_side = comparison.sides[side];
            // A function's key is the number of its row. One without a row gets a key of its own beyond them.
            let beyond_the_rows = |id: FunctionId| rows.len() + 2 * id.index() + side;
            let mut keys: IndexVec<FunctionId, _> = of_side.profile.functions.indices().map(beyond_the_rows).collect();
            for (key, row) in rows.iter().enumerate() {
                if let Some(id) = row.ids[side] {
                    keys[id] = key;
                    page.catalogue.add_function(key, of_side.profile, id);
                }
            }
            let view = View { times: &of_side.times, spelling: page.spelling, keys, runs: of_side.runs() };
            page.add(&view, Choices { is_old_side: side == OLD, ..Choices::default() }, sources);
        }

        let names = report.labels(rows.iter().map(|row| row.ids));
        let failures = report.accusations().into_iter().map(|line| format!("Failed {line}"));
        page.catalogue.comparison = Some(ComparisonData {
            outcome: std::iter::once(report.outcome()).chain(failures).collect(),
            method: report.introduction(),
            legend: legend(report),
            is_of_shares: comparison.method.normalize,
            rows: rows.iter().zip(names).map(|(row, name)| Change::new(report, row, name)).collect(),
        });
        page
    }
}

impl Change {
    fn new(report: &DiffReport, row: &Row, name: String) -> Self {
        let [old, new, change, margin, percent, word, inclusive, calls, name, remark] = report.cells(row, name);
        let (verdict, colour) = match (row.verdict, row.inclusive_verdict) {
            (Verdict::Slower, _) => (word, "slower"),
            (Verdict::Faster, _) => (word, "faster"),
            (Verdict::New | Verdict::Gone, _) if row.is_significant => (word, "one-sided"),
            (Verdict::Unclear, Some(Verdict::Slower)) => ("slower with callees".into(), "slower-beneath"),
            (Verdict::Unclear, Some(Verdict::Faster)) => ("faster with callees".into(), "faster-beneath"),
            _ => (word, "unclear"),
        };
        let method = report.comparison.method;
        let (values, inclusive_values) = (row.values(method), row.inclusive_values(method));
        Self {
            name,
            old,
            new,
            change,
            margin,
            percent,
            verdict,
            inclusive,
            calls,
            remark,
            values,
            inclusive_values,
            colour,
        }
    }
}

fn legend(report: &DiffReport) -> Vec<String> {
    let new = &report.comparison.sides[NEW].times;
    let unclear = "A verdict of unclear means that noise could explain the change.".into();
    let times = new.inclusive.iter().copied().filter(Inclusive::is_estimate);
    [vec![unclear], figures::inclusive_legend(times, &new.total)].concat()
}
