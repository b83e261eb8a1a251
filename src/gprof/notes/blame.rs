//! Notes on time that a report in gprof's layout lists under the wrong name, and on records that gprof takes at face
//! value.

use index_vec::{IndexVec, index_vec};

use crate::formats::gmon::ArcEnds;
use crate::gprof::attribute::Table;
use crate::gprof::rows::{Attribution, RowId};
use crate::load::ProfiledProgram;
use crate::load::notes::{Note, Subject, percent};
use crate::model::names;
use crate::model::profile::{BodyId, Frame};
use crate::query::FrameTimes;
use crate::support::text::counted;
use crate::support::{Samples, heaviest, saturating_sum};
use crate::symbols::fit::{Writer, true_count};
use crate::symbols::symbolize::LinkedBodyId;

const DROPPED_SHARE: f64 = 0.02;
const INLINED_SHARE: f64 = 0.05;
const HOST_SHARE: f64 = 0.10;

/// gprof's rows beside the bodies that really ran.
struct Blame<'b, 'a> {
    subject: &'b Subject<'b, 'a>,
    blamed: &'b Attribution<'a>,
    table: Table<'b, 'a>,
}

pub(super) fn dropped_symbol<'a>(subject: &Subject<'_, 'a>, blamed: &Attribution<'a>) -> Option<Note> {
    let blame = Blame { subject, blamed, table: Table::new(&blamed.functions, subject.program.binary.text_span().end) };
    let message = blame.misplaced_samples().or_else(|| blame.misplaced_calls())?;
    Some(Note::new("dropped-symbol", message, format!("{} keeps every symbol.", subject.command("--exact"))))
}

/// The runtime rounds a call's address down, which in tightly packed code can reach the function before the caller.
pub(super) fn wrong_caller<'a>(subject: &Subject<'_, 'a>, blamed: &Attribution<'a>) -> Option<Note> {
    let Subject { placement, capture, program, .. } = subject;
    let table = Table::new(&blamed.functions, program.binary.text_span().end);
    let mut misplaced = Vec::new();
    for ((call, site), callee) in capture.calls.iter().zip(&placement.call_sites).zip(&placement.callees) {
        if let (Some(site), Some(callee), Some(row)) = (site, callee, table.at(call.returns_to.start))
            && let Some(neighbour) = placement.owners.get(blamed.functions[row].address)
            && neighbour != site.body
            && table.at(site.span.start) != Some(row)
        {
            misplaced.push(((site.body, neighbour, *callee), call.count as f64));
        }
    }
    let ((caller, neighbour, callee), count) = heaviest(misplaced)?;
    let all: f64 = capture.calls.iter().map(|call| call.count as f64).sum();
    let matters = count >= DROPPED_SHARE * all || subject.is_notable(subject.samples[callee], DROPPED_SHARE);
    let [caller, neighbour, callee] = [caller, neighbour, callee].map(|body| subject.body_name(body));
    let message = format!(
        "gprof lists {} to {callee} under {neighbour}, which lies just before the true caller, {caller}.",
        counted(count, "call")
    );
    let hint = format!("{} finds the instruction that made each call.", subject.command("--exact"));
    (matters && subject.fit.shift == 0).then(|| Note::new("wrong-caller", message, hint))
}

impl Blame<'_, '_> {
    /// The row that takes a body's samples and calls, unless that row is the body.
    fn scapegoat(&self, body: LinkedBodyId) -> Option<RowId> {
        let placement = self.subject.placement;
        let address = placement.bodies[body].address;
        let row = self.table.at(address)?;
        (placement.has_a_name(body) && self.blamed.functions[row].address != address).then_some(row)
    }

    fn row_name(&self, row: RowId) -> String {
        names::short(self.subject.program.binary.undecorated(self.blamed.functions[row].name).bytes())
    }

    fn misplaced_samples(&self) -> Option<String> {
        let subject = self.subject;
        let whole_bins = subject.placement.pieces.iter().filter(|piece| piece.share == 1.0);
        let misplaced = whole_bins.filter_map(|piece| Some(((piece.body, self.scapegoat(piece.body)?), piece.samples)));
        let all: Samples = misplaced.clone().map(|(_, samples)| samples).sum();
        if subject.fit.shift != 0 || !subject.is_notable(all, DROPPED_SHARE) {
            return None;
        }
        let ((body, row), samples) = heaviest(misplaced)?;
        let [share, all] = [samples, all].map(|samples| percent(subject.share(samples)));
        let others = if all == share { String::new() } else { format!(" In all, {all} are misplaced that way.") };
        let (body, row) = (subject.body_name(body), self.row_name(row));
        Some(format!(
            "gprof ignores the symbol {body}, which holds {share} of the samples, and lists them under {row}.{others}"
        ))
    }

    fn misplaced_calls(&self) -> Option<String> {
        let Self { subject, blamed, .. } = self;
        let mut calls: IndexVec<LinkedBodyId, f64> = index_vec![0.0; subject.placement.bodies.len()];
        for (_, callee, count) in subject.placement.calls(subject.capture) {
            calls[callee] += count as f64;
        }
        let called = calls.into_iter_enumerated().filter(|&(_, count)| count > 0.0);
        let misplaced = called.filter_map(|(body, count)| Some(((self.scapegoat(body)?, body), count)));
        let is_hot = |row: RowId| subject.is_notable(blamed.functions[row].samples, DROPPED_SHARE);
        let ((row, body), count) = heaviest(misplaced.filter(|&((row, _), _)| is_hot(row)))?;
        let listed = saturating_sum(blamed.arcs.iter().filter(|arc| arc.callee == row).map(|arc| arc.count));
        (2.0 * count > listed as f64 && listed > 0).then(|| {
            let (body, row) = (subject.body_name(body), self.row_name(row));
            format!("gprof ignores the symbol {body}, so its {count} calls are listed under {row}.")
        })
    }
}

pub(super) fn inlined_time(subject: &Subject) -> Option<Note> {
    let profile = subject.profile;
    let times = FrameTimes::of(&profile.view());
    let frames = profile.frames.iter().zip(times.own.iter().copied());
    let inlined: Vec<_> =
        frames.filter(|(frame, own)| *own > 0.0 && frame.function != profile.owner(frame.body)).collect();
    let message = hidden_function(subject, &times, &inlined).or_else(|| hollow_host(subject, &times, &inlined))?;
    let hint = format!(
        "{} ranks the functions that really ran, and `gmonr inlines` shows what was inlined where.",
        subject.command("top")
    );
    Some(Note::new("inlined-time", message, hint))
}

fn samples_in(subject: &Subject, times: &FrameTimes, host: BodyId) -> Samples {
    times.within[subject.profile.bodies[host].frame]
}

/// One of the user's own functions is hot, and is listed under other names.
fn hidden_function(subject: &Subject, times: &FrameTimes, inlined: &[(&Frame, Samples)]) -> Option<String> {
    let profile = subject.profile;
    let of_user = inlined.iter().filter(|(frame, _)| !profile.functions[frame.function].is_system);
    let (function, samples) = heaviest(of_user.map(|&(frame, own)| (frame.function, own)))?;
    if !subject.is_notable(samples, INLINED_SHARE) {
        return None;
    }
    let copies = inlined.iter().filter(|(frame, _)| frame.function == function);
    let (host, within) = heaviest(copies.map(|&(frame, own)| (frame.body, own)))?;
    let (name, host_name) = (profile.functions[function].name.short(), names::short(&profile.bodies[host].symbol));
    Some(if within >= 0.9 * samples {
        let share = percent(within / samples_in(subject, times, host));
        format!("{share} of the time of {host_name} is really in {name}, which was inlined into it.")
    } else {
        let share = percent(subject.share(samples));
        format!(
            "{name} holds {share} of all samples, but was inlined into {host_name} and others, which are listed instead."
        )
    })
}

/// A hot function spends most of its time in code that was inlined into it.
fn hollow_host(subject: &Subject, times: &FrameTimes, inlined: &[(&Frame, Samples)]) -> Option<String> {
    let profile = subject.profile;
    let in_hot_hosts =
        inlined.iter().filter(|(frame, _)| subject.is_notable(samples_in(subject, times, frame.body), HOST_SHARE));
    let (host, samples) = heaviest(in_hot_hosts.map(|&(frame, own)| (frame.body, own)))?;
    let share = samples / samples_in(subject, times, host);
    let in_host = inlined.iter().filter(|(frame, _)| frame.body == host);
    let (function, _) = heaviest(in_host.map(|&(frame, own)| (frame.function, own)))?;
    let (host, name) = (names::short(&profile.bodies[host].symbol), profile.functions[function].name.short());
    let part = percent(share);
    (share > 0.5)
        .then(|| format!("{part} of the time of {host} is in code that was inlined into it, above all {name}."))
}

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
    let message =
        format!("pspsdk's counters have 32 bits, and gprof reads them in halves: it sees {read} of {taken} samples.");
    let hint = format!("{} shows the true times.", subject.command("--exact"));
    (read != taken).then(|| Note::new("wide-counters", message, hint))
}

pub(super) fn garbage_counts(subject: &Subject) -> Option<Note> {
    let ProfiledProgram { binary, gmon, .. } = subject.program;
    let callee_of = |ends: &ArcEnds| subject.placement.owners.get(subject.fit.linked(ends.to));
    let spoiled = gmon.arcs.iter().filter(|(_, count)| true_count(binary, **count) != count.whole);
    let spoiled = spoiled.filter_map(|(ends, _)| callee_of(ends));
    let callee = spoiled.max_by(|&a, &b| subject.samples[a].total_cmp(&subject.samples[b]))?;
    let counts = gmon.arcs.iter().filter(|(ends, _)| callee_of(ends) == Some(callee)).map(|(_, &count)| count);
    let calls = counted(saturating_sum(counts.clone().map(|count| true_count(binary, count))), "call");
    let (name, read) = (subject.body_name(callee), saturating_sum(counts.map(|count| count.whole)));
    let message =
        format!("64-bit MinGW left garbage in the upper half of the call counts: {calls} to {name} read as {read}.");
    Some(Note::new("garbage-counts", message, format!("{} shows the true counts.", subject.command("--exact"))))
}
