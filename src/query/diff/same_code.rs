//! Whether two builds of a body have the same instructions, apart from addresses and padding.

use std::path::Path;

use itertools::Itertools;

use crate::arch::Machine;
use crate::arch::instructions::{Work, texts_without_addresses};
use crate::load::Disassembly;
use crate::model::names;
use crate::model::profile::Name;
use crate::support::Address;
use crate::support::arena::Arena;
use crate::support::ranges::{Span, length};
use crate::symbols::binary::Binary;

/// A module whose sections start below this is position-independent, and has no absolute addresses in its code.
const LEAST_FIXED_ADDRESS: Address = 0x10000;
/// How far alignment may move a variable, or an index may reach outside its section.
const SLACK_BYTES: u64 = 256;

/// Where each section lies in the old and in the new build of a module that is not position-independent.
pub(super) struct FixedSections(Vec<[Span; 2]>);

impl FixedSections {
    /// `None` for a processor whose addresses gmonr cannot tell from other operands.
    pub fn of(paths: [&Path; 2]) -> Option<Self> {
        let arena = Arena::default();
        let [Ok(old), Ok(new)] = paths.map(|path| Binary::open_part(&arena, path)) else { return None };
        if old.machine != new.machine || !matches!(old.machine, Machine::X86_64 | Machine::Aarch64) {
            return None;
        }
        let loaded = old.sections.iter().filter(|section| section.span.start != 0);
        if loaded.clone().any(|section| section.span.start < LEAST_FIXED_ADDRESS) {
            return Some(Self(Vec::new()));
        }
        let in_new = |name| new.sections.iter().find(|section| section.name == name);
        Some(Self(loaded.filter_map(|old| Some([old.span.clone(), in_new(old.name)?.span.clone()])).collect()))
    }

    /// An object moves within its section by no more than that grew or shrank.
    fn may_be_one_address(&self, [old, new]: [Address; 2]) -> bool {
        self.0.iter().any(|[in_old, in_new]| {
            let is_in = |span: &Span, address: Address| {
                (span.start.saturating_sub(SLACK_BYTES)..span.end.saturating_add(SLACK_BYTES)).contains(&address)
            };
            let moved =
                old.wrapping_sub(in_old.start).cast_signed().abs_diff(new.wrapping_sub(in_new.start).cast_signed());
            is_in(in_old, old)
                && is_in(in_new, new)
                && moved <= length(in_old).abs_diff(length(in_new)).saturating_add(SLACK_BYTES)
        })
    }

    fn are_alike(&self, old: &str, new: &str) -> bool {
        let number = |word: &str| Address::from_str_radix(word.strip_prefix("0x")?, 16).ok();
        let words = |text| str::split(text, |c: char| !c.is_ascii_alphanumeric() && c != '-');
        let is_alike = |(old, new): (&str, &str)| {
            old == new || number(old).zip(number(new)).is_some_and(|both| self.may_be_one_address(both.into()))
        };
        words(old).zip_longest(words(new)).all(|pair| pair.both().is_some_and(is_alike))
    }
}

pub(super) fn is_same_code([old, new]: [&Disassembly; 2], sections: &FixedSections) -> bool {
    let [old, new] = [old, new].map(comparable_texts);
    old.len() == new.len() && old.iter().zip(&new).all(|(old, new)| sections.are_alike(old, new))
}

/// A target is given by its name, or by its place among the instructions that are no padding.
fn comparable_texts(code: &Disassembly) -> Vec<String> {
    let kept = code.instructions.iter().positions(|it| it.decoded.work != Work::Padding).collect_vec();
    let texts = texts_without_addresses(kept.iter().map(|&index| &code.instructions[index].decoded));
    let with_target = |(text, &index): (String, &usize)| match (&code.instructions[index].callee, code.jump_of(index)) {
        (Some((Name::Symbol(symbol), _)), _) => format!("{text} {}", names::canonical(symbol).escape_ascii()),
        (_, Some(target)) => format!("{text} {}", kept.partition_point(|&index| index < target)),
        _ => text,
    };
    texts.into_iter().zip(&kept).map(with_target).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_is_an_address_only_if_its_section_could_have_moved_it() {
        let sections = FixedSections(vec![[0x40_4000..0x80_0000, 0x40_5000..0x80_2000]]);
        assert!(sections.are_alike("mov $0x404100,%edi", "mov $0x405900,%edi"));
        assert!(!sections.are_alike("mov $0x404100,%edi", "mov $0x405900,%esi"));
        assert!(!sections.are_alike("cmp $0x4c4b40,%eax", "cmp $0x5b8d80,%eax"));
        assert!(!sections.are_alike("cmp $0x3e8,%eax", "cmp $0x3fc,%eax"));
    }
}
