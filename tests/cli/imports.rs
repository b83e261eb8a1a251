//! `perf.data` and folded stacks.
