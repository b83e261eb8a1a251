//! Code keeps its names wherever it or its file goes.

use crate::support::{Folder, have};

/// The function takes long enough for gmonr to find its file, on any processor.
fn spinning_in(function: &str) -> String {
    format!("#include \"programs/spin.h\"\nint {function}(void) {{ SPIN(400); return 0; }}")
}

#[test]
fn a_running_program_that_moved_its_code_to_anonymous_memory() {
    if !have(&["gcc", "perf_event_open"]) {
        return;
    }
    let source = r#"#define _GNU_SOURCE
        #include <stdio.h>
        #include <string.h>
        #include <sys/mman.h>
        #include <unistd.h>
        __attribute__((aligned(65536))) void moved(void) { for (;;); }
        __attribute__((aligned(65536))) int main(void) {
            void *copy = memcpy(mmap(NULL, 65536, 7, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), moved, 65536);
            __builtin___clear_cache(copy, copy + 65536);
            mremap(copy, 65536, 65536, MREMAP_MAYMOVE | MREMAP_FIXED, moved);
            fopen("ready", "w"), alarm(60), moved();
        }"#;
    let script = "gcc a.c -o app; ./app & trap \"kill $!\" EXIT; until test -e ready; do sleep 0.05; done
        $GMONR run --format json --pid $! --duration 500ms";
    assert!(Folder::with("cycles").write("a.c", source).report_of(script).sum("moved", "percent") > 50.0);
}

#[test]
fn a_library_that_is_overwritten_in_place() {
    if !have(&["gcc"]) {
        return;
    }
    let host = r#"#include <dlfcn.h>
        int main(int count, char **words) { return ((int (*)(void))dlsym(dlopen("./plug.so", RTLD_NOW), words[1]))(); }"#;
    let folder = Folder::with("cycles");
    for name in ["first", "second"] {
        folder.write("a.c", spinning_in(name)).shell(&format!("gcc -shared -fPIC a.c -o {name}")).bytes();
    }
    let script = "gcc host.c -o host -ldl
        $GMONR run --format json sh -c 'for it in first second; do cp $it plug.so; ./host $it; done; : >plug.so'";
    let run = folder.write("host.c", host).report_of(script);
    assert!(run.sum("first", "percent") > 10.0 && run.sum("second", "percent") > 10.0, "{:#}", run.0);
}

#[test]
fn a_program_beneath_another_root() {
    if !have(&["gcc -static", "unshare", "perf_event_open"]) {
        return;
    }
    let script = "mkdir root; gcc -static a.c -o root/app
        $GMONR run --format json unshare --user --map-root-user chroot root /app";
    let run = Folder::with("cycles").write("a.c", spinning_in("main")).report_of(script);
    assert!(run.sum("main", "percent") > 50.0 && !run.note_codes().contains(&"unrecorded-programs"), "{:#}", run.0);
}
