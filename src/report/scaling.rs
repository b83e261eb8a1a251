//! What an OpenMP or MPI program loses by running in parallel, in the report of `gmonr run`.

use std::io::{self, Write};

use schemars::JsonSchema;
use serde::Serialize;

use super::figures;
use super::keys::FunctionKeys;
use super::table::{Column, Table, TableStyle, Tone};
use crate::model::profile::Loss;
use crate::query::{Lost, Scaling};
use crate::support::Samples;

/// A smaller loss gets no row.
const NOTABLE_PERCENT: f64 = 0.5;
const NOTABLE_READY_PERCENT: f64 = 10.0;

/// Seconds are summed over the threads and the runs.
#[derive(Serialize, JsonSchema)]
pub struct ScalingDocument {
    /// Those that worked in a region or called MPI.
    threads: usize,
    /// Their whole lives, and the serial time before they were started.
    thread_seconds: f64,
    /// The part of that in which they were ready and had no core. The table's shares are of the rest.
    ready_seconds: f64,
    /// The share of the wall time outside all OpenMP regions. Null without OpenMP.
    serial_percent: Option<f64>,
    /// The largest first.
    losses: Vec<LossRow>,
}

#[derive(Serialize, JsonSchema)]
struct LossRow {
    cause: Loss,
    spinning_seconds: f64,
    asleep_seconds: f64,
    /// Where most of it arose.
    function: Option<FunctionKeys>,
}

impl Scaling<'_> {
    pub fn document(&self) -> ScalingDocument {
        let row = |lost: &Lost| LossRow {
            cause: lost.cause,
            spinning_seconds: self.total.value(lost.spinning),
            asleep_seconds: self.total.value(lost.asleep),
            function: lost.leader.map(|(function, _)| FunctionKeys::new(self.profile, function)),
        };
        ScalingDocument {
            threads: self.threads,
            thread_seconds: self.total.value(self.total.samples),
            ready_seconds: self.total.value(self.ready),
            serial_percent: self.serial_share.map(|share| 100.0 * share),
            losses: self.losses.iter().map(row).collect(),
        }
    }

    pub fn write(&self, out: &mut impl Write, style: &TableStyle) -> io::Result<()> {
        let (total, lost) = (&self.total, self.losses.iter().map(Lost::all).fold(0.0, |sum, it| sum + it));
        let serial = self
            .serial_share
            .map(|share| format!(" {} of the wall time is serial.", figures::percent_in_words(100.0 * share)));
        let percent = |samples: Samples| 100.0 * samples / self.available();
        let ready = (total.percent(self.ready) >= NOTABLE_READY_PERCENT)
            .then(|| format!(" For another {}, the threads had no core.", figures::amount_in_words(self.ready, total)));
        let sentence = format!(
            "{} parallel threads had {} together, and lost {} of it.{}{}",
            self.threads,
            figures::amount_in_words(self.available(), total),
            figures::percent_in_words(percent(lost)),
            serial.unwrap_or_default(),
            ready.unwrap_or_default()
        );
        style.write_text(out, &sentence)?;
        writeln!(out)?;
        let words = [("Lost", Column::Word), ("Mostly in", Column::Name)];
        let mut table = Table::of_numbers(&["Share", "Spinning", "Asleep"], &words);
        let notable: Vec<_> = self.losses.iter().filter(|lost| percent(lost.all()) >= NOTABLE_PERCENT).collect();
        for lost in &notable {
            let leader = lost.leader.map(|(function, _)| &self.profile.functions[function]);
            let leader = leader.map(|function| figures::with_line(&style.spelling.of(&function.name), function));
            let [spinning, asleep] = [lost.spinning, lost.asleep].map(|samples| figures::amount(samples, total));
            let share = figures::percent(percent(lost.all()));
            table.add([share, spinning, asleep, words_for(lost.cause).into(), leader.unwrap_or_default()], Tone::Plain);
        }
        if notable.is_empty() {
            return Ok(());
        }
        table.write(out, style)?;
        writeln!(out)
    }
}

fn words_for(cause: Loss) -> &'static str {
    match cause {
        Loss::Barrier => "at barriers",
        Loss::Critical => "to critical sections",
        Loss::Serial => "between regions",
        Loss::Scheduling => "to scheduling",
        Loss::Mpi => "in MPI",
    }
}
