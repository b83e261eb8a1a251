//! Notes on records that gprof takes at face value.

use crate::formats::gmon::ArcEnds;
use crate::load::ProfiledProgram;
use crate::load::notes::{Note, Subject};
use crate::support::saturating_sum;
use crate::support::text::counted;
use crate::symbols::fit::{Writer, true_count};

pub(super) fn relocated(subject: &Subject) -> Option<Note> {
    let message = match (subject.fit.shift, subject.fit.writer) {
        (0, _) => return None,
        (shift, Writer::Pspsdk) => format!(
            "The profile counts addresses from 0 and the executable from {:#x}, so gprof's tables are empty.",
            shift.wrapping_neg()
        ),
        (shift, _) => format!(
            "The profile holds run-time addresses, {shift:#x} above the executable's, so gprof's tables are empty."
        ),
    };
    Some(Note::new("relocated", message, format!("{} corrects for that.", subject.command("--exact"))))
}

pub(super) fn wide_counters(subject: &Subject) -> Option<Note> {
    let (read, taken) = (subject.program.gmon.total_samples(), subject.capture.total_samples());
    (read != taken).then(|| {
        Note::new(
            "wide-counters",
            format!(
                "pspsdk's counters have 32 bits, and gprof reads them in halves: it sees {read} of {taken} samples."
            ),
            format!("{} shows the true times.", subject.command("--exact")),
        )
    })
}

pub(super) fn garbage_counts(subject: &Subject) -> Option<Note> {
    let ProfiledProgram { binary, gmon, .. } = subject.program;
    let callee_of = |ends: &ArcEnds| subject.placement.owners.get(subject.fit.linked(ends.to));
    let spoiled = gmon.arcs.iter().filter(|(_, count)| true_count(binary, **count) != count.whole);
    let spoiled = spoiled.filter_map(|(ends, _)| callee_of(ends));
    let callee = spoiled.max_by(|&a, &b| subject.samples[a].total_cmp(&subject.samples[b]))?;
    let counts = gmon.arcs.iter().filter(|(ends, _)| callee_of(ends) == Some(callee)).map(|(_, &count)| count);
    Some(Note::new(
        "garbage-counts",
        format!(
            "64-bit MinGW left garbage in the upper half of the call counts: {} to {} read as {}.",
            counted(saturating_sum(counts.clone().map(|count| true_count(binary, count))), "call"),
            subject.body_name(callee),
            saturating_sum(counts.map(|count| count.whole))
        ),
        format!("{} shows the true counts.", subject.command("--exact")),
    ))
}
