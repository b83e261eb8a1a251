//! The listings with a line for each function or record: the flat profile, execution counts (`-C`) and record counts
//! (`-i`).

use std::cmp::Ordering;
use std::io::{self, Write};

use itertools::Itertools;

use super::explain;
use super::layout::Report;
use crate::formats::gmon::Contents;
use crate::gprof::rows::{Role, RowId};
use crate::support::text::counted;

const PREFIXES: [(char, f64); 11] = [
    ('T', 1e-12),
    ('G', 1e-9),
    ('M', 1e-6),
    ('K', 1e-3),
    (' ', 1.0),
    ('m', 1e3),
    ('u', 1e6),
    ('n', 1e9),
    ('p', 1e12),
    ('f', 1e15),
    ('a', 1e18),
];

impl Report<'_, '_> {
    pub(super) fn by_self_time(&self) -> Vec<RowId> {
        let (functions, nodes) = (&self.attribution.functions, &self.graph.nodes);
        let mut rows: Vec<_> = self.listed.iter().map(|&id| (functions[id].samples, nodes[id].calls, id)).collect();
        rows.sort_by(|a, b| {
            b.0.total_cmp(&a.0).then(b.1.cmp(&a.1)).then_with(|| functions[a.2].name.compare(functions[b.2].name))
        });
        rows.into_iter().map(|(.., id)| id).collect()
    }

    pub fn write_flat_profile(&self, out: &mut impl Write) -> io::Result<()> {
        let total = self.attribution.total;
        let (prefix, scale) = self.per_call_unit();
        self.write_flat_header(out, prefix)?;
        let mut cumulative = 0.0;
        for id in self.by_self_time().into_iter().filter(|&id| self.filters.flat.admits(id)) {
            let node = &self.graph.nodes[id];
            if node.calls == 0 && node.time.own == 0.0 && !self.style.show_unused {
                continue;
            }
            cumulative += node.time.own;
            let percent = 100.0 * node.time.own / if total > 0.0 { total } else { 1.0 };
            match self.style.traditional {
                true => write!(out, "{percent:5.1} {:10.2}", self.seconds(cumulative))?,
                false => write!(out, "{percent:6.2} {:9.2}", self.seconds(cumulative))?,
            }
            write!(out, " {:8.2}", self.seconds(node.time.own))?;
            let per_call = |samples| self.seconds(scale * samples) / node.calls as f64;
            match node.calls {
                0 => write!(out, "{:29}", "")?,
                calls => {
                    write!(out, " {calls:8} {:8.2} {:8.2}  ", per_call(node.time.own), per_call(node.time.total()))?
                }
            }
            match self.style.traditional && self.sampling.has_call_graph {
                true => out.write_all(self.mention(id).reference())?,
                false => out.write_all(self.mention(id).placed_name()).and_then(|()| writeln!(out))?,
            }
        }
        out.write_all(if self.style.explain { explain::FLAT_PROFILE.as_bytes() } else { b"" })
    }

    fn write_flat_header(&self, out: &mut impl Write, prefix: char) -> io::Result<()> {
        let unit = self.sampling.unit;
        let unit_name = if unit.rate == 0 { b"samples" } else { unit.unit_name() };
        if self.style.traditional {
            self.write_granularity(out, self.attribution.total, "no time accumulated")?;
        } else {
            write!(out, "Flat profile:\n\nEach sample counts as {} ", like_printf_g(self.seconds(1.0)))?;
            out.write_all(unit_name)?;
            out.write_all(if self.attribution.total > 0.0 { b".\n" } else { b".\n no time accumulated\n\n" })?;
        }
        // Columns are cut and padded by bytes.
        let column = |width: usize| {
            [&b"         "[..width.saturating_sub(unit_name.len())], &unit_name[..unit_name.len().min(width)]].concat()
        };
        let per_call = [&[b' ', prefix as u8, unit.unit_letter][..], b"/call"].concat();
        out.write_all(b"  %   cumulative   self              self     total           \n")?;
        out.write_all(&[b" time ", &column(9)[..], b"  ", &column(8), b"    calls "].concat())?;
        out.write_all(&[&per_call[..], b" ", &per_call, b"  name    \n"].concat())
    }

    /// The prefix that puts the largest total per call between 1 and 1000, and its factor.
    fn per_call_unit(&self) -> (char, f64) {
        if self.style.traditional {
            return ('m', 1e3);
        }
        let called = self.listed.iter().map(|&id| &self.graph.nodes[id]).filter(|node| node.calls > 0);
        let largest = self.seconds(called.map(|node| node.time.total() / node.calls as f64).fold(0.0, f64::max));
        *PREFIXES.iter().find(|(_, scale)| (1.0..1000.0).contains(&(largest * scale))).unwrap_or(&PREFIXES[0])
    }
}

/// C's `%g` for a number up to 1: six significant digits without trailing zeros, and an exponent below 0.0001.
fn like_printf_g(number: f64) -> String {
    let rounded: f64 = format!("{number:.5e}").parse().unwrap_or(number);
    match format!("{rounded:e}").split_once("e-") {
        Some((digits, exponent)) if rounded < 1e-4 => format!("{digits}e-{exponent:0>2}"),
        _ => rounded.to_string(),
    }
}

pub fn write_file_info(out: &mut impl Write, contents: &Contents) -> io::Result<()> {
    out.write_all(&[b"File `", contents.path.as_os_str().as_encoded_bytes()].concat())?;
    writeln!(out, "' (version {}) contains:", contents.version)?;
    let counts = [
        (contents.histograms, "histogram"),
        (contents.arcs, "call-graph"),
        (contents.block_records, "basic-block count"),
    ];
    counts.iter().try_for_each(|(count, kind)| writeln!(out, "\t{}", counted(count, &format!("{kind} record"))))
}

impl Report<'_, '_> {
    pub fn write_execution_counts(&self, out: &mut impl Write) -> io::Result<()> {
        let functions = &self.attribution.functions;
        let mut rows: Vec<_> = functions.indices().filter(|&id| self.filters.counts.admits(id)).collect();
        merge_sort(&mut rows, &|a, b| {
            let by_place = functions[a].location.zip(functions[b].location).map_or(Ordering::Equal, |(a, b)| a.cmp(&b));
            by_place.then(a.cmp(&b))
        });
        for id in rows {
            let function = &functions[id];
            let blocks = self.attribution.blocks_of(id).iter().map(|block| (block.address, block.count));
            let counts = std::iter::once((function.address, self.graph.nodes[id].calls)).chain(blocks);
            for (address, count) in
                counts.filter(|&(_, count)| (count > 0 || self.style.show_unused) && function.role != Role::Remainder)
            {
                out.write_all(function.location.map_or(b"<unknown>", |at| at.file))?;
                write!(out, ":{}: (", function.location.map_or(0, |at| at.line))?;
                out.write_all(function.name.bytes())?;
                writeln!(out, ":{:#x}) {count} executions", self.address(address))?;
            }
        }
        Ok(())
    }
}

/// gprof compares places only if both are known, which is no total order. So the result depends on the algorithm, and
/// this is that of glibc's `qsort`.
fn merge_sort(rows: &mut [RowId], order: &impl Fn(RowId, RowId) -> Ordering) {
    if rows.len() < 2 {
        return;
    }
    let (left, right) = rows.split_at_mut(rows.len() / 2);
    merge_sort(left, order);
    merge_sort(right, order);
    let merged: Vec<_> = left.iter().merge_by(right.iter(), |a, b| order(**a, **b).is_le()).copied().collect();
    rows.copy_from_slice(&merged);
}

#[cfg(test)]
mod tests {
    use super::like_printf_g;

    #[test]
    fn the_time_of_a_sample_is_spelled_as_c_spells_it() {
        let rates = [1, 60, 100, 10_000, 10_001, 1_000_000, u32::MAX];
        assert_eq!(
            rates.map(|rate| like_printf_g(1.0 / f64::from(rate))),
            ["1", "0.0166667", "0.01", "0.0001", "9.999e-05", "1e-06", "2.32831e-10"]
        );
    }
}
