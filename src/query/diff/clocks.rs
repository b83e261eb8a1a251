//! What saved runs tell a comparison beyond their samples: their clocks, and which of them belong together.

use schemars::JsonSchema;
use serde::Serialize;

use crate::formats::saved::Manifest;
use crate::model::run::Run;

/// A run is parallel if its threads overlapped for this share of its wall time.
const NOTABLE_OVERLAP: f64 = 0.1;

/// What the clocks of one run read.
#[derive(Clone, Copy)]
pub struct Clocks {
    /// User and system time, less the cost of counting calls where that is known.
    pub cpu_seconds: f64,
    /// Unknown for a run that shared its core with the other build, and so waited for it.
    pub wall: Option<Wall>,
}

#[derive(Clone, Copy)]
pub struct Wall {
    pub measured_seconds: f64,
    /// Less the cost of counting calls and blocks.
    pub seconds: f64,
    /// Also less the time spent ready with no core, if that was measured. For a parallel run this is an estimate, as a
    /// thread that waits for a core need not delay the others.
    pub unhindered_seconds: Option<f64>,
    pub is_parallel: bool,
    /// In which the whole program was blocked: as the clocks show it, and as much as the polls saw of that.
    pub blocked_seconds: f64,
    pub stalled_seconds: f64,
}

/// How each old run belongs with the new run of the same number.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Pairing {
    /// They do not belong together.
    None,
    /// One ran right after the other.
    InTurn,
    /// They ran at once, on one core.
    Together,
}

impl Clocks {
    pub fn of_runs(manifest: &Manifest) -> Vec<Self> {
        let ran_alone = manifest.pairs.as_ref().is_none_or(|pairs| !pairs.together);
        let timed = manifest.runs.iter().filter(|run| !run.is_counted);
        timed.map(Self::of).map(|it| Self { wall: it.wall.filter(|_| ran_alone), ..it }).collect()
    }

    pub(super) fn of(run: &Run) -> Self {
        let recording = run.recording.clone().unwrap_or_default();
        let (cpu, ready) = (run.user_seconds + run.system_seconds, recording.polls.run_queue_seconds);
        let cpu_seconds = cpu - recording.counting_seconds;
        let wall_seconds = run.wall_seconds - run.held_up_seconds();

        // Parallel work hides waiting from the first figure, and brief waits escape the second.
        let blocked = (wall_seconds - cpu - ready).max(recording.polls.stalled_seconds).min(wall_seconds);
        let busy = wall_seconds - blocked;
        let threads = ((cpu + ready) / busy).max(1.0);
        let cores = run.cores.map_or(threads, f64::from);
        let wall = Wall {
            measured_seconds: run.wall_seconds,
            seconds: wall_seconds - recording.counting_seconds / threads.min(cores),
            unhindered_seconds: run.recording.as_ref().map(|_| blocked + cpu_seconds / threads.min(cores)),
            blocked_seconds: blocked,
            stalled_seconds: recording.polls.stalled_seconds,
            is_parallel: cpu + ready - busy > NOTABLE_OVERLAP * run.wall_seconds,
        };
        // The wall time of firmware tells only how slow the probe was.
        Self { cpu_seconds, wall: run.halted_seconds.is_none().then_some(wall) }
    }
}

impl Pairing {
    /// A side that was not saved has no manifest.
    pub fn of(manifests: [Option<&Manifest>; 2]) -> Self {
        let [Some(old), Some(new)] = manifests else { return Self::None };
        match &old.pairs {
            _ if old.pairs != new.pairs || old.runs.len() != new.runs.len() => Self::None,
            Some(pairs) if pairs.together => Self::Together,
            Some(_) => Self::InTurn,
            None => Self::None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::formats::saved::{SavedPairs, SavedRecording};

    fn manifest(id: &str, together: bool, runs: usize) -> Manifest {
        let recording = Some(SavedRecording { counting_seconds: 0.5, ..SavedRecording::default() });
        let run = Run { wall_seconds: 9.0, user_seconds: 3.0, system_seconds: 1.0, recording, ..Run::default() };
        Manifest {
            pairs: Some(SavedPairs { id: id.into(), together, looks: 0 }),
            runs: vec![run; runs],
            ..Manifest::default()
        }
    }

    #[test]
    fn counting_is_no_part_of_the_cpu_time_and_a_shared_core_has_no_wall_time() {
        let read = |together| Clocks::of_runs(&manifest("a", together, 1))[0];
        assert_eq!((read(false).cpu_seconds, read(false).wall.unwrap().seconds), (3.5, 8.5));
        assert!(read(true).wall.is_none());
    }

    #[test]
    fn waiting_for_gmonr_is_not_the_programs() {
        let mut manifest = manifest("a", false, 1);
        manifest.runs[0].recording.as_mut().unwrap().polls.held_up_seconds = 4.0;
        let wall = Clocks::of_runs(&manifest)[0].wall.unwrap();
        assert_eq!([wall.seconds, wall.blocked_seconds, wall.unhindered_seconds.unwrap()], [4.5, 1.0, 4.5]);
        manifest.runs[0].recording.as_mut().unwrap().polls.stalled_seconds = 3.0;
        let wall = Clocks::of_runs(&manifest)[0].wall.unwrap();
        assert_eq!([wall.seconds, wall.blocked_seconds], [6.5, 3.0]);
    }

    #[test]
    fn time_without_a_core_is_left_out_as_far_as_the_cores_could_have_served() {
        let unhindered = |wall_seconds, user_seconds, ready, cores| {
            let mut recording = SavedRecording::default();
            recording.polls.run_queue_seconds = ready;
            let run =
                Run { wall_seconds, user_seconds, cores: Some(cores), recording: Some(recording), ..Run::default() };
            Clocks::of(&run).wall.map(|wall| (wall.unhindered_seconds.unwrap(), wall.is_parallel)).unwrap()
        };
        // One thread that also sleeps for a second, four on a busy machine, and eight on two idle cores.
        assert_eq!(unhindered(6.0, 2.0, 3.0, 4), (3.0, false));
        assert_eq!(unhindered(3.0, 4.0, 8.0, 4), (1.0, true));
        assert_eq!(unhindered(4.0, 8.0, 24.0, 2), (4.0, true));
    }

    #[test]
    fn only_the_two_sides_of_one_recording_are_paired() {
        let pairing = |old: Manifest, new: Manifest| Pairing::of([Some(&old), Some(&new)]);
        assert_eq!(pairing(manifest("a", false, 2), manifest("a", false, 2)), Pairing::InTurn);
        assert_eq!(pairing(manifest("a", true, 2), manifest("a", true, 2)), Pairing::Together);
        assert_eq!(pairing(manifest("a", false, 2), manifest("b", false, 2)), Pairing::None);
        assert_eq!(pairing(manifest("a", false, 2), manifest("a", false, 3)), Pairing::None);
        assert_eq!(pairing(Manifest::default(), Manifest::default()), Pairing::None);
    }
}
