//! Notes on what `gmonr run` could not record, or left out.

use super::Note;
use crate::input::Input;
use crate::input::saved::SavedRecording;
use crate::profile::Profile;
use crate::run::{Member, Remarks};
use crate::support::text::counted;

const NAMED_PROCESSES: usize = 3;

/// What the manifests of saved runs say, gravest first.
pub fn on_runs(input: &Input) -> Vec<Note> {
    let runs = || input.saved.iter().flat_map(|saved| &saved.manifest.runs);
    let recordings = || runs().filter_map(|run| run.recording.as_ref());
    let sum = |of: fn(&SavedRecording) -> u64| crate::support::saturating_sum(recordings().map(of));
    let failures: Vec<_> = runs().filter_map(|run| run.failure.as_deref()).collect();
    let notes = [
        damaged_memory(sum(|recording| recording.damaged_records)),
        unrecorded_threads(sum(|recording| recording.unrecorded_threads)),
        lost_samples(recordings().map(|recording| recording.lost_seconds).sum()),
        failed_runs(&failures, runs().count()),
    ];
    notes.into_iter().flatten().collect()
}

/// What only `gmonr run` itself knows.
pub fn on_session(remarks: &Remarks) -> Vec<Note> {
    let notes = [
        remarks.fallback.as_deref().map(system_runtime),
        forked_children(remarks.forked_children, remarks.doubtful_children),
        other_programs(remarks.other_profiles),
        remarks.has_stray_profile.then(stray_profile),
        left_running(&remarks.left_running),
    ];
    notes.into_iter().flatten().collect()
}

/// For a comparison in which only one side was recorded by gmonr's runtime.
pub fn different_runtimes(old: &Profile, new: &Profile) -> Vec<Note> {
    let side = match [old, new].map(|profile| profile.threads.iter().any(|thread| thread.has_stacks)) {
        [true, false] => "old",
        [false, true] => "new",
        _ => return Vec::new(),
    };
    let message = format!(
        "Only the {side} side was recorded by gmonr's runtime. Only it has the time in shared libraries and in forked \
         children, calls from libraries, and exact counts under threads, so it can look slower when nothing changed."
    );
    let hint = "Record both sides alike: run the other again, or this one with `gmonr run --runtime system`.";
    vec![Note::new("different-runtimes", message, hint)]
}

fn damaged_memory(records: u64) -> Option<Note> {
    let message = format!(
        "The program wrote over the recording's memory, and {} had to be skipped. Other counts may be wrong too.",
        counted(records, "record")
    );
    let hint = "Look for a wild pointer, as with a build with -fsanitize=address.";
    (records > 0).then(|| Note::new("damaged-recording", message, hint))
}

fn unrecorded_threads(threads: u64) -> Option<Note> {
    let message =
        format!("Samples or calls of {} are missing, for lack of memory or of a timer.", counted(threads, "thread"));
    let hint = "Raise the limits that `ulimit -v`, `ulimit -f` and `ulimit -i` show.";
    (threads > 0).then(|| Note::new("unrecorded-threads", message, hint))
}

fn lost_samples(seconds: f64) -> Option<Note> {
    let message = format!("The samples of {seconds:.2} s were lost, because gmonr could not keep up with them.");
    (seconds > 0.0).then(|| Note::new("lost-samples", message, "Leave some CPU time for gmonr, and do not suspend it."))
}

fn failed_runs(failures: &[&str], runs: usize) -> Option<Note> {
    let which = if runs > 1 { format!(" in {} of {runs} runs", failures.len()) } else { String::new() };
    let message = format!("The program {}{which}, so this covers only what it did until then.", failures.first()?);
    Some(Note::new("failed-run", message, "Compare it only with runs that did the same work."))
}

fn system_runtime(reason: &str) -> Note {
    let message = format!(
        "gmonr's runtime was not used, because {reason}. The C library's sees no stacks and no shared libraries."
    );
    let hint = "Stacks need a dynamically linked x86-64 glibc program that keeps LD_PRELOAD. On a cluster, give each \
                rank its own `gmonr run`. `--runtime system` silences this.";
    Note::new("system-runtime", message, hint)
}

fn forked_children(certain: usize, doubtful: usize) -> Option<Note> {
    let mut sentences = Vec::new();
    if certain > 0 {
        sentences.push(format!(
            "The parent's part was taken out of {} of children that forked without exec. Such a child has samples \
             only if it sets its timer again, and calls that its parent also made after the fork are undercounted.",
            counted(certain, "profile")
        ));
    }
    if doubtful > 0 {
        sentences.push(format!(
            "{} of brief processes count in full. If those forked without exec, they repeat their parent's earlier calls.",
            counted(doubtful, "profile")
        ));
    }
    let hint = "gmonr's own runtime records forks exactly, in a dynamically linked x86-64 glibc program.";
    (!sentences.is_empty()).then(|| Note::new("forked-children", sentences.join(" "), hint))
}

fn other_programs(count: usize) -> Option<Note> {
    let message =
        format!("Left out: {} that other programs wrote, or that a full disk cut short.", counted(count, "profile"));
    let hint = "Name another of the programs with --exe to see its profile.";
    (count > 0).then(|| Note::new("other-programs", message, hint))
}

fn stray_profile() -> Note {
    Note::new(
        "stray-profile",
        "The gmon.out in this folder was written during the run, by a process that gmonr did not see. It is not included.",
        "If that was one of the program's, let it keep LD_PRELOAD and GMONR_MEMORY in its environment.",
    )
}

fn left_running(members: &[Member]) -> Option<Note> {
    let message = format!("gmonr did not wait for {}, which the command left running.", processes(members));
    let hint = "To wait for a program that is not built with -pg, name it with --exe.";
    (!members.is_empty()).then(|| Note::new("left-running", message, hint))
}

/// `sleep (4711), cat (4712) and 3 more`.
pub fn processes(members: &[Member]) -> String {
    let named: Vec<_> = members.iter().take(NAMED_PROCESSES).map(|it| format!("{} ({})", it.name, it.pid)).collect();
    match members.len() - named.len() {
        0 => named.join(", "),
        more => format!("{} and {more} more", named.join(", ")),
    }
}
