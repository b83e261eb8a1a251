//! What a run records, as the user chose it.

/// Whose runtime counts the calls and takes the samples.
#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Runtime {
    /// gmonr's own, which records stacks, libraries, threads and forks
    Gmonr,
    /// The C library's, as when the program runs alone
    System,
}

/// The same for every run of a session, and for both sides of a comparison.
#[derive(Clone)]
pub struct Settings {
    pub runtime: Runtime,
}
