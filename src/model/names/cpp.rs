//! C++ names. Only GNU's own demangler, borrowed from libstdc++, spells every one as gprof does.

use std::ffi::{CStr, CString, c_char, c_int};
use std::ptr::null_mut;
use std::sync::OnceLock;

use bstr::ByteSlice;
use cpp_demangle::{DemangleOptions, ParseOptions, Symbol};
use libloading::Library;

use crate::support::system::GNU_CPP_LIBRARY;

type CxaDemangle = unsafe extern "C" fn(*const c_char, *mut c_char, *mut usize, *mut c_int) -> *mut c_char;

struct GnuDemangler {
    demangle: CxaDemangle,
    /// The library's `operator delete`, which calls its own `free`. On Windows, gmonr's may belong to another heap.
    free: unsafe extern "C" fn(*mut c_char),
    _library: Library,
}

static GNU_DEMANGLER: OnceLock<Option<GnuDemangler>> = OnceLock::new();

/// A name that demangles to more than this stays mangled.
const MAX_DEMANGLED_BYTES: usize = 64 << 10;
/// GNU's demangler has no limit on its output. Names that cannot grow past this go to it unchecked.
const HARMLESS_BYTES: f64 = (4 << 20) as f64;
/// The bound is loose, so a name that cpp_demangle cannot check gets the benefit of this much doubt.
const TOLERABLE_BYTES: f64 = (256 << 20) as f64;
const RECURSION_LIMIT: u32 = 256;

/// Whether a C++ name had to be spelled without libstdc++.
pub fn gnu_demangler_is_missing() -> bool {
    GNU_DEMANGLER.get().is_some_and(Option::is_none)
}

pub(super) fn full(symbol: &[u8]) -> Option<Vec<u8>> {
    let Some(gnu) = GNU_DEMANGLER.get_or_init(load_gnu_demangler) else {
        return portable(symbol, DemangleOptions::new()).ok().map(String::into_bytes);
    };
    let bound = largest_expansion(symbol);
    if bound > HARMLESS_BYTES {
        match portable(symbol, DemangleOptions::new()) {
            Err(Refusal::TooLong) => return None,
            Err(Refusal::NotUnderstood) if bound > TOLERABLE_BYTES => return None,
            _ => {}
        }
    }
    let symbol = CString::new(symbol).ok()?;
    // SAFETY: given no buffer, `__cxa_demangle` returns null or a terminated string from `malloc`.
    unsafe {
        let text = (gnu.demangle)(symbol.as_ptr(), null_mut(), null_mut(), &mut 0);
        let name = (!text.is_null()).then(|| CStr::from_ptr(text).to_bytes().to_vec());
        (gnu.free)(text);
        name.filter(|name| name.len() <= MAX_DEMANGLED_BYTES)
            .map(|name| with_declval_in_parentheses(symbol.as_bytes(), name))
    }
}

/// For clang's mangling of `std::declval<T>()`, gprof and newer libstdc++ print `(std::declval<T>)()`, and GCC 12's
/// libstdc++ does not.
fn with_declval_in_parentheses(symbol: &[u8], mut name: Vec<u8>) -> Vec<u8> {
    const CALLEE: &str = "std::declval";
    if !symbol.contains_str("clsr3stdE7declval") {
        return name;
    }
    for start in name.rfind_iter(CALLEE).collect::<Vec<_>>() {
        let end = start + CALLEE.len() + group_length(&name[start + CALLEE.len()..]);
        if name[end..].starts_with(b"()") {
            name.insert(end, b')');
            name.insert(start, b'(');
        }
    }
    name
}

/// The qualified name alone.
pub(super) fn without_signature(symbol: &[u8]) -> Option<String> {
    portable(symbol, DemangleOptions::new().no_params().no_return_type()).ok()
}

fn load_gnu_demangler() -> Option<GnuDemangler> {
    // SAFETY: libstdc++'s initialisers are harmless, and the Itanium C++ ABI fixes the functions' types.
    unsafe {
        let library = Library::new(GNU_CPP_LIBRARY).ok()?;
        let (demangle, free) = (*library.get("__cxa_demangle").ok()?, *library.get("_ZdlPv").ok()?);
        Some(GnuDemangler { demangle, free, _library: library })
    }
}

enum Refusal {
    TooLong,
    NotUnderstood,
}

fn portable(symbol: &[u8], options: DemangleOptions) -> Result<String, Refusal> {
    let parsed = Symbol::new_with_options(symbol, &ParseOptions::default().recursion_limit(RECURSION_LIMIT));
    let mut name = Capped::default();
    match parsed.map(|parsed| parsed.structured_demangle(&mut name, &options.recursion_limit(RECURSION_LIMIT))) {
        Ok(Ok(())) => Ok(name.0),
        _ if name.0.len() > MAX_DEMANGLED_BYTES => Err(Refusal::TooLong),
        _ => Err(Refusal::NotUnderstood),
    }
}

/// Each `S1_` or `T_` repeats an earlier part of the name, so `n` uses of one multiply the length by `n + 1` at most.
fn largest_expansion(symbol: &[u8]) -> f64 {
    let is_id = |byte: &&u8| byte.is_ascii_digit() || byte.is_ascii_uppercase();
    let mut references: Vec<&[u8]> = memchr::memchr2_iter(b'S', b'T', symbol)
        .filter_map(|start| {
            let end = start + 1 + symbol[start + 1..].iter().take(3).take_while(is_id).count();
            (symbol.get(end) == Some(&b'_')).then(|| &symbol[start..end])
        })
        .collect();
    references.sort_unstable();
    references.chunk_by(|a, b| a == b).map(|uses| uses.len() as f64 + 1.0).product::<f64>() * symbol.len() as f64
}

/// The length of the bracketed group that `text` starts with.
pub(super) fn group_length(text: &[u8]) -> usize {
    let mut depth = 0;
    for (at, &byte) in text.iter().enumerate() {
        let before = &text[..at];
        let in_operator = before.ends_with(b"-")
            || before.ends_with(b"operator")
            || before.strip_suffix(&[byte]).is_some_and(|it| it.ends_with(b"operator"));
        match byte {
            b'(' => depth += 1,
            b')' => depth -= 1,
            b'<' if !in_operator => depth += 1,
            b'>' if !in_operator => depth -= 1,
            _ => {}
        }
        if depth == 0 {
            return at + 1;
        }
    }
    text.len()
}

/// Text that refuses to grow past the limit, which stops the demangler that is writing to it.
#[derive(Default)]
pub(super) struct Capped(pub String);

impl std::fmt::Write for Capped {
    fn write_str(&mut self, text: &str) -> std::fmt::Result {
        self.0.push_str(text);
        if self.0.len() > MAX_DEMANGLED_BYTES { Err(std::fmt::Error) } else { Ok(()) }
    }
}
