//! The heap's totals, and the function that leads each.

use itertools::Itertools;

use super::Total;
use crate::model::metric::Metric;
use crate::model::profile::{FunctionId, Profile};
use crate::model::view::View;
use crate::support::Samples;

pub struct HeapAccount<'p> {
    pub profile: &'p Profile,
    /// In the order of [`Metric::of_heap`].
    pub lines: Vec<HeapLine<'p>>,
}

pub struct HeapLine<'p> {
    pub total: Total<'p>,
    /// With its own part.
    pub leader: Option<(FunctionId, Samples)>,
}

impl<'p> HeapAccount<'p> {
    pub fn of(view: &View<'p>) -> Option<Self> {
        let profile = view.profile;
        let line = |metric: Metric| {
            let view = view.in_metric(profile.metrics.named(&metric.name)?);
            let own =
                view.samples.iter().map(|it| (profile.sampled_frame(it).function, it.weight)).into_grouping_map().sum();
            let leader = own.into_iter().max_by(|a, b| a.1.total_cmp(&b.1).then(b.0.cmp(&a.0)));
            Some(HeapLine { total: Total::of(&view), leader })
        };
        Some(Self { profile, lines: Metric::of_heap().into_iter().map(line).collect::<Option<_>>()? })
    }
}

impl HeapLine<'_> {
    pub fn mean_of_the_runs(&self) -> Samples {
        self.total.samples / self.total.runs as f64
    }
}
