//! One self-contained HTML page. Its scripts draw everything from the data built here, whose types are in
//! `browser/data.d.ts`.
//!
//! Each choice that changes the figures, such as a thread or folded system code, is a *view* of its own. The queries
//! work it out here, so the page cannot disagree with `gmonr top`.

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
use crate::load::notes::Note;
use crate::query::{Scope, Spelling, Times, Unit};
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
    include_str!("browser/scopes.js"),
    include_str!("browser/controls.js"),
    include_str!("browser/main.js"),
);

/// Processes and threads are offered until there are this many, or until the views take this many bytes.
const MAX_SCOPES: usize = 64;
const ROOM_FOR_VIEWS: usize = 3_000_000;

/// What sets one view apart from the others.
#[derive(Clone, Copy, Default)]
pub struct Choices {
    /// The number of a process or a thread.
    pub scope: Option<usize>,
    pub waiting: bool,
    pub fold_system: bool,
    pub is_old_side: bool,
}

pub struct Page {
    title: String,
    spelling: Spelling,
    catalogue: Catalogue,
    views: Vec<Value>,
    bytes_of_views: usize,
    scopes: Vec<Value>,
    scopes_left_out: Vec<Unit>,
}

impl Page {
    pub fn new(title: String, spelling: Spelling) -> Self {
        Self {
            title,
            spelling,
            catalogue: Catalogue::default(),
            views: Vec::new(),
            bytes_of_views: 0,
            scopes: Vec::new(),
            scopes_left_out: Vec::new(),
        }
    }

    /// The page opens with the first one.
    pub fn add_view(&mut self, times: &Times, choices: Choices, sources: &mut Sources) {
        let keys = (0..times.profile.functions.len()).collect();
        self.add(&View { times, spelling: self.spelling, keys, runs: 1 }, choices, Some(sources));
    }

    fn add(&mut self, view: &View, choices: Choices, sources: Option<&mut Sources>) {
        let packed = packed(&view.data(&mut self.catalogue, sources));
        self.bytes_of_views += packed.len();
        self.views.push(json!({
            "scope": id_of(choices.scope),
            "time": if choices.waiting { "waiting" } else { "running" },
            "system": if choices.fold_system { "folded" } else { "shown" },
            "side": if choices.is_old_side { "old" } else { "new" },
            "packed": packed,
        }));
    }

    /// Whether there was room for it. If so, its views must follow.
    pub fn add_scope(&mut self, scope: &Scope) -> bool {
        if self.scopes.len() == MAX_SCOPES || self.bytes_of_views > ROOM_FOR_VIEWS {
            self.scopes_left_out.push(scope.unit);
            return false;
        }
        self.scopes.push(json!({
            "id": id_of(Some(scope.number)),
            "kind": scope.unit,
            "process": id_of(scope.process),
            "label": printable(&scope.participant.label),
            "samples": scope.samples,
            "waits": scope.waits,
        }));
        true
    }

    pub fn write(&self, out: &mut dyn Write, notes: &[Note]) -> io::Result<()> {
        let left_out = |unit| self.scopes_left_out.iter().filter(|&&it| it == unit).count();
        let data = json!({
            "title": printable(&self.title),
            "notes": notes,
            "scopes": self.scopes,
            "scopesLeftOut": { "process": left_out(Unit::Process), "thread": left_out(Unit::Thread) },
            "views": self.views,
            "catalogue": packed(&self.catalogue),
        });
        // Without a `<`, nothing in the data can end its script element.
        let data = data.to_string().replace('<', "\\u003c");
        let shell = PAGE.replace("/* style */", STYLE).replace("/* script */", SCRIPT);
        out.write_all(shell.replacen("\"data goes here\"", &data, 1).as_bytes())
    }
}

fn id_of(scope: Option<usize>) -> String {
    scope.map_or("all".into(), |number| number.to_string())
}

/// JSON, in gzip, in base64.
fn packed(data: &impl Serialize) -> String {
    let json = serde_json::to_vec(data).expect("the data has no keys but strings and numbers");
    let mut gzip = GzEncoder::new(Vec::new(), Compression::new(4));
    let bytes = gzip.write_all(&json).and_then(|()| gzip.finish());
    BASE64_STANDARD.encode(bytes.expect("writing to memory cannot fail"))
}
