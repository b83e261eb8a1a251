//! Functions that end in a tail call.
