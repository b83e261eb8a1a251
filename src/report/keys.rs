//! Groups of keys that several JSON documents share.

use std::collections::BTreeMap;

use itertools::Itertools;
use schemars::JsonSchema;
use serde::Serialize;

use crate::model::metric::{Metric, MetricUnit};
use crate::model::profile::{FunctionId, Profile, WaitKind};
use crate::query::{Inclusive, StackSource, Total, WaitKinds};
use crate::support::text::lossy;

#[derive(Serialize, JsonSchema)]
pub struct TotalKeys {
    /// Samples per second. Where the profile gives none, this is null and all seconds are samples.
    sample_rate: Option<u32>,
    /// How many saved runs were summed.
    runs: usize,
    /// Where the callers of the samples come from.
    stacks: StackSource,
    /// Whether all times are of waiting, as `--waiting` asks.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    waiting: bool,
    total_samples: u64,
    #[serde(flatten)]
    sum: SumKeys,
}

/// What was measured, and how much of it. In every document, the keys in seconds are null where the unit is another.
#[derive(Serialize, JsonSchema)]
pub struct SumKeys {
    total_seconds: Option<f64>,
    /// The unit of every key that ends in `_value`.
    metric: MetricKeys,
    total_value: f64,
}

#[derive(Serialize, JsonSchema)]
pub struct MetricKeys {
    name: String,
    unit: MetricUnit,
}

impl MetricKeys {
    pub fn new(metric: &Metric) -> Self {
        Self { name: metric.name.clone(), unit: metric.unit }
    }
}

impl SumKeys {
    pub fn new(total: &Total) -> Self {
        let metric = MetricKeys::new(total.metric);
        Self { total_seconds: total.seconds(total.samples), metric, total_value: total.value(total.samples) }
    }
}

/// A CSV's columns. Where the unit is not seconds, each column in seconds gives way to its twin in that unit.
pub fn columns_in_unit(columns: &str, total: &Total) -> String {
    if total.metric.is_time() {
        return columns.into();
    }
    // Only time is ever estimated.
    let is_a_limit = |column: &&str| column.starts_with("inclusive_low") || column.starts_with("inclusive_high");
    columns.split_whitespace().filter(|column| !is_a_limit(column)).join(" ").replace("seconds", "value")
}

#[derive(Serialize, JsonSchema)]
pub struct FunctionKeys {
    /// The function's full name.
    pub name: String,
    /// The file name of the executable or library that it is in.
    module: String,
    /// Where it is written.
    file: Option<String>,
    line: Option<u32>,
}

#[derive(Serialize, JsonSchema)]
pub struct InclusiveKeys {
    /// With the code inlined into it and the functions that it calls.
    inclusive_seconds: Option<f64>,
    /// The least that it can be, sampling error aside.
    inclusive_low_seconds: Option<f64>,
    /// The most that it can be.
    inclusive_high_seconds: Option<f64>,
    /// As a share of all samples.
    inclusive_percent: f64,
    /// Whether it assumes that all calls to a function cost the same.
    inclusive_is_estimate: bool,
    inclusive_value: f64,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct WaitKeys {
    /// Where it waited: the kind that has most of its own time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    wait_kind: Option<WaitKind>,
    /// Where it waited: its own time by kind.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    wait_seconds: BTreeMap<WaitKind, f64>,
}

impl WaitKeys {
    pub fn new(waits: &WaitKinds, total: &Total) -> Self {
        Self {
            wait_kind: waits.shares().first().map(|&(kind, _)| kind),
            wait_seconds: waits.kinds.iter().map(|(&kind, &samples)| (kind, total.value(samples))).collect(),
        }
    }

    /// `columns`, and in a table of waiting the kind too.
    pub fn after(columns: &str, total: &Total) -> String {
        let has_kinds = total.has_waits || total.metric.name == Metric::WAITING;
        columns_in_unit(columns, total) + if has_kinds { " wait_kind" } else { "" }
    }
}

impl TotalKeys {
    pub fn new(total: &Total) -> Self {
        let Total { rate, runs, stacks, samples, .. } = *total;
        let (waiting, sum) = (total.metric.name == Metric::WAITING, SumKeys::new(total));
        Self { sample_rate: rate, runs, stacks, waiting, total_samples: samples.round() as u64, sum }
    }
}

impl FunctionKeys {
    pub fn new(profile: &Profile, id: FunctionId) -> Self {
        let function = &profile.functions[id];
        Self {
            name: function.name.full(),
            module: profile.module_name(function.module),
            file: function.place().map(|at| lossy(&at.file)),
            line: function.line.as_ref().map(|at| at.line),
        }
    }
}

impl InclusiveKeys {
    pub fn new(time: Inclusive, total: &Total) -> Self {
        Self {
            inclusive_seconds: total.seconds(time.samples),
            inclusive_low_seconds: total.seconds(time.low),
            inclusive_high_seconds: total.seconds(time.high),
            inclusive_percent: total.percent(time.samples),
            inclusive_is_estimate: time.is_estimate(),
            inclusive_value: total.value(time.samples),
        }
    }
}
