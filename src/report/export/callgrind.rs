//! The Callgrind format, for KCachegrind and `callgrind_annotate`.

use std::collections::BTreeMap;
use std::io::{self, Write};

use indexmap::IndexSet;

use super::Export;
use crate::model::profile::{FunctionId, SourceLine};
use crate::query::{Flow, Link};
use crate::report::figures;
use crate::support::grouped::Grouped;
use crate::support::text::{lossy, printable};

/// The format's `(7) name`, and `(7)` from then on. It also keeps a name that starts with `(` from being misread.
#[derive(Default)]
struct Names(IndexSet<String>);

impl Names {
    fn refer_to(&mut self, name: &str) -> String {
        match self.0.insert_full(name.into()) {
            (index, true) => format!("({}) {}", index + 1, printable(name)),
            (index, false) => format!("({})", index + 1),
        }
    }
}

impl Export<'_> {
    pub(super) fn write_callgrind(&self, out: &mut dyn Write) -> io::Result<()> {
        let (profile, total) = (self.times.profile, &self.times.total);
        let version = env!("CARGO_PKG_VERSION");
        writeln!(out, "# callgrind format\nversion: 1\ncreator: gmonr {version}\ncmd: {}", self.title())?;
        writeln!(out, "desc: Time: {}\ndesc: Stacks: {}", figures::headline(total), self.caveat())?;
        writeln!(out, "desc: Inlining: Inlined calls are not counted. Each site stands here as one call.")?;
        writeln!(out, "positions: line\nevents: Samples\nsummary: {}", total.samples)?;

        let mut costs: BTreeMap<(FunctionId, u32), f64> = BTreeMap::new();
        for sample in self.times.view.samples.iter().filter(|sample| sample.weight > 0.0) {
            let location = profile.location_of(sample);
            let function = profile.frames[location.frame].function;
            *costs.entry((function, self.line_in(function, location.line.as_ref()))).or_default() += sample.weight;
        }
        let links = Grouped::new(profile.functions.len(), self.links.flows.iter().map(|it| (it.0.caller.index(), it)));
        let (mut files, mut names) = (Names::default(), Names::default());
        for &id in &self.functions {
            writeln!(out, "\nfl={}\nfn={}", files.refer_to(&self.file_of(id)), names.refer_to(&self.labels[id]))?;
            let mut own_lines = costs.range((id, 0)..=(id, u32::MAX)).peekable();
            if own_lines.peek().is_none() {
                writeln!(out, "{} 0", self.line_in(id, None))?;
            }
            for ((_, line), samples) in own_lines {
                writeln!(out, "{line} {samples}")?;
            }
            for &(&Link { callee, call_site, .. }, &Flow { calls, outermost, .. }) in links.get(id.index()) {
                writeln!(
                    out,
                    "cfi={}\ncfn={}",
                    files.refer_to(&self.file_of(callee)),
                    names.refer_to(&self.labels[callee])
                )?;
                writeln!(out, "calls={} {}", calls.max(1), self.line_in(callee, None))?;
                writeln!(out, "{} {outermost}", self.line_in(id, call_site))?;
            }
        }
        Ok(())
    }

    fn file_of(&self, function: FunctionId) -> String {
        self.times.profile.functions[function].place().map_or("???".into(), |at| lossy(&at.file))
    }

    /// Readers list a function once for each file, so lines from another file count as its own first line.
    fn line_in(&self, function: FunctionId, at: Option<&SourceLine>) -> u32 {
        match (self.times.profile.functions[function].place(), at) {
            (Some(home), Some(at)) if at.file == home.file => at.line,
            (home, _) => home.map_or(0, |home| home.line),
        }
    }
}
