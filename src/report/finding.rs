//! One answer of a run's report, with the line that it is about.

use crate::model::profile::{FunctionId, SourceLine};

pub struct Finding {
    pub message: String,
    pub hint: String,
    /// The metric in which its function stands out.
    pub metric: String,
    pub function: Option<FunctionId>,
    /// Without one, the function's hottest line is meant.
    pub line: Option<SourceLine>,
}

impl Finding {
    pub fn new(message: String, metric: &str, function: Option<FunctionId>) -> Self {
        Self { message, hint: String::new(), metric: metric.into(), function, line: None }
    }
}
