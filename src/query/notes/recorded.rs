//! Notes on a profile that gmonr's runtime recorded.

use crate::model::capture::CUT_STACK;
use crate::model::note::{FEW_SAMPLES, Note, duration, percent};
use crate::model::profile::{LocationId, Sample};
use crate::query::total::samples_where;
use crate::query::{Spread, Total, Unit, View, has_ranks};
use crate::support::text::counted;

const NOTABLE_SHARE: f64 = 0.05;
/// A rank that works this many times as long as the others holds them up.
const UNEVEN: f64 = 1.25;

/// Gravest first.
pub fn on_recording(view: &View) -> Vec<Note> {
    let (profile, total) = (view.profile, Total::of(view));
    if profile.threads.iter().all(|thread| !thread.has_stacks) {
        return Vec::new();
    }
    let share = |is_meant: &dyn Fn(&Sample) -> bool| total.percent(samples_where(view, is_meant)) / 100.0;
    let function_at = |location: LocationId| profile.function_of(profile.locations[location].frame);
    let cut = profile.modules.position(|module| module.path.as_os_str() == CUT_STACK);
    let is_cut = |sample: &Sample| profile.stacks.entries(sample.stack).any(|at| Some(function_at(at).module) == cut);
    let is_in_main =
        |sample: &Sample| matches!(&*function_at(profile.stacks[sample.stack].top).symbol, b"main" | b"MAIN__");
    let mostly_waits = profile.samples.iter().filter(|it| it.wait().is_some()).map(|it| it.weight).sum::<f64>()
        > total.samples.max(FEW_SAMPLES as f64);
    let program = &profile.modules[0];
    let hint = match mostly_waits {
        true => "It spends its time waiting, and `gmonr top --waiting` shows where.",
        false if program.is_firmware => "Record for longer with --duration, or faster with -F.",
        false if program.has_only_names => "Give it more work, or pass the files of several runs.",
        false => "Give it more work, or repeat it with `gmonr run -n`.",
    };
    let notes = [
        cut.and_then(|_| cut_stacks(share(&is_cut), program.is_firmware)),
        if program.has_debug_info || program.has_only_names { None } else { no_debug_info(share(&is_in_main)) },
        if view.metric.counts_samples { few_samples(total.samples.round() as u64, hint) } else { None },
    ];
    notes.into_iter().flatten().collect()
}

/// A sum over ranks hides the one that holds up the rest.
pub fn uneven_ranks(view: &View) -> Option<Note> {
    let profile = view.profile;
    let is_cpu_time = view.metric.counts_samples && view.metric.is_time();
    if !has_ranks(profile) || !is_cpu_time {
        return None;
    }
    let (spread, total) = (Spread::within(view, Unit::Process).ok()?, Total::of(view));
    let outlier = spread.outlier.as_ref()?;
    let (share, (function, ..)) = (&spread.shares[outlier.share], outlier.cause?);
    let message = format!(
        "The ranks are uneven: {} works for {} where the others average {}, and differs most in {}.",
        share.participant.label,
        duration(total.value(share.working)),
        duration(total.value(outlier.mean_of_others)),
        profile.functions[function].name.short(),
    );
    let hint = "On a saved run, `gmonr top --by process` compares the ranks, and `--process RANK` shows one.";
    (share.working > UNEVEN * outlier.mean_of_others).then(|| Note::new("uneven-ranks", message, hint))
}

fn cut_stacks(share: f64, is_firmware: bool) -> Option<Note> {
    let message = format!(
        "{} of the stacks lack some frames, where {CUT_STACK} stands. The inclusive times of those callers are too low.",
        percent(share)
    );
    let hint = match is_firmware {
        true => "Self times are whole. Build all of the firmware with -g. Callers in ROM cannot be found.",
        false => {
            "Self times are whole. Unless the recursion is thousands deep, -fno-omit-frame-pointer mends the stacks."
        }
    };
    (share >= NOTABLE_SHARE).then(|| Note::new("cut-stacks", message, hint))
}

fn no_debug_info(share_of_main: f64) -> Option<Note> {
    let message = format!(
        "main holds {} of the samples. This is how inlining looks, and without debug information the inlined functions have no names.",
        percent(share_of_main)
    );
    let hint = "Rebuild with -g, which leaves the code unchanged and lets gmonr name the functions.";
    (share_of_main > 0.5).then(|| Note::new("no-debug-info", message, hint))
}

fn few_samples(samples: u64, hint: &str) -> Option<Note> {
    if samples == 0 {
        let message = "There are no samples: the run was too short, or spent its time waiting.";
        return Some(Note::new("no-samples", message, hint));
    }
    let message = format!("The times rest on {}, so they are rough.", counted(samples, "sample"));
    (samples < FEW_SAMPLES).then(|| Note::new("few-samples", message, hint))
}
