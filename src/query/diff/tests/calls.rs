use super::support::*;
use crate::query::Calls;
use crate::query::diff::matching::ArcChange;

#[test]
fn changed_arcs_are_per_run_and_largest_first() {
    let old = recorded("main load save same").calls("main", "load", 10).calls("main", "same", 4).repeated(3);
    let new = recorded("same save load main").calls("main", "load", 7).calls("main", "same", 4);
    compare(old, new.calls("load", "save", 20).calls("load", "save", 30).repeated(2), METHOD, |comparison| {
        let name = |ids| comparison.function(ids).unwrap().name.full();
        let describe = |arc: &ArcChange| format!("{} {} {:?}", name(arc.caller), name(arc.callee), arc.calls);
        let arcs: Vec<_> = comparison.arcs.iter().map(describe).collect();
        assert_eq!(arcs, ["load save [0, 50]", "main load [10, 7]"]);
    });
}

#[test]
fn calls_are_the_rounded_mean_of_the_runs() {
    let build = |sum| {
        let mut build = recorded("main load").calls("main", "load", 0).calls("load", "load", 5).repeated(4);
        build.0.calls[0].count = sum;
        build
    };
    compare(build(41), build(42), METHOD, |comparison| {
        let calls = |row: &Row| row.figures.map(|side| (side.unwrap().calls, side.unwrap().recursive_calls));
        assert_eq!(calls(comparison.named("load")), [(Calls::Exactly(10), 5), (Calls::Exactly(11), 5)]);
        assert_eq!(calls(&comparison.total), [(Calls::Exactly(15), 0), (Calls::Exactly(16), 0)]);
    });
}

#[test]
fn a_function_has_no_calls_only_if_they_would_have_been_counted() {
    let build = || recorded("main load save tiny libc/memset load+tiny");
    let busy = || build().samples("main save tiny libc/memset", 1.0);
    let old_calls = |it: &Comparison| {
        ["save", "main", "tiny", "memset"].map(|name| it.named(name).figures[OLD].unwrap().calls.count())
    };
    assert_eq!(compare(build().calls("load", "load", 1), busy(), METHOD, old_calls), [Some(0), None, None, None]);
    assert_eq!(compare(build(), busy(), METHOD, old_calls), [None; 4]);
    assert_eq!(compare(busy().calls("load", "load", 1), busy(), METHOD, old_calls), [None; 4]);
}

#[test]
fn only_the_systems_runtime_loses_calls_and_only_under_threads() {
    let is_lossy = |mut build: Builder, can_start_threads| {
        build.0.modules[0].can_start_threads = can_start_threads;
        compare(recorded("main"), build, METHOD, |comparison| comparison.calls_are_lossy())
    };
    assert!(is_lossy(without_stacks("main"), true));
    assert!(!is_lossy(without_stacks("main"), false));
    assert!(!is_lossy(recorded("main"), true));
}
