//! The page as a file: its markup, style and scripts, with the data packed inside.

use std::io::{self, Write};

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::Compression;
use flate2::write::GzEncoder;
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::catalogue::Catalogue;
use super::tables::Tables;
use crate::model::metric::Metric;
use crate::model::note::Note;
use crate::query::Clock;
use crate::report::clock::Part;
use crate::support::text::printable;

const MARKUP: &str = include_str!("browser/page.html");
const STYLE: &str = include_str!("browser/page.css");
const SCRIPT: &str = concat!(
    include_str!("browser/lists.js"),
    include_str!("browser/dom.js"),
    include_str!("browser/data.js"),
    include_str!("browser/sums.js"),
    include_str!("browser/links.js"),
    include_str!("browser/figures.js"),
    include_str!("browser/state.js"),
    include_str!("browser/address.js"),
    include_str!("browser/scrolling.js"),
    include_str!("browser/heading.js"),
    include_str!("browser/controls.js"),
    include_str!("browser/search.js"),
    include_str!("browser/tracks.js"),
    include_str!("browser/period.js"),
    include_str!("browser/frames.js"),
    include_str!("browser/layout.js"),
    include_str!("browser/graph.js"),
    include_str!("browser/table.js"),
    include_str!("browser/details.js"),
    include_str!("browser/empty.js"),
    include_str!("browser/source.js"),
    include_str!("browser/instructions.js"),
    include_str!("browser/comparison.js"),
    include_str!("browser/main.js"),
);

/// Something that a page holds both with system code folded and without. It opens with the first that it is given.
pub struct Shape<T> {
    pub folds_system: bool,
    pub of: T,
}

pub struct Page {
    pub catalogue: Catalogue,
    /// The keys of `PageData` that have no field here.
    pub(super) data: Map<String, Value>,
    shapes: Vec<Value>,
    accounts: Vec<Value>,
    notes: Vec<Value>,
}

impl Page {
    /// `metrics` each come with the numbers of those that they cover.
    pub(super) fn new<'m>(
        title: &str,
        metrics: impl Iterator<Item = (&'m Metric, Vec<usize>)>,
        opening: &Metric,
    ) -> Self {
        let metrics = metrics.map(|(metric, covers)| {
            let Metric { name, unit, meaning, counts_samples, decimals, .. } = metric;
            json!({
                "name": name, "unit": unit, "meaning": meaning, "countsSamples": counts_samples, "decimals": decimals,
                "covers": covers,
            })
        });
        let data =
            [("title", json!(printable(title))), ("metrics", metrics.collect()), ("metric", json!(opening.name))];
        let data = data.into_iter().map(|(key, value)| (key.into(), value)).collect();
        Self { catalogue: Catalogue::new(), data, shapes: Vec::new(), accounts: Vec::new(), notes: Vec::new() }
    }

    pub(super) fn set(&mut self, key: &str, value: Value) {
        self.data.insert(key.into(), value);
    }

    pub(super) fn add_shape(&mut self, folds_system: bool, side: &str, tables: &Tables) {
        let system = if folds_system { "folded" } else { "shown" };
        self.shapes.push(json!({ "system": system, "side": side, "packed": packed(tables) }));
    }

    /// Where the wall time of so many runs went.
    pub fn add_account(&mut self, title: &str, clock: &Clock, runs: usize) {
        let parts = clock.parts().into_iter().map(|Part { seconds, name, remedy, activity }| {
            json!({ "name": name, "seconds": seconds * runs as f64, "remedy": remedy, "activity": activity })
        });
        let wall_seconds = clock.wall_seconds * runs as f64;
        self.accounts.push(json!({ "title": title, "wallSeconds": wall_seconds, "parts": parts.collect::<Value>() }));
    }

    /// Notes with a metric are shown only for the whole of that metric.
    pub fn add_notes(&mut self, notes: &[Note], metric: Option<&Metric>) {
        let metric = metric.map(|metric| &metric.name);
        self.notes.extend(notes.iter().map(|it| json!({ "message": it.message, "hint": it.hint, "metric": metric })));
    }

    pub fn write(mut self, out: &mut dyn Write) -> io::Result<()> {
        self.set("functions", json!(self.catalogue.functions));
        self.set("lines", self.catalogue.lines());
        self.set("files", self.catalogue.files());
        for (key, list) in [("shapes", self.shapes), ("accounts", self.accounts), ("notes", self.notes)] {
            self.data.insert(key.into(), list.into());
        }
        // Base64 has no `<`, so nothing in the data can end its script element.
        let page = MARKUP.replace("/* style */", STYLE).replace("/* script */", SCRIPT);
        out.write_all(page.replacen("/* data */", &packed(&self.data), 1).as_bytes())
    }
}

/// JSON, in gzip, in base64.
pub(super) fn packed(data: &impl Serialize) -> String {
    let json = serde_json::to_vec(data).expect("the data has no keys but strings and numbers");
    let mut gzip = GzEncoder::new(Vec::new(), Compression::new(4));
    let bytes = gzip.write_all(&json).and_then(|()| gzip.finish());
    BASE64_STANDARD.encode(bytes.expect("writing to memory cannot fail"))
}
