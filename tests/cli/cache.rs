//! The runs that are kept without `-o`.
