//! The part of a profile that the user asked for with `--metric`, `--thread`, `--process`, `--from` and `--to`.

use std::path::Path;

use index_vec::{IndexVec, index_vec};
use itertools::Itertools;
use regex_lite::Regex;

use super::input::Input;
use crate::formats::gmon;
use crate::model::metric::{DEFAULT_METRIC, MetricId};
use crate::model::note::duration;
use crate::model::participants::{Participant, Unit, meant_by};
use crate::model::profile::{Profile, ThreadId};
use crate::model::time::Period;
use crate::model::view::Focus;
use crate::support::error::{Error, ErrorKind, Result};

const LABELS_IN_A_HINT: usize = 5;
const RECORD_IT: &str = "record the program with `gmonr run -o saved -- PROGRAM`, and name that folder";

/// No pattern means all.
#[derive(Clone, Copy, Default)]
pub struct Selection<'s> {
    pub metric: Option<&'s str>,
    pub threads: &'s [Regex],
    pub processes: &'s [Regex],
    pub from: Option<f64>,
    pub to: Option<f64>,
}

impl Selection<'_> {
    /// `source` is what the profile was read from.
    pub fn focus_on(self, profile: &Profile, source: &Path) -> Result<Focus> {
        let (metric, period) = (self.metric_of(profile, source)?, self.period_of(profile, source)?);
        if period.is_some() && profile.metrics[metric].moment().is_some() && profile.checkpoints.is_empty() {
            let cause = "it was saved by an earlier release, and does not say when its blocks were freed";
            return Err(Error::in_file(source, cause, "record the program again, or leave out --from and --to"));
        }
        Ok(Focus { metric, threads: self.threads_of(profile)?, period })
    }

    fn metric_of(self, profile: &Profile, source: &Path) -> Result<MetricId> {
        let Some(name) = self.metric else { return Ok(DEFAULT_METRIC) };
        let metric = profile.metrics.named(name).ok_or_else(|| {
            let at_hand = profile.metrics.iter().map(|metric| &metric.name).join(", ");
            Error::in_file(source, format!("it has no metric called {name}, only {at_hand}"), how_to_record(name))
                .of_kind(ErrorKind::NoSuchMetric)
        })?;
        // Zero would be a wrong figure.
        if let Some(reason) = profile.why_unmeasured(metric) {
            let cause = format!("it has no figure for {name}, because {reason}");
            return Err(Error::in_file(source, cause, "record a run that exits by itself"));
        }
        Ok(metric)
    }

    fn period_of(self, profile: &Profile, source: &Path) -> Result<Option<Period>> {
        if self.from.is_none() && self.to.is_none() {
            return Ok(None);
        }
        let period = self.from.unwrap_or(0.0)..self.to.unwrap_or(f64::INFINITY);
        if period.is_empty() {
            let cause = format!("there is no time from {} s to {} s", period.start, period.end);
            return Err(Error::usage(cause, "give --to a later time than --from"));
        }
        require_a_clock(profile, source)?;
        if period.start >= profile.duration() {
            let cause = format!("the run ended after {}, before --from {}", duration(profile.duration()), period.start);
            return Err(Error::in_file(source, cause, "give an earlier time; `gmonr top --timeline` shows the run"));
        }
        Ok(Some(period))
    }

    fn threads_of(self, profile: &Profile) -> Result<Option<IndexVec<ThreadId, bool>>> {
        if self.threads.is_empty() && self.processes.is_empty() {
            return Ok(None);
        }
        let mut is_wanted = index_vec![true; profile.threads.len()];
        for (unit, patterns) in [(Unit::Process, self.processes), (Unit::Thread, self.threads)] {
            if !patterns.is_empty() {
                let mut all = Participant::all_in(profile, unit);
                all.retain(|participant| participant.threads.iter().any(|&thread| is_wanted[thread]));
                for (participant, is_chosen) in all.iter().zip(choose(patterns, unit, &all)?) {
                    participant.threads.iter().for_each(|&thread| is_wanted[thread] &= is_chosen);
                }
            }
        }
        Ok(Some(is_wanted))
    }

    /// Each `gmon.out` is one process, so only the chosen ones are read.
    pub(super) fn narrow_files(self, mut input: Input) -> Result<Input> {
        if !self.threads.is_empty() {
            return Err(needs_a_recording(input.runs.iter().flatten().next().map_or(Path::new(""), |file| file)));
        }
        if self.processes.is_empty() {
            return Ok(input);
        }
        for run in &mut input.runs {
            *run = run.iter().map(|path| gmon::profiles_in(path)).flatten_ok().try_collect()?;
        }
        let all: Vec<_> = input.runs.iter().flatten().map(|file| Participant::of_file(file)).collect();
        let mut is_chosen = choose(self.processes, Unit::Process, &all)?.into_iter();
        for run in &mut input.runs {
            run.retain(|_| is_chosen.next() == Some(true));
        }
        input.runs.retain(|run| !run.is_empty());
        Ok(input)
    }
}

pub fn needs_a_recording(gmon_file: &Path) -> Error {
    Error::in_file(gmon_file, "a gmon.out holds nothing about threads", RECORD_IT)
}

pub fn require_a_clock(profile: &Profile, source: &Path) -> Result<()> {
    if profile.has_clock() {
        return Ok(());
    }
    Err(Error::in_file(source, "it has no clock, so it does not say when its samples were taken", RECORD_IT))
}

fn how_to_record(metric: &str) -> String {
    match metric {
        "cpu" | "waiting" | "wall" | "blocking" => RECORD_IT.into(),
        "instructions" => "count them with `gmonr run --count`".into(),
        "allocations" | "allocated" | "peak" | "leaked" | "lost" => {
            "record it with `gmonr run --heap`, which says why if it cannot see the heap".into()
        }
        _ => "choose one of those, or record one of the kernel's events with `gmonr run --event NAME`".into(),
    }
}

/// A pattern that means nobody is more likely a slip than a wish for an empty report.
fn choose(patterns: &[Regex], unit: Unit, all: &[Participant]) -> Result<Vec<bool>> {
    let mut is_chosen = vec![false; all.len()];
    for pattern in patterns {
        let is_meant = meant_by(pattern, unit, all);
        if !is_meant.contains(&true) {
            let labels = all.iter().take(LABELS_IN_A_HINT).map(|it| &it.label).join(", ");
            let name = unit.name();
            let hint = format!("choose from {labels}, or others that `gmonr top --by {name}` lists");
            return Err(Error::usage(format!("--{name} {pattern} matches no {name}"), hint));
        }
        is_chosen.iter_mut().zip(is_meant).for_each(|(is_chosen, is_meant)| *is_chosen |= is_meant);
    }
    Ok(is_chosen)
}
