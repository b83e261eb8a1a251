//! Notices a loop whose turn takes just the period of the kernel's sampler, which then always finds it in one function.
//! The tick has another period, so its samples of the same stretch of time show the rest of the loop.

use std::collections::VecDeque;

use itertools::Itertools;

use crate::model::capture::Code;

/// So many of the kernel's samples are compared at a time, if there are enough ticks beside them.
pub const WINDOW: usize = 48;
const MIN_TICKS: usize = 32;
/// Ticks that no sample of the kernel's follows are dropped beyond this number.
const MAX_TICKS: usize = 4096;

/// Of one thread. Each sample is the function that ran.
#[derive(Default)]
pub struct CrossCheck {
    kernel_samples: usize,
    /// The function of the latest of those, and how many in a row were in it.
    streak: Option<(Code, usize)>,
    /// With their times. They are drained first, so they run ahead.
    ticks: VecDeque<(f64, Code)>,
}

impl CrossCheck {
    pub fn add_tick(&mut self, seconds: f64, function: Code) {
        if self.ticks.len() == MAX_TICKS {
            self.ticks.pop_front();
        }
        self.ticks.push_back((seconds, function));
    }

    /// Whether the kernel's samples up to this one were in step with a loop.
    pub fn add_kernel_sample(&mut self, seconds: f64, function: Code) -> bool {
        let streak = 1 + self.streak.filter(|&(latest, _)| latest == function).map_or(0, |(_, length)| length);
        (self.streak, self.kernel_samples) = (Some((function, streak)), self.kernel_samples + 1);
        let earlier_ticks = self.ticks.partition_point(|&(time, _)| time <= seconds);
        if self.kernel_samples < WINDOW || earlier_ticks < MIN_TICKS {
            return false;
        }
        let is_one_function = streak >= std::mem::take(&mut self.kernel_samples);
        let by_function = self.ticks.drain(..earlier_ticks).map(|(_, function)| function).counts();
        // Chance alone hardly ever makes the two differ so much, and a change of phase shows in both.
        is_one_function && by_function.into_values().all(|ticks| (ticks as f64) < 0.7 * earlier_ticks as f64)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::capture::ModuleId;

    /// Ten seconds of a loop that spends 60% of each turn in one function and the rest in another.
    fn is_noticed(turns_a_second: f64) -> bool {
        let sample = |rate: f64, number: i32| {
            let seconds = f64::from(number) / rate;
            (seconds, Code::at(ModuleId::new(0), ((seconds * turns_a_second + 0.1).fract() < 0.6).into()))
        };
        let mut check = CrossCheck::default();
        for (seconds, function) in (0..2500).map(|number| sample(250.0, number)) {
            check.add_tick(seconds, function);
        }
        (0..2690)
            .map(|number| sample(269.0, number))
            .any(|(seconds, function)| check.add_kernel_sample(seconds, function))
    }

    #[test]
    fn only_a_loop_in_step_with_the_kernels_sampler_is_noticed() {
        assert_eq!([269.0, 538.0].map(is_noticed), [true; 2]);
        assert_eq!([0.3, 60.0, 125.0, 250.0, 1000.0].map(is_noticed), [false; 5]);
    }
}
