//! Unwinds code that has no table, by reading on to a return and doing to the registers what the code would do.

use std::collections::VecDeque;

use rustc_hash::{FxHashMap, FxHashSet};

use super::image::Image;
use super::rules::Stack;
use crate::arch::{Effect, Flow, Registers, Target};
use crate::support::Address;
use crate::support::ranges::Span;

const MAX_INSTRUCTIONS: usize = 8192;
/// The shortest way may lead through a call that never returns, so others are kept too.
const MAX_WAYS: usize = 4;

/// One way from an instruction to its function's return.
pub struct Epilogue(Vec<Event>);

#[derive(Clone, Copy)]
enum Event {
    Effect(Effect),
    Call,
}

/// An instruction that the search has reached, with the index of the one that it came from.
struct Visit {
    before: Option<usize>,
    events: Vec<Event>,
}

impl Epilogue {
    /// The shortest come first. `has_called` says that `start` is a return address.
    pub fn all_from(image: Image, start: Address, has_called: bool) -> Vec<Self> {
        Self::search(image, start, has_called, &(0..0))
    }

    /// Those on which `function` makes no more calls. These cannot be led astray by a call that never returns.
    pub fn without_calls(image: Image, start: Address, function: &Span) -> Vec<Self> {
        Self::search(image, start, false, function)
    }

    fn search(image: Image, start: Address, has_called: bool, no_calls_in: &Span) -> Vec<Self> {
        let mut visits = vec![Visit { before: None, events: has_called.then_some(Event::Call).into_iter().collect() }];
        let (mut queue, mut seen, mut ways) = (VecDeque::from([(start, 0)]), FxHashSet::default(), Vec::new());
        while let Some((address, before)) = queue.pop_front()
            && ways.len() < MAX_WAYS
            && visits.len() < MAX_INSTRUCTIONS
        {
            let code = image.code_from(address).filter(|_| seen.insert(address));
            let Some(step) = code.and_then(|code| image.abi().step(code, address)) else { continue };
            let call = matches!(step.flow, Flow::Call(_)).then_some(Event::Call);
            let (index, events) = (visits.len(), step.effects.into_iter().map(Event::Effect).chain(call).collect());
            visits.push(Visit { before: Some(before), events });
            match step.flow {
                Flow::Call(_) if no_calls_in.contains(&address) => {}
                Flow::Next | Flow::Call(_) => queue.push_back((step.end, index)),
                Flow::Fork(target) => queue.extend([(step.end, index), (target, index)]),
                Flow::Jump(Target::Direct(target)) => queue.push_back((target, index)),
                // A jump into a library leaves the stack as a return finds it.
                Flow::Return | Flow::Jump(Target::Slot(_)) => ways.push(Self::ending_at(index, &visits)),
                Flow::Jump(Target::Computed) | Flow::Trap => {}
            }
        }
        ways
    }

    fn ending_at(last: usize, visits: &[Visit]) -> Self {
        let backwards: Vec<_> = std::iter::successors(Some(last), |&index| visits[index].before).collect();
        Self(backwards.into_iter().rev().flat_map(|index| visits[index].events.iter().copied()).collect())
    }

    /// The caller's registers. Check that its address follows a call.
    pub fn apply(&self, mut registers: Registers, stack: Stack) -> Option<Registers> {
        let mut stored: FxHashMap<u64, Option<u64>> = FxHashMap::default();
        let mut highest_call = None;
        for &event in &self.0 {
            let value = |register, offset| Some(registers.get(register)?.wrapping_add_signed(offset));
            match event {
                Event::Call => highest_call = highest_call.max(registers.stack_pointer()),
                Event::Effect(Effect::Add { to, from, amount }) => registers.set(to, value(from, amount)),
                Event::Effect(Effect::Load { to, base, offset }) => {
                    let read = |place| stored.get(&place).copied().unwrap_or_else(|| stack(place));
                    registers.set(to, value(base, offset).and_then(read));
                }
                Event::Effect(Effect::Store { from, base, offset }) => {
                    stored.extend(value(base, offset).map(|place| (place, registers.get(from))));
                }
                Event::Effect(Effect::Mask { register, mask }) => {
                    registers.set(register, registers.get(register).map(|value| value & mask));
                }
                Event::Effect(Effect::Forget(register)) => registers.set(register, None),
            }
        }
        // A function that calls has a frame. If none was removed, the way ran on into the next function.
        if registers.stack_pointer() > highest_call { registers.after_a_return(stack) } else { None }
    }
}
