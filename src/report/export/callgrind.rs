//! The Callgrind format, for KCachegrind and `callgrind_annotate`.

use std::collections::BTreeSet;
use std::io::{self, Write};

use indexmap::{IndexMap, IndexSet};
use itertools::Itertools;

use super::Export;
use crate::model::profile::{FunctionId, SourceLine};
use crate::query::{self, Link, Total};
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
        self.write_events(out)?;

        let own: Vec<_> = self.metrics().map(|(times, _)| query::own_samples_by_line(&times.view)).collect();
        let mut calls: IndexMap<&Link, u64> = IndexMap::new();
        for (link, flow) in self.metrics().flat_map(|(_, links)| &links.flows) {
            let count = calls.entry(link).or_default();
            *count = flow.calls.max(*count);
        }
        let calls = calls.iter().map(|(&link, &count)| (link.caller.index(), (link, count)));
        let calls = Grouped::new(profile.functions.len(), calls);
        let (mut files, mut names) = (Names::default(), Names::default());
        for &id in &self.functions {
            writeln!(out, "\nfl={}\nfn={}", files.refer_to(&self.file_of(id)), names.refer_to(&self.labels[id]))?;
            let of_function = own.iter().flat_map(|costs| costs.range((id, 0)..=(id, u32::MAX)));
            let lines: BTreeSet<_> = of_function.map(|(&(_, line), _)| line).collect();
            if lines.is_empty() {
                writeln!(out, "{} 0", self.line_in(id, None))?;
            }
            for line in lines {
                writeln!(out, "{line} {}", own.iter().map(|costs| costs.get(&(id, line)).unwrap_or(&0.0)).join(" "))?;
            }
            for &(link, count) in calls.get(id.index()) {
                let (file, name) = (self.file_of(link.callee), &self.labels[link.callee]);
                writeln!(out, "cfi={}\ncfn={}", files.refer_to(&file), names.refer_to(name))?;
                writeln!(out, "calls={} {}", count.max(1), self.line_in(link.callee, None))?;
                let mut costs = self.metrics().map(|(_, links)| links.flows.get(link).map_or(0.0, |it| it.outermost));
                writeln!(out, "{} {}", self.line_in(id, link.call_site), costs.join(" "))?;
            }
        }
        Ok(())
    }

    /// An event's name may have only letters and digits.
    fn write_events(&self, out: &mut dyn Write) -> io::Result<()> {
        let mut events = Vec::new();
        for Total { metric, rate, .. } in self.metrics().map(|(times, _)| &times.total) {
            if metric.counts_samples && metric.is_time() {
                events.push("Samples".to_owned());
                continue;
            }
            let event: String = metric.name.chars().filter(char::is_ascii_alphanumeric).collect();
            let unit = rate.filter(|_| metric.is_time()).map(|rate| format!(", in 1/{rate} s")).unwrap_or_default();
            writeln!(out, "event: {event} : {}{unit}", printable(&metric.name))?;
            events.push(event);
        }
        let summary = self.metrics().map(|(times, _)| times.total.samples).join(" ");
        writeln!(out, "positions: line\nevents: {}\nsummary: {summary}", events.join(" "))
    }

    fn file_of(&self, function: FunctionId) -> String {
        self.times.profile.functions[function].place().map_or("???".into(), |at| lossy(&at.file))
    }

    /// Readers list a function once for each file, so every line must be in its own.
    fn line_in(&self, function: FunctionId, at: Option<&SourceLine>) -> u32 {
        self.times.profile.functions[function].line_in_own_file(at)
    }
}
