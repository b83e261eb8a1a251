//! Takes the place of `gmonr diff --run` on systems that cannot record.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::Args;

use crate::load::{Analysis, Input};
use crate::query::diff::Need;
use crate::support::error::Result;

#[derive(Args)]
pub struct PairOptions {
    /// Running the builds needs Linux. Here, run them yourself and pass their profiles
    #[arg(long)]
    pub run: bool,
}

impl PairOptions {
    pub fn record(
        &self,
        _programs: &[PathBuf],
        _arguments: &[OsString],
        _debug_files: [Option<&PathBuf>; 2],
        _open: impl Fn([Input; 2]) -> Result<[Analysis; 2]>,
        _need: Option<impl Fn(&mut [Analysis; 2]) -> Result<Need>>,
    ) -> Result<([Analysis; 2], Result<()>)> {
        Err(super::run::cannot_record())
    }
}
