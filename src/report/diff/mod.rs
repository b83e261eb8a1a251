//! A comparison as tables and sentences.

mod document;
mod gates;
mod growth;
mod lines;
mod reasons;
mod sentences;
mod table;
mod words;

pub use document::DiffDocument;
pub use words::DiffReport;
