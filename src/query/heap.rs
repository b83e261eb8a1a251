//! The heap's totals, and the function that leads each.

use itertools::Itertools;

use super::Total;
use crate::model::metric::Metric;
use crate::model::profile::{FunctionId, Profile};
use crate::model::view::View;
use crate::support::Samples;

pub struct HeapAccount<'p> {
    pub profile: &'p Profile,
    /// In the order of [`Metric::of_heap`]. A run of an earlier release lacks `lost`.
    pub lines: Vec<HeapLine<'p>>,
}

pub struct HeapLine<'p> {
    pub total: Total<'p>,
    /// With its own part.
    pub leader: Option<(FunctionId, Samples)>,
    pub is_measured: bool,
}

impl<'p> HeapAccount<'p> {
    pub fn of(view: &View<'p>) -> Option<Self> {
        let profile = view.profile;
        let line = |metric: Metric| {
            let metric = profile.metrics.named(&metric.name)?;
            let (view, is_measured) = (view.in_metric(metric), profile.why_unmeasured(metric).is_none());
            let own =
                view.samples.iter().map(|it| (profile.sampled_frame(it).function, it.weight)).into_grouping_map().sum();
            let leader = own.into_iter().max_by(|a, b| a.1.total_cmp(&b.1).then(b.0.cmp(&a.0)));
            Some(HeapLine { total: Total::of(&view), leader, is_measured })
        };
        let lines: Vec<_> = Metric::of_heap().into_iter().filter_map(line).collect();
        (!lines.is_empty()).then_some(Self { profile, lines })
    }
}

impl HeapLine<'_> {
    pub fn mean_of_the_runs(&self) -> Samples {
        self.total.samples / self.total.runs as f64
    }
}
