//! A function's lines on the page, or the reason why it has none.

use serde::Serialize;

use super::catalogue::Catalogue;
use super::view::View;
use crate::model::profile::{FunctionId, Role};
use crate::query::{LineCost, Listing, Times};
use crate::report::figures;
use crate::report::sources::Sources;
use crate::support::Samples;

/// These keep the page small.
pub const MAX_FUNCTIONS_WITH_SOURCE: usize = 5000;
const MAX_COSTLY_LINES: usize = 300;
const CONTEXT: u32 = 3;

/// Own, inlined and called.
type LineTimes = [Samples; 3];

#[derive(Serialize)]
#[serde(untagged)]
pub enum Source {
    Lines {
        /// The file's number, the line, its times, and its calls.
        lines: Vec<(usize, u32, LineTimes, String)>,
        /// Time that is on none of them, and why.
        rest: Vec<(LineTimes, &'static str)>,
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
                let calls = view.per_run(cost.map_or(0, |cost| cost.calls));
                let calls = if calls > 0 { figures::count(calls) } else { String::new() };
                lines.push((file, at.line, sum_of(cost), calls));
            }
        }

        let colder = listing.lines.iter().filter(|(at, _)| !shown.contains(at)).map(|(_, cost)| cost);
        let mut rest = vec![(sum_of([&listing.without_line]), "(no line)"), (sum_of(colder), "(colder lines)")];
        rest.retain(|(times, _)| *times != [0.0; 3]);
        Self::Lines { lines, rest }
    }
}

fn sum_of<'c>(costs: impl IntoIterator<Item = &'c LineCost>) -> LineTimes {
    let add =
        |[own, inlined, called]: LineTimes, it: &LineCost| [own + it.own, inlined + it.inlined, called + it.called];
    costs.into_iter().fold([0.0; 3], add)
}
