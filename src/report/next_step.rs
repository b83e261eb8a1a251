//! The last lines of a run's report: one sentence, and the command to type next.

use std::io::{self, Write};

use super::finding::Finding;
use super::run::RunReport;
use super::table::TableStyle;
use crate::model::metric::Metric;
use crate::model::note::{percent, quoted};
use crate::model::profile::FunctionId;
use crate::query::causes::{Cause, Evidence};
use crate::query::{NextStep, passes};
use crate::support::text::{counted, printable};

/// The rate that is offered for a short run.
const HIGH_RATE: u32 = 10_000;

impl RunReport<'_> {
    /// A run that could not be saved has nothing for a command to read.
    pub fn write_closing(&self, out: &mut impl Write, style: &TableStyle, causes: &[Cause]) -> io::Result<()> {
        let step = &self.next_step(causes);
        let (finding, offer, words) = self.words_for(step, causes);
        let command = match (step, self.saved_to) {
            (NextStep::ShortRun, _) => format!("gmonr {words}"),
            (_, Some(folder)) => format!("gmonr {words} {}", quoted(folder)),
            (_, None) => return Ok(()),
        };
        writeln!(out)?;
        style.write_text(out, &format!("{finding}, and this {offer}:"))?;
        // A command that is wrapped could not be pasted.
        writeln!(out, "{}{}", if style.markdown { "\n    " } else { "  " }, printable(&command))
    }

    /// The sentence alone. `None` if it would only repeat the first cause, or names no function.
    pub fn answer(&self, causes: &[Cause]) -> Option<Finding> {
        let step = &self.next_step(causes);
        let (metric, function) = match *step {
            NextStep::Heap { metric, function, .. } => (metric, Some(function)),
            NextStep::Waiting { function, .. } => (Metric::WAITING, function),
            NextStep::HotFunction { function, .. } => (&*self.times.view.metric.name, Some(function)),
            _ => return None,
        };
        Some(Finding::new(self.words_for(step, causes).0 + ".", metric, function))
    }

    /// What was found, what the command shows, and its words.
    fn words_for(&self, step: &NextStep, causes: &[Cause]) -> (String, &'static str, String) {
        let name = |function: FunctionId| self.times.profile.functions[function].name.short();
        let whole = super::figures::whole(&self.times.total);
        match *step {
            NextStep::Heap { metric, function, share } => {
                let whole = match metric {
                    Metric::LOST => "the lost bytes",
                    Metric::PEAK => "the heap's peak",
                    _ => "the allocations",
                };
                let finding = format!("{} accounts for {} of {whole}", name(function), percent(share));
                (finding, "shows the calls that lead there", format!("top --metric {metric} --tree"))
            }
            NextStep::Waiting { share, function } => {
                let place = function.map(|function| format!(", most of all in {}", name(function))).unwrap_or_default();
                let finding = format!("The program waits for {} of the wall time{place}", percent(share));
                (finding, "shows each wait", "top --waiting".into())
            }
            NextStep::ShortRun => {
                let finding = format!("The run has only {}", counted(self.times.total.samples.round(), "sample"));
                let (offer, option) = self.closer_look();
                (finding, offer, self.run_with(&option))
            }
            NextStep::Counts => {
                ("The timed runs have too few samples".into(), "shows the counts", "top --metric instructions".into())
            }
            NextStep::Cause => self.words_for_a_cause(&causes[0]),
            NextStep::HotFunction { function, share } => {
                let (offer, words) = self.annotation_of(function);
                (format!("{} has {} of {whole}", name(function), percent(share)), offer, words)
            }
            NextStep::Programs(count) => {
                (format!("{count} programs share {whole}"), "compares them", "top --by program".into())
            }
            NextStep::Phases(count) => {
                (format!("The run has {count} long phases"), "shows them in order", "top --timeline".into())
            }
            NextStep::Flat => {
                let profile = self.times.profile;
                let finding = if profile.functions.indices().any(|it| profile.is_users(it) && self.times.is_active(it))
                {
                    format!("No function of yours has much of {whole}")
                } else {
                    "Only installed programs and libraries ran".into()
                };
                (finding, "shows which calls add up", "top --tree".into())
            }
        }
    }

    fn words_for_a_cause(&self, cause: &Cause) -> (String, &'static str, String) {
        let (offer, words) = match cause.evidence {
            Evidence::Oversubscribed { .. } => ("compares the threads", "top --by thread".into()),
            Evidence::SmallRegions { .. } => {
                ("shows the lines that lead there", format!("top --callers {}", self.pattern_for(cause.function)))
            }
            _ => self.annotation_of(cause.function),
        };
        let place = cause.place_in_words(self.times.profile);
        (format!("The first thing to change is {} in {place}", cause.subject()), offer, words)
    }

    fn annotation_of(&self, function: FunctionId) -> (&'static str, String) {
        let pattern = self.pattern_for(function);
        match self.times.profile.functions[function].line {
            Some(_) => ("shows its lines", format!("annotate --function {pattern}")),
            None => ("shows its instructions", format!("annotate --asm --function {pattern}")),
        }
    }

    /// As a word of a command. It has anchors only where the name is part of another's.
    fn pattern_for(&self, function: FunctionId) -> String {
        let functions = &self.times.profile.functions;
        let mut pattern = regex_lite::escape(&functions[function].name.short());
        let filter = regex_lite::Regex::new(&pattern).ok();
        let mut others = functions.indices().filter(|&other| other != function && self.times.is_active(other));
        if pattern.starts_with('-') || others.any(|other| passes(filter.as_ref(), &functions[other].name)) {
            pattern = format!("^{pattern}$");
        }
        shlex::try_quote(&pattern).map_or(pattern.clone(), Into::into)
    }

    /// What the option does, and the option. It must work here, where the kernel's sampler may be forbidden.
    fn closer_look(&self) -> (&'static str, String) {
        let profile = self.times.profile;
        // That sampler's rates are prime, and those of the tick and of a gmon.out are round.
        if !profile.rate.is_multiple_of(10) && profile.rate < HIGH_RATE / 2 {
            ("takes more", format!("-F {HIGH_RATE}"))
        } else if cfg!(target_arch = "x86_64") && profile.has_clock() && !self.times.view.has_counts() {
            ("counts every instruction instead", "--count".into())
        } else {
            ("takes more", "-n 20".into())
        }
    }

    /// The program's arguments are left out, since they may hold secrets and the report may go to a log.
    fn run_with(&self, option: &str) -> String {
        let program = self.command.first().map(|program| quoted(program.as_ref())).unwrap_or_default();
        format!("run {option} -- {program}{}", if self.command.len() > 1 { " ..." } else { "" })
    }
}
