//! The options that choose what is recorded, which `gmonr run` and `gmonr diff --run` share.

use clap::Args;

use crate::record::{Runtime, Settings};
use crate::support::error::Result;

#[derive(Args)]
#[command(next_help_heading = "What is recorded")]
pub struct RecordingOptions {
    /// Whose runtime takes the samples and counts the calls
    #[arg(long, value_enum, default_value = "gmonr")]
    runtime: Runtime,
}

impl RecordingOptions {
    /// Options that cannot go together are refused here, before anything runs.
    pub fn resolve(&self) -> Result<Settings> {
        Ok(Settings { runtime: self.runtime })
    }
}
