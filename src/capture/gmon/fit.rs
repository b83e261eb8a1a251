//! Whether a profile belongs to an executable, and at which load address.

use super::bins;
use crate::binary::Binary;
use crate::gmon::Gmon;
use crate::support::Address;
use crate::support::ranges::RangeSet;

const PAGE_BYTES: u64 = 4096;
const ENOUGH_SAMPLES: u64 = 3;
/// glibc rounds the end of the histogram up by less than this.
const END_ROUNDING: u64 = 16;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mismatch {
    /// The histogram, or all its samples, lie outside the code.
    Elsewhere,
    /// The histogram does not end where the code does.
    CodeSize { profile_end: Address, code_end: Address },
    /// Some of the counted functions do not call the profiling hook where the profile says.
    Calls { wrong: usize, checked: usize },
}

#[derive(Clone, Copy, Debug)]
pub struct Fit {
    /// What the loader added to the addresses in the profile. Usually nothing.
    pub shift: Address,
    pub mismatch: Option<Mismatch>,
}

impl Fit {
    pub fn of(binary: &Binary, profile: &Gmon) -> Self {
        let (code, etext) = (binary.code_spans(), binary.etext());
        let at = |shift| Self { shift, mismatch: Self { shift, mismatch: None }.check(binary, &code, etext, profile) };
        let unshifted = at(0);
        if unshifted.mismatch != Some(Mismatch::Elsewhere) {
            return unshifted;
        }
        let code_end = etext.or(code.entries().last().map(|(span, ())| span.end));
        let distance =
            profile_end(profile).zip(code_end).map_or(0, |(profile_end, code_end)| profile_end.wrapping_sub(code_end));
        Some(at(distance.wrapping_add(PAGE_BYTES / 2) & !(PAGE_BYTES - 1)))
            .filter(|fit| fit.mismatch.is_none())
            .unwrap_or(unshifted)
    }

    /// An address of the profile, as the linker numbered it.
    pub fn linked(&self, address: Address) -> Address {
        address.wrapping_sub(self.shift)
    }

    fn check(&self, binary: &Binary, code: &RangeSet, etext: Option<Address>, profile: &Gmon) -> Option<Mismatch> {
        let mut spans = profile.histograms.iter().map(|it| self.linked(it.span.start)..self.linked(it.span.end));
        if !profile.histograms.is_empty() && !spans.any(|span| code.overlaps(span)) {
            return Some(Mismatch::Elsewhere);
        }
        let mut hits = profile.histograms.iter().flat_map(|histogram| bins::hits(histogram, self.shift));
        if profile.total_samples() >= ENOUGH_SAMPLES && etext.is_none() && !hits.any(|(span, _)| code.overlaps(span)) {
            return Some(Mismatch::Elsewhere);
        }
        // Only glibc's start-up code is known to end the histogram at `etext`.
        if let (Some(profile_end), Some(code_end)) = (profile_end(profile).map(|end| self.linked(end)), etext)
            && profile_end.wrapping_sub(code_end) >= END_ROUNDING
            && profile.histograms.len() == 1
            && profile.histograms[0].bin_bytes() <= 4.0
            && binary.defines_any(&["__gmon_start__"])
        {
            return Some(Mismatch::CodeSize { profile_end, code_end });
        }
        let mut hooks: Vec<_> = profile.arcs.keys().map(|ends| self.linked(ends.to)).collect();
        hooks.sort_unstable();
        hooks.dedup();
        // Some runtimes record the function's own address instead.
        let is_start = |address| binary.function_before(address).is_some_and(|symbol| symbol.address == address);
        let wrong = hooks.iter().filter(|&&hook| binary.follows_a_call(hook) == Some(false) && !is_start(hook)).count();
        (wrong > 0).then_some(Mismatch::Calls { wrong, checked: hooks.len() })
    }
}

fn profile_end(profile: &Gmon) -> Option<Address> {
    profile.histograms.iter().map(|histogram| histogram.span.end).max()
}
