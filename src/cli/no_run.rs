//! Takes the place of `gmonr run` on systems that cannot record.

use std::ffi::OsString;

use clap::{ArgMatches, Args};

use super::terminal::Terminal;
use crate::support::error::{Error, Result};

#[derive(Args)]
pub struct Arguments {
    /// Recording needs Linux. Here, build the program with -pg and run it yourself
    #[arg(trailing_var_arg = true, allow_hyphen_values = true, value_name = "PROGRAM")]
    _command: Vec<OsString>,
}

impl Arguments {
    pub fn run(self, _: &ArgMatches, _: &mut Terminal) -> Result<()> {
        Err(cannot_record())
    }
}

pub(super) fn cannot_record() -> Error {
    Error::usage(
        "gmonr records programs only on Linux",
        "build the program with -pg, run it yourself, and then pass its gmon.out: gmonr top PROGRAM gmon.out",
    )
}
