//! The counted calls of a digest.

use indexmap::{IndexMap, IndexSet};
use serde::Serialize;

use crate::model::profile::{FunctionId, SourceLine, ThreadId};
use crate::query::View;
use crate::query::listing::outside_system;

#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum CallKind {
    /// From another function. Only these are a function's calls.
    Entry,
    Recursion,
    /// To an outlined part or a parallel region, which is the compiler's doing.
    Part,
}

#[derive(PartialEq, Eq, Hash)]
pub struct CallSite<'p> {
    /// `None` too where a function calls a part of itself.
    pub caller: Option<FunctionId>,
    pub callee: FunctionId,
    /// The function on whose `line` the call stands, which for system code is the one that it is inlined into.
    pub user: Option<FunctionId>,
    pub line: Option<&'p SourceLine>,
    pub kind: CallKind,
    pub thread: ThreadId,
}

pub(super) fn by_site<'p>(
    view: &View<'p>,
    functions: &IndexSet<FunctionId>,
    thread_of: fn(ThreadId) -> ThreadId,
) -> IndexMap<CallSite<'p>, u64> {
    let (profile, is_region) = (view.profile, view.profile.region_bodies());
    let kept = |function: FunctionId| functions.contains(&function).then_some(function);
    let mut counts: IndexMap<CallSite, u64> = IndexMap::new();
    for call in view.calls.iter() {
        let Some(callee) = kept(profile.owner(call.to)) else { continue };
        let from = profile.frame_at(call.from);
        let kind = match profile.owner(from.body) == callee {
            _ if is_region[call.to] => CallKind::Part,
            true if from.body == call.to => CallKind::Recursion,
            true => CallKind::Part,
            false => CallKind::Entry,
        };
        let caller = kept(from.function).filter(|&caller| caller != callee || kind == CallKind::Recursion);
        let (frame, line) = outside_system(profile, &profile.locations[call.from]);
        let user = kept(profile.frames[frame].function);
        let site = CallSite { caller, callee, user, line: user.and(line), kind, thread: thread_of(call.thread) };
        let count = counts.entry(site).or_default();
        *count = count.saturating_add(call.count);
    }
    counts
}
