//! The line table.

use gimli::{LineInstruction, LineRow};
use rustc_hash::FxHashSet;

use super::reader::DebugInfo;
use super::unit::{Reading, SourceLine, Unit};
use crate::support::Address;
use crate::support::ranges::{RangeMap, RangeSet, Span, length, span_at};

impl<'a> DebugInfo<'a> {
    /// The source line of each wanted byte that has one.
    pub fn lines(&self, wanted: &RangeSet) -> RangeMap<SourceLine<'a>> {
        self.lines_by(Reading::Standard, wanted)
    }

    pub fn lines_by(&self, reading: Reading, wanted: &RangeSet) -> RangeMap<SourceLine<'a>> {
        let found = self.in_units(wanted, |unit, wanted| {
            let mut lines = Vec::new();
            self.tolerate(".debug_line", self.read_lines(reading, unit, wanted, &mut lines));
            lines
        });
        let in_order = found.into_iter().flatten().zip(0u32..).map(|((span, line), order)| (span, (line, order)));
        RangeMap::layered(in_order.collect(), |_, (_, order)| order).filter_map(|(line, _)| Some(line))
    }

    /// Of the functions that they fold into one, lld keeps every symbol, and gold every range of addresses.
    fn may_be_folded(&self, span: Span) -> bool {
        self.aliased.overlaps(span.clone()) || self.units().claimed_twice.overlaps(span)
    }

    fn read_lines(
        &self,
        reading: Reading,
        unit: &Unit<'a>,
        wanted: &RangeSet,
        lines: &mut Vec<(Span, SourceLine<'a>)>,
    ) -> gimli::Result<()> {
        let Some(mut program) = unit.linked.unit.line_program.clone() else { return Ok(()) };
        let mut instructions = program.header().instructions();
        let mut row = LineRow::new(program.header());
        let mut previous: Option<(Address, u64, u32)> = None;
        let mut is_kept = false;
        let mut missing = wanted.bytes();
        let mut sequence_starts = FxHashSet::default();
        // Most rows fall where the last search found nothing wanted.
        let mut unwanted = 0..0;
        let last_sequence_counts = reading == Reading::Bfd && wanted.spans().any(|span| self.may_be_folded(span));
        while (missing > 0 || last_sequence_counts)
            && let Some(instruction) = instructions.next_instruction(program.header())?
        {
            if let LineInstruction::SetAddress(address) = instruction {
                is_kept = self.may_be_kept(&span_at(address, 1)) || (is_kept && previous.is_some());
            }
            if !row.execute(instruction, &mut program)? {
                continue;
            }
            // Functions that the linker folded into one keep a sequence each.
            if reading == Reading::Standard && previous.is_none() && !row.end_sequence() {
                is_kept &= sequence_starts.insert(row.address());
            }
            if let Some((start, file, line)) = previous
                && is_kept
                && start < row.address()
                && (start < unwanted.start || row.address() > unwanted.end)
            {
                for (span, ()) in wanted.within(start..row.address()) {
                    missing = missing.saturating_sub(length(&span));
                    let Some(file) = unit.path_by(reading, file) else { continue };
                    match lines.last_mut() {
                        Some((last, at)) if last.end == span.start && *at == (SourceLine { file, line }) => {
                            last.end = span.end
                        }
                        _ => lines.push((span, SourceLine { file, line })),
                    }
                }
                let next_wanted = wanted.within(row.address()..Address::MAX).next();
                unwanted = row.address()..next_wanted.map_or(Address::MAX, |(span, ())| span.start);
            }
            let line = row.line().map_or(0, |line| line.get() as u32);
            previous = (!row.end_sequence()).then_some((row.address(), row.file_index(), line));
            row.reset(program.header());
        }
        Ok(())
    }
}
