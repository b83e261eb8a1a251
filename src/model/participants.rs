//! The threads or the processes of a profile, as the user knows them.

use std::path::Path;

use clap::ValueEnum;
use indexmap::IndexMap;
use itertools::Itertools;
use regex_lite::Regex;
use rustc_hash::FxHashSet;
use schemars::JsonSchema;
use serde::Serialize;

use crate::model::capture::Identity;
use crate::model::profile::{Profile, ThreadId};

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Unit {
    Thread,
    Process,
    /// All the processes of one executable.
    #[value(skip)]
    Program,
}

/// A thread or a process. All the processes of one MPI rank are one participant, over all runs.
#[derive(Clone, Debug, Default)]
pub struct Participant {
    pub label: String,
    pub pid: Option<u32>,
    pub tid: Option<u32>,
    pub rank: Option<u32>,
    /// Whether it stands for several that the recording does not tell apart.
    pub is_crowd: bool,
    pub threads: Vec<ThreadId>,
}

impl Unit {
    pub fn name(self) -> &'static str {
        match self {
            Self::Thread => "thread",
            Self::Process => "process",
            Self::Program => "program",
        }
    }

    pub fn counted(self, count: usize) -> String {
        match (self, count) {
            (_, 1) => format!("1 {}", self.name()),
            (Self::Process, _) => format!("{count} processes"),
            _ => format!("{count} {}s", self.name()),
        }
    }
}

impl Participant {
    /// The process that wrote a `gmon.out`.
    pub fn of_file(path: &Path) -> Self {
        Self { label: path.display().to_string(), pid: pid_in_name(path), ..Self::default() }
    }

    /// In the order of their ranks, and then of their numbers.
    pub fn all_in(profile: &Profile, unit: Unit) -> Vec<Self> {
        let identities = || profile.threads.iter().filter_map(|thread| thread.identity.as_ref());
        let has_folders = identities().any(|identity| identity.folder > 0);
        let has_runs = profile.threads.iter().any(|thread| thread.run > 0);
        let has_ranks = has_ranks(profile);
        let mut by_label: IndexMap<String, Self> = IndexMap::new();
        for (id, thread) in profile.threads.iter_enumerated() {
            let mut participant = match &thread.identity {
                Some(identity) if thread.has_stacks => Self::of(profile, identity, unit, has_ranks),
                Some(identity) => Self::of_file(identity.name.as_ref()),
                None => Self { label: profile.module_name(0.into()), is_crowd: true, ..Self::default() },
            };
            // Two hosts or two runs can hand out the same number.
            if let Some(identity) =
                thread.identity.as_ref().filter(|it| unit != Unit::Program && (it.rank.is_none() || !has_ranks))
            {
                participant.label.extend(has_folders.then(|| format!(", folder {}", identity.folder + 1)));
                participant.label.extend(has_runs.then(|| format!(", run {}", thread.run + 1)));
            }
            let pid = participant.pid;
            let known = by_label.entry(participant.label.clone()).or_insert(participant);
            known.threads.push(id);
            known.pid = known.pid.filter(|&known| Some(known) == pid);
        }
        let mut all: Vec<_> = by_label.into_values().collect();
        all.sort_by_key(|it| (it.rank.is_none(), it.rank, it.pid, it.tid));
        all
    }

    fn of(profile: &Profile, identity: &Identity, unit: Unit, has_ranks: bool) -> Self {
        let &Identity { pid, rank, program, .. } = identity;
        let numbered = |name: &str, number: Option<u32>| match number {
            Some(number) => format!("{name} ({number})"),
            None => format!("{name} (several)"),
        };
        let tid = if unit == Unit::Thread { identity.tid } else { None };
        let shown_rank = if has_ranks { rank } else { None };
        let (label, is_crowd) = match (unit, shown_rank) {
            (Unit::Program, _) => return Self { label: profile.module_name(program), ..Self::default() },
            (Unit::Process, Some(rank)) => (format!("rank {rank}"), false),
            (Unit::Process, None) => (numbered(&profile.module_name(program), pid), pid.is_none()),
            (Unit::Thread, Some(rank)) => (format!("{} of rank {rank}", numbered(&identity.name, tid)), tid.is_none()),
            (Unit::Thread, None) => (numbered(&identity.name, tid), tid.is_none()),
        };
        Self { label, pid, tid, rank, is_crowd, threads: Vec::new() }
    }

    fn identities<'p>(&self, profile: &'p Profile) -> impl Iterator<Item = (usize, &'p Identity)> {
        self.threads.iter().map(|&id| &profile.threads[id]).filter_map(|it| Some((it.run, it.identity.as_ref()?)))
    }

    /// Those that the recording does not tell apart count as one.
    pub fn processes(&self, profile: &Profile) -> usize {
        self.identities(profile).map(|(run, it)| (run, it.folder, it.pid)).unique().count()
    }

    /// Enough to tell it from the other processes of its program: its source files, or else its first arguments.
    pub fn arguments(&self, profile: &Profile) -> String {
        const SOURCE_EXTENSIONS: &str = "c cc cpp cxx c++ cu f f77 f90 f95 f03 f08 for m mm rs go java py";
        const MAX_CHARACTERS: usize = 48;
        let words = self.identities(profile).next().and_then(|(_, it)| it.command.get(1..)).unwrap_or_default();
        let is_a_source = |word: &&String| {
            let extension = Path::new(word).extension().filter(|_| !word.starts_with('-') && !word.contains(' '));
            extension.is_some_and(|extension| SOURCE_EXTENSIONS.split(' ').any(|it| extension.eq_ignore_ascii_case(it)))
        };
        // GCC names the file again without its folder.
        let mut sources = words.iter().filter(is_a_source).unique_by(|&word| Path::new(word).file_stem()).peekable();
        if sources.peek().is_some() {
            return sources.take(3).join(" ");
        }
        let all = words.join(" ");
        all.char_indices().nth(MAX_CHARACTERS).map_or(all.clone(), |(end, _)| format!("{}…", &all[..end]))
    }
}

/// The threads of processes that later became another program by `exec`.
pub fn replaced_threads(profile: &Profile) -> FxHashSet<ThreadId> {
    let identities =
        || profile.threads.iter_enumerated().filter_map(|(id, it)| Some((id, it.run, it.identity.as_ref()?)));
    let programs = identities().map(|(_, run, it)| ((run, it.folder, it.pid), it.program)).into_group_map();
    let was_replaced =
        |run, it: &Identity| it.pid.is_some() && programs[&(run, it.folder, it.pid)].last() != Some(&it.program);
    identities().filter(|&(_, run, identity)| was_replaced(run, identity)).map(|(id, ..)| id).collect()
}

/// One rank alone tells nobody apart, as in a batch job, where every process has rank 0.
pub fn has_ranks(profile: &Profile) -> bool {
    !profile.threads.iter().filter_map(|thread| thread.identity.as_ref()?.rank).all_equal()
}

/// Which participants a pattern means. A number is a rank if there is such a rank, and otherwise a PID or a thread's
/// number. Anything else is searched for in the labels.
pub fn meant_by(pattern: &Regex, unit: Unit, all: &[Participant]) -> Vec<bool> {
    let number = pattern.as_str().parse::<u32>().ok();
    let is_a_rank = all.iter().any(|it| it.rank == number);
    let is_meant = |it: &Participant| match (number, unit) {
        (None, _) => pattern.is_match(&it.label),
        (Some(_), Unit::Thread) => it.tid == number,
        (Some(_), Unit::Process) if is_a_rank => it.rank == number,
        (Some(_), _) => it.pid == number,
    };
    all.iter().map(is_meant).collect()
}

/// glibc puts the PID after `GMON_OUT_PREFIX`. A rank before it, or a copy's number after it, is smaller.
pub fn pid_in_name(profile: &Path) -> Option<u32> {
    profile.file_name()?.to_str()?.rsplit('.').map_while(|part| part.parse().ok()).max()
}
