//! One self-contained page. Its script draws everything from the data built here; `page/data.d.ts` has the types.

use std::collections::BTreeMap;
use std::io::{self, Write};

use indexmap::IndexMap;
use serde_json::{Value, json};

use super::{ESTIMATE_CAVEAT, Export};
use crate::notes::Note;
use crate::render::annotate::{AnnotatedFunction, Annotation};
use crate::render::figures;
use crate::source::SourceId;
use crate::support::text::printable;

const PAGE: &str = include_str!("page/page.html");
const STYLE: &str = include_str!("page/page.css");
const SCRIPTS: [&str; 5] = [
    include_str!("page/shared.js"),
    include_str!("page/flame.js"),
    include_str!("page/table.js"),
    include_str!("page/details.js"),
    include_str!("page/main.js"),
];
const MAX_NAME_CHARACTERS: usize = 600;

impl Export<'_, '_> {
    pub fn write_html(&self, out: &mut dyn Write, annotation: &Annotation, notes: &[Note]) -> io::Result<()> {
        let numbers: BTreeMap<SourceId, usize> = self.nodes.keys().copied().zip(0..).collect();
        let listings: BTreeMap<_, _> =
            annotation.document.functions.iter().map(|function| (function.id, function)).collect();
        let edges = self.merged_edges();
        let edges = edges.iter().map(|(link, flow)| {
            json!([numbers[&link.caller], numbers[&link.callee], flow.samples, flow.calls, link.is_inlined])
        });
        let data = json!({
            "title": self.title(),
            "headline": self.analysis.headline(),
            "caveat": ESTIMATE_CAVEAT,
            "total": self.total(),
            "secondsPerSample": self.analysis.seconds(1.0),
            "notes": notes,
            "functions": self.nodes.keys().map(|id| self.page_function(*id, listings.get(id).copied())).collect::<Vec<_>>(),
            "edges": edges.collect::<Vec<_>>(),
            "frames": self.page_frames(&numbers),
        });
        // Without a `<`, nothing in the data can end its script element.
        let data = data.to_string().replace('<', "\\u003c");
        let shell = PAGE.replace("/* style */", STYLE).replace("/* script */", &SCRIPTS.concat());
        out.write_all(shell.replacen("\"data goes here\"", &data, 1).as_bytes())
    }

    fn page_function(&self, id: SourceId, listing: Option<&AnnotatedFunction>) -> Value {
        let (function, node) = (&self.analysis.source.functions[id], &self.nodes[&id]);
        let lines = listing
            .into_iter()
            .flat_map(|listing| listing.lines.iter().filter(|line| Some(&line.file) == listing.file.as_ref()));
        let lines = lines.map(|line| {
            json!([line.line, line.self_seconds as f32, line.inlined_seconds as f32, line.calls, line.text])
        });
        json!({
            "name": node.label,
            "fullName": printable(&function.name.full()).chars().take(MAX_NAME_CHARACTERS).collect::<String>(),
            "place": function.place().map(figures::place).unwrap_or_default(),
            "self": node.own,
            "inclusive": node.inclusive,
            "calls": function.calls().count(),
            "callsText": figures::calls_of(function, function.calls()),
            "lines": lines.collect::<Vec<_>>(),
        })
    }

    /// The flame graph's tree. A parent comes before its children.
    fn page_frames(&self, numbers: &BTreeMap<SourceId, usize>) -> Vec<Value> {
        let mut frames: IndexMap<(Option<usize>, SourceId, bool), u64> = IndexMap::new();
        for stack in &self.stacks {
            self.path(stack).iter().fold(None, |parent, level| {
                let entry = frames.entry((parent, level.function, level.is_inlined));
                let index = entry.index();
                *entry.or_default() += stack.samples;
                Some(index)
            });
        }
        frames
            .iter()
            .map(|((parent, function, is_inlined), samples)| json!([parent, numbers[function], samples, is_inlined]))
            .collect()
    }
}
