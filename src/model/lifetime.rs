//! What the heap held over time, so that a period can show its own peak and its own end.
//!
//! Each process has some checkpoints: for each slice of time, when its heap was largest and when it last changed. A
//! sample with a lifetime stands for blocks that were live at some of them, and counts only where a view picks one.

use std::num::NonZeroU32;

use super::time::Period;

/// A state of a process's heap, which stands until its next.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Checkpoint {
    pub seconds: f64,
    pub bytes: f64,
    /// Makes the samples with a variance add up to what the others leave of `bytes`.
    pub scale: f64,
    /// Whether its process ends here. Those of one process follow each other.
    pub is_last: bool,
}

/// Some checkpoints in a row.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Lifetime {
    pub first: u32,
    pub count: NonZeroU32,
}

/// The checkpoint of a period that a metric shows.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Moment {
    Peak,
    End,
}

impl Lifetime {
    pub fn between(first: usize, end: usize) -> Option<Self> {
        Some(Self { first: first as u32, count: NonZeroU32::new(end.checked_sub(first)? as u32)? })
    }

    pub fn checkpoints(self) -> std::ops::Range<usize> {
        self.first as usize..self.first as usize + self.count.get() as usize
    }

    /// For a list of checkpoints that so many others are put before.
    pub fn after(self, others: usize) -> Self {
        Self { first: self.first + others as u32, ..self }
    }
}

impl Moment {
    /// For each checkpoint, the one of its process that is this moment of `period`. A process may be seen to end after
    /// its last sample, and so after `duration`.
    pub fn within(self, period: &Period, checkpoints: &[Checkpoint], duration: f64) -> Vec<Option<usize>> {
        let seconds = |index: usize| checkpoints[index].seconds.min(duration);
        let mut chosen = Vec::with_capacity(checkpoints.len());
        for process in checkpoints.split_inclusive(|checkpoint| checkpoint.is_last) {
            let own = chosen.len()..chosen.len() + process.len();
            let stands_until = |index: usize| seconds((index + 1).min(own.end - 1));
            let mut latest_first = own.clone().rev().filter(|&index| seconds(index) <= period.end);
            let moment = match self {
                Self::End => latest_first.next(),
                Self::Peak => latest_first
                    .filter(|&index| stands_until(index) > period.start)
                    .max_by(|&a, &b| checkpoints[a].bytes.total_cmp(&checkpoints[b].bytes)),
            };
            chosen.resize(own.end, moment);
        }
        chosen
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_process_has_its_own_peak_and_end_within_a_period() {
        let states = [(1.0, 210.0), (2.0, 140.0), (5.0, 0.0), (9.5, 7.0), (3.0, 30.0), (4.0, 20.0)];
        let checkpoint =
            |(seconds, bytes)| Checkpoint { seconds, bytes, scale: 1.0, is_last: [9.5, 4.0].contains(&seconds) };
        let of = |moment: Moment, period: Period| {
            let chosen = moment.within(&period, &states.map(checkpoint), 9.0);
            [chosen[0], chosen[5]].map(|index| index.map(|index| states[index].1))
        };
        assert_eq!(of(Moment::Peak, 0.0..9.0), [Some(210.0), Some(30.0)]);
        assert_eq!(of(Moment::Peak, 2.2..2.8), [Some(140.0), None]);
        assert_eq!(of(Moment::Peak, 4.5..6.0), [Some(140.0), None]);
        assert_eq!(of(Moment::End, 0.0..0.5), [None, None]);
        assert_eq!(of(Moment::End, 3.2..3.5), [Some(140.0), Some(30.0)]);
        assert_eq!(of(Moment::End, 8.0..9.0), [Some(7.0), Some(20.0)]);
    }
}
