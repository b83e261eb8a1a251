//! The index of function names.

use std::borrow::Cow;
use std::io::{self, Write};

use super::layout::Report;
use super::numbering::Entry;
use crate::gprof::rows::RowId;

const COLUMNS: usize = 3;
const TRADITIONAL_NAME_WIDTH: usize = 19;

impl Report<'_, '_> {
    pub fn write_index(&self, out: &mut impl Write) -> io::Result<()> {
        let is_indexed = |id: &RowId| {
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
            .map(|(_, id)| Entry::Row(id))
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
                    Entry::Row(id) => self.label(id),
                    Entry::Cycle(id) if self.graph.cycles[id].node.is_printed => {
                        format!("[{}]", self.numbering.of_cycle(id))
                    }
                    Entry::Cycle(id) => format!("({})", self.numbering.of_cycle(id)),
                };
                let mut name = self.index_name(entry);
                if self.style.traditional {
                    write!(out, "{label:>6.6} ")?;
                    name.to_mut().resize(TRADITIONAL_NAME_WIDTH, b' ');
                } else {
                    let padding = (place * column_width + 5).saturating_sub(column + label.len());
                    write!(out, "{:padding$} {label} ", "")?;
                    column += padding + label.len() + name.len();
                }
                out.write_all(&name)?;
            }
            writeln!(out)?;
        }
        Ok(())
    }

    fn index_name(&self, entry: Entry) -> Cow<'_, [u8]> {
        match entry {
            Entry::Cycle(id) => format!("<cycle {}>", id.index() + 1).into_bytes().into(),
            Entry::Row(id) if self.style.traditional => self.attribution.functions[id].name.bytes().into(),
            Entry::Row(id) => {
                let (function, name) = (&self.attribution.functions[id], self.mention(id).placed_name());
                match function.location {
                    Some(at) if function.is_static && !self.style.by_line => {
                        [name, b" (", self.file_label(at.file), b")"].concat().into()
                    }
                    _ => name.into(),
                }
            }
        }
    }
}
