//! The files that a run spent its time on, in the report of `gmonr run`.

use std::io::{self, Write};

use schemars::JsonSchema;
use serde::Serialize;

use super::figures;
use super::finding::Finding;
use super::table::{Column, Table, TableStyle, Tone};
use crate::model::metric::Metric;
use crate::model::profile::Profile;
use crate::model::run::Counters;
use crate::query::{Clock, FileUse, View};
use crate::support::text::{lossy, printable};

const ROWS: usize = 5;
/// A row with less of the wall time is left out of the table, as is one that rests on a few samples.
const NOTABLE_SHARE: f64 = 0.05;
const NOTABLE_SECONDS: f64 = 0.02;

/// Seconds are summed over the threads and the runs.
#[derive(Serialize, JsonSchema)]
pub struct FileCallRow {
    /// `read`, `write`, `open`, `seek` or `sync`.
    call: &'static str,
    /// A path, or a name such as `pipe`. Null for a row of many files, and where it is not known.
    path: Option<String>,
    running_seconds: f64,
    waiting_seconds: f64,
    /// Half of the time goes to transfers of at most this size.
    typical_bytes: Option<f64>,
    /// How many times over each run read the file, if that is known to be several.
    times_read: Option<f64>,
    /// The user's function that the calls came from, and their place in it.
    function: String,
    file: Option<String>,
    line: Option<u32>,
}

pub struct FileCalls<'p> {
    profile: &'p Profile,
    rows: Vec<(FileUse<'p>, Option<f64>)>,
}

impl<'p> FileCalls<'p> {
    /// The view must not be folded.
    pub fn new(view: &View<'p>, counters: &Counters) -> Self {
        let (all, runs) = (FileUse::all_in(view), view.runs.len().max(1));
        let bytes_per_run = counters.read_bytes.unwrap_or(0) as f64 / runs as f64;
        let times_read: Vec<_> = all.iter().map(|row| row.times_read(&all, bytes_per_run, runs)).collect();
        Self { profile: view.profile, rows: all.into_iter().zip(times_read).collect() }
    }

    pub fn document(&self) -> Vec<FileCallRow> {
        let row = |(row, times_read): &(FileUse, Option<f64>)| FileCallRow {
            call: row.call.name(),
            path: row.file.map(String::from),
            running_seconds: row.running_seconds,
            waiting_seconds: row.waiting_seconds,
            typical_bytes: row.typical_bytes(),
            times_read: *times_read,
            function: self.profile.functions[row.function].name.full(),
            file: row.line.map(|at| lossy(&at.file)),
            line: row.line.map(|at| at.line),
        };
        self.rows.iter().map(row).collect()
    }

    fn notable(&self, clock: &Clock) -> impl Iterator<Item = &(FileUse<'p>, Option<f64>)> {
        let with_a_core =
            (clock.wall_seconds - clock.run_queue_seconds).max(clock.profiled_seconds) * clock.runs as f64;
        let least = NOTABLE_SECONDS.max(NOTABLE_SHARE * with_a_core);
        self.rows.iter().take_while(move |(row, _)| row.seconds() >= least).take(ROWS)
    }

    pub fn findings(&self, clock: &Clock) -> Vec<Finding> {
        let finding = |(row, times_read): &(FileUse, Option<f64>)| {
            let name = self.profile.functions[row.function].name.short();
            let time = figures::time_in_words(row.seconds(), false);
            let size = row.typical_bytes().map(|it| format!(", {} at a time", figures::bytes(it))).unwrap_or_default();
            let file = printable(row.file.unwrap_or("various files"));
            let message = format!("{name} takes {time} to {} {file}{size}{}.", row.call.name(), repeats(*times_read));
            let metric = if row.waiting_seconds > row.running_seconds { Metric::WAITING } else { Metric::CPU };
            Finding { line: row.line.cloned(), ..Finding::new(message, metric, Some(row.function)) }
        };
        self.notable(clock).map(finding).collect()
    }

    pub fn write(&self, out: &mut impl Write, style: &TableStyle, clock: &Clock) -> io::Result<()> {
        if self.notable(clock).next().is_none() {
            return Ok(());
        }
        let others =
            [("Call", Column::Word), ("Each", Column::Number), ("From", Column::Name), ("File", Column::Aside)];
        let mut table = Table::of_numbers(&["Running", "Waiting"], &others);
        let seconds =
            |seconds: f64| if seconds >= 0.005 { figures::time(seconds, false) + " s" } else { String::new() };
        for (row, times_read) in self.notable(clock) {
            let name = style.spelling.of(&self.profile.functions[row.function].name);
            let cells = [
                seconds(row.running_seconds),
                seconds(row.waiting_seconds),
                row.call.name().into(),
                row.typical_bytes().map(figures::bytes).unwrap_or_default(),
                row.line.map_or(name.clone(), |at| format!("{name} ({})", at.short())),
                format!("{}{}", row.file.unwrap_or("(other files)"), repeats(*times_read)),
            ];
            table.add(cells, Tone::Plain);
        }
        table.write(out, style)?;
        writeln!(out)
    }
}

fn repeats(times_read: Option<f64>) -> String {
    times_read.map(|times| format!(", read {times:.0} times over")).unwrap_or_default()
}
