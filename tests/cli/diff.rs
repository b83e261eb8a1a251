//! `gmonr diff` tells change from noise.

use rand::SeedableRng;
use rand::rngs::StdRng;
use rand_distr::{Distribution, Poisson};
use serde_json::{Value, json};

use crate::support::gmon::Gmon;
use crate::support::{Folder, assert_close, assert_has, elf, fixture, have, named, number, rows};

const HOT: &str = "burn";

/// Draws profiles of `cycles` in which `burn` has 300 samples and the other functions from 5 to 500.
struct Simulation {
    folder: Folder,
    blank: Gmon,
    bins: Vec<(String, usize)>,
    /// What every function's samples are multiplied by, on the old side and the new.
    lengths: [f64; 2],
    random: StdRng,
}

impl Simulation {
    fn new() -> Self {
        let (folder, blank) = (Folder::with("cycles"), Gmon::of("cycles").scaled(0));
        let bins = elf::functions(&folder.read("exe"))
            .into_iter()
            .map(|(name, address)| (name, blank.bin_of(address) + 1))
            .collect();
        Self { folder, blank, bins, lengths: [1.0; 2], random: StdRng::seed_from_u64(1) }
    }

    fn draw(&mut self, growth: f64, slowdown: f64) -> Vec<u8> {
        let mut profile = self.blank.clone();
        for (index, (name, bin)) in self.bins.iter().enumerate() {
            let mean = if name == HOT { 300.0 * growth } else { [5.0, 20.0, 60.0, 500.0][index % 4] };
            profile.bins[*bin] = Poisson::new(mean * slowdown).unwrap().sample(&mut self.random) as u16;
        }
        profile.bytes()
    }

    /// A saved run, on a machine whose speed varies by `jitter` from run to run.
    fn save(&mut self, name: &str, runs: usize, length: f64, growth: f64, jitter: f64) {
        let mut listed = Vec::new();
        for run in 0..runs {
            let slowdown = rand_distr::Normal::new(1.0, jitter).unwrap().sample(&mut self.random);
            let profile = self.draw(growth, length * slowdown);
            self.folder.write(&format!("{name}/{run}"), profile);
            listed.push(
                json!({ "profiles": [run.to_string()], "wall_seconds": 1, "user_seconds": 1, "system_seconds": 0 }),
            );
        }
        let manifest = json!({ "format_version": 1, "command": [], "executable": "../exe", "runs": listed });
        self.folder.write(&format!("{name}/manifest.json"), manifest.to_string());
    }

    /// The share of comparisons that pass `test`.
    fn rate(&mut self, trials: u32, runs: [usize; 2], growth: f64, jitter: f64, test: impl Fn(&Value) -> bool) -> f64 {
        let passes = (0..trials).filter(|_| {
            self.save("old", runs[0], self.lengths[0], 1.0, jitter);
            self.save("new", runs[1], self.lengths[1], growth, jitter);
            test(&self.folder.json("diff old new"))
        });
        let rate = passes.count() as f64 / f64::from(trials);
        println!("{runs:?} runs, lengths {:?}, growth {growth}, jitter {jitter}: {rate}", self.lengths);
        rate
    }
}

fn has_a_verdict(diff: &Value) -> bool {
    rows(&diff["rows"]).iter().chain([&diff["total"]]).any(|row| row["verdict"] != "unclear")
}

#[test]
fn growth_by_half_is_found_nine_times_in_ten() {
    let is_found = |diff: &Value| named(&diff["rows"], HOT)["verdict"] == "slower";
    assert!(Simulation::new().rate(200, [1, 1], 1.5, 0.0, is_found) >= 0.9);
    assert!(Simulation::new().rate(50, [5, 5], 1.5, 0.03, is_found) >= 0.9);
}

#[test]
fn five_short_runs_a_side_name_a_function_that_got_faster() {
    let names_one = |diff: &Value| rows(&diff["rows"]).iter().any(|row| row["verdict"] == "faster");
    let mut simulation = Simulation { lengths: [0.025, 0.01], ..Simulation::new() };
    assert!(simulation.rate(200, [5, 5], 1.0, 0.05, names_one) >= 0.8);
}

#[test]
fn a_change_too_thinly_spread_to_confirm_names_no_function() {
    let (folder, mut profile) = (Folder::with("cycles"), Gmon::of("cycles").scaled(0));
    let exe = folder.read("exe");
    let functions = [HOT, "read_pair", "read_list", "read_value", "ping", "pong", "count_down", "main"];
    for (file, hottest, others) in [("old", 22, 20), ("new", 10, 10)] {
        for name in functions {
            let bin = profile.bin_of(elf::address_of(&exe, name)) + 1;
            profile.bins[bin] = if name == HOT { hottest } else { others };
        }
        folder.write(file, profile.bytes());
    }
    let document = folder.json("diff exe old new");
    assert!(rows(&document["rows"]).iter().all(|row| row["verdict"] == "unclear"));
    assert_has(document["summary"].as_str().unwrap(), &["Faster overall", "no single function"]);
    assert!(!document["summary"].as_str().unwrap().contains(HOT));
}

/// The arguments `OLD_EXE OLD NEW_EXE NEW` compare two fixtures.
fn two_builds(old: &str, new: &str) -> (Folder, &'static str) {
    let folder = Folder::with(old);
    folder.write("new/exe", fixture(&format!("{new}/exe"))).write("new/gmon.out", fixture(&format!("{new}/gmon.out")));
    (folder, "diff exe gmon.out new/exe new/gmon.out")
}

#[test]
fn more_work_is_slower_and_trips_both_gates() {
    let (folder, diff) = two_builds("work_tree_pg_g", "work_tree_heavier");
    let document = folder.json(diff);
    let leaf = &document["rows"][0];
    assert_eq!(
        json!([leaf["name"], leaf["verdict"], leaf["old"]["calls"], leaf["new"]["calls"]]),
        json!(["leaf_accumulate", "slower", 22, 52])
    );
    assert_eq!(
        document["arcs"],
        json!([{ "caller": "worker_heavy", "callee": "leaf_accumulate", "old_calls": 20, "new_calls": 50 }])
    );
    assert_has(&folder.gmonr(diff).text(), &["22 → 52", "sampling noise only", "Slower overall"]);
    assert_has(&folder.gmonr(&format!("{diff} --calls")).text(), &["+30", "worker_heavy"]);
    assert_has(&folder.gmonr(&format!("{diff} --format markdown")).text(), &["| slower |", "| `leaf_accumulate` |"]);
    for gate in ["--fail-if-slower", "--fail-if-more-calls"] {
        folder.gmonr(&format!("{diff} {gate} 50")).assert_fails(3, &[gate, "leaf_accumulate"]);
        folder.gmonr(&format!("{diff} {gate} 300")).bytes();
        folder.gmonr(&format!("diff new/exe new/gmon.out exe gmon.out {gate} 0")).bytes();
    }
}

#[test]
fn a_rise_from_no_samples_has_no_percentage() {
    let folder = Folder::with("work_tree_pg_g");
    folder.write("idle", Gmon::of("work_tree_pg_g").scaled(0).bytes());
    let ran = folder.gmonr("diff exe idle gmon.out --fail-if-slower 10");
    ran.assert_fails(3, &["leaf_accumulate went from 0.00 s to 0.82 s."]);
    assert_has(&folder.gmonr("diff exe idle gmon.out").text(), &["Slower overall, 0.00 s → 0.82 s; leaf"]);
}

#[test]
fn an_unclear_result_says_what_could_have_been_seen() {
    let ran = Folder::with("work_tree_pg_g").gmonr("diff exe gmon.out gmon.out --fail-if-slower 10");
    assert_has(&ran.text(), &["(between -39% and +39%)", "runs a side would settle a change of 10%"]);
    assert_has(&ran.stderr(), &["weak-gate", "could not have detected a rise of 10%"]);
}

#[test]
fn an_inlined_function_is_the_same_function() {
    let (folder, diff) = two_builds("work_tree_pg_g", "work_tree_inline_g");
    let document = folder.json(&format!("{diff} --fail-if-more-calls 0"));
    assert!(rows(&document["rows"]).iter().all(|row| row["verdict"] == "unclear"), "{document:#}");
    assert_eq!(named(&document["rows"], "leaf_accumulate")["inlining_changed"], true);
}

#[test]
fn without_dwarf_it_was_inlined_or_removed_and_its_caller_is_not_blamed() {
    let (folder, diff) = two_builds("work_tree_pg", "work_tree_inline");
    let document = folder.json(diff);
    assert_eq!(named(&document["rows"], "leaf_accumulate")["remark"], "inlined_or_removed");
    assert_eq!(named(&document["rows"], "main")["verdict"], "unclear");
}

#[test]
fn lambdas_and_constructors_match_across_moved_lines_and_folders() {
    if !have(&["g++"]) {
        return;
    }
    let folder = Folder::with("cpp");
    folder.shell(r"mkdir new; cd new; (printf '\n\n\n'; cat ../programs/shapes.cpp) > shapes.cpp; g++ -O2 -g -pg shapes.cpp -o exe; ./exe").bytes();
    let document = folder.json("diff exe gmon.out new/exe new/gmon.out");
    for name in ["{lambda at shapes.cpp:35}", "{lambda at shapes.cpp:40}", "geometry::Polygon::Polygon(unsigned long)"]
    {
        assert!(number(&named(&document["rows"], name)["old"]["self_seconds"]) > 0.0, "{name}");
    }
}

#[test]
fn an_added_lambda_does_not_take_the_place_of_another() {
    if !have(&["g++"]) {
        return;
    }
    let folder = Folder::with("cpp");
    let added =
        "sed '31s/$/ auto idle = [](int n) { keys[n] = rounds; }; idle(argc);/' ../programs/shapes.cpp > shapes.cpp";
    folder.shell(&format!("mkdir new; cd new; {added}; g++ -O2 -g -pg shapes.cpp -o exe; ./exe")).bytes();
    let document = folder.json("diff exe gmon.out new/exe new/gmon.out");
    for name in ["{lambda at shapes.cpp:32}", "{lambda at shapes.cpp:37}"] {
        assert!(number(&named(&document["rows"], name)["old"]["self_seconds"]) > 0.0, "{name}");
    }
}

#[test]
fn rates_compare_in_seconds_and_normalize_compares_shares() {
    let (folder, profile) = (Folder::with("cycles"), Gmon::of("cycles").scaled(20));
    folder
        .write("old", profile.bytes())
        .write("faster_clock", Gmon { rate: 1000, ..profile.scaled(10) }.bytes())
        .write("longer", profile.scaled(3).bytes());
    let document = folder.json("diff exe old faster_clock");
    assert!(!has_a_verdict(&document));
    assert_close(number(&document["total"]["change"]), 0.0, 1e-9);
    assert_eq!(folder.json("diff exe old longer")["total"]["verdict"], "slower");
    assert!(!has_a_verdict(&folder.json("diff exe old longer --normalize")));
}

#[test]
fn a_changed_share_is_not_called_a_changed_speed() {
    let (folder, old) = (Folder::with("cycles"), Gmon::of("cycles").scaled(20));
    let mut new = old.clone();
    new.bins[old.bin_of(elf::address_of(&folder.read("exe"), "read_pair") + 8)] += 5000;
    let document = folder.write("old", old.bytes()).write("new", new.bytes()).json("diff exe old new --normalize");
    let summary = document["summary"].as_str().unwrap();
    assert_has(summary, &["read_pair is a larger share of the time", "a smaller share of the time"]);
}

#[test]
fn the_gate_says_when_threads_make_counts_lossy() {
    let (folder, mut profile) = (Folder::with("openmp"), Gmon::of("openmp"));
    profile.arcs[0][2] *= 2;
    folder
        .write("more", profile.bytes())
        .gmonr("diff exe gmon.out more --fail-if-more-calls 5")
        .assert_fails(3, &["Threads lose counts"]);
}
