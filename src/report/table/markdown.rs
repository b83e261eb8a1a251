//! Tables and text as GitHub's Markdown.

use std::io::{self, Write};

use super::{Column, Table};

impl Table {
    pub(super) fn write_markdown(&self, out: &mut impl Write) -> io::Result<()> {
        let mut write_row = |cells: Vec<String>| writeln!(out, "| {} |", cells.join(" | "));
        write_row(self.columns.iter().map(|(title, _)| title.clone()).collect())?;
        write_row(
            self.columns
                .iter()
                .map(|(_, kind)| if matches!(kind, Column::Number | Column::Spare) { "--:" } else { "---" }.into())
                .collect(),
        )?;
        self.rows.iter().try_for_each(|(cells, _)| {
            let cells = cells.iter().zip(&self.columns).map(|(cell, (_, kind))| {
                let quote = if matches!(kind, Column::Name | Column::Source) { code_span } else { escape };
                // Inside a table, even a code span needs its `|` escaped.
                cell.lines().map(|line| quote(line).replace('|', r"\|")).collect::<Vec<_>>().join("<br>")
            });
            write_row(cells.collect())
        })
    }
}

pub(super) fn escape(text: &str) -> String {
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

fn code_span(text: &str) -> String {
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
        assert_eq!(escape("Note: <b>x_y</b>"), r"Note: \<b\>x\_y\</b\>");
    }
}
