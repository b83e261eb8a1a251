//! Lookup in address ranges.

use std::collections::BinaryHeap;
use std::ops::Range;

use super::Address;

pub type Span = Range<Address>;

/// Disjoint spans in address order, each with a value.
#[derive(Clone, Debug)]
pub struct RangeMap<T>(Vec<(Span, T)>);

pub type RangeSet = RangeMap<()>;

impl<T> Default for RangeMap<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T: Copy> RangeMap<T> {
    /// Where spans overlap, the one of highest rank wins, and among equals the last.
    pub fn layered<R: Ord>(mut spans: Vec<(Span, T)>, rank: impl Fn(&Span, T) -> R) -> Self {
        spans.retain(|(span, _)| !span.is_empty());
        spans.sort_by_key(|(span, _)| span.start);
        if spans.is_sorted_by(|(before, _), (after, _)| before.end <= after.start) {
            return Self(spans);
        }
        let mut flat: Vec<(Span, T)> = Vec::with_capacity(spans.len());
        let mut open: BinaryHeap<(R, usize)> = BinaryHeap::new();
        let (mut at, mut last_winner) = (0, usize::MAX);
        for next in 0..=spans.len() {
            let limit = spans.get(next).map_or(Address::MAX, |(span, _)| span.start);
            while let Some(&(_, winner)) = open.peek().filter(|_| at < limit) {
                let (span, value) = &spans[winner];
                let end = span.end.min(limit);
                if at < end {
                    match flat.last_mut() {
                        Some((last, _)) if winner == last_winner => last.end = end,
                        _ => flat.push((at..end, *value)),
                    }
                    (at, last_winner) = (end, winner);
                }
                if span.end <= at {
                    open.pop();
                }
            }
            if let Some((span, value)) = spans.get(next) {
                at = limit;
                open.push((rank(span, *value), next));
            }
        }
        Self(flat)
    }

    pub fn filter_map<U>(self, mut change: impl FnMut(T) -> Option<U>) -> RangeMap<U> {
        RangeMap(self.0.into_iter().filter_map(|(span, value)| Some((span, change(value)?))).collect())
    }

    pub fn get(&self, address: Address) -> Option<T> {
        let (span, value) = self.0.get(self.0.partition_point(|(span, _)| span.end <= address))?;
        span.contains(&address).then_some(*value)
    }

    /// The entries that overlap `window`, cut to it.
    pub fn within(&self, window: Span) -> impl Iterator<Item = (Span, T)> + Clone + '_ {
        self.0[self.0.partition_point(|(span, _)| span.end <= window.start)..]
            .iter()
            .map(move |(span, value)| (span.start.max(window.start)..span.end.min(window.end), *value))
            .take_while(|(span, _)| !span.is_empty())
    }

    /// All of `window` in pieces, with `None` for the gaps between entries.
    pub fn split(&self, window: Span) -> impl Iterator<Item = (Span, Option<T>)> + '_ {
        let mut entries = self.within(window.clone()).peekable();
        let mut at = window.start;
        std::iter::from_fn(move || {
            let piece = match entries.next_if(|(span, _)| span.start == at) {
                Some((span, value)) => (span, Some(value)),
                None => (at..entries.peek().map_or(window.end, |(span, _)| span.start), None),
            };
            at = piece.0.end;
            (!piece.0.is_empty()).then_some(piece)
        })
    }

    pub fn overlaps(&self, window: Span) -> bool {
        self.within(window).next().is_some()
    }

    pub fn entries(&self) -> &[(Span, T)] {
        &self.0
    }

    pub fn spans(&self) -> impl Iterator<Item = Span> + '_ {
        self.0.iter().map(|(span, _)| span.clone())
    }

    /// How many addresses the entries cover.
    pub fn bytes(&self) -> u64 {
        self.0.iter().map(|(span, _)| length(span)).sum()
    }
}

impl FromIterator<Span> for RangeSet {
    fn from_iter<I: IntoIterator<Item = Span>>(spans: I) -> Self {
        Self::layered(spans.into_iter().map(|span| (span, ())).collect(), |_, _| ())
    }
}

/// Looks up each address, and returns the answers in the same order. The lookups run in address order, since jumping
/// about in a large table misses the cache at every step.
pub fn look_up_all<A: Copy + Ord, T: Clone>(
    addresses: impl Iterator<Item = A>,
    look_up: impl Fn(A) -> Option<T>,
) -> Vec<Option<T>> {
    let mut sorted: Vec<(A, u32)> = addresses.zip(0..).collect();
    sorted.sort_unstable_by_key(|&(address, _)| address);
    let mut answers = vec![None; sorted.len()];
    for askers in sorted.chunk_by(|a, b| a.0 == b.0) {
        let answer = look_up(askers[0].0);
        askers.iter().for_each(|&(_, place)| answers[place as usize] = answer.clone());
    }
    answers
}

pub fn length(span: &Span) -> u64 {
    span.end.saturating_sub(span.start)
}

/// `size` bytes from `start`, cut off at the end of the address space.
pub fn span_at(start: Address, size: u64) -> Span {
    start..start.saturating_add(size)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_highest_rank_shows_through() {
        let map = RangeMap::layered(vec![(0..10, 1), (2..4, 2), (3..12, 0), (20..21, 0)], |_, rank| rank);
        assert_eq!(map.entries(), [(0..2, 1), (2..4, 2), (4..10, 1), (10..12, 0), (20..21, 0)]);
        assert_eq!((map.get(3), map.get(12)), (Some(2), None));
    }

    #[test]
    fn splitting_keeps_the_gaps() {
        let map = RangeMap::layered(vec![(2..4, 'a'), (6..9, 'b')], |_, _| ());
        let pieces: Vec<_> = map.split(0..7).collect();
        assert_eq!(pieces, [(0..2, None), (2..4, Some('a')), (4..6, None), (6..7, Some('b'))]);
    }
}
