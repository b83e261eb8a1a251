//! What saved runs tell a comparison beyond their samples: their clocks, and which of them belong together.

use schemars::JsonSchema;
use serde::Serialize;

use crate::formats::saved::{Manifest, Run};

/// What the clocks of one run read.
#[derive(Clone, Copy)]
pub struct Clocks {
    /// User and system time, less the cost of counting calls where that is known.
    pub cpu_seconds: f64,
    /// Unknown for a run that shared its core with the other build, and so waited for it.
    pub wall_seconds: Option<f64>,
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
        let of_run = |run: &Run| {
            let counting_seconds = run.recording.as_ref().map_or(0.0, |recording| recording.counting_seconds);
            Self {
                cpu_seconds: run.user_seconds + run.system_seconds - counting_seconds,
                wall_seconds: ran_alone.then_some(run.wall_seconds),
            }
        };
        manifest.runs.iter().map(of_run).collect()
    }
}

impl Pairing {
    /// A side that was not saved has no manifest.
    pub fn of(manifests: [Option<&Manifest>; 2]) -> Self {
        let [Some(old), Some(new)] = manifests else { return Self::None };
        match &old.pairs {
            Some(pairs) if old.pairs == new.pairs && old.runs.len() == new.runs.len() => {
                if pairs.together {
                    Self::Together
                } else {
                    Self::InTurn
                }
            }
            _ => Self::None,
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
        Manifest { pairs: Some(SavedPairs { id: id.into(), together }), runs: vec![run; runs], ..Manifest::default() }
    }

    #[test]
    fn counting_is_no_part_of_the_cpu_time_and_a_shared_core_has_no_wall_time() {
        let read = |together| Clocks::of_runs(&manifest("a", together, 1))[0];
        assert_eq!((read(false).cpu_seconds, read(false).wall_seconds), (3.5, Some(9.0)));
        assert_eq!(read(true).wall_seconds, None);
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
