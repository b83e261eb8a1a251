//! What is known of a run as a whole: its clocks, how it ended, and what the recording missed.

use std::collections::BTreeMap;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::losses::Losses;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Run {
    pub profiles: Vec<PathBuf>,
    pub wall_seconds: f64,
    pub user_seconds: f64,
    pub system_seconds: f64,
    /// What gmonr's own runtime measured.
    #[serde(default)]
    pub recording: Option<SavedRecording>,
    /// How the run ended, unless it was whole and succeeded.
    #[serde(default)]
    pub failure: Option<String>,
    /// How many cores it was allowed to use.
    #[serde(default)]
    pub cores: Option<u32>,
    #[serde(default)]
    pub counters: Option<Counters>,
    /// For firmware, the part of the wall time in which it was halted to take samples.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub halted_seconds: Option<f64>,
    /// Whether its instructions were counted, which distorts its clocks and counters.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_counted: bool,
}

/// What the kernel and the processor counted, summed over all processes and runs.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Counters {
    /// The most memory that any one process held.
    pub peak_resident_bytes: u64,
    /// Whether the true peak may be lower. The kernel counts the copy of gmonr that became the program, which can hide the
    /// peak of a very small one.
    pub peak_is_upper_bound: bool,
    pub page_faults: u64,
    /// Those that had to wait for a disk.
    pub major_page_faults: u64,
    pub context_switches: u64,
    /// Those in which a thread lost its core while it could still run.
    pub involuntary_context_switches: u64,
    /// Through `read` and its relatives, whether from files, pipes or sockets. Null if the kernel does not count them.
    pub read_bytes: Option<u64>,
    pub written_bytes: Option<u64>,
    /// What really came from a disk, and not from the page cache.
    pub storage_read_bytes: u64,
    pub storage_written_bytes: u64,
    /// The processor's counts under perf's names, such as `cycles`. Null where it has none, or the kernel refuses them.
    pub processor: Option<BTreeMap<String, u64>>,
}

impl Counters {
    pub fn add(&mut self, other: &Self) {
        // A bound says less than a peak that was measured, and the lower of two bounds says more.
        let is_better = match (self.peak_is_upper_bound, other.peak_is_upper_bound) {
            (false, false) => other.peak_resident_bytes > self.peak_resident_bytes,
            (true, true) => other.peak_resident_bytes < self.peak_resident_bytes,
            (is_bound, _) => is_bound,
        };
        if is_better || self.peak_resident_bytes == 0 {
            self.peak_resident_bytes = other.peak_resident_bytes;
            self.peak_is_upper_bound = other.peak_is_upper_bound;
        }
        self.page_faults += other.page_faults;
        self.major_page_faults += other.major_page_faults;
        self.context_switches += other.context_switches;
        self.involuntary_context_switches += other.involuntary_context_switches;
        self.read_bytes = other.read_bytes.map(|bytes| bytes + self.read_bytes.unwrap_or(0));
        self.written_bytes = other.written_bytes.map(|bytes| bytes + self.written_bytes.unwrap_or(0));
        self.storage_read_bytes += other.storage_read_bytes;
        self.storage_written_bytes += other.storage_written_bytes;
        for (event, count) in other.processor.iter().flatten() {
            *self.processor.get_or_insert_default().entry(event.clone()).or_default() += count;
        }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct SavedRecording {
    pub file: PathBuf,
    /// The one of the run's profiles that only repeats the recording, for gprof.
    pub summary: PathBuf,
    /// Those of the run's profiles whose processes the kernel sampled, so that only their counts of calls are needed.
    pub counts: Vec<PathBuf>,
    pub counting_seconds: f64,
    /// CPU time of launchers and other programs that the recording leaves out.
    pub other_seconds: f64,
    /// CPU time whose samples were taken many at once, because a thread had missed its ticks.
    pub late_seconds: f64,
    #[serde(flatten)]
    pub losses: Losses,
    #[serde(rename = "looks")]
    pub polls: Polls,
}

/// What the polls of all the threads of a run found, besides their waits.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Polls {
    /// Time that threads were ready to run and had no core, summed over them.
    pub run_queue_seconds: f64,
    /// Wall time in which no thread at all was seen to run, or to be ready to.
    pub stalled_seconds: f64,
    /// Wall time in which some thread waited for gmonr to take its records.
    pub held_up_seconds: f64,
    /// CPU time of loops that ran in step with the kernel's tick, and so were sampled at only a few points.
    pub lockstep_seconds: f64,
    /// About how much CPU time went to threads that ended within a few periods of the kernel's sampler.
    pub brief_seconds: f64,
    /// Threads whose waiting is missing in whole or in part.
    pub unwatched_threads: u64,
    /// Why the first of those is.
    pub obstacle: Option<String>,
}

impl Polls {
    pub const TOO_BRIEF: &str = "they ended before gmonr could poll them";
}

impl Run {
    /// How much longer it took by waiting for gmonr. Other threads may have worked meanwhile.
    pub fn held_up_seconds(&self) -> f64 {
        let Some(SavedRecording { polls, .. }) = &self.recording else { return 0.0 };
        let unexplained = self.wall_seconds - self.user_seconds - self.system_seconds - polls.stalled_seconds;
        polls.held_up_seconds.min(unexplained.max(0.0))
    }

    /// The profiles of the processes that only the system's runtime saw.
    pub fn unrecorded_profiles(&self) -> impl Iterator<Item = &PathBuf> {
        self.profiles.iter().filter(|&profile| {
            self.recording.as_ref().is_none_or(|it| it.summary != *profile && !it.counts.contains(profile))
        })
    }
}
