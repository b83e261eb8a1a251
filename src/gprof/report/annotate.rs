//! gprof's annotated source (`-A`), which shows counts and no times.

use std::collections::BTreeMap;
use std::io::{self, Write};

use bstr::ByteSlice;
use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use super::layout::Report;
use crate::gprof::rows::{Role, RowId};
use crate::support::saturating_sum;

const MARGIN: usize = 16;
const ARROW: &str = " -> ";

/// One source file's margin, ready to be joined with its text.
pub struct AnnotatedFile<'a> {
    pub path: &'a [u8],
    lines: BTreeMap<u32, Line>,
}

struct Line {
    /// Only the first symbol on a line shows its basic blocks.
    first: RowId,
    is_shared: bool,
    calls: u64,
}

#[derive(Clone, Copy)]
pub struct Annotation {
    /// Repeat a block's count on each of its lines.
    pub all_lines: bool,
    /// Lines with a lower count are marked as never run.
    pub min_count: u64,
    pub table_length: usize,
}

impl<'a> Report<'_, 'a> {
    /// The files that hold a called function, in the order of `paths`.
    pub fn annotated_files(&self, paths: &[&'a [u8]]) -> Vec<AnnotatedFile<'a>> {
        let mut files: FxHashMap<&[u8], BTreeMap<u32, Line>> = FxHashMap::default();
        for (id, function) in self.attribution.functions.iter_enumerated() {
            let Some(at) = function.location.filter(|_| self.filters.annotation.admits(id)) else { continue };
            let lines = files.entry(at.file).or_default();
            let line = lines.entry(at.line).or_insert(Line { first: id, is_shared: false, calls: 0 });
            line.is_shared = line.first != id;
            line.calls = line.calls.saturating_add(self.graph.nodes[id].calls);
        }
        let called =
            self.listed.iter().filter(|&&id| self.graph.nodes[id].calls > 0 && self.filters.annotation.admits(id));
        let busy: FxHashSet<_> = called.filter_map(|&id| Some(self.attribution.functions[id].location?.file)).collect();
        let shown = paths.iter().filter(|path| self.style.show_unused || busy.contains(*path));
        shown.filter_map(|path| Some(AnnotatedFile { path, lines: files.remove(path)? })).collect()
    }

    /// `carried` is the last count shown, which gprof keeps from one file to the next.
    pub fn write_annotated(
        &self,
        out: &mut dyn Write,
        file: &AnnotatedFile,
        text: &[u8],
        how: Annotation,
        carried: &mut u64,
    ) -> io::Result<()> {
        let (mut executable, mut executed) = (0, 0);
        for (text, number) in text.lines_with_terminator().zip(1..) {
            let counts = file.lines.get(&number).map(|line| self.counts_on(line, how.all_lines, carried));
            executable += u32::from(counts.is_some());
            let margin = match counts.unwrap_or_default() {
                counts if counts.is_empty() => String::new(),
                counts if saturating_sum(counts.iter().copied()) < how.min_count => format!("#####{ARROW}"),
                counts if how.all_lines => counts.iter().dedup().join(",") + ARROW,
                counts => counts.iter().join(",") + ARROW,
            };
            executed += u32::from(!margin.is_empty());
            write!(out, "{margin:>MARGIN$.MARGIN$}")?;
            out.write_all(text)?;
        }
        if how.table_length > 0 {
            write!(out, "\n\nTop {} Lines:\n\n     Line      Count\n\n", how.table_length)?;
            let mut called: Vec<_> = file.lines.iter().filter(|(_, line)| line.calls > 0).collect();
            called.sort_by_key(|(_, line)| std::cmp::Reverse(line.calls));
            for (number, line) in called.iter().take(how.table_length) {
                writeln!(out, "{number:9} {:10}", line.calls)?;
            }
        }
        let total = saturating_sum(file.lines.values().map(|line| line.calls));
        let per_line = |amount: f64, if_none| if executable == 0 { if_none } else { amount / f64::from(executable) };
        writeln!(out, "\nExecution Summary:\n\n{executable:9}   Executable lines in this file")?;
        writeln!(out, "{executed:9}   Lines executed")?;
        writeln!(out, "{:9.2}   Percent of the file executed\n", per_line(100.0 * f64::from(executed), 100.0))?;
        writeln!(out, "{total:9}   Total number of line executions")?;
        writeln!(out, "{:9.2}   Average executions per line", per_line(total as f64, 0.0))
    }

    fn counts_on(&self, line: &Line, all_lines: bool, carried: &mut u64) -> Vec<u64> {
        let (function, blocks) = (&self.attribution.functions[line.first], self.attribution.blocks_of(line.first));
        let starts_a_block = !line.is_shared && blocks.first().is_some_and(|block| block.address <= function.address);
        let mut counts = match function.role {
            Role::Function => vec![line.calls],
            _ if all_lines && !starts_a_block => vec![*carried],
            _ => Vec::new(),
        };
        counts.extend(blocks.iter().map(|block| block.count));
        *carried = counts.last().copied().unwrap_or(*carried);
        counts
    }
}
