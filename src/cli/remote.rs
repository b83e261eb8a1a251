//! `gmonr run --remote`.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use super::live::{LiveView, require_a_live_terminal};
use super::options::TableOptions;
use super::run_report::Reporter;
use super::terminal::{Stream, Terminal, tell};
use crate::record::saving::Destination;
use crate::record::sources::remote::{RemotePlan, RemoteSession};
use crate::support::error::{Error, Result};
use crate::support::system::StopRequests;

/// The options of `gmonr run` that apply to it.
pub struct Remote {
    pub server: String,
    pub command: Vec<OsString>,
    pub output: Option<PathBuf>,
    pub debug_file: Option<PathBuf>,
    pub duration: Option<Duration>,
    pub frequency: Option<u32>,
    pub live: bool,
    pub table: TableOptions,
}

pub fn parse_server(text: &str) -> std::result::Result<String, &'static str> {
    match text.rsplit_once(':') {
        Some((host, port)) if port.parse::<u16>().is_ok() => {
            Ok(format!("{}:{port}", if host.is_empty() { "localhost" } else { host }))
        }
        _ => Err("write it as HOST:PORT, as in localhost:3333"),
    }
}

impl Remote {
    pub fn run(self, stream: Stream, terminal: &mut Terminal) -> Result<()> {
        let [firmware] = &self.command[..] else {
            return Err(Error::usage("firmware takes no arguments", "name only its ELF file, after all options"));
        };
        if self.live {
            require_a_live_terminal()?;
        }
        let stop_requests = StopRequests::catch();
        let mut session = RemoteSession::start(RemotePlan {
            server: self.server.clone(),
            firmware: firmware.into(),
            debug_file: self.debug_file.clone(),
            destination: self.output.map_or(Destination::Cache, Destination::Folder),
            duration: self.duration,
            frequency: self.frequency,
        })?;
        if self.duration.is_none() && !self.live {
            tell(&format!("recording through {}. Ctrl-C stops the recording, and not the target.", self.server));
        }
        let recorded = if self.live {
            let view = LiveView::new(session.tap.clone(), &self.table, self.debug_file.as_deref());
            view.show_during(|| session.record(&stop_requests))?
        } else {
            session.record(&stop_requests)
        };
        drop(stop_requests);
        let reporter = Reporter { table: &self.table, stream, notes: Vec::new(), has_watched_waits: false };
        reporter.save_and_report(&mut session.folder, recorded, terminal)
    }
}
