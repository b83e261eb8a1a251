//! `gmonr export`.

use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum};

use super::options::{InputOptions, NoteOptions, percentage};
use super::terminal::Terminal;
use crate::analysis::Analysis;
use crate::input::SourceFinder;
use crate::notes::Note;
use crate::render::annotate::{Annotation, Query};
use crate::render::export::{ESTIMATE_CAVEAT, Export, Thresholds};
use crate::support::arena::Arena;
use crate::support::error::{Error, Result};
use crate::support::files::write_atomically;

/// What the page holds of the source, to keep it small.
const PAGE_SOURCE: Query = Query { filter: None, functions: 1000, lines: 40, context: 3 };

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    /// One page with a flame graph, a function table and source (.html)
    Html,
    /// A flame graph (.svg)
    Svg,
    /// Stacks for flame-graph tools and speedscope (.folded)
    Folded,
    /// A call graph for Graphviz (.dot, .gv)
    Dot,
    /// For KCachegrind (.callgrind, callgrind.out*)
    Callgrind,
    /// For pprof (.pprof, .pb.gz)
    Pprof,
}

#[derive(Args)]
pub struct Arguments {
    /// What to write [default: from the name of the output file]
    #[arg(long, value_enum, required_unless_present = "output")]
    format: Option<Format>,
    /// Write to this file instead of standard output
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Keep parameters and template arguments in the names, as callgrind and pprof always do
    #[arg(long)]
    full_names: bool,
    /// For dot: leave out functions below this share of the time, callees included
    #[arg(long, value_name = "PCT", default_value = "2", value_parser = percentage)]
    node_threshold: f64,
    /// For dot: leave out calls below this share of the time
    #[arg(long, value_name = "PCT", default_value = "0.5", value_parser = percentage)]
    edge_threshold: f64,
    /// For html: look for moved sources in these folders, with : between them
    #[arg(short = 'I', long, value_name = "DIRS")]
    directory_path: Vec<PathBuf>,
    #[command(flatten)]
    notes: NoteOptions,
    #[command(flatten)]
    input: InputOptions,
}

fn format_of(path: &Path) -> Result<Format> {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    match name.rsplit('.').next().unwrap_or_default() {
        "html" | "htm" => Ok(Format::Html),
        "svg" => Ok(Format::Svg),
        "folded" => Ok(Format::Folded),
        "dot" | "gv" => Ok(Format::Dot),
        "pprof" | "pb" | "gz" => Ok(Format::Pprof),
        _ if name.contains("callgrind") => Ok(Format::Callgrind),
        _ => Err(Error::usage(
            format!("{}: the name does not say which format to write", path.display()),
            "add --format, or end it in .html, .svg, .folded, .dot, .callgrind or .pprof",
        )),
    }
}

impl Arguments {
    pub fn run(self, terminal: &mut Terminal) -> Result<()> {
        let output = self.output.as_deref().filter(|path| path.as_os_str() != "-");
        let format = self.format.map_or_else(|| format_of(self.output.as_deref().unwrap_or(Path::new(""))), Ok)?;
        if format == Format::Pprof && output.is_none() && io::stdout().is_terminal() {
            return Err(Error::usage(
                "the pprof format is binary, and standard output is a terminal",
                "add -o profile.pb.gz",
            ));
        }
        let arena = Arena::default();
        let program = self.input.open(&arena)?;
        if let Some(path) = output.filter(|path| program.was_read_from(path)) {
            return Err(Error::in_file(path, "this is one of the inputs", "give -o another name"));
        }
        if format == Format::Svg && program.profile.total_samples() == 0 {
            let hint = "give the program more work, or draw its calls with --format dot";
            return Err(Error::in_file(
                &program.contents[0].path,
                "the profile holds no samples, so there is no flame graph",
                hint,
            ));
        }
        let analysis = Analysis::new(&program);
        let export = Export::new(&analysis, self.full_names || matches!(format, Format::Callgrind | Format::Pprof));
        let annotation = (format == Format::Html).then(|| {
            Annotation::new(&analysis, &SourceFinder::new(&self.directory_path, &program.binary.path), &PAGE_SOURCE)
        });
        let on_sources = annotation.iter().flat_map(|annotation| annotation.notes.clone());
        let has_estimates = format == Format::Folded && !analysis.source.calls.is_empty();
        let caveat = has_estimates.then(|| {
            Note::new(
                "estimated-stacks",
                ESTIMATE_CAVEAT,
                "Trust each function's own width, and check its callers with `gmonr --exact`.",
            )
        });
        let notes = self.notes.on(&analysis, on_sources.chain(caveat));
        let write = |out: &mut dyn Write| match (format, &annotation) {
            (_, Some(annotation)) => export.write_html(out, annotation, &notes),
            (Format::Svg, _) => export.write_svg(out),
            (Format::Dot, _) => {
                export.write_dot(out, Thresholds { node: self.node_threshold, edge: self.edge_threshold })
            }
            (Format::Callgrind, _) => export.write_callgrind(out),
            (Format::Pprof, _) => export.write_pprof(out),
            (Format::Folded | Format::Html, _) => export.write_folded(out),
        };
        match output {
            Some(path) => write_atomically(path, write)?,
            None => write(&mut terminal.out)?,
        }
        terminal.write_notes(&notes)
    }
}
