//! The account of a run's wall time, with a remedy for each large part.

use std::io::{self, Write};

use schemars::JsonSchema;
use serde::Serialize;

use super::figures;
use super::table::{Column, Table, TableStyle, Tone};
use super::top::TopDocument;
use super::waits::LongWaitRow;
use crate::query::Clock;
use crate::support::text::counted;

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

/// A row of the account: its seconds, its name and its remedy.
type Part = (f64, &'static str, &'static str);

impl Clock {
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
        let crowded = "The cores were taken: use a quieter machine, or fewer threads.";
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
            let remedy = if Self::is_notable(seconds, whole) { remedy } else { "" };
            table.add(
                [summed(seconds), figures::percent(100.0 * seconds / whole), part.into(), remedy.into()],
                Tone::Plain,
            );
        }
        table.write(out, style)?;
        writeln!(out)
    }
}
