//! Counts every instruction, call and jump, by running the program from a translated copy.
//!
//! The program waits for each translation, so a thread of its own serves it. That thread has the replay until the run
//! ends. Counting distorts all else, so no other source runs beside this one.

mod code;
mod process;
#[allow(dead_code, reason = "some of it is only for the runtime")]
mod protocol;
mod server;
mod tally;

use std::sync::Arc;
use std::sync::atomic::Ordering::Release;
use std::thread::JoinHandle;

use crate::model::metric::{Metric, Metrics};
use crate::record::collector::finder::OwnFiles;
use crate::record::collector::shared::SharedMemory;
use crate::record::collector::source::{Context, Source};
use crate::replay::{Builder, Replay};
use server::{Counted, Server};

struct Counts {
    memory: Arc<SharedMemory>,
    server: Option<JoinHandle<Counted>>,
}

pub fn start(context: &mut Context) -> Box<dyn Source> {
    let mut replay =
        std::mem::replace(&mut context.replay, Replay::new(OwnFiles::default().modules().0, Builder::default()));
    replay.builder.metrics = Metrics::only(Metric::instructions());
    let memory = context.blocks.memory.clone();
    let shared = memory.clone();
    Box::new(Counts { memory, server: Some(std::thread::spawn(move || Server::new(&shared, replay).run())) })
}

impl Counts {
    /// Processes that still run then go on uncounted.
    fn stop(&mut self) -> Option<Counted> {
        self.memory.head().has_ended.store(1, Release);
        server::wake(self.memory.head());
        self.server.take()?.join().ok()
    }
}

impl Source for Counts {
    fn finish(&mut self, context: &mut Context) {
        let counted = self.stop().expect("the server does not panic");
        (context.replay, context.programs, context.losses) = (counted.replay, counted.programs, counted.losses);
        context.blocks.pids = counted.pids;
    }
}

impl Drop for Counts {
    fn drop(&mut self) {
        self.stop();
    }
}
