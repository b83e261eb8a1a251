//! What the registers of samples say about why code is slow. It takes no samples of its own, and keeps only conclusions.

mod excerpt;
mod sharing;
mod source;
mod system_calls;
#[cfg(test)]
mod tests;

pub use source::start;
