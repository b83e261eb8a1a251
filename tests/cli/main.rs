//! Runs the `gmonr` command as a user would.

mod attribution;
mod damage;
mod debug_files;
mod diff;
mod differential;
mod errors;
mod export;
mod files;
mod generated;
mod inline_chains;
mod names;
mod notes;
mod options;
mod page;
mod placement;
mod properties;
mod record;
mod regions;
mod run;
mod saved;
mod snapshots;
mod sources;
mod support;
mod tables;
mod targets;
mod writers;
