//! Notes on what `gmonr run` could not record.

use itertools::Itertools;

use super::Note;
use crate::formats::saved::SavedRecording;
use crate::load::Input;
use crate::model::losses::Losses;
use crate::model::profile::Profile;
use crate::model::run::Polls;
use crate::support::saturating_sum;
use crate::support::text::counted;

/// Below either of these, one stall of a virtual machine would raise the note.
const NOTABLE_SECONDS: f64 = 0.1;
const NOTABLE_SHARE: f64 = 0.1;
/// How the names of their executables start.
const SYSTEM_EMULATORS: [&str; 3] = ["qemu-system-", "renode", "FVP_"];

/// What the manifests of saved runs say, gravest first.
pub fn on_runs(input: &Input) -> Vec<Note> {
    let recordings = || input.saved_runs().filter_map(|run| run.recording.as_ref());
    let failures: Vec<_> = input.saved_runs().filter_map(|run| run.failure.as_deref()).collect();
    let cpu_seconds: f64 =
        input.saved_runs().filter(|run| !run.is_counted).map(|run| run.user_seconds + run.system_seconds).sum();
    let notable = |of: fn(&SavedRecording) -> f64| {
        Some(recordings().map(of).sum())
            .filter(|&seconds: &f64| seconds >= NOTABLE_SECONDS.max(NOTABLE_SHARE * cpu_seconds))
    };
    let others = [
        notable(|recording| recording.polls.lockstep_seconds).map(lockstep),
        notable(|recording| recording.polls.brief_seconds).map(brief_threads),
        notable(|recording| recording.late_seconds).map(late_samples),
        failed_runs(&failures, input.saved_runs().count()),
        missing_modules(input),
        emulator(input),
    ];
    let losses: Vec<_> = recordings().map(|recording| &recording.losses).collect();
    Losses::notes(&losses).chain(others.into_iter().flatten()).collect()
}

/// Whose waiting is missing.
pub fn on_waiting(input: &Input) -> Option<Note> {
    let polls = || input.saved_runs().filter_map(|run| Some(&run.recording.as_ref()?.polls));
    let threads = saturating_sum(polls().map(|polls| polls.unwatched_threads));
    let (whose, obstacle, hint) = match polls().find_map(|polls| polls.obstacle.as_deref()) {
        Some(obstacle @ Polls::TOO_BRIEF) => (
            counted(threads, "thread"),
            obstacle,
            "Look at who waited for them, or let a pool of threads do their work.",
        ),
        Some(obstacle) => (
            counted(threads, "thread"),
            obstacle,
            "gmonr needs ptrace permission: the same user and PID namespace, a program that stays dumpable, and \
             kernel.yama.ptrace_scope below 2.",
        ),
        None if input.is_all_recorded() => return None,
        None => (
            "some processes".into(),
            "they ran under the C library's runtime",
            "Only gmonr's own runtime sees waiting. It needs a dynamically linked glibc program that keeps \
             LD_PRELOAD.",
        ),
    };
    let message = format!("The waiting of {whose} is missing, because {obstacle}. Samples and calls are not affected.");
    Some(Note::new("unseen-waiting", message, hint))
}

/// For a comparison in which only one side was recorded by gmonr's runtime.
pub fn different_runtimes(old: &Profile, new: &Profile) -> Option<Note> {
    let side = match [old, new].map(|profile| profile.threads.iter().any(|thread| thread.has_stacks)) {
        [true, false] => "old",
        [false, true] => "new",
        _ => return None,
    };
    let message = format!(
        "Only the {side} side was recorded by gmonr's runtime. Only it has the time in shared libraries and in forked \
         children, calls from libraries, and exact counts under threads, so it can look slower when nothing changed."
    );
    let hint = "Record both sides alike: run the other again, or this one with `gmonr run --runtime system`.";
    Some(Note::new("different-runtimes", message, hint))
}

/// For a comparison whose pairs ran together. OpenMP starts no threads on one core, so it is enough that a build can.
pub fn threads_on_one_core(profiles: [&Profile; 2]) -> Option<Note> {
    let is_parallel = |it: &Profile| it.modules[0].can_start_threads || it.threads.len() > it.runs();
    let message = "The program can use several threads or processes, and --together kept them all on one core. They \
                   never competed for a lock or for memory there, and the program may have started fewer of them.";
    let hint = "Leave out --together to compare the builds as they run in parallel.";
    profiles.into_iter().any(is_parallel).then(|| Note::new("threads-on-one-core", message, hint))
}

fn emulator(input: &Input) -> Option<Note> {
    let mut programs = input.saved.iter().filter_map(|saved| saved.manifest.modules.first());
    let is_emulator = |name: &&str| SYSTEM_EMULATORS.iter().any(|start| name.starts_with(start));
    let name = programs.find_map(|program| program.origin.rsplit('/').next().filter(is_emulator))?;
    let message = format!("These are the samples of the emulator {name}, and not of the firmware that it ran.");
    let hint = "For the firmware, start the emulator with its GDB server, as with QEMU's `-gdb tcp:localhost:3333`, and \
                then run `gmonr run --remote localhost:3333 -- FIRMWARE`.";
    Some(Note::new("emulator", message, hint))
}

fn missing_modules(input: &Input) -> Option<Note> {
    let modules = input.saved.iter().flat_map(|saved| &saved.manifest.modules);
    let names: Vec<_> = modules.filter(|module| module.is_missing()).map(|module| &module.origin).unique().collect();
    let message = format!(
        "There is no copy of {}, so the functions in {} are shown as one.",
        names.iter().join(" or "),
        if names.len() == 1 { "it" } else { "each" }
    );
    let hint = "Keep the whole saved folder, and do not replace a library while the program runs.";
    (!names.is_empty()).then(|| Note::new("missing-module", message, hint))
}

fn lockstep(seconds: f64) -> Note {
    let message = format!(
        "For {seconds:.2} s of CPU time a loop ran in step with the sampler, so each turn was sampled at the same \
         few points. ± allows for that, and a function between those points may be missing altogether."
    );
    let hint =
        "Sample at another rate (`gmonr run -F 1000`) where it is allowed, or change the loop's period a little.";
    Note::new("lockstep", message, hint)
}

fn brief_threads(seconds: f64) -> Note {
    let message = format!(
        "About {seconds:.2} s of CPU time went to threads that ended after a few samples or none. All were sampled at \
         the same points of their lives, so work between those points is missing or stands under another function."
    );
    Note::new("brief-threads", message, "Sample faster, as with `gmonr run -F 10000`.")
}

fn late_samples(seconds: f64) -> Note {
    let message = format!("The samples of {seconds:.2} s came late and many at once, which is why ± is so wide.");
    let hint = "Give each thread a core of its own. One that shares its core, and keeps yielding or reading its CPU \
                clock, runs between the ticks that take samples.";
    Note::new("late-samples", message, hint)
}

fn failed_runs(failures: &[&str], runs: usize) -> Option<Note> {
    let which = if runs > 1 { format!(" in {} of {runs} runs", failures.len()) } else { String::new() };
    let message = format!("The program {}{which}, so this covers only what it did until then.", failures.first()?);
    Some(Note::new("failed-run", message, "Compare it only with runs that did the same work."))
}
