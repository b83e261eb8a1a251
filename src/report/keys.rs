//! Groups of keys that several JSON documents share.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Serialize;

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
    total_seconds: f64,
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
    inclusive_seconds: f64,
    /// The least that it can be, sampling error aside.
    inclusive_low_seconds: f64,
    /// The most that it can be.
    inclusive_high_seconds: f64,
    /// As a share of all samples.
    inclusive_percent: f64,
    /// Whether it assumes that all calls to a function cost the same.
    inclusive_is_estimate: bool,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct WaitKeys {
    /// With `--waiting`: the kind that has most of its own time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    wait_kind: Option<WaitKind>,
    /// With `--waiting`: its own time by kind.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    wait_seconds: BTreeMap<WaitKind, f64>,
}

impl WaitKeys {
    pub fn new(waits: &WaitKinds, total: &Total) -> Self {
        Self {
            wait_kind: waits.shares().first().map(|&(kind, _)| kind),
            wait_seconds: waits.0.iter().map(|(&kind, &samples)| (kind, total.seconds(samples))).collect(),
        }
    }

    /// `columns`, and in a table of waiting the kind too.
    pub fn after(columns: &str, total: &Total) -> String {
        format!("{columns} {}", if total.waiting_threads.is_some() { "wait_kind" } else { "" })
    }
}

impl TotalKeys {
    pub fn new(total: &Total) -> Self {
        let Total { rate, runs, stacks, samples, .. } = *total;
        let (waiting, total_seconds) = (total.waiting_threads.is_some(), total.seconds(samples));
        Self { sample_rate: rate, runs, stacks, waiting, total_samples: samples.round() as u64, total_seconds }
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
        }
    }
}
