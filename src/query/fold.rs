//! Gives code that was inlined from system headers, such as the STL, to the function that uses it.

use index_vec::IndexVec;

use crate::profile::{Frame, FrameId, Profile, SourceLine};

/// The profile without inlined system frames. Every view of it is folded alike. Fold before estimating.
pub fn fold_system(mut profile: Profile) -> Profile {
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
    profile.frames.iter().any(|frame| frame.parent.is_some() && profile.functions[frame.function].is_system)
}
