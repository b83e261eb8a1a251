//! Why a function changed, as remarks beside it and as sentences.

use itertools::Itertools;

use super::words::{DiffReport, signed_percent};
use crate::arch::instructions::Width;
use crate::model::note::Note;
use crate::model::profile::SourceLine;
use crate::query::causes::Cause;
use crate::query::diff::{ChangeKind, CodeChange, NEW, OLD, Row};

/// The closing sentences explain so many functions.
const EXPLAINED: usize = 3;
/// A factor that is nearer to 1 than this is left out.
const NOTABLE_CHANGE: f64 = 0.005;

impl DiffReport<'_> {
    /// For the largest confirmed changes, or else for the total. Each has a blank before it.
    pub(super) fn reasons(&self) -> String {
        let confirmed = self.comparison.rows.iter().filter(|row| row.is_significant).take(EXPLAINED);
        let reasons: String = confirmed.map(|row| self.reasons_for(row, &self.name(row.ids))).collect();
        if reasons.is_empty() { self.reasons_for(&self.comparison.total, "The program") } else { reasons }
    }

    pub(super) fn reasons_for(&self, row: &Row, subject: &str) -> String {
        let mut predicates = Vec::from_iter(kind_in_words(row));
        predicates.extend(self.code_of(row).into_iter().flat_map(|code| code_in_words(row, code)));
        let subjects = [subject].into_iter().chain(std::iter::repeat("It"));
        subjects.zip(predicates).map(|(subject, predicate)| format!(" {subject} {predicate}.")).collect()
    }

    /// Of a confirmed change between two builds.
    fn code_of(&self, row: &Row) -> Option<&CodeChange> {
        let [old, new] = self.comparison.sides.map(|side| &side.profile.modules[0].path);
        self.comparison.code.get(&row.ids).filter(|_| row.is_significant && old != new)
    }

    /// On flags that differ, and the remedy for each cause that is new.
    pub fn notes_on_code(&self) -> Vec<Note> {
        let causes = self.comparison.rows.iter().filter_map(|row| self.code_of(row)).flat_map(|code| &code.causes[NEW]);
        let notes = causes.map(|cause| cause.note(self.comparison.sides[NEW].profile));
        let labelled = notes.map(|note| Note { message: format!("New side: {}", note.message), ..note });
        self.note_on_flags().into_iter().chain(labelled).collect()
    }

    /// For the first function whose flags differ.
    fn note_on_flags(&self) -> Option<Note> {
        let mut with_code =
            self.comparison.rows.iter().filter_map(|row| Some((row, self.comparison.code.get(&row.ids)?)));
        let (row, code) = with_code.find(|(_, code)| code.flags.iter().any(|flags| !flags.is_empty()))?;
        let only = |side: usize| {
            let flags = &code.flags[side];
            (!flags.is_empty()).then(|| format!("only the {} build has {}", ["old", "new"][side], flags.join(" ")))
        };
        let differences = [OLD, NEW].into_iter().filter_map(only).join(", and ");
        let message = format!("The compiler's flags differ for {}: {differences}.", self.name(row.ids));
        Some(Note::new("different-flags", message, "Build both alike, unless the flags are what you compare."))
    }

    pub(super) fn remarks_on_reasons(&self, row: &Row) -> Vec<String> {
        [remarks_on_factors(row), self.code_of(row).map(remarks_on_code).unwrap_or_default()].concat()
    }
}

fn remarks_on_code(code: &CodeChange) -> Vec<String> {
    let mut remarks = Vec::from_iter((code.is_same == Some(true)).then(|| "same code".to_string()));
    remarks.extend(code.vectors.as_ref().map(|vectors| vectors.widths.map(width_in_words).join(" → ")));
    remarks.extend(code.causes[OLD].iter().map(|cause| format!("no longer: {}", cause.code())));
    remarks.extend(code.causes[NEW].iter().map(|cause| format!("now: {}", cause.code())));
    remarks
}

fn width_in_words(width: Option<Width>) -> String {
    match width {
        None => "scalar".into(),
        Some(Width::Bits(bits)) => format!("{bits}-bit vector"),
        Some(Width::Scalable) => "SVE vector".into(),
    }
}

fn code_in_words(row: &Row, code: &CodeChange) -> Vec<String> {
    let at = |line: &Option<SourceLine>| line.as_ref().map_or(String::new(), |at| format!(" at {}", at.short()));
    let mut predicates = Vec::new();
    if code.is_same == Some(true) {
        let advice = match (row.kind, code.alignment) {
            (Some(ChangeKind::MoreCalls | ChangeKind::FewerCalls), _) => "its callers".into(),
            (Some(ChangeKind::MoreWork | ChangeKind::LessWork), _) => "its input".into(),
            (_, [old, new]) if old == new => "its data or its alignment".into(),
            (_, [old, new]) => {
                format!("its data, or its alignment: it moved from byte {old} to byte {new} of a cache line")
            }
        };
        predicates.push(format!("has the same machine code on both sides, so look at {advice}"));
    }
    if let Some(vectors) = &code.vectors {
        let [old, new] = vectors.widths.map(width_in_words);
        predicates.push(format!("has a loop{} that went from {old} to {new} arithmetic", at(&vectors.line)));
    }
    for (side, verb) in [(OLD, "no longer loses"), (NEW, "now loses")] {
        let in_words = |cause: &Cause| format!("{verb} time to {}{}", cause.subject(), at(&cause.line));
        predicates.extend(code.causes[side].iter().map(in_words));
    }
    predicates
}

fn remarks_on_factors(row: &Row) -> Vec<String> {
    let Some(factors) = row.factors.filter(|it| it.instructions.is_some()) else { return Vec::new() };
    let work = if factors.calls.is_some() { "instructions per call" } else { "instructions" };
    let is_of_speed = matches!(row.kind, Some(ChangeKind::SlowerWork | ChangeKind::FasterWork));
    let speed = factors.time_per_instruction.filter(|_| is_of_speed);
    let named = [("calls", factors.calls), (work, factors.instructions), ("time per instruction", speed)];
    let remark = |(name, factor): (&str, Option<f64>)| {
        let change = factor.map(|it| it - 1.0).filter(|change| change.abs() >= NOTABLE_CHANGE)?;
        Some(format!("{name} {}", signed_percent(100.0 * change)))
    };
    named.into_iter().filter_map(remark).collect()
}

fn kind_in_words(row: &Row) -> Option<String> {
    let factors = row.factors?;
    let per_call = if factors.calls.is_some() { " per call" } else { "" };
    let (words, factor) = match row.kind? {
        ChangeKind::MoreCalls => ("is called more often".into(), factors.calls),
        ChangeKind::FewerCalls => ("is called less often".into(), factors.calls),
        ChangeKind::MoreWork => (format!("runs more instructions{per_call}"), factors.instructions),
        ChangeKind::LessWork => (format!("runs fewer instructions{per_call}"), factors.instructions),
        ChangeKind::SlowerWork => ("takes more time per instruction".into(), factors.time_per_instruction),
        ChangeKind::FasterWork => ("takes less time per instruction".into(), factors.time_per_instruction),
    };
    Some(format!("{words} ({})", signed_percent(100.0 * (factor? - 1.0))))
}
