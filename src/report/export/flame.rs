//! Folded stacks, and the flame graph that inferno draws from them.

use std::collections::BTreeMap;
use std::io::{self, Write};

use inferno::flamegraph::color::{BackgroundColor, Color, PaletteMap};
use inferno::flamegraph::{self, Direction, Options, TextTruncateDirection};

use super::Export;
use crate::query::{self, CUT_LABEL};
use crate::report::figures;

/// Flame-graph tools hide this suffix.
const INLINED_MARK: &str = "_[i]";

/// A name that readers cannot take for two frames, a comment or a second count.
fn frame_name(label: &str) -> String {
    let name = label.replace(';', ",").replace("# ", "#\u{a0}");
    match name.rsplit_once(' ') {
        Some((head, tail)) if tail.parse::<f64>().is_ok() => format!("{head}\u{a0}{tail}"),
        _ => name,
    }
}

impl Export<'_> {
    fn folded(&self, inlined_mark: &str) -> Vec<String> {
        let profile = self.times.profile;
        let names: BTreeMap<_, _> = self.functions.iter().map(|&id| (id, frame_name(&self.labels[id]))).collect();
        let mut sums: BTreeMap<String, f64> = BTreeMap::new();
        for stack in query::stacks(&self.times.view) {
            let mut frames: Vec<_> = profile.frames_at(stack.locations).collect();
            frames.reverse();
            // As in the call tree, a function that calls itself or the rest of itself is one frame.
            frames.dedup_by_key(|frame| frame.function);
            let mut line = if stack.is_cut { format!("{CUT_LABEL};") } else { String::new() };
            for frame in frames {
                let mark = if frame.parent.is_some() { inlined_mark } else { "" };
                line.extend([names[&frame.function].as_str(), mark, ";"]);
            }
            line.extend(stack.wait.map(|kind| format!("[{}];", kind.name())));
            line.pop();
            *sums.entry(line).or_default() += stack.samples;
        }
        sums.into_iter().map(|(stack, samples)| format!("{stack} {samples}")).collect()
    }

    pub(super) fn write_folded(&self, out: &mut dyn Write) -> io::Result<()> {
        self.folded("").iter().try_for_each(|line| writeln!(out, "{line}"))
    }

    pub(super) fn write_svg(&self, out: &mut dyn Write) -> io::Result<()> {
        let mut palette = PaletteMap::default();
        for label in self.functions.iter().map(|&id| &self.labels[id]) {
            let shade = (crc32fast::hash(label.as_bytes()) % 50) as u8;
            palette.insert(frame_name(label), Color { r: 250, g: 160 + shade, b: 115 });
            palette.insert(frame_name(label) + INLINED_MARK, Color { r: 120 + shade / 2, g: 175 + shade, b: 230 });
        }
        palette.insert("", Color { r: 215, g: 215, b: 210 });
        let mut options = Options::default();
        options.title = format!("{}: {}", self.title(), figures::headline(&self.times.total));
        options.subtitle = Some(format!("Blue is inlined code. {}", self.caveat()));
        if !self.times.total.metric.is_time() {
            options.count_name = self.times.total.metric.name.clone();
        }
        options.palette_map = Some(&mut palette);
        options.text_truncate_direction = TextTruncateDirection::Left;
        options.direction = Direction::Inverted;
        options.bgcolors = Some(BackgroundColor::Flat(Color { r: 250, g: 250, b: 248 }));
        flamegraph::from_lines(&mut options, self.folded(INLINED_MARK).iter().map(String::as_str), out)
    }
}
