//! Rewrites a gprof command line so that clap reads it as getopt would.

use std::collections::VecDeque;
use std::ffi::OsString;

use bstr::ByteVec;
use clap::Command;

use crate::support::error::{Error, Result};
use crate::support::files::read_text;
use crate::support::text::as_path;

/// More than this means that the files include each other.
const MAX_ARGUMENT_FILES: usize = 2000;

/// Expands each `@FILE`, splits clusters, and turns `-pmain` into `-p=main`.
pub fn as_getopt_reads(words: Vec<OsString>, definition: &Command) -> Result<Vec<OsString>> {
    let mut words = with_argument_files(words)?.into_iter();
    let mut rewritten: Vec<_> = words.next().into_iter().collect();
    while let Some(word) = words.next() {
        let mut letters = match word.as_encoded_bytes() {
            [b'-', letters @ ..] if letters.first().is_some_and(u8::is_ascii_alphabetic) => letters,
            other => {
                let ends_options = other == b"--";
                rewritten.push(word);
                if ends_options {
                    rewritten.extend(words.by_ref());
                }
                continue;
            }
        };
        while let [letter, rest @ ..] = letters {
            let option = definition.get_arguments().find(|option| option.get_short() == Some(char::from(*letter)));
            let value = match option.filter(|option| option.get_action().takes_values()) {
                None => None,
                Some(_) if !rest.is_empty() => Some(rest.to_vec()),
                Some(option) if option.is_require_equals_set() => None,
                Some(_) => words.next().map(OsString::into_encoded_bytes),
            };
            letters = if value.is_some() { &[] } else { rest };
            let attached = value.map(|value| [b"=", &value[..]].concat()).unwrap_or_default();
            rewritten.push([&[b'-', *letter], &attached[..]].concat().into_os_string_lossy());
        }
    }
    Ok(rewritten)
}

/// As in gprof, a word whose file does not exist stays as it is.
fn with_argument_files(words: Vec<OsString>) -> Result<Vec<OsString>> {
    let (mut pending, mut expanded, mut files) = (VecDeque::from(words), Vec::new(), 0);
    while let Some(word) = pending.pop_front() {
        let named = word.as_encoded_bytes().strip_prefix(b"@").map(as_path);
        let Some(path) = named.filter(|path| !expanded.is_empty() && path.exists()) else {
            expanded.push(word);
            continue;
        };
        files += 1;
        if files > MAX_ARGUMENT_FILES {
            let cause = "argument files include each other without end";
            return Err(Error::in_file(&path, cause, "remove the @FILE that leads back here"));
        }
        let text = read_text(&path)?;
        let words = split_words(&text).ok_or_else(|| {
            Error::in_file(&path, "a quotation mark is never closed", "close it, or put a backslash before it")
        })?;
        words.into_iter().rev().for_each(|word| pending.push_front(word));
    }
    Ok(expanded)
}

/// GNU's rules, which are not a shell's: there are no comments, and a backslash also escapes within any quotes.
fn split_words(text: &[u8]) -> Option<Vec<OsString>> {
    let (mut words, mut word, mut quote) = (Vec::new(), None::<Vec<u8>>, None);
    let mut bytes = text.iter().copied();
    while let Some(byte) = bytes.next() {
        match (byte, quote) {
            (b'\\', _) => word.get_or_insert_default().extend(bytes.next()),
            (b'\'' | b'"', None) => (quote, _) = (Some(byte), word.get_or_insert_default()),
            _ if quote == Some(byte) => quote = None,
            (_, None) if byte.is_ascii_whitespace() => words.extend(word.take()),
            _ => word.get_or_insert_default().push(byte),
        }
    }
    quote.is_none().then(|| words.into_iter().chain(word).map(Vec::into_os_string_lossy).collect())
}
