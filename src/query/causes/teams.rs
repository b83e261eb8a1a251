//! Why the threads of OpenMP or the ranks of MPI spin, where uneven work does not explain it.

use std::collections::BTreeMap;

use index_vec::index_vec;

use super::cause::{Evidence, Finding, Place};
use crate::model::profile::{LocationId, Loss};
use crate::model::sample::Activity;
use crate::model::view::View;
use crate::query::{Region, Scaling};
use crate::support::Samples;

/// Of all the spinning.
const LEAST_SHARE_FOR_LACK_OF_CORES: f64 = 0.5;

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

/// While one thread has no core, all the others may spin for it. Spinning that the threads would also do on cores of
/// their own, because they take turns or one of them has more work or sleeps, does not count.
pub fn oversubscription(view: &View) -> Option<Finding> {
    let (profile, scaling) = (view.profile, Scaling::of(view)?);
    let mut work = index_vec![0.0; profile.threads.len()];
    let (mut spinning, mut in_mpi) = (0.0, 0.0);
    let mut by_location: BTreeMap<LocationId, Samples> = BTreeMap::new();
    for sample in view.samples.iter() {
        let loss = profile.functions[profile.sampled_owner(sample)].loss;
        let Some(loss @ (Loss::Barrier | Loss::Serial | Loss::Mpi)) = loss else {
            work[sample.thread] += sample.weight;
            continue;
        };
        // In the kernel it is falling asleep, or waking another thread.
        if sample.activity != Activity::Running {
            continue;
        }
        spinning += sample.weight;
        in_mpi += if loss == Loss::Mpi { sample.weight } else { 0.0 };
        if let Some(location) =
            profile.stacks.entries(sample.stack).skip(1).find(|&it| profile.users_part(it).is_some())
        {
            *by_location.entry(location).or_default() += sample.weight;
        }
    }
    for sample in scaling.wall.samples.iter().filter(|it| scaling.team.contains(&it.thread)) {
        if sample.wait().is_some_and(|kind| !kind.is_for_a_thread()) {
            work[sample.thread] += sample.weight;
        }
    }
    let mut busiest = vec![0.0; profile.runs()];
    for (thread, &work) in profile.threads.iter().zip(&work) {
        busiest[thread.run] = f64::max(busiest[thread.run], work);
    }
    let threads = scaling.threads as f64;
    let for_uneven_work = (threads * busiest.iter().sum::<f64>() - work.iter().sum::<f64>()).max(0.0);
    let samples = f64::min(spinning - for_uneven_work, (threads - 1.0) * scaling.ready);
    let (location, _) = by_location.into_iter().max_by(|a, b| a.1.total_cmp(&b.1))?;
    let evidence = Evidence::Oversubscribed {
        threads: scaling.threads,
        ready_seconds: scaling.total.value(scaling.ready),
        is_mpi: in_mpi > spinning / 2.0,
    };
    let finding = Finding { evidence, samples, place: Place::of(profile, location) };
    (samples >= LEAST_SHARE_FOR_LACK_OF_CORES * spinning).then_some(finding)
}
