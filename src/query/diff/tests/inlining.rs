use super::support::*;
use crate::model::profile::Module;

fn calling() -> Builder {
    recorded("main rest step").samples("main", 1000.0).samples("main step", 1000.0).samples("rest", 1000.0)
}

fn inlined_in_places() -> Builder {
    calling().code("main+step")
}

fn inlined_away() -> Builder {
    let mut build = inlined_in_places();
    build.0.functions[2].has_body = false;
    build
}

/// It has no function `step`.
fn merged(main: f64, rest: f64) -> Builder {
    recorded("main rest").samples("main", main).samples("rest", rest)
}

fn judgement(old: Builder, new: Builder, name: &str) -> (Verdict, Option<Remark>) {
    compare(old, new, METHOD, |comparison| (comparison.named(name).verdict, comparison.named(name).remark))
}

#[test]
fn a_row_says_that_its_inlining_changed() {
    let remark = |old, new| judgement(old, new, "step").1;
    assert_eq!(remark(calling(), inlined_in_places()), Some(Remark::NowInlined));
    assert_eq!(remark(inlined_away(), inlined_in_places()), Some(Remark::NoLongerInlined));
    assert_eq!(remark(inlined_away(), inlined_away()), None);
    assert_eq!(remark(calling().with_program(|it| it.has_debug_info = false), inlined_in_places()), None);
    assert_eq!(
        remark(calling().with_program(|it| it.has_debug_info = false), inlined_away()),
        Some(Remark::NowInlined)
    );
    let changed = |it: &Comparison| ["step", "main"].map(|name| it.named(name).inlining_changed());
    assert_eq!(compare(calling(), inlined_away(), METHOD, changed), [true, false]);
}

#[test]
fn a_function_that_a_build_without_dwarf_lacks_may_be_inlined() {
    let (with, without) =
        (|| merged(2000.0, 1000.0), || merged(2000.0, 1000.0).with_program(|it| it.has_debug_info = false));
    assert_eq!(judgement(calling(), with(), "step"), (Verdict::Gone, None));
    assert_eq!(judgement(with(), calling(), "step"), (Verdict::New, None));
    assert_eq!(judgement(calling(), without(), "step"), (Verdict::Gone, Some(Remark::InlinedOrRemoved)));
    assert_eq!(judgement(without(), calling(), "step"), (Verdict::New, Some(Remark::InlinedOrAdded)));
}

#[test]
fn its_caller_is_excused_for_about_that_functions_time() {
    let excused = (Verdict::Unclear, Some(Remark::MayHoldInlinedCode));
    let blind = |main, rest| merged(main, rest).with_program(|it| it.has_debug_info = false);
    assert_eq!(judgement(calling(), blind(2400.0, 1000.0), "main"), excused);
    assert_eq!(judgement(blind(2400.0, 1000.0), calling(), "main"), excused);
    assert_eq!(judgement(calling(), blind(2600.0, 1000.0), "main"), (Verdict::Slower, None));
    assert_eq!(judgement(calling(), blind(500.0, 1000.0), "main"), (Verdict::Faster, None));
    assert_eq!(judgement(calling(), blind(1000.0, 2000.0), "rest"), (Verdict::Slower, None));
    assert_eq!(judgement(calling(), merged(2000.0, 1000.0), "main"), (Verdict::Slower, None));
}

#[test]
fn a_library_is_found_on_the_other_side_by_its_file_name() {
    let with_library = |function, path: &str, has_debug_info| {
        let mut build = recorded("main").samples(&format!("sum/{function}"), 1.0);
        build.0.modules[1] = Module { path: path.into(), has_debug_info, ..Module::default() };
        build
    };
    let old = || with_library("step", "old/libsum.so", true);
    let remark = |path| judgement(old(), with_library("rest", path, false), "step").1;
    assert_eq!(remark("new/libsum.so"), Some(Remark::InlinedOrRemoved));
    assert_eq!(remark("new/libother.so"), None);
}
