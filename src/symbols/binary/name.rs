//! A name in a string table.

use std::cmp::Ordering;
use std::fmt;

/// Longer names are cut, so that a table without terminators cannot make every name huge.
const MAX_NAME_BYTES: usize = 64 << 10;

/// The table from a name's first byte on. Most names are never read, so the end is found on demand.
#[derive(Clone, Copy, Default)]
pub struct Name<'a>(&'a [u8]);

impl<'a> Name<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self(bytes)
    }

    pub fn in_table(table: &'a [u8], offset: usize) -> Self {
        Self(table.get(offset..).unwrap_or_default())
    }

    pub fn bytes(self) -> &'a [u8] {
        let bounded = &self.0[..self.0.len().min(MAX_NAME_BYTES)];
        &bounded[..memchr::memchr(0, bounded).unwrap_or(bounded.len())]
    }

    /// Compares without any `@VERSION`.
    pub fn is(self, name: &str) -> bool {
        self.starts_with(name) && matches!(self.0[name.len()..], [] | [0 | b'@', ..])
    }

    /// Orders by bytes, without first finding either end.
    pub fn compare(self, other: Self) -> Ordering {
        let pairs = self.0.iter().zip(other.0).take(MAX_NAME_BYTES);
        let common = pairs.take_while(|(ours, theirs)| ours == theirs && **ours != 0).count();
        self.0.get(common).unwrap_or(&0).cmp(other.0.get(common).unwrap_or(&0))
    }

    /// Quicker to hash than its bytes. Equal names in different places of a table differ in it.
    pub fn identity(self) -> (*const u8, usize) {
        (self.0.as_ptr(), self.0.len())
    }

    /// Whole tables are searched with it, and nearly every name differs too early for `memcmp` to pay.
    pub fn starts_with(self, prefix: &str) -> bool {
        self.0.len() >= prefix.len() && self.0.iter().zip(prefix.as_bytes()).all(|(ours, theirs)| ours == theirs)
    }

    /// Counted up to two.
    pub fn leading_underscores(self) -> usize {
        self.0.iter().take(2).take_while(|&&byte| byte == b'_').count()
    }

    pub fn without_prefix(self, prefix: u8) -> Self {
        Self(self.0.strip_prefix(&[prefix]).unwrap_or(self.0))
    }

    /// The next string in the same table.
    pub fn following(self) -> Self {
        Self::in_table(self.0, self.bytes().len() + 1)
    }
}

impl fmt::Debug for Name<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}", self.bytes().escape_ascii())
    }
}
