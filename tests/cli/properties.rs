//! What must hold for any profile, checked on seeded random ones.

use std::collections::BTreeMap;

use itertools::Itertools;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde_json::Value;

use crate::support::gmon::Gmon;
use crate::support::{Folder, assert_close, assert_has, fixture, number, page_stacks, pprof, rows, sum};

fn for_random_profiles(check: impl Fn(&Folder, &Gmon, &mut StdRng, &str)) {
    for (case, seed) in ["cycles", "cpp"].into_iter().flat_map(|case| (0..12).map(move |seed| (case, seed))) {
        let (folder, mut random) = (Folder::with(case), StdRng::seed_from_u64(seed));
        let profile = Gmon::random(case, &mut random);
        println!("{case}, seed {seed}");
        check(folder.write("gmon.out", profile.bytes()), &profile, &mut random, case);
    }
}

#[test]
fn a_written_sum_reads_back_the_same() {
    for_random_profiles(|folder, _, _, _| {
        folder.gmonr("-s exe gmon.out").bytes();
        let written = folder.read("gmon.sum");
        assert_eq!(folder.gmonr("-z exe gmon.sum").text(), folder.gmonr("-z exe gmon.out").text());
        folder.gmonr("-s exe gmon.sum").bytes();
        assert_eq!(folder.read("gmon.sum"), written);
    });
    for case in ["cycles_i686", "cycles_powerpc", "cycles_powerpc64"] {
        assert_eq!(
            Folder::with(case).shell("$GMONR -s exe && $GMONR exe gmon.sum").bytes(),
            fixture(&format!("{case}/expected/default.txt"))
        );
    }
}

#[test]
fn summing_ignores_order_and_grouping() {
    for_random_profiles(|folder, _, random, case| {
        ["all/a", "all/b", "all/c"].iter().for_each(|name| _ = folder.write(name, Gmon::random(case, random).bytes()));
        folder.gmonr("-s exe all/c all/a").bytes();
        let figures = |profiles: &str| {
            let report = folder.json(&format!("-z exe {profiles}"));
            rows(&report["functions"])
                .iter()
                .map(|it| format!("{} {} {}", it["name"], it["self_seconds"], it["calls"]))
                .collect::<Vec<_>>()
        };
        assert_eq!(figures("all/b gmon.sum"), figures("all/a all/b all/c"));
        assert_eq!(figures("all"), figures("all/c all/b all/a"));
    });
}

#[test]
fn many_profiles_read_in_parallel_sum_as_one_by_one() {
    let (folder, mut random) = (Folder::with("cycles"), StdRng::seed_from_u64(7));
    (10..50).for_each(|rank| {
        _ = folder.write(&format!("job/gmon.out.{rank}"), Gmon::random("cycles", &mut random).bytes())
    });
    folder.write("job/log.txt", "not a profile");
    assert_eq!(
        folder.shell("RAYON_NUM_THREADS=3 $GMONR exe job").text(),
        folder.shell("RAYON_NUM_THREADS=1 $GMONR exe job/gmon.*").text()
    );
}

#[test]
fn exact_rows_add_up_to_the_total() {
    for_random_profiles(|folder, profile, _, _| {
        for options in ["--by function", "--by symbol", "--by line", "--by file", "--fold-system"] {
            let top = folder.json(&format!("top exe {options}"));
            assert_close(sum(&top["rows"], "self_samples"), profile.samples(), 1e-6);
            let mut inclusive = rows(&top["rows"]).iter().filter_map(|row| row["inclusive_seconds"].as_f64());
            assert!(inclusive.all(|seconds| seconds <= number(&top["total_seconds"]) + 1e-9));
        }
        assert_close(100.0 * sum(&folder.json("--exact exe")["functions"], "self_seconds"), profile.samples(), 1e-6);
        let folded = folder.gmonr("export exe --format folded").text();
        assert_eq!(
            folded.lines().map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap()).sum::<f64>(),
            profile.samples()
        );
    });
}

/// The samples of the stacks that each name is in, however often.
fn inclusive_samples<'s>(stacks: impl Iterator<Item = (Vec<&'s str>, f64)>) -> BTreeMap<String, f64> {
    let mut sums = BTreeMap::new();
    for (names, samples) in stacks {
        for name in names.into_iter().unique() {
            *sums.entry(name.into()).or_default() += samples;
        }
    }
    sums
}

#[test]
fn every_format_gives_a_function_the_same_inclusive_time() {
    for_random_profiles(|folder, _, random, _| {
        let options = if random.random() { "--full-names --fold-system" } else { "--full-names" };
        let export = |format: &str| folder.gmonr(&format!("export exe {options} --format {format}"));
        let (folded, pprof, page) = (export("folded").text(), pprof::stacks(&export("pprof").bytes()), export("html"));
        let folded = inclusive_samples(folded.lines().map(|line| {
            let (stack, samples) = line.rsplit_once(' ').unwrap();
            (stack.split(';').collect(), samples.parse().unwrap())
        }));
        let pprof = inclusive_samples(pprof.iter().map(|stack| {
            (stack.frames.iter().map(|(name, _)| name.as_str()).collect(), stack.nanoseconds as f64 / 1e7)
        }));
        let page = page_stacks(&page.text());
        let page = inclusive_samples(page.iter().map(|(names, it)| (names.iter().map(String::as_str).collect(), *it)));
        for label in page.keys().chain(pprof.keys()).chain(folded.keys()) {
            let [page, pprof, folded] = [&page, &pprof, &folded].map(|sums| sums.get(label).copied().unwrap_or(0.0));
            assert_close(pprof, page, 0.01);
            assert_close(folded, page, 1.0);
        }
        // A namesake's label starts with its name.
        for row in rows(&folder.json(&format!("top exe {options}"))["rows"]) {
            let (name, samples) = (row["name"].as_str().unwrap(), 100.0 * number(&row["inclusive_seconds"]));
            let is_its =
                |(label, on_page): (&String, &f64)| label.starts_with(name) && (on_page - samples).abs() < 0.01;
            assert!(samples == 0.0 || page.iter().any(is_its), "{name} has {samples} samples, but not in {page:?}");
        }
    });
}

#[test]
fn the_tree_adds_up_to_what_top_says() {
    for_random_profiles(|folder, _, _, _| {
        let (top, tree) = (folder.json("top exe"), folder.json("top exe --tree"));
        let roots = rows(&tree["rows"]).iter().filter(|row| row["parent"].is_null());
        assert_close(roots.map(|row| number(&row["inclusive_seconds"])).sum(), number(&top["total_seconds"]), 1e-6);
        let own_seconds = |list: &Value, name: &Value| -> f64 {
            rows(list).iter().filter(|row| row["name"] == *name).map(|row| number(&row["self_seconds"])).sum()
        };
        for name in rows(&top["rows"]).iter().map(|row| &row["name"]) {
            assert_close(own_seconds(&tree["rows"], name), own_seconds(&top["rows"], name), 1e-6);
        }
    });
}

#[test]
fn json_agrees_with_the_text() {
    for_random_profiles(|folder, _, _, _| {
        for options in ["-z exe", "-z --exact exe"] {
            let (text, report) = (folder.gmonr(options).text(), folder.json(options));
            let flat =
                text.lines().skip_while(|line| !line.starts_with(" time ")).skip(1).take_while(|line| *line != "\x0c");
            assert_eq!(flat.clone().count(), rows(&report["functions"]).len());
            for (line, function) in flat.zip(rows(&report["functions"])) {
                let calls = function["calls"]
                    .as_u64()
                    .filter(|&calls| calls > 0)
                    .map_or(" ".repeat(8), |calls| format!("{calls:8}"));
                assert_has(
                    line,
                    &[
                        &format!(" {:8.2} {calls}", number(&function["self_seconds"])),
                        function["name"].as_str().unwrap(),
                    ],
                );
                let entry = text.lines().find(|line| line.starts_with(&format!("[{}] ", function["id"]))).unwrap();
                assert_has(
                    entry,
                    &[&format!(" {:7.2} ", number(&function["children_seconds"])), function["name"].as_str().unwrap()],
                );
            }
        }
    });
}

#[test]
fn a_profile_does_not_differ_from_itself() {
    for_random_profiles(|folder, _, _, _| {
        let diff = folder.json("diff exe gmon.out gmon.out --fail-if-slower 0 --fail-if-more-calls 0");
        assert!(
            rows(&diff["rows"])
                .iter()
                .chain([&diff["total"]])
                .all(|row| row["verdict"] == "unclear" && row["old"] == row["new"])
        );
        assert_eq!(rows(&diff["arcs"]).len(), 0);
    });
}
