//! The index of function names.

use std::io::{self, Write};

use super::Report;
use super::numbering::Entry;
use crate::attribute::FunctionId;

const COLUMNS: usize = 3;
const TRADITIONAL_NAME_WIDTH: usize = 19;

impl Report<'_, '_> {
    pub fn write_index(&self, out: &mut impl Write) -> io::Result<()> {
        let is_indexed = |id: &FunctionId| {
            self.style.show_unused || self.graph.nodes[*id].calls > 0 || self.graph.nodes[*id].time.own != 0.0
        };
        let mut named: Vec<_> = self
            .listed
            .iter()
            .copied()
            .filter(is_indexed)
            .map(|id| (self.attribution.functions[id].name.bytes(), id))
            .collect();
        named.sort_unstable();
        let entries: Vec<_> = named
            .into_iter()
            .map(|(_, id)| Entry::Function(id))
            .chain(self.graph.cycles.indices().map(Entry::Cycle))
            .collect();

        out.write_all(b"Index by function name\n\n")?;
        let rows = entries.len().div_ceil(COLUMNS);
        let column_width = self.style.width.saturating_sub(1) / COLUMNS;
        for row in 0..rows {
            // gprof's running column leaves out the blanks around each label.
            let mut column = 0;
            for (place, &entry) in entries[row..].iter().step_by(rows).enumerate() {
                let label = match entry {
                    Entry::Function(id) => self.label(id),
                    Entry::Cycle(id) if self.graph.cycles[id].node.is_printed => {
                        format!("[{}]", self.numbering.of_cycle(id))
                    }
                    Entry::Cycle(id) => format!("({})", self.numbering.of_cycle(id)),
                };
                if self.style.traditional {
                    write!(out, "{label:>6.6} ")?;
                    let mut name = Vec::new();
                    self.write_index_name(&mut name, entry)?;
                    name.resize(TRADITIONAL_NAME_WIDTH, b' ');
                    out.write_all(&name)?;
                } else {
                    let padding = (place * column_width + 5).saturating_sub(column + label.len());
                    write!(out, "{:padding$} {label} ", "")?;
                    column += padding + label.len() + self.write_index_name(out, entry)?;
                }
            }
            writeln!(out)?;
        }
        Ok(())
    }

    fn write_index_name(&self, out: &mut impl Write, entry: Entry) -> io::Result<usize> {
        let (name_length, suffix) = match entry {
            Entry::Cycle(id) => (0, format!("<cycle {}>", id.index() + 1).into_bytes()),
            Entry::Function(id) if self.style.traditional => (0, self.attribution.functions[id].name.bytes().to_vec()),
            Entry::Function(id) => {
                let function = &self.attribution.functions[id];
                let file = function
                    .location
                    .filter(|_| function.is_static && !self.style.by_line)
                    .map(|at| self.file_label(at.file));
                (self.write_name(out, id)?, file.map_or(Vec::new(), |file| [b" (", file, b")"].concat()))
            }
        };
        out.write_all(&suffix)?;
        Ok(name_length + suffix.len())
    }
}
