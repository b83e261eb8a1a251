//! Names short enough for a table: no parameters, return type or template arguments.

use super::cpp::{self, group_length};
use super::mangling::{full_text, rust};
use super::suffixes::{coroutine_part, without_clone_suffix, without_version};
use crate::support::text::lossy;

/// What a short name keeps of template arguments.
#[derive(Clone, Copy, PartialEq)]
pub enum Templates {
    Bare,
    /// Each template keeps the bare name of its first argument.
    FirstArguments,
}

pub fn short(symbol: &[u8]) -> String {
    shortened(symbol, Templates::Bare)
}

pub fn shortened(symbol: &[u8], templates: Templates) -> String {
    if let Some(name) = rust(symbol) {
        return simplified(&name, templates);
    }
    if let Some((coroutine, part)) = coroutine_part(symbol) {
        return shortened(coroutine, templates) + &lossy(part);
    }
    let symbol = without_version(symbol);
    let end = memchr::memchr(b'@', symbol).unwrap_or(symbol.len());
    let base = without_clone_suffix(&symbol[..end]);
    if !base.starts_with(b"_Z") {
        // GCC's DWARF spells out the arguments of a template that has no linkage name.
        return if symbol.contains(&b'<') { simplified(&lossy(symbol), templates) } else { lossy(symbol) };
    }
    let name = match cpp::without_signature(base) {
        Some(name) => simplified(&name, templates),
        None => without_return_type(&simplified(&full_text(base), Templates::Bare)).into(),
    };
    name + &lossy(&symbol[base.len()..])
}

/// In a simplified name, the only other blanks are those within an operator's name.
fn without_return_type(name: &str) -> &str {
    let head = &name[..name.find("operator").unwrap_or(name.len())];
    &name[head.rfind(' ').map_or(0, |blank| blank + 1)..]
}

/// `std::map<int, int>::operator[]` becomes `std::map::operator[]`, and Rust's `<Vec<T> as Drop>::drop` becomes `Vec::drop`.
/// Parameter lists and libstdc++'s inline namespace go too.
pub fn simplified(name: &str, templates: Templates) -> String {
    let name = name.replace("(anonymous namespace)::", "").replace("__cxx11::", "").replace("[abi:cxx11]", "");
    let mut short = String::new();
    let mut rest = name.as_str();
    while let Some(next) = rest.chars().next() {
        let taken = if short.ends_with("operator")
            && let Some(operator) = OPERATORS.iter().find(|it| rest.starts_with(**it))
        {
            short.push_str(operator);
            operator.len()
        } else if matches!(next, '<' | '(') {
            let group = &rest[..group_length(rest.as_bytes())];
            let inside = group[1..].strip_suffix(['>', ')']).unwrap_or_default();
            if next == '<' && short.is_empty() && rest[group.len()..].starts_with("::") {
                short.push_str(implementing_type(inside));
            } else if short.is_empty() {
                short.push_str(group);
            } else if next == '<' && templates == Templates::FirstArguments {
                short += &format!("<{}>", simplified(inside, Templates::Bare).split(',').next().unwrap_or_default());
            } else if short.ends_with("::") {
                short.truncate(short.len() - 2);
            }
            group.len()
        } else {
            short.push(next);
            next.len_utf8()
        };
        rest = &rest[taken..];
    }
    short.replace(" const::", "::").trim_end().trim_end_matches(" const").into()
}

const OPERATORS: &[&str] = &["()", "<=>", "<<=", "<<", "<=", "<"];

fn implementing_type(path: &str) -> &str {
    let implementor = path.split(" as ").next().unwrap_or(path);
    implementor.split('<').next().unwrap_or(implementor)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arguments_go_and_operators_stay() {
        for (long, expected) in [
            ("std::map<int, std::less<int> >::operator[]", "std::map::operator[]"),
            ("std::operator< <char, int>", "std::operator<"),
            ("A<int>::operator<<", "A::operator<<"),
            ("f(int) const::{lambda(int)#1}::operator()<int*>", "f::{lambda#1}::operator()"),
            ("<alloc::vec::Vec<T> as core::ops::Drop>::drop", "alloc::vec::Vec::drop"),
            ("words::count::<u64, fn() -> u8>", "words::count"),
            ("<unattributed>", "<unattributed>"),
        ] {
            assert_eq!(simplified(long, Templates::Bare), expected);
        }
    }

    #[test]
    fn clones_keep_their_suffix() {
        assert_eq!(short(b"_ZN1AIiE3runEi.isra.0"), "A::run.isra.0");
    }

    #[test]
    fn a_coroutines_body_is_named_after_it() {
        assert_eq!(short(b"_Z5fetchPZ5fetchiE15_Z5fetchi.Frame.actor"), "fetch.actor");
        assert_eq!(short(b"_ZN2db4scanEPZNS_4scanEvE19_ZN2db4scanEv.frame.destroy"), "db::scan.destroy");
    }
}
