//! `gmonr run`.

use std::ffi::OsString;
use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;

use clap::Args;

use super::options::{Format, TableOptions};
use super::terminal::{Terminal, reading_progress};
use crate::analysis::Analysis;
use crate::notes;
use crate::query::{Ranking, Times};
use crate::render::clock::{Clock, RunDocument};
use crate::render::top::Top;
use crate::render::write_json;
use crate::run::Plan;
use crate::support::error::Result;
use crate::symbolize::Detail;

const ROWS: usize = 10;

#[derive(Args)]
pub struct Arguments {
    /// How many times to run it. Five or more let `gmonr diff` measure the noise
    #[arg(short = 'n', long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
    runs: u32,
    /// Save the executable and the profiles in this new folder
    #[arg(short, long, value_name = "DIR")]
    output: Option<PathBuf>,
    /// The profiled executable, if the command is a launcher such as mpirun or a script
    #[arg(long, value_name = "FILE")]
    exe: Option<PathBuf>,
    /// Read symbols and DWARF from this separate debug file
    #[arg(long, value_name = "FILE")]
    debug_file: Option<PathBuf>,
    #[command(flatten)]
    table: TableOptions,
    /// The program, built with -pg, and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    command: Vec<OsString>,
}

impl Arguments {
    pub fn run(self, terminal: &mut Terminal) -> Result<()> {
        let plan = Plan {
            command: self.command,
            executable: self.exe,
            debug_file: self.debug_file,
            runs: self.runs as usize,
            destination: self.output,
            divert_output: self.table.format != Format::Table,
        };
        // A line, since the program's own output would garble a bar.
        let mut session = plan.carry_out(|run| {
            if plan.runs > 1 && io::stderr().is_terminal() {
                _ = writeln!(io::stderr(), "gmonr: run {run} of {}", plan.runs);
            }
        })?;
        let saved_to = plan.destination.as_ref().filter(|_| session.failure.is_none());
        if let Some(destination) = saved_to {
            session.save(destination)?;
        }
        let analysis = Analysis::open(
            session.input.clone(),
            self.table.functions.request(Detail::FUNCTIONS),
            &reading_progress(),
        )?;
        let times = Times::of(&analysis.profile);
        let top = Top::new(&times, &Ranking::default());
        let clock = Clock::new(&session.manifest.runs, times.total.seconds(times.total.samples));
        let left_out = notes::forked_children(session.forked_children)
            .into_iter()
            .chain(notes::other_programs(session.other_programs));
        let mut notes = self.table.notes.on(&analysis, left_out);
        // Their usual hint is to use this command.
        for note in notes.iter_mut().filter(|note| note.code.ends_with("-samples")) {
            note.hint = "Give it more work, or repeat it with -n.".into();
        }

        let (out, style, limit) = (&mut terminal.out, self.table.style(), self.table.limit(ROWS));
        match self.table.format {
            Format::Table | Format::Markdown => {
                clock.write(out, &style)?;
                top.write_table(out, &style, limit)?;
                if let Some(folder) = saved_to.map(|folder| notes::quoted(folder)) {
                    style.write_text(
                        out,
                        &format!("Saved. `gmonr top {folder}` reads it, as does every other command."),
                    )?;
                }
            }
            Format::Json => {
                let saved_to = saved_to.map(|folder| folder.display().to_string());
                write_json(
                    out,
                    RunDocument {
                        command: session.manifest.command.clone(),
                        saved_to,
                        clock,
                        top: top.document(limit),
                    },
                    &notes,
                )?;
            }
            Format::Csv => top.write_csv(out, limit)?,
        }
        let written = terminal.write_notes(&notes);
        session.failure.take().map_or(written, Err)
    }
}
