//! Reads the `gmon.out` files that programs built with `-pg` write, and says where the time went.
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

use std::path::{Path, PathBuf};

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
pub use support::error::Error;

use load::{Analysis, Input, Request};
use query::{Ranking, Times};
use report::top::Top;
use symbols::symbolize::Detail;

/// A program's time and calls by source function, as `gmonr top` lists them.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Profile {
    /// The time of all samples.
    pub total_seconds: f64,
    /// Hottest first. Inlined functions are among them.
    pub functions: Vec<Function>,
    /// What a reader should know, such as that the executable is from another build.
    pub notes: Vec<Note>,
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
        Self::read(&paths.map(Path::to_owned).collect::<Vec<_>>())
    }

    /// Reads a folder that `gmonr run -o` saved, or an executable with the `gmon.out` of the working folder.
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
        Self::read(&[path.as_ref().into()])
    }

    fn read(paths: &[PathBuf]) -> Result<Self, Error> {
        let analysis = Analysis::open(Input::new(paths)?, Request::new(Detail::FUNCTIONS), &|_| ())?;
        let (times, notes) =
            (Times::of(analysis.view()), query::notes::with_causes(&analysis, &query::causes::of(&analysis)));
        let functions = Top::new(&times, &Ranking::default()).document(usize::MAX).rows;
        Ok(Self { total_seconds: times.total.seconds(times.total.samples).unwrap_or(f64::NAN), functions, notes })
    }
}
