//! `annotate` and `inlines` show the right text and the right places.

use crate::support::{Folder, have, named, rows};

/// The text of each line that made calls, in the listing of `function`.
fn calling_lines(folder: &Folder, options: &str, function: &str) -> Vec<Option<String>> {
    let listing = folder.json(&format!("annotate -f {function} {options} exe"));
    let lines = rows(&named(&listing["functions"], function)["lines"]).iter().filter(|line| line["calls"] != 0);
    lines.map(|line| line["text"].as_str().map(String::from)).collect()
}

#[test]
fn lines_are_numbered_as_the_compiler_numbers_them() {
    if have(&["gcc"]) {
        let folder = Folder::with("cycles");
        folder.write("cr.c", "/* one\rtwo */\r\nvoid leaf(void) {}\rint main(void) {\nleaf();\r}\n");
        folder.shell("gcc -g -pg cr.c -o exe; ./exe").bytes();
        assert_eq!(calling_lines(&folder, "", "main"), [Some("leaf();".into())]);
    }
}
