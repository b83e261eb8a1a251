//! A function's lines on the page, or the reason why it has none.

use serde::Serialize;

use super::catalogue::Catalogue;
use super::view::View;
use crate::profile::{FunctionId, Role};
use crate::query::{LineCost, Listing, Times};
use crate::render::figures;
use crate::render::sources::Sources;
use crate::support::Samples;

/// These keep the page small.
pub const MAX_FUNCTIONS_WITH_SOURCE: usize = 5000;
const MAX_COSTLY_LINES: usize = 300;
const CONTEXT: u32 = 3;

#[derive(Serialize)]
#[serde(untagged)]
pub enum Source {
    Lines {
        /// The file's number, the line, own and inlined time, and calls.
        lines: Vec<(usize, u32, Samples, Samples, String)>,
        /// Own and inlined time that is on none of them, and why.
        rest: Vec<(Samples, Samples, &'static str)>,
    },
    Missing(&'static str),
}

impl Source {
    pub const LEFT_OUT: Self =
        Self::Missing("Left out to keep the page small. `gmonr annotate --function NAME` shows it.");
    pub const OF_THE_OLD_SIDE: Self = Self::Missing("The page holds the source of the new side only.");

    /// For a function that has nothing on any line.
    pub fn missing(times: &Times, id: FunctionId) -> Self {
        Self::Missing(match times.profile.functions[id].line {
            Some(_) if times.own[id] > 0.0 => "The debug information gives no line for its sampled code.",
            Some(_) => "None of its own lines has a sample or a counted call.",
            None => "The debug information has no lines for it, as when code is compiled without `-g`.",
        })
    }

    pub fn new(
        view: &View,
        id: FunctionId,
        listing: &Listing,
        catalogue: &mut Catalogue,
        sources: &mut Sources,
    ) -> Self {
        let times = view.times;
        // A function without time has only the lines of its calls.
        let context = if times.has_time(id) { CONTEXT } else { 0 };
        let shown = listing.costliest_lines(times.profile.functions[id].line.as_ref(), MAX_COSTLY_LINES, context);
        let is_in_library = times.profile.modules[times.profile.functions[id].module].role != Role::Users;
        let mut lines = Vec::new();
        for at in &shown {
            let (file, has_text) = catalogue.add_line(at, sources);
            if is_in_library {
                sources.excuse(&at.file);
            }
            let cost = listing.lines.get(at);
            if cost.is_some() || has_text {
                let LineCost { own, inlined, calls, .. } = cost.copied().unwrap_or_default();
                let calls = if calls > 0 { figures::count(view.per_run(calls)) } else { String::new() };
                lines.push((file, at.line, own, inlined, calls));
            }
        }

        let colder = listing.lines.iter().filter(|(at, _)| !shown.contains(at)).map(|(_, cost)| cost);
        let mut rest = vec![
            (listing.without_line.own, listing.without_line.inlined, "(no line)"),
            (colder.clone().map(|cost| cost.own).sum(), colder.map(|cost| cost.inlined).sum(), "(colder lines)"),
        ];
        rest.retain(|&(own, inlined, _)| own + inlined > 0.0);
        Self::Lines { lines, rest }
    }
}
