//! Finds the call instructions of a binary, without disassembling.

use super::file::Binary;
use crate::arch::{Branch, Machine, Target};
use crate::support::Address;
use crate::support::ranges::{Span, length, span_at};

pub struct DirectCall {
    pub at: Address,
    pub returns_to: Address,
    pub target: Address,
}

impl Binary<'_> {
    pub fn can_find_calls(&self) -> bool {
        self.machine.can_find_calls()
    }

    /// Those that start in `span`.
    pub fn branches(&self, span: Span) -> impl Iterator<Item = Branch> {
        let is_readable = self.can_find_calls() || self.microcontroller.is_some();
        let code = if is_readable { self.code_from(span.start).unwrap_or_default() } else { &[] };
        let offset_table = || Some(self.section(".got.plt").or_else(|| self.section(".got"))?.span.start);
        (0..code.len().min(length(&span) as usize))
            .filter_map(move |offset| self.machine.branch(&code[offset..], span.start + offset as u64, offset_table))
    }

    /// What gprof takes for the direct calls that start in `span`. On AArch64 that includes jumps, and
    /// in firmware it finds none.
    pub fn direct_calls(&self, span: Span) -> impl Iterator<Item = DirectCall> {
        self.branches(span).filter_map(|branch| match branch.target {
            _ if !self.can_find_calls() => None,
            Target::Direct(target) if branch.is_call || self.machine == Machine::Aarch64 => {
                Some(DirectCall { at: branch.span.start, returns_to: branch.span.end, target })
            }
            _ => None,
        })
    }

    pub fn calls_returning_to(&self, returns: Span) -> impl Iterator<Item = Branch> {
        let section_start = self.code_section_at(returns.start).map_or(0, |section| section.span.start);
        let starts = returns.start.saturating_sub(Machine::LONGEST_CALL).max(section_start)..returns.end;
        self.branches(starts).filter(move |branch| branch.is_call && returns.contains(&branch.span.end))
    }

    /// Whether a call can end just before `address`. `None` if the code is missing or of another machine.
    pub fn follows_a_call(&self, address: Address) -> Option<bool> {
        let &last_byte = self.code_from(address.checked_sub(1)?)?.first()?;
        // A linker that turns an indirect call into a direct one may fill the spare byte after it.
        let filler = u64::from(self.machine.is_filler_after_a_call(last_byte));
        self.can_find_calls().then(|| self.calls_returning_to(span_at(address - filler, 1 + filler)).next().is_some())
    }
}
