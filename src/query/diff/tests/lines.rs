//! Lines are matched by their text.

use super::support::*;
use crate::model::builder::{id, line};

/// `work` starts at line 10 of the old file and at line 20 of the new one.
fn lines(texts: [&[&str]; 2], samples: [&[(u32, f64)]; 2]) -> Vec<([Option<u32>; 2], Verdict)> {
    let starts = [10, 20];
    let profiles = [OLD, NEW].map(|side| {
        let add = |build: Builder, &(at, samples): &(u32, f64)| build.samples(&format!("work:{at}"), samples);
        let mut profile = samples[side].iter().fold(recorded("work"), add).0;
        let work = id(&profile, "work");
        profile.functions[work].line = Some(line(starts[side]));
        profile
    });
    let sides = profiles.each_ref().map(|profile| Side::new(profile.view(), Vec::new()));
    let mut comparison = Comparison::new(sides.each_ref(), METHOD).unwrap();
    comparison.compare_lines(&mut |side, at| Some(texts[side].get((at.line - starts[side]) as usize)?.to_string()));
    let numbers = |it: &LineRow| it.line.places.each_ref().map(|at| at.as_ref().map(|at| at.line));
    comparison.lines.iter().map(|it| (numbers(it), it.row.verdict)).collect()
}

#[test]
fn lines_match_although_they_moved_or_were_indented_or_edited() {
    let old = ["void work() {", "gone();", "keep();", "step();", "for (1000)", "step();"];
    let new = ["void work() {", "  keep();", "added();", "step();", "for (3000)", "step();"];
    let of_old = [(11, 400.0), (13, 500.0), (14, 1000.0), (15, 100.0)];
    let of_new = [(21, 200.0), (22, 300.0), (23, 500.0), (24, 3000.0), (25, 101.0)];
    let expected = [
        ([Some(14), Some(24)], Verdict::Slower),
        ([Some(11), None], Verdict::Gone),
        ([None, Some(22)], Verdict::New),
        ([Some(12), Some(21)], Verdict::Slower),
        ([Some(15), Some(25)], Verdict::Unclear),
        ([Some(13), Some(23)], Verdict::Unclear),
    ];
    assert_eq!(lines([&old, &new], [&of_old, &of_new]), expected);
}

#[test]
fn without_the_old_text_they_match_by_their_place_in_the_function() {
    let found = lines([&[], &["void work() {", "step();"]], [&[(11, 100.0)], &[(21, 300.0)]]);
    assert_eq!(found, [([Some(11), Some(21)], Verdict::Slower)]);
}
