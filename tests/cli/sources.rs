//! `annotate` and `inlines` show the right text and the right places.

use crate::support::gmon::Gmon;
use crate::support::{Folder, assert_close, assert_has, have, named, number, rows, sum};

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

#[test]
fn a_function_inlined_into_itself_lists_those_calls_and_one_that_was_split_does_not() {
    if !have(&["gcc"]) {
        return;
    }
    let source = "volatile int sink;
        int fib(int n) { return n < 2 ? n : fib(n - 1) + fib(n - 2); }
        int split(int n) {
            if (__builtin_expect(!n, 1)) return 0;
            for (int i = 0; i < n; i++) { sink = i * n; sink += i / n; sink ^= n; sink -= i % n; sink |= 3; sink *= n; }
            return sink;
        }
        int main(void) { int (*volatile call)(int) = fib; return split(sink) + call(sink); }";
    let inlined = &Folder::built("gcc -O2 -g -pg", source).json("inlines --all exe")["inlined"];
    let sites = |name| {
        let sites = rows(&named(inlined, name)["sites"]).iter();
        sites.map(|site| format!("{}:{}", site["caller"].as_str().unwrap(), site["line"])).collect::<Vec<_>>()
    };
    assert_eq!([sites("fib"), sites("split")], [["fib:2"], ["main:8"]]);
}

#[test]
fn samples_without_a_line_get_a_row_so_that_the_rows_add_up() {
    let (folder, mut profile) = (Folder::with("work_tree_clang"), Gmon::of("work_tree_clang"));
    profile.bins.fill(1);
    folder.write("gmon.out", profile.bytes());
    for function in rows(&folder.json("annotate -f . --limit 0 exe")["functions"]) {
        assert_close(sum(&function["lines"], "self_seconds"), number(&function["self_seconds"]), 1e-9);
    }
    assert_has(&folder.gmonr("annotate -f . --limit 0 exe").text(), &["(no line)"]);
}

#[test]
fn another_file_of_the_same_name_is_never_shown() {
    if !have(&["gcc"]) {
        return;
    }
    let folder = Folder::with("cycles");
    for side in ["left", "right"] {
        let text = format!(
            "void leaf(void);\nstatic void helper(void) {{}}\nvoid {side}(void) {{\nleaf(); /* {side} */\n}}\n"
        );
        folder.write(&format!("src/{side}/util.c"), text);
    }
    folder.write(
        "src/main.c",
        "void left(void), right(void); void leaf(void) {}\nint main(void) {\nleft(); right();\n}\n",
    );
    folder.shell("gcc -g -pg src/main.c src/*/util.c -o exe; ./exe; mv src moved").bytes();
    let texts = |options| ["left", "right"].map(|function| calling_lines(&folder, options, function).remove(0));
    let [left, right] = ["left", "right"].map(|side| Some(format!("leaf(); /* {side} */")));
    assert_eq!(texts("-I moved"), [left.clone(), right.clone()]);
    assert_eq!(texts("-I moved/left:moved/right"), [left.clone(), right]);
    assert_eq!(texts("-I moved/left"), [left, None]);

    folder.write("main.c", "/* Another program. */\n\nint main(void) {\n}\n");
    assert_eq!(calling_lines(&folder, "", "main"), [None]);
    assert!(folder.note_codes("annotate -f main exe").contains(&"missing-source".into()));
    assert_eq!(calling_lines(&folder, "-I moved", "main"), [Some("left(); right();".into())]);
}
