//! `/tmp/perf-PID.map`, in which a JIT compiler names the code that it generates. Each line has a start and a size in
//! hexadecimal, and then a name.

use std::path::{Path, PathBuf};

use bstr::ByteSlice;

use crate::support::error::Result;
use crate::support::files::read_text;
use crate::support::ranges::{Span, span_at};

pub fn path_for(pid: u32) -> PathBuf {
    format!("/tmp/perf-{pid}.map").into()
}

pub fn is_one(path: &Path) -> bool {
    path.file_name()
        .and_then(|name| name.to_str())
        .is_some_and(|name| name.starts_with("perf-") && name.ends_with(".map"))
}

/// Lines of another form are skipped, as is one that the program had not finished.
pub fn read(path: &Path) -> Result<Vec<(Span, String)>> {
    Ok(read_text(path)?.lines().filter_map(|line| function_in(&line.to_str_lossy())).collect())
}

fn function_in(line: &str) -> Option<(Span, String)> {
    let number = |text: &str| u64::from_str_radix(text.trim_start_matches("0x"), 16).ok();
    let (start, rest) = line.split_once(' ')?;
    let (bytes, name) = rest.split_once(' ')?;
    Some((span_at(number(start)?, number(bytes).filter(|&bytes| bytes > 0)?), name.trim().into()))
}
