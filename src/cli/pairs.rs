//! `gmonr diff --run`.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use clap::Args;

use super::recording::RecordingOptions;
use super::run::{input_of, tell_of_lingering};
use super::terminal::tell;
use crate::formats::saved;
use crate::load::{Analysis, Input, notes, unchanged_sources};
use crate::record::launch::{Destination, Pairs, Plan, StandardInput};
use crate::support::error::{Error, Result};
use crate::support::text::counted;

#[derive(Args)]
#[command(next_help_heading = "Running both builds", mut_group("RecordingOptions", |group| group.requires("run")))]
pub struct PairOptions {
    /// Run the executables OLD and NEW in turn, and judge the pairs. Words after -- are passed to both
    #[arg(long)]
    pub run: bool,
    /// How many times to run each, after a warm-up
    #[arg(short = 'n', long, value_name = "N", default_value_t = 10, requires = "run")]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    runs: u32,
    /// Run each pair at once on one core, which detects far smaller changes. The two then share files, ports and the
    /// cache, and threads cannot run in parallel
    #[arg(long, requires = "run")]
    together: bool,
    /// Save the runs in DIR/old and DIR/new, so that `gmonr diff DIR` can compare them again
    #[arg(short, long, value_name = "DIR", requires = "run")]
    output: Option<PathBuf>,
    #[command(flatten)]
    recording: RecordingOptions,
}

impl PairOptions {
    /// Gives both sides, and how saving them went: a failure there should not keep the report from being printed.
    pub fn record(
        &self,
        programs: &[PathBuf],
        arguments: &[OsString],
        debug_files: [Option<&PathBuf>; 2],
        open: impl FnOnce([Input; 2]) -> Result<[Analysis; 2]>,
    ) -> Result<([Analysis; 2], Result<()>)> {
        let mut pairs = Pairs::start(self.plans(programs, arguments, debug_files)?, self.together, tell_of_lingering)?;
        tell("warming up");
        pairs.warm_up()?;
        for pair in 1..=self.runs {
            tell(&format!("pair {pair} of {}", self.runs));
            if let Err(error) = pairs.run_pair() {
                if pair > 1 {
                    self.save(&mut pairs, None)?;
                }
                return Err(error);
            }
        }
        let opened = open(pairs.sessions.each_ref().map(input_of));
        let saved = self.save(&mut pairs, opened.as_ref().ok());
        let mut analyses = opened?;
        for (analysis, session) in analyses.iter_mut().zip(&pairs.sessions) {
            analysis.notes.extend(session.notes());
        }
        Ok((analyses, saved))
    }

    fn plans(
        &self,
        programs: &[PathBuf],
        arguments: &[OsString],
        debug_files: [Option<&PathBuf>; 2],
    ) -> Result<[Plan; 2]> {
        if programs.len() != 2 {
            return Err(Error::usage(
                "--run takes two executables",
                "put their arguments after --, as in: gmonr diff --run OLD NEW -- ARGS",
            ));
        }
        let settings = self.recording.resolve()?;
        let input = StandardInput::repeatable()?;
        let plan = |side: usize| Plan {
            command: [&[as_command(&programs[side])], arguments].concat(),
            executable: None,
            debug_file: debug_files[side].cloned(),
            destination: match &self.output {
                Some(folder) => Destination::Folder(saved::sides_in(folder)[side].clone()),
                None => Destination::Cache,
            },
            settings: settings.clone(),
            input: input.clone(),
            is_repeated: true,
            divert_output: true,
            core: None,
            attachment: None,
        };
        Ok([0, 1].map(plan))
    }

    /// The old side goes first, so that it is the older of the last two runs.
    fn save(&self, pairs: &mut Pairs, analyses: Option<&[Analysis; 2]>) -> Result<()> {
        let mut folders = Vec::new();
        for (side, session) in pairs.sessions.iter_mut().enumerate() {
            folders.extend(session.save(analyses.map(|it| unchanged_sources(&it[side].profile)).unwrap_or_default())?);
        }
        let paths = match (&self.output, &folders[..]) {
            (Some(folder), _) => notes::quoted(folder),
            (None, [old, new]) => format!("{} {}", notes::quoted(old), notes::quoted(new)),
            (None, _) => return Ok(()),
        };
        tell(&format!("saved {}; `gmonr diff {paths}` compares them", counted(pairs.sessions[0].run_count(), "pair")));
        Ok(())
    }
}

/// As in every other form of `diff`, a plain name means the file in this folder, if there is one.
fn as_command(program: &Path) -> OsString {
    let is_plain_name = program.components().count() == 1;
    if is_plain_name && program.is_file() { Path::new(".").join(program).into() } else { program.into() }
}
