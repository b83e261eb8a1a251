use super::support::*;
use crate::model::profile::{FunctionId, Name, SourceLine, Text};

/// A function of each file and line, with its samples. All have one name.
fn namesakes(places: &[(&str, u32, f64)]) -> Builder {
    let names: Vec<_> = (0..places.len()).map(|number| format!("step{number}")).collect();
    let mut build = recorded(&names.join(" "));
    for (name, &(_, _, samples)) in names.iter().zip(places) {
        build = build.samples(name, samples);
    }
    for (function, &(file, line, _)) in build.0.functions.iter_mut().zip(places) {
        function.symbol = Text::from(&b"step"[..]);
        function.name = Name::Symbol(function.symbol.clone());
        function.line = Some(SourceLine { file: file.as_bytes().into(), line });
    }
    build
}

/// The numbers of the functions in each row.
fn pairs(old: Builder, new: Builder) -> Vec<[Option<usize>; 2]> {
    let numbers = |row: &Row| row.ids.map(|id| id.map(FunctionId::index));
    let mut pairs: Vec<_> = compare(old, new, METHOD, |comparison| comparison.rows.iter().map(numbers).collect());
    pairs.sort();
    pairs
}

#[test]
fn namesakes_match_by_their_file_in_any_folder() {
    let old = namesakes(&[("old/a.c", 1, 9.0), ("old/b.c", 1, 1.0)]);
    let new = namesakes(&[("new/b.c", 5, 9.0), ("other/a.c", 7, 1.0)]);
    assert_eq!(pairs(old, new), [[Some(0), Some(1)], [Some(1), Some(0)]]);
}

#[test]
fn a_function_matches_itself_and_not_a_hotter_namesake_in_another_library() {
    let one = || Builder::recorded().samples("main libc/clock", 1.0);
    let two = || one().samples("main libc/clock vdso/clock", 9.0);
    assert_eq!(pairs(one(), two()), [[None, Some(2)], [Some(0), Some(0)], [Some(1), Some(1)]]);
}

#[test]
fn equally_many_namesakes_match_in_source_order() {
    let old = namesakes(&[("a.c", 10, 9.0), ("a.c", 20, 1.0)]);
    let new = namesakes(&[("a.c", 25, 9.0), ("a.c", 15, 1.0)]);
    assert_eq!(pairs(old, new), [[Some(0), Some(1)], [Some(1), Some(0)]]);
}

#[test]
fn the_hottest_namesakes_match_if_one_came_or_went() {
    let one = || namesakes(&[("a.c", 10, 9.0)]);
    let two = || namesakes(&[("a.c", 10, 1.0), ("a.c", 20, 9.0)]);
    assert_eq!(pairs(one(), two()), [[None, Some(0)], [Some(0), Some(1)]]);
    assert_eq!(pairs(two(), one()), [[Some(0), None], [Some(1), Some(0)]]);
}

#[test]
fn a_lambda_does_not_match_the_one_that_has_taken_its_number() {
    let lambdas = |samples: &[f64]| {
        let mut build = namesakes(&samples.iter().map(|&it| ("a.c", 1, it)).collect::<Vec<_>>());
        for (number, function) in build.0.functions.iter_mut().enumerate() {
            function.name = Name::Lambda { scope: "main::".into(), at: function.line.clone().unwrap() };
            function.symbol = format!("lambda{number}").as_bytes().into();
        }
        build
    };
    assert_eq!(pairs(lambdas(&[9.0]), lambdas(&[1.0, 9.0])), [[None, Some(0)], [Some(0), Some(1)]]);
}

#[test]
fn a_function_matches_by_its_symbol_where_only_one_build_names_it() {
    let mut old = recorded("step").samples("step", 1.0);
    old.0.functions[0].name = Name::Qualified("space::step".into());
    old.0.functions[0].body_symbol = Some(Text::from(&b"_ZN5spaceL4stepEv"[..]));
    let new = recorded("idle _ZN5spaceL4stepEv").samples("_ZN5spaceL4stepEv", 1.0);
    assert_eq!(pairs(old, new), [[Some(0), Some(1)]]);
}

#[test]
fn a_function_whose_parameters_changed_matches_unless_several_did() {
    let build = |symbols: &str| symbols.split(' ').fold(recorded(symbols), |build, it| build.samples(it, 1.0));
    assert_eq!(pairs(build("_Z4worki _Z4workd"), build("_Z4workd _Z4workl")), [[Some(0), Some(1)], [Some(1), Some(0)]]);
    assert!(pairs(build("_Z4worki _Z4workd"), build("_Z4workf _Z4workl")).iter().all(|pair| pair.contains(&None)));
}

#[test]
fn different_names_never_match() {
    let build = |name| recorded(name).samples(name, 1.0);
    assert_eq!(pairs(build("load"), build("save")), [[None, Some(0)], [Some(0), None]]);
}
