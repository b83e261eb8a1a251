//! Writing never damages what the user already has.

use crate::support::Folder;

#[test]
fn an_open_descriptor_is_written_where_it_stands() {
    let folder = Folder::with("cycles");
    let stacks = folder.gmonr("export --format folded exe").text();
    for script in [
        "echo before > log; $GMONR export --format folded -o /dev/stdout exe >> log; echo after >> log",
        "{ echo before; $GMONR export --format folded -o /dev/stdout exe; echo after; } > log",
        "{ echo before >&5; $GMONR export --format folded -o /dev/fd/5 exe; echo after >&5; } 5> log",
        "ln -sf /dev/stdout out.folded; { echo before; $GMONR export -o out.folded exe; echo after; } | cat > log",
    ] {
        folder.shell(script).bytes();
        assert_eq!(String::from_utf8(folder.read("log")).unwrap(), format!("before\n{stacks}after\n"), "{script}");
    }
}

#[test]
fn a_replaced_file_keeps_its_mode_and_a_new_one_follows_the_umask() {
    let script = "umask 022; touch a.dot gmon.sum; chmod 600 a.dot; chmod 664 gmon.sum
        $GMONR export -o a.dot exe; $GMONR -s exe; $GMONR export -o new.dot exe
        stat -c %a a.dot gmon.sum new.dot; test -s a.dot -a -s gmon.sum";
    assert_eq!(Folder::with("cycles").shell(script).text(), "600\n664\n644\n");
}

#[test]
fn a_link_stays_a_link_even_if_its_file_is_new() {
    let script = "mkdir out; ln -s graph.dot out/link.dot; $GMONR export -o out/link.dot exe
        test -L out/link.dot -a -s out/graph.dot";
    Folder::with("cycles").shell(script).bytes();
}

#[test]
fn an_export_that_is_killed_while_it_writes_leaves_nothing_behind() {
    let folder = Folder::with("cycles");
    let before = folder.write("page.html", "precious").listing();
    let killed = folder.shell("ulimit -c 0 -f 1; exec $GMONR export -o page.html exe");
    assert_eq!(killed.0.status.code(), None, "{}", killed.stderr());
    assert_eq!((folder.listing(), folder.read("page.html")), (before, b"precious".into()));
}
