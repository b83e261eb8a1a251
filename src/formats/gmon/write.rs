//! Writes a summed profile back, without losing what does not fit the file's narrow counters.

use std::io::{self, Write};

use super::records::{ARC_TAG, BLOCKS_TAG, BSD44_VERSION, HISTOGRAM_TAG};
use super::{FileFormat, Gmon, Histogram, Layout, MAGIC};

/// A count may be spread over this many records. That is 2^48 calls, or days of nothing but calling.
const MAX_REPEATS: u64 = 1 << 16;
const BIN_MAX: u64 = u16::MAX as u64;
const NOT_BSD: &str = "the sum does not fit the BSD format's one 16-bit histogram, so leave out -O";

/// Readers add up repeated records, so a count too large for one record is spread over several.
pub fn write(profile: &Gmon, layout: Layout, format: FileFormat, out: &mut dyn Write) -> io::Result<()> {
    let mut writer = Writer { out, layout };
    match format {
        FileFormat::Gnu => writer.gnu(profile),
        FileFormat::Bsd44 | FileFormat::OldBsd => writer.bsd(profile, format),
    }
}

/// `count` in parts of at most `limit`. Zero is one part, since an arc without calls still shows.
fn parts(count: u64, limit: u64) -> io::Result<impl Iterator<Item = u64>> {
    let repeats = count.div_ceil(limit).max(1);
    if repeats > MAX_REPEATS {
        return Err(io::Error::other(format!("a count of {count} is beyond any real run, so an input is damaged")));
    }
    Ok((0..repeats).map(move |part| (count - part * limit).min(limit)))
}

fn records_needed(histogram: &Histogram) -> u64 {
    histogram.hits.values().max().map_or(1, |most| most.div_ceil(BIN_MAX))
}

struct Writer<'a> {
    out: &'a mut dyn Write,
    layout: Layout,
}

impl Writer<'_> {
    fn number(&mut self, value: u64, bytes: usize) -> io::Result<()> {
        match self.layout.big_endian {
            true => self.out.write_all(&value.to_be_bytes()[8 - bytes..]),
            false => self.out.write_all(&value.to_le_bytes()[..bytes]),
        }
    }

    fn pointers(&mut self, values: &[u64]) -> io::Result<()> {
        values.iter().try_for_each(|&value| self.number(value, self.layout.pointer_bytes))
    }

    fn pointer_max(&self) -> u64 {
        u64::MAX >> (64 - 8 * self.layout.pointer_bytes)
    }

    fn zeros(&mut self, bytes: u64) -> io::Result<()> {
        io::copy(&mut io::Read::take(io::repeat(0), bytes), self.out).map(drop)
    }

    fn bins(&mut self, histogram: &Histogram, already_written: u64) -> io::Result<()> {
        let mut next = 0;
        for (&bin, count) in &histogram.hits {
            self.zeros(2 * u64::from(bin - next))?;
            self.number(count.saturating_sub(already_written).min(BIN_MAX), 2)?;
            next = bin + 1;
        }
        self.zeros(2 * u64::from(histogram.bin_count - next))
    }

    fn gnu(&mut self, profile: &Gmon) -> io::Result<()> {
        self.out.write_all(MAGIC)?;
        self.number(1, 4)?;
        self.zeros(12)?;
        let unit = profile.unit();
        for histogram in &profile.histograms {
            for record in 0..records_needed(histogram) {
                self.out.write_all(&[HISTOGRAM_TAG])?;
                self.pointers(&[histogram.span.start, histogram.span.end])?;
                self.number(histogram.bin_count.into(), 4)?;
                self.number(unit.rate.into(), 4)?;
                self.out.write_all(&unit.unit_name)?;
                self.out.write_all(&[unit.unit_letter])?;
                self.bins(histogram, record * BIN_MAX)?;
            }
        }
        // A BSD file counts as having a call graph even without arcs. An arc to nowhere says the same.
        let placeholder = (profile.has_call_graph && profile.arcs.is_empty()).then_some(([0, 0], 0));
        let arcs = profile.arcs.iter().map(|(ends, count)| ([ends.from, ends.to], count.whole));
        for (ends, count) in arcs.chain(placeholder) {
            for part in parts(count, u32::MAX.into())? {
                self.out.write_all(&[ARC_TAG])?;
                self.pointers(&ends)?;
                self.number(part, 4)?;
            }
        }
        for (&address, &count) in &profile.blocks {
            for part in parts(count, self.pointer_max())? {
                self.out.write_all(&[BLOCKS_TAG])?;
                self.number(1, 4)?;
                self.pointers(&[address, part])?;
            }
        }
        Ok(())
    }

    fn bsd(&mut self, profile: &Gmon, format: FileFormat) -> io::Result<()> {
        let histogram = match &profile.histograms[..] {
            [only] if records_needed(only) == 1 => only,
            _ => return Err(io::Error::other(NOT_BSD)),
        };
        let rate = profile.unit().rate;
        let states_rate = format == FileFormat::Bsd44 || rate != 100;
        let header_bytes = 2 * self.layout.pointer_bytes as u64 + if states_rate { 24 } else { 4 };
        self.pointers(&[histogram.span.start, histogram.span.end])?;
        self.number(header_bytes + 2 * u64::from(histogram.bin_count), 4)?;
        if states_rate {
            self.number(BSD44_VERSION.into(), 4)?;
            self.number(rate.into(), 4)?;
            self.zeros(12)?;
        }
        self.bins(histogram, 0)?;
        for (ends, count) in &profile.arcs {
            parts(count.whole, self.pointer_max())?.try_for_each(|part| self.pointers(&[ends.from, ends.to, part]))?;
        }
        Ok(())
    }
}
