//! Each source function's time and calls, line by line.

use std::collections::BTreeMap;

use super::{FrameId, Lines, SourceId, SourceProfile};
use crate::debuginfo::SourceLine;
use crate::support::Samples;

#[derive(Clone, Copy, Default)]
pub struct LineCost {
    pub own: Samples,
    /// In code inlined at this line.
    pub inlined: Samples,
    /// Counted calls made from this line.
    pub calls: u64,
}

impl LineCost {
    pub fn total(&self) -> Samples {
        self.own + self.inlined
    }
}

#[derive(Default)]
pub struct Listing<'a> {
    pub lines: BTreeMap<SourceLine<'a>, LineCost>,
    /// Its own samples with those of the library code inlined into it, since both are the same programmer's to mend.
    pub weight: Samples,
}

impl<'a> SourceProfile<'a> {
    pub fn listings(&self, lines: &Lines<'a>) -> BTreeMap<SourceId, Listing<'a>> {
        let mut listings: BTreeMap<SourceId, Listing> = BTreeMap::new();
        for hit in &lines.hits {
            listings.entry(self.frames[self.outside_system(hit.frame, None).0].function).or_default().weight +=
                hit.samples;
        }
        let mut add = |frame: FrameId, location: Option<SourceLine<'a>>, change: &dyn Fn(&mut LineCost)| {
            let listing = listings.entry(self.frames[frame].function).or_default();
            location.into_iter().for_each(|location| change(listing.lines.entry(location).or_default()));
        };
        for hit in &lines.hits {
            add(hit.frame, hit.location, &|line| line.own += hit.samples);
        }
        for (frame, parent) in
            self.frames.iter().filter(|frame| frame.total > 0.0).filter_map(|frame| Some((frame, frame.parent?)))
        {
            // A function inlined into itself has its time on its own lines already.
            if self.frames[parent].function != frame.function {
                add(parent, frame.call_site, &|line| line.inlined += frame.total);
            }
        }
        for call in &self.calls {
            let (frame, location) = self.outside_system(call.from, lines.of_call(call));
            add(frame, location, &|line| line.calls = line.calls.saturating_add(call.count));
        }
        listings
    }
}
