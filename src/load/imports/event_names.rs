//! Names the metric of each event in a `perf.data`. Events with one name are summed.

use itertools::Itertools;

const MODIFIERS: &str = "ukhIGHpPSDWeb";
/// These say how an event is sampled, and not what it counts.
const SAMPLING_TERMS: [&str; 6] = ["period=", "freq=", "call-graph=", "stack-size=", "max-stack=", "time="];

/// A name is as plain as the other events allow. Only the kinds of core of a hybrid processor share one.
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
