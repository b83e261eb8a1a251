//! Lets another thread have copies of the samples while they are being recorded.

use std::sync::mpsc::{self, Sender};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use crate::model::capture::Capture;

#[derive(Clone, Default)]
pub struct Tap {
    /// Where to send the next copy, if one is wanted.
    request: Arc<Mutex<Option<Sender<Capture>>>>,
}

impl Tap {
    /// The recorder calls this at every poll. The copy is made only if one is wanted.
    pub fn offer(&self, so_far: impl FnOnce() -> Capture) {
        let request = self.request.lock().expect("nothing panics while it is locked").take();
        if let Some(reply) = request {
            _ = reply.send(so_far());
        }
    }

    /// `None` if the recorder offers nothing in that time.
    pub fn ask(&self, patience: Duration) -> Option<Capture> {
        let (reply, copy) = mpsc::channel();
        *self.request.lock().expect("nothing panics while it is locked") = Some(reply);
        let first = copy.recv_timeout(patience).ok();
        // If the recorder has taken the request by now, its copy is on the way.
        self.request.lock().expect("nothing panics while it is locked").take();
        first.or_else(|| copy.recv().ok())
    }
}
