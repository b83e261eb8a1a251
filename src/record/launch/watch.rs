//! Runs the command once and watches over it, until the last process that matters has ended.

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::time::{Duration, Instant};

use rustc_hash::FxHashSet;

use super::inbox::Inbox;
use super::process_tree::{Member, ProcessTree, members_below};
use super::signals::{self, Request, Requests};
use super::subreaper::{Event, Message, Subreaper};
use super::usage::{Totals, Usage};
use crate::model::run::Run;
use crate::record::collector::Collector;
use crate::record::live::Tap;

const POLL_INTERVAL: Duration = Duration::from_millis(10);
/// Processes that outlive the command by less than this are waited for without a word.
const QUIET_WAIT: Duration = Duration::from_millis(200);
/// Other programs that it leaves behind get this long to start the profiled one.
const GRACE: Duration = Duration::from_secs(2);
/// Polls of the process tree take at most one part in so many of a core. Under the system's runtime more depends on them.
const BACKOFF_WHILE_RECORDING: u32 = 400;
const BACKOFF_OTHERWISE: u32 = 20;

/// Tells the user that the command has ended, and that these processes of it are waited for.
pub type OnLingering = fn(&[Member]);

#[derive(Default)]
pub(super) struct Outcome {
    /// The command's own process, and how it ended.
    pub pid: u32,
    pub status: Option<ExitStatus>,
    /// The signal that asked gmonr to stop.
    pub stopped_by: Option<i32>,
    pub wall_seconds: f64,
    pub totals: Totals,
    pub tree: ProcessTree,
    /// Other programs that still run.
    pub left_running: Vec<Member>,
}

pub(super) struct Watch<'w> {
    pub collector: Option<&'w mut Collector>,
    pub is_preloaded: bool,
    pub inbox: &'w mut Inbox,
    pub requests: &'w mut Requests,
    /// The profiled executable, if it is known beforehand.
    pub executable: Option<&'w Path>,
    pub on_lingering: OnLingering,
    pub tap: &'w Tap,
}

/// What is known of the processes that outlive the command.
struct Lingering {
    since: Instant,
    /// When one that matters was last seen.
    last_awaited: Instant,
    has_told: bool,
    signalled: FxHashSet<u32>,
}

impl Outcome {
    /// `start` is the command's first message.
    fn add_ended(&mut self, end: &Message, start: &Message) {
        let is_the_command = end.pid == self.pid && self.status.is_none();
        let before = if is_the_command { start.usage } else { Usage::zero() };
        self.totals.add(&end.usage, &before);
        let lived = end.usage.scheduling.sum().saturating_sub(before.scheduling.sum());
        let elapsed = end.at_nanoseconds.saturating_sub(start.at_nanoseconds).max(lived);
        self.wall_seconds = self.wall_seconds.max(elapsed as f64 / 1e9);
        if is_the_command {
            self.status = Some(ExitStatus::from_raw(end.status));
        }
    }

    /// With no measurements yet.
    pub fn as_run(&self) -> Run {
        Run {
            wall_seconds: self.wall_seconds,
            user_seconds: self.totals.user_seconds,
            system_seconds: self.totals.system_seconds,
            failure: self.failure(),
            cores: std::thread::available_parallelism().ok().map(|cores| cores.get() as u32),
            counters: Some(self.totals.counters.clone()),
            ..Run::default()
        }
    }

    /// As a shell reports it: 128 + N if signal N killed the command.
    pub fn exit_status(&self) -> u8 {
        self.status.and_then(|status| status.code().or(status.signal().map(|signal| 128 + signal))).unwrap_or(1) as u8
    }

    /// Completes "the program ...".
    fn failure(&self) -> Option<String> {
        match (self.stopped_by, self.status) {
            (Some(signal), _) => Some(format!("was stopped by {}", signals::name_of(signal))),
            (None, Some(status)) if status.success() => None,
            (None, Some(status)) if status.signal().is_some() => Some(format!("was killed ({status})")),
            (None, Some(status)) => Some(format!("failed ({status})")),
            (None, None) => Some("ended in an unknown way".into()),
        }
    }
}

impl Watch<'_> {
    pub fn run(mut self, command: Command) -> io::Result<Outcome> {
        // Any other that came between two runs is meant for neither.
        let mut requests = self.requests.take();
        requests.retain(Request::is_to_stop);
        let mut subreaper = Subreaper::start(command)?;
        if let Some(collector) = &mut self.collector {
            collector.start_clock_at(subreaper.command.at_nanoseconds);
        }
        let tree = ProcessTree::new(if self.is_preloaded { BACKOFF_WHILE_RECORDING } else { BACKOFF_OTHERWISE });
        let mut outcome = Outcome { pid: subreaper.command.pid, tree, ..Outcome::default() };
        let mut lingering = None;
        loop {
            let event = subreaper.next_event(self.collector.as_deref().map_or(POLL_INTERVAL, Collector::pause));
            if let Event::Ended(end) = &event {
                outcome.add_ended(end, &subreaper.command);
                if outcome.status.is_some() {
                    let (now, signalled) = (Instant::now(), FxHashSet::default());
                    lingering.get_or_insert(Lingering { since: now, last_awaited: now, has_told: false, signalled });
                }
            }
            requests.extend(self.requests.take());
            for request in requests.drain(..) {
                pass_on(&request, &mut subreaper, &mut outcome);
            }
            if let Event::AllEnded = event {
                return Ok(outcome);
            }
            if let Some(collector) = &mut self.collector {
                collector.collect(self.tap);
            }
            self.inbox.claim();
            outcome.tree.poll_below(subreaper.pid());
            if let (Event::Nothing, Some(lingering)) = (event, &mut lingering)
                && !self.keeps_waiting(lingering, members_below(subreaper.pid()), &mut outcome)
            {
                return Ok(outcome);
            }
        }
    }

    /// A daemon of the profiled program is waited for. A helper such as an ssh agent may never end.
    fn keeps_waiting(&self, lingering: &mut Lingering, members: Vec<Member>, outcome: &mut Outcome) -> bool {
        let profiled = self.profiled_programs();
        let matters =
            |it: &&Member| profiled.is_empty() || it.executable.as_ref().is_some_and(|it| profiled.contains(it));
        let awaited: Vec<_> = members.iter().filter(matters).cloned().collect();
        if outcome.stopped_by.is_some() {
            // Shells make their background jobs ignore SIGINT.
            let unasked = members.iter().filter(|member| lingering.signalled.insert(member.pid));
            unasked.for_each(|member| signals::send(member.pid, libc::SIGTERM));
        }
        if !awaited.is_empty() {
            lingering.last_awaited = Instant::now();
            if lingering.since.elapsed() > QUIET_WAIT && !lingering.has_told {
                lingering.has_told = true;
                (self.on_lingering)(&awaited);
            }
        }
        if lingering.last_awaited.elapsed() < GRACE {
            return true;
        }
        match outcome.stopped_by {
            Some(_) => members.iter().for_each(|member| signals::send(member.pid, libc::SIGKILL)),
            None => outcome.left_running = members,
        }
        false
    }

    /// As far as they are known by now.
    fn profiled_programs(&self) -> Vec<PathBuf> {
        match (self.executable, &self.collector) {
            (Some(executable), _) => executable.canonicalize().into_iter().collect(),
            (None, Some(collector)) => collector.counting_programs(),
            (None, None) => Vec::new(),
        }
    }
}

/// The command gets each signal once. What it left behind is asked to end, and killed if the user asks again.
fn pass_on(request: &Request, subreaper: &mut Subreaper, outcome: &mut Outcome) {
    let is_repeated = request.is_to_stop() && outcome.stopped_by.replace(request.signal).is_some();
    if outcome.status.is_none() {
        subreaper.relay(request);
    } else if is_repeated {
        members_below(subreaper.pid()).iter().for_each(|member| signals::send(member.pid, libc::SIGKILL));
    }
}
