//! `gmonr diff --run`.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Instant;

use clap::Args;

use super::recording::RecordingOptions;
use super::run::tell_of_lingering;
use super::run_report::input_of;
use super::terminal::tell;
use crate::formats::saved;
use crate::load::{Analysis, Input, notes, unchanged_sources};
use crate::query::diff::{Need, PAIRS_AT_LOOKS, TIME_LIMIT};
use crate::record::launch::{PairKind, Pairs, Plan, StandardInput};
use crate::record::saving::Destination;
use crate::support::error::{Error, Result};
use crate::support::text::counted;

#[derive(Args)]
#[command(next_help_heading = "Running both builds", mut_group("RecordingOptions", |group| group.requires("run")))]
pub struct PairOptions {
    /// Run the executables OLD and NEW in turn, and judge the pairs. Words after -- are passed to both
    #[arg(long)]
    pub run: bool,
    /// How many times to run each, after a warm-up [default: 10, and up to 80 while a gate cannot decide]
    #[arg(short = 'n', long, value_name = "N", requires = "run")]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    runs: Option<u32>,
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
    /// `need` asks the gates whether the runs so far are enough.
    pub fn record(
        &self,
        programs: &[PathBuf],
        arguments: &[OsString],
        debug_files: [Option<&PathBuf>; 2],
        open: impl Fn([Input; 2]) -> Result<[Analysis; 2]>,
        need: Option<impl Fn(&mut [Analysis; 2]) -> Result<Need>>,
    ) -> Result<([Analysis; 2], Result<()>)> {
        let plans = self.plans(programs, arguments, debug_files)?;
        let counts = plans[0].settings.counts_instructions;
        let mut pairs = Pairs::start(plans, self.together, tell_of_lingering)?;
        let deadline = Instant::now() + TIME_LIMIT;
        self.run_planned_pairs(&mut pairs, counts)?;
        let may_go_on = self.runs.is_none() && need.is_some() && Instant::now() < deadline;
        if may_go_on {
            pairs.divide_the_risk_among(PAIRS_AT_LOOKS.len() as u8);
        }
        let open = |pairs: &Pairs| open(pairs.sessions.each_ref().map(|session| input_of(&session.folder)));
        let mut opened = open(&pairs);
        // An error in a gate comes again with the report, once the runs are saved.
        while let (Ok(analyses), Some(need)) = (&mut opened, &need)
            && let Ok(need) = need(analyses)
            && self.run_further_pairs(&mut pairs, need, may_go_on.then_some(deadline))?
        {
            opened = open(&pairs);
        }
        let saved = self.save(&mut pairs, opened.as_mut().ok());
        let mut analyses = opened?;
        for (analysis, session) in analyses.iter_mut().zip(&pairs.sessions) {
            analysis.notes.extend(session.remarks.notes().into_iter().chain(session.folder.note()));
        }
        Ok((analyses, saved))
    }

    fn run_planned_pairs(&self, pairs: &mut Pairs, counts: bool) -> Result<()> {
        tell("warming up");
        pairs.warm_up()?;
        let planned = self.runs.map_or(PAIRS_AT_LOOKS[0] + usize::from(counts), |runs| runs as usize);
        for pair in 1..=planned {
            let is_counted = counts && pair == 1;
            tell(&format!("pair {pair} of {planned}{}", if is_counted { ", which is counted" } else { "" }));
            self.run_pair(pairs, if is_counted { PairKind::Counted } else { PairKind::Timed })?;
        }
        Ok(())
    }

    /// Gives whether it ran any. Without a deadline it times no more.
    fn run_further_pairs(&self, pairs: &mut Pairs, need: Need, deadline: Option<Instant>) -> Result<bool> {
        let has_time = || deadline.is_some_and(|deadline| Instant::now() < deadline);
        let (before, timed) = (pairs.count(), pairs.count_of(PairKind::Timed));
        match (need, PAIRS_AT_LOOKS.into_iter().find(|&look| look > timed)) {
            (Need::CountedPairs(wanted), _) => {
                tell(&format!("checking whether the counts vary; going on to {wanted} counted pairs"));
                for _ in pairs.count_of(PairKind::Counted)..wanted {
                    self.run_pair(pairs, PairKind::Counted)?;
                }
            }
            (Need::TimedPairs, Some(look)) if has_time() => {
                tell(&format!("a gate cannot decide yet; going on to {look} timed pairs"));
                for _ in (timed..look).take_while(|_| has_time()) {
                    self.run_pair(pairs, PairKind::Timed)?;
                }
            }
            _ => {}
        }
        Ok(pairs.count() > before)
    }

    /// A failure keeps the earlier pairs.
    fn run_pair(&self, pairs: &mut Pairs, kind: PairKind) -> Result<()> {
        let ran = pairs.run_pair(kind);
        if ran.is_err() && pairs.count() > 0 {
            self.save(pairs, None)?;
        }
        ran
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
    fn save(&self, pairs: &mut Pairs, mut analyses: Option<&mut [Analysis; 2]>) -> Result<()> {
        let mut folders = Vec::new();
        for (side, session) in pairs.sessions.iter_mut().enumerate() {
            let sources = analyses.as_ref().map(|it| unchanged_sources(&it[side].profile)).unwrap_or_default();
            if let Some(folder) = session.folder.save(sources)? {
                if let Some(analyses) = &mut analyses {
                    analyses[side].follow_move_to(&folder);
                }
                folders.push(folder);
            }
        }
        let paths = match (&self.output, &folders[..]) {
            (Some(folder), _) => notes::quoted(folder),
            (None, [old, new]) => format!("{} {}", notes::quoted(old), notes::quoted(new)),
            (None, _) => return Ok(()),
        };
        tell(&format!("saved {}; `gmonr diff {paths}` compares them", counted(pairs.count(), "pair")));
        Ok(())
    }
}

/// As in every other form of `diff`, a plain name means the file in this folder, if there is one.
fn as_command(program: &Path) -> OsString {
    let is_plain_name = program.components().count() == 1;
    if is_plain_name && program.is_file() { Path::new(".").join(program).into() } else { program.into() }
}
