//! Which bytes each histogram bin counted.

use crate::gmon::Histogram;
use crate::support::Address;
use crate::support::ranges::{Span, length};

const SCALE_ONE: u128 = 1 << 16;

/// Each sampled bin's code, with its count. `shift` is taken off every address.
pub(super) fn hits(histogram: &Histogram, shift: Address) -> impl Iterator<Item = (Span, u64)> {
    let (low, bytes, bins) = (histogram.span.start.wrapping_sub(shift), length(&histogram.span), histogram.bin_count);
    // glibc and the BSD runtime make bins of about four bytes, and hand profil(3) a scale computed in f32.
    let is_from_profil = (3.5..=4.0).contains(&histogram.bin_bytes());
    let scale = ((2.0 * bins as f32) / bytes as f32 * SCALE_ONE as f32) as u128;
    let edge = move |bin: u32| {
        let offset = match is_from_profil {
            true => 2 * (u128::from(bin) * SCALE_ONE).div_ceil(scale),
            false => u128::from(bin) * u128::from(bytes) / u128::from(bins),
        };
        low.saturating_add(offset as u64)
    };
    histogram.hits.iter().map(move |(&bin, &count)| (edge(bin)..edge(bin + 1).max(edge(bin).saturating_add(1)), count))
}
