//! Divides a thread's CPU time between its two sources of samples, so that all of it is seen once.
//!
//! The kernel's sampler follows no tick, so it serves wherever it can. The runtime's samples serve for the rest: a
//! thread's first moments, stacks that the kernel's copy is too small for, and the kernel's own time where that is
//! withheld. Both sources are put to the same tests, so neither adds to the other's part.

use super::snapshot::TickSample;

/// The kernel takes its first sample only after a whole period, so it would miss brief threads altogether.
const YOUNG_TICKS: u64 = 4;
/// In a thread with fewer samples than this, what falls between them is a large part.
const BRIEF_SAMPLES: u64 = 4;

#[derive(Clone, Copy)]
pub struct Clocks {
    pub tick_rate: u32,
    pub kernel: Option<KernelClock>,
}

#[derive(Clone, Copy)]
pub struct KernelClock {
    pub rate: u32,
    /// How much of the stack each sample has.
    pub stack_bytes: u64,
    /// Whether it gives the samples that fall within the kernel.
    pub sees_the_kernel: bool,
    /// Each core counts towards a thread's next sample by itself.
    pub cores: usize,
}

/// Of one thread. Weights are samples at the rate of [`Clocks::rate`], and times are seconds since the start of the run.
#[derive(Default)]
pub struct CpuTime {
    /// All that the runtime has seen, whether they were used or not.
    ticks: u64,
    charged: Option<[u64; 2]>,
    grown_up: Option<f64>,
    /// The kernel's samples from before then.
    passed_over: u64,
    /// The weight of the samples that were used, and the part of it that the kernel took.
    used: u64,
    from_the_kernel: u64,
    /// What rounding has left over.
    carried: f64,
}

impl Clocks {
    pub fn rate(self) -> u32 {
        self.kernel.map_or(self.tick_rate, |kernel| kernel.rate)
    }

    pub fn weight_of_ticks(self, ticks: u64) -> f64 {
        ticks as f64 * f64::from(self.rate()) / f64::from(self.tick_rate)
    }

    fn young_ticks(self) -> u64 {
        if self.rate() > 2 * self.tick_rate { 0 } else { YOUNG_TICKS }
    }

    pub fn withholds_kernel_time(self) -> bool {
        self.kernel.is_some_and(|kernel| !kernel.sees_the_kernel)
    }
}

impl CpuTime {
    /// The tick that took a sample has also charged its period to user mode or to the kernel.
    pub fn was_in_the_kernel(&mut self, sample: &TickSample) -> bool {
        let Some(before) = self.charged.replace(sample.charged) else { return false };
        let [all, user] = [0, 1].map(|clock| sample.charged[clock].saturating_sub(before[clock]));
        user < all / 2
    }

    /// Counts a sample of the runtime's, and says whether the thread is still too young for the kernel's. It stays so
    /// in a sandbox, whose samples have no time to draw the line by.
    pub fn add_ticks(&mut self, ticks: u64, time: Option<f64>, clocks: Clocks) -> bool {
        let is_young = clocks.young_ticks() > 0 && self.grown_up.is_none();
        self.ticks += ticks;
        if is_young && self.ticks >= clocks.young_ticks() {
            // A sample stands for the half tick after it too.
            self.grown_up = time.map(|time| time + 0.5 / f64::from(clocks.tick_rate));
        }
        is_young
    }

    /// Counts a sample of the kernel's, and says whether the thread is still too young for it. A loop in step with the
    /// tick may never meet one, so the kernel's samples also take over once they are well ahead.
    pub fn is_too_young_at(&mut self, time: f64, clocks: Clocks) -> bool {
        if clocks.young_ticks() == 0 || self.grown_up.is_some_and(|since| time > since) {
            return false;
        }
        self.passed_over += 1;
        if self.passed_over as f64 > clocks.weight_of_ticks(self.ticks + YOUNG_TICKS) {
            self.grown_up.get_or_insert(time);
        }
        true
    }

    /// Gives the whole weight of a sample of the runtime's. A loop in step with the tick can put every such sample in
    /// the runtime's part, which must not come to more than the kernel has left of the thread's time.
    pub fn use_ticks(&mut self, ticks: u64, clocks: Clocks) -> u64 {
        let all = clocks.weight_of_ticks(self.ticks);
        let error = 0.05 * all + 2.0 * (all * clocks.weight_of_ticks(1)).sqrt();
        let room = if self.from_the_kernel > 0 { (all + error - self.used as f64).max(0.0) } else { f64::INFINITY };
        self.carried += clocks.weight_of_ticks(ticks).min(room);
        let weight = self.carried.round().max(0.0);
        self.carried -= weight;
        self.used += weight as u64;
        weight as u64
    }

    pub fn use_kernel_sample(&mut self) {
        self.used += 1;
        self.from_the_kernel += 1;
    }

    /// The weight of a thread that ended after a few of the kernel's samples, all at fixed points of its life.
    pub fn brief_life(&self, has_timer: bool, clocks: Clocks) -> Option<f64> {
        let is_left_to_the_kernel = clocks.kernel.is_some() && (!has_timer || clocks.young_ticks() == 0);
        (is_left_to_the_kernel && self.used < BRIEF_SAMPLES).then_some(self.used as f64 + 0.5)
    }

    /// The weight that no sample stands for because the kernel withheld it. `running_seconds` are the scheduler's.
    pub fn withheld(&self, running_seconds: f64, clocks: Clocks) -> Option<f64> {
        let kernel = clocks.kernel.filter(|kernel| !kernel.sees_the_kernel)?;
        let (all, error) = match self.ticks {
            0 => (running_seconds * f64::from(kernel.rate), 0.0),
            ticks => (clocks.weight_of_ticks(ticks), 3.0 * clocks.weight_of_ticks(ticks.isqrt())),
        };
        let missing = (all - self.used as f64).floor();
        (missing > error + 0.02 * all + kernel.cores.min(8) as f64).then_some(missing)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CLOCKS: Clocks = Clocks {
        tick_rate: 250,
        kernel: Some(KernelClock { rate: 1000, stack_bytes: 8, sees_the_kernel: false, cores: 2 }),
    };

    /// Four seconds, in which the kernel samples so many of every four periods, and so many of every four ticks are used.
    fn after(kernel_samples: usize, used_ticks: u64) -> CpuTime {
        let mut time = CpuTime::default();
        for tick in 0..1000 {
            (0..kernel_samples).for_each(|_| time.use_kernel_sample());
            time.add_ticks(1, Some(0.0), CLOCKS);
            if tick % 4 < used_ticks {
                time.use_ticks(1, CLOCKS);
            }
        }
        time
    }

    #[test]
    fn the_two_parts_add_up_to_the_threads_time() {
        assert_eq!((after(3, 1).used, after(3, 1).withheld(0.0, CLOCKS)), (4000, None));
    }

    #[test]
    fn a_thread_whose_ticks_have_no_time_keeps_to_them() {
        let clocks = Clocks { tick_rate: 1000, ..CLOCKS };
        for (seconds, young_ticks) in [(Some(0.0), YOUNG_TICKS as usize), (None, 100)] {
            let mut time = CpuTime::default();
            assert_eq!((0..100).filter(|_| time.add_ticks(1, seconds, clocks)).count(), young_ticks);
        }
    }

    #[test]
    fn a_thread_that_no_tick_finds_goes_over_to_the_kernels_samples() {
        let (clocks, mut time) = (Clocks { tick_rate: 1000, ..CLOCKS }, CpuTime::default());
        assert_eq!((0..100).filter(|&sample| time.is_too_young_at(sample.into(), clocks)).count(), 5);
        assert!(!time.add_ticks(100, Some(100.0), clocks));
    }

    #[test]
    fn a_tick_that_always_or_never_finds_the_kernel_leaves_the_total_right() {
        assert!((4000..4500).contains(&after(3, 4).used));
        assert_eq!(after(3, 0).withheld(0.0, CLOCKS), Some(1000.0));
    }
}
