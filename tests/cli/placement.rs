//! Samples and calls go to the right function where a `gmon.out` leaves their place open.

use crate::support::gmon::Gmon;
use crate::support::{Folder, elf, have, named, number, rows};

#[test]
fn a_call_through_a_pointer_names_its_caller_wherever_the_functions_end() {
    if !have(&["gcc"]) {
        return;
    }
    for call in ["(*f)()", "f[3]()", "f[40]()", "f[s & 1]()", "global()"] {
        let padded = |i| format!("void from{i}(F *f) {{ {call}; __asm__ volatile(\".skip {}, 0x90\"); }}\n", i + 1);
        let source = format!(
            "typedef void (*F)(void); volatile long s; void target(void) {{}} F global = target, table[41];\n{}
             int main(void) {{ table[0] = table[3] = table[40] = target; {} }}",
            (0..32).map(padded).collect::<String>(),
            (0..32).map(|i| format!("from{i}(table);")).collect::<String>()
        );
        let report = Folder::built("gcc -O1 -fno-inline -pg", &source).json("--exact exe");
        let id = |name: &str| &named(&report["functions"], name)["id"];
        let mut callers: Vec<_> = rows(&report["arcs"]).iter().filter(|arc| &arc["callee"] == id("target")).collect();
        callers.retain(|arc| arc["calls"] == 1 && (0..32).any(|i| &arc["caller"] == id(&format!("from{i}"))));
        assert_eq!(callers.len(), 32, "{call}");
    }
}

#[test]
fn a_range_allows_for_every_call_that_shares_a_record() {
    if !have(&["gcc"]) {
        return;
    }
    // Both calls return into the same 16 bytes, so they are one record, and the second takes all the time.
    let source = r#"static int calls;
        __attribute__((noipa)) void work(void) { if (calls++) for (volatile int i = 0; i < 500000000; i++); }
        static inline __attribute__((always_inline)) void cheap(void) { work(); }
        static inline __attribute__((always_inline)) void costly(void (*f)(void)) { CALL; }
        __attribute__((noipa)) void both(void (*f)(void)) { __asm__ volatile(".p2align 4"); cheap(); costly(f); calls++; }
        int main(void) { both(work); }"#;
    for call in ["work()", "f()"] {
        let top = Folder::built(&format!("gcc -O1 -g -pg '-DCALL={call}'"), source).json("top exe");
        let work = number(&named(&top["rows"], "work")["self_seconds"]);
        assert!(work > 0.0 && number(&named(&top["rows"], "costly")["inclusive_high_seconds"]) >= work, "{call}");
        assert_eq!(named(&top["rows"], "cheap")["inclusive_low_seconds"], 0.0, "{call}");
    }
}

#[test]
fn a_build_is_not_called_mismatched_for_how_it_calls_the_runtime() {
    if !have(&["gcc", "clang"]) {
        return;
    }
    let plain = "void hot(void) {} int main(void) { hot(); }";
    let own_range = "#include <sys/gmon.h>\nvoid hot(void) {} void after(void) {}
        int main(void) { _mcleanup(); monstartup((unsigned long)hot, (unsigned long)after); hot(); }";
    for (command, source) in [
        ("clang -pg -mcmodel=large", plain),
        ("gcc -pg -mcmodel=large", plain),
        ("gcc -pg", own_range),
        ("gcc -pg -static", own_range),
    ] {
        assert!(
            !Folder::built(command, source).note_codes("top exe").contains(&"mismatched-binary".into()),
            "{command}"
        );
    }
}

#[test]
fn a_shared_bin_goes_to_the_code_that_can_have_run() {
    let (folder, original) = (Folder::with("cycles"), Gmon::of("cycles"));
    let samples_at_the_start_of = |function: &str, arcs: Vec<[u64; 3]>| {
        let start = elf::address_of(&folder.read("exe"), function);
        let profile = Gmon { low: start - 4, high: start + 4, bins: vec![100], arcs, ..original.clone() };
        let top = folder.write("gmon.out", profile.bytes()).json("top exe");
        let sampled = rows(&top["rows"]).iter().filter(|row| number(&row["self_samples"]) > 0.0);
        sampled.map(|row| format!("{} {}", row["name"].as_str().unwrap(), row["self_samples"])).collect::<Vec<_>>()
    };
    assert_eq!(samples_at_the_start_of("burn", original.arcs.clone()), ["burn 100.0"]);
    assert_eq!(samples_at_the_start_of("read_pair", original.arcs.clone()).len(), 2);

    let [read_pair, read_list] = ["read_pair", "read_list"].map(|name| elf::address_of(&folder.read("exe"), name));
    let mut without_read_pair = original.arcs.clone();
    without_read_pair.retain(|arc| !arc[..2].iter().any(|end| (read_pair - 15..read_list).contains(end)));
    assert_eq!(samples_at_the_start_of("read_pair", without_read_pair), ["burn 100.0"]);
}

#[test]
fn the_end_of_a_stub_takes_no_samples_from_the_next() {
    let folder = Folder::with("cycles");
    let second_stub = elf::address_of(&folder.read("exe"), "_init") + 0x40;
    let rows_for = |low| {
        let profile = Gmon { low, high: low + 4, bins: vec![100], arcs: Vec::new(), ..Gmon::of("cycles") };
        let top = folder.write("gmon.out", profile.bytes()).json("top exe");
        rows(&top["rows"]).iter().map(|row| row["name"].as_str().unwrap().to_owned()).collect::<Vec<_>>()
    };
    assert!(rows_for(second_stub)[0].ends_with("@plt"));
    assert_ne!(rows_for(second_stub - 8), rows_for(second_stub));
    assert_eq!(rows_for(second_stub - 2), rows_for(second_stub));
}

#[test]
fn a_function_in_many_sections_is_one_function() {
    if have(&["clang"]) {
        let source = "__attribute__((noinline)) void hot(int n) { for (volatile int i = 0; i < n; i++); }
            int main(void) { for (volatile int i = 0; i < 4; i++) hot(40000000); }";
        let folder = Folder::built("clang -O1 -g -pg -fbasic-block-sections=all", source);
        let (top, report) = (folder.json("top exe"), folder.json("--exact exe"));
        assert!(rows(&report["functions"]).iter().all(|row| ["hot", "main"].contains(&row["name"].as_str().unwrap())));
        assert_eq!(named(&top["rows"], "main")["inclusive_low_seconds"], top["total_seconds"]);
    }
}
