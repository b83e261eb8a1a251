//! The wall time of a comparison, and the waiting within it.

use super::clocks::Wall;
use super::risk::Test;
use super::row::{Remark, Row, Verdict};
use super::side::{Figures, NEW, OLD, Side};
use super::statistics::Contrast;

/// The wall time as it is shown and tested.
pub(super) struct WallTime {
    pub contrast: Contrast,
    /// For parallel runs: the estimate for an idle machine, which must bear a verdict out.
    unhindered: Option<Contrast>,
    /// The time that the whole program was blocked. It is far steadier than the wall time that holds it.
    pub waiting: Option<Contrast>,
}

impl WallTime {
    pub fn of(sides: [&Side; 2], is_paired: bool, may_drift: bool) -> Option<Self> {
        let plain = |contrast| Self { contrast, unhindered: None, waiting: None };
        if let [Some(old), Some(new)] = sides.map(Side::longest_lives) {
            return Some(plain(Side::contrast(sides, [old, new], false, is_paired)));
        }
        let walls = [sides[OLD].walls()?, sides[NEW].walls()?];
        let all = || walls.iter().flatten();
        let run_seconds = all().map(|wall| wall.unhindered_seconds.unwrap_or(wall.seconds)).fold(0.0, f64::max);
        let contrast = |of: fn(&Wall) -> f64| {
            Contrast::of_clocks(walls.each_ref().map(|walls| walls.iter().map(of).collect()), run_seconds, is_paired)
        };
        let as_run = contrast(|wall| wall.seconds);
        if all().any(|wall| wall.unhindered_seconds.is_none()) {
            // Nothing tells a sleep from a busy machine then, unless both sides met the same one.
            return (!may_drift).then(|| plain(as_run));
        }
        // Time that is stolen between brief sleeps looks like waiting to the clocks. Pairs cancel that, and polls miss it.
        let waiting = contrast(if is_paired { |wall| wall.blocked_seconds } else { |wall| wall.stalled_seconds });
        let waiting = Some(waiting).filter(Contrast::has_repeats);
        let unhindered = contrast(|wall| wall.unhindered_seconds.unwrap_or(wall.seconds));
        Some(match all().any(|wall| wall.is_parallel) {
            true => Self { contrast: as_run, unhindered: Some(unhindered), waiting },
            false => Self { contrast: unhindered, unhindered: None, waiting },
        })
    }

    /// That of the wall time, and that of the waiting if it was judged.
    pub fn into_rows(self, test: Option<Test>, of_waiting: Option<Test>) -> (Row, Option<Row>) {
        let unhindered = self.unhindered.zip(test.as_ref()).map(|(it, test)| Test::new(it, test.risk, test.drift));
        let mut wall = row_of(&self.contrast, test);
        if wall.is_significant && unhindered.is_some_and(|test| Verdict::of(&test) != wall.verdict) {
            wall.excuse(Remark::WaitedForACore);
        }
        (wall, self.waiting.map(|waiting| row_of(&waiting, of_waiting)))
    }
}

fn row_of(contrast: &Contrast, test: Option<Test>) -> Row {
    let mut row = Row::unjudged([None; 2], contrast.means().map(|seconds| Some(Figures::whole(seconds))));
    row.accept(test);
    row
}
