//! How the listings name a function.

use super::Report;
use crate::gprof::rows::RowId;

/// `NAME (PLACE) <cycle 1> [7]`. Every arc repeats it, so it is spelled once, and the shorter forms are cut from it.
pub(super) struct Mention {
    text: Vec<u8>,
    name_end: usize,
    place_end: usize,
}

impl Mention {
    pub fn name(&self) -> &[u8] {
        &self.text[..self.name_end]
    }

    /// With the place, if that was asked for.
    pub fn placed_name(&self) -> &[u8] {
        &self.text[..self.place_end]
    }

    /// With the cycle and number too, and the end of the line.
    pub fn reference(&self) -> &[u8] {
        &self.text
    }
}

impl Report<'_, '_> {
    pub(super) fn spell(&self, id: RowId) -> Mention {
        let function = &self.attribution.functions[id];
        let name = match self.style.demangling {
            None => function.name.bytes().into(),
            Some(style) if self.sampling.underscore_prefix => style.apply(function.name.without_prefix(b'_').bytes()),
            Some(style) => style.apply(function.name.bytes()),
        };
        let place = self.place_of(id);
        let cycle = self.graph.nodes[id].cycle.map_or(String::new(), |cycle| format!(" <cycle {}>", cycle.index() + 1));
        let text = [&name, &place[..], cycle.as_bytes(), b" ", self.label(id).as_bytes(), b"\n"].concat();
        Mention { text, name_end: name.len(), place_end: name.len() + place.len() }
    }

    /// ` (FILE:LINE)` if that was asked for, and under `-l` with the address.
    fn place_of(&self, id: RowId) -> Vec<u8> {
        let (function, by_line) = (&self.attribution.functions[id], self.style.by_line);
        match function.location {
            Some(at) if by_line || self.style.inline_file_names => {
                let address = if by_line { format!(" @ {:x}", self.address(function.address)) } else { String::new() };
                [b" (", self.file_label(at.file), format!(":{}{address})", at.line).as_bytes()].concat()
            }
            _ => Vec::new(),
        }
    }

    /// `[7]`, or `(7)` for a function whose entry is hidden.
    pub(super) fn label(&self, function: RowId) -> String {
        let number = self.numbering.of_function(function);
        if self.graph.nodes[function].is_printed { format!("[{number}]") } else { format!("({number})") }
    }
}
