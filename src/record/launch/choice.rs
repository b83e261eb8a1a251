//! Which of a command's programs are reported.

use std::path::PathBuf;

use rustc_hash::FxHashSet;

use super::watch::Outcome;
use super::{Session, profiles};
use crate::model::capture::ModuleId;
use crate::record::Recorded;
use crate::support::arena::Arena;
use crate::symbols::binary::Binary;

pub(super) struct Chosen {
    pub recorded: Recorded,
    /// The main one comes first, and there is at least that.
    pub programs: Vec<ModuleId>,
}

impl Session {
    /// The programs to report are those built with `-pg` if there are any, and otherwise all.
    pub(super) fn choose(&self, recorded: Recorded, has_profiles: bool) -> Option<Chosen> {
        let named = self.program.canonicalize().unwrap_or_default();
        let is_named = |module: ModuleId| recorded.files[module].path == named;
        let any_counts = has_profiles || recorded.programs.values().any(|program| program.counts_calls);
        let mut chosen: Vec<_> = (recorded.programs.iter())
            .filter(|&(&module, program)| match self.plan.executable {
                Some(_) => is_named(module),
                None => program.counts_calls || !any_counts,
            })
            .collect();
        chosen.sort_by_key(|&(&module, program)| {
            let has_file = recorded.files[module].bytes().is_some();
            std::cmp::Reverse((has_file, any_counts && is_named(module), program.samples, is_named(module), module))
        });
        let programs: Vec<_> = chosen.into_iter().map(|(&module, _)| module).collect();
        (!programs.is_empty()).then_some(Chosen { recorded, programs })
    }

    /// The executable behind a launcher that wrote one of these profiles: a word of the command, or one that was seen.
    pub(super) fn writer_of(&self, files: &[PathBuf], outcome: &Outcome) -> Option<PathBuf> {
        if self.plan.executable.is_some() {
            return None;
        }
        let words = self.plan.command.iter().map(|word| which::which(word).unwrap_or(word.into()));
        let seen = outcome.tree.seen.values().filter_map(|member| member.executable.clone());
        let mut tried = FxHashSet::default();
        words.chain(seen).filter(|path| tried.insert(path.clone())).find(|path| {
            let arena = Arena::default();
            Binary::open(&arena, path, None).is_ok_and(|binary| {
                binary.writes_a_profile() && files.iter().any(|file| profiles::written_by(&binary, file).is_some())
            })
        })
    }
}
