//! How much a view needs to know about the code.

/// How much of the debug information is read.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Coverage {
    /// Only the code that was sampled, which is quick. Calls are left out, and what else was inlined is unknown.
    Sampled,
    /// Also the code that made or took a counted call.
    Used,
    /// All of it, so it is known what was inlined and what has a body.
    Whole,
    /// The same, and inlined copies that never ran get frames too.
    EveryCopy,
}

#[derive(Clone, Copy)]
pub struct Detail {
    pub coverage: Coverage,
    /// Whether locations get their source lines.
    pub lines: bool,
}

impl Detail {
    pub const FUNCTIONS: Self = Self { coverage: Coverage::Whole, lines: false };
    pub const LINES: Self = Self { coverage: Coverage::Whole, lines: true };
    pub const INLINED_COPIES: Self = Self { coverage: Coverage::EveryCopy, lines: false };
}
