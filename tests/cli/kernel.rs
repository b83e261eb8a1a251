//! The kernel's sampler.
