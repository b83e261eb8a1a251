//! Gives system code to the function that uses it: what was inlined from headers, such as the STL, and libraries.

use index_vec::IndexVec;

use crate::model::capture::CUT_STACK;
use crate::model::profile::{Frame, FrameId, LocationId, Profile, Role, SourceLine, StackId};

/// Every view of the result is folded alike. Fold before estimating.
pub fn fold_system(profile: Profile) -> Profile {
    fold_libraries(fold_inlined(profile))
}

/// MPI and OpenMP stay, since time there is no work of the caller's. So does the mark of a gap.
fn is_folded_library(profile: &Profile, location: LocationId) -> bool {
    let module = &profile.modules[profile.module_at(location)];
    let symbol = &profile.bodies[profile.frame_at(location).body].symbol;
    let is_from_the_toolchain = symbol.ends_with(b"@plt") || **symbol == *b"_start";
    is_from_the_toolchain || (module.role == Role::Library && module.path.as_os_str() != CUT_STACK)
}

/// A stack that lies in libraries alone stays as it is.
fn fold_libraries(mut profile: Profile) -> Profile {
    if profile.modules.iter().all(|module| module.role != Role::Library) {
        return profile;
    }
    let mut folded: IndexVec<StackId, Option<StackId>> = IndexVec::new();
    for (_, stack) in profile.stacks.iter().collect::<Vec<_>>() {
        let caller = stack.caller.and_then(|caller| folded[caller]);
        folded.push(if is_folded_library(&profile, stack.top) {
            caller
        } else {
            Some(profile.stacks.push(caller, stack.top))
        });
    }
    for sample in &mut profile.samples {
        sample.stack = folded[sample.stack].unwrap_or(sample.stack);
    }
    profile
}

fn fold_inlined(mut profile: Profile) -> Profile {
    let mut kept: IndexVec<FrameId, Frame> = IndexVec::new();
    // What each frame became and, if it was folded, the line at which its user called the library.
    let mut fates: IndexVec<FrameId, (FrameId, Option<Option<SourceLine>>)> = IndexVec::new();
    for mut frame in std::mem::take(&mut profile.frames) {
        let Some((parent, library_call)) = frame.parent.map(|parent| fates[parent].clone()) else {
            fates.push((kept.push(frame), None));
            continue;
        };
        frame.parent = Some(parent);
        frame.call_site = library_call.unwrap_or(frame.call_site);
        fates.push(match profile.functions[frame.function].is_system {
            true => (parent, Some(frame.call_site)),
            false => (kept.push(frame), None),
        });
    }
    profile.frames = kept;
    for body in &mut profile.bodies {
        body.frame = fates[body.frame].0;
    }
    for (frame, _) in &mut profile.possible_calls {
        *frame = fates[*frame].0;
    }
    for location in &mut profile.locations {
        let (frame, library_call) = fates[location.frame].clone();
        location.frame = frame;
        if let Some(line) = library_call {
            location.line = line;
        }
    }
    profile
}

/// Whether [`fold_system`] would change anything.
pub fn has_system_code_to_fold(profile: &Profile) -> bool {
    let has_role = |role| profile.modules.iter().any(|module| module.role == role);
    (has_role(Role::Users) && has_role(Role::Library))
        || profile.frames.iter().any(|frame| frame.parent.is_some() && profile.functions[frame.function].is_system)
}
