//! `gmonr annotate`.

use std::path::PathBuf;

use clap::Args;
use regex_lite::Regex;

use super::options::{Format, SelectionOptions, TableOptions};
use super::terminal::Terminal;
use crate::load::{Analysis, Disassembler};
use crate::query::{self, Assembly, Times, bodies_to_disassemble};
use crate::report::annotate::{Annotation, Excerpt};
use crate::report::assembly::AssemblyReport;
use crate::report::sources::Sources;
use crate::report::write_json;
use crate::support::arena::Arena;
use crate::support::error::Result;
use crate::symbols::symbolize::Detail;

const FUNCTIONS_IN_A_TABLE: usize = 5;
const LINES_IN_A_TABLE: usize = 8;

#[derive(Args)]
pub struct Arguments {
    /// Show the functions whose readable name matches, with every line that has time or calls
    #[arg(short, long, value_name = "REGEX")]
    function: Option<Regex>,
    /// Show machine instructions under their source lines, and whether each hot loop is scalar or vector
    #[arg(long)]
    asm: bool,
    /// Lines or instructions to show around each costly one
    #[arg(short = 'C', long, value_name = "N", default_value_t = 2, value_parser = clap::value_parser!(u32).range(..=10_000))]
    context: u32,
    /// Look for moved sources in these folders, with : between them
    #[arg(short = 'I', long, value_name = "DIRS")]
    directory_path: Vec<PathBuf>,
    #[command(flatten)]
    table: TableOptions,
    #[command(flatten)]
    input: SelectionOptions,
}

impl Arguments {
    pub fn run(self, terminal: &mut Terminal) -> Result<()> {
        let analysis = self.input.open(self.table.functions.request(Detail::LINES).without_callers())?;
        let times = Times::of(analysis.view());
        let functions = self.table.limit(FUNCTIONS_IN_A_TABLE);
        let lines = if self.function.is_some() || functions == usize::MAX { usize::MAX } else { LINES_IN_A_TABLE };
        let excerpt = Excerpt { filter: self.function.as_ref(), functions, lines, context: self.context };
        if self.asm {
            return self.write_instructions(terminal, &analysis, &times, &excerpt);
        }
        let annotation = Annotation::new(&times, &analysis.sources(&self.directory_path), &excerpt);
        let notes = self.table.notes.with_causes(&analysis, annotation.notes.clone());
        let out = &mut terminal.out;
        match self.table.format {
            Format::Table | Format::Markdown => annotation.write_tables(out, &self.table.style())?,
            Format::Json => write_json(out, &annotation.document, &notes)?,
            Format::Csv => annotation.write_csv(out)?,
        }
        terminal.write_notes(&notes)
    }

    fn write_instructions(
        &self,
        terminal: &mut Terminal,
        analysis: &Analysis,
        times: &Times,
        excerpt: &Excerpt,
    ) -> Result<()> {
        let (arena, bodies) = (Arena::default(), bodies_to_disassemble(times, excerpt.filter));
        let (shown, hidden) = bodies.split_at(excerpt.functions.min(bodies.len()));
        let code = Disassembler::new(&arena, times.profile, self.table.functions.fold_system).read(shown)?;
        let causes = query::causes::of(analysis);
        let report = AssemblyReport::new(times, Assembly::of_each(&times.view, code), excerpt, hidden.len())
            .with_causes(&causes);
        let finder = analysis.sources(&self.directory_path);
        let (out, mut sources) = (&mut terminal.out, Sources::new(&finder, times.profile));
        let notes = |sources: &Sources| {
            self.table.notes.gather(|| [query::notes::with_causes(analysis, &causes), sources.notes()].concat())
        };
        match self.table.format {
            Format::Table | Format::Markdown => report.write_tables(out, &self.table.style(), &mut sources)?,
            Format::Json => {
                let document = report.document(&mut sources);
                write_json(out, document, &notes(&sources))?;
            }
            Format::Csv => report.write_csv(out, &mut sources)?,
        }
        terminal.write_notes(&notes(&sources))
    }
}
