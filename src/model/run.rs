//! What is known of a run as a whole: its clocks, how it ended, and what the recording missed.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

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
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct SavedRecording {
    pub file: PathBuf,
    /// The one of the run's profiles that only repeats the recording, for gprof.
    pub summary: PathBuf,
    pub counting_seconds: f64,
    /// CPU time of launchers and other programs that the recording leaves out.
    pub other_seconds: f64,
    /// CPU time whose samples came faster than the collector took them.
    pub lost_seconds: f64,
    /// CPU time whose samples were taken many at once, because a thread had missed its ticks.
    pub late_seconds: f64,
    pub unrecorded_threads: u64,
    pub damaged_records: u64,
    pub looks: Looks,
}

/// What the looks at all the threads of a run found, besides their waits.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Looks {
    /// Time that threads were ready to run and had no core, summed over them.
    pub run_queue_seconds: f64,
    /// Wall time in which no thread at all was seen to run, or to be ready to.
    pub stalled_seconds: f64,
    /// Threads whose waiting is missing in whole or in part.
    pub unwatched_threads: u64,
    /// Why the first of those is.
    pub obstacle: Option<String>,
}

impl Run {
    /// The profiles that the system's runtime wrote.
    pub fn unrecorded_profiles(&self) -> impl Iterator<Item = &PathBuf> {
        self.profiles.iter().filter(|&profile| self.recording.as_ref().is_none_or(|it| it.summary != *profile))
    }
}
