//! Full names as GNU spells them, and what a symbol's mangling tells.

use std::borrow::Cow;

use super::cpp::Capped;
use super::{ada, cpp};
use crate::support::text::lossy;

/// Demangling a name takes about as long as decoding this many bytes.
pub const BYTES_PER_NAME: usize = 1000;

/// Which languages' names are decoded.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Demangling {
    CppAndRust,
    Ada,
    /// Has no decoder, and so leaves every name as it is.
    D,
}

impl Demangling {
    /// The name as GNU tools print it.
    pub fn apply(self, symbol: &[u8]) -> Cow<'_, [u8]> {
        // PowerPC64's leading dot and a trailing `@plt` or version are not part of the mangling.
        let start = symbol.iter().position(|byte| !b".$".contains(byte)).unwrap_or(0);
        let end = memchr::memchr(b'@', symbol).unwrap_or(symbol.len()).max(start);
        let name = match self {
            Self::D => None,
            Self::CppAndRust => demangle(&symbol[start..end]),
            Self::Ada => Some(ada::full(&lossy(&symbol[start..end])).into_bytes()),
        };
        match name {
            Some(name) if start == 0 && end == symbol.len() => name.into(),
            Some(name) => [&symbol[..start], &name, &symbol[end..]].concat().into(),
            None => symbol.into(),
        }
    }
}

pub fn full(symbol: &[u8]) -> Cow<'_, [u8]> {
    Demangling::CppAndRust.apply(symbol)
}

pub fn full_text(symbol: &[u8]) -> String {
    lossy(&full(symbol))
}

/// Whether it is any form of C++'s `operator new` or `operator delete`.
pub fn is_new_or_delete(symbol: &[u8]) -> bool {
    [b"_Znw", b"_Zna", b"_Zdl", b"_Zda"].iter().any(|prefix| symbol.starts_with(*prefix))
}

pub fn is_mangled(symbol: &[u8]) -> bool {
    symbol.starts_with(b"_Z") || symbol.starts_with(b"_R")
}

fn demangle(symbol: &[u8]) -> Option<Vec<u8>> {
    if !is_mangled(symbol) && !symbol.starts_with(b"_GLOBAL_") {
        return None;
    }
    rust(symbol).map(String::into_bytes).or_else(|| cpp::full(symbol))
}

pub fn is_rust(symbol: &[u8]) -> bool {
    rust_length(symbol).is_some()
}

/// The length of a Rust symbol without any suffix. The first scheme is valid C++ too, and is told by its hash.
pub(super) fn rust_length(symbol: &[u8]) -> Option<usize> {
    if symbol.starts_with(b"_R") {
        return Some(memchr::memchr(b'.', symbol).unwrap_or(symbol.len()));
    }
    memchr::memrchr_iter(b'E', symbol).map(|last| last + 1).find(|&end| match &symbol[end.saturating_sub(20)..] {
        [b'1', b'7', b'h', rest @ ..] if end >= 20 => {
            rest[..16].iter().all(u8::is_ascii_hexdigit) && matches!(rest[17..], [] | [b'.', ..])
        }
        _ => false,
    })
}

pub(super) fn rust(symbol: &[u8]) -> Option<String> {
    let demangled = rustc_demangle::try_demangle(str::from_utf8(&symbol[..rust_length(symbol)?]).ok()?).ok()?;
    let mut name = Capped::default();
    std::fmt::write(&mut name, format_args!("{demangled:#}")).ok()?;
    Some(name.0)
}

/// Whether a mangled name is in a namespace of the C++ or Rust standard library, or local to a function there.
pub fn is_in_a_standard_library(symbol: &[u8]) -> bool {
    const NAMESPACES: [&str; 10] = ["St", "Sa", "Sb", "Ss", "Si", "So", "Sd", "9__gnu_cxx", "10__cxxabiv1", "6__pstl"];
    if let Some(name) = rust(symbol) {
        return ["std::", "core::", "alloc::", "__rustc::"]
            .iter()
            .any(|root| name.trim_start_matches('<').starts_with(root));
    }
    let Some(name) = symbol.strip_prefix(b"_Z") else { return false };
    let qualifiers = name.iter().take_while(|byte| b"ZNKVROL".contains(byte)).count();
    NAMESPACES.iter().any(|namespace| name[qualifiers..].starts_with(namespace.as_bytes()))
}

/// A constructor or destructor has several symbols (`C1`, `C2`, `C4`; `D0` to `D4`), and a Rust function one for each
/// hash. They demangle alike.
pub fn canonical(symbol: &[u8]) -> Cow<'_, [u8]> {
    let has_variant = || {
        let mut marks = memchr::memchr2_iter(b'C', b'D', symbol);
        marks.any(|at| matches!(symbol[at + 1..], [b'0'..=b'5', b'E' | b'I' | b'B', ..] | [b'I', b'1'..=b'5', ..]))
    };
    if is_mangled(symbol) && (has_variant() || is_rust(symbol)) { full(symbol) } else { symbol.into() }
}

/// Whether two symbols differ only as `C1` does from `C2`, or `D1` from `D2`. This needs no demangling.
pub fn are_variants(one: &[u8], other: &[u8]) -> bool {
    let common = one.iter().zip(other).take_while(|(a, b)| a == b).count();
    is_mangled(one) && matches!(one[..common], [.., b'C' | b'D']) && one.get(common + 1..) == other.get(common + 1..)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rust_names_lose_their_hash_and_suffix() {
        for symbol in [
            "_ZN5words5count17h0123456789abcdefE",
            "_ZN5words5count17h0123456789abcdefE.llvm.12",
            "_RNvCs1234_5words5count.cold",
        ] {
            assert_eq!(full_text(symbol.as_bytes()), "words::count");
        }
    }

    #[test]
    fn decoration_survives_and_plain_names_are_not_types() {
        assert_eq!(full_text(b"._Z1fi@plt"), ".f(int)@plt");
        assert_eq!(full_text(b"i"), "i");
    }

    #[test]
    fn variants_differ_in_one_digit() {
        assert!(are_variants(b"_ZN1AD1Ev", b"_ZN1AD2Ev"));
        assert!(!are_variants(b"_ZN1AD1Ev", b"_ZN1BD1Ev") && !are_variants(b"_ZN1AC1Ei", b"_ZN1AC2El"));
        assert!(!are_variants(b"readC1", b"readC2"));
    }

    #[test]
    fn a_name_that_doubles_at_every_level_stays_mangled() {
        let levels = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ".chars().map(|id| format!("S_IS{id}_S{id}_E"));
        let monster = format!("_Z1f1AIiE{}", levels.collect::<String>());
        assert_eq!(full_text(monster.as_bytes()), monster);
        assert_eq!(cpp::without_signature(monster.as_bytes()).unwrap(), "f");
    }
}
