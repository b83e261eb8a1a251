use regex_lite::Regex;

use crate::model::builder::{Builder, id, line, name};
use crate::model::profile::Profile;
use crate::query::*;

/// Each line's own, inlined and called samples, and its calls.
fn costs(profile: &Profile, function: &str) -> Vec<(u32, [f64; 3], u64)> {
    let listing = all_listings(&Times::of(profile.view())).remove(&id(profile, function)).unwrap();
    listing.lines.iter().map(|(at, cost)| (at.line, [cost.own, cost.inlined, cost.called], cost.calls)).collect()
}

fn listed(builder: Builder, filter: Option<&str>) -> Vec<String> {
    let filter = filter.map(|text| Regex::new(text).unwrap());
    listings(&Times::of(builder.0.view()), filter.as_ref()).iter().map(|(id, _)| name(&builder.0, *id).into()).collect()
}

#[test]
fn a_line_has_its_own_inlined_and_called_time_and_its_calls() {
    let builder = Builder::recorded().samples("main:1", 1.0).samples("main:1", 2.0).samples("main:2+scan:20", 4.0);
    let builder = builder.samples("main:3+std_sort:70 compare:30", 8.0).calls("main:3+std_sort:70", "compare", 5);
    let profile = builder.calls("main:3", "other", 2).samples("main:0", 16.0).0;
    assert_eq!(costs(&profile, "main"), [(1, [3.0, 0.0, 0.0], 0), (2, [0.0, 4.0, 0.0], 0), (3, [0.0, 0.0, 8.0], 7)]);
    let main = all_listings(&Times::of(profile.view())).remove(&id(&profile, "main")).unwrap();
    assert_eq!((main.without_line.own, main.weight), (16.0, 19.0));
}

#[test]
fn a_line_has_the_calls_of_the_code_inlined_at_it() {
    let profile = Builder::recorded().samples("main:2+helper:7 work:9", 8.0).samples("main:2+helper:6", 1.0).0;
    assert_eq!(costs(&profile, "main"), [(2, [0.0, 1.0, 8.0], 0)]);
    assert_eq!(costs(&profile, "helper"), [(6, [1.0, 0.0, 0.0], 0), (7, [0.0, 0.0, 8.0], 0)]);
}

#[test]
fn the_lines_of_every_function_add_up_to_its_inclusive_time() {
    use rand::{RngExt, SeedableRng};
    for seed in 0..200 {
        let (mut random, mut builder) = (rand::rngs::StdRng::seed_from_u64(seed), Builder::recorded());
        for _ in 0..12 {
            let mut stack = String::from("a:1");
            for _ in 0..random.random_range(0..8) {
                let [joint, name] = [[" ", " ", "+"], ["a", "b", "c"]].map(|it| it[random.random_range(0..3)]);
                stack += &format!("{joint}{name}:{}", random.random_range(1..4));
            }
            builder = builder.samples(&stack, random.random_range(1..50).into());
        }
        let times = Times::of(builder.0.view());
        let listings = all_listings(&times);
        assert_eq!(listings.len(), builder.0.functions.len());
        for (function, listing) in listings {
            let sum: f64 = listing.lines.values().map(|cost| cost.total() + cost.called).sum();
            assert_eq!(sum, times.inclusive[function].samples, "seed {seed}");
        }
    }
}

#[test]
fn recursion_and_estimated_callers_add_nothing_to_a_line() {
    let profile = Builder::recorded().samples("walk:2 walk:2 walk:3+walk:4", 5.0).0;
    assert_eq!(costs(&profile, "walk"), [(4, [5.0, 0.0, 0.0], 0)]);
    let profile = Builder::without_stacks().calls("main:2", "work", 1).samples("work:9", 5.0).estimated();
    assert_eq!(costs(&profile, "main"), [(2, [0.0; 3], 1)]);
}

#[test]
fn the_users_code_is_listed_first_and_answers_for_the_libraries_that_it_calls() {
    let program = || {
        let builder = Builder::recorded().samples("hot:1", 5.0).samples("copy:2 libc/memcpy:50", 6.0);
        let builder = builder.samples("thin:3+scan:30", 1.0).samples("wide:4+scan:30", 2.0).samples("bare", 9.0);
        let mut builder = builder.samples("std_sort:70", 99.0).calls("main:5", "idle", 1);
        let idle = id(&builder.0, "idle");
        builder.0.functions[idle].line = Some(line(40));
        builder
    };
    assert_eq!(listed(program(), None), ["copy", "hot", "scan", "wide", "thin", "std_sort"]);
    assert_eq!(listed(program(), Some("idle|memcpy|bare")), ["idle", "memcpy"]);
    assert_eq!(listed(Builder::recorded().calls("main:5", "idle", 1), None), ["main"]);
}

#[test]
fn the_costliest_lines_come_with_context_that_stops_at_the_functions_start() {
    let builder = Builder::recorded().samples("f:11", 5.0).samples("f:20", 1.0).samples("f:20 g", 3.0);
    let profile = builder.samples("f:30", 3.5).samples("f:3+h", 0.5).0;
    let listing = all_listings(&Times::of(profile.view())).remove(&id(&profile, "f")).unwrap();
    let shown = |start, count| -> Vec<_> {
        listing.costliest_lines(Some(&line(start)), count, 2).into_iter().map(|at| at.line).collect()
    };
    assert_eq!(shown(10, 2), [10, 11, 12, 13, 18, 19, 20, 21, 22]);
    assert_eq!(shown(0, 1), [9, 10, 11, 12, 13]);
    assert_eq!(shown(50, 1), [9, 10, 11, 12, 13, 50]);
}

fn inlined() -> Profile {
    let builder = Builder::recorded().samples("main:1", 1.0).samples("main:2+scan:20", 2.0);
    let builder = builder.samples("main:2+scan:21+scan:20", 4.0).samples("main:3+std_sort:70+std_swap:80", 8.0);
    builder.samples("load:10+scan:20", 3.0).code("load:11+cold").0
}

#[test]
fn inlined_copies_add_up_by_function_and_by_call_site() {
    let profile = inlined();
    let inlines = Inlines::new(&profile.view(), None);
    let rows = inlines.rows.iter().map(|row| (name(&profile, row.function), row.own, row.total, row.is_internal));
    let expected = [
        ("scan", 9.0, 9.0, false),
        ("std_swap", 8.0, 8.0, true),
        ("std_sort", 0.0, 8.0, false),
        ("cold", 0., 0., false),
    ];
    assert_eq!(rows.collect::<Vec<_>>(), expected);
    assert_eq!((inlines.sampled(), inlines.samples()), (3, 17.0));
    let sites = inlines.call_sites(id(&profile, "scan")).into_iter();
    let sites = sites.map(|((caller, at), samples)| (name(&profile, caller), at.unwrap().line, samples));
    assert_eq!(sites.collect::<Vec<_>>(), [("main", 2, 6.0), ("scan", 21, 4.0), ("load", 10, 3.0)]);
    let filter = Regex::new("swap").unwrap();
    assert_eq!(
        Inlines::new(&profile.view(), Some(&filter)).rows.iter().map(|row| row.is_internal).collect::<Vec<_>>(),
        [false]
    );
}

#[test]
fn the_inline_tree_is_cut_by_roots_size_internals_and_filter() {
    let profile = inlined();
    let tree = |filter: Option<&str>, roots, least, internals| {
        let filter = filter.map(|text| Regex::new(text).unwrap());
        let inlines = Inlines::new(&profile.view(), filter.as_ref());
        let branches = inlines.tree(roots, least, internals).into_iter();
        let shown = branches.map(|it| format!("{} {} {}/{}", it.depth, name(&profile, it.function), it.own, it.total));
        shown.collect::<Vec<_>>().join(", ")
    };
    assert_eq!(tree(None, 1, 0.0, false), "0 main 1/15, 1 std_sort 8/8, 1 scan 2/6, 2 scan 4/4");
    assert_eq!(tree(None, 2, 8.0, true), "0 main 1/15, 1 std_sort 0/8, 2 std_swap 8/8");
    assert_eq!(tree(Some("scan"), 2, 0.0, true), "0 main 1/15, 1 scan 2/6, 2 scan 4/4, 0 load 0/3, 1 scan 3/3");
}

#[test]
fn a_copy_without_samples_is_in_no_listing_or_tree_and_exposes_no_internals() {
    let profile = Builder(inlined()).code("load:12+std_swap").0;
    assert_eq!(costs(&profile, "load"), [(10, [0.0, 3.0, 0.0], 0)]);
    let inlines = Inlines::new(&profile.view(), None);
    assert!(inlines.rows.iter().any(|row| row.function == id(&profile, "std_swap") && row.is_internal));
    assert!(inlines.tree(2, 0.0, true).iter().all(|branch| branch.total > 0.0));
}

#[test]
fn an_estimated_call_from_a_region_gives_its_line_no_entry() {
    let builder = Builder::without_stacks().calls("main:1", "solve", 1).region("solve:5", "solve_omp");
    assert_eq!(costs(&builder.samples("solve_omp:7", 5.0).estimated(), "solve"), [(7, [5.0, 0.0, 0.0], 0)]);
}

#[test]
fn inlined_time_without_a_line_counts_towards_the_order() {
    let builder = Builder::recorded().samples("first:1+scan:30", 2.0).samples("second:2+scan:30", 1.0);
    assert_eq!(listed(builder.samples("second+scan:30", 2.0), None), ["scan", "second", "first"]);
}
