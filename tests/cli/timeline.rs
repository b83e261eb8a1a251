//! Ranges of time, and the phases of a run.
