//! What compilers and linkers add to a function's symbol: the suffixes of clones and parts, and versions.

use bstr::ByteSlice;

use super::mangling::{is_mangled, rust_length};

/// Go's and Java's names have dots too, so a plain name is cut only before one of these or a number.
const CLONE_SUFFIXES: &str = "__part __uniq _loopfn _omp_cpyfn _omp_fn argelim argprom clone cold constprop default eh isra \
    llvm localalias lto_priv omp_outlined omp_outlined_debug__ part popcnt resolver simdclone specialized";
/// How `target_clones` starts its suffixes.
const INSTRUCTION_SETS: [&str; 6] = ["arch_", "avx", "bmi", "fma", "sse", "ssse"];

/// The symbol without a version such as `@@GLIBC_2.2.5`. `@plt` and the `@8` of Windows are part of the name.
pub fn without_version(symbol: &[u8]) -> &[u8] {
    let Some(at) = memchr::memchr(b'@', symbol).filter(|&at| at > 0) else { return symbol };
    let version = symbol[at..].trim_start_with(|c| c == '@');
    let is_version = version.first().is_some_and(u8::is_ascii_alphabetic)
        && version.iter().all(|byte| byte.is_ascii_alphanumeric() || b"_.".contains(byte));
    if is_version && version != b"plt" { &symbol[..at] } else { symbol }
}

/// The symbol without its version, and without what marks a clone or a part: `.isra.0`, `.cold`, `._omp_fn.1`.
pub fn without_clone_suffix(symbol: &[u8]) -> &[u8] {
    let symbol = without_version(symbol);
    // Rust's first scheme has dots of its own, before the hash. So has the body of a coroutine, which is no clone.
    let own_dots = rust_length(symbol).or_else(|| Some(symbol.len() - coroutine_part(symbol)?.1.len() + 1));
    let mut dots = memchr::memchr_iter(b'.', symbol).filter(|&dot| dot >= own_dots.unwrap_or(1));
    // These hold the name of a file, as `libc.so.6+0x9a3c0` does for a function without a symbol.
    let names_a_file = || symbol.starts_with(b"_GLOBAL_") || symbol.starts_with(b"<") || symbol.contains(&b'+');
    match dots.find(|&dot| is_mangled(symbol) || starts_with_a_suffix(&symbol[dot + 1..])) {
        Some(dot) if !names_a_file() && !symbol.starts_with(b".") => &symbol[..dot],
        _ => symbol,
    }
}

fn starts_with_a_suffix(text: &[u8]) -> bool {
    let word = &text[..memchr::memchr(b'.', text).unwrap_or(text.len())];
    let is_lower_case = word.iter().all(|&byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'));
    word.iter().all(u8::is_ascii_digit)
        || CLONE_SUFFIXES.split_whitespace().any(|suffix| suffix.as_bytes() == word)
        || (is_lower_case && INSTRUCTION_SETS.iter().any(|set| word.starts_with_str(set)))
}

/// GCC names a coroutine's body after the type of its frame, whose name holds the coroutine's own symbol:
/// `_Z5fetchPZ5fetchiE15_Z5fetchi.Frame.actor`. Gives that symbol, and the text from `.actor` or `.destroy` on.
pub(super) fn coroutine_part(symbol: &[u8]) -> Option<(&[u8], &[u8])> {
    const MARKS: [&str; 2] = [".Frame", ".frame"];
    let dot = memchr::memchr(b'.', symbol).filter(|_| is_mangled(symbol))?;
    let end = dot + MARKS.iter().find(|mark| symbol[dot..].starts_with_str(mark))?.len();
    let start = (0..dot).rev().filter(|&start| !symbol[start].is_ascii_digit()).find(|&start| {
        symbol[..start].last().is_some_and(u8::is_ascii_digit)
            && symbol[..start].ends_with_str((end - start).to_string())
    })?;
    Some((&symbol[start..dot], &symbol[end + symbol[end..].find_byte(b'.')?..]))
}

/// GCC calls the body of an OpenMP region `NAME._omp_fn.N`.
pub fn is_gcc_region(symbol: &[u8]) -> bool {
    memchr::memchr(b'.', symbol).is_some_and(|dot| symbol[dot..].contains_str("._omp_fn."))
}

/// clang calls it `.omp_outlined.`, or from version 17 `NAME.omp_outlined`. Its `_debug__` twin is called directly.
pub fn is_region(symbol: &[u8]) -> bool {
    let Some(suffix) = memchr::memchr(b'.', symbol).map(|dot| &symbol[dot..]) else { return false };
    let is_clangs = [".omp_outlined", ".omp_task_entry"].iter().any(|mark| suffix.contains_str(mark));
    is_gcc_region(suffix) || (is_clangs && !suffix.contains_str("_debug__"))
}

/// The name by which a program calls a function of the C library's, as `strlen` for `__strlen_avx2`.
pub fn as_called(name: &str) -> &str {
    const PREFIXES: [&str; 9] =
        ["__GI_", "__libc_", "_IO_new_", "_IO_", "__isoc99_", "__isoc23_", "__new_", "___", "__"];
    const VARIANTS: [&str; 10] =
        ["_chk", "_sse", "_ssse", "_avx", "_evex", "_erms", "_fma", "_asimd", "_generic", "_sve"];
    let mut name = name.trim_end_matches("@plt");
    if !name.starts_with('_') || name.contains("::") || name.starts_with("__cxa") {
        return name;
    }
    for prefix in PREFIXES {
        name = name.strip_prefix(prefix).unwrap_or(name);
    }
    &name[..VARIANTS.iter().filter_map(|variant| name.find(variant)).min().unwrap_or(name.len())]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn suffixes_and_versions_go() {
        for (symbol, bare) in [
            ("hot.constprop.0.isra.0", "hot"),
            ("inner.3", "inner"),
            ("dot.arch_haswell", "dot"),
            ("_Z3hoti.anything", "_Z3hoti"),
            ("pthread_cond_wait@@GLIBC_2.3.2", "pthread_cond_wait"),
            ("memcpy@GLIBC_2.2.5", "memcpy"),
            ("_Z5fetchPZ5fetchiE15_Z5fetchi.Frame.actor.cold", "_Z5fetchPZ5fetchiE15_Z5fetchi.Frame.actor"),
            ("_ZN9$LT$a..b$GT$3fmt17h0123456789abcdefE.llvm.7", "_ZN9$LT$a..b$GT$3fmt17h0123456789abcdefE"),
        ] {
            assert_eq!(without_clone_suffix(symbol.as_bytes()).as_bstr(), bare);
        }
    }

    #[test]
    fn other_dots_stay() {
        for symbol in [
            ".omp_outlined.",
            ".omp_outlined..3",
            "main.(*T).run",
            "runtime.mallocgc",
            "libgomp.so.1.0.0+0x1ef10",
            "memcpy@plt",
            "WinMain@16",
            "JS:*walk /srv/app.js:3:14",
        ] {
            assert_eq!(without_clone_suffix(symbol.as_bytes()).as_bstr(), symbol);
        }
    }
}
