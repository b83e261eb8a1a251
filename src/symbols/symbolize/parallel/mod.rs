//! Rewrites the stacks of OpenMP and MPI programs in the user's terms. The libraries' own frames say little, and may
//! have no names. So they make way for what the thread was doing there, and workers stand beneath their regions.

mod parse;
mod workers;

use itertools::Itertools;
use rustc_hash::FxHashMap;

use crate::model::profile::{Function, LocationId, Loss, ModuleId, Name, Profile, Sample, StackId, Text, WaitKind};
use crate::model::sample::Activity;

pub(super) fn explain(profile: &mut Profile) {
    if profile.threads.iter().all(|thread| !thread.has_stacks) {
        return;
    }
    let Some(parsed) = parse::all_stacks(profile) else { return };
    let mut labels = Labels::default();
    let team_sizes = profile.threads.iter().map(|thread| thread.process()).counts();
    for placed in workers::place(profile, &parsed) {
        // Folded stacks have no pid, and their one thread stands for all.
        let process @ (_, pid) = profile.threads[placed.sample.thread].process();
        let is_alone = pid.is_some() && team_sizes[&process] == 1;
        let sample = match placed.lost {
            // With nobody to wait for, a barrier or a `taskwait` only runs tasks.
            Some((Loss::Barrier, module)) if is_alone => {
                labels.put_on(placed.sample, placed.stack, Loss::Scheduling, module, profile)
            }
            Some((loss, module)) => labels.put_on(placed.sample, placed.stack, loss, module, profile),
            None => Sample { stack: placed.stack.unwrap_or(placed.sample.stack), ..placed.sample },
        };
        profile.samples.push(sample);
    }
}

#[derive(Default)]
struct Labels(FxHashMap<(&'static str, ModuleId), LocationId>);

impl Labels {
    /// A wait stays with the function that asked for it, and its kind tells the cause.
    fn put_on(
        &mut self,
        sample: Sample,
        stack: Option<StackId>,
        loss: Loss,
        module: ModuleId,
        profile: &mut Profile,
    ) -> Sample {
        let (name, kind) = match loss {
            Loss::Barrier => ("[OpenMP: spinning at a barrier]", Some(WaitKind::Barrier)),
            Loss::Critical => ("[OpenMP: spinning for a critical section]", Some(WaitKind::Critical)),
            Loss::Serial => ("[OpenMP: idle between regions]", None),
            Loss::Scheduling => ("[OpenMP: scheduling]", None),
            Loss::Mpi => ("", Some(WaitKind::Mpi)),
        };
        let activity = kind.filter(|_| sample.wait().is_some()).map_or(sample.activity, Activity::Waiting);
        let is_charged = profile.metrics[sample.metric].is_charged_to_caller;
        if let Some(stack) = stack.filter(|_| is_charged || loss == Loss::Mpi) {
            return Sample { stack, activity, ..sample };
        }
        let label = *self.0.entry((name, module)).or_insert_with(|| {
            let symbol: Text = name.as_bytes().into();
            let function = Function::new(module, Name::Qualified(name.into()), symbol);
            profile.add_label(Function { loss: Some(loss), ..function }, 0)
        });
        Sample { stack: profile.stacks.push(stack, label), activity, ..sample }
    }
}
