//! What the tests of comparisons share.

pub use crate::model::builder::Builder;
pub use crate::query::diff::*;

use crate::model::metric::DEFAULT_METRIC;
use crate::model::run::{Run, SavedRecording};
use crate::support::error::Result;

pub const METHOD: Method =
    Method { confidence: 0.95, normalize: false, pairing: Pairing::None, looks: 1, drift: 0.0, scale: None };
pub const DRIFTING: Method = Method { drift: 0.15, ..METHOD };
pub const NONE: [&str; 0] = [];

/// The runs of one build, with their clocks if they were saved.
pub struct Saved(pub Builder, pub Vec<Run>);

impl From<Builder> for Saved {
    fn from(builder: Builder) -> Self {
        Self(builder, Vec::new())
    }
}

/// Built with `-g -pg`. `functions` have spaces between them.
pub fn recorded(functions: &str) -> Builder {
    compiled(Builder::recorded(), functions)
}

pub fn without_stacks(functions: &str) -> Builder {
    compiled(Builder::without_stacks(), functions)
}

fn compiled(builder: Builder, functions: &str) -> Builder {
    builder.code(functions).with_program(|it| (it.has_debug_info, it.counts_calls) = (true, true))
}

/// A run of one thread that computes, sleeps and waits for a core for so many seconds.
pub fn run(cpu: f64, asleep: f64, ready: f64) -> Run {
    let mut recording = SavedRecording::default();
    recording.polls.run_queue_seconds = ready;
    Run { wall_seconds: cpu + asleep + ready, user_seconds: cpu, recording: Some(recording), ..Run::default() }
}

/// Each run took that many seconds of CPU time, and twice as long in all.
pub fn taking(builder: Builder, seconds: &[f64]) -> Saved {
    Saved(builder, seconds.iter().map(|&cpu| Run { recording: None, ..run(cpu, cpu, 0.0) }).collect())
}

pub fn compare<T>(
    old: impl Into<Saved>,
    new: impl Into<Saved>,
    method: Method,
    read: impl FnOnce(&Comparison) -> T,
) -> T {
    compare_in(None, [old.into(), new.into()], method, read).unwrap()
}

pub fn compare_in<T>(
    metric: Option<&str>,
    saved: [Saved; 2],
    method: Method,
    read: impl FnOnce(&Comparison) -> T,
) -> Result<T> {
    let loaded = saved.map(|Saved(mut builder, runs)| {
        for library in builder.0.modules.iter_mut().filter(|module| module.path == *"libc") {
            library.is_foreign = true;
        }
        (builder.estimated(), runs)
    });
    let sides = loaded.each_ref().map(|(profile, runs)| {
        let metric = metric.map_or(DEFAULT_METRIC, |name| profile.metrics.named(name).unwrap());
        Side::new(profile.view().in_metric(metric), runs.iter().map(Clocks::of).collect())
    });
    Ok(read(&Comparison::new(sides.each_ref(), method)?))
}

/// The culprits of a gate in a few words each, or else its blind spot.
pub fn findings_of(comparison: &Comparison, (gate, limit): (Gate, f64)) -> Vec<String> {
    let Finding { culprits, blind_spot, .. } = gate.check(comparison, limit, 2.0);
    let name = |row: &Row| comparison.name_of(row.ids);
    let culprits = culprits.iter().map(|culprit| match culprit {
        Culprit::Rise(row) | Culprit::Growth(row, None) => name(row),
        Culprit::Growth(row, Some(caller)) => format!("{} from {}", name(row), comparison.name_of(*caller)),
        Culprit::Wall(_) => "wall".into(),
        Culprit::Waiting(_) => "waiting".into(),
        Culprit::Wait(wait) => format!("waiting in {}", comparison.name_of(wait.ids)),
        Culprit::Caller(row) => format!("beneath {}", name(row)),
        Culprit::Suspect(row) => format!("perhaps {}", name(row)),
        Culprit::MoreCalls(row, [old, new]) => format!("{} {old} to {new}", name(row)),
        Culprit::CutShort(..) => "cut short".into(),
        Culprit::Partial(..) => "partial".into(),
    });
    let blind_spot = blind_spot.map(|blind_spot| match blind_spot {
        BlindSpot::TooFewSamples => "too few samples".into(),
        BlindSpot::TooMuchNoise(_) => "too much noise".into(),
        BlindSpot::UnjudgedWallTime(_) => "wall time left out".into(),
        BlindSpot::NoCounts => "no counts".into(),
        BlindSpot::InlinedBefore(rows) => format!("{} was inlined", name(rows[0])),
        BlindSpot::OneSizeOnly(rows) => format!("{} has one size", name(rows[0])),
        BlindSpot::UnsureGrowth(rows) => format!("{} may grow", name(rows[0])),
        BlindSpot::PartlyCounted(rows) => format!("{} is partly counted", name(rows[0])),
    });
    culprits.chain(blind_spot).collect()
}

impl Comparison<'_> {
    pub fn name_of(&self, ids: Ids) -> String {
        self.function(ids).map_or("total".into(), |function| function.name.full())
    }

    #[track_caller]
    pub fn named(&self, name: &str) -> &Row {
        self.rows.iter().find(|row| self.name_of(row.ids) == name).unwrap()
    }
}
