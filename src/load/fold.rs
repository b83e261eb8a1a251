//! Gives system code to the function that uses it: the STL and all else from the toolchain's headers, and libraries.

use index_vec::{IndexVec, index_vec};
use regex_lite::Regex;

use crate::model::profile::{
    BodyId, Callers, Frame, FrameId, Function, FunctionId, Location, LocationId, Profile, Role, SourceLine, StackId,
};
use crate::support::grouped::Grouped;

/// For each function, whether it goes.
type Folded = IndexVec<FunctionId, bool>;

/// Every view of the result is folded alike. Functions whose names match `kept` stay. Fold before estimating.
pub fn fold_system(mut profile: Profile, kept: Option<&Regex>) -> Profile {
    let is_kept =
        |it: &Function| kept.is_some_and(|kept| kept.is_match(&it.name.short()) || kept.is_match(&it.name.full()));
    let folded: Folded = profile.functions.iter().map(|it| is_foldable(&profile, it) && !is_kept(it)).collect();
    fold_inlined(&mut profile, &folded);
    fold_counted(&mut profile, &folded);
    fold_measured(&mut profile, &folded);
    profile
}

/// MPI and OpenMP stay, since time there is no work of the caller's. So do labels such as the mark of a gap.
pub fn is_foldable(profile: &Profile, function: &Function) -> bool {
    let is_label = function.symbol.starts_with(b"[");
    let is_from_the_toolchain = function.symbol.ends_with(b"@plt") || *function.symbol == *b"_start";
    match profile.modules[function.module].role {
        Role::Library => !profile.module_name(function.module).starts_with('['),
        Role::Users | Role::Parallel => is_from_the_toolchain || (function.is_system && !is_label),
    }
}

/// A stack that lies in system code alone stays as it is.
fn fold_measured(profile: &mut Profile, folded: &Folded) {
    let mut shorter: IndexVec<StackId, Option<StackId>> = IndexVec::new();
    for (_, stack) in profile.stacks.iter().collect::<Vec<_>>() {
        let caller = stack.caller.and_then(|caller| shorter[caller]);
        let goes = folded[profile.frame_at(stack.top).function];
        shorter.push(if goes { caller } else { Some(profile.stacks.push(caller, stack.top)) });
    }
    for sample in &mut profile.samples {
        let stack = shorter[sample.stack].unwrap_or(sample.stack);
        sample.is_folded = profile.stacks[stack].top != profile.stacks[sample.stack].top;
        sample.stack = stack;
    }
    // The user's comparator, inlined into the STL's sort, now stands directly beneath the sort's caller.
    if profile.threads.iter().all(|thread| thread.has_stacks) {
        for id in profile.frames.indices() {
            if profile.frames[id].parent.is_some_and(|parent| folded[profile.frames[parent].function]) {
                profile.frames[id].parent = None;
            }
        }
        profile.calls = profile.calls.iter().copied().filter(|call| !folded[profile.owner(call.to)]).collect();
    }
}

/// Who reaches a system function by counted calls that pass only through system code.
#[derive(Clone, Copy, PartialEq)]
enum User {
    Nobody,
    /// With the place in that frame, if there is only one.
    One(FrameId, Option<LocationId>),
    Several,
}

impl User {
    fn and(self, other: Self) -> Self {
        match (self, other) {
            (Self::Nobody, only) | (only, Self::Nobody) => only,
            (Self::One(frame, place), Self::One(same, other)) if frame == same => {
                Self::One(frame, place.filter(|_| place == other))
            }
            _ => Self::Several,
        }
    }
}

/// A sample without a stack is moved only if one frame of the user's is certain to have caused it.
fn fold_counted(profile: &mut Profile, folded: &Folded) {
    let mut homes: IndexVec<BodyId, Option<LocationId>> = IndexVec::new();
    for user in users_of_bodies(profile, folded) {
        let User::One(frame, place) = user else {
            homes.push(None);
            continue;
        };
        let address = profile.bodies[profile.frames[frame].body].address;
        homes.push(place.or_else(|| Some(profile.locations.push(Location { frame, address, bytes: 1, line: None }))));
    }
    let home_of = |profile: &Profile, location| {
        let frame = profile.frame_at(location);
        homes[frame.body].filter(|_| folded[frame.function])
    };
    let mut is_needed: IndexVec<BodyId, _> = homes.iter().map(Option::is_none).collect();
    for index in 0..profile.samples.len() {
        let (sample, top) = (profile.samples[index], profile.stacks[profile.samples[index].stack].top);
        match home_of(profile, top).filter(|_| sample.callers != Callers::Measured) {
            Some(home) => profile.samples[index].stack = profile.stacks.push(None, home),
            None => is_needed[profile.frame_at(top).body] = true,
        }
    }
    let mut calls = std::mem::take(&mut profile.calls);
    calls.retain(|call| homes[call.to].is_none() || profile.frame_at(call.from).body != call.to);
    for call in &mut calls {
        call.from = home_of(profile, call.from).unwrap_or(call.from);
        is_needed[profile.frame_at(call.from).body] = true;
    }
    // A body that the user's code was inlined into keeps its calls, which lead to that code.
    profile.calls = calls.into_iter().filter(|call| is_needed[call.to]).collect();
    profile.possible_calls.retain(|&(_, callee)| is_needed[callee]);
}

fn users_of_bodies(profile: &Profile, folded: &Folded) -> IndexVec<BodyId, User> {
    let mut users = index_vec![User::Nobody; profile.bodies.len()];
    let mut within_system_code = Vec::new();
    for call in profile.calls.iter().filter(|call| folded[profile.owner(call.to)]) {
        match profile.frame_at(call.from) {
            from if folded[from.function] => within_system_code.push((from.body.index(), call.to)),
            _ => users[call.to] = users[call.to].and(User::One(profile.locations[call.from].frame, Some(call.from))),
        }
    }
    // Anybody may have used a function whose calls are not counted.
    let mut is_called = index_vec![false; users.len()];
    profile.calls.iter().for_each(|call| is_called[call.to] = true);
    for &(caller, _) in within_system_code.iter().filter(|&&(caller, _)| !is_called[caller]) {
        users[caller] = User::Several;
    }
    let callees: Grouped<BodyId> = Grouped::new(users.len(), within_system_code.iter().copied());
    let mut changed: Vec<_> = users.indices().filter(|&body| users[body] != User::Nobody).collect();
    while let Some(caller) = changed.pop() {
        for &callee in callees.get(caller.index()) {
            let user = users[callee].and(users[caller]);
            if std::mem::replace(&mut users[callee], user) != user {
                changed.push(callee);
            }
        }
    }
    users
}

fn fold_inlined(profile: &mut Profile, folded: &Folded) {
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
        fates.push(match folded[frame.function] {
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
}

/// Whether [`fold_system`] would change anything.
pub fn has_system_code_to_fold(profile: &Profile) -> bool {
    let has_role = |role| profile.modules.iter().any(|module| module.role == role);
    (has_role(Role::Users) && has_role(Role::Library))
        || profile.frames.iter().any(|frame| profile.functions[frame.function].is_system)
}
