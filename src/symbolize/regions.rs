//! Ties each OpenMP region to the function that holds it. The compiler makes a region a body of its own, which the
//! OpenMP library calls, so no counted call leads there.

use bstr::ByteSlice;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::profile::{BodyId, Function, FunctionId, Location, Name, Profile};

/// The bodies of the regions in each function.
pub(super) struct Regions(FxHashMap<FunctionId, Vec<BodyId>>);

/// GCC calls the body `NAME._omp_fn.N`.
pub(super) fn is_gcc_region(symbol: &[u8]) -> bool {
    memchr::memchr(b'.', symbol).is_some_and(|dot| symbol[dot..].contains_str("._omp_fn."))
}

/// clang calls it `.omp_outlined.`, or from version 17 `NAME.omp_outlined`.
fn is_clang_region(symbol: &[u8]) -> bool {
    let marks = [".omp_outlined", ".omp_task_entry"];
    memchr::memchr(b'.', symbol).is_some_and(|dot| marks.iter().any(|mark| symbol[dot..].contains_str(mark)))
}

/// Without optimisation, clang's region only calls a `_debug__` twin, and that call is counted.
pub(super) fn is_region(symbol: &[u8]) -> bool {
    is_gcc_region(symbol) || (is_clang_region(symbol) && !symbol.contains_str("_debug__"))
}

impl Regions {
    /// Among the bodies from `first` on.
    pub fn among(profile: &Profile, first: BodyId) -> Self {
        let mut regions: FxHashMap<_, Vec<_>> = FxHashMap::default();
        for (id, _) in profile.bodies.iter_enumerated().skip(first.index()).filter(|(_, body)| is_region(&body.symbol))
        {
            // As a rule, the catalogue has given the body to its holder already.
            let owner = profile.owner(id);
            let holders = match is_clang_region(&profile.functions[owner].symbol) {
                true => written_around(profile, &profile.functions[owner]),
                false => vec![owner],
            };
            for holder in holders {
                regions.entry(holder).or_default().push(id);
            }
        }
        Self(regions)
    }

    pub fn holders(&self) -> FxHashSet<FunctionId> {
        self.0.keys().copied().collect()
    }

    /// Any copy of the holder may have started the region.
    pub fn add_to(&self, profile: &mut Profile) {
        for (id, frame) in profile.frames.iter_enumerated() {
            let host = &profile.bodies[frame.body];
            for &region in self.0.get(&frame.function).into_iter().flatten() {
                if !is_region(&host.symbol) || profile.owner(frame.body) != frame.function {
                    let start = profile.locations.push(Location { frame: id, address: host.address, line: None });
                    profile.regions.push((start, region));
                }
            }
        }
    }
}

/// The functions that start on the nearest line above a region: several for a template. A lambda there may have ended
/// before the region, so the function around it counts too.
fn written_around(profile: &Profile, region: &Function) -> Vec<FunctionId> {
    let Some(start) = &region.line else { return Vec::new() };
    let above = profile.functions.iter_enumerated().filter_map(|(id, function)| {
        let at = function.line.as_ref().filter(|at| at.file == start.file && at.line <= start.line)?;
        let is_candidate = function.module == region.module && !function.symbol.contains_str(".omp");
        is_candidate.then_some((id, at.line, matches!(function.name, Name::Lambda { .. })))
    });
    let above: Vec<_> = above.collect();
    let nearest = above.iter().filter(|(.., is_lambda)| !is_lambda).map(|&(_, line, _)| line).max().unwrap_or(0);
    above.into_iter().filter(|&(_, line, _)| line >= nearest).map(|(id, ..)| id).collect()
}
