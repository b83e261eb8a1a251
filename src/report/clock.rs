//! The account of a run's wall time, with a remedy for each large part, and what the kernel counted.

use std::io::{self, Write};

use itertools::Itertools;

use super::figures::{self, BRIEF_SECONDS};
use super::table::{Column, Table, TableStyle, Tone};
use crate::model::run::Counters;
use crate::query::{self, Clock};
use crate::support::text::counted;

/// A row of the account.
pub(super) struct Part {
    pub seconds: f64,
    pub name: &'static str,
    pub remedy: &'static str,
    /// The page colours it by this word.
    pub activity: &'static str,
}

impl Clock {
    /// All but the first and the last are shown only if they took time.
    pub(super) fn parts(&self) -> Vec<Part> {
        let profiled = Part { seconds: self.profiled_seconds, name: "in the profile", remedy: "", activity: "running" };
        if let Some(seconds) = self.halted_seconds {
            let remedy = "Halts delay interrupts and real-time work: a lower -F makes fewer.";
            return vec![profiled, Part { seconds, name: "halted for samples", remedy, activity: "other" }];
        }
        let unexplained = self.unseen_cpu_seconds - self.other_seconds;
        let other = |seconds, name, remedy| Part { seconds, name, remedy, activity: "other" };
        let counting = "Calls or blocks: without -pg, --library-calls and --heap it is that much faster.";
        let mut parts = vec![
            other(self.counting_seconds, "counting", counting),
            other(self.other_seconds, "in other programs", "Launchers and helpers: --exe picks the program to report."),
        ];
        if self.is_recorded {
            let unsampled = "Starting and ending processes and threads, or paused by moncontrol.";
            parts.push(other(unexplained, "on the CPU, not sampled", unsampled));
        } else {
            let in_kernel = self.system_seconds.min(unexplained);
            let outside = "Shared libraries, mcount or other processes: -static shows the first two.";
            parts.push(other(unexplained - in_kernel, "on the CPU, outside the executable", outside));
            let remedy = "System calls and page faults: `strace -c` counts the calls.";
            parts.push(other(in_kernel, "in the kernel", remedy));
        }
        let remedy = match self.has_several_threads {
            true => "The cores were taken: use a quieter machine, or fewer threads.",
            false => "The cores were taken: use a quieter machine.",
        };
        parts.push(Part { seconds: self.run_queue_seconds, name: "ready, with no core", remedy, activity: "ready" });
        parts.retain(|part| part.seconds > 0.0);
        parts.insert(0, profiled);
        let (name, remedy) = match self.is_recorded {
            true => ("waiting", "Blocked or asleep: `gmonr top --waiting` shows where."),
            false => ("off the CPU", "Waiting for I/O, a lock or a core: `strace -T` times the waits."),
        };
        parts.push(Part { seconds: self.waiting_seconds, name, remedy, activity: "waiting" });
        parts
    }

    /// The table of functions beneath it sums the runs, so this does too.
    pub fn write(&self, out: &mut impl Write, style: &TableStyle, counters: &Counters) -> io::Result<()> {
        let is_brief = self.wall_seconds * (self.runs as f64) < BRIEF_SECONDS;
        let (unit, heading) = if is_brief { ("ms", "ms") } else { ("s", "Seconds") };
        let summed = |mean: f64| figures::time(mean * self.runs as f64, is_brief);
        let [wall, user, system] = [self.wall_seconds, self.user_seconds, self.system_seconds].map(summed);
        let sum = if self.runs > 1 { format!(", summed over {}", counted(self.runs, "run")) } else { String::new() };
        if self.halted_seconds.is_some() {
            style.write_text(out, &format!("Wall time {wall} {unit}."))?;
        } else {
            let clocks = format!("Wall time {wall} {unit}, user {user} {unit}, system {system} {unit}{sum}.");
            style.write_text(out, &clocks)?;
            style.write_text(out, &sentences_on(counters))?;
        }
        writeln!(out)?;
        let parts = self.parts();
        let whole: f64 = parts.iter().map(|part| part.seconds).sum();
        let mut table = Table::of_numbers(&[heading, "Share"], &[("Spent", Column::Name), ("Remedy", Column::Aside)]);
        for Part { seconds, name, remedy, .. } in parts {
            let remedy = if Self::is_notable(seconds, whole) { remedy } else { "" };
            let share = figures::percent(100.0 * seconds / whole);
            table.add([summed(seconds), share, name.into(), remedy.into()], Tone::Plain);
        }
        table.write(out, style)?;
        writeln!(out)
    }
}

fn sentences_on(counters: &Counters) -> String {
    let bytes = |bytes: u64| figures::bytes(bytes as f64);
    let events = |count: u64, noun: &str| counted(figures::count(count), noun);
    let at_most = if counters.peak_is_upper_bound { "at most " } else { "" };
    let major = match counters.major_page_faults {
        0 => String::new(),
        major => format!(" ({} from disk)", figures::count(major)),
    };
    let switches = if counters.context_switches == 1 { "switch" } else { "switches" };
    let mut text = format!(
        "Peak memory {at_most}{}, {}{major}, {} context {switches}",
        bytes(counters.peak_resident_bytes),
        events(counters.page_faults, "page fault"),
        figures::count(counters.context_switches),
    );
    if let (Some(read), Some(written)) = (counters.read_bytes, counters.written_bytes) {
        text += &format!(", {} read, {} written", bytes(read), bytes(written));
    }
    if let Some(processor) = &counters.processor {
        let counts = processor.iter().map(|(event, &count)| format!("{} {event}", figures::count(count)));
        text += &format!(". The processor counted {}", counts.format(", "));
    }
    if let Some(ratio) = query::instructions_per_cycle(counters) {
        text += &format!(": {ratio:.2} instructions per cycle");
    }
    text + "."
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::builder::Builder;
    use crate::model::run::Run;

    #[test]
    fn only_a_program_with_several_threads_is_advised_to_use_fewer() {
        let advises_fewer = |builder: Builder| {
            let clock = Clock::of_samples(&[Run::default()], &query::Total::of(&builder.0.view())).unwrap();
            Clock { run_queue_seconds: 1.0, ..clock }.parts().iter().any(|part| part.remedy.contains("fewer threads"))
        };
        let one = || Builder::recorded().samples("main", 50.0);
        assert_eq!(
            [one(), one().repeated(3), one().thread(1, 2).samples("work", 50.0)].map(advises_fewer),
            [false, false, true]
        );
    }
}
