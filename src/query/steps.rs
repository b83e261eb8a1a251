//! The stacks with their inline chains spelled out, which inclusive times, links and the call tree are all read from.

use std::ops::AddAssign;

use bstr::ByteSlice;
use index_vec::{Idx, IndexVec, index_vec};

use crate::model::profile::{Callers, FrameId, Function, FunctionId, ModuleId, Profile, SourceLine, StackId};
use crate::model::view::View;
use crate::support::Samples;
use crate::support::graph::DepthFirst;

const THREAD_STARTERS: [&str; 6] = ["clone", "clone3", "__clone", "__clone3", "thread_start", "start_thread"];
const C_LIBRARIES: [&str; 4] = ["libc.", "libc-2", "libpthread", "ld-musl"];

/// Samples, and how many of them have callers that can be relied on.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Weight {
    pub all: Samples,
    pub measured: Samples,
    /// Measured or deduced.
    pub certain: Samples,
}

impl AddAssign for Weight {
    fn add_assign(&mut self, other: Self) {
        self.all += other.all;
        self.measured += other.measured;
        self.certain += other.certain;
    }
}

/// One frame of a stack.
pub(super) struct Step<'p> {
    pub frame: FrameId,
    /// It comes earlier in the list.
    pub caller: Option<usize>,
    /// The line in the caller.
    pub call_site: Option<&'p SourceLine>,
    pub own: Samples,
    /// Taken in this frame or in code inlined into it.
    pub within: Samples,
    /// Measured in the functions that it, or the code inlined into it, called.
    pub called: Samples,
    /// With everything beneath it.
    pub total: Weight,
}

pub(super) struct Steps<'p> {
    pub list: Vec<Step<'p>>,
    /// The innermost step of each stack that is in use.
    pub tops: IndexVec<StackId, usize>,
    depth_first: DepthFirst,
}

impl<'p> Steps<'p> {
    pub fn of(view: &View<'p>) -> Self {
        let profile = view.profile;
        let mut list: Vec<Step> = Vec::with_capacity(profile.stacks.len());
        let mut tops: IndexVec<StackId, usize> = IndexVec::with_capacity(profile.stacks.len());
        let mut chain = Vec::new();
        for ((_, stack), is_used) in profile.stacks.iter().zip(view.stacks_in_use()) {
            if !is_used {
                tops.push(usize::MAX);
                continue;
            }
            let mut caller = stack.caller.map(|caller| tops[caller]);
            let called_at = stack.caller.and_then(|caller| profile.locations[profile.stacks[caller].top].line.as_ref());
            chain.extend(profile.inline_chain(profile.locations[stack.top].frame));
            for frame in chain.drain(..).rev() {
                let is_inlined = profile.frames[frame].parent.is_some();
                let call_site = if is_inlined { profile.frames[frame].call_site.as_ref() } else { called_at };
                let total = Weight::default();
                list.push(Step { frame, caller, call_site, own: 0.0, within: 0.0, called: 0.0, total });
                caller = Some(list.len() - 1);
            }
            tops.push(list.len() - 1);
        }
        for sample in view.samples.iter() {
            let (step, all) = (&mut list[tops[sample.stack]], sample.weight);
            step.own += all;
            step.within += all;
            step.total += match sample.callers {
                Callers::Measured => Weight { all, measured: all, certain: all },
                Callers::Deduced => Weight { all, measured: 0.0, certain: all },
                Callers::Guessed => Weight { all, measured: 0.0, certain: 0.0 },
            };
        }
        for index in (0..list.len()).rev() {
            if let Step { caller: Some(caller), frame, within, called, total, .. } = list[index] {
                list[caller].total += total;
                if profile.frames[frame].parent.is_some() {
                    list[caller].within += within;
                    list[caller].called += called;
                } else {
                    list[caller].called += total.measured;
                }
            }
        }
        Self { depth_first: DepthFirst::new(list.iter().map(|step| step.caller)), list, tops }
    }

    /// The weight in and beneath the frames of each key, in which no sample counts twice.
    pub fn inclusive_by<K: Idx>(&self, keys: usize, key_of: impl Fn(FrameId) -> K) -> IndexVec<K, Weight> {
        let mut weights = vec![Weight::default(); keys];
        for (step, key) in self.outermost(keys, |step| Some(key_of(self.list[step].frame).index())) {
            weights[key] += self.list[step].total;
        }
        weights.into()
    }

    /// Which functions are the C library's frames above `main`, or above a thread's own function. If that library is
    /// stripped, some have only an offset for a name.
    pub fn start_up_code(&self, profile: &Profile) -> IndexVec<FunctionId, bool> {
        let names_libc = |id| C_LIBRARIES.iter().any(|it| profile.module_name(id).starts_with(it));
        let is_libc: IndexVec<ModuleId, _> = profile.modules.indices().map(names_libc).collect();
        let mut is_start_up = index_vec![false; profile.functions.len()];
        for step in &self.list {
            let caller = step.caller.map(|caller| profile.frames[self.list[caller].frame].function);
            if caller.is_none_or(|caller| is_start_up[caller]) {
                let Function { symbol, module, .. } = profile.function_of(step.frame);
                let may_start_a_thread =
                    THREAD_STARTERS.iter().any(|name| **symbol == *name.as_bytes()) || symbol.contains_str("+0x");
                is_start_up[profile.frames[step.frame].function] |= **symbol == *b"_start"
                    || symbol.starts_with(b"__libc_start_")
                    || (is_libc[*module] && may_start_a_thread);
            }
        }
        is_start_up
    }

    /// The steps with no other of the same key further up their stack, so that adding them counts no sample twice.
    pub fn outermost(
        &self,
        keys: usize,
        key_of: impl Fn(usize) -> Option<usize>,
    ) -> impl Iterator<Item = (usize, usize)> {
        self.depth_first.outermost(keys, key_of)
    }
}
