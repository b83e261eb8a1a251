//! Accounts for a run's wall time, of which the profile sees only a part.

use std::io::{self, Write};

use schemars::JsonSchema;
use serde::Serialize;

use super::figures;
use super::table::{Column, Table, TableStyle, Tone};
use super::top::TopDocument;
use crate::input::saved::Run;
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
    #[serde(flatten)]
    pub top: TopDocument,
}

/// Means over the runs. The last four add up to the wall time, or to the CPU time if that is longer.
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
}

/// A row of the account: its seconds, its name and its remedy.
type Part = (f64, &'static str, &'static str);

impl Clock {
    pub fn new(runs: &[Run], profiled_seconds: f64) -> Self {
        let mean = |of: fn(&Run) -> f64| runs.iter().map(of).sum::<f64>() / runs.len() as f64;
        let (wall_seconds, user_seconds, system_seconds) =
            (mean(|run| run.wall_seconds), mean(|run| run.user_seconds), mean(|run| run.system_seconds));
        let profiled_seconds = profiled_seconds / runs.len() as f64;
        let counting_seconds = mean(|run| run.recording.as_ref().map_or(0.0, |it| it.counting_seconds));
        // Samples can exceed the clocks, which miss children that nobody waited for.
        let sampled_seconds = profiled_seconds + counting_seconds;
        let cpu_seconds = sampled_seconds.max(user_seconds + system_seconds);
        let unseen_cpu_seconds = cpu_seconds - sampled_seconds;
        Self {
            runs: runs.len(),
            is_recorded: runs.iter().all(|run| run.unrecorded_profiles().next().is_none()),
            other_seconds: mean(|run| run.recording.as_ref().map_or(0.0, |it| it.other_seconds))
                .min(unseen_cpu_seconds),
            wall_seconds,
            user_seconds,
            system_seconds,
            profiled_seconds,
            counting_seconds,
            unseen_cpu_seconds,
            off_cpu_seconds: (wall_seconds - cpu_seconds).max(0.0),
        }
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
        parts.retain(|&(seconds, ..)| seconds > 0.0);
        parts.insert(0, (self.profiled_seconds, "in the profile", ""));
        let waiting = "Asleep or waiting for I/O, a lock or a core: `strace -T` times the waits.";
        parts.push((self.off_cpu_seconds, "off the CPU", waiting));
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
