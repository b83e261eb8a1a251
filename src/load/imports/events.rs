//! The events of a `perf.data`: the name of each one's metric, and the notes on what the file lacks.

use itertools::Itertools;

use crate::model::capture::{CUT_STACK, Capture, Sample};
use crate::model::note::{Note, percent};

const MODIFIERS: &str = "ukhIGHpPSDWeb";
/// These say how an event is sampled, and not what it counts.
const SAMPLING_TERMS: [&str; 6] = ["period=", "freq=", "call-graph=", "stack-size=", "max-stack=", "time="];
const NOTABLE_SHARE: f64 = 0.01;
const NOTABLE_SHARE_OF_STACKS: f64 = 0.05;

/// Events with one name are summed. A name is as plain as the other events allow. Only the kinds of
/// core of a hybrid processor share one.
pub fn metric_names(events: &[&str]) -> Vec<String> {
    let parts: Vec<_> = events.iter().map(|event| split(event)).collect();
    let mut names = Vec::new();
    for (index, &(core, name, modifiers)) in parts.iter().enumerate() {
        let needs_modifiers = !modifiers.is_empty() && parts.iter().any(|it| it.1 == name && it.2 != modifiers);
        let name_with_modifiers = if needs_modifiers { format!("{name}:{modifiers}") } else { name.into() };
        names.push(match parts[..index].iter().filter(|&&earlier| earlier == (core, name, modifiers)).count() {
            0 => name_with_modifiers,
            repeats => format!("{name_with_modifiers}#{}", repeats + 1),
        });
    }
    names
}

/// The kind of core, the name and the modifiers, as of `cpu_core/cycles:P/`.
fn split(event: &str) -> (&str, &str, &str) {
    let only_samples = |terms: &str| terms.split(',').all(|term| SAMPLING_TERMS.iter().any(|it| term.starts_with(it)));
    let (core, name, modifiers) = match event.split('/').collect_vec()[..] {
        [core, name, modifiers] if core.starts_with("cpu_") => (core, name, modifiers),
        [name, terms, modifiers] if only_samples(terms) => ("", name, modifiers),
        [_, _, modifiers] => ("", &event[..event.len() - modifiers.len()], modifiers),
        _ => ("", event, ""),
    };
    match name.rsplit_once(':') {
        Some((name, end)) if end.chars().all(|letter| MODIFIERS.contains(letter)) => (core, name, end),
        _ => (core, name, modifiers),
    }
}

#[derive(Default)]
pub struct Gaps {
    /// Numbers of samples.
    pub taken: u64,
    pub lost: u64,
    pub is_throttled: bool,
    pub lacks_kernel_time: bool,
    pub copies_stacks: bool,
}

fn share_of(capture: &Capture, is_meant: impl Fn(&Sample) -> bool) -> f64 {
    let meant: f64 = capture.main_samples().filter(|sample| is_meant(sample)).map(|sample| sample.weight).sum();
    meant / capture.main_samples().map(|sample| sample.weight).sum::<f64>()
}

impl Gaps {
    /// Gravest first.
    pub fn notes(&self, capture: &Capture) -> Vec<Note> {
        let lost_share = self.lost as f64 / (self.lost as f64 + self.taken as f64);
        let lost = (lost_share >= NOTABLE_SHARE).then(|| {
            let message = format!(
                "perf lost {} of its samples. They count in the total, and for no function.",
                percent(lost_share)
            );
            Note::new("lost-samples", message, "Record at a lower rate with -F, or with a larger buffer with -m.")
        });
        let throttled = self.is_throttled.then(|| {
            let message = "The kernel throttled perf's sampling, so the figures are too low.";
            Note::new("lost-samples", message, "Record at a lower rate with -F.")
        });
        let without_kernel = self.lacks_kernel_time.then(|| {
            let message = "perf sampled user mode only, so time in system calls and page faults is not included.";
            Note::new("no-kernel-time", message, "`gmonr run` includes that time, and needs no privilege.")
        });
        let notes = [missing_files(capture), lost.or(throttled), self.cut_stacks(capture), without_kernel];
        notes.into_iter().flatten().collect()
    }

    fn cut_stacks(&self, capture: &Capture) -> Option<Note> {
        let cut = capture.modules.position(|module| module.origin.as_os_str() == CUT_STACK)?;
        let share = share_of(capture, |it| capture.stacks.entries(it.stack).any(|code| code.module == cut));
        let message = format!(
            "{} of the stacks lack some callers, where {CUT_STACK} stands. Their inclusive figures are too low.",
            percent(share)
        );
        let hint = match self.copies_stacks {
            true => "Let perf copy more of each stack, with `--call-graph dwarf,65528`, or record with `gmonr run`.",
            false => "Self figures are whole. `perf record --call-graph dwarf` or `gmonr run` records all callers.",
        };
        (share >= NOTABLE_SHARE_OF_STACKS).then(|| Note::new("cut-stacks", message, hint))
    }
}

fn missing_files(capture: &Capture) -> Option<Note> {
    let module_of = |sample: &Sample| capture.stacks[sample.stack].top.module;
    let sampled = capture.main_samples().map(module_of).unique();
    let missing =
        sampled.filter(|&it| capture.modules[it].path.as_os_str().is_empty() && capture.modules[it].origin.has_root());
    let notable = missing.filter(|&module| share_of(capture, |sample| module_of(sample) == module) >= NOTABLE_SHARE);
    let names = notable.map(|module| capture.modules[module].origin.display()).join(", ");
    let message = format!("These files are gone or were rebuilt since perf ran, so their code has no names: {names}.");
    let hint = "Put those very builds beside the perf.data, or unpack the output of `perf archive` into ~/.debug.";
    (!names.is_empty()).then(|| Note::new("missing-module", message, hint))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_loses_its_modifiers_and_its_kind_of_core() {
        let events = ["cpu_atom/cycles:P/", "cpu_core/cycles/P", "cs:Pu", "faults/period=5/", "sched:sched_switch"];
        assert_eq!(metric_names(&events), ["cycles", "cycles", "cs", "faults", "sched:sched_switch"]);
    }

    #[test]
    fn different_events_never_share_a_name() {
        let events = ["faults", "faults:u", "msr/tsc/", "msr/aperf/u", "events", "events"];
        assert_eq!(metric_names(&events), ["faults", "faults:u", "msr/tsc/", "msr/aperf/", "events", "events#2"]);
    }
}
