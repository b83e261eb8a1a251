//! gprof's listings, to the byte.

mod annotate;
mod call_graph;
mod explain;
mod flat;
mod json;
mod layout;
mod link_order;
mod numbering;

pub use annotate::Annotation;
pub use flat::write_file_info;
pub use json::ReportDocument;
pub use layout::{PAGE_BREAK, Report, Sampling, Style};
