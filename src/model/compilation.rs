//! How some code was compiled, as far as its debug information says.

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Compilation {
    pub compiler: Compiler,
    pub language: Language,
    /// GCC records them unless it is told not to, and clang only if it is told to.
    pub flags: Option<Vec<String>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Compiler {
    /// With its major version.
    Gcc(u32),
    Clang,
    Rustc,
    Other,
    /// There is no debug information.
    #[default]
    Unknown,
}

/// Any other counts as C.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Language {
    #[default]
    C,
    Cpp,
    Fortran,
    Rust,
}

impl Compilation {
    /// `producer` is DWARF's, as in `GNU C17 12.2.0 -mtune=generic -g -O2`.
    pub fn new(producer: &str, language: Language) -> Self {
        let words = || producer.split_ascii_whitespace();
        let compiler = if producer.starts_with("GNU ") && !producer.starts_with("GNU AS") {
            words().find_map(|word| word.split_once('.')?.0.parse().ok()).map_or(Compiler::Other, Compiler::Gcc)
        } else if producer.contains("rustc") {
            Compiler::Rustc
        } else if producer.contains("clang") {
            Compiler::Clang
        } else {
            Compiler::Other
        };
        let flags: Vec<_> = words().filter(|word| word.starts_with('-')).map(String::from).collect();
        let are_known = !flags.is_empty() && matches!(compiler, Compiler::Gcc(_) | Compiler::Clang);
        Self { compiler, language, flags: are_known.then_some(flags) }
    }

    /// What follows the first of these prefixes in the last flag that has one.
    pub fn last_flag(&self, prefixes: &[&str]) -> Option<&str> {
        self.flags.iter().flatten().rev().find_map(|flag| prefixes.iter().find_map(|prefix| flag.strip_prefix(prefix)))
    }

    /// As in `2` for `-O2`, if the flags are known.
    pub fn optimization_level(&self) -> Option<&str> {
        self.flags.as_ref().map(|_| self.last_flag(&["-O"]).unwrap_or("0"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_level_holds_and_none_means_zero_only_where_flags_are_recorded() {
        for (producer, compiler, level) in [
            ("GNU C17 12.2.0 -mtune=generic -O3 -g -O1", Compiler::Gcc(12), Some("1")),
            ("GNU Fortran2008 8.5.0 20210514 (Red Hat 8.5.0-4) -g", Compiler::Gcc(8), Some("0")),
            ("GNU C++17 13.1.0", Compiler::Gcc(13), None),
            ("Debian clang version 14.0.6", Compiler::Clang, None),
            ("clang LLVM (rustc version 1.95.0)", Compiler::Rustc, None),
            ("Go cmd/compile go1.19; -N -l", Compiler::Other, None),
        ] {
            let compilation = Compilation::new(producer, Language::C);
            assert_eq!((compilation.compiler, compilation.optimization_level()), (compiler, level), "{producer}");
        }
    }
}
