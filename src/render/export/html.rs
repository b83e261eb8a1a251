//! One self-contained page. Its script draws everything from the data built here; `browser/data.d.ts` has the types.

use std::collections::BTreeMap;
use std::io::{self, Write};

use serde_json::{Value, json};

use super::Export;
use crate::notes::Note;
use crate::profile::{FunctionId, SourceLine};
use crate::query::CallTree;
use crate::render::annotate::{AnnotatedFunction, Annotation};
use crate::render::figures;
use crate::support::text::printable;

const PAGE: &str = include_str!("../page/browser/page.html");
const STYLE: &str = include_str!("../page/browser/page.css");
const SCRIPTS: [&str; 5] = [
    include_str!("../page/browser/shared.js"),
    include_str!("../page/browser/flame.js"),
    include_str!("../page/browser/table.js"),
    include_str!("../page/browser/details.js"),
    include_str!("../page/browser/main.js"),
];
const MAX_NAME_CHARACTERS: usize = 600;

impl Export<'_> {
    pub(super) fn write_html(
        &self,
        out: &mut dyn Write,
        annotation: Option<&Annotation>,
        notes: &[Note],
    ) -> io::Result<()> {
        let numbers: BTreeMap<FunctionId, usize> = self.functions.iter().copied().zip(0..).collect();
        let annotated = annotation.iter().flat_map(|annotation| &annotation.document.functions);
        let listings: BTreeMap<_, _> = annotated.map(|function| (function.id, function)).collect();
        let functions = self.functions.iter().map(|id| self.page_function(*id, listings.get(id).copied()));
        let edges = self.links.flows.iter().map(|(link, flow)| {
            json!([numbers[&link.caller], numbers[&link.callee], flow.time.samples, flow.calls, link.is_inlined])
        });
        let frames = CallTree::new(self.times, &self.links).branches.into_iter().map(|branch| {
            json!([branch.parent, numbers[&branch.function], branch.inclusive.samples, branch.is_inlined])
        });
        let total = &self.times.total;
        let data = json!({
            "title": self.title(),
            "headline": figures::headline(total),
            "caveat": self.caveat(),
            "total": total.samples,
            "secondsPerSample": total.seconds(1.0),
            "notes": notes,
            "functions": functions.collect::<Vec<_>>(),
            "edges": edges.collect::<Vec<_>>(),
            "frames": frames.collect::<Vec<_>>(),
        });
        // Without a `<`, nothing in the data can end its script element.
        let data = data.to_string().replace('<', "\\u003c");
        let shell = PAGE.replace("/* style */", STYLE).replace("/* script */", &SCRIPTS.concat());
        out.write_all(shell.replacen("\"data goes here\"", &data, 1).as_bytes())
    }

    fn page_function(&self, id: FunctionId, listing: Option<&AnnotatedFunction>) -> Value {
        let (function, calls) = (&self.times.profile.functions[id], self.times.calls[id]);
        let lines = listing
            .into_iter()
            .flat_map(|listing| listing.lines.iter().filter(|line| Some(&line.file) == listing.file.as_ref()));
        let lines = lines.map(|line| {
            json!([line.line, line.self_seconds as f32, line.inlined_seconds as f32, line.calls, line.text])
        });
        json!({
            "name": self.labels[id],
            "fullName": printable(&function.name.full()).chars().take(MAX_NAME_CHARACTERS).collect::<String>(),
            "place": function.place().map(SourceLine::short).unwrap_or_default(),
            "self": self.times.own[id],
            "inclusive": self.times.inclusive[id].samples,
            "low": self.times.inclusive[id].low,
            "high": self.times.inclusive[id].high,
            "calls": calls.count(),
            "callsText": figures::calls_of(function, calls),
            "lines": lines.collect::<Vec<_>>(),
        })
    }
}
