//! gprof's listings, to the byte.

mod annotate;
mod call_graph;
mod counts;
mod explain;
mod flat;
mod index;
mod json;
mod layout;
mod link_order;
mod numbering;

pub use annotate::Annotation;
pub use counts::write_file_info;
pub use json::ReportDocument;
pub use layout::{PAGE_BREAK, Report, Sampling, Style};
