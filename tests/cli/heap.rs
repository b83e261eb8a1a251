//! `gmonr run --heap`.
