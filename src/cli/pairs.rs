//! `gmonr diff --run`.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use clap::Args;

use super::recording::RecordingOptions;
use super::run::{tell, tell_of_lingering};
use crate::formats::saved;
use crate::load::Analysis;
use crate::load::Input;
use crate::load::notes;
use crate::record::launch::{self, Pairs, Plan, Session, StandardInput};
use crate::support::error::{Error, Result};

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
            pairs.run_pair()?;
        }
        let mut analyses = open(pairs.sessions.each_ref().map(Session::input))?;
        for (analysis, session) in analyses.iter_mut().zip(&pairs.sessions) {
            analysis.notes.extend(launch::on_session(&session.remarks));
        }
        let saved = self.save(&mut pairs, &analyses);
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
            destination: self.output.as_ref().map(|folder| saved::sides_in(folder)[side].clone()),
            settings: settings.clone(),
            input: input.clone(),
            divert_output: true,
            core: None,
        };
        Ok([0, 1].map(plan))
    }

    fn save(&self, pairs: &mut Pairs, analyses: &[Analysis; 2]) -> Result<()> {
        let Some(folder) = &self.output else { return Ok(()) };
        for (session, analysis) in pairs.sessions.iter_mut().zip(analyses) {
            session.save(Some(&analysis.profile))?;
        }
        tell(&format!("saved; `gmonr diff {}` compares these runs again", notes::quoted(folder)));
        Ok(())
    }
}

/// As in every other form of `diff`, a plain name means the file in this folder, if there is one.
fn as_command(program: &Path) -> OsString {
    let is_plain_name = program.components().count() == 1;
    if is_plain_name && program.is_file() { Path::new(".").join(program).into() } else { program.into() }
}
