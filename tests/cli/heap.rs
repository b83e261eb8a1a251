//! `gmonr run --heap`, on programs whose allocations are known and against Valgrind.

use crate::support::scenes::{Report, with_program, with_scenes};
use crate::support::{Folder, assert_close, assert_has, have, number, rows, timed};

const JEMALLOC: &str = "libjemalloc.so.2";
const MIMALLOC: &str = "libmimalloc.so.2";
const TCMALLOC: &str = "libtcmalloc_minimal.so.4";

fn totals(run: &Report) -> [f64; 4] {
    ["allocations", "allocated_bytes", "peak_bytes", "leaked_bytes"].map(|key| number(&run.0["heap"][key]))
}

fn in_metric(folder: &Folder, metric: &str) -> Report {
    Report(folder.json(&format!("top --metric {metric}")))
}

/// The allocations, their bytes, and the bytes in use at the end.
fn of_valgrind(folder: &Folder, command: &str) -> [f64; 3] {
    let summary = folder.shell(&format!("valgrind {command} 2>&1 >/dev/null | tr -d ,")).text();
    let before = |word: &str| summary.split(word).next().unwrap().rsplit(' ').next().unwrap().parse().expect(&summary);
    [
        before(" allocs"),
        before(" bytes allocated"),
        summary.split("in use at exit: ").nth(1).unwrap().split(' ').next().unwrap().parse().unwrap(),
    ]
}

#[test]
fn the_totals_are_valgrinds() {
    for (compile, source, arguments) in [
        ("gcc", "heap.c", "large"),
        ("gcc", "heap.c", "every_form"),
        ("gcc", "heap.c", "shares"),
        ("g++", "heap.cpp", ""),
        ("gcc", "../../docs/examples/words.c", "input"),
    ] {
        let Some(folder) = with_program(compile, source).filter(|_| have(&["valgrind"])) else { return };
        folder.shell("seq 3000 >input").bytes();
        let [allocations, allocated, _, leaked] =
            totals(&folder.report_of(&format!("$GMONR run --heap --format json ./app {arguments} 2>/dev/null")));
        let theirs = of_valgrind(&folder, &format!("./app {arguments}"));
        assert_eq!([allocations, allocated, leaked], theirs, "{source} {arguments}");
    }
}

#[test]
fn a_large_programs_figures_add_up_exactly_and_lie_within_their_errors() {
    let Some(folder) = with_program("gcc", "heap.c") else { return };
    let run = folder.record("--heap ./app large");
    assert_eq!(totals(&run), [201_200.0, 32e6, 10e6, 2e6]);
    for (metric, function, truth) in [
        ("allocations", "churns", 2e5),
        ("allocated", "hoards", 1e7),
        ("peak", "hoards", 1e7),
        ("leaked", "forgets", 2e6),
    ] {
        let top = in_metric(&folder, metric);
        assert_close(
            top.sum(function, "self_value"),
            truth,
            (3.0 * top.sum(function, "error_value")).clamp(0.01 * truth, 0.3 * truth),
        );
    }
    assert_eq!(in_metric(&folder, "leaked").sum_or_zero("hoards", "inclusive_value"), 0.0);
    assert_has(&folder.gmonr("annotate --metric leaked").text(), &["2.00 MB", "the line that leaks"]);
    assert_has(&folder.gmonr("top --timeline").text(), &["in use, up to"]);
    let strips = folder.gmonr("top --timeline --metric allocated").text();
    assert_eq!(["in use, up to", "allocated, up to"].map(|label| strips.matches(label).count()), [1, 1], "{strips}");
    let allocated = in_metric(&folder, "allocated").sum("hoards", "self_value");
    folder.record("--heap ./app large");
    assert_close(in_metric(&folder, "allocated").sum("hoards", "self_value"), allocated, 0.01);
}

#[test]
fn a_period_shows_what_was_live_in_it() {
    let Some(folder) = with_program("gcc", "heap.c") else { return };
    assert_eq!(totals(&folder.record("--heap ./app has_a_plateau"))[2..], [12e6, 0.0]);
    let timeline = folder.json("top --timeline");
    let sizes: Vec<_> = rows(&timeline["curves"][0]["values"]).iter().map(number).collect();
    let bin = sizes.iter().position(|&bytes| bytes == 12e6).unwrap() as f64 + 1.0;
    let from = 0.1 + number(&timeline["to_seconds"]) * bin / sizes.len() as f64;
    for metric in ["peak", "leaked"] {
        let top = in_metric(&folder, &format!("{metric} --from {from} --to {}", from + 0.1));
        assert_eq!([number(&top.0["total_value"]), top.sum("has_a_plateau", "self_value")], [1e7, 1e7], "{metric}");
    }
    assert_eq!(in_metric(&folder, "peak --from 0").sum("spikes", "self_value"), 2e6);
}

#[test]
fn a_small_programs_figures_are_whole_and_the_librarys_own_blocks_are_no_leaks() {
    let Some(folder) = with_program("gcc", "heap.c") else { return };
    assert_eq!(totals(&folder.record("--heap ./app every_form"))[3], 7.0);
    assert_eq!(in_metric(&folder, "leaked").sum("every_form", "self_value"), 7.0);
    let allocations = in_metric(&folder, "allocations");
    assert_eq!(["self_value", "error_value"].map(|key| allocations.sum("every_form", key)), [9.0, 0.0]);
}

#[test]
fn blocks_of_cpp_belong_to_the_users_function_whichever_allocator_runs() {
    let Some(folder) = with_program("g++", "heap.cpp") else { return };
    // mimalloc's operators abort rather than throw.
    for preload in ["", JEMALLOC, TCMALLOC].into_iter().filter(|library| library.is_empty() || have(&[library])) {
        folder.report_of(&format!("LD_PRELOAD={preload} $GMONR run --heap --format json ./app throws"));
        let leaked = in_metric(&folder, "leaked");
        assert_eq!(["forgets", "tidies"].map(|name| leaked.sum_or_zero(name, "self_value")), [280.0, 0.0], "{preload}");
        assert_eq!(in_metric(&folder, "allocations").sum("forgets", "self_value"), 2.0);
    }
}

fn assert_leaks_8000_bytes(compile: &str, file: &str, source: &str, function: &str) {
    let Some(folder) = with_scenes("gcc").filter(|_| have(&[compile])) else { return };
    folder.write(file, source).shell(&format!("{compile} {file} -o app")).bytes();
    folder.record("--heap ./app");
    assert_eq!(in_metric(&folder, "leaked").sum(function, "self_value"), 8000.0);
}

#[test]
fn a_fortran_program_has_its_heap() {
    let source = "program p\n real(8), pointer :: a(:)\n allocate(a(1000))\n a = 1\n print *, sum(a)\nend";
    assert_leaks_8000_bytes("gfortran -g", "a.f90", source, "p");
}

#[test]
fn an_operator_new_within_the_program_is_not_charged() {
    let hoard = "char *volatile kept; __attribute__((noinline)) void hoard() { kept = new char[8000]; }
        int main() { hoard(); }";
    assert_leaks_8000_bytes("g++ -g -static-libstdc++", "a.cpp", hoard, "hoard()");
    let own = "#include <cstdlib>\nvoid *operator new[](size_t bytes) { return malloc(bytes); }\n";
    assert_leaks_8000_bytes("g++ -g", "a.cpp", &format!("{own}{hoard}"), "hoard()");
}

#[test]
fn operators_that_put_a_header_before_each_block_count_it_once() {
    let Some(folder) = with_scenes("gcc").filter(|_| have(&["g++"])) else { return };
    let source = "#include <cstdlib>
        void *operator new(size_t bytes) { return (char *)malloc(bytes + 16) + 16; }
        void operator delete(void *block) noexcept { free((char *)block - 16); }
        char *volatile kept;
        int main() { for (int turn = 0; turn < 100; turn++) delete[] (kept = new char[1000]); }";
    for binding in ["lazy", "now"] {
        folder.write("a.cpp", source).shell(&format!("g++ -g -Wl,-z,{binding} a.cpp -o app")).bytes();
        assert_eq!(totals(&folder.record("--heap ./app"))[3], 0.0);
        assert_eq!(in_metric(&folder, "allocations").sum("main", "self_value"), 100.0);
    }
}

#[test]
fn a_rust_program_has_its_heap() {
    let source = "#[inline(never)] fn hoard() { std::hint::black_box(vec![1u8; 8000]).leak(); }\nfn main() { hoard() }";
    assert_leaks_8000_bytes("rustc -g", "a.rs", source, "a::hoard");
}

#[test]
fn threads_free_each_others_blocks_and_a_child_has_only_its_own() {
    let Some(folder) = with_program("gcc", "heap.c") else { return };
    assert_eq!(totals(&folder.record("--heap ./app shares"))[2..], [1e6, 1000.0]);
    assert_eq!(in_metric(&folder, "peak").sum("produces", "self_value"), 1e6);
    assert_eq!(totals(&folder.record("--heap ./app forks")), [3.0, 1230.0, 1230.0, 30.0]);
    assert_eq!(in_metric(&folder, "leaked").sum("in_the_child", "self_value"), 30.0);
}

#[test]
fn the_allocator_behaves_as_it_does_alone() {
    let Some(folder) = with_program("gcc", "heap.c").filter(|_| have(&["g++"])) else { return };
    assert_eq!(
        folder.gmonr("run --heap --library-calls ./app is_undisturbed").text(),
        folder.shell("./app is_undisturbed").text()
    );
    assert_eq!(in_metric(&folder, "leaked").sum("is_undisturbed", "self_value"), 5.0);
    folder.shell("g++ -shared -fPIC programs/heap.cpp -o plugin.so; $GMONR run --heap ./app loads_cpp").bytes();
}

fn with_allocators(options: &str) -> Option<Folder> {
    let folder = with_scenes("gcc")?;
    let compile = format!("gcc -O2 -g programs/allocators.c -Wl,--no-as-needed {options} -ldl");
    folder.shell(&format!("{compile} -o app; gcc -O2 -g -shared -fPIC programs/allocators.c -o plugin.so")).bytes();
    Some(folder)
}

#[test]
fn every_function_of_an_allocator_is_counted_once() {
    for (library, scene, allocations) in [
        ("libc.so.6", "of_glibc", 100.0),
        (JEMALLOC, "of_jemalloc", 400.0),
        (MIMALLOC, "of_mimalloc", 400.0),
        (TCMALLOC, "of_tcmalloc", 400.0),
    ] {
        for binding in ["lazy", "now"].into_iter().filter(|_| have(&[library])) {
            let Some(folder) = with_allocators(&format!("-l:{library} -Wl,-z,{binding}")) else { return };
            let run = folder.record(&format!("--heap ./app {scene}"));
            assert_eq!((totals(&run)[3], run.0["heap"]["partial"].to_string()), (4_096_000.0, "[]".into()), "{scene}");
            let counts = in_metric(&folder, "allocations");
            assert_eq!([scene, "grown"].map(|name| counts.sum(name, "self_value")), [allocations, 200.0]);
        }
    }
}

#[test]
fn a_plugin_that_binds_deeply_is_counted() {
    let Some(folder) = with_allocators("") else { return };
    assert_eq!(totals(&folder.record("--heap ./app binds_deeply"))[3], 4_096_000.0);
    assert_eq!(in_metric(&folder, "leaked").sum("swap_blocks", "self_value"), 4_096_000.0);
}

#[test]
fn a_heap_that_was_partly_unseen_is_marked_and_passes_no_gate() {
    for (library, scene, reason) in
        [("libc.so.6", "frees_unseen", "dlsym"), (JEMALLOC, "binds_deeply", "RTLD_DEEPBIND")]
    {
        let Some(folder) = with_allocators(&format!("-l:{library}")).filter(|_| have(&[library])) else { return };
        let run = folder.record(&format!("--heap ./app {scene}"));
        assert_has(&run.assert_note("partial-heap").0["heap"]["partial"].to_string(), &["peak", "leaked"]);
        in_metric(&folder, "leaked").assert_note("partial-heap");
        let gate = folder.gmonr(&format!("diff --run --heap -n 1 --fail-if-more leaked=5 ./app ./app -- {scene}"));
        gate.assert_fails(3, &["partial", reason]);
    }
}

#[test]
fn the_record_of_blocks_makes_way_under_a_limit_on_the_address_space() {
    let Some(folder) = with_allocators("") else { return };
    let [plain, with_heap] = ["", "--heap"].map(|option| {
        let ran = folder.shell(&format!("$GMONR run {option} bash -c 'ulimit -v 1000000; exec ./app takes_all'"));
        (ran.text().parse().unwrap(), ran.stderr())
    });
    // The shadow took 110 MB. The queue of sampled blocks stays.
    assert_close(with_heap.0, plain.0, 20.0);
    assert_has(&with_heap.1, &["(partial)", "ulimit"]);
}

#[test]
fn the_checks_of_glibcs_debugging_allocator_still_run() {
    let Some(folder) = with_allocators("").filter(|_| have(&["libc_malloc_debug.so.0"])) else { return };
    let checked = "LD_PRELOAD=libc_malloc_debug.so.0 GLIBC_TUNABLES=glibc.malloc.check=3 $GMONR run --heap";
    folder.shell(&format!("{checked} ./app overflows")).assert_fails(134, &["free(): invalid pointer"]);
    assert_eq!(totals(&folder.report_of(&format!("{checked} --format json ./app of_glibc")))[3], 4_096_000.0);
}

#[test]
fn a_heap_that_cannot_be_seen_is_not_shown_as_empty() {
    let own = "#include <unistd.h>\nvoid *malloc(size_t bytes) { return sbrk((bytes + 15) & ~15); }\nvoid free(void *block) {}\nint main(void) { return 0; }";
    for (build, reason) in [
        ("gcc -static -pg programs/heap.c", "linked dynamically"),
        ("gcc -fsanitize=address programs/heap.c", "sanitizer"),
        ("gcc -fsanitize=thread programs/heap.c", "sanitizer"),
        ("gcc own.c", "malloc of its own"),
    ] {
        let Some(folder) = with_program("gcc", "heap.c") else { return };
        folder.write("own.c", own).shell(&format!("{build} -o app")).bytes();
        let run = folder.record("--heap ./app shares");
        assert!(run.assert_note("unseen-heap").0["heap"].is_null());
        assert_has(&run.0["notes"].to_string(), &[reason]);
        folder.gmonr("top --metric peak").assert_fails(1, &["--heap"]);
    }
}

#[test]
fn notes_name_memory_beside_the_heap_and_costly_short_lived_blocks() {
    let Some(folder) = with_program("gcc", "heap.c") else { return };
    folder.record("--heap ./app has_an_arena").assert_note("unseen-memory");
    assert_has(
        &folder.record("--heap ./app wastes_time").assert_note("short-lived-blocks").0["notes"].to_string(),
        &["wastes_time"],
    );
    assert!(!folder.record("--heap ./app every_form").note_codes().contains(&"short-lived-blocks"));
}

fn lost_bytes(run: &Report) -> f64 {
    number(&run.0["heap"]["lost_bytes"])
}

const LOSSES: [(&str, f64); 8] = [
    ("loses", 1_000_868.0),
    ("has_threads", 3064.0),
    ("ends_main_first", 500.0),
    ("calls_exit", 300.0),
    ("exits_at_once", 300.0),
    ("exits_quickly", 300.0),
    ("forks", 711.0),
    ("has_a_guard_page", 40.0),
];

#[test]
fn the_lost_bytes_are_those_that_valgrind_calls_definitely_or_indirectly_lost() {
    let Some(folder) = with_program("gcc", "leaks.c").filter(|_| have(&["valgrind"])) else { return };
    let lost = regex_lite::Regex::new(r"(?:definitely|indirectly) lost: (\d+)").unwrap();
    for (scene, bytes) in LOSSES {
        let ran = folder.shell(&format!("valgrind --fair-sched=yes --leak-check=full ./app {scene} >/dev/null"));
        let said = ran.stderr().replace(',', "");
        let theirs: f64 = lost.captures_iter(&said).map(|found| found[1].parse::<f64>().unwrap()).sum();
        assert_eq!(theirs, bytes, "{scene}: {said}");
    }
}

#[test]
fn lost_blocks_are_found_with_any_allocator_and_any_way_out() {
    let Some(folder) = with_program("gcc", "leaks.c") else { return };
    for library in ["", JEMALLOC, MIMALLOC, TCMALLOC].into_iter().filter(|it| it.is_empty() || have(&[it])) {
        for (scene, bytes) in LOSSES {
            let run = folder.report_of(&format!("LD_PRELOAD={library} $GMONR run --heap --format json ./app {scene}"));
            assert_eq!(lost_bytes(&run), bytes, "{scene} with {library}");
        }
    }
}

#[test]
fn the_search_wakes_no_thread_and_the_librarys_buffers_never_count() {
    let Some(folder) = with_program("gcc", "leaks.c") else { return };
    assert_eq!(folder.gmonr("run --heap ./app has_threads").text(), "");
    for scene in ["calls_exit", "exits_at_once", "exits_quickly"] {
        assert_eq!(totals(&folder.record(&format!("--heap ./app {scene}")))[3], 428.0, "{scene}");
    }
}

#[test]
fn a_killed_program_has_no_figure_for_lost_blocks() {
    let Some(folder) = with_program("gcc", "leaks.c") else { return };
    let run = folder.record("--heap --allow-failure ./app is_killed");
    assert!(run.assert_note("partial-heap").0["heap"]["lost_bytes"].is_null());
    assert_eq!(totals(&run)[3], 300.0);
    folder.gmonr("top --metric lost").assert_fails(1, &["no figure for lost", "killed"]);
}

#[test]
fn a_small_leak_is_told_from_a_large_cache_and_trips_a_gate_in_one_run() {
    let Some(folder) = with_program("gcc", "leaks.c") else { return };
    let run = folder.record("--heap ./app has_a_cache");
    assert_eq!([totals(&run)[3], lost_bytes(run.assert_note("unnamed-lost-blocks"))], [3_204_800.0, 4800.0]);
    assert_eq!(in_metric(&folder, "lost").sum_or_zero("fills_cache", "inclusive_value"), 0.0);
    folder.shell("sed 's/% 1000 !=/% 900 !=/' programs/leaks.c >more.c; gcc -O2 -g -Iprograms more.c -o more").bytes();
    let gate = |limit: &str| {
        folder.gmonr(&format!("diff --run --heap -n 1 --fail-if-more {limit} ./app ./more -- has_a_cache"))
    };
    gate("lost=5").assert_fails(3, &["lost=5"]);
    gate("leaked=5").bytes();
}

#[test]
fn every_block_has_its_own_stack_if_that_is_asked_for() {
    let Some(folder) = with_program("gcc", "leaks.c") else { return };
    assert!(!folder.record("--heap=all ./app has_a_cache").note_codes().contains(&"unnamed-lost-blocks"));
    assert_eq!(in_metric(&folder, "lost").sum("serves", "self_value"), 4800.0);
    // These stacks are equally deep, and differ only far from the allocation.
    for options in ["-O0", "-O2", "-O2 -fno-omit-frame-pointer"] {
        folder.shell(&format!("gcc {options} -g programs/heap.c -o app")).bytes();
        folder.record("--heap=all ./app has_two_ways");
        let allocations = in_metric(&folder, "allocations");
        assert_eq!(["often", "seldom"].map(|way| allocations.sum(way, "inclusive_value")), [297_000.0, 3000.0]);
        assert_eq!(allocations.sum("descends", "error_value"), 0.0);
    }
}

#[test]
fn waiting_for_gmonr_to_take_the_blocks_is_a_cost_of_counting() {
    timed(|| {
        let Some(folder) = with_scenes("gcc") else { return };
        // While gmonr is stopped, the blocks fill the log.
        let source = "#include <signal.h>\n#include <stdlib.h>\n#include <unistd.h>
            int main(int count, char **words) {
                kill(atoi(words[1]), SIGSTOP);
                if (!fork()) usleep(500000), kill(atoi(words[1]), SIGCONT), _exit(0);
                for (int turn = 0; turn < 200000; turn++) free(malloc(8));
            }";
        folder.write("a.c", source).shell("gcc a.c -o app").bytes();
        let run = folder.report_of("exec $GMONR run --format json --heap=all ./app $$");
        assert!(run.clock("waiting_seconds") < 0.5 * run.clock("counting_seconds"), "{:#}", run.0["clock"]);
    });
}

#[test]
fn a_gate_on_the_heap_needs_one_run_a_side() {
    let Some(folder) = with_program("gcc", "heap.c") else { return };
    folder
        .shell("sed 's/REPEAT(200)/REPEAT(220)/' programs/heap.c >more.c; gcc -O2 -g -Iprograms more.c -o more")
        .bytes();
    let gate = |metric: &str, new: &str| {
        folder.gmonr(&format!("diff --run --heap -n 1 --fail-if-more {metric}=5 ./app {new} -- large"))
    };
    gate("leaked", "./more").assert_fails(3, &["forgets"]);
    for (metric, new) in [("leaked", "./app"), ("allocations", "./more"), ("peak", "./more")] {
        gate(metric, new).bytes();
    }
}

#[test]
fn a_small_leak_beside_a_busy_allocator_is_named() {
    let Some(folder) = with_scenes("gcc").filter(|_| have(&["g++"])) else { return };
    let source = "#include <cstdlib>
        #define APART __attribute__((noinline))
        char *volatile kept;
        APART void churns() { for (int turn = 0; turn < 300000; turn++) free(kept = (char *)malloc(500)); }
        APART void forgets() { for (int turn = 0; turn < LEAKS; turn++) kept = new char[40]; }
        int main() { churns(), forgets(), churns(); }";
    folder
        .write("a.cpp", source)
        .shell("g++ -O1 -g -DLEAKS=0 a.cpp -o old; g++ -O1 -g -DLEAKS=500 a.cpp -o new")
        .bytes();
    folder.gmonr("diff --run --heap -n 1 --fail-if-more leaked=5 ./old ./new").assert_fails(3, &["leaked in forgets"]);
}
