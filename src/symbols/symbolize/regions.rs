//! Ties each OpenMP region to the code that starts it. The compiler makes a region a body of its own, which the OpenMP
//! library calls, so no counted call leads there.

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::bodies::LinkedBodyId;
use super::frames::Frames;
use super::placement::Placement;
use crate::arch::Target;
use crate::model::names::is_region;
use crate::model::profile::{BodyId, FrameId, FunctionId, Location, Profile};
use crate::support::Address;
use crate::support::ranges::{Span, span_at};

/// Regions that start each other in a circle have no holder.
const MAX_NESTING: usize = 64;

#[derive(Default)]
pub(super) struct Regions {
    /// The instructions that hand a region to the library.
    starts: Vec<(Address, LinkedBodyId)>,
    /// Where those cannot be found, any copy of the region's holder may have started it.
    unreferenced: Vec<LinkedBodyId>,
}

impl Regions {
    pub fn find(placement: &Placement) -> Self {
        let bodies = placement.bodies.iter_enumerated();
        let regions = bodies.filter(|(_, body)| body.is_static && is_region(body.name.bytes()));
        let (addresses, bodies): (Vec<_>, Vec<_>) = regions.map(|(id, body)| (body.address, id)).unzip();
        let (mut starts, mut is_referenced) = (Vec::new(), vec![false; bodies.len()]);
        for (at, target) in placement.binary.references_to(&addresses) {
            let region = addresses.partition_point(|&address| address < target);
            starts.push((at, bodies[region]));
            is_referenced[region] = true;
        }
        let unreferenced = bodies.into_iter().zip(is_referenced).filter(|(_, is_referenced)| !is_referenced);
        Self { starts, unreferenced: unreferenced.map(|(body, _)| body).collect() }
    }

    pub fn are_all_referenced(&self) -> bool {
        self.unreferenced.is_empty()
    }

    pub fn starting_code(&self) -> impl Iterator<Item = Span> {
        self.starts.iter().map(|&(at, _)| span_at(at, 1))
    }

    /// The unreferenced regions under the function that their symbol or DWARF names.
    pub fn by_holder(&self, profile: &Profile, frames: &Frames) -> FxHashMap<FunctionId, Vec<BodyId>> {
        let mut regions: FxHashMap<_, Vec<_>> = FxHashMap::default();
        for body in self.unreferenced.iter().filter_map(|&body| frames.body(body)) {
            regions.entry(profile.owner(body)).or_default().push(body);
        }
        regions
    }

    pub fn add_to(&self, profile: &mut Profile, placement: &Placement, frames: &Frames) {
        let mut starts = Vec::new();
        for &(address, region) in &self.starts {
            let frame = placement.owners.get(address).and_then(|body| frames.split(body, span_at(address, 1)).next());
            if let (Some((_, frame)), Some(region)) = (frame, frames.body(region)) {
                starts.push((Location { frame, address, bytes: 1, line: None }, region));
            }
        }
        name_after_their_holders(profile, placement, frames, &starts);
        let by_holder = self.by_holder(profile, frames);
        for (id, frame) in profile.frames.iter_enumerated() {
            let host = &profile.bodies[frame.body];
            for &region in by_holder.get(&frame.function).into_iter().flatten() {
                if !is_region(&host.symbol) || profile.owner(frame.body) != frame.function {
                    starts.push((Location { frame: id, address: host.address, bytes: 1, line: None }, region));
                }
            }
        }
        for (start, region) in starts {
            profile.regions.push((profile.locations.push(start), region));
        }
    }
}

/// Before version 17, clang's symbols for a region do not say whose it is. Its code is in a `_debug__` twin, which is
/// inlined or called.
fn name_after_their_holders(
    profile: &mut Profile,
    placement: &Placement,
    frames: &Frames,
    starts: &[(Location, BodyId)],
) {
    let is_nameless =
        |profile: &Profile, function: FunctionId| profile.functions[function].symbol.starts_with(b".omp_");
    let by_region = starts.iter().map(|(start, region)| (*region, start.frame)).into_group_map();
    let mut holder_of: FxHashMap<BodyId, FrameId> = FxHashMap::default();
    for (region, holders) in by_region.into_iter().sorted_by_key(|&(region, _)| region) {
        let holder = holders.iter().map(|&frame| profile.frames[frame].function).all_equal_value();
        if holder.is_err() || !is_nameless(profile, profile.owner(region)) {
            continue;
        }
        let address = profile.bodies[region].address;
        let size = placement.binary.function_before(address).map_or(0, |symbol| symbol.size);
        let called =
            placement.binary.branches(span_at(address, size.into())).filter_map(|branch| match branch.target {
                Target::Direct(target) => frames.body(placement.body_starting_at(target)?),
                _ => None,
            });
        holder_of.extend(called.chain([region]).map(|body| (body, holders[0])));
    }
    for id in profile.frames.indices().filter(|_| !holder_of.is_empty()) {
        // A region or a task may be started from within another.
        let outwards = std::iter::successors(Some(id), |&frame| holder_of.get(&profile.frames[frame].body).copied());
        let mut functions = outwards.take(MAX_NESTING).map(|frame| profile.frames[frame].function);
        if let Some(holder) = functions.find(|&function| !is_nameless(profile, function)) {
            profile.frames[id].function = holder;
        }
    }
}
