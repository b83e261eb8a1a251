//! `gmonr diff` says what changed in a function's machine code.

use serde_json::{Value, json};

use crate::support::{Folder, RECORDER, assert_has, have, named};

/// Builds `old` and `new` with `NEW` as 0 and as 1, and records each once.
fn recorded(source: &str, flags: [&str; 2]) -> Option<Folder> {
    if !have(&[RECORDER, "gcc"]) {
        return None;
    }
    let folder = Folder::with("cycles");
    folder.write("app.c", format!("#include \"programs/spin.h\"\n{source}"));
    for (number, side) in ["old", "new"].into_iter().enumerate() {
        folder.shell(&format!("gcc -g -DNEW={number} {} app.c -o {side}", flags[number])).bytes();
        folder.record(&format!("-o {side}.run ./{side}"));
    }
    Some(folder)
}

#[test]
fn code_that_only_moved_is_the_same_and_another_constant_is_not() {
    let source = r#"
        #if NEW
        char filler[5000] = {1};
        void pushes_the_rest_along(void) { __asm__ volatile(".skip 24, 0x90"); }
        #endif
        volatile int table[64] = {1}, milliseconds = NEW ? 400 : 40;
        APART void moved(void) { SPIN(milliseconds) table[turn & 63]++; }
        APART void edited(void) { SPIN(40) table[turn & 63] += 5 + NEW; }
        int main(void) { moved(); edited(); return 0; }"#;
    for flags in ["-O2", "-O2 -fno-pie -no-pie"] {
        let Some(folder) = recorded(source, [flags; 2]) else { return };
        let document = folder.json("diff old.run new.run");
        let same_code = |name| named(&document["rows"], name)["same_code"].clone();
        assert_eq!(["moved", "edited"].map(same_code), [json!(true), json!(false)], "{flags}");
        assert_has(summary(&document), &["moved has the same machine code on both sides, so look at its data"]);
        assert!(!folder.note_codes("diff old.run new.run").contains(&"different-flags".into()));
    }
}

#[test]
fn lost_vectors_and_the_flag_that_lost_them_are_named() {
    let source = r#"
        float values[4096];
        APART void scale(float by) { for (int i = 0; i < 4096; i++) values[i] = values[i] * by + 1; }
        int main(void) { FOR_CPU_MS(NEW ? 400 : 80) for (int i = 0; i < 99; i++) scale(0.5); }"#;
    let Some(folder) = recorded(source, ["-O3", "-O3 -fno-tree-vectorize"]) else { return };
    let ran = folder.gmonr("diff old.run new.run");
    assert_has(&ran.text(), &["scale has a loop at app.c:4 that went from 128-bit vector to scalar arithmetic"]);
    assert_has(&ran.stderr(), &["different-flags", "only the new build has -fno-tree-vectorize."]);
}

#[test]
fn a_cause_that_only_the_slower_side_has_is_named() {
    let source = r#"
        volatile long sink;
        APART void sum(void) { for (long i = 0; i < 100000; i++) sink = i * 3; }
        int main(void) { FOR_CPU_MS(NEW ? 400 : 80) sum(); }"#;
    let Some(folder) = recorded(source, ["-O2", "-O0"]) else { return };
    assert_has(summary(&folder.json("diff old.run new.run")), &["sum now loses time to the lack of optimization"]);
    assert_has(summary(&folder.json("diff new.run old.run")), &["sum no longer loses time"]);
}

fn summary(document: &Value) -> &str {
    document["summary"].as_str().unwrap()
}
