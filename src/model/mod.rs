//! What was measured: first as a capture of addresses, and then as a profile with names. It knows nothing of files.

pub mod capture;
pub mod profile;
