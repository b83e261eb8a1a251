//! Why the threads of OpenMP or the ranks of MPI spin, where uneven work does not explain it.

use index_vec::index_vec;

use super::cause::{Evidence, Finding, Place};
use crate::model::profile::{Loss, Profile, Sample};
use crate::model::sample::Activity;
use crate::model::view::View;
use crate::query::scaling::{Region, Scaling, is_in_a_region};
use crate::support::{Samples, heaviest};

/// Of all the spinning.
const LEAST_SHARE_FOR_LACK_OF_CORES: f64 = 0.5;

/// Some of the scheduling is a wait for the other threads' work.
const LEAST_SCHEDULING_PER_WORK: f64 = 2.0;

/// Entering and leaving a region costs a thread no more than this. The rest of its time in the library is waiting.
const MAX_SECONDS_TO_ENTER: f64 = 5e-6;

/// The regions that cost more to enter and leave than the work in them takes, together.
pub fn small_regions(view: &View) -> Option<Finding> {
    let regions = Region::all_in(view);
    let threads = regions.first().and_then(|_| Scaling::of(view)).map_or(1, |scaling| scaling.threads);
    let cost_of = |it: &Region| it.library_seconds.min(it.count as f64 * threads as f64 * MAX_SECONDS_TO_ENTER);
    let small: Vec<_> = regions.iter().filter(|it| cost_of(it) > it.work_seconds).collect();
    let worst = small.iter().max_by(|a, b| cost_of(a).total_cmp(&cost_of(b)))?;
    Some(Finding {
        evidence: Evidence::SmallRegions {
            count: worst.count,
            mean_seconds: worst.mean_seconds(),
            others: small.len() - 1,
        },
        samples: small.iter().map(|it| cost_of(it)).sum::<f64>() * f64::from(view.profile.rate),
        place: Place::of(view.profile, worst.location),
    })
}

/// Tasks, or chunks of a loop, that cost far more to hand out than the work in them takes.
pub fn small_tasks(view: &View) -> Option<Finding> {
    let profile = view.profile;
    let (scheduling, others): (Vec<&Sample>, Vec<_>) =
        view.samples.iter().partition(|sample| loss_of(profile, sample) == Some(Loss::Scheduling));
    let is_work = |sample: &&Sample| loss_of(profile, sample).is_none() && is_in_a_region(profile, sample);
    let work: Samples = others.into_iter().filter(is_work).map(|sample| sample.weight).sum();
    let samples = scheduling.iter().map(|sample| sample.weight).sum();
    let place = hottest_caller(profile, &scheduling)?;
    (samples > LEAST_SCHEDULING_PER_WORK * work).then_some(Finding { evidence: Evidence::SmallTasks, samples, place })
}

fn loss_of(profile: &Profile, sample: &Sample) -> Option<Loss> {
    profile.functions[profile.sampled_owner(sample)].loss
}

/// The user's call into the library that has most of these samples.
fn hottest_caller(profile: &Profile, samples: &[&Sample]) -> Option<Place> {
    let caller =
        |sample: &Sample| profile.stacks.entries(sample.stack).skip(1).find(|&it| profile.users_part(it).is_some());
    let (location, _) = heaviest(samples.iter().filter_map(|sample| Some((caller(sample)?, sample.weight))))?;
    Some(Place::of(profile, location))
}

/// While one thread has no core, all the others may spin for it. Spinning that the threads would also do on cores of
/// their own, because one of them has more work or they take turns, does not count.
pub fn oversubscription(view: &View) -> Option<Finding> {
    let (profile, scaling) = (view.profile, Scaling::of(view)?);
    let mut work = index_vec![0.0; profile.threads.len()];
    let mut spins = Vec::new();
    for sample in view.samples.iter() {
        match loss_of(profile, sample) {
            None | Some(Loss::Critical | Loss::Scheduling) => work[sample.thread] += sample.weight,
            // In the kernel it is falling asleep, or waking another thread.
            _ if sample.activity != Activity::Running => {}
            _ => spins.push(sample),
        }
    }
    let spinning: Samples = spins.iter().map(|sample| sample.weight).sum();
    let in_mpi: Samples = spins.iter().filter(|it| loss_of(profile, it) == Some(Loss::Mpi)).map(|it| it.weight).sum();
    let mut busiest = vec![0.0; profile.runs()];
    for (thread, &work) in profile.threads.iter().zip(&work) {
        busiest[thread.run] = f64::max(busiest[thread.run], work);
    }
    let threads = scaling.threads as f64;
    let for_uneven_work = (threads * busiest.iter().sum::<f64>() - work.iter().sum::<f64>()).max(0.0);
    let samples = f64::min(spinning - for_uneven_work, (threads - 1.0) * scaling.ready);
    let evidence = Evidence::Oversubscribed {
        threads: scaling.threads,
        ready_seconds: scaling.total.value(scaling.ready),
        is_mpi: in_mpi > spinning / 2.0,
    };
    let finding = Finding { evidence, samples, place: hottest_caller(profile, &spins)? };
    (samples >= LEAST_SHARE_FOR_LACK_OF_CORES * spinning).then_some(finding)
}
