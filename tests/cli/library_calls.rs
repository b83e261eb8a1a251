//! `gmonr run --library-calls`.

use crate::support::scenes::{Report, with_program, with_scenes};
use crate::support::{assert_has, have, named};

/// Only x86-64 tells a call through the offset table from one through a pointer.
const WAYS_TO_CALL: &[&str] = if cfg!(target_arch = "x86_64") {
    &[
        "gcc",
        "gcc -pg",
        "gcc -Wl,-z,now",
        "gcc -fno-pie -no-pie",
        "gcc -fno-plt",
        "gcc -fcf-protection -Wl,-z,ibtplt",
        "gcc -fuse-ld=gold",
        "gcc -fuse-ld=lld",
        "gcc -fuse-ld=mold",
        "clang -fno-plt",
    ]
} else {
    &["gcc", "gcc -pg", "gcc -Wl,-z,now", "gcc -fno-pie -no-pie", "gcc -mbranch-protection=standard"]
};

#[test]
fn calls_are_counted_by_their_site_however_the_program_was_linked() {
    for compile in WAYS_TO_CALL {
        let Some(folder) = with_program(&format!("{compile} -fno-builtin"), "library_calls.c") else { return };
        folder.record("--library-calls ./app counts").assert_calls("strlen", 200_007).assert_calls("free", 1);
        let callers = folder.json("top --callers ^strlen$");
        assert_eq!(
            ["often", "seldom"].map(|name| named(&callers["functions"][0]["rows"], name)["calls"].as_u64()),
            [Some(200_000), Some(7)]
        );
        folder.record("--library-calls ./app is_undisturbed").assert_calls("vfork", 1);
    }
}

fn is_partial(report: &Report, name: &str) -> bool {
    named(&report.0["rows"], name)["calls_are_partial"] == true
}

#[test]
fn a_function_that_can_be_called_through_a_pointer_has_a_partial_count() {
    let Some(folder) = with_program("gcc -fno-builtin", "library_calls.c") else { return };
    let report = folder.record("--library-calls ./app counts");
    assert_eq!(["strlen", "pthread_join"].map(|name| is_partial(&report, name)), [true, false]);
}

#[test]
fn the_gate_on_calls_owns_up_to_those_that_only_samples_show() {
    let Some(folder) = with_scenes("gcc") else { return };
    let source = r#"#include <dlfcn.h>
        #include <stdlib.h>
        #include "programs/spin.h"
        int main(int count, char **words) {
            long (*draw)(void) = dlsym(0, "random");
            FOR_CPU_MS(atoi(words[1])) for (int turn = 0; turn < 100000; turn++) draw();
            return random() < 0;
        }"#;
    folder.write("a.c", source).shell("gcc -O2 a.c -ldl -o app").bytes();
    for (side, milliseconds) in [("old", 100), ("new", 200)] {
        let report = folder.record(&format!("--library-calls -o {side} ./app {milliseconds}"));
        assert!(is_partial(report.assert_calls("random", 1).assert_calls("dlsym", 1), "random"));
    }
    let gate = folder.gmonr("diff --fail-if-more-calls 100000 old new");
    assert_has(&gate.stderr(), &["weak-gate", "may have missed calls to random"]);
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs an x86-64 processor")]
fn calls_through_an_unknown_kind_of_plt_are_owned_up_to() {
    let Some(folder) = with_program("gcc -fno-builtin", "library_calls.c").filter(|_| have(&["ld.lld"])) else {
        return;
    };
    let script =
        "gcc -O2 -fno-builtin -fuse-ld=lld -Wl,-z,retpolineplt,-z,now programs/library_calls.c -pthread -ldl -o app
        for side in old new; do $GMONR run --library-calls -o $side ./app counts; done";
    folder.shell(script).bytes();
    assert_has(&folder.gmonr("diff --fail-if-more-calls 5 old new").stderr(), &["weak-gate"]);
}

#[test]
fn a_call_of_the_clock_belongs_to_the_c_library_and_not_to_the_vdso() {
    let Some(folder) = with_program("gcc", "library_calls.c") else { return };
    let report = folder.record("--library-calls ./app loads");
    let rows = crate::support::rows(&report.0["rows"]);
    let row = rows.iter().find(|row| row["name"] == "clock_gettime" && row["calls"] == 6).unwrap();
    assert_eq!(row["module"], "libc.so.6");
}

#[test]
fn a_fixed_programs_stand_in_for_a_function_counts_each_call_once() {
    let Some(folder) = with_scenes("gcc") else { return };
    let library = "#include <stdlib.h>\nvoid in_library(void) { free(malloc(1)); }";
    let program = r#"#include <stdio.h>
        #include <stdlib.h>
        void in_library(void), *(*volatile take)(size_t);
        int main(void) { take = malloc, take(1), malloc(1), in_library(), fclose(fopen("/dev/null", "r")); }"#;
    let no_plt = if cfg!(target_arch = "x86_64") { "-fno-plt" } else { "" };
    let script = format!(
        "gcc -fno-builtin -shared -fPIC {no_plt} own.c -o own.so; gcc -w -fno-builtin -fno-pie -no-pie a.c ./own.so -o app"
    );
    folder.write("own.c", library).write("a.c", program).shell(&script).bytes();
    folder.record("--library-calls ./app").assert_calls("fopen", 1).assert_calls("malloc", 3);
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs an x86-64 processor")]
fn bytes_that_only_look_like_a_call_stay_as_they_are() {
    let Some(folder) = with_program("gcc", "library_calls.c") else { return };
    folder.shell("./app has_a_lookalike").bytes();
    folder.record("--library-calls ./app has_a_lookalike").assert_calls("getppid", 1);
}

#[test]
fn an_address_that_is_both_called_and_compared_stays_the_functions_own() {
    let Some(folder) = with_program("clang -fno-plt", "library_calls.c") else { return };
    folder.record("--library-calls ./app calls_and_compares");
}

#[test]
fn nothing_is_counted_without_the_option() {
    let Some(folder) = with_program("gcc -pg -fno-builtin", "library_calls.c") else { return };
    assert_eq!(folder.record("./app counts").assert_calls("often", 2).sum_or_zero("strlen", "calls"), 0.0);
}

#[test]
fn a_plug_ins_calls_are_counted_and_an_exception_passes() {
    let Some(folder) = with_program("gcc", "library_calls.c").filter(|_| have(&["g++"])) else { return };
    folder.record("--library-calls ./app loads").assert_calls("in_first", 3).assert_calls("clock_gettime", 6);
    folder.shell("g++ -O2 programs/heap.cpp -o app").bytes();
    folder.record("--library-calls ./app throws").assert_calls("__cxa_begin_catch", 1);
}

#[test]
fn a_plug_in_that_registers_itself_has_its_calls_counted() {
    let Some(folder) = with_scenes("gcc") else { return };
    let host = r#"#include <dlfcn.h>
        void (*hook)(void);
        int main(void) { dlopen("./plugin.so", RTLD_NOW); hook(); }"#;
    let plugin = "#include <unistd.h>
        extern void (*hook)(void);
        static void run(void) { for (int turn = 0; turn < 77; turn++) getppid(); }
        __attribute__((constructor)) static void announce(void) { hook = run; }";
    let script = "gcc -rdynamic host.c -o app; gcc -shared -fPIC plugin.c -o plugin.so";
    folder.write("host.c", host).write("plugin.c", plugin).shell(script).bytes();
    folder.record("--library-calls ./app").assert_calls("getppid", 77);
}

#[test]
fn a_library_that_counts_its_own_calls_is_not_counted_twice() {
    let Some(folder) = with_scenes("gcc -pg") else { return };
    folder.record("--library-calls ./app libraries").assert_calls("in_library", 1);
}

#[test]
fn the_gates_on_calls_and_on_growth_need_no_pg() {
    let Some(folder) = with_program("gcc", "library_calls.c") else { return };
    let source = "#include <stdlib.h>\n#include <string.h>
        int main(int count, char **words) {
            long size = atol(words[1]), same = 0;
            for (long pair = 0; pair < size * size; pair++) same += !strcmp(words[0], words[pair % count]);
            return !same;
        }";
    let script =
        "gcc -O1 -g a.c -o app; for size in 100 1000; do $GMONR run --library-calls -o $size ./app $size; done";
    folder.write("a.c", source).shell(script).bytes();
    folder.gmonr("diff --scale 10 --fail-if-growth-above 1.5 100 1000").assert_fails(3, &["strcmp"]);
    folder.gmonr("diff --fail-if-more-calls 10 100 1000").assert_fails(3, &["strcmp"]);
}

#[test]
fn the_gate_on_calls_refuses_sides_of_which_only_one_counts_them() {
    let Some(folder) = with_program("gcc -pg -fno-builtin", "library_calls.c") else { return };
    folder.shell("$GMONR run -o old ./app counts; $GMONR run --library-calls -o new ./app counts").bytes();
    folder.gmonr("diff --fail-if-more-calls 5 old new").assert_fails(1, &["only the new side", "--library-calls"]);
}

#[test]
fn a_static_program_is_said_to_have_no_counts() {
    let Some(folder) = with_program("gcc -pg -static", "library_calls.c") else { return };
    let run = folder.record("--library-calls ./app counts");
    assert_has(&run.assert_note("uncounted-library-calls").0["notes"].to_string(), &["linked dynamically"]);
}
