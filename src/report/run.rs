//! The report of `gmonr run`.

use std::io::{self, Write};
use std::path::Path;

use schemars::JsonSchema;
use serde::Serialize;

use super::file_calls::{FileCallRow, FileCalls};
use super::finding::Finding;
use super::heap::HeapDocument;
use super::regions::{self, RegionRow};
use super::scaling::ScalingDocument;
use super::table::TableStyle;
use super::top::{Top, TopDocument};
use super::waits::{self, LongWaitRow};
use crate::formats::saved::Manifest;
use crate::model::metric::Metric;
use crate::model::run::Counters;
use crate::query::causes::Cause;
use crate::query::{self, Clock, HeapAccount, LongWait, NextStep, Ranking, Region, Scaling, SystemCode, Times, View};

/// The clocks of `gmonr run`, and the keys of `gmonr top`.
#[derive(Serialize, JsonSchema)]
pub struct RunDocument {
    command: Vec<String>,
    /// The folder given with `-o`, or else the one in the cache. Null if the run could not be kept.
    saved_to: Option<String>,
    /// Null if the only run was counted.
    clock: Option<Clock>,
    /// Null if the only run was counted, and for firmware.
    counters: Option<Counters>,
    /// Null unless the program ran OpenMP regions or called MPI.
    scaling: Option<ScalingDocument>,
    /// Null unless the heap was recorded.
    heap: Option<HeapDocument>,
    /// Where the program waited most, if waiting is a notable part of the wall time.
    longest_waits: Vec<LongWaitRow>,
    /// The OpenMP regions that were counted, the longest first.
    regions: Vec<RegionRow>,
    /// The time in system calls on files, by the user's line. The longest comes first.
    file_calls: Vec<FileCallRow>,
    #[serde(flatten)]
    top: TopDocument,
}

/// How many rows the table has, unless the user says.
const ROWS: usize = 10;

pub struct RunReport<'r> {
    pub(super) times: &'r Times<'r>,
    pub(super) command: &'r [String],
    pub(super) saved_to: Option<&'r Path>,
    pub clock: Option<Clock>,
    counters: Counters,
    heap: Option<HeapAccount<'r>>,
    scaling: Option<Scaling<'r>>,
    pub longest_waits: Vec<LongWait>,
    regions: Vec<Region>,
    file_calls: FileCalls<'r>,
}

impl<'r> RunReport<'r> {
    pub fn new(times: &'r Times<'r>, unfolded: &View<'r>, manifest: &'r Manifest, saved_to: Option<&'r Path>) -> Self {
        let clock = Clock::of_samples(&manifest.runs, &times.total);
        let waiting =
            clock.and_then(|clock| clock.notable_waiting()).map(|seconds| seconds * f64::from(times.profile.rate));
        let counters = query::counters_of(&manifest.runs);
        Self {
            times,
            command: &manifest.command,
            saved_to,
            clock,
            heap: HeapAccount::of(&times.view),
            scaling: Scaling::of(&times.view),
            regions: Region::all_in(&times.view),
            file_calls: FileCalls::new(unfolded, &counters),
            counters,
            longest_waits: waiting.map_or(Vec::new(), |samples| longest_waits(&times.view, samples)),
        }
    }

    fn top(&self) -> Top<'r, 'r> {
        Top::new(self.times, &Ranking::default())
    }

    /// `system_code` is what the self times include, if they do. Without a limit, only rows that say something are shown.
    pub fn write_tables(
        &self,
        out: &mut impl Write,
        style: &TableStyle,
        system_code: Option<&SystemCode>,
        limit: Option<usize>,
    ) -> io::Result<()> {
        if let Some(heap) = &self.heap {
            heap.write(out, style)?;
        }
        if let Some(clock) = &self.clock {
            clock.write(out, style, &self.counters)?;
        }
        if let Some(scaling) = &self.scaling {
            scaling.write(out, style)?;
        }
        if let Some(clock) = &self.clock {
            regions::write(out, style, self.times.profile, &self.regions, clock)?;
            self.file_calls.write(out, style, clock)?;
        }
        waits::write_sentence(out, style, self.times, &self.longest_waits)?;
        let mut top = self.top().with_system_code(system_code);
        let limit = limit.unwrap_or_else(|| top.put_telling_rows_first().min(ROWS));
        top.write_table(out, style, limit)
    }

    pub fn findings_on_files(&self) -> Vec<Finding> {
        self.clock.map_or(Vec::new(), |clock| self.file_calls.findings(&clock))
    }

    pub(super) fn next_step(&self, causes: &[Cause]) -> NextStep {
        NextStep::after(self.times, self.clock.as_ref(), self.heap.as_ref(), &self.longest_waits, causes)
    }

    pub fn document(&self, limit: usize) -> RunDocument {
        RunDocument {
            command: self.command.into(),
            saved_to: self.saved_to.map(|folder| folder.display().to_string()),
            clock: self.clock,
            counters: self.clock.filter(|clock| clock.halted_seconds.is_none()).map(|_| self.counters.clone()),
            scaling: self.scaling.as_ref().map(Scaling::document),
            heap: self.heap.as_ref().map(HeapAccount::document),
            longest_waits: waits::rows(self.times, &self.longest_waits),
            regions: regions::rows(self.times.profile, &self.regions),
            file_calls: self.file_calls.document(),
            top: self.top().document(limit),
        }
    }

    pub fn write_csv(&self, out: &mut impl Write, limit: usize) -> io::Result<()> {
        self.top().write_csv(out, limit)
    }
}

fn longest_waits(running: &View, stalled: f64) -> Vec<LongWait> {
    let waiting = running.profile.metrics.named(Metric::WAITING).map(|metric| running.in_metric(metric));
    waiting.map_or(Vec::new(), |waiting| query::longest_waits(running, &waiting, stalled))
}
