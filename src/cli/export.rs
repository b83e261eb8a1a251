//! `gmonr export`.

use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::{Path, PathBuf};

use clap::Args;
use flate2::Compression;
use flate2::write::GzEncoder;

use super::options::{FunctionOptions, NoteOptions, SelectionOptions, percentage};
use super::page;
use super::terminal::Terminal;
use crate::load::Analysis;
use crate::load::notes::Note;
use crate::model::metric::Metric;
use crate::query::{self, Times, View};
use crate::report::export::{Export, Format, Thresholds, caveat};
use crate::support::error::{Error, Result};
use crate::support::files::write_atomically;
use crate::symbols::symbolize::Detail;

#[derive(Args)]
pub struct Arguments {
    /// What to write [default: from the name of the output file]
    #[arg(long, value_enum, required_unless_present = "output")]
    format: Option<Format>,
    /// Write to this file instead of standard output. A name that ends in .gz is compressed
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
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
    functions: FunctionOptions,
    #[command(flatten)]
    notes: NoteOptions,
    #[command(flatten)]
    input: SelectionOptions,
}

impl Arguments {
    pub fn run(self, terminal: &mut Terminal) -> Result<()> {
        let format = self.format()?;
        let Some(writer) = format.writer() else { return self.export_page(terminal) };
        let mut analysis = self.input.open(self.functions.request(Detail::LINES))?;
        if format.needs_whole_samples(&analysis.view()) {
            query::drop_decimals(&mut analysis.profile);
        }
        self.refuse_pointless_output(format, &analysis)?;
        let metrics: Vec<_> =
            views_for(format, &analysis, self.input.names_a_metric()).into_iter().map(Times::of).collect();
        let notes = self.notes.on(&analysis, note_on_stacks(format, &metrics[0]));

        let thresholds = Thresholds { node: self.node_threshold, edge: self.edge_threshold };
        let export = Export::new(&metrics, format, self.functions.spelling(), thresholds);
        self.write(terminal, format, |out| writer(&export, out))?;
        terminal.write_notes(&notes)
    }

    fn export_page(&self, terminal: &mut Terminal) -> Result<()> {
        let request = self.functions.request(Detail::LINES);
        let analysis = self.input.open(request.unshaped())?;
        self.refuse_pointless_output(Format::Html, &analysis)?;
        let sources = analysis.sources(&self.directory_path);
        let spelling = self.functions.spelling();
        let (page, notes) = page::of_profile(&analysis, request, spelling, &sources, self.notes.are_wanted());
        self.write(terminal, Format::Html, |out| page.write(out))?;
        terminal.write_notes(&notes)
    }

    fn write(
        &self,
        terminal: &mut Terminal,
        format: Format,
        write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> Result<()> {
        let Some(path) = self.output_file() else { return Ok(write(&mut terminal.out)?) };
        // pprof's format is compressed by itself.
        if format == Format::Pprof || !path.extension().is_some_and(|it| it.eq_ignore_ascii_case("gz")) {
            return write_atomically(path, write);
        }
        write_atomically(path, |out| {
            let mut packed = BufWriter::new(GzEncoder::new(out, Compression::default()));
            write(&mut packed)?;
            packed.into_inner()?.finish().map(drop)
        })
    }

    fn output_file(&self) -> Option<&Path> {
        self.output.as_deref().filter(|path| path.as_os_str() != "-")
    }

    fn format(&self) -> Result<Format> {
        let path = self.output.as_deref().unwrap_or(Path::new(""));
        let Some(format) = self.format.or(Format::of_file(path)) else {
            return Err(Error::usage(
                format!("{}: the name does not say which format to write", path.display()),
                "add --format, or end it in .html, .svg, .folded, .dot, .callgrind, .pprof or .json",
            ));
        };
        if format == Format::Pprof && self.output_file().is_none() && io::stdout().is_terminal() {
            let cause = "the pprof format is binary, and standard output is a terminal";
            return Err(Error::usage(cause, "add -o profile.pb.gz"));
        }
        Ok(format)
    }

    fn refuse_pointless_output(&self, format: Format, analysis: &Analysis) -> Result<()> {
        if let Some(path) = self.output_file().filter(|path| analysis.was_read_from(path)) {
            return Err(Error::in_file(path, "this is one of the inputs", "give -o another name"));
        }
        if format == Format::Svg && analysis.view().samples.is_empty() {
            let cause = "the profile holds no samples, so there is no flame graph";
            let hint = "give the program more work, or draw its calls with --format dot";
            return Err(Error::in_file(&analysis.files[0], cause, hint));
        }
        Ok(())
    }
}

/// The chosen metric first. The Firefox Profiler shows waits beside work, so by default it gets the wall time.
fn views_for(format: Format, analysis: &Analysis, was_asked_for: bool) -> Vec<View<'_>> {
    let (metrics, chosen) = (&analysis.profile.metrics, analysis.focus.metric);
    let mut views = vec![analysis.view()];
    if let (Format::Firefox, Some(wall)) = (format, metrics.named(Metric::WALL).filter(|_| !was_asked_for)) {
        views[0] = views[0].in_metric(wall);
    }
    if format.holds_every_metric() {
        for other in metrics.indices().filter(|&other| other != chosen) {
            views.push(views[0].in_metric(other));
        }
    }
    views
        .into_iter()
        .map(|view| if format.needs_whole_samples(&view) { query::in_whole_samples(view) } else { view })
        .collect()
}

/// Folded stacks have no room to say that they are estimates, however good.
fn note_on_stacks(format: Format, times: &Times) -> Option<Note> {
    let inclusive = times.inclusive.iter_enumerated().map(|(id, &time)| (id, time));
    let is_unmarked = format == Format::Folded && times.inclusive.iter().any(|time| time.is_estimate());
    query::notes::guessed_figures(times, inclusive)
        .or_else(|| is_unmarked.then(|| query::notes::estimated_stacks(times, caveat(times.total.stacks))))
}
