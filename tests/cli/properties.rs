//! What must hold for any profile, checked on seeded random ones.

use rand::SeedableRng;
use rand::rngs::StdRng;

use crate::support::gmon::Gmon;
use crate::support::{Folder, assert_close, assert_has, fixture, number, rows, sum};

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
