//! Tells what wrote a profile, whether it belongs to an executable, and at which load address. The file does not name
//! its writer, and each writer means something else by the same records.

use rustc_hash::FxHashSet;

use crate::formats::gmon::{Gmon, Histogram};
use crate::support::Address;
use crate::support::ranges::{length, span_at};
use crate::symbols::binary::{Binary, Container, Machine};

const PAGE_BYTES: u64 = 4096;
const ENOUGH_SAMPLES: u64 = 3;
/// glibc rounds the end of the histogram up by less than this.
const END_ROUNDING: u64 = 16;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Writer {
    /// The code that `-pg` links into the program: glibc's, or one that descends from BSD's.
    Runtime,
    /// glibc's dynamic loader, for the library in `LD_PROFILE`.
    Loader,
    /// A tool such as OpenOCD, which samples from outside and counts no calls.
    Debugger,
    /// Keeps a 32-bit counter for every four bytes, and charges each sample to the function that was entered last.
    Pspsdk,
}

impl Writer {
    pub fn of(binary: &Binary, gmon: &Gmon) -> Self {
        let has_runtime = || binary.has_imports() || binary.is_a_linux_program() || binary.writes_a_profile();
        if gmon.is_from_loader {
            Self::Loader
        } else if is_from_pspsdk(binary, gmon) {
            Self::Pspsdk
        } else if gmon.has_call_graph || (gmon.histograms.iter().all(has_bins_of_profil) && has_runtime()) {
            Self::Runtime
        } else {
            Self::Debugger
        }
    }

    /// How many bytes a recorded return address stands for. Runtimes round it down to their hash table's step.
    pub(super) fn return_address_step(self, binary: &Binary) -> u64 {
        match self {
            Self::Loader | Self::Pspsdk => 1,
            _ if binary.container == Container::Pe => 4,
            _ => 2 * binary.layout.pointer_bytes as u64,
        }
    }
}

/// Runtimes give profil(3) a bin for every four bytes, and round their number up.
pub(super) fn has_bins_of_profil(histogram: &Histogram) -> bool {
    (2.5..=4.0).contains(&histogram.bin_bytes())
}

/// Its counters read as twice as many bins, and those with samples lie where calls were counted.
fn is_from_pspsdk(binary: &Binary, gmon: &Gmon) -> bool {
    let [histogram] = &gmon.histograms[..] else { return false };
    let has_its_layout = binary.layout.pointer_bytes == 4
        && !binary.layout.big_endian
        && u64::from(histogram.bin_count) == 2 * length(&histogram.span).div_ceil(4);
    if !has_its_layout || !gmon.has_call_graph {
        return false;
    }
    let low = histogram.span.start;
    let entered: FxHashSet<_> = gmon.arcs.keys().map(|ends| ends.to.wrapping_sub(low) / 4).collect();
    let at_entries = histogram.hits.keys().filter(|&&bin| entered.contains(&u64::from(bin / 2))).count();
    2 * at_entries > histogram.hits.len() || (binary.machine == Machine::Mips && low == 0)
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mismatch {
    /// The histogram, or all its samples, lie outside the code.
    Elsewhere,
    /// The histogram does not end where the code does.
    CodeSize { profile_end: Address, code_end: Address },
    /// The profile counts calls, and the executable has nothing that could count them.
    NoHook,
    /// Some of the counted functions do not call the profiling hook where the profile says.
    Calls { wrong: usize, checked: usize },
}

#[derive(Clone, Copy, Debug)]
pub struct Fit {
    pub writer: Writer,
    /// What was added to the addresses in the profile. Usually nothing.
    pub shift: Address,
    pub mismatch: Option<Mismatch>,
}

impl Fit {
    pub fn of(binary: &Binary, gmon: &Gmon) -> Self {
        let writer = Writer::of(binary, gmon);
        let unchecked = |shift| Self { writer, shift, mismatch: None };
        let checked = |shift| Self { mismatch: unchecked(shift).check(binary, gmon), ..unchecked(shift) };
        match writer {
            // A debugger sees whatever runs, ROM included, and leaves no evidence of the build or its load address.
            Writer::Debugger if !binary.is_a_linux_program() => unchecked(0),
            Writer::Debugger => {
                let is_elsewhere = unchecked(0).lies_elsewhere(binary, gmon, binary.etext());
                Self { mismatch: is_elsewhere.then_some(Mismatch::Elsewhere), ..unchecked(0) }
            }
            Writer::Pspsdk => checked(pspsdk_shift(binary, gmon)),
            Writer::Loader => checked(0),
            Writer::Runtime => {
                let unshifted = checked(0);
                // Nearly any profile can be shifted onto some code, so the program must be one that writes a profile.
                if unshifted.mismatch != Some(Mismatch::Elsewhere)
                    || !(binary.writes_a_profile() || binary.may_count_calls())
                {
                    return unshifted;
                }
                let shifted = checked(likely_load_address(binary, gmon));
                if shifted.mismatch.is_none() { shifted } else { unshifted }
            }
        }
    }

    /// An address of the profile, as the linker numbered it.
    pub fn linked(&self, address: Address) -> Address {
        address.wrapping_sub(self.shift)
    }

    fn check(self, binary: &Binary, gmon: &Gmon) -> Option<Mismatch> {
        let etext = binary.etext();
        if self.lies_elsewhere(binary, gmon, etext) {
            return Some(Mismatch::Elsewhere);
        }
        let of_size = etext.and_then(|etext| self.check_size(binary, gmon, etext));
        of_size.or_else(|| self.check_hook(binary, gmon)).or_else(|| self.check_calls(binary, gmon))
    }

    fn lies_elsewhere(self, binary: &Binary, gmon: &Gmon, etext: Option<Address>) -> bool {
        let code = binary.code_spans();
        let mut spans = gmon.histograms.iter().map(|it| self.linked(it.span.start)..self.linked(it.span.end));
        let mut hits = gmon.histograms.iter().flat_map(|histogram| self.hits(binary, histogram));
        (!gmon.histograms.is_empty() && !spans.any(|span| code.overlaps(span)))
            || (gmon.total_samples() >= ENOUGH_SAMPLES && etext.is_none() && !hits.any(|(span, _)| code.overlaps(span)))
    }

    /// glibc's start-up code has the histogram reach from the entry point or earlier to `etext`.
    fn check_size(self, binary: &Binary, gmon: &Gmon, code_end: Address) -> Option<Mismatch> {
        if gmon.histograms.len() > 1 && gmon.clash.is_none() {
            return None;
        }
        let fine = gmon.histograms.iter().filter(|histogram| histogram.bin_bytes() <= 4.0);
        let mut spans = fine.map(|it| self.linked(it.span.start)..self.linked(it.span.end));
        let other = spans.find(|span| span.end.wrapping_sub(code_end) >= END_ROUNDING)?;
        let leaves_out_the_entry = || binary.address_of("_start").is_some_and(|entry| entry < other.start);
        let is_glibcs = binary.defines_any(&["__gmon_start__"])
            && !binary.chooses_its_profiled_range().unwrap_or_else(leaves_out_the_entry);
        is_glibcs.then_some(Mismatch::CodeSize { profile_end: other.end, code_end })
    }

    /// A simulator counts calls with no hook, and records where each function starts. A library may have a hook too.
    fn check_hook(self, binary: &Binary, gmon: &Gmon) -> Option<Mismatch> {
        let (code, mut callees) = (binary.code_spans(), gmon.arcs.keys().map(|ends| self.linked(ends.to)));
        let needs_a_hook = |callee| match code.get(callee) {
            Some(()) => binary.symbols_in(span_at(callee, 1)).is_empty(),
            None => !binary.writes_a_profile(),
        };
        let lacks_one = self.writer == Writer::Runtime && !binary.counts_calls() && callees.any(needs_a_hook);
        (lacks_one && !binary.may_count_calls()).then_some(Mismatch::NoHook)
    }

    fn check_calls(self, binary: &Binary, gmon: &Gmon) -> Option<Mismatch> {
        let mut hooks: Vec<_> = gmon.arcs.keys().map(|ends| self.linked(ends.to)).collect();
        hooks.sort_unstable();
        hooks.dedup();
        // Some runtimes record the function's own address instead, and the loader always does.
        let is_start = |address| binary.function_before(address).is_some_and(|symbol| symbol.address == address);
        let is_wrong = |&&hook: &&Address| match self.writer {
            Writer::Loader => binary.symbols_in(span_at(hook, 1)).is_empty(),
            _ => binary.follows_a_call(hook) == Some(false) && !is_start(hook),
        };
        let wrong = hooks.iter().filter(is_wrong).count();
        (wrong > 0).then_some(Mismatch::Calls { wrong, checked: hooks.len() })
    }
}

/// The whole number of pages by which the profile ends later than the code.
fn likely_load_address(binary: &Binary, gmon: &Gmon) -> Address {
    let code_end = binary.code_end();
    let profile_end = gmon.histograms.iter().map(|histogram| histogram.span.end).max();
    let distance = profile_end.zip(code_end).map_or(0, |(profile_end, code_end)| profile_end.wrapping_sub(code_end));
    distance.wrapping_add(PAGE_BYTES / 2) & !(PAGE_BYTES - 1)
}

/// pspsdk counts addresses from the start of the code, wherever that was linked. Its older versions do not.
fn pspsdk_shift(binary: &Binary, gmon: &Gmon) -> Address {
    if gmon.histograms[0].span.start != 0 {
        return 0;
    }
    binary.address_of("_ftext").unwrap_or(binary.text_span().start).wrapping_neg()
}
