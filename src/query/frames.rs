//! Times that need no callers, and so are always measured.

use index_vec::{IndexVec, index_vec};

use crate::model::profile::FrameId;
use crate::model::view::View;
use crate::support::Samples;

pub struct FrameTimes {
    pub own: IndexVec<FrameId, Samples>,
    /// With the code inlined into it.
    pub within: IndexVec<FrameId, Samples>,
}

impl FrameTimes {
    pub fn of(view: &View) -> Self {
        let profile = view.profile;
        let mut own = index_vec![0.0; profile.frames.len()];
        for sample in view.samples.iter() {
            own[profile.location_of(sample).frame] += sample.weight;
        }
        let mut within = own.clone();
        for (id, frame) in profile.frames.iter_enumerated().rev() {
            if let Some(parent) = frame.parent {
                within[parent] += within[id];
            }
        }
        Self { own, within }
    }
}
