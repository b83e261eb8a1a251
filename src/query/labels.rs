//! What to call a function, so that two functions never read alike.

use index_vec::IndexVec;
use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::{StackSource, Times};
use crate::model::names::{BYTES_PER_NAME, Templates};
use crate::model::profile::{Function, FunctionId, Name, Profile};
use crate::support::parallel;
use crate::support::text::printable;

#[derive(Clone, Copy, PartialEq)]
pub enum Spelling {
    /// Without parameters and template arguments.
    Short,
    Full,
}

impl Spelling {
    /// Free of control characters.
    pub fn of(self, name: &Name) -> String {
        printable(&if self == Self::Full { name.full() } else { name.short() }).into()
    }
}

/// The better a function's standing, the stronger its claim to the plain name.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Standing {
    /// It has samples that do not depend on any estimate.
    Sampled,
    OnAStack,
    Cold,
}

fn standings(times: &Times) -> IndexVec<FunctionId, Standing> {
    let by_time = |id| if times.has_time(id) { Standing::OnAStack } else { Standing::Cold };
    let mut standings: IndexVec<FunctionId, _> = times.own.indices().map(by_time).collect();
    // Measured stacks all count, so that folding system code changes no name.
    let is_measured = times.total.stacks == StackSource::Measured;
    for step in times.steps.list.iter().filter(|step| step.within > 0.0 || (is_measured && step.total.all > 0.0)) {
        standings[times.profile.frames[step.frame].function] = Standing::Sampled;
    }
    standings
}

pub struct Labels(FxHashMap<FunctionId, String>);

impl Labels {
    /// A function is told apart only from those of its own standing or better, so its label is the same in every view.
    pub fn new(times: &Times, spelling: Spelling, wanted: impl IntoIterator<Item = FunctionId>) -> Self {
        let (functions, standings) = (&times.profile.functions, standings(times));
        let spell =
            |ids: &[FunctionId]| parallel::map(ids, ids.len() * BYTES_PER_NAME, |&id| spelling.of(&functions[id].name));
        let wanted: Vec<_> = wanted.into_iter().sorted_unstable().dedup().collect();
        let mut namesakes: FxHashMap<String, Vec<FunctionId>> = FxHashMap::default();
        for (name, &id) in spell(&wanted).into_iter().zip(&wanted) {
            namesakes.entry(name).or_default().push(id);
        }
        let lowest = wanted.iter().map(|&id| standings[id].min(Standing::OnAStack)).max();
        let is_rival = |id: &FunctionId| Some(standings[*id]) <= lowest && wanted.binary_search(id).is_err();
        let rivals: Vec<_> = functions.indices().filter(is_rival).collect();
        for (name, id) in spell(&rivals).into_iter().zip(rivals) {
            namesakes.entry(name).and_modify(|ids| ids.push(id));
        }

        let groups: Vec<_> = namesakes.into_iter().collect();
        let labels = parallel::map(&groups, wanted.len() * BYTES_PER_NAME, |(name, ids)| {
            label_namesakes(times, spelling, &standings, name, ids.clone())
        });
        Self(labels.into_iter().flatten().collect())
    }

    pub fn get(&self, function: FunctionId) -> Option<&String> {
        self.0.get(&function)
    }

    /// For rows that are not functions, such as symbols: labels that differ among these rows.
    pub fn among(profile: &Profile, spelling: Spelling, rows: &[(&Name, &Function)]) -> Vec<String> {
        tell_apart(profile, spelling, rows, rows.iter().map(|(name, _)| spelling.of(name)).collect())
    }
}

impl std::ops::Index<FunctionId> for Labels {
    type Output = String;

    fn index(&self, function: FunctionId) -> &String {
        &self.0[&function]
    }
}

fn label_namesakes(
    times: &Times,
    spelling: Spelling,
    standings: &IndexVec<FunctionId, Standing>,
    name: &str,
    mut ids: Vec<FunctionId>,
) -> Vec<(FunctionId, String)> {
    ids.sort_by(|&a, &b| standings[a].cmp(&standings[b]).then(times.own[b].total_cmp(&times.own[a])).then(a.cmp(&b)));
    let (functions, mut labels) = (&times.profile.functions, Vec::new());
    for equals in ids.chunk_by(|&a, &b| standings[a] == standings[b]) {
        let start = labels.len();
        let members: Vec<_> =
            ids[..start + equals.len()].iter().map(|&id| (&functions[id].name, &functions[id])).collect();
        let distinct = tell_apart(times.profile, spelling, &members, vec![name.into(); members.len()]);
        labels.extend(equals.iter().copied().zip(distinct.into_iter().skip(start)));
    }
    labels
}

/// Namesakes get the first of these that differs among them: a template's first argument, the place, the module, the
/// whole path. Those that still read alike are numbered.
fn tell_apart(
    profile: &Profile,
    spelling: Spelling,
    members: &[(&Name, &Function)],
    mut labels: Vec<String>,
) -> Vec<String> {
    if labels.len() < 2 {
        return labels;
    }
    if spelling == Spelling::Short {
        refine(&mut labels, |member, _| members[member].0.shortened(Templates::FirstArguments));
    }
    let mut append = |detail: &dyn Fn(&Function) -> Option<String>| {
        refine(&mut labels, |member, label| {
            detail(members[member].1).map_or(label.into(), |it| format!("{label} ({it})"))
        });
    };
    append(&|function| function.place().map(|at| at.short()));
    append(&|function| Some(profile.module_name(function.module)));
    append(&|function| function.place().map(|at| at.full()));
    let mut uses: FxHashMap<String, usize> = FxHashMap::default();
    for label in &mut labels {
        let number = uses.entry(label.clone()).and_modify(|uses| *uses += 1).or_insert(1);
        if *number > 1 {
            *label = format!("{label} #{number}");
        }
    }
    labels
}

/// Lengthens each set of equal labels, unless they would all still be equal.
fn refine(labels: &mut [String], longer: impl Fn(usize, &str) -> String) {
    let groups: Vec<_> = (0..labels.len()).into_group_map_by(|&member| &labels[member]).into_values().collect();
    for group in groups.into_iter().filter(|group| group.len() > 1) {
        let lengthened: Vec<_> = group.iter().map(|&member| longer(member, &labels[member])).collect();
        if !lengthened.iter().all_equal() {
            for (member, label) in group.into_iter().zip(lengthened) {
                labels[member] = printable(&label).into();
            }
        }
    }
}
