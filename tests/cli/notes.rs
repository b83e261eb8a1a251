//! Each kind of note appears where it should, and nowhere else.

use crate::support::gmon::Gmon;
use crate::support::{Folder, assert_has, elf, fixture, fixture_names, have};

/// `cycles` with enough samples, changed by `change`.
fn doctored(change: impl FnOnce(&mut Gmon)) -> Folder {
    let (folder, mut profile) = (Folder::with("cycles"), Gmon::of("cycles").scaled(10));
    change(&mut profile);
    folder.write("gmon.out", profile.bytes());
    folder
}

#[test]
fn a_healthy_profile_gets_none() {
    for folder in [Folder::with("work_tree_pg"), doctored(|_| ())] {
        assert_eq!(folder.gmonr("exe").stderr(), "");
    }
}

#[test]
fn real_programs_get_the_note_that_names_their_trouble() {
    for (case, phrases) in [
        ("work_tree_inline_g", &["[inlined-time]", "main", "leaf_accumulate", "`gmonr top exe`"][..]),
        ("cpp", &["[inlined-time]", "lambda"]),
        ("work_tree_inline", &["[no-debug-info]", "-g", "-fno-inline"]),
        ("clone", &["[dropped-symbol]", "checksum.isra.0", "frame_dummy"]),
        ("openmp", &["[dropped-symbol]", "stir._omp_fn.0", "[threads]"]),
        ("cycles_link_only", &["[no-arcs]"]),
        ("cycles_mingw64", &["[garbage-counts]", "52 calls to burn"]),
    ] {
        let folder = Folder::with(case);
        let (noted, silenced) = (folder.gmonr("exe"), folder.gmonr("exe --no-notes"));
        assert_has(&noted.stderr(), phrases);
        assert_eq!((noted.bytes(), String::new()), (silenced.bytes(), silenced.stderr()));
    }
}

#[test]
fn faults_of_the_recording_are_noted_by_every_command() {
    type Change = fn(&mut Gmon);
    let faults: [(&str, Change); 6] = [
        ("no-arcs", |profile| profile.arcs.clear()),
        ("no-samples", |profile| profile.bins.fill(0)),
        ("few-samples", |profile| profile.bins.iter_mut().for_each(|count| *count = (*count).min(1))),
        ("zero-rate", |profile| profile.rate = 0),
        ("counter-overflow", |profile| *profile.bins.iter_mut().max().unwrap() = u16::MAX),
        ("coarse-bins", |profile| profile.bins = profile.bins.chunks(128).map(|bins| bins.iter().sum()).collect()),
    ];
    for (code, change) in faults {
        let folder = doctored(change);
        for command in ["exe", "--exact exe", "top exe", "inlines exe", "annotate exe", "diff exe gmon.out gmon.out"] {
            assert_eq!(folder.note_codes(command), [code], "{command}");
            let text = folder.gmonr(command).text().to_lowercase();
            assert!(!text.split(|c: char| !c.is_alphabetic()).any(|word| word == "nan" || word == "inf"), "{text}");
        }
    }
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "needs an x86-64 processor")]
fn calls_that_gprof_lists_under_the_callers_neighbour_are_noted() {
    // `idle` is so short that the next function's call returns within the same sixteen bytes.
    let source = "volatile int turns;
        __attribute__((noipa)) void work(void) { turns++; }
        __attribute__((noipa, aligned(16), naked, no_instrument_function)) void idle(void) { __asm__(\"ret\"); }
        __attribute__((noipa)) void caller(void) { work(); turns++; }
        int main(void) { for (int turn = 0; turn < 1000; turn++) caller(); return 0; }";
    if !have(&["gcc", "gprof"]) {
        return;
    }
    let folder = Folder::built("gcc -Os -pg -mfentry -fcf-protection=none -fno-toplevel-reorder", source);
    assert_has(&folder.gmonr("exe").stderr(), &["[wrong-caller]", "1000 calls to work under idle", "--exact"]);
    assert!(!folder.gmonr("--exact exe").stderr().contains("wrong-caller"));
    folder.assert_same_as_gprof("exe");
}

#[test]
fn run_time_addresses_are_noted_and_corrected() {
    let shift = 0x5555_5555_4000;
    let folder = doctored(|profile| {
        (profile.low, profile.high) = (profile.low + shift, profile.high + shift);
        profile.arcs.iter_mut().for_each(|arc| *arc = [arc[0] + shift, arc[1] + shift, arc[2]]);
    });
    assert_eq!(folder.note_codes("exe"), ["relocated"]);
    assert_eq!(folder.gmonr("--exact exe").text(), doctored(|_| ()).gmonr("--exact exe").text());
}

#[test]
fn no_matching_pair_is_called_a_mismatch() {
    for case in fixture_names() {
        let codes = Folder::with(&case).note_codes("exe");
        assert!(
            !codes.iter().any(|code| ["mismatched-binary", "relocated", "damaged-debug-info"].contains(&code.as_str())),
            "{case}: {codes:?}"
        );
    }
}

#[test]
fn another_build_is_caught_even_if_its_code_is_as_long() {
    let other_build = Folder::with("cycles");
    other_build.write("exe", fixture("cycles_dwarf2/exe"));
    let one_function_moved = doctored(|profile| profile.arcs[3][1] += 3);
    for folder in [other_build, one_function_moved] {
        assert_eq!([folder.note_codes("exe"), folder.note_codes("top exe")], [["mismatched-binary"]; 2]);
    }
}

#[test]
fn a_shared_library_is_not_taken_for_the_program() {
    if have(&["gcc"]) {
        let folder = Folder::with("cycles");
        folder.shell("echo 'int one(void) { return 1; }' | gcc -shared -xc - -o library.so").bytes();
        assert_eq!(folder.note_codes("top library.so gmon.out"), ["mismatched-binary"]);
    }
}

#[test]
fn mixed_rates_and_a_missing_dwo_are_noted() {
    let folder = doctored(|profile| profile.rate = 250);
    assert_eq!(folder.write("other", fixture("cycles/gmon.out")).note_codes("exe gmon.out other"), ["mixed-rates"]);
    let folder = Folder::with("work_tree_split");
    std::fs::remove_file(folder.path("exe-work_tree.dwo")).unwrap();
    assert!(folder.note_codes("top exe").contains(&"missing-dwo".into()));
}

#[test]
fn a_hint_can_be_pasted_into_a_shell() {
    let folder = Folder::with("work_tree_inline_g");
    folder.write("my $app", elf::renamed(&folder.read("exe"), "leaf_accumulate", b"leaf\x1b[2J"));
    let stderr = folder.gmonr("'my $app'").stderr();
    assert_has(&stderr, &["`gmonr top 'my $app'`", r"leaf\u{1b}[2J"]);
    assert!(!stderr.contains('\x1b'));
}

const SPIN: &str = "for (volatile int i = 0; i < 300000000; i++);";

#[test]
fn the_cost_of_counting_is_named_and_not_taken_for_inlining() {
    if have(&["gcc"]) {
        let source = "void tiny(void) {} int main(void) { for (int i = 0; i < 50000000; i++) tiny(); }";
        let folder = Folder::built("gcc -g -pg -static", source);
        assert_eq!(serious_codes(&folder, "top exe"), ["counting-overhead"]);
        assert_has(&folder.gmonr("exe").stderr(), &["[counting-overhead]", "mcount"]);
    }
}

#[test]
fn the_users_libraries_are_named_and_the_systems_are_not() {
    if have(&["gcc"]) {
        let build = "echo 'void crunch(void) {}' | gcc -shared -xc - -o libcrunch.so
            gcc -g -pg -Wl,--no-as-needed,-rpath,. -L. -lm -lresolv -lcrunch";
        let stderr = Folder::built(build, "void crunch(void); int main(void) { crunch(); }").gmonr("top exe").stderr();
        assert_has(&stderr, &["[unseen-library]", "uses libcrunch.so, and"]);
    }
    let folder = Folder::with("cycles_mingw64");
    assert!(folder.write("msvcrt.dll", "").note_codes("top exe").contains(&"unseen-library".into()));
}

#[test]
fn code_without_pg_is_named_whether_the_time_is_in_it_or_beneath_it() {
    if !have(&["gcc"]) {
        return;
    }
    for (options, in_driver, in_kernel) in [("-g", SPIN, ""), ("-g", "", SPIN), ("", SPIN, "")] {
        let build = format!(
            "echo 'void kernel(void); void driver(void) {{ {in_driver} kernel(); }}' > bare.c; gcc {options} -c bare.c
             gcc -g -pg bare.o"
        );
        let folder = Folder::built(
            &build,
            &format!("void driver(void); void kernel(void) {{ {in_kernel} }} int main(void) {{ driver(); }}"),
        );
        assert_eq!(serious_codes(&folder, "top exe"), ["uncounted-code"]);
        assert_has(&folder.gmonr("exe").stderr(), &["driver was not compiled with -pg"]);
    }
}

#[test]
fn a_comparator_that_only_the_c_library_calls_is_not_called_uncounted() {
    if have(&["gcc"]) {
        let source = format!(
            "#include <stdlib.h>\nint slow(const void *a, const void *b) {{ {SPIN} return 0; }}
             int main(void) {{ int pair[2]; qsort(pair, 2, sizeof(int), slow); }}"
        );
        assert_eq!(serious_codes(&Folder::built("gcc -g -pg", &source), "top exe"), ["no-arcs"]);
    }
}

#[test]
fn rusts_own_start_up_code_is_not_called_uncounted() {
    if have(&["rustc"]) {
        let folder = Folder::with("cycles");
        let source = "fn main() { let mut n = 0; while n < 500_000_000 { n = std::hint::black_box(n) + 1; } }";
        let build = "RUSTC_BOOTSTRAP=1 rustc -g -O -Zinstrument-mcount -Clink-arg=-pg a.rs -o exe; ./exe";
        folder.write("a.rs", source).shell(build).bytes();
        assert_eq!(serious_codes(&folder, "top exe"), [""; 0]);
    }
}

#[test]
fn a_full_table_of_calls_is_named_with_its_cure() {
    let folder = Folder::with("cycles_mingw32");
    let mut profile = folder.read("gmon.out");
    let word = |at: usize| u32::from_le_bytes(profile[at..at + 4].try_into().unwrap()) as usize;
    let (full_size, last_arc) =
        (word(8) + 12 * ((word(4) - word(0)) * 2 / 100 - 1), profile[profile.len() - 12..].to_vec());
    while profile.len() < full_size {
        assert_eq!(folder.write("gmon.out", &profile).note_codes("exe").len(), 0);
        profile.extend(last_arc.repeat((full_size - profile.len()).div_ceil(24)));
    }
    assert_eq!(folder.write("gmon.out", profile).note_codes("exe"), ["arc-overflow"]);

    // glibc writes nothing at all then.
    Folder::with("cycles").gmonr("exe absent").assert_fails(1, &["overflowed", "glibc.gmon.minarcs"]);
}

/// Without the notes that depend on the speed of the machine.
fn serious_codes(folder: &Folder, arguments: &str) -> Vec<String> {
    folder.note_codes(arguments).into_iter().filter(|code| code != "few-samples").collect()
}
