//! What was measured: first as a capture of addresses, and then as a profile with names. It knows nothing of files.

#[cfg(test)]
pub mod builder;
pub mod capture;
pub mod compilation;
mod function;
pub mod lifetime;
pub mod losses;
pub mod metric;
pub mod names;
pub mod note;
pub mod observation;
pub mod participants;
pub mod profile;
pub mod run;
pub mod sample;
pub mod sample_table;
pub mod time;
pub mod view;
