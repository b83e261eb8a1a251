//! A run as phases in order, with a strip for each thread.

use std::io::{self, Write};

use itertools::Itertools;
use schemars::JsonSchema;
use serde::Serialize;

use super::keys::{MetricKeys, TotalKeys};
use super::table::{Column, Table, TableStyle, Tone};
use super::{csv, figures};
use crate::model::metric::MetricUnit;
use crate::model::note::percent;
use crate::model::profile::{FunctionId, WaitKind};
use crate::query::{Curve, Labels, Phase, Timeline, Times, Track};
use crate::support::text::counted;

const CSV_COLUMNS: &str = "name from_seconds to_seconds cores waiting_percent wait_kind hottest_function";
const START_UP: &str = "[start-up]";
const NO_SAMPLES: &str = "[no samples]";
const NO_CORE: char = '░';
const BLOCKS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];

/// A run in the order of time.
#[derive(Serialize, JsonSchema)]
pub struct TimelineDocument<'t> {
    #[serde(flatten)]
    total: TotalKeys,
    /// The time that the phases, and the bins of each track and curve, divide.
    from_seconds: f64,
    to_seconds: f64,
    /// When `main` was first seen.
    start_up_seconds: Option<f64>,
    phases: Vec<PhaseRow>,
    /// One for each thread or MPI rank, the busiest first.
    tracks: Vec<TrackRow<'t>>,
    /// The size of the heap, and the chosen metric if it is not a time.
    curves: Vec<CurveRow<'t>>,
}

#[derive(Serialize, JsonSchema)]
struct PhaseRow {
    /// The outermost function that tells it from its neighbours, or `[start-up]`.
    name: String,
    from_seconds: f64,
    to_seconds: f64,
    /// How many cores it kept busy, on average.
    cores: f64,
    /// The share of it in which no thread ran or was ready to.
    waiting_percent: f64,
    /// What it waited for most.
    wait_kind: Option<WaitKind>,
    /// The function that has most of its time, with the libraries that it calls.
    hottest_function: Option<String>,
}

#[derive(Serialize, JsonSchema)]
struct TrackRow<'t> {
    name: &'t str,
    /// For each bin, the share of its time on a core.
    running: &'t [f64],
    /// And the share blocked, or ready with no core.
    off_cpu: &'t [f64],
}

#[derive(Serialize, JsonSchema)]
struct CurveRow<'t> {
    metric: MetricKeys,
    values: &'t [f64],
}

pub struct TimelineReport<'t> {
    pub times: &'t Times<'t>,
    pub timeline: Timeline,
    pub tracks: Vec<Track>,
    pub curves: Vec<Curve<'t>>,
}

impl TimelineReport<'_> {
    /// How many bins a strip has, so that it fits beside its name.
    pub fn bins_for(style: &TableStyle) -> usize {
        style.width.map_or(60, |width| usize::from(width).saturating_sub(30).clamp(10, 120))
    }

    pub fn document(&self, limit: usize) -> TimelineDocument<'_> {
        let full_name = |id: FunctionId| self.times.profile.functions[id].name.full();
        let phase = |phase: &Phase| PhaseRow {
            name: name_of(phase, full_name),
            from_seconds: phase.period.start,
            to_seconds: phase.period.end,
            cores: phase.cores,
            waiting_percent: 100.0 * waiting_share(phase),
            wait_kind: phase.waits.shares().first().filter(|&&(_, share)| share > 0.0).map(|&(kind, _)| kind),
            hottest_function: phase.hottest.map(full_name),
        };
        let tracks = self.tracks.iter().take(limit);
        let tracks =
            tracks.map(|it| TrackRow { name: &it.participant.label, running: &it.running, off_cpu: &it.off_cpu });
        let curves = self.curves.iter().map(|it| CurveRow { metric: MetricKeys::new(it.metric), values: &it.values });
        TimelineDocument {
            total: TotalKeys::new(&self.times.total),
            from_seconds: self.timeline.period.start,
            to_seconds: self.timeline.period.end,
            start_up_seconds: self.timeline.start_up_seconds,
            phases: self.timeline.phases.iter().map(phase).collect(),
            tracks: tracks.collect(),
            curves: curves.collect(),
        }
    }

    pub fn write_csv(&self, out: &mut impl Write) -> io::Result<()> {
        csv::write(out, CSV_COLUMNS, self.document(0).phases)
    }

    pub fn write_tables(&self, out: &mut impl Write, style: &TableStyle, limit: usize) -> io::Result<()> {
        style.write_text(out, &self.headline())?;
        writeln!(out)?;
        self.table_of_phases(style).write(out, style)?;
        writeln!(out)?;
        self.table_of_strips(limit).write(out, style)?;
        let mut closing = vec!["█ is running, a lower block is running for part of the time, and · is waiting.".into()];
        if self.tracks.iter().take(limit).any(|it| (0..it.running.len()).any(|bin| mark(it, bin) == NO_CORE)) {
            closing.push(format!("{NO_CORE} is ready to run, with no core."));
        }
        if self.tracks.len() > limit {
            closing.push(format!("{} left out: --limit 0 shows all.", counted(self.tracks.len() - limit, "strip")));
        }
        closing.push("--from and --to narrow any view to a phase.".into());
        style.write_closing(out, &closing)
    }

    /// With more decimals for a brief run.
    fn moment(&self, seconds: f64) -> String {
        let period = &self.timeline.period;
        format!("{seconds:.*}", if period.end - period.start < 0.5 { 3 } else { 2 })
    }

    fn headline(&self) -> String {
        let Timeline { period, start_up_seconds, phases } = &self.timeline;
        let mut text =
            format!("{} in {} seconds", counted(phases.len(), "phase"), self.moment(period.end - period.start));
        if self.times.total.runs > 1 {
            text += &format!(", with {} runs laid over each other", self.times.total.runs);
        }
        if let Some(seconds) = start_up_seconds {
            text +=
                &format!(". Start-up takes at most {:.0} ms, until main is first seen", (1000.0 * seconds).max(1.0));
        }
        text + "."
    }

    fn table_of_phases(&self, style: &TableStyle) -> Table {
        let phases = &self.timeline.phases;
        let labels =
            Labels::new(self.times, style.spelling, phases.iter().flat_map(|it| [it.function, it.hottest]).flatten());
        let others =
            [("Cores", Column::Spare), ("Phase", Column::Name), ("Doing", Column::Word), ("Mostly in", Column::Extra)];
        let mut table = Table::of_numbers(&["From", "To"], &others);
        for phase in phases {
            let cells = [
                self.moment(phase.period.start),
                self.moment(phase.period.end),
                format!("{:.1}", phase.cores),
                name_of(phase, |id| labels[id].clone()),
                doing(phase),
                phase.hottest.map(|id| labels[id].clone()).unwrap_or_default(),
            ];
            table.add(cells, Tone::Plain);
        }
        table
    }

    fn table_of_strips(&self, limit: usize) -> Table {
        let [start, end] = [self.timeline.period.start, self.timeline.period.end].map(|it| self.moment(it) + " s");
        let width = self.tracks.first().map_or(0, |track| track.running.len()).saturating_sub(start.len());
        let mut table = Table::new(&[(&format!("{start}{end:>width$}"), Column::Word), ("", Column::Name)]);
        for track in self.tracks.iter().take(limit) {
            let strip = (0..track.running.len()).map(|bin| mark(track, bin));
            table.add([strip.collect(), track.participant.label.clone()], Tone::Plain);
        }
        for Curve { metric, values, is_level } in &self.curves {
            let most = values.iter().copied().fold(0.0, f64::max);
            let is_a_size = metric.unit == MetricUnit::Bytes;
            let top = if is_a_size { figures::bytes(most) } else { figures::count(most.round() as u64) };
            let strip = values.iter().map(|value| block(value / most).unwrap_or('\u{a0}'));
            let label = if *is_level {
                format!("in use, up to {top}")
            } else {
                format!("{}, up to {top} a column", metric.name)
            };
            table.add([strip.collect(), label], Tone::Plain);
        }
        table
    }
}

fn name_of(phase: &Phase, spell: impl Fn(FunctionId) -> String) -> String {
    if phase.is_start_up { START_UP.into() } else { phase.function.map_or(NO_SAMPLES.into(), spell) }
}

fn waiting_share(phase: &Phase) -> f64 {
    phase.waits.shares().iter().fold(0.0, |sum, (_, share)| sum + share)
}

/// `computing`, or `sleeping 70%, computing 30%`.
fn doing(phase: &Phase) -> String {
    let in_words = |kind| match kind {
        WaitKind::Sleep => "sleeping",
        WaitKind::Lock => "waiting for a lock or a thread",
        WaitKind::Reading => "waiting to read",
        WaitKind::Writing => "waiting to write",
        WaitKind::Polling => "waiting for a file or a socket",
        WaitKind::Child => "waiting for a child process",
        WaitKind::Barrier => "waiting at a barrier",
        WaitKind::Critical => "waiting for a critical section",
        WaitKind::Mpi => "waiting in MPI",
        WaitKind::Other => "waiting",
    };
    let mut parts: Vec<_> = phase.waits.shares().into_iter().map(|(kind, share)| (in_words(kind), share)).collect();
    parts.extend(phase.hottest.map(|_| ("computing", 1.0 - waiting_share(phase))));
    parts.sort_by(|a, b| b.1.total_cmp(&a.1));
    match parts[..] {
        [(words, share), ..] if share >= 0.8 => words.into(),
        _ => parts.iter().take(2).map(|(words, share)| format!("{words} {}", percent(*share))).join(", "),
    }
}

fn mark(track: &Track, bin: usize) -> char {
    let (running, off_cpu) = (track.running[bin], track.off_cpu[bin]);
    match block(running) {
        Some(block) => block,
        None if track.ready[bin] > off_cpu / 2.0 => NO_CORE,
        None if running + off_cpu > 0.0 => '·',
        None => '\u{a0}',
    }
}

/// `None` for next to nothing.
fn block(share: f64) -> Option<char> {
    let eighths = (8.0 * share).round() as usize;
    BLOCKS.get(eighths.min(8).checked_sub(1)?).copied()
}
