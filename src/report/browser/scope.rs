//! The metric, the threads and the period that the user has chosen, by name, so that they fit any profile of the run.

use regex_lite::Regex;

use crate::load::{Analysis, Selection};
use crate::model::time::Slice;
use crate::query::Focus;
use crate::support::error::Result;

/// How far back the live view looks, unless it shows the whole run.
const RECENT_SECONDS: f64 = 5.0;

#[derive(Clone, Default)]
pub struct Scope {
    pub(super) metric: Option<String>,
    pub(super) threads: Vec<Regex>,
    pub(super) processes: Vec<Regex>,
    /// What to call those, unless they are all.
    pub(super) label: Option<String>,
    pub(super) span: TimeSpan,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum TimeSpan {
    #[default]
    Whole,
    Between(Option<f64>, Option<f64>),
    Recent,
}

impl Scope {
    pub fn of(selection: Selection) -> Self {
        let Selection { metric, threads, processes, from, to } = selection;
        let patterns: Vec<_> = processes.iter().chain(threads).map(Regex::as_str).collect();
        Self {
            metric: metric.map(Into::into),
            threads: threads.into(),
            processes: processes.into(),
            label: (!patterns.is_empty()).then(|| patterns.join(", ")),
            span: TimeSpan::between(from, to),
        }
    }

    pub fn focus_on(&self, analysis: &Analysis) -> Result<Focus> {
        let (from, to) = match self.span {
            TimeSpan::Whole => (None, None),
            TimeSpan::Between(from, to) => (from, to),
            TimeSpan::Recent => (start_of_recent(analysis), None),
        };
        // Of a sum of `gmon.out` files, only the chosen processes were read.
        let processes = if analysis.summed.is_some() { &[] } else { &self.processes[..] };
        let selection = Selection { metric: self.metric.as_deref(), threads: &self.threads, processes, from, to };
        selection.focus_on(&analysis.profile, analysis.executable().file_name().unwrap_or_default().as_ref())
    }
}

/// At the edge of a slice of time, since dividing one would be a guess. A long run's wide slices make it earlier.
fn start_of_recent(analysis: &Analysis) -> Option<f64> {
    let wanted = analysis.profile.duration() - RECENT_SECONDS;
    let slices = analysis.profile.samples.iter().filter_map(|sample| sample.slice);
    let narrowest = slices.filter(|slice| slice.period().end > wanted).map(Slice::seconds).reduce(f64::min)?;
    Some((wanted / narrowest).floor() * narrowest).filter(|&start| start > 0.0)
}

impl TimeSpan {
    fn between(from: Option<f64>, to: Option<f64>) -> Self {
        if from.is_none() && to.is_none() { Self::Whole } else { Self::Between(from, to) }
    }

    /// `1.5-2`, `1.5-`, `-2`, or nothing for the whole run.
    pub fn parse(text: &str) -> Option<Self> {
        let (from, to) = text.split_once('-').unwrap_or((text, ""));
        let limit = |text: &str| match text.trim().trim_end_matches('s') {
            "" => Some(None),
            number => number.parse().ok().filter(|number: &f64| number.is_finite() && *number >= 0.0).map(Some),
        };
        Some(Self::between(limit(from)?, limit(to)?))
    }

    pub fn in_words(self) -> String {
        match self {
            Self::Whole => "whole run".into(),
            Self::Between(from, None) => format!("from {} s", from.unwrap_or(0.0)),
            Self::Between(from, Some(to)) => format!("{}-{to} s", from.unwrap_or(0.0)),
            Self::Recent => format!("last {RECENT_SECONDS} s"),
        }
    }
}
