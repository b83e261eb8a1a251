use super::*;
use crate::query::Calls;

#[test]
fn changed_arcs_are_per_run_and_largest_first() {
    let old = Build::recorded("main load save same", 3).calls("main", "load", 10).calls("main", "same", 4);
    let new = Build::recorded("same save load main", 2).calls("main", "load", 7).calls("main", "same", 4);
    compare(old, new.calls("load", "save", 20).calls("load", "save", 30), METHOD, |comparison| {
        let name = |ids| comparison.function(ids).unwrap().name.full();
        let describe = |arc: &ArcChange| format!("{} {} {:?}", name(arc.caller), name(arc.callee), arc.calls);
        let arcs: Vec<_> = comparison.arcs.iter().map(describe).collect();
        assert_eq!(arcs, ["load save [0, 50]", "main load [10, 7]"]);
    });
}

#[test]
fn calls_are_the_rounded_mean_of_the_runs() {
    let build = |sum| {
        let mut build = Build::recorded("main load", 4).calls("main", "load", 1);
        build.profile.calls[0].count = sum;
        build.calls("load", "load", 5)
    };
    compare(build(41), build(42), METHOD, |comparison| {
        let calls = |row: &Row| row.figures.map(|side| (side.unwrap().calls, side.unwrap().recursive_calls));
        assert_eq!(calls(comparison.named("load")), [(Calls::Exactly(10), 5), (Calls::Exactly(11), 5)]);
        assert_eq!(calls(&comparison.total), [(Calls::Exactly(15), 0), (Calls::Exactly(16), 0)]);
    });
}

#[test]
fn a_function_has_no_calls_only_if_they_would_have_been_counted() {
    let build = || Build::recorded("main load save tiny memset", 1).inlining("tiny", "load").in_library("memset");
    let busy = || build().samples("main save tiny memset", 1.0);
    let old_calls = |it: &Comparison| {
        ["save", "main", "tiny", "memset"].map(|name| it.named(name).figures[OLD].unwrap().calls.count())
    };
    assert_eq!(compare(build().calls("load", "load", 1), busy(), METHOD, old_calls), [Some(0), None, None, None]);
    assert_eq!(compare(build(), busy(), METHOD, old_calls), [None; 4]);
    assert_eq!(compare(busy().calls("load", "load", 1), busy(), METHOD, old_calls), [None; 4]);
}

#[test]
fn only_the_systems_runtime_loses_calls_and_only_under_threads() {
    let is_lossy = |mut build: Build, can_start_threads| {
        build.profile.modules[0].can_start_threads = can_start_threads;
        compare(Build::recorded("main", 1), build, METHOD, |comparison| comparison.calls_are_lossy())
    };
    assert!(is_lossy(Build::without_stacks("main", 1), true));
    assert!(!is_lossy(Build::without_stacks("main", 1), false));
    assert!(!is_lossy(Build::recorded("main", 1), true));
}
