//! The kind of a change: time = calls × instructions per call × time per instruction.

use schemars::JsonSchema;
use serde::Serialize;

use super::risk::Test;

/// The factor that has most of a change. Work is instructions per call.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum ChangeKind {
    MoreCalls,
    FewerCalls,
    MoreWork,
    LessWork,
    SlowerWork,
    FasterWork,
}

/// New over old. Those that are not null multiply to the whole change, if instructions were counted.
#[derive(Clone, Copy, Debug, Default, Serialize, JsonSchema)]
pub struct Factors {
    /// Null unless both sides have exact counts.
    pub calls: Option<f64>,
    /// Per call, or in all if `calls` is null.
    pub instructions: Option<f64>,
    pub time_per_instruction: Option<f64>,
}

impl Factors {
    /// `test` has confirmed the change. The others are the ratios of the calls and of all the instructions.
    pub(super) fn of(test: &Test, calls: Option<f64>, instructions: Option<f64>) -> Self {
        let time = Some(test.contrast.ratio()).filter(|ratio| test.contrast.is_time && ratio.is_normal());
        Self {
            calls,
            instructions: instructions.map(|all| all / calls.unwrap_or(1.0)),
            time_per_instruction: time.zip(instructions).map(|(time, all)| time / all),
        }
    }

    /// The time per instruction is the only factor that has noise, so it must be confirmed by itself.
    pub(super) fn kind(self, test: &Test) -> Option<ChangeKind> {
        let (whole, counted) = (test.contrast.ratio(), self.calls.unwrap_or(1.0) * self.instructions.unwrap_or(1.0));
        let rest = Test::new(test.contrast.with_old_scaled(counted), test.risk, test.drift);
        let speed = self.time_per_instruction.filter(|_| rest.is_significant());
        let factors = [self.calls, self.instructions, speed];
        let kinds = match whole > 1.0 {
            true => [ChangeKind::MoreCalls, ChangeKind::MoreWork, ChangeKind::SlowerWork],
            false => [ChangeKind::FewerCalls, ChangeKind::LessWork, ChangeKind::FasterWork],
        };
        let shares =
            factors.into_iter().zip(kinds).filter_map(|(factor, kind)| Some((factor?.ln() / whole.ln(), kind)));
        let (share, kind) = shares.max_by(|a, b| a.0.total_cmp(&b.0))?;
        // What is not known or not confirmed may be the larger part.
        let least = match (speed, self.instructions) {
            (Some(_), _) => 0.0,
            (None, Some(_)) => 0.25,
            (None, None) => 0.5,
        };
        (share > least).then_some(kind)
    }
}
