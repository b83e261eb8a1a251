//! Comparisons of profiles that are made by the builder.

mod calls;
mod counts;
mod drift;
mod gates;
mod growth;
mod inlining;
mod lines;
mod matching;
mod metrics;
mod support;
mod verdicts;
mod wall_time;
