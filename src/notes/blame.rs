//! Notes on time that a report in gprof's layout lists under the wrong name.

use index_vec::index_vec;
use rustc_hash::FxHashMap;

use super::{Note, Subject, percent};
use crate::attribute::{Attribution, Role, RowId};
use crate::gprof::attribute::Table;
use crate::names;
use crate::support::{Samples, saturating_sum};

const DROPPED_SHARE: f64 = 0.02;
const INLINED_SHARE: f64 = 0.05;
const HOST_SHARE: f64 = 0.10;
/// One or two samples prove nothing, whatever their share.
const ENOUGH_SAMPLES: Samples = 3.0;

/// The key with the largest sum. Ties go to the smallest key.
fn heaviest<K: Copy + Ord + std::hash::Hash>(weights: impl Iterator<Item = (K, f64)>) -> Option<(K, f64)> {
    let mut sums: FxHashMap<K, f64> = FxHashMap::default();
    weights.for_each(|(key, weight)| *sums.entry(key).or_default() += weight);
    sums.into_iter().max_by(|a, b| a.1.total_cmp(&b.1).then(b.0.cmp(&a.0)))
}

impl Subject<'_, '_> {
    fn is_notable(&self, samples: Samples, share: f64) -> bool {
        samples >= ENOUGH_SAMPLES && self.share(samples) >= share
    }

    pub(super) fn dropped_symbol(&self, blamed: &Attribution) -> Option<Note> {
        let table = Table::new(&blamed.functions, self.program.binary.text_span().end);
        let exact = &self.exact.attribution;
        // The row that takes a function's samples and calls, unless that row is the function.
        let scapegoat = |function: RowId| {
            let body = Some(&exact.functions[function]).filter(|body| body.role == Role::Function)?;
            table.at(body.address).filter(|&row| blamed.functions[row].address != body.address)
        };
        let row_name = |row: RowId| names::short(self.program.binary.undecorated(blamed.functions[row].name).bytes());
        let note =
            |message| Note::new("dropped-symbol", message, format!("{} keeps every symbol.", self.command("--exact")));

        let misplaced = || {
            self.exact
                .pieces
                .iter()
                .filter(|piece| !piece.is_shared)
                .filter_map(|piece| Some(((piece.function, scapegoat(piece.function)?), piece.samples)))
        };
        let all: Samples = misplaced().map(|(_, samples)| samples).sum();
        if self.exact.fit.shift == 0 && self.is_notable(all, DROPPED_SHARE) {
            let ((function, row), samples) = heaviest(misplaced())?;
            let others = Some(percent(self.share(all))).filter(|all| *all != percent(self.share(samples)));
            return Some(note(format!(
                "gprof ignores the symbol {}, which holds {} of the samples, and lists them under {}.{}",
                self.body_name(function),
                percent(self.share(samples)),
                row_name(row),
                others.map_or(String::new(), |all| format!(" In all, {all} are misplaced that way."))
            )));
        }
        let mut calls = index_vec![0.0; exact.functions.len()];
        exact.arcs.iter().for_each(|arc| calls[arc.callee] += arc.count as f64);
        let called = calls.into_iter_enumerated().filter(|&(_, count)| count > 0.0);
        let foreign = called.filter_map(|(function, count)| Some(((scapegoat(function)?, function), count)));
        let ((row, function), count) =
            heaviest(foreign.filter(|&((row, _), _)| self.is_notable(blamed.functions[row].samples, DROPPED_SHARE)))?;
        let listed = saturating_sum(blamed.arcs.iter().filter(|arc| arc.callee == row).map(|arc| arc.count));
        (2.0 * count > listed as f64 && listed > 0).then(|| {
            note(format!(
                "gprof ignores the symbol {}, so its {count} calls are listed under {}.",
                self.body_name(function),
                row_name(row)
            ))
        })
    }

    pub(super) fn inlined_time(&self) -> Option<Note> {
        let source = self.source;
        let bodies: FxHashMap<_, _> =
            source.frames.iter().filter(|frame| frame.parent.is_none()).map(|frame| (frame.physical, frame)).collect();
        let inlined = || {
            source.frames.iter().filter(|frame| frame.own > 0.0 && frame.function != bodies[&frame.physical].function)
        };
        let hint = || {
            format!(
                "{} ranks the functions that really ran, and {} shows what was inlined where.",
                self.command("top"),
                "`gmonr inlines`"
            )
        };

        let own_code = heaviest(
            inlined()
                .filter(|frame| !source.functions[frame.function].is_system)
                .map(|frame| (frame.function, frame.own)),
        );
        if let Some((function, samples)) = own_code.filter(|&(_, samples)| self.is_notable(samples, INLINED_SHARE)) {
            let (host, within) = heaviest(
                inlined().filter(|frame| frame.function == function).map(|frame| (frame.physical, frame.own)),
            )?;
            let (name, host_name) = (source.functions[function].name.short(), self.body_name(host));
            let message = match within >= 0.9 * samples {
                true => format!(
                    "{} of the time of {host_name} is really in {name}, which was inlined into it.",
                    percent(within / bodies[&host].total)
                ),
                false => format!(
                    "{name} holds {} of all samples, but was inlined into {host_name} and others, which are listed instead.",
                    percent(self.share(samples))
                ),
            };
            return Some(Note::new("inlined-time", message, hint()));
        }
        let hosts = inlined().filter(|frame| self.is_notable(bodies[&frame.physical].total, HOST_SHARE));
        let (host, samples) = heaviest(hosts.map(|frame| (frame.physical, frame.own)))
            .filter(|(host, samples)| 2.0 * samples > bodies[host].total)?;
        let (function, _) =
            heaviest(inlined().filter(|frame| frame.physical == host).map(|frame| (frame.function, frame.own)))?;
        let message = format!(
            "{} of the time of {} is in code that was inlined into it, above all {}.",
            percent(samples / bodies[&host].total),
            self.body_name(host),
            source.functions[function].name.short()
        );
        Some(Note::new("inlined-time", message, hint()))
    }
}
