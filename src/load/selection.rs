//! The part of a profile that the user asked for with `--thread`, `--process` and `--waiting`.

use std::path::Path;

use index_vec::index_vec;
use itertools::Itertools;
use regex_lite::Regex;

use crate::formats::gmon;
use crate::load::Input;
use crate::model::profile::Profile;
use crate::query::{self, Participant, Unit, meant_by};
use crate::support::error::{Error, Result};

const LABELS_IN_A_HINT: usize = 5;

/// No pattern means all.
#[derive(Clone, Copy, Default)]
pub struct Selection<'s> {
    pub threads: &'s [Regex],
    pub processes: &'s [Regex],
    pub waiting: bool,
}

impl Selection<'_> {
    pub(super) fn narrow_recording(self, mut profile: Profile) -> Result<Profile> {
        for (unit, patterns) in [(Unit::Process, self.processes), (Unit::Thread, self.threads)] {
            if !patterns.is_empty() {
                let all = Participant::all_in(&profile, unit);
                let mut is_wanted = index_vec![false; profile.threads.len()];
                for (participant, is_chosen) in all.iter().zip(choose(patterns, unit, &all)?) {
                    participant.threads.iter().for_each(|&thread| is_wanted[thread] = is_chosen);
                }
                profile = query::only_threads(profile, |thread| is_wanted[thread]);
            }
        }
        Ok(if self.waiting { query::waiting(profile) } else { profile })
    }

    /// Each `gmon.out` is one process, so only the chosen ones are read.
    pub(super) fn narrow_files(self, mut input: Input) -> Result<Input> {
        if self.waiting || !self.threads.is_empty() {
            return Err(needs_a_recording(&input, if self.waiting { "waiting" } else { "threads" }));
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

pub(super) fn needs_a_recording(input: &Input, what: &str) -> Error {
    let file = input.runs.iter().flatten().next().map_or(Path::new(""), |file| file);
    let hint = "record the program with `gmonr run -o saved -- PROGRAM`, and name that folder";
    Error::in_file(file, format!("the C library's profiles hold nothing about {what}"), hint)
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
