use regex_lite::Regex;

use crate::load::fold::{fold_system, has_system_code_to_fold};
use crate::model::builder::{Builder, id, line, name};
use crate::model::profile::Profile;
use crate::query::*;

fn program() -> Profile {
    let builder = Builder::recorded().samples("main:1 load:10", 4.0).samples("main:1 load:11+scan:20", 9.0);
    let builder = builder.samples("main:1 load:12 libc/read", 16.0).samples("main:2 save:20", 1.0);
    builder.calls("main:1", "load", 2).calls("main:2", "save", 7).calls("main:3", "idle", 3).0
}

fn ranked(profile: &Profile, ranking: &Ranking) -> Vec<String> {
    let times = Times::of(profile.view());
    let show = |row: Ranked| {
        let label = row.place_name(ranking.by, profile).unwrap_or(row.name(ranking.by, &times).full());
        format!("{label} {}", row.own)
    };
    ranking.rows(&times).into_iter().map(show).collect()
}

#[test]
fn each_kind_of_row_gathers_its_samples() {
    let rows = |by| ranked(&program(), &Ranking { by, ..Ranking::default() });
    assert_eq!(rows(By::Function), ["read 16", "scan 9", "load 4", "save 1", "main 0", "idle 0"]);
    assert_eq!(rows(By::Symbol), ["read 16", "load 13", "save 1", "main 0", "idle 0"]);
    assert_eq!(rows(By::Line), ["read 16", "src/app.c:20 10", "src/app.c:10 4"]);
    assert_eq!(rows(By::File), ["read 16", "src/app.c 14"]);
    assert_eq!(rows(By::Module), ["libc 16", "app 14"]);
}

#[test]
fn the_frames_above_a_threads_function_are_left_out() {
    let named = Builder::recorded().samples("libc.so.6/clone3 libc.so.6/start_thread thread_start work", 2.0);
    let mut profile = named.samples("libc.so.6/nameless helper", 1.0).0;
    let nameless = id(&profile, "nameless");
    profile.functions[nameless].symbol = b"libc.so.6+0x10"[..].into();
    assert_eq!(ranked(&profile, &Ranking::default()), ["work 2", "helper 1", "thread_start 0"]);
}

#[test]
fn a_row_carries_the_details_of_its_kind() {
    let mut profile = program();
    profile.functions.iter_mut().for_each(|function| function.line = Some(line(99)));
    let times = Times::of(profile.view());
    let second = |by| Ranking { by, ..Ranking::default() }.rows(&times).remove(1);
    let address = second(By::Address);
    assert_eq!((address.address, &address.line, address.error()), (Some((2020, 20)), &Some(line(20)), 3.0));
    assert_eq!((&**address.symbol, address.function), (&b"load"[..], id(&profile, "scan")));
    let (symbol, module) = (second(By::Symbol), second(By::Module));
    assert_eq!((symbol.inclusive, symbol.calls), (Some(Inclusive::exactly(29.0)), Calls::Exactly(2)));
    assert_eq!((module.inclusive, module.line), (Some(Inclusive::exactly(30.0)), None));
    assert_eq!(second(By::Line).function, id(&profile, "scan"));
    assert_eq!([By::Symbol, By::Line].map(|by| (by.has_callers(), by.needs_lines())), [(true, false), (false, true)]);
    assert_eq!([By::Thread, By::Process, By::Module].map(By::unit), [Some(Unit::Thread), Some(Unit::Process), None]);
}

#[test]
fn rows_are_ordered_and_filtered_as_asked() {
    let first = |order| ranked(&program(), &Ranking { order, ..Ranking::default() })[..3].join(", ");
    assert_eq!(first(Order::Inclusive), "main 0, load 4, read 16");
    assert_eq!(first(Order::Calls), "save 1, idle 0, load 4");
    let filter = Regex::new("read|:10").unwrap();
    let lines = Ranking { by: By::Line, filter: Some(&filter), ..Ranking::default() };
    assert_eq!(ranked(&program(), &lines), ["read 16", "src/app.c:10 4"]);
}

#[test]
fn only_rounding_errors_are_a_tie() {
    let hottest = |time| {
        let builder = Builder::recorded().samples("a", 0.3).calls("main", "a", 1).samples("b", time);
        ranked(&builder.0, &Ranking::default()).remove(0)
    };
    assert_eq!([0.1 + 0.2, 0.30001].map(hottest), ["a 0.3", "b 0.30001"]);
}

#[test]
fn a_region_is_a_symbol_of_its_own_but_no_call_of_its_function() {
    let builder = Builder::recorded().region("solve:5", "solve_omp").samples("solve_omp", 5.0);
    let profile = builder.calls("main", "solve", 2).calls("libgomp/start", "solve_omp", 8).0;
    assert_eq!(Times::of(profile.view()).calls[id(&profile, "solve")], Calls::Exactly(2));
    assert_eq!(ranked(&profile, &Ranking { by: By::Symbol, ..Ranking::default() })[0], "solve_omp 5");
}

#[test]
fn calls_leave_out_recursion_and_are_partial_for_what_is_also_inlined() {
    let builder = Builder::recorded().calls("main:1", "walk", 2).calls("main:2", "walk", 3).calls("walk", "walk", 50);
    let profile = builder.calls("walk", "leaf", 4).samples("main+leaf", 1.0).calls("main", "never", 0).0;
    let calls = Calls::of_functions(&profile.view());
    assert_eq!(calls.raw[..3], [Calls::Unknown, Calls::Exactly(5), Calls::AtLeast(4)]);
    assert_eq!([1, 2].map(|function| calls[function].is_partial()), [false, true]);
    assert_eq!(
        Calls::of_bodies(&profile.view()).raw,
        [Calls::Unknown, Calls::Exactly(5), Calls::Exactly(4), Calls::Unknown]
    );
}

#[test]
fn cycles_are_numbered_by_address_and_direct_recursion_is_none() {
    let arcs = [("a", "b"), ("b", "a"), ("b", "c"), ("c", "c"), ("c", "d"), ("d", "e"), ("e", "d")];
    let profile = arcs.into_iter().fold(Builder::recorded(), |builder, (from, to)| builder.calls(from, to, 1)).0;
    let numbers = cycles(&profile.view());
    let found: Vec<_> = profile.functions.indices().map(|function| numbers.get(&function).copied()).collect();
    assert_eq!(found, [Some(1), Some(1), None, Some(2), Some(2)]);
}

#[test]
fn namesakes_are_told_apart_by_the_first_thing_that_differs() {
    let labels = |files: [&str; 2]| {
        let mut profile = Builder::recorded().samples("tally", 2.0).samples("lib/tally", 1.0).0;
        for (function, file) in profile.functions.iter_mut().zip(files) {
            function.line = Some(crate::model::profile::SourceLine { file: file.as_bytes().into(), line: 3 });
        }
        let labels = Labels::new(&Times::of(profile.view()), Spelling::Short, profile.functions.indices());
        profile.functions.indices().map(|id| labels[id].clone()).collect::<Vec<_>>()
    };
    assert_eq!(labels(["x/a.c", "x/b.c"]), ["tally (a.c:3)", "tally (b.c:3)"]);
    assert_eq!(labels(["x/a.c", "y/a.c"]), ["tally (app)", "tally (lib)"]);
}

#[test]
fn templates_are_short_but_distinct_and_a_filter_takes_either_spelling() {
    let profile = Builder::recorded().samples("_Z3sumIiEvv", 2.0).samples("_Z3sumIdEvv", 1.0).0;
    let rows: Vec<_> = profile.functions.iter().map(|function| (&function.name, function)).collect();
    assert_eq!(Labels::among(&profile, Spelling::Short, &rows), ["sum<int>", "sum<double>"]);
    assert_eq!(Labels::among(&profile, Spelling::Short, &rows[..1]), ["sum"]);
    assert_eq!(Labels::among(&profile, Spelling::Full, &rows[..1]), ["void sum<int>()"]);
    let passing = ["^sum$", "int", "double"].map(|text| passes(Some(&Regex::new(text).unwrap()), rows[0].0));
    assert_eq!(passing, [true, true, false]);
}

#[test]
fn namesakes_on_measured_stacks_keep_their_labels_whichever_has_the_self_time() {
    let labels_with = |samples_in_the_library| {
        let profile =
            Builder::recorded().samples("lib/tally tally", 1.0).samples("lib/tally", samples_in_the_library).0;
        let labels = Labels::new(&Times::of(profile.view()), Spelling::Short, profile.functions.indices());
        profile.functions.indices().map(|id| labels[id].to_string()).collect::<Vec<_>>()
    };
    assert_eq!([labels_with(0.0), labels_with(1.0)], [["tally (lib)", "tally (app)"]; 2]);
}

#[test]
fn folding_gives_libraries_and_headers_to_the_line_that_uses_them() {
    let builder = Builder::recorded().samples("_start libc/begin main:5 libc/qsort compare:9 memcmp@plt", 1.0);
    let builder = builder.samples("main:6+std_sort:70+std_swap:80", 2.0).samples("main:7 mpi/barrier libc/yield", 4.0);
    let profile = builder.samples("libc/exit libc/flush", 8.0).0;
    assert!(has_system_code_to_fold(&profile));
    let folded = fold_system(profile, None);
    let show = |sample: &crate::model::profile::Sample| {
        let frames = folded.frames_at(folded.stacks.entries(sample.stack));
        let names: Vec<_> = frames.map(|frame| name(&folded, frame.function)).collect();
        (names.join(" "), folded.location_of(sample).line.as_ref().map(|at| at.line))
    };
    let expected = [("compare main", Some(9)), ("main", Some(6)), ("barrier main", None), ("flush exit", None)];
    assert_eq!(folded.samples.iter().map(show).collect::<Vec<_>>(), expected.map(|(names, at)| (names.into(), at)));
    let has_any = |stack| has_system_code_to_fold(&Builder::recorded().samples(stack, 1.0).0);
    assert_eq!(["main+std_sort", "main+scan std_sort", "main libc/read"].map(has_any), [true; 3]);
    assert_eq!(["main+scan", "main mpi/barrier"].map(has_any), [false; 2]);
}
