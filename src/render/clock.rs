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

/// Means over the runs.
#[derive(Clone, Copy, Serialize, JsonSchema)]
pub struct Clock {
    #[serde(skip)]
    runs: usize,
    wall_seconds: f64,
    user_seconds: f64,
    system_seconds: f64,
    /// What the samples cover.
    profiled_seconds: f64,
    /// User and system time that the samples do not cover.
    unseen_cpu_seconds: f64,
    /// Wall time beyond all CPU time. Parallel work can hide some.
    off_cpu_seconds: f64,
}

impl Clock {
    pub fn new(runs: &[Run], profiled_seconds: f64) -> Self {
        let mean = |of: fn(&Run) -> f64| runs.iter().map(of).sum::<f64>() / runs.len() as f64;
        let (wall_seconds, user_seconds, system_seconds) =
            (mean(|run| run.wall_seconds), mean(|run| run.user_seconds), mean(|run| run.system_seconds));
        let (cpu_seconds, profiled_seconds) = (user_seconds + system_seconds, profiled_seconds / runs.len() as f64);
        Self {
            runs: runs.len(),
            wall_seconds,
            user_seconds,
            system_seconds,
            profiled_seconds,
            unseen_cpu_seconds: (cpu_seconds - profiled_seconds).max(0.0),
            off_cpu_seconds: (wall_seconds - cpu_seconds).max(0.0),
        }
    }

    pub fn write(&self, out: &mut impl Write, style: &TableStyle) -> io::Result<()> {
        let [wall, user, system] = [self.wall_seconds, self.user_seconds, self.system_seconds].map(figures::seconds);
        let mean =
            if self.runs > 1 { format!(", as the mean of {}", counted(self.runs, "run")) } else { String::new() };
        style.write_text(out, &format!("Wall time {wall} s, user {user} s, system {system} s{mean}."))?;
        writeln!(out)?;
        let in_kernel = self.system_seconds.min(self.unseen_cpu_seconds);
        let parts = [
            (self.profiled_seconds, "in the profile", ""),
            (
                self.unseen_cpu_seconds - in_kernel,
                "on the CPU, outside the executable",
                "Shared libraries, mcount or other processes: -static shows the first two.",
            ),
            (in_kernel, "in the kernel", "System calls and page faults: `strace -c` counts the calls."),
            (
                self.off_cpu_seconds,
                "off the CPU",
                "Asleep or waiting for I/O, a lock or a core: `strace -T` times the waits.",
            ),
        ];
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
                [figures::seconds(seconds), figures::percent(100.0 * seconds / whole), part.into(), remedy.into()],
                Tone::Plain,
            );
        }
        table.write(out, style)?;
        writeln!(out)
    }
}
