//! Chooses between the tick's samples and the kernel's, so that all of a thread's CPU time is seen exactly once.
//!
//! Both samplers run all the time. The kernel's follows no tick, so it is used wherever it can be. The tick's is used:
//!
//! - in a thread's first moments, because the kernel takes its first sample only after a whole period;
//! - for a stack that is deeper than the kernel's copy;
//! - for time in the kernel, where the kernel withholds that from an ordinary user;
//! - from the first call of `moncontrol` on, which the kernel knows nothing of;
//! - once the kernel's samples have been caught in step with a loop.
//!
//! A sample of either kind is put to the same tests, so each is dropped just where the other is used.

use crate::record::collector::sampler::KernelClock;

/// A new thread keeps to the tick's samples for so many ticks.
const WARM_UP_TICKS: u64 = 4;
/// In a thread with fewer samples than this, what falls between them is a large part.
const BRIEF_SAMPLES: u64 = 4;
/// The clocks differ by less than these with no sample lost, as around `exec` or when a virtual machine stalls.
const NOTABLE_SECONDS: f64 = 0.05;
const NOTABLE_SHARE: f64 = 0.05;

#[derive(Clone, Copy)]
pub struct Rates {
    pub tick_rate: u32,
    pub kernel: Option<KernelClock>,
}

/// What the choice needs to know of a sample of either kind.
#[derive(Clone, Copy)]
pub struct Sighting {
    /// Since the start of the run. The runtime cannot read the clock in a sandbox.
    pub seconds: Option<f64>,
    pub has_paused: bool,
    /// Whether its callers go beyond the kernel's copy of the stack.
    pub is_too_deep: bool,
}

/// What is known of a thread's CPU time apart from its samples.
#[derive(Clone, Copy, Default)]
pub struct Account {
    /// By the scheduler, with the number of times that it gave the thread a core.
    pub running_seconds: f64,
    pub turns: u64,
    /// The most of that which can have been spent in the kernel.
    pub system_seconds: f64,
    pub lost_ticks: u64,
}

/// The weight of a thread's CPU time that no sample stands for.
#[derive(Debug, Default, PartialEq)]
pub struct Missing {
    pub withheld_by_the_kernel: f64,
    /// Where only the tick takes samples: all that the thread ran between the ticks after the last one that found it.
    pub between_ticks: f64,
    pub unexplained: f64,
}

/// Of one thread. Weights are samples at [`Rates::rate`].
#[derive(Default)]
pub struct Choice {
    /// All that the runtime has seen, whether they were used or not.
    ticks: u64,
    /// The CPU time that the kernel had charged at the latest of those: all of it, and that in user mode.
    charged: Option<[u64; 2]>,
    /// When the warm-up ended.
    uses_kernel_samples_after: Option<f64>,
    dropped_in_warm_up: u64,
    last_tick: Option<f64>,
    uses_only_ticks_after: Option<f64>,
    /// The weight of the samples that were used, and the part of it that the kernel took.
    used: u64,
    from_the_kernel: u64,
    /// The part that the tick found in the kernel.
    used_in_kernel: u64,
    /// What rounding has left over.
    carried: f64,
}

impl Rates {
    pub fn rate(self) -> u32 {
        self.kernel.map_or(self.tick_rate, |kernel| kernel.rate)
    }

    pub fn weight_of_ticks(self, ticks: u64) -> f64 {
        ticks as f64 * f64::from(self.rate()) / f64::from(self.tick_rate)
    }

    /// At a high rate, the kernel's first sample comes sooner than the first tick.
    fn has_warm_up(self) -> bool {
        self.rate() <= 2 * self.tick_rate
    }
}

impl Choice {
    /// The tick that took a sample has also charged its period to user mode or to the kernel.
    pub fn was_in_kernel(&mut self, charged: [u64; 2]) -> bool {
        let Some(before) = self.charged.replace(charged) else { return false };
        let [all, user] = [0, 1].map(|clock| charged[clock].saturating_sub(before[clock]));
        user < all / 2
    }

    /// Takes in a sample of the runtime's that stands for so many `ticks`. Its weight is zero if it is not used.
    pub fn weight_of_tick(&mut self, ticks: u64, sighting: Sighting, is_in_kernel: bool, rates: Rates) -> u64 {
        let is_warming_up = rates.has_warm_up() && self.uses_kernel_samples_after.is_none();
        self.ticks += ticks;
        self.last_tick = sighting.seconds;
        if is_warming_up && self.ticks >= WARM_UP_TICKS {
            // A sample stands for the half tick after it too. With no time to draw the line by, the warm-up goes on.
            self.uses_kernel_samples_after = sighting.seconds.map(|time| time + 0.5 / f64::from(rates.tick_rate));
        }
        let is_unseen_by_the_kernel = rates.kernel.is_none_or(|kernel| is_in_kernel && !kernel.sees_the_kernel);
        if is_warming_up || self.uses_only_ticks(sighting) || sighting.is_too_deep || is_unseen_by_the_kernel {
            let weight = self.use_ticks(ticks, rates);
            self.used_in_kernel += if is_in_kernel { weight } else { 0 };
            return weight;
        }
        0
    }

    /// A loop in step with the tick can put every such sample in the tick's part, which must not come to more than the
    /// kernel's samples have left of the thread's time.
    fn use_ticks(&mut self, ticks: u64, rates: Rates) -> u64 {
        let all = rates.weight_of_ticks(self.ticks);
        let error = 0.05 * all + 2.0 * (all * rates.weight_of_ticks(1)).sqrt();
        let room = if self.from_the_kernel > 0 { (all + error - self.used as f64).max(0.0) } else { f64::INFINITY };
        self.carried += rates.weight_of_ticks(ticks).min(room);
        let weight = self.carried.round().max(0.0);
        self.carried -= weight;
        self.used += weight as u64;
        weight as u64
    }

    /// Takes in a sample of the kernel's. `is_ticking` says whether the runtime samples the thread too.
    pub fn uses_kernel_sample(&mut self, sighting: Sighting, is_ticking: bool, rates: Rates) -> bool {
        if self.uses_only_ticks(sighting)
            || (is_ticking && (sighting.is_too_deep || self.is_in_warm_up(sighting, rates)))
        {
            return false;
        }
        self.used += 1;
        self.from_the_kernel += 1;
        true
    }

    /// From the latest tick on, since the earlier ones have been dropped already.
    pub fn keep_to_the_tick(&mut self) {
        self.uses_only_ticks_after = self.uses_only_ticks_after.or(self.last_tick);
    }

    fn uses_only_ticks(&self, sighting: Sighting) -> bool {
        sighting.has_paused
            || self.uses_only_ticks_after.is_some_and(|start| sighting.seconds.is_none_or(|it| it > start))
    }

    /// A loop in step with the tick may never meet one, so the warm-up also ends once the kernel is well ahead.
    fn is_in_warm_up(&mut self, sighting: Sighting, rates: Rates) -> bool {
        if !rates.has_warm_up() || self.uses_kernel_samples_after.is_some_and(|end| sighting.seconds > Some(end)) {
            return false;
        }
        self.dropped_in_warm_up += 1;
        if self.dropped_in_warm_up as f64 > rates.weight_of_ticks(self.ticks + WARM_UP_TICKS) {
            self.uses_kernel_samples_after = self.uses_kernel_samples_after.or(sighting.seconds);
        }
        true
    }

    /// The weight of a thread that ended after a few of the kernel's samples, all at fixed points of its life.
    pub fn brief_life(&self, has_timer: bool, rates: Rates) -> Option<f64> {
        let is_left_to_the_kernel = rates.kernel.is_some() && !(has_timer && rates.has_warm_up());
        (is_left_to_the_kernel && self.used < BRIEF_SAMPLES).then_some(self.used as f64 + 0.5)
    }

    /// Checks the samples that were used against the thread's CPU time. The ticks tell that time if there are any.
    pub fn missing(&self, account: Account, rates: Rates) -> Missing {
        let Some(kernel) = rates.kernel else {
            let between_ticks = self.missed_ticks(account, rates.tick_rate.into());
            return Missing { between_ticks, unexplained: account.lost_ticks as f64, ..Missing::default() };
        };
        let (rate, ticks) = (f64::from(kernel.rate), self.ticks.saturating_add(account.lost_ticks));
        let (all, system) = match self.charged {
            Some([all, user]) => (rates.weight_of_ticks(ticks), all.saturating_sub(user) as f64 / 1e9 * rate),
            None => (account.running_seconds * rate, account.system_seconds * rate),
        };
        let error = 3.0 * rates.weight_of_ticks(ticks.isqrt()) + 0.02 * all + kernel.cores.min(8) as f64;
        let missing = (all - self.used as f64).floor();
        if missing <= error {
            return Missing::default();
        }
        // The kernel itself only samples how the time divides between the two modes.
        let most_in_kernel = system + 2.0 * (system * rates.weight_of_ticks(1)).sqrt() - self.used_in_kernel as f64;
        let withheld = if kernel.sees_the_kernel { 0.0 } else { most_in_kernel.floor().clamp(0.0, missing) };
        let is_notable = missing - withheld > error + (NOTABLE_SHARE * all).max(NOTABLE_SECONDS * rate);
        let unexplained = if is_notable { missing - withheld } else { 0.0 };
        Missing { withheld_by_the_kernel: withheld, unexplained, ..Missing::default() }
    }

    fn missed_ticks(&self, account: Account, tick_rate: f64) -> f64 {
        let missed = (account.running_seconds * tick_rate - self.ticks as f64 - account.lost_ticks as f64).floor();
        // It takes many brief turns to miss many ticks. Otherwise it has gone on as a program that has no runtime.
        if missed >= NOTABLE_SECONDS * tick_rate && missed <= account.turns as f64 { missed } else { 0.0 }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const KERNEL: KernelClock =
        KernelClock { rate: 1000, stack_bytes: 8, sees_the_kernel: false, cores: 2, counts_losses: true };
    const FAST: Rates = Rates { tick_rate: 250, kernel: Some(KERNEL) };
    const EQUAL: Rates = Rates { tick_rate: 1000, ..FAST };

    fn at(seconds: f64) -> Sighting {
        Sighting { seconds: Some(seconds), has_paused: false, is_too_deep: false }
    }

    /// Four seconds, in which the kernel samples so many of every four periods, and so many of every four ticks find the
    /// thread in the kernel.
    fn after(kernel_samples: usize, ticks_in_kernel: u64) -> Choice {
        let mut choice = Choice::default();
        choice.was_in_kernel([4_000_000_000, (4 - ticks_in_kernel) * 1_000_000_000]);
        for tick in 0..1000 {
            for _ in 0..kernel_samples {
                assert!(choice.uses_kernel_sample(at(0.0), true, FAST));
            }
            choice.weight_of_tick(1, at(0.0), tick % 4 < ticks_in_kernel, FAST);
        }
        choice
    }

    #[test]
    fn the_two_parts_add_up_to_the_threads_time() {
        assert_eq!((after(3, 1).used, after(3, 1).missing(Account::default(), FAST)), (4000, Missing::default()));
    }

    #[test]
    fn no_more_is_called_the_kernels_than_the_system_time() {
        let mut choice = Choice::default();
        for _ in 0..500 {
            choice.uses_kernel_sample(at(0.0), false, FAST);
        }
        let missing = |system_seconds| {
            let missing = choice.missing(Account { running_seconds: 2.0, system_seconds, ..Account::default() }, FAST);
            [missing.withheld_by_the_kernel, missing.unexplained]
        };
        assert_eq!([1.45, 0.4, 0.0].map(missing), [[1500.0, 0.0], [480.0, 1020.0], [0.0, 1500.0]]);
    }

    #[test]
    fn lost_ticks_are_missing_only_where_no_other_sample_stands_for_them() {
        let (account, only_ticks) = (Account { lost_ticks: 250, ..Account::default() }, Rates { kernel: None, ..FAST });
        assert_eq!(Choice::default().missing(account, only_ticks).unexplained, 250.0);
        assert_eq!(after(4, 0).missing(account, FAST).unexplained, 1000.0);
        assert_eq!(after(5, 0).missing(account, FAST), Missing::default());
    }

    #[test]
    fn time_between_the_ticks_is_missing_if_it_is_notable_and_the_turns_were_brief() {
        let (mut choice, only_ticks) = (Choice::default(), Rates { kernel: None, ..FAST });
        choice.weight_of_tick(240, at(0.0), false, only_ticks);
        let missed = |running_seconds, turns| {
            choice.missing(Account { running_seconds, turns, ..Account::default() }, only_ticks).between_ticks
        };
        assert_eq!([missed(2.0, 1000), missed(2.0, 10), missed(1.0, 1000)], [260.0, 0.0, 0.0]);
    }

    #[test]
    fn each_moment_is_taken_from_exactly_one_sampler() {
        let mut choice = Choice::default();
        let from_the_tick = (0..100).filter(|&step| {
            let sighting = Sighting { has_paused: step >= 90, is_too_deep: step == 50, ..at(f64::from(step) / 1000.0) };
            let is_tick_used = choice.weight_of_tick(1, sighting, false, EQUAL) == 1;
            assert_ne!(is_tick_used, choice.uses_kernel_sample(sighting, true, EQUAL), "at {step}");
            is_tick_used
        });
        assert_eq!(from_the_tick.count(), WARM_UP_TICKS as usize + 1 + 10);
    }

    #[test]
    fn a_thread_whose_ticks_have_no_time_keeps_to_them() {
        let (mut choice, timeless) = (Choice::default(), Sighting { seconds: None, ..at(0.0) });
        assert_eq!((0..100).map(|_| choice.weight_of_tick(1, timeless, false, EQUAL)).sum::<u64>(), 100);
    }

    #[test]
    fn a_thread_that_no_tick_finds_goes_over_to_the_kernels_samples() {
        let mut choice = Choice::default();
        assert_eq!((0..100).filter(|&step| !choice.uses_kernel_sample(at(step.into()), true, EQUAL)).count(), 5);
        assert_eq!(choice.weight_of_tick(100, at(100.0), false, EQUAL), 0);
    }

    #[test]
    fn a_tick_that_always_or_never_finds_the_kernel_leaves_the_total_right() {
        assert!((4000..4500).contains(&after(3, 4).used));
        assert_eq!(after(3, 0).missing(Account::default(), FAST).unexplained, 1000.0);
    }
}
