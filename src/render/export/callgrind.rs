//! The Callgrind format, for KCachegrind and `callgrind_annotate`.

use std::collections::BTreeMap;
use std::io::{self, Write};

use indexmap::IndexSet;

use super::{ESTIMATE_CAVEAT, Export};
use crate::debuginfo::SourceLine;
use crate::source::SourceId;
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

impl Export<'_, '_> {
    pub fn write_callgrind(&self, out: &mut dyn Write) -> io::Result<()> {
        let source = &self.analysis.source;
        writeln!(
            out,
            "# callgrind format\nversion: 1\ncreator: gmonr {}\ncmd: {}",
            env!("CARGO_PKG_VERSION"),
            self.title()
        )?;
        writeln!(out, "desc: Time: {}\ndesc: Stacks: {ESTIMATE_CAVEAT}", self.analysis.headline())?;
        writeln!(out, "desc: Inlining: Inlined calls are not counted. Each site stands here as one call.")?;
        writeln!(out, "positions: line\nevents: Samples\nsummary: {}", self.total())?;

        let home = |id: SourceId| source.functions[id].place();
        let file = |at: Option<SourceLine>| at.map_or("???".into(), |at| lossy(at.file));
        // Readers list a function once for each file, so lines from another file count as its own first line.
        let line = |id: SourceId, at: Option<SourceLine>| {
            at.filter(|at| Some(at.file) == home(id).map(|it| it.file)).or(home(id)).map_or(0, |at| at.line)
        };
        let mut costs: BTreeMap<(SourceId, u32), u64> = BTreeMap::new();
        for stack in &self.stacks {
            let (function, at) = (source.frames[stack.places[0].0].function, stack.places[0].1);
            *costs.entry((function, line(function, at))).or_default() += stack.samples;
        }
        let edges = Grouped::new(source.functions.len(), self.edges.iter().map(|edge| (edge.0.caller.index(), edge)));
        let (mut files, mut names) = (Names::default(), Names::default());
        for (&id, node) in &self.nodes {
            writeln!(out, "\nfl={}\nfn={}", files.refer_to(&file(home(id))), names.refer_to(&node.label))?;
            let mut own_lines = costs.range((id, 0)..=(id, u32::MAX)).peekable();
            if own_lines.peek().is_none() {
                writeln!(out, "{} 0", line(id, None))?;
            }
            own_lines.try_for_each(|((_, line), samples)| writeln!(out, "{line} {samples}"))?;
            for (link, flow) in edges.get(id.index()) {
                writeln!(
                    out,
                    "cfi={}\ncfn={}",
                    files.refer_to(&file(home(link.callee))),
                    names.refer_to(&self.nodes[&link.callee].label)
                )?;
                writeln!(
                    out,
                    "calls={} {}\n{} {}",
                    flow.calls.max(1),
                    line(link.callee, None),
                    line(id, link.site),
                    flow.samples
                )?;
            }
        }
        Ok(())
    }
}
