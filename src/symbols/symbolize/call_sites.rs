//! Finds the instruction behind a counted call, whose return address a runtime may have rounded down.

use super::bodies::LinkedBodyId;
use super::placement::{CallSite, Placement};
use crate::model::capture::{Capture, Code};
use crate::support::Address;
use crate::support::ranges::{Span, span_at};
use crate::symbols::binary::{Branch, Target};

impl Placement<'_, '_> {
    /// The likeliest place of a call. `entry` is where the callee starts, if it is in this module.
    pub(super) fn call_site(&self, returns_to: Code, entry: Option<Address>) -> CallSite {
        let returns = returns_to.span();
        if returns_to.bytes == 1 {
            return self.site_within(span_at(returns.start.saturating_sub(1), 1));
        }
        let is_to_callee = |call: &Branch| Some(call.target) == entry.map(Target::Direct);
        if let Some(site) = self.site_of(self.binary.calls_returning_to(returns.clone()).filter(is_to_callee)) {
            return site;
        }
        let calls = self.calls_to_anywhere(returns.clone()).into_iter();
        let (by_tail_call, by_pointer): (Vec<_>, Vec<_>) =
            calls.partition(|call| matches!(call.target, Target::Direct(_)));
        let found = self.site_of(by_pointer.into_iter()).or_else(|| self.site_of(by_tail_call.into_iter()));
        found.unwrap_or_else(|| self.site_within(returns))
    }

    /// The number of a call, with a place other than its likeliest that it may have come from.
    pub(super) fn other_call_sites(&self, capture: &Capture) -> Vec<(usize, CallSite)> {
        let mut others = Vec::new();
        for (number, (call, likeliest)) in capture.calls.iter().zip(&self.call_sites).enumerate() {
            let (Some(likeliest), 2..) = (likeliest, call.returns_to.bytes) else { continue };
            let returns = call.returns_to.span();
            let mut places: Vec<_> = self.calls_to_anywhere(returns.clone()).iter().map(last_byte).collect();
            if let Some(callee) = self.callees[number] {
                let to_callee = Target::Direct(self.bodies[callee].address);
                let calls = self.binary.calls_returning_to(returns.clone());
                places.extend(calls.filter(|call| call.target == to_callee).map(|call| last_byte(&call)));
            }
            if places.is_empty() {
                // The call may end just before the window, but not with the last byte of the function before.
                let starts_a_body = self.body_starting_at(returns.start).is_some();
                places.push(returns.start.saturating_sub(u64::from(!starts_a_body))..returns.end - 1);
            }
            for (span, body) in places.into_iter().flat_map(|place| self.owners.within(place)) {
                let is_known = likeliest.span.start <= span.start && span.end <= likeliest.span.end;
                // A function that starts within the window has no room there for more than its prologue.
                let is_prologue = span.start == self.bodies[body].address;
                if !is_known && !is_prologue {
                    others.push((number, CallSite { span, body }));
                }
            }
        }
        others
    }

    /// The calls that do not say where they lead: those through a pointer, and those to a function that may end in a
    /// tail call.
    fn calls_to_anywhere(&self, returns: Span) -> Vec<Branch> {
        let callee_of = |call: &Branch| match call.target {
            Target::Direct(target) => self.body_starting_at(target),
            _ => None,
        };
        let all: Vec<_> = self.binary.calls_returning_to(returns).collect();
        let is_an_instruction = |call: &Branch| {
            let is_in_one_body =
                self.owners.within(call.span.clone()).next().is_some_and(|(span, _)| span == call.span);
            is_in_one_body
                && !all.iter().any(|other| other.span.contains(&call.span.start) && callee_of(other).is_some())
        };
        let leads_anywhere = |call: &&Branch| match call.target {
            Target::Direct(_) => callee_of(call).is_some_and(|callee| self.may_jump_away(callee)),
            _ => is_an_instruction(call),
        };
        all.iter().filter(leads_anywhere).filter(|call| !self.is_hook(call.target)).cloned().collect()
    }

    fn may_jump_away(&self, body: LinkedBodyId) -> bool {
        *self.jumps_away[body].get_or_init(|| {
            let code = self.main_part(body);
            self.binary.branches(code.clone()).filter(|branch| !branch.is_call).any(|jump| match jump.target {
                Target::Direct(target) if code.contains(&target) => false,
                Target::Direct(target) => {
                    self.owners.get(target) == Some(body) || self.body_starting_at(target).is_some()
                }
                _ => jump.span.end <= code.end,
            })
        })
    }

    /// From the first of the calls to the last one in the same body.
    fn site_of(&self, mut calls: impl Iterator<Item = Branch>) -> Option<CallSite> {
        let mut site = self.site_within(last_byte(&calls.next()?));
        for call in calls.filter(|call| self.owners.get(call.span.start) == Some(site.body)) {
            site.span.end = site.span.end.max(call.span.end);
        }
        Some(site)
    }

    fn site_within(&self, window: Span) -> CallSite {
        let (span, body) = self.owners.within(window.clone()).next().unwrap_or((window, self.bodies.last_idx()));
        CallSite { span, body }
    }
}

fn last_byte(call: &Branch) -> Span {
    span_at(call.span.end - 1, 1)
}
