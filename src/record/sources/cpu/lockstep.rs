//! Notices a loop that runs in step with the kernel's tick, and says how unsure that leaves its samples.
//!
//! Such a loop is sampled at the same few points of each turn, so more samples make its figures no better. It shows in
//! the ticks at which the thread is first seen again, or is seen doing something else: they recur with a fixed period.

use std::collections::VecDeque;

use crate::model::capture::Code;
use crate::support::stacks::StackId;

/// In ticks.
const MAX_PERIOD: u64 = 100;
/// How many changes are kept, and after how many they are first tested and then tested again.
const WINDOW: usize = 256;
const FIRST_TEST: usize = 16;
const TEST_EVERY: usize = 64;
/// In standard deviations of chi-squared, whose tail is long.
const SIGNIFICANT: f64 = 8.0;
/// A loop that is sampled at fewer points than this deserves a note.
const FEW_POINTS: f64 = 8.0;

/// One sample.
pub struct Tick {
    /// In ticks since the start of the run.
    pub time: f64,
    pub weight: f64,
    /// The running function, and its callers.
    pub place: (Code, Option<StackId>),
    /// If the thread has been blocked lately: how often it had been given a core, and when, in ticks.
    pub wake_ups: Option<(u64, f64)>,
}

/// Of one thread.
#[derive(Default)]
pub struct Lockstep {
    last: Option<Tick>,
    /// A loop that sleeps keeps to the wall clock. One that does not is counted in its own ticks, since taking turns on
    /// a core also has a period.
    sleeping: Phases,
    busy: Phases,
    /// The weight of the samples that were taken at only a few points of a loop.
    pub notable_weight: f64,
}

#[derive(Default)]
struct Phases {
    now: Change,
    changes: VecDeque<Change>,
    count: usize,
    /// At how many points of its turn the loop is sampled, if it is in step.
    points: Option<f64>,
    /// The weight of the samples since it fell into step, and the variance that they have been given.
    weight_in_step: f64,
    variance: f64,
}

/// Each number is a running total.
#[derive(Clone, Copy, Default)]
struct Change {
    ticks: u64,
    samples: f64,
    weight: f64,
    wake_ups: Option<(u64, f64)>,
}

impl Lockstep {
    /// What the sample adds to the variance, beyond that of a sample that was taken at random.
    pub fn add(&mut self, tick: Tick) -> f64 {
        let last = self.last.as_ref().unwrap_or(&tick);
        let (elapsed, has_moved) = ((tick.time - last.time).round() as u64, tick.place != last.place);
        let (phases, ticks, is_change) = match tick.wake_ups {
            Some(_) => (&mut self.sleeping, elapsed, has_moved || elapsed > 1),
            None => (&mut self.busy, tick.weight as u64, has_moved),
        };
        let earlier_weight = phases.weight_in_step;
        let variance = phases.add(&tick, ticks, is_change);
        if phases.points.is_some_and(|points| points < FEW_POINTS) {
            self.notable_weight += phases.weight_in_step - earlier_weight;
        }
        if tick.wake_ups.is_none() {
            self.sleeping.now.ticks = self.sleeping.now.ticks.wrapping_add(elapsed);
        }
        self.last = Some(tick);
        variance
    }
}

impl Phases {
    fn add(&mut self, tick: &Tick, ticks: u64, is_change: bool) -> f64 {
        let Change { samples, weight, .. } = self.now;
        let (ticks, wake_ups) = (self.now.ticks.wrapping_add(ticks), tick.wake_ups);
        self.now = Change { ticks, samples: samples + 1.0, weight: weight + tick.weight, wake_ups };
        if is_change {
            self.note_a_change();
        }
        let Some(points) = self.points else { return 0.0 };
        self.weight_in_step += tick.weight;
        // The end of a function's time can lie anywhere between two points, and the error is the same in every turn.
        let variance = (self.weight_in_step / (2.0 * points)).powi(2);
        let added = (variance - self.variance).max(0.0);
        self.variance += added;
        added
    }

    fn note_a_change(&mut self) {
        if self.changes.len() == WINDOW {
            self.changes.pop_front();
        }
        self.changes.push_back(self.now);
        self.count += 1;
        if self.count >= FIRST_TEST && (self.count.is_power_of_two() || self.count.is_multiple_of(TEST_EVERY)) {
            let points = if self.turns_with_each_tick() { Some(1.0) } else { self.points_by_period() };
            if self.points.is_none() && points.is_some() {
                (self.weight_in_step, self.variance) = (self.now.weight - self.changes[0].weight, 0.0);
            }
            self.points = points;
        }
    }

    /// Of the periods by which the changes are bunched, it takes the one that leaves the fewest points.
    fn points_by_period(&self) -> Option<f64> {
        let count = self.changes.len() as f64;
        let mut fewest_phases: Option<f64> = None;
        for period in 2..=MAX_PERIOD {
            let mut by_phase = [0.0; MAX_PERIOD as usize];
            for change in &self.changes {
                by_phase[(change.ticks % period) as usize] += 1.0;
            }
            let phases_in_use = count * count / by_phase.iter().map(|it| it * it).sum::<f64>();
            let (chi_squared, freedom) = (count * (period as f64 / phases_in_use - 1.0), period as f64 - 1.0);
            let score = (chi_squared - freedom) / (2.0 * freedom).sqrt();
            if score > SIGNIFICANT && chi_squared > count / 2.0 {
                fewest_phases = Some(fewest_phases.map_or(phases_in_use, |fewest| fewest.min(phases_in_use)));
            }
        }
        let samples_per_change = (self.now.samples - self.changes[0].samples) / (count - 1.0);
        Some(fewest_phases? * samples_per_change)
    }

    /// A loop that turns once or several times a tick has no longer period. Though it is asleep for much of the time,
    /// every tick finds it running, so no sample is late.
    fn turns_with_each_tick(&self) -> bool {
        let (first, last) = (self.changes[0], self.now);
        let Some((earlier, later)) = first.wake_ups.zip(last.wake_ups) else { return false };
        let turns = later.0.saturating_sub(earlier.0) as f64 / (later.1 - earlier.1);
        let (weight, ticks) = (last.weight - first.weight, last.ticks.wrapping_sub(first.ticks) as f64);
        let is_whole = turns > 0.5 && (turns / turns.round() - 1.0).abs() < 0.03;
        is_whole && weight < 0.75 * ticks && weight < 1.02 * (last.samples - first.samples)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::capture::ModuleId;

    /// Samples a loop as the kernel would. Each turn runs two functions and sleeps for the rest; all are in ticks.
    /// Gives the standard deviation that is added, as a share of all samples.
    fn added_error(period: f64, [first, second]: [f64; 2]) -> f64 {
        let (mut lockstep, mut sampled, mut variance) = (Lockstep::default(), 0.0, 0.0);
        for time in (0..4000).map(f64::from) {
            let (turns, phase) = (((time + 0.1) / period).floor(), (time + 0.1) % period);
            let weight = (turns * (first + second) + phase).ceil() - sampled;
            if phase < first + second && weight > 0.0 {
                let place = (Code::at(ModuleId::new(0), (phase < first).into()), None);
                let wake_ups = (first + second < period).then_some((turns as u64, time));
                variance += lockstep.add(Tick { time, weight, place, wake_ups });
                sampled += weight;
            }
        }
        variance.sqrt() / sampled
    }

    #[test]
    fn a_loop_that_is_always_sampled_at_one_point_could_be_doing_anything() {
        for (period, work) in [(5.0, [0.3, 0.6]), (2.0, [0.2, 0.2]), (25.0, [0.5, 0.4]), (1.0, [0.15, 0.2])] {
            assert!(added_error(period, work) > 0.45, "{period}: {}", added_error(period, work));
        }
    }

    #[test]
    fn a_busy_loop_is_as_sure_as_the_ticks_in_one_turn_make_it() {
        assert!((added_error(5.0, [3.25, 1.75]) - 0.1).abs() < 0.01);
    }

    #[test]
    fn a_loop_that_drifts_against_the_tick_is_left_nearly_alone() {
        for (period, work) in [(5.4137, [0.3, 0.6]), (1.3719, [0.15, 0.2]), (7.382, [4.0, 3.382])] {
            assert!(added_error(period, work) < 0.03, "{period}: {}", added_error(period, work));
        }
    }
}
