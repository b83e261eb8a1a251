//! Turning the program's bytes into text for people.

use std::borrow::Cow;
use std::path::{Path, is_separator};

use bstr::ByteSlice;
use itertools::Itertools;

pub fn lossy(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

/// On Windows, bytes that are not UTF-8 are replaced.
pub fn as_path(bytes: &[u8]) -> Cow<'_, Path> {
    bytes.to_path_lossy()
}

pub fn file_name(path: &[u8]) -> &[u8] {
    path.rsplit(|&byte| is_separator(byte.into())).next().unwrap_or(path)
}

/// Spells out control characters, so that a name cannot move the cursor, start a new line or reorder its line.
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(is_control) {
        return text.into();
    }
    let spell = |c: char| if is_control(c) { c.escape_default().to_string() } else { c.to_string() };
    text.chars().map(spell).collect()
}

/// With Unicode's separators of lines and its controls of the direction of text.
fn is_control(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// `a, b, c and 2 more`.
pub fn first_few(names: impl ExactSizeIterator<Item = String>) -> String {
    const NAMED: usize = 3;
    let more = if names.len() > NAMED { format!(" and {} more", names.len() - NAMED) } else { String::new() };
    names.take(NAMED).join(", ") + &more
}

/// `1 call`, `2 calls`.
pub fn counted(count: impl std::fmt::Display, noun: &str) -> String {
    let count = count.to_string();
    format!("{count} {noun}{}", if count == "1" { "" } else { "s" })
}
