//! How often each OpenMP region was entered, how long it lasted, and how much of that was work.

use indexmap::IndexMap;
use rustc_hash::FxHashSet;

use super::Total;
use crate::model::observation::Fact;
use crate::model::profile::{LocationId, ThreadId};
use crate::model::sample::Activity;
use crate::model::view::View;

/// Its times are summed over its entries.
pub struct Region {
    /// The call that starts it.
    pub location: LocationId,
    pub count: u64,
    /// The wall time of the threads that start it.
    pub seconds: f64,
    /// Over all its threads: their CPU time in its own code, and in OpenMP's library.
    pub work_seconds: f64,
    pub library_seconds: f64,
    /// Their time asleep in that library.
    pub asleep_seconds: f64,
}

impl Region {
    /// The longest first. One that no sample found is left out.
    pub fn all_in(view: &View) -> Vec<Self> {
        let mut regions: IndexMap<LocationId, (Self, FxHashSet<ThreadId>)> = IndexMap::new();
        for observation in view.observations() {
            if let (Fact::Regions { count }, Some(&location)) = (&observation.fact, observation.frames.first()) {
                let (region, starters) =
                    regions.entry(location).or_insert_with(|| (Self::at(location), Default::default()));
                region.count = region.count.saturating_add(*count);
                starters.insert(observation.thread);
            }
        }
        if regions.is_empty() {
            return Vec::new();
        }
        let (profile, wall) = (view.profile, view.in_wall_time());
        let total = Total::of(&wall);
        for sample in wall.samples.iter() {
            let Some(index) = profile.stacks.entries(sample.stack).filter_map(|it| regions.get_index_of(&it)).last()
            else {
                continue;
            };
            let ((region, starters), seconds) = (&mut regions[index], total.value(sample.weight));
            // After a tail call into OpenMP, the call that was counted is that of the function with the region.
            let forks = profile.stacks.entries(sample.stack).filter(|location| profile.forks.contains(location));
            region.location = forks.last().unwrap_or(region.location);
            region.seconds += if starters.contains(&sample.thread) { seconds } else { 0.0 };
            let is_lost = profile.functions[profile.owner_at(profile.stacks[sample.stack].top)].loss.is_some();
            match sample.activity {
                Activity::Waiting(kind) if kind.is_for_a_thread() => region.asleep_seconds += seconds,
                Activity::Ready => {}
                _ if is_lost => region.library_seconds += seconds,
                _ => region.work_seconds += seconds,
            }
        }
        let mut merged: IndexMap<LocationId, Self> = IndexMap::new();
        for (region, _) in regions.into_values().filter(|(region, _)| region.count > 0) {
            merged.entry(region.location).or_insert(Self::at(region.location)).add(&region);
        }
        merged.sort_by(|_, a, _, b| b.seconds.total_cmp(&a.seconds));
        merged.into_values().collect()
    }

    fn add(&mut self, other: &Self) {
        self.count = self.count.saturating_add(other.count);
        self.seconds += other.seconds;
        self.work_seconds += other.work_seconds;
        self.library_seconds += other.library_seconds;
        self.asleep_seconds += other.asleep_seconds;
    }

    fn at(location: LocationId) -> Self {
        Self { location, count: 0, seconds: 0.0, work_seconds: 0.0, library_seconds: 0.0, asleep_seconds: 0.0 }
    }

    pub fn mean_seconds(&self) -> f64 {
        self.seconds / self.count as f64
    }

    /// Of its threads' time, without that in which they had no core.
    pub fn share_of_work(&self) -> f64 {
        self.work_seconds / (self.work_seconds + self.library_seconds + self.asleep_seconds).max(f64::MIN_POSITIVE)
    }
}
