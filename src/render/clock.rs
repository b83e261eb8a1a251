//! Accounts for a run's wall time, of which the profile sees only a part.

use std::io::{self, Write};

use schemars::JsonSchema;
use serde::Serialize;

use super::figures;
use super::table::{Column, Table, TableStyle, Tone};
use super::top::TopDocument;
use super::waits::LongWaitRow;
use crate::input::saved::{Run, SavedRecording};
use crate::support::text::counted;

/// A part gets its remedy from this share of the time on, if it is also more than the clocks' own error.
const NOTABLE_SHARE: f64 = 0.1;
const NOTABLE_SECONDS: f64 = 0.05;

/// The clocks of `gmonr run`, and the keys of `gmonr top`.
#[derive(Serialize, JsonSchema)]
pub struct RunDocument {
    pub command: Vec<String>,
    /// The folder given with `-o`.
    pub saved_to: Option<String>,
    pub clock: Clock,
    /// Where the program waited most, if waiting is a notable part of the wall time.
    pub longest_waits: Vec<LongWaitRow>,
    #[serde(flatten)]
    pub top: TopDocument,
}

/// Means over the runs. The profiled, counting, unseen and off-CPU seconds add up to the wall time, or to the CPU time
/// if that is longer.
#[derive(Clone, Copy, Serialize, JsonSchema)]
pub struct Clock {
    #[serde(skip)]
    runs: usize,
    /// Whether gmonr's runtime took the samples.
    #[serde(skip)]
    is_recorded: bool,
    /// The part of the unseen time that other programs were seen to take.
    #[serde(skip)]
    other_seconds: f64,
    wall_seconds: f64,
    user_seconds: f64,
    system_seconds: f64,
    /// What the samples cover.
    profiled_seconds: f64,
    /// Spent in gmonr's runtime, counting calls. Under the system's runtime this is 0, and the time is unseen.
    counting_seconds: f64,
    /// User and system time that the samples do not cover.
    unseen_cpu_seconds: f64,
    /// Wall time beyond all CPU time. Parallel work can hide some.
    off_cpu_seconds: f64,
    /// Time that threads were ready to run and had no core, summed over them. Under the system's runtime this is 0.
    run_queue_seconds: f64,
    /// Wall time in which the whole program was blocked. With one thread, this and `run_queue_seconds` are the two
    /// parts of `off_cpu_seconds`.
    waiting_seconds: f64,
}

/// A row of the account: its seconds, its name and its remedy.
type Part = (f64, &'static str, &'static str);

impl Clock {
    pub fn new(runs: &[Run], profiled_seconds: f64) -> Self {
        let mean = |of: fn(&Run) -> f64| runs.iter().map(of).sum::<f64>() / runs.len() as f64;
        let (wall_seconds, user_seconds, system_seconds) =
            (mean(|run| run.wall_seconds), mean(|run| run.user_seconds), mean(|run| run.system_seconds));
        let profiled_seconds = profiled_seconds / runs.len() as f64;
        let recorded = |of: fn(&SavedRecording) -> f64| {
            runs.iter().flat_map(|run| &run.recording).map(of).fold(0.0, |sum, it| sum + it) / runs.len() as f64
        };
        let counting_seconds = recorded(|it| it.counting_seconds);
        // Samples can exceed the clocks, which miss children that nobody waited for.
        let sampled_seconds = profiled_seconds + counting_seconds;
        let cpu_seconds = sampled_seconds.max(user_seconds + system_seconds);
        let unseen_cpu_seconds = cpu_seconds - sampled_seconds;
        let off_cpu_seconds = (wall_seconds - cpu_seconds).max(0.0);
        let run_queue_seconds = recorded(|it| it.looks.run_queue_seconds);
        // Parallel work hides waiting from the first figure, and brief waits escape the second.
        let waiting_seconds = (off_cpu_seconds - run_queue_seconds).max(recorded(|it| it.looks.stalled_seconds));
        Self {
            runs: runs.len(),
            is_recorded: runs.iter().all(|run| run.unrecorded_profiles().next().is_none()),
            other_seconds: recorded(|it| it.other_seconds).min(unseen_cpu_seconds),
            wall_seconds,
            user_seconds,
            system_seconds,
            profiled_seconds,
            counting_seconds,
            unseen_cpu_seconds,
            off_cpu_seconds,
            run_queue_seconds,
            waiting_seconds,
        }
    }

    /// The waiting of all runs together, if there is enough of it to look into.
    pub fn notable_waiting(&self) -> Option<f64> {
        let is_notable = self.waiting_seconds >= NOTABLE_SECONDS.max(NOTABLE_SHARE * self.wall_seconds);
        is_notable.then_some(self.waiting_seconds * self.runs as f64)
    }

    /// All but the first and the last are shown only if they took time.
    fn parts(&self) -> Vec<Part> {
        let unexplained = self.unseen_cpu_seconds - self.other_seconds;
        let mut parts = vec![
            (self.counting_seconds, "counting calls", "A build without -pg runs that much faster, and has stacks too."),
            (self.other_seconds, "in other programs", "Launchers and helpers: --exe picks the program to report."),
        ];
        if self.is_recorded {
            parts.push((
                unexplained,
                "on the CPU, not sampled",
                "Starting and ending processes, or paused by moncontrol.",
            ));
        } else {
            let in_kernel = self.system_seconds.min(unexplained);
            let outside = "Shared libraries, mcount or other processes: -static shows the first two.";
            parts.push((unexplained - in_kernel, "on the CPU, outside the executable", outside));
            parts.push((in_kernel, "in the kernel", "System calls and page faults: `strace -c` counts the calls."));
        }
        let crowded = "The cores were taken: start fewer threads, or use a quieter machine.";
        parts.push((self.run_queue_seconds, "ready, with no core", crowded));
        parts.retain(|&(seconds, ..)| seconds > 0.0);
        parts.insert(0, (self.profiled_seconds, "in the profile", ""));
        parts.push(match self.is_recorded {
            true => (
                self.waiting_seconds,
                "waiting",
                "Blocked or asleep: `gmonr top --waiting` on a saved run shows where.",
            ),
            false => {
                (self.waiting_seconds, "off the CPU", "Waiting for I/O, a lock or a core: `strace -T` times the waits.")
            }
        });
        parts
    }

    /// The table of functions beneath it sums the runs, so this does too.
    pub fn write(&self, out: &mut impl Write, style: &TableStyle) -> io::Result<()> {
        let summed = |mean: f64| figures::seconds(mean * self.runs as f64);
        let [wall, user, system] = [self.wall_seconds, self.user_seconds, self.system_seconds].map(summed);
        let sum = if self.runs > 1 { format!(", summed over {}", counted(self.runs, "run")) } else { String::new() };
        style.write_text(out, &format!("Wall time {wall} s, user {user} s, system {system} s{sum}."))?;
        writeln!(out)?;
        let parts = self.parts();
        let whole: f64 = parts.iter().map(|(seconds, ..)| seconds).sum();
        let mut table = Table::new(&[
            ("Seconds", Column::Number),
            ("Share", Column::Number),
            ("Spent", Column::Name),
            ("Remedy", Column::Aside),
        ]);
        for (seconds, part, remedy) in parts {
            let remedy = if seconds >= NOTABLE_SECONDS.max(NOTABLE_SHARE * whole) { remedy } else { "" };
            table.add(
                [summed(seconds), figures::percent(100.0 * seconds / whole), part.into(), remedy.into()],
                Tone::Plain,
            );
        }
        table.write(out, style)?;
        writeln!(out)
    }
}
