//! Records a process that is already running. It is never stopped or signalled.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use procfs::ProcError;
use procfs::process::Process;

use super::signals::{Request, Requests};
use super::usage::Totals;
use super::watch::Outcome;
use crate::model::run::Counters;
use crate::record::clocks::monotonic_nanoseconds;
use crate::record::collector::Collector;
use crate::record::live::Tap;
use crate::support::error::{Error, Result};

/// Its counts are read so often, since they are gone once it has ended.
const READING_INTERVAL: Duration = Duration::from_millis(200);

#[derive(Clone, Copy)]
pub struct Attachment {
    pub pid: u32,
    pub duration: Option<Duration>,
}

impl Attachment {
    fn open(self) -> Result<Process> {
        let (pid, hint) = (self.pid, "`pgrep NAME` prints a program's number");
        let process =
            Process::new(pid.cast_signed()).map_err(|_| Error::new(format!("there is no process {pid}"), hint))?;
        match process.status().map(|status| status.tgid) {
            Ok(owner) if owner != process.pid => {
                Err(Error::new(format!("{pid} is a thread of process {owner}"), format!("use --pid {owner}")))
            }
            _ => Ok(process),
        }
    }

    /// Its executable, and the words that it was started with.
    pub fn command(self) -> Result<(PathBuf, Vec<OsString>)> {
        let (process, pid) = (living_thread_of(self.open()?), self.pid);
        let program = process.exe().map_err(|error| match error {
            ProcError::PermissionDenied(_) => {
                Error::new(format!("process {pid} may not be read by this user"), "run gmonr as the user who owns it")
            }
            _ => Error::new(
                format!("process {pid} has ended, or is a part of the kernel"),
                "give the number of a running program",
            ),
        })?;
        let words: Vec<_> = process.cmdline().unwrap_or_default().into_iter().map(Into::into).collect();
        Ok((program.clone(), if words.is_empty() { vec![program.into()] } else { words }))
    }

    /// Until the duration is over, the user asks gmonr to stop, or the process ends.
    pub(super) fn watch(self, collector: &mut Collector, requests: &mut Requests, tap: &Tap) -> Result<Outcome> {
        let (process, start) = (self.open()?, Instant::now());
        collector.start_clock_at(monotonic_nanoseconds());
        let first = totals_of(&process).unwrap_or_default();
        let (mut last, mut last_reading) = (None, start);
        while let Some(left) = self.duration.unwrap_or(Duration::MAX).checked_sub(start.elapsed())
            && is_alive(&process)
            && !requests.take().iter().any(Request::is_to_stop)
        {
            collector.collect(tap);
            if last_reading.elapsed() > READING_INTERVAL {
                (last, last_reading) = (totals_of(&process).or(last), Instant::now());
            }
            std::thread::sleep(collector.pause().min(left));
        }
        Ok(Outcome {
            pid: self.pid,
            status: Some(ExitStatus::default()),
            wall_seconds: start.elapsed().as_secs_f64(),
            totals: totals_of(&process).or(last).map_or_else(Totals::default, |last| difference(last, &first)),
            ..Outcome::default()
        })
    }
}

/// Once the first thread has ended, `/proc` tells of the process only under the others' numbers.
fn living_thread_of(process: Process) -> Process {
    let mut threads = process.tasks().into_iter().flatten().filter_map(|task| Process::new(task.ok()?.tid).ok());
    threads.find(|thread| thread.exe().is_ok()).unwrap_or(process)
}

/// The first thread may end before the others.
fn is_alive(process: &Process) -> bool {
    process.stat().is_ok_and(|stat| stat.state != 'Z' || stat.num_threads > 1)
}

/// Since its own start. The context switches of threads that have ended are not kept.
fn totals_of(process: &Process) -> Option<Totals> {
    let (stat, io) = (process.stat().ok()?, process.io().ok());
    let seconds = |own: u64, of_children: i64| (own as f64 + of_children as f64) / procfs::ticks_per_second() as f64;
    let threads: Vec<_> = process.tasks().ok()?.filter_map(|task| task.ok()?.status().ok()).collect();
    let involuntary: u64 = threads.iter().filter_map(|thread| thread.nonvoluntary_ctxt_switches).sum();
    let counters = Counters {
        peak_resident_bytes: 1024 * threads.iter().find_map(|thread| thread.vmhwm)?,
        page_faults: stat.minflt + stat.cminflt + stat.majflt + stat.cmajflt,
        major_page_faults: stat.majflt + stat.cmajflt,
        context_switches: involuntary + threads.iter().filter_map(|thread| thread.voluntary_ctxt_switches).sum::<u64>(),
        involuntary_context_switches: involuntary,
        read_bytes: io.map(|io| io.rchar),
        written_bytes: io.map(|io| io.wchar),
        storage_read_bytes: io.map_or(0, |io| io.read_bytes),
        storage_written_bytes: io.map_or(0, |io| io.write_bytes),
        ..Counters::default()
    };
    let (user_seconds, system_seconds) = (seconds(stat.utime, stat.cutime), seconds(stat.stime, stat.cstime));
    Some(Totals { user_seconds, system_seconds, ready_seconds: 0.0, counters })
}

/// The peak stays that of its whole life.
fn difference(last: Totals, first: &Totals) -> Totals {
    let count = |of: fn(&Counters) -> u64| of(&last.counters).saturating_sub(of(&first.counters));
    let traffic = |of: fn(&Counters) -> Option<u64>| of(&last.counters)?.checked_sub(of(&first.counters)?);
    let counters = Counters {
        page_faults: count(|it| it.page_faults),
        major_page_faults: count(|it| it.major_page_faults),
        context_switches: count(|it| it.context_switches),
        involuntary_context_switches: count(|it| it.involuntary_context_switches),
        read_bytes: traffic(|it| it.read_bytes),
        written_bytes: traffic(|it| it.written_bytes),
        storage_read_bytes: count(|it| it.storage_read_bytes),
        storage_written_bytes: count(|it| it.storage_written_bytes),
        ..last.counters.clone()
    };
    let (user_seconds, system_seconds) =
        (last.user_seconds - first.user_seconds, last.system_seconds - first.system_seconds);
    Totals { user_seconds, system_seconds, counters, ..last }
}
