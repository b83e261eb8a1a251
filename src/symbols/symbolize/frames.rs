//! Looks up the frames of a module's code.

use index_vec::IndexVec;

use super::bodies::LinkedBodyId;
use crate::model::profile::{BodyId, FrameId};
use crate::support::ranges::{RangeMap, Span};
use crate::symbols::debuginfo::ScopeId;

/// Which frame each byte of the code in use belongs to.
pub(super) struct Frames {
    /// Each body in the profile, with its own frame.
    pub roots: IndexVec<LinkedBodyId, Option<(BodyId, FrameId)>>,
    pub innermost: RangeMap<ScopeId>,
    /// The body that holds a scope, and the scope's frame or the nearest one around it.
    pub of_scope: IndexVec<ScopeId, Option<(LinkedBodyId, FrameId)>>,
}

impl Frames {
    pub fn body(&self, body: LinkedBodyId) -> Option<BodyId> {
        self.roots[body].map(|(body, _)| body)
    }

    /// Part of a body's code, cut wherever the innermost frame changes.
    pub fn split(&self, body: LinkedBodyId, span: Span) -> impl Iterator<Item = (Span, FrameId)> {
        self.innermost.split(span).filter_map(move |(span, scope)| match scope.and_then(|scope| self.of_scope[scope]) {
            Some((host, frame)) if host == body => Some((span, frame)),
            _ => Some((span, self.roots[body]?.1)),
        })
    }
}
