//! From two sides that were read to their comparison, with a further one for each gate on another metric.

use std::path::{Path, PathBuf};

use super::arguments::{Arguments, Rows};
use crate::load::{Analysis, Selection, notes};
use crate::model::metric::DEFAULT_METRIC;
use crate::model::view::View;
use crate::query::causes;
use crate::query::diff::{Clocks, Comparison, Gate, Method, NEW, OLD, Pairing, Side};
use crate::report::diff::DiffReport;
use crate::report::sources::Sources;
use crate::support::error::{Error, Result};

/// One gate that was asked for.
struct Limit<'p> {
    gate: Gate,
    limit: f64,
    /// Unless it is on the comparison that is shown.
    sides: Option<[Side<'p>; 2]>,
}

impl Arguments {
    /// Compares a view of each side, and checks the gates.
    pub(super) fn with_report<T>(
        &self,
        analyses: &[Analysis; 2],
        views: [View; 2],
        read: impl FnOnce(&DiffReport) -> Result<T>,
    ) -> Result<T> {
        let manifests = analyses.each_ref().map(|side| side.saved.first().map(|saved| &saved.manifest));
        let pairs = manifests[NEW].and_then(|manifest| manifest.pairs.as_ref());
        let method = Method {
            looks: pairs.map_or(1, |pairs| pairs.looks),
            confidence: self.confidence / 100.0,
            normalize: self.normalize,
            pairing: Pairing::of(manifests),
            drift: self.drift / 100.0,
            scale: self.scale,
        };
        let limits = self.limits(analyses, &views)?;
        let sides = self.sides(analyses, views);
        let mut comparison = Comparison::new(sides.each_ref(), method)?;
        self.compare_code(&mut comparison, analyses);
        if self.by == Rows::Line {
            self.compare_lines(&mut comparison, analyses);
        }

        let method_of = |limit: &Limit| Method { normalize: self.normalize && limit.gate != Gate::More, ..method };
        let mut others = Vec::new();
        for limit in &limits {
            let mut other =
                limit.sides.as_ref().map(|it| Comparison::new(it.each_ref(), method_of(limit))).transpose()?;
            if let Some(counts) = other.as_mut().filter(|it| limit.gate == Gate::More && it.metric().has_exact_self) {
                self.compare_code(counts, analyses);
                self.compare_lines(counts, analyses);
            }
            others.push(other);
        }
        let mut findings = Vec::new();
        for (Limit { gate, limit, .. }, other) in limits.iter().zip(&others) {
            gate.require_alike(manifests)?;
            findings.push(gate.check(other.as_ref().unwrap_or(&comparison), *limit, self.gates.min_share));
        }
        if let Some(first) = findings.first_mut() {
            first.trip_if_cut_short(manifests);
        }
        read(&DiffReport {
            comparison: &comparison,
            findings: &findings,
            style: self.table.style(),
            paired_command: &self.paired_command(analyses),
            is_by_line: self.by == Rows::Line,
            has_chosen_processes: !self.focus.selection().processes.is_empty(),
        })
    }

    /// Code explains time and instructions, and says nothing of waiting or of the heap.
    fn compare_code(&self, comparison: &mut Comparison, analyses: &[Analysis; 2]) {
        let is_of_cpu_time = comparison.sides[NEW].is_of_cpu_time();
        if self.scale.is_some() || !(is_of_cpu_time || comparison.metric().has_exact_self) {
            return;
        }
        comparison.compare_code(self.table.functions.fold_system);
        if is_of_cpu_time && comparison.rows.iter().any(|row| row.is_significant) {
            comparison.compare_causes(&analyses.each_ref().map(causes::of));
        }
    }

    fn compare_lines(&self, comparison: &mut Comparison, analyses: &[Analysis; 2]) {
        let finders = analyses.each_ref().map(|side| side.sources(&self.directory_path));
        let mut sources = [OLD, NEW].map(|side| Sources::new(&finders[side], &analyses[side].profile));
        comparison.compare_lines(&mut |side, at| sources[side].unchanged_line(at));
    }

    fn sides<'p>(&self, analyses: &[Analysis; 2], [old, new]: [View<'p>; 2]) -> [Side<'p>; 2] {
        // A run's clocks are of all its processes.
        let has_all_processes = self.focus.selection().processes.is_empty();
        let clocks = |side: usize| {
            let saved = analyses[side].saved.first().filter(|_| has_all_processes);
            saved.map(|saved| Clocks::of_runs(&saved.manifest)).unwrap_or_default()
        };
        [Side::new(old, clocks(OLD)), Side::new(new, clocks(NEW))]
    }

    fn limits<'p>(&self, analyses: &[Analysis; 2], views: &[View<'p>; 2]) -> Result<Vec<Limit<'p>>> {
        let in_default_metric = || self.sides(analyses, views.each_ref().map(|view| view.in_metric(DEFAULT_METRIC)));
        let (mut limits, shown) = (Vec::new(), &views[NEW]);
        if let Some(limit) = self.gates.fail_if_slower {
            if shown.profile.metrics[DEFAULT_METRIC].has_exact_self {
                let hint = "record more than one run, or use --fail-if-more instructions=PCT";
                return Err(Error::usage("--fail-if-slower needs times, and a counted run has none", hint));
            }
            limits.push(Limit { gate: Gate::Slower, limit, sides: (!shown.metric.is_time()).then(in_default_metric) });
        }
        for (name, limit) in &self.gates.fail_if_more {
            let view = |side: usize| {
                let selection = Selection { metric: Some(name), ..Selection::default() };
                let focus = selection.focus_on(views[side].profile, self.source(side, &analyses[side]));
                focus.map(|focus| views[side].in_metric(focus.metric)).map_err(on_side(side))
            };
            limits.push(Limit {
                gate: Gate::More,
                limit: *limit,
                sides: Some(self.sides(analyses, [view(OLD)?, view(NEW)?])),
            });
        }
        if let Some(limit) = self.gates.fail_if_more_calls {
            let sides = (shown.focus.metric != DEFAULT_METRIC).then(in_default_metric);
            limits.push(Limit { gate: Gate::MoreCalls, limit, sides });
        }
        limits.extend(self.gates.fail_if_growth_above.map(|limit| Limit { gate: Gate::Growth, limit, sides: None }));
        Ok(limits)
    }

    /// What the user knows a side by.
    fn source<'s>(&'s self, side: usize, analysis: &'s Analysis) -> &'s Path {
        if self.pairs.run {
            &self.paths[side]
        } else {
            analysis.saved.first().map_or(&analysis.files[0], |it| &it.folder)
        }
    }

    /// It names the two builds if they are known and still there.
    fn paired_command(&self, analyses: &[Analysis; 2]) -> String {
        let command = |analysis: &Analysis| match analysis.saved.first() {
            Some(saved) => saved.manifest.command.iter().map(PathBuf::from).collect(),
            None => vec![analysis.executable().to_owned()],
        };
        let [old, new] = analyses.each_ref().map(command);
        match (old.split_first(), new.split_first()) {
            (Some((old, arguments)), Some((new, same)))
                if old != new && arguments == same && old.is_file() && new.is_file() =>
            {
                let mut words = vec![notes::quoted(old), notes::quoted(new)];
                if !arguments.is_empty() {
                    words.push("--".into());
                }
                for argument in arguments {
                    words.push(shlex::try_quote(&argument.to_string_lossy()).unwrap_or_default().into());
                }
                format!("gmonr diff --run {}", words.join(" "))
            }
            _ => "gmonr diff --run OLD NEW".into(),
        }
    }
}

pub(super) fn on_side(side: usize) -> impl Fn(Error) -> Error {
    move |error| Error { cause: format!("{} side: {}", ["old", "new"][side], error.cause), ..error }
}
