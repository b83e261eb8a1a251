//! Execution counts (`-C`) and record counts (`-i`).

use std::cmp::Ordering;
use std::io::{self, Write};

use itertools::Itertools;

use super::layout::Report;
use crate::formats::gmon::Contents;
use crate::gprof::rows::{Role, RowId};
use crate::support::text::counted;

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
