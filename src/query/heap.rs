//! The heap's totals, and the function that leads each.

use super::Total;
use crate::model::metric::Metric;
use crate::model::profile::{FunctionId, Profile, Sample};
use crate::model::view::View;
use crate::support::{Samples, heaviest};

/// A function that makes this share of the allocations, for several callers, is a wrapper such as `xmalloc`.
const SHARE_OF_A_WRAPPER: f64 = 0.95;
const MAX_WRAPPERS: usize = 3;

pub struct HeapAccount<'p> {
    pub profile: &'p Profile,
    /// In the order of [`Metric::of_heap`]. A run of an earlier release lacks `lost`.
    pub lines: Vec<HeapLine<'p>>,
    /// Those that nearly all blocks pass through, from the innermost outwards. Their callers lead in their place.
    pub wrappers: Vec<FunctionId>,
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
        let wrappers = wrappers_in(&view.in_metric(profile.metrics.named(Metric::ALLOCATIONS)?));
        let line = |metric: Metric| {
            let metric = profile.metrics.named(&metric.name)?;
            let (view, is_measured) = (view.in_metric(metric), profile.why_unmeasured(metric).is_none());
            Some(HeapLine { total: Total::of(&view), leader: leader_beyond(&view, &wrappers), is_measured })
        };
        let lines: Vec<_> = Metric::of_heap().into_iter().filter_map(line).collect();
        (!lines.is_empty()).then_some(Self { profile, lines, wrappers })
    }

    /// `None` if no process could be searched for lost blocks.
    pub fn lost(&self) -> Option<&HeapLine<'p>> {
        self.lines.iter().find(|line| line.total.metric.name == Metric::LOST && line.is_measured)
    }
}

/// Of the innermost functions that are not among `skipped`, the one with the most, and its part.
fn leader_beyond(view: &View, skipped: &[FunctionId]) -> Option<(FunctionId, Samples)> {
    let function_of = |sample: &Sample| view.profile.functions_on(sample).find(|it| !skipped.contains(it));
    let (function, part) = heaviest(view.samples.iter().map(|it| (function_of(it), it.weight)))?;
    Some((function?, part))
}

/// A function that has only one chain of callers is the place to look itself, and no wrapper.
fn wrappers_in(allocations: &View) -> Vec<FunctionId> {
    let (mut shared, all) = (Vec::new(), Total::of(allocations).samples);
    while let Some((function, part)) = leader_beyond(allocations, &shared).filter(|_| shared.len() <= MAX_WRAPPERS) {
        if part < SHARE_OF_A_WRAPPER * all {
            return shared;
        }
        shared.push(function);
    }
    Vec::new()
}

impl HeapLine<'_> {
    pub fn mean_of_the_runs(&self) -> Samples {
        self.total.samples / self.total.runs as f64
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::builder::{Builder, name};

    fn leader(stacks: [(&str, f64); 2]) -> String {
        let mut builder = Builder::recorded();
        for (stack, count) in stacks {
            builder = builder.measures(Metric::of_heap()[0].clone(), stack, count);
        }
        let heap = HeapAccount::of(&builder.0.view()).unwrap();
        name(&builder.0, heap.lines[0].leader.unwrap().0).into()
    }

    #[test]
    fn the_callers_of_a_wrapper_lead_in_its_place() {
        assert_eq!(leader([("main parse xcalloc xmalloc", 70.0), ("main print xcalloc xmalloc", 30.0)]), "parse");
        assert_eq!(leader([("main parse keep", 99.0), ("main print", 1.0)]), "keep");
        assert_eq!(leader([("main parse keep", 70.0), ("main print", 30.0)]), "keep");
    }
}
