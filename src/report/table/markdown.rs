//! Keeps text from being read as GitHub's Markdown.

/// A command of gmonr's in backticks stays code.
pub(super) fn escape(text: &str) -> String {
    let command = text.find("`gmonr ").and_then(|start| Some((start, text[start + 1..].split_once('`')?)));
    match command {
        Some((start, (command, rest))) => {
            [escape_words(&text[..start]), code_span(command), escape_words(rest)].concat()
        }
        None => escape_words(text),
    }
}

fn escape_words(text: &str) -> String {
    let escape_word = |word: &str| match may_become_a_link(word) {
        true => code_span(word),
        false => word.chars().flat_map(|c| r"\`*_<>[]&~$".contains(c).then_some('\\').into_iter().chain([c])).collect(),
    };
    text.split(' ').map(escape_word).collect::<Vec<_>>().join(" ")
}

/// GitHub looks for mentions, issues, addresses and emoji after it has removed the backslashes, but not in code.
fn may_become_a_link(word: &str) -> bool {
    let word = word.to_lowercase();
    ["@", "#", "gh-", "://", "www."].iter().any(|mark| word.contains(mark)) || word.matches(':').count() > 1
}

pub(super) fn code_span(text: &str) -> String {
    let longest_run = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let (fence, space) = ("`".repeat(longest_run + 1), if longest_run > 0 { " " } else { "" });
    format!("{fence}{space}{text}{space}{fence}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_github_would_link_is_written_as_code() {
        for word in ["@name", "memcpy@plt", "#12", "{lambda#1}", "GH-7", "https://a.b", "www.a.b", "std::thread::join"]
        {
            assert_eq!(escape(&format!("in {word} now")), format!("in `{word}` now"));
        }
        assert_eq!(escape("a`@b"), "`` a`@b ``");
        assert_eq!(escape("Use `gmonr diff './@a b_c'` _now"), r"Use `gmonr diff './@a b_c'` \_now");
        assert_eq!(escape("Note: <b>x_y</b>"), r"Note: \<b\>x\_y\</b\>");
    }
}
