//! Takes the place of `gmonr run` on systems that can record only firmware.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use clap::{ArgMatches, Args, value_parser};

use super::options::{TableOptions, parse_duration};
use super::remote::{Remote, parse_server};
use super::run_report::report_stream;
use super::terminal::Terminal;
use crate::support::error::{Error, Result};

#[derive(Args)]
pub struct Arguments {
    /// Sample firmware through the GDB server of a debug probe or an emulator. To record a program needs Linux
    #[arg(long, value_name = "HOST:PORT", value_parser = parse_server)]
    remote: Option<String>,
    /// Stop after this long, as in 10, 1.5s or 200ms [default: at Ctrl-C]
    #[arg(long, value_name = "SECONDS", value_parser = parse_duration)]
    duration: Option<Duration>,
    /// Take about this many samples a second
    #[arg(short = 'F', long, value_name = "HZ", value_parser = value_parser!(u32).range(10..=100_000))]
    frequency: Option<u32>,
    /// Save the recording, with the firmware, in this new or empty folder [default: the cache]
    #[arg(short, long, value_name = "DIR")]
    output: Option<PathBuf>,
    /// Read symbols and DWARF from this separate debug file
    #[arg(long, value_name = "FILE", hide_short_help = true)]
    debug_file: Option<PathBuf>,
    /// Browse the profile in the terminal while it is recorded
    #[arg(long)]
    live: bool,
    #[command(flatten)]
    table: TableOptions,
    /// The ELF file that runs on the target
    #[arg(trailing_var_arg = true, allow_hyphen_values = true, value_name = "FIRMWARE")]
    command: Vec<OsString>,
}

impl Arguments {
    pub fn run(self, matches: &ArgMatches, terminal: &mut Terminal) -> Result<()> {
        let Self { remote, duration, frequency, output, debug_file, live, table, command } = self;
        let server = remote.ok_or_else(cannot_record)?;
        Remote { server, command, output, debug_file, duration, frequency, live, table }
            .run(report_stream(matches), terminal)
    }
}

pub(super) fn cannot_record() -> Error {
    Error::usage(
        "gmonr records programs only on Linux",
        "build the program with -pg, run it yourself, and then pass its gmon.out: gmonr top PROGRAM gmon.out",
    )
}
