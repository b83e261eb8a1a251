//! Notes: what the reader must know to read a report rightly. `docs/notes.md` lists them.

use std::path::Path;

use schemars::JsonSchema;
use serde::Serialize;

/// Fewer than this give only rough times.
pub const FEW_SAMPLES: u64 = 30;

/// Something that changes how the report should be read.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Note {
    /// The kind of note, such as `inlined-time`. Codes are stable; the texts are not.
    pub code: &'static str,
    /// The cause, with this profile's names and figures.
    pub message: String,
    /// The next step.
    pub hint: String,
}

impl Note {
    pub(crate) fn new(code: &'static str, message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self { code, message: message.into(), hint: hint.into() }
    }
}

/// As a word of a command that can be pasted. A name that would pass for an option or an argument file gets `./`.
pub fn quoted(path: &Path) -> String {
    let mut text = path.to_string_lossy();
    if text.starts_with(['-', '@']) && text != "-" {
        text = format!("./{text}").into();
    }
    shlex::try_quote(&text).map_or_else(|_| text.to_string(), Into::into)
}

pub fn percent(share: f64) -> String {
    if share > 0.0 && share <= 0.005 {
        return "<1%".into();
    }
    // "100%" would deny that there is a rest.
    let share = if (0.99..0.999).contains(&share) { 0.99 } else { share };
    format!("{:.0}%", 100.0 * share)
}

/// In the unit that suits it, as in `1.5 µs`.
pub fn duration(seconds: f64) -> String {
    let (scale, unit) =
        [(1.0, "s"), (1e-3, "ms")].into_iter().find(|&(scale, _)| seconds >= scale).unwrap_or((1e-6, "µs"));
    format!("{:.1} {unit}", seconds / scale)
}
