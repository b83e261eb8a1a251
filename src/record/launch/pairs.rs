//! Runs two builds in pairs, so that both meet the same machine.

use rustix::thread::{CpuSet, sched_getcpu};

use std::io::{self, IsTerminal, Seek};
use std::os::unix::fs::FileTypeExt;
use std::time::SystemTime;

use super::session::{Plan, Session};
use super::watch::OnLingering;
use crate::formats::saved::{SIDES, SavedPairs};
use crate::record::saving::Destination;
use crate::support::error::{Error, Result};

/// The runs of the old build and of the new, equally many.
pub struct Pairs {
    pub sessions: [Session; 2],
    together: bool,
    on_lingering: OnLingering,
}

#[derive(Clone, Copy, PartialEq)]
pub enum PairKind {
    Counted,
    Timed,
}

impl Pairs {
    /// Checks all that can be checked before either build runs.
    pub fn start(plans: [Plan; 2], together: bool, on_lingering: OnLingering) -> Result<Self> {
        // gmonr's own core is sure to be allowed, and two jobs on one machine are likely to get different ones.
        let core = together.then(sched_getcpu);
        if core.is_some_and(|core| core >= CpuSet::MAX_CPU) {
            return Err(Error::new("cannot choose a core for the two builds", "leave out --together"));
        }
        let [old, new] = plans.map(|plan| Session::start(Plan { core, ..plan }));
        let mut sessions = [old?, new?];
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let id = format!("{}-{}", now.as_nanos(), std::process::id());
        for session in &mut sessions {
            session.folder.saved.manifest.pairs = Some(SavedPairs { id: id.clone(), together, looks: 0 });
        }
        Ok(Self { sessions, together, on_lingering })
    }

    /// Runs each build once by itself and keeps nothing, since a first run also fills the caches. Its output is shown.
    pub fn warm_up(&self) -> Result<()> {
        for (side, session) in SIDES.iter().zip(&self.sessions) {
            let mut unkept = Session::start(Plan { destination: Destination::Nowhere, ..session.plan.clone() })?;
            unkept.count_instructions(false);
            unkept.run_once(self.on_lingering)?;
            unkept.check_success(side, "in the warm-up", "fix that and run again")?;
        }
        Ok(())
    }

    pub fn count(&self) -> usize {
        self.sessions[0].run_count()
    }

    pub fn count_of(&self, kind: PairKind) -> usize {
        let runs = &self.sessions[0].folder.saved.manifest.runs;
        runs.iter().filter(|run| run.is_counted == (kind == PairKind::Counted)).count()
    }

    pub fn divide_the_risk_among(&mut self, looks: u8) {
        for pairs in self.sessions.iter_mut().flat_map(|session| &mut session.folder.saved.manifest.pairs) {
            pairs.looks = looks;
        }
    }

    /// After an error, only the earlier pairs are left.
    pub fn run_pair(&mut self, kind: PairKind) -> Result<()> {
        self.sessions.iter_mut().for_each(|session| session.count_instructions(kind == PairKind::Counted));
        let complete = self.count();
        self.run_both().inspect_err(|_| self.sessions.iter_mut().for_each(|it| it.keep_only_the_first(complete)))
    }

    /// The builds take turns at going first, so that a steady drift of the machine favours neither.
    fn run_both(&mut self) -> Result<()> {
        let (number, on_lingering) = (self.count() + 1, self.on_lingering);
        let mut order: Vec<_> = SIDES.iter().zip(&mut self.sessions).collect();
        if number.is_multiple_of(2) {
            order.reverse();
        }
        let hint = match self.together {
            true => "it succeeded alone, so leave out --together if the builds share a file or a port",
            false => "it succeeded in the warm-up, so check that it can run repeatedly",
        };
        let run = |(side, session): (&&str, &mut Session)| {
            session.run_quietly(on_lingering)?;
            session.check_success(side, &format!("in pair {number}"), hint)
        };
        if !self.together {
            return order.into_iter().try_for_each(run);
        }
        std::thread::scope(|scope| {
            let running: Vec<_> = order.into_iter().map(|build| scope.spawn(move || run(build))).collect();
            running.into_iter().try_for_each(|thread| thread.join().expect("a run does not panic"))
        })
    }
}

impl Session {
    /// Shows the output only if the run fails. A file holds it, since a pipe would make the program wait.
    fn run_quietly(&mut self, on_lingering: OnLingering) -> Result<()> {
        self.held_output = if is_output_discarded() { None } else { tempfile::tempfile().ok() };
        let ran = self.run_once(on_lingering);
        let has_failed = (ran.is_err() || self.failure().is_some()) && !self.was_stopped;
        if let Some(mut output) = self.held_output.take().filter(|_| has_failed) {
            _ = output.rewind().and_then(|()| io::copy(&mut output, &mut io::stderr()));
        }
        ran
    }

    fn check_success(&self, side: &str, when: &str, hint: &str) -> Result<()> {
        let Some(failure) = self.failure() else { return Ok(()) };
        let cause = format!("the {side} build {failure} {when}, so nothing was compared");
        let hint = if self.was_stopped { "run it again, with a smaller -n if it takes too long" } else { hint };
        Err(Error::in_file(self.plan.name(), cause, hint))
    }
}

/// Whether standard error is a device such as `/dev/null`.
fn is_output_discarded() -> bool {
    let is_a_device = std::fs::metadata("/dev/stderr").is_ok_and(|it| it.file_type().is_char_device());
    is_a_device && !io::stderr().is_terminal()
}
