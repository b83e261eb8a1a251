//! Folded stacks, and the flame graph that inferno draws from them.

use std::collections::BTreeMap;
use std::io::{self, Write};

use inferno::flamegraph::color::{BackgroundColor, Color, PaletteMap};
use inferno::flamegraph::{self, Direction, Options, TextTruncateDirection};

use super::{ESTIMATE_CAVEAT, Export};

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

impl Export<'_, '_> {
    fn folded(&self, inlined_mark: &str) -> Vec<String> {
        let names: BTreeMap<_, _> = self.nodes.iter().map(|(&id, node)| (id, frame_name(&node.label))).collect();
        let mut sums: BTreeMap<String, u64> = BTreeMap::new();
        for stack in &self.stacks {
            let frames = self
                .path(stack)
                .into_iter()
                .map(|level| names[&level.function].clone() + if level.is_inlined { inlined_mark } else { "" });
            *sums.entry(frames.collect::<Vec<_>>().join(";")).or_default() += stack.samples;
        }
        sums.into_iter().map(|(stack, samples)| format!("{stack} {samples}")).collect()
    }

    pub fn write_folded(&self, out: &mut dyn Write) -> io::Result<()> {
        self.folded("").iter().try_for_each(|line| writeln!(out, "{line}"))
    }

    pub fn write_svg(&self, out: &mut dyn Write) -> io::Result<()> {
        let mut palette = PaletteMap::default();
        for node in self.nodes.values() {
            let shade = (crc32fast::hash(node.label.as_bytes()) % 50) as u8;
            palette.insert(frame_name(&node.label), Color { r: 250, g: 160 + shade, b: 115 });
            palette
                .insert(frame_name(&node.label) + INLINED_MARK, Color { r: 120 + shade / 2, g: 175 + shade, b: 230 });
        }
        palette.insert("", Color { r: 215, g: 215, b: 210 });
        let mut options = Options::default();
        options.title = format!("{}: {}", self.title(), self.analysis.headline());
        options.subtitle = Some(format!("Blue is inlined code. {ESTIMATE_CAVEAT}"));
        options.palette_map = Some(&mut palette);
        options.text_truncate_direction = TextTruncateDirection::Left;
        options.direction = Direction::Inverted;
        options.bgcolors = Some(BackgroundColor::Flat(Color { r: 250, g: 250, b: 248 }));
        flamegraph::from_lines(&mut options, self.folded(INLINED_MARK).iter().map(String::as_str), out)
    }
}
