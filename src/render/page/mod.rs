//! One self-contained HTML page. Its scripts draw everything from the data built here, whose types are in
//! `browser/data.d.ts`.
//!
//! Each choice that changes the figures, such as folding system code, is a *view* of its own. The queries work it out
//! here, so the page cannot disagree with `gmonr top`.

mod catalogue;
mod comparison;
mod source;
mod view;

use std::io::{self, Write};

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::Compression;
use flate2::write::GzEncoder;
use serde::Serialize;
use serde_json::{Value, json};

use super::sources::Sources;
use crate::notes::Note;
use crate::query::{Spelling, Times};
use crate::support::text::printable;
use catalogue::Catalogue;
use view::View;

const PAGE: &str = include_str!("browser/page.html");
const STYLE: &str = include_str!("browser/page.css");
const SCRIPT: &str = concat!(
    include_str!("browser/dom.js"),
    include_str!("browser/data.js"),
    include_str!("browser/figures.js"),
    include_str!("browser/state.js"),
    include_str!("browser/frames.js"),
    include_str!("browser/layout.js"),
    include_str!("browser/graph.js"),
    include_str!("browser/table.js"),
    include_str!("browser/details.js"),
    include_str!("browser/source.js"),
    include_str!("browser/comparison.js"),
    include_str!("browser/controls.js"),
    include_str!("browser/main.js"),
);

/// What sets one view apart from the others.
#[derive(Clone, Copy, Default)]
pub struct Choices {
    pub fold_system: bool,
    pub is_old_side: bool,
}

pub struct Page {
    title: String,
    spelling: Spelling,
    catalogue: Catalogue,
    views: Vec<Value>,
}

impl Page {
    pub fn new(title: String, spelling: Spelling) -> Self {
        Self { title, spelling, catalogue: Catalogue::default(), views: Vec::new() }
    }

    /// The page opens with the first one.
    pub fn add_view(&mut self, times: &Times, choices: Choices, sources: &mut Sources) {
        let keys = (0..times.profile.functions.len()).collect();
        self.add(&View { times, spelling: self.spelling, keys, runs: 1 }, choices, Some(sources));
    }

    fn add(&mut self, view: &View, choices: Choices, sources: Option<&mut Sources>) {
        let view = view.data(&mut self.catalogue, sources);
        self.views.push(json!({
            "system": if choices.fold_system { "folded" } else { "shown" },
            "side": if choices.is_old_side { "old" } else { "new" },
            "packed": packed(&view),
        }));
    }

    pub fn write(&self, out: &mut dyn Write, notes: &[Note]) -> io::Result<()> {
        let data = json!({
            "title": printable(&self.title),
            "notes": notes,
            "views": self.views,
            "catalogue": packed(&self.catalogue),
        });
        // Without a `<`, nothing in the data can end its script element.
        let data = data.to_string().replace('<', "\\u003c");
        let shell = PAGE.replace("/* style */", STYLE).replace("/* script */", SCRIPT);
        out.write_all(shell.replacen("\"data goes here\"", &data, 1).as_bytes())
    }
}

/// JSON, in gzip, in base64.
fn packed(data: &impl Serialize) -> String {
    let json = serde_json::to_vec(data).expect("the data has no keys but strings and numbers");
    let mut gzip = GzEncoder::new(Vec::new(), Compression::new(4));
    let bytes = gzip.write_all(&json).and_then(|()| gzip.finish());
    BASE64_STANDARD.encode(bytes.expect("writing to memory cannot fail"))
}
