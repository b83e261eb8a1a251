//! Gives a capture's addresses their functions, lines and inline chains. The profiler reads symbols and DWARF only here.

mod bodies;
mod call_sites;
mod catalogue;
mod exits;
mod frames;
mod inline_trees;
mod locations;
mod naming;
mod ownership;
mod parallel;
mod placement;
mod regions;
mod routes;
mod tail_calls;

use index_vec::IndexVec;

pub use bodies::LinkedBodyId;
pub use frames::{Coverage, Detail};
pub use locations::Locations;
pub use placement::Placement;
pub use tail_calls::place_with_tail_calls;

use crate::model::capture::{CUT_STACK, Capture};
use crate::model::profile::{Call, LocationId, Module, Profile, Sample, StackId};

/// `placements` has one entry for each of the capture's modules.
pub fn symbolize(capture: &Capture, placements: &[Placement], detail: Detail) -> (Profile, Locations) {
    let mut profile = Profile {
        rate: capture.rate,
        metrics: capture.metrics.clone(),
        levels: capture.levels.clone(),
        checkpoints: capture.checkpoints.clone(),
        profiles: capture.profiles,
        threads: capture.threads.clone(),
        ..Profile::default()
    };
    let detail = Detail { lines: detail.lines || locations::need_lines(capture), ..detail };
    let mut locations = Locations::new(capture);
    for placement in placements {
        let module = module_of(capture, placement);
        // A system library's debug file is large, and without counts nothing depends on the code that did not run.
        let coverage =
            if module.is_foreign && detail.coverage > Coverage::Used { Coverage::Used } else { detail.coverage };
        profile.modules.push(module);
        let frames = locations.add_module(&mut profile, capture, placement, Detail { coverage, ..detail });
        naming::name_as_imported(&mut profile, capture, placements, placement, &frames);
    }
    add_samples(&mut profile, capture, &locations);
    profile.observations = locations::locate(capture, &locations);
    if detail.lines {
        add_executions(&mut profile, capture);
    }
    parallel::explain(&mut profile);
    ownership::charge_to_callers(&mut profile);
    add_calls(&mut profile, capture, &locations);
    (profile, locations)
}

fn module_of(capture: &Capture, placement: &Placement) -> Module {
    let Placement { module, binary, debug, .. } = *placement;
    Module {
        path: capture.modules[module].path.clone(),
        debug_file: binary.debug_file_path().map(Into::into),
        has_debug_info: debug.is_present(),
        has_only_names: false,
        can_start_threads: binary.can_start_threads(),
        counts_calls: binary.counts_calls(),
        role: ownership::role_of(capture, placement),
        is_foreign: module != 0 && !binary.counts_calls(),
        is_firmware: binary.microcontroller.is_some(),
        is_recordable: binary.is_recordable(),
    }
}

fn add_calls(profile: &mut Profile, capture: &Capture, locations: &Locations) {
    for ((call, &from), &to) in capture.calls.iter().zip(&locations.call_sites).zip(&locations.callees) {
        if call.count == 0 && capture.threads[call.thread].has_stacks {
            profile.partly_counted.extend(to);
        } else if let (Some(from), Some(to)) = (from, to) {
            profile.calls.push(Call { thread: call.thread, from, to, count: call.count });
        }
    }
    for &(call, frame) in &locations.possible_callers {
        profile.possible_calls.extend(locations.callees[call].map(|callee| (frame, callee)));
    }
}

fn add_executions(profile: &mut Profile, capture: &Capture) {
    let counted = profile.samples.iter().filter(|sample| profile.metrics[sample.metric].has_exact_self);
    profile.executions = counted.map(|it| (it.thread, profile.stacks[it.stack].top, it.weight as u64)).collect();
    profile.jumps.clone_from(&capture.jumps);
}

/// A bin that covers several locations becomes a sample for each, and they stay together in the list.
fn add_samples(profile: &mut Profile, capture: &Capture, locations: &Locations) {
    let callers = |profile: &Profile, stacks: &IndexVec<StackId, Option<StackId>>, stack: StackId, top: LocationId| {
        let caller = capture.stacks[stack].caller.and_then(|caller| stacks[caller]);
        caller.filter(|&caller| !is_a_gap_above_main(profile, caller, top))
    };
    let mut stacks = IndexVec::with_capacity(capture.stacks.len());
    for (id, _) in capture.stacks.iter() {
        let top = locations.of_stack(id).first().map(|&(location, _)| location);
        stacks.push(top.map(|top| profile.stacks.push(callers(profile, &stacks, id, top), top)));
    }
    for sample in &capture.samples {
        for &(location, share) in locations.of_stack(sample.stack) {
            let caller = callers(profile, &stacks, sample.stack, location);
            profile.samples.push(Sample { stack: profile.stacks.push(caller, location), ..sample.part(share) });
        }
    }
}

/// musl's start-up code has no unwind tables. Nothing of the program's is missing there.
fn is_a_gap_above_main(profile: &Profile, callers: StackId, top: LocationId) -> bool {
    let is_cut = |location| profile.modules[profile.module_at(location)].path.as_os_str() == CUT_STACK;
    let is_main = |location| *profile.functions[profile.owner_at(location)].symbol == *b"main";
    is_main(top) && profile.stacks.entries(callers).take(3).any(is_cut) && !profile.stacks.entries(callers).any(is_main)
}
