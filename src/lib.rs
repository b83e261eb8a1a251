//! Reads a `gmon.out`, a saved run, a `perf.data` or folded stacks, and says where the time or the memory went.
//!
//! ```
//! let profile = gmonr::Profile::open("fixtures/work_tree_inline_g/exe", &["fixtures/work_tree_inline_g/gmon.out"])?;
//! let hottest = &profile.functions[0];
//! assert_eq!(hottest.name, "leaf_accumulate");
//! assert!(hottest.inlined && hottest.percent > 95.0);
//! # Ok::<(), gmonr::Error>(())
//! ```
//!
//! The library is this small on purpose. For everything else, run the `gmonr` command with `--format json`.

#![warn(missing_docs)]
#![deny(unsafe_code)]
// Some of the shared code is there only for recording.
#![cfg_attr(not(target_os = "linux"), allow(dead_code, unused_imports))]

mod arch;
mod cli;
mod formats;
mod gprof;
mod load;
mod model;
mod query;
mod record;
mod replay;
mod report;
mod support;
mod symbols;

use std::collections::BTreeMap;
use std::path::Path;

#[doc(hidden)]
pub use cli::main;
#[cfg(fuzzing)]
#[doc(hidden)]
pub use formats::gdb::parse_replies;
pub use model::note::Note;
#[cfg(fuzzing)]
#[doc(hidden)]
pub use record::collect_after_writes;
pub use report::top::TopRow as Function;
pub use support::error::{Error, ErrorKind};

use load::{Analysis, Input, Request, Selection};
use model::metric::MetricUnit;
use query::{Ranking, Times};
use report::top::Top;
use rustc_hash::FxHashMap;
use symbols::symbolize::Detail;

/// A program's time and calls by source function, as `gmonr top` lists them.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Profile {
    /// The time of all samples. It is NaN if the metric is no time.
    pub total_seconds: f64,
    /// Hottest first. Inlined functions are among them.
    pub functions: Vec<Function>,
    /// What a reader should know, such as that the executable is from another build.
    pub notes: Vec<Note>,
    /// What every value here measures.
    pub metric: Metric,
    /// All that the input holds. [`Options::metric`] chooses among them.
    pub metrics: Vec<Metric>,
    /// The sum of all samples, in the metric's unit.
    pub total_value: f64,
    /// Empty unless [`Options::stacks`] asks for them.
    pub stacks: Vec<Stack>,
}

/// Something that was measured.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Metric {
    /// As `--metric` takes it, such as `cpu`, `peak` or `cycles`.
    pub name: String,
    /// Of its values.
    pub unit: Unit,
}

/// What a metric's values are in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Unit {
    Seconds,
    Bytes,
    Count,
}

/// One chain of calls, with all that was measured at its end.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Stack {
    /// Indices into [`Profile::functions`], from the outermost caller inwards. Only the innermost 1,000 calls are kept.
    /// The callers in a `gmon.out` are estimated from its call counts.
    pub functions: Vec<usize>,
    /// In the metric's unit.
    pub value: f64,
}

/// Chooses what is read.
///
/// ```
/// let profile = gmonr::Options::new().metric("cpu").stacks(true).open(&["fixtures/stored/run-v1"])?;
/// assert_eq!(profile.metric.unit, gmonr::Unit::Seconds);
/// let in_stacks: f64 = profile.stacks.iter().map(|stack| stack.value).sum();
/// assert!((in_stacks - profile.total_value).abs() < 1e-9);
/// # Ok::<(), gmonr::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Options {
    metric: Option<String>,
    wants_stacks: bool,
}

impl Profile {
    /// Reads an executable and sums its profiles, each of which may be a folder of them.
    /// With no profiles it does what [`Profile::open_path`] does.
    ///
    /// # Errors
    ///
    /// If a file is missing, damaged or not what it should be.
    pub fn open(executable: impl AsRef<Path>, profiles: &[impl AsRef<Path>]) -> Result<Self, Error> {
        let paths = std::iter::once(executable.as_ref()).chain(profiles.iter().map(AsRef::as_ref));
        Options::new().open(&paths.collect::<Vec<_>>())
    }

    /// Reads a folder that `gmonr run -o` saved, another profiler's file, or an executable with `./gmon.out`.
    ///
    /// ```
    /// let profile = gmonr::Profile::open_path("fixtures/stored/run-v1")?;
    /// assert_eq!(profile.functions[0].calls, Some(44));
    /// # Ok::<(), gmonr::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If a file is missing, damaged or not what it should be.
    pub fn open_path(path: impl AsRef<Path>) -> Result<Self, Error> {
        Options::new().open(&[path])
    }
}

impl Options {
    /// The input's first metric, without stacks.
    pub fn new() -> Self {
        Self::default()
    }

    /// Chooses a metric by its name.
    pub fn metric(self, name: impl Into<String>) -> Self {
        Self { metric: Some(name.into()), ..self }
    }

    /// Whether to fill in [`Profile::stacks`].
    pub fn stacks(self, wants_stacks: bool) -> Self {
        Self { wants_stacks, ..self }
    }

    /// Reads the paths that `gmonr top` would be given.
    ///
    /// # Errors
    ///
    /// If a file is missing, damaged or not what it should be, or lacks the metric.
    pub fn open(&self, paths: &[impl AsRef<Path>]) -> Result<Profile, Error> {
        let paths: Vec<_> = paths.iter().map(|path| path.as_ref().to_owned()).collect();
        let selection = Selection { metric: self.metric.as_deref(), ..Selection::default() };
        let analysis =
            Analysis::open(Input::new(&paths)?, Request { selection, ..Request::new(Detail::FUNCTIONS) }, &|_| ())?;
        let times = Times::of(analysis.view());
        Ok(Profile {
            total_seconds: times.total.seconds(times.total.samples).unwrap_or(f64::NAN),
            functions: Top::new(&times, &Ranking::default()).document(usize::MAX).rows,
            notes: query::notes::on_analysis(&analysis),
            metric: describe(times.total.metric),
            metrics: analysis.profile.metrics.iter().map(describe).collect(),
            total_value: times.total.value(times.total.samples),
            stacks: if self.wants_stacks { stacks_of(&times) } else { Vec::new() },
        })
    }
}

fn describe(metric: &model::metric::Metric) -> Metric {
    let unit = match metric.unit {
        MetricUnit::Seconds => Unit::Seconds,
        MetricUnit::Bytes => Unit::Bytes,
        MetricUnit::Count => Unit::Count,
    };
    Metric { name: metric.name.clone(), unit }
}

/// The code that only starts the program has no row, and so is left out of them.
fn stacks_of(times: &Times) -> Vec<Stack> {
    let row_of: FxHashMap<_, _> = Ranking::default().rows(times).iter().map(|row| row.function).zip(0..).collect();
    let mut values: BTreeMap<Vec<usize>, f64> = BTreeMap::new();
    for stack in query::stacks(&times.view) {
        let frames = times.profile.frames_at(stack.locations);
        let mut functions: Vec<_> = frames.filter_map(|frame| row_of.get(&frame.function).copied()).collect();
        functions.reverse();
        *values.entry(functions).or_default() += times.total.value(stack.samples);
    }
    values.into_iter().map(|(functions, value)| Stack { functions, value }).collect()
}
