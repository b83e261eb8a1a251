//! What samples measure. A metric is data, which a saved run holds, so every view shows a new one with no code of its own.

use std::ops::Deref;

use index_vec::IndexVec;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::lifetime::Moment;

index_vec::define_index_type! { pub struct MetricId = u16; }

/// The metric that is shown when none is asked for.
pub const DEFAULT_METRIC: MetricId = MetricId::from_raw_unchecked(0);

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum MetricUnit {
    Seconds,
    Bytes,
    #[default]
    #[serde(other)]
    Count,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Metric {
    pub name: String,
    /// Weights are in this unit, except that those of time are in periods of the profile's sampling rate.
    pub unit: MetricUnit,
    /// The words that follow an amount, as in "2 seconds of waiting" or "5 MB leaked".
    pub meaning: String,
    /// Whether a weight of one is one sample that was taken.
    pub counts_samples: bool,
    /// Whether a sample belongs to the user's function that asked for it, rather than to `futex` or `malloc`.
    pub is_charged_to_caller: bool,
    /// Whether the total was counted, though its division among stacks may be sampled.
    pub has_exact_total: bool,
    /// Whether it was counted at each instruction. A sample's variance then applies only to its callers.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_exact_self: bool,
    /// Why its total may be wrong, in words that follow "because".
    #[serde(skip_serializing_if = "Option::is_none")]
    pub partial: Option<String>,
    /// The metrics whose samples count as its own too.
    pub includes: Vec<String>,
    /// How many decimals a count has. Only folded stacks have any.
    #[serde(skip)]
    pub decimals: u8,
}

impl Metric {
    pub const CPU: &str = "cpu";
    pub const WAITING: &str = "waiting";
    pub const WALL: &str = "wall";
    pub const ALLOCATIONS: &str = "allocations";
    pub const ALLOCATED: &str = "allocated";
    pub const PEAK: &str = "peak";
    pub const LEAKED: &str = "leaked";
    pub const LOST: &str = "lost";
    pub const INSTRUCTIONS: &str = "instructions";

    pub fn new(name: &str, unit: MetricUnit, meaning: &str) -> Self {
        Self { name: name.into(), unit, meaning: meaning.into(), ..Self::default() }
    }

    pub fn cpu() -> Self {
        Self { counts_samples: true, ..Self::new(Self::CPU, MetricUnit::Seconds, "of CPU time") }
    }

    pub fn waiting() -> Self {
        Self { is_charged_to_caller: true, ..Self::new(Self::WAITING, MetricUnit::Seconds, "of waiting") }
    }

    /// Its own samples are the time that a thread was ready and had no core.
    pub fn wall() -> Self {
        let includes = vec![Self::CPU.into(), Self::WAITING.into()];
        Self { includes, ..Self::new(Self::WALL, MetricUnit::Seconds, "of wall time") }
    }

    pub fn of_heap() -> [Self; 5] {
        let metrics = [
            (Self::ALLOCATIONS, MetricUnit::Count, "allocations"),
            (Self::ALLOCATED, MetricUnit::Bytes, "allocated"),
            (Self::PEAK, MetricUnit::Bytes, "live at the peak"),
            (Self::LEAKED, MetricUnit::Bytes, "leaked"),
            (Self::LOST, MetricUnit::Bytes, "lost"),
        ];
        metrics.map(|(name, unit, meaning)| Self {
            is_charged_to_caller: true,
            has_exact_total: true,
            ..Self::new(name, unit, meaning)
        })
    }

    /// Each sample is of one instruction, and its weight is how often that ran.
    #[cfg(any(can_count, test))]
    pub fn instructions() -> Self {
        let metric = Self::new(Self::INSTRUCTIONS, MetricUnit::Count, "instructions");
        Self { has_exact_total: true, has_exact_self: true, ..metric }
    }

    /// For a metric that is the state of the heap at one moment.
    pub fn moment(&self) -> Option<Moment> {
        match self.name.as_str() {
            Self::PEAK => Some(Moment::Peak),
            Self::LEAKED => Some(Moment::End),
            _ => None,
        }
    }

    pub fn is_time(&self) -> bool {
        self.unit == MetricUnit::Seconds
    }

    /// Whether the samples of `other` count as its own.
    pub fn covers(&self, other: &Metric) -> bool {
        self.name == other.name || self.includes.contains(&other.name)
    }
}

/// Those that a profile has, each name once.
#[derive(Clone, Debug, Default)]
pub struct Metrics(IndexVec<MetricId, Metric>);

impl Metrics {
    /// The numbers of the metrics that [`Metrics::of_recording`] starts with.
    pub const CPU: MetricId = DEFAULT_METRIC;
    pub const WAITING: MetricId = MetricId::from_raw_unchecked(1);
    pub const WALL: MetricId = MetricId::from_raw_unchecked(2);

    pub fn only(metric: Metric) -> Self {
        Self(vec![metric].into())
    }

    pub fn of_recording() -> Self {
        Self(vec![Metric::cpu(), Metric::waiting(), Metric::wall()].into())
    }

    /// A metric that is there already keeps its number, and is partial if either is.
    pub fn add(&mut self, metric: Metric) -> MetricId {
        let Some(id) = self.named(&metric.name) else { return self.0.push(metric) };
        self.0[id].partial = self.0[id].partial.take().or(metric.partial);
        id
    }

    pub fn named(&self, name: &str) -> Option<MetricId> {
        self.0.position(|metric| metric.name == name)
    }
}

impl Deref for Metrics {
    type Target = IndexVec<MetricId, Metric>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}
