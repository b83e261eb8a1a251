//! Time by thread or by process, and how evenly it is spread.

use std::io::{self, Write};

use itertools::Itertools;
use schemars::JsonSchema;
use serde::Serialize;

use super::table::{Column, Table, TableStyle, Tone};
use super::{TotalKeys, columns_in_unit, csv, figures};
use crate::model::profile::FunctionId;
use crate::query::{Extremes, Labels, Outlier, Share, Spread, Times, Total, Unit};
use crate::support::Samples;

const CSV_COLUMNS: &str =
    "name pid tid rank self_samples self_seconds percent error_seconds working_seconds hottest_function compared";

/// The time of each thread or process.
#[derive(Serialize, JsonSchema)]
pub struct SpreadDocument {
    by: Unit,
    #[serde(flatten)]
    total: TotalKeys,
    /// Of `working_seconds`, if at least two rows are compared.
    spread: Option<SpreadKeys>,
    /// The row that is furthest from the median, unless sampling error can explain that.
    outlier: Option<OutlierKeys>,
    /// The most `working_seconds` first.
    rows: Vec<ShareRow>,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct SpreadKeys {
    least_seconds: Option<f64>,
    mean_seconds: Option<f64>,
    most_seconds: Option<f64>,
    least_value: f64,
    mean_value: f64,
    most_value: f64,
    /// The name of the thread or process that has the least.
    least_in: String,
    /// And of the one that has the most.
    most_in: String,
}

#[derive(Serialize, JsonSchema)]
struct OutlierKeys {
    name: String,
    rank: Option<u32>,
    working_seconds: Option<f64>,
    /// The mean of the others.
    others_seconds: Option<f64>,
    /// The function that makes most of the difference.
    function: Option<String>,
}

#[derive(Serialize, JsonSchema)]
struct ShareRow {
    /// `NAME (NUMBER)`, `rank N`, an executable's name or the path of a profile.
    name: String,
    pid: Option<u32>,
    tid: Option<u32>,
    /// Its MPI rank.
    rank: Option<u32>,
    /// For a program: how many processes ran it.
    #[serde(skip_serializing_if = "Option::is_none")]
    processes: Option<usize>,
    /// For a process: its source files, or else its first arguments.
    #[serde(skip_serializing_if = "Option::is_none")]
    arguments: Option<String>,
    self_samples: f64,
    self_seconds: Option<f64>,
    /// Its share of all samples.
    percent: f64,
    /// One standard error of `self_seconds`.
    error_seconds: Option<f64>,
    /// Without the time within MPI or OpenMP.
    working_seconds: Option<f64>,
    /// The user's function that has most of that, with the libraries that it calls.
    hottest_function: Option<String>,
    /// False for an idle thread or process, a launcher, or a row that stands for several.
    compared: bool,
    self_value: f64,
    error_value: f64,
    working_value: f64,
}

impl SpreadKeys {
    pub fn new(Extremes { least, mean, most }: Extremes, spread: &Spread, total: &Total) -> Self {
        let [least_seconds, mean_seconds, most_seconds] = [least.0, mean, most.0].map(|it| total.seconds(it));
        let [least_value, mean_value, most_value] = [least.0, mean, most.0].map(|it| total.value(it));
        let [least_in, most_in] = [least.1, most.1].map(|share| spread.shares[share].participant.label.clone());
        Self { least_seconds, mean_seconds, most_seconds, least_value, mean_value, most_value, least_in, most_in }
    }
}

/// The least, the mean, the most, and who has that.
pub fn cells(Extremes { least, mean, most }: Extremes, spread: &Spread, total: &Total) -> [String; 4] {
    let amount = |samples| figures::amount(samples, total);
    [amount(least.0), amount(mean), amount(most.0), spread.shares[most.1].participant.label.clone()]
}

pub struct SpreadReport<'r> {
    times: &'r Times<'r>,
    spread: &'r Spread,
    rows: Vec<&'r Share>,
}

impl<'r> SpreadReport<'r> {
    pub fn new(times: &'r Times<'r>, spread: &'r Spread, filter: Option<&regex_lite::Regex>) -> Self {
        let rows = spread.shares.iter().filter(|share| filter.is_none_or(|it| it.is_match(&share.participant.label)));
        Self { times, spread, rows: rows.sorted_by(|a, b| b.working.total_cmp(&a.working)).collect() }
    }

    pub fn document(&self, limit: usize) -> SpreadDocument {
        let Self { times, spread, .. } = *self;
        let (total, name_of) = (&times.total, |id: FunctionId| times.profile.functions[id].name.full());
        let row = |share: &&Share| ShareRow {
            name: share.participant.label.clone(),
            pid: share.participant.pid,
            tid: share.participant.tid,
            rank: share.participant.rank,
            processes: self.processes_of(share),
            arguments: self.arguments_of(share),
            self_samples: share.samples,
            self_seconds: total.seconds(share.samples),
            percent: total.percent(share.samples),
            error_seconds: total.seconds(share.error()),
            working_seconds: total.seconds(share.working),
            hottest_function: share.hottest.map(name_of),
            compared: share.is_compared,
            self_value: total.value(share.samples),
            error_value: total.value(share.error()),
            working_value: total.value(share.working),
        };
        let outlier = |outlier: &Outlier| OutlierKeys {
            name: spread.shares[outlier.share].participant.label.clone(),
            rank: spread.shares[outlier.share].participant.rank,
            working_seconds: total.seconds(spread.shares[outlier.share].working),
            others_seconds: total.seconds(outlier.mean_of_others),
            function: outlier.cause.map(|(function, ..)| name_of(function)),
        };
        SpreadDocument {
            by: spread.unit,
            total: TotalKeys::new(total),
            spread: spread.working.map(|extremes| SpreadKeys::new(extremes, spread, total)),
            outlier: spread.outlier.as_ref().map(outlier),
            rows: self.rows.iter().take(limit).map(row).collect(),
        }
    }

    pub fn write_csv(&self, out: &mut impl Write, limit: usize) -> io::Result<()> {
        csv::write(out, &columns_in_unit(CSV_COLUMNS, &self.times.total), self.document(limit).rows)
    }

    fn processes_of(&self, share: &Share) -> Option<usize> {
        (self.spread.unit == Unit::Program).then(|| share.participant.processes(self.times.profile))
    }

    /// Ranks all have the same.
    fn arguments_of(&self, Share { participant, .. }: &Share) -> Option<String> {
        let has_its_own = self.spread.unit == Unit::Process && participant.rank.is_none() && !participant.is_crowd;
        has_its_own.then(|| participant.arguments(self.times.profile)).filter(|arguments| !arguments.is_empty())
    }

    fn amount(&self, samples: Samples) -> String {
        figures::amount_in_words(samples, &self.times.total)
    }

    /// Whether the time within MPI or OpenMP gets a column.
    fn has_parallel_time(&self) -> bool {
        self.spread.shares.iter().any(|share| share.in_parallel_libraries() >= 1.0)
    }

    pub fn write_table(&self, out: &mut impl Write, style: &TableStyle, limit: usize) -> io::Result<()> {
        let (shown, hidden) = self.rows.split_at(limit.min(self.rows.len()));
        let cause = self.spread.outlier.as_ref().and_then(|outlier| outlier.cause).map(|(function, ..)| function);
        let labels = Labels::new(self.times, style.spelling, shown.iter().filter_map(|it| it.hottest).chain(cause));
        style.write_text(out, &figures::headline(&self.times.total))?;
        writeln!(out)?;
        self.table_of(shown, &labels).write(out, style)?;
        style.write_closing(out, &self.closing(shown.len(), hidden.len(), &labels))
    }

    fn table_of(&self, shown: &[&Share], labels: &Labels) -> Table {
        let (total, unit, has_parallel_time) = (&self.times.total, self.spread.unit, self.has_parallel_time());
        let title = match unit {
            Unit::Thread => "Thread",
            Unit::Process => "Process",
            Unit::Program => "Program",
        };
        let mut table = Table::new(&[
            (if total.metric.is_time() { "Time" } else { "Total" }, Column::Number),
            ("±", Column::Spare),
            ("Share", Column::Number),
            ("Working", Column::Number),
            ("MPI, OpenMP", Column::Spare),
            ("Processes", Column::Number),
            (title, Column::Name),
            ("Arguments", Column::Aside),
            ("Mostly in", Column::Aside),
        ]);
        for share in shown {
            let split = [share.working, share.in_parallel_libraries()];
            let [working, parallel] =
                if has_parallel_time { split.map(|it| figures::amount(it, total)) } else { Default::default() };
            let cells = [
                figures::amount(share.samples, total),
                figures::amount_or_blank(share.error(), total),
                figures::percent(total.percent(share.samples)),
                working,
                parallel,
                self.processes_of(share).map(|count| count.to_string()).unwrap_or_default(),
                share.participant.label.clone(),
                self.arguments_of(share).unwrap_or_default(),
                share.hottest.map(|function| labels[function].clone()).unwrap_or_default(),
            ];
            table.add(cells, if share.is_compared || unit == Unit::Program { Tone::Plain } else { Tone::Faint });
        }
        table
    }

    fn closing(&self, shown: usize, hidden: usize, labels: &Labels) -> Vec<String> {
        let mut closing = Vec::new();
        if shown == 0 {
            closing.push("Nothing to list.".into());
        }
        if hidden > 0 {
            closing.push(format!("{} left out: --limit 0 shows all.", self.spread.unit.counted(hidden)));
        }
        closing.extend(self.comparison(labels));
        if self.spread.working.is_some() && self.spread.shares.iter().any(|share| !share.is_compared) {
            closing.push("Idle rows, launchers and rows that stand for several are not compared.".into());
        }
        closing
    }

    fn comparison(&self, labels: &Labels) -> Vec<String> {
        let Some(Extremes { least, mean, most }) = self.spread.working else { return Vec::new() };
        let [least, mean, most] = [least.0, mean, most.0].map(|it| self.amount(it));
        let what = match self.times.total.metric.is_time() {
            true if self.has_parallel_time() => "working time",
            true => "time",
            false => "amount",
        };
        let over = over(self.spread);
        let mut sentences =
            vec![format!("Over {over}, the least {what} is {least}, the mean {mean} and the most {most}.")];
        let Some(Outlier { share, mean_of_others, cause }) = self.spread.outlier else {
            sentences.push("None stands out by more than sampling error.".into());
            return sentences;
        };
        let share = &self.spread.shares[share];
        let [own, others] = [share.working, mean_of_others].map(|it| self.amount(it));
        let label = &share.participant.label;
        sentences.push(format!("Furthest out is {label}, with {own} where the others average {others}."));
        if let Some((function, own, others)) = cause {
            let (function, own, others) = (&labels[function], self.amount(own), self.amount(others));
            sentences.push(format!("It differs most in {function}: {own} against {others}."));
        }
        sentences
    }
}

/// `4 processes`, or `4 of the 6 threads`.
pub fn over(spread: &Spread) -> String {
    match (spread.compared().count(), spread.unit.counted(spread.shares.len())) {
        (compared, all) if compared == spread.shares.len() => all,
        (compared, all) => format!("{compared} of the {all}"),
    }
}
