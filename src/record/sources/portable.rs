//! Takes the place of this folder's list on targets that the runtime is not written for.

pub mod remote;
