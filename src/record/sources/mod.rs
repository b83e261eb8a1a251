//! The sources of a recording's samples and counts. Each is a file or a folder that implements [`Source`], except
//! for `remote`, which has no processes to follow.

mod calls;
#[cfg(can_count)]
#[allow(unsafe_code)]
mod counts;
mod cpu;
mod events;
mod heap;
mod observations;
pub mod remote;
mod waits;

use super::collector::source::{Context, Source};
use super::settings::Settings;

/// Those that the settings ask for. Each adds its metrics to the builder, and they are called in this order.
pub(super) fn all(settings: &Settings, context: &mut Context) -> Vec<Box<dyn Source>> {
    #[cfg(can_count)]
    if settings.counts_instructions {
        return vec![counts::start(context)];
    }
    let sources = [cpu::start, waits::start, observations::start, events::start, calls::start, heap::start];
    sources.into_iter().filter_map(|start| start(settings, context)).collect()
}
