//! Notes on what `gmonr run` left out or did another way, which only that command knows.

use super::{Member, Remarks};
use crate::load::notes::Note;
use crate::support::text::counted;

const NAMED_PROCESSES: usize = 3;

pub fn on_session(remarks: &Remarks) -> Vec<Note> {
    let notes = [
        remarks.fallback.as_deref().map(system_runtime),
        forked_children(remarks.forked_children, remarks.doubtful_children),
        other_programs(remarks.other_profiles),
        remarks.has_stray_profile.then(stray_profile),
        left_running(&remarks.left_running),
        unrecorded_programs(&remarks.unrecorded),
    ];
    notes.into_iter().flatten().collect()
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
        "The gmon.out in this folder was written during the run, by no -pg program that gmonr saw. It is not included.",
        "If that was one of the program's, let it keep LD_PRELOAD and GMONR_MEMORY in its environment.",
    )
}

fn unrecorded_programs(members: &[Member]) -> Option<Note> {
    let message = format!("gmonr's runtime did not get into {}, so that time is not sampled.", processes(members));
    let hint = "If it matters, link the program dynamically and let it keep LD_PRELOAD and GMONR_MEMORY.";
    (!members.is_empty()).then(|| Note::new("unrecorded-programs", message, hint))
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
