//! `gmonr diff` tells change from noise.

mod code;

use rand::SeedableRng;
use rand::rngs::StdRng;
use rand_distr::{Distribution, Poisson};
use serde_json::{Value, json};

use crate::support::gmon::Gmon;
use crate::support::scenes::with_scenes;
use crate::support::{Folder, assert_close, assert_has, elf, fixture, have, named, number, rows, timed};

const HOT: &str = "burn";

/// Draws profiles of `cycles` in which `burn` has 300 samples and the other functions from 5 to 500.
struct Simulation {
    folder: Folder,
    blank: Gmon,
    bins: Vec<(String, usize)>,
    /// What every function's samples are multiplied by, on the old side and the new.
    lengths: [f64; 2],
    options: &'static str,
    random: StdRng,
}

impl Simulation {
    fn new() -> Self {
        let (folder, blank) = (Folder::with("cycles"), Gmon::of("cycles").scaled(0));
        let bins = elf::functions(&folder.read("exe"))
            .into_iter()
            .map(|(name, address)| (name, blank.bin_of(address) + 1))
            .collect();
        Self { folder, blank, bins, lengths: [1.0; 2], options: "", random: StdRng::seed_from_u64(1) }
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
            test(&self.folder.json(format!("diff old new {}", self.options).trim_end()))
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
    assert!(Simulation { options: "--drift 0", ..Simulation::new() }.rate(200, [1, 1], 1.5, 0.0, is_found) >= 0.9);
    assert!(Simulation::new().rate(50, [5, 5], 1.5, 0.03, is_found) >= 0.9);
}

#[test]
fn five_short_runs_a_side_name_a_function_that_got_faster() {
    let names_one = |diff: &Value| rows(&diff["rows"]).iter().any(|row| row["verdict"] == "faster");
    let mut simulation = Simulation { lengths: [0.025, 0.01], options: "--drift 0", ..Simulation::new() };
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
    let document = folder.json("diff exe old new --drift 0");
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
    assert_has(&folder.gmonr(diff).text(), &["22 → 52", "one run a side", "Slower overall: CPU time"]);
    assert_has(&folder.gmonr(&format!("{diff} --calls")).text(), &["+30", "worker_heavy"]);
    assert_has(&folder.gmonr(&format!("{diff} --format markdown")).text(), &["| slower |", "| `leaf_accumulate` |"]);
    for gate in ["--fail-if-slower", "--fail-if-more-calls"] {
        folder.gmonr(&format!("{diff} {gate} 50")).assert_fails(3, &[gate, "leaf_accumulate"]);
        folder.gmonr(&format!("{diff} {gate} 300")).bytes();
        folder.gmonr(&format!("diff new/exe new/gmon.out exe gmon.out {gate} 0")).bytes();
    }
}

#[test]
fn by_line_names_the_line_that_got_slower() {
    let (folder, diff) = two_builds("work_tree_pg_g", "work_tree_heavier");
    let first = &folder.json(&format!("{diff} --by line"))["rows"][0];
    assert_eq!(json!([first["name"], first["verdict"]]), json!(["leaf_accumulate", "slower"]));
    assert_eq!(first["line"], first["old_line"]);
    let source = String::from_utf8(folder.read("programs/work_tree.c")).unwrap();
    let text = source.lines().nth(number(&first["line"]) as usize - 1).unwrap().trim();
    assert_eq!(first["text"], text);
    assert_has(&folder.gmonr(&format!("{diff} --by line")).text(), &[&format!("work_tree.c:{}", first["line"]), text]);
    folder.gmonr(&format!("{diff} --by line --format html")).assert_fails(2, &["--by line"]);
}

#[test]
fn a_rise_from_no_samples_has_no_percentage() {
    let folder = Folder::with("work_tree_pg_g");
    folder.write("idle", Gmon::of("work_tree_pg_g").scaled(0).bytes());
    let ran = folder.gmonr("diff exe idle gmon.out --fail-if-slower 10");
    ran.assert_fails(3, &["leaf_accumulate went from 0.00 s to 0.82 s."]);
    assert_has(&folder.gmonr("diff exe idle gmon.out").text(), &["Slower overall: CPU time 0.00 s → 0.82 s; leaf"]);
}

#[test]
fn an_unclear_result_says_what_could_have_been_seen() {
    let ran = Folder::with("work_tree_pg_g").gmonr("diff exe gmon.out gmon.out --fail-if-slower 10 --drift 0");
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
fn a_change_of_a_few_milliseconds_is_shown_in_milliseconds() {
    let (folder, old) = (Folder::with("cycles"), Gmon { rate: 10_000, ..Gmon::of("cycles").scaled(100) });
    let mut new = old.clone();
    new.bins[old.bin_of(elf::address_of(&folder.read("exe"), "main") + 8)] += 40;
    folder.write("old", old.bytes()).write("new", new.bytes());
    assert_has(&folder.gmonr("diff exe old new").text(), &["in milliseconds", "+4.0", "main is slower"]);
}

#[test]
fn a_changed_share_is_not_called_a_changed_speed() {
    let (folder, old) = (Folder::with("cycles"), Gmon::of("cycles").scaled(20));
    let mut new = old.clone();
    new.bins[old.bin_of(elf::address_of(&folder.read("exe"), "read_pair") + 8)] += 5000;
    let document = folder.write("old", old.bytes()).write("new", new.bytes()).json("diff exe old new --normalize");
    let summary = document["summary"].as_str().unwrap();
    assert_has(summary, &["read_pair has a larger share", "a smaller share"]);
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

#[test]
fn drift_gets_no_verdict_and_the_command_that_cancels_it() {
    let (folder, profile) = (Folder::with("cycles"), Gmon::of("cycles"));
    folder.write("old", profile.scaled(40).bytes()).write("new", profile.scaled(50).bytes());
    folder.write("new exe", folder.read("exe"));
    let ran = folder.shell("$GMONR diff exe old 'new exe' new");
    assert_has(
        &ran.text(),
        &["No clear change overall", "may be drift", "`gmonr diff --run exe 'new exe'`", "--drift 0"],
    );
    let [by_default, if_steady] = ["", " --drift 0"].map(|option| folder.json(&format!("diff exe old new{option}")));
    assert!(!has_a_verdict(&by_default));
    assert_eq!(json!([by_default["drift"], by_default["total"]["may_be_drift"]]), json!([15.0, true]));
    assert_eq!(json!([if_steady["drift"], if_steady["total"]["verdict"]]), json!([0.0, "slower"]));
}

#[test]
fn a_table_of_equal_builds_counts_the_functions_that_it_leaves_out() {
    let folder = Folder::with("cycles");
    let unclear_rows = |options: &str| {
        folder.gmonr(&format!("diff exe gmon.out gmon.out{options}")).text().matches(" unclear ").count()
    };
    let (picked, all) = (unclear_rows(""), unclear_rows(" --limit 0"));
    assert!((2..=4).contains(&picked) && all > 6, "{picked} of {all}");
    let sentence = format!("Left out: {} other functions with no clear change.", all - picked);
    assert_has(&folder.gmonr("diff exe gmon.out gmon.out").text(), &[&sentence]);
}

#[test]
fn a_metric_that_a_side_lacks_and_a_bad_limit_are_refused() {
    let (folder, diff) = (Folder::with("cycles"), "diff exe gmon.out gmon.out");
    for option in ["--metric allocations", "--fail-if-more allocations=5"] {
        folder
            .gmonr(&format!("{diff} {option}"))
            .assert_fails(1, &["old side", "no metric called allocations", "--heap"]);
    }
    let mistakes = [
        ("--fail-if-more 5", "allocations=5"),
        ("--drift 100", "below 100"),
        ("--scale 1", "above 1"),
        ("--fail-if-growth-above 1.5", "--scale"),
        ("--fail-if-more-calls 5 --from 1", "--from"),
    ];
    for (option, phrase) in mistakes {
        folder.gmonr(&format!("{diff} {option}")).assert_fails(2, &[phrase]);
    }
}

#[test]
fn no_gate_passes_on_a_run_that_was_cut_short() {
    let folder = Folder::with("cycles");
    for (name, failure) in [("whole", Value::Null), ("cut", json!("was stopped by SIGINT"))] {
        let run = json!({
            "profiles": ["../gmon.out"], "wall_seconds": 1, "user_seconds": 1, "system_seconds": 0, "failure": failure
        });
        let manifest = json!({ "format_version": 1, "command": [], "executable": "../exe", "runs": [run] });
        folder.write(&format!("{name}/manifest.json"), manifest.to_string());
    }
    folder.gmonr("diff whole cut").bytes();
    for gate in
        ["--fail-if-slower 10", "--fail-if-more cpu=10", "--fail-if-more-calls 5", "--scale 2 --fail-if-growth-above 1"]
    {
        folder.gmonr(&format!("diff whole whole {gate}")).bytes();
        folder.gmonr(&format!("diff whole cut {gate}")).assert_fails(3, &["new side was cut short", "SIGINT"]);
        folder.gmonr(&format!("diff cut whole {gate}")).assert_fails(3, &["old side was cut short"]);
    }
}

/// A folder with `app`, which has this source after that of `spin.h`.
fn with_program(source: &str) -> Option<Folder> {
    let folder = with_scenes("gcc -pg -fopenmp")?;
    let headers = "#include <pthread.h>\n#include <stdlib.h>\n#include <unistd.h>\n#include \"programs/spin.h\"\n";
    folder
        .write("app.c", format!("{headers}{source}"))
        .shell("gcc -O1 -g -pg -D_GNU_SOURCE -pthread app.c -o app")
        .bytes();
    Some(folder)
}

#[test]
fn a_longer_sleep_shows_in_the_wall_time_and_in_every_selection() {
    timed(|| {
        let source = r#"
            APART void retry(int ms) { usleep(1000 * ms); KEEP; }
            APART void *work(void *ms) { SPIN(100); retry(atoi(ms)); return 0; }
            int main(int count, char **words) {
                pthread_t worker;
                pthread_create(&worker, 0, work, words[1]);
                pthread_setname_np(worker, "worker");
                return pthread_join(worker, 0);
            }"#;
        let Some(folder) = with_program(source) else { return };
        folder.record("-o old ./app 1");
        folder.record("-o new ./app 900");
        let ran = folder.gmonr("diff old new --fail-if-slower 10");
        ran.assert_fails(3, &["wall time went from", "waiting in retry went from", "(sleep)"]);
        assert!(!ran.stderr().contains("in main") && !ran.stderr().contains("CPU time in"), "{}", ran.stderr());
        folder.gmonr("diff old new --fail-if-more cpu=10").bytes();
        folder.gmonr("diff new old --fail-if-slower 10").bytes();
        folder.gmonr("diff old new --fail-if-more waiting=10").assert_fails(3, &["waiting=10: waiting in retry"]);

        let document = folder.json("diff old new");
        assert_eq!(json!([document["total"]["verdict"], document["wall"]["verdict"]]), json!(["unclear", "slower"]));
        assert_has(
            document["summary"].as_str().unwrap(),
            &["Slower in wall time", "in CPU time", "retry waits longer"],
        );
        assert_eq!(folder.json("diff old new --thread worker")["wall"]["verdict"], "slower");

        let waiting = folder.json("diff old new --waiting --thread worker");
        assert_eq!(waiting["metric"], json!({ "name": "waiting", "unit": "seconds" }));
        assert_eq!(named(&waiting["rows"], "retry")["verdict"], "slower");
        assert_eq!(named(&waiting["rows"], "retry")["new"]["wait_kind"], "sleep");
        assert_has(&folder.gmonr("diff old new --waiting").text(), &["  sleep", "  lock"]);
        assert_close(number(&waiting["total"]["change"]), 0.9, 0.15);
        let slept = number(&folder.json("top new --waiting --thread worker")["total_seconds"]);
        assert_close(number(&waiting["total"]["new"]["self_value"]), slept, 1e-6);
        let early = folder.json("diff old new --waiting --thread worker --to 0.05");
        assert!(early["wall"].is_null() && number(&early["total"]["new"]["self_value"]) <= 0.05);
        assert_has(
            early["summary"].as_str().unwrap(),
            &["in the chosen threads (worker) and the time from 0 s to 0.05 s"],
        );
    });
}

#[test]
fn two_sizes_show_a_quadratic_function_and_trip_the_gate() {
    let source = r#"
        APART void parse(void) { KEEP; }
        APART void compare(void) { __asm__ volatile("nop"); }
        APART void rehash(void) { __asm__ volatile("nop; nop"); }
        int main(int count, char **words) {
            for (int i = 0, size = atoi(words[1]); i < size; i++) {
                parse();
                for (int j = 0; j < i; j++) compare();
                if (i < size * size / 40000) rehash();
            }
        }"#;
    let Some(folder) = with_program(source) else { return };
    folder.record("-o small ./app 200");
    folder.record("-o large ./app 800");
    let document = folder.json("diff --scale 4 small large");
    for (name, exponent) in [("parse", 1.0), ("compare", 2.0), ("rehash", 2.0)] {
        assert_close(number(&named(&document["rows"], name)["growth"]), exponent, 0.01);
    }
    let table = folder.gmonr("diff --scale 4 small large").text();
    // In so brief a run, one sample anywhere else is rightly named as its rival.
    assert_has(&table, &["quadratic", "linear", "At 100 times the new size, compare "]);
    assert_has(
        &folder.gmonr("diff --scale 4 small large --format csv").text(),
        &[",growth_source,", ",2.0,2.0,2.0,calls,"],
    );

    let ran = folder.gmonr("diff --scale 4 --fail-if-growth-above 1.5 small large");
    ran.assert_fails(3, &["compare grows with exponent 2.00", "called from main"]);
    assert!(!ran.stderr().contains("rehash"));
    folder.gmonr("diff --scale 4 --fail-if-growth-above 2.1 small large").bytes();
}

#[test]
fn the_function_that_will_dominate_is_named() {
    let script = "$GMONR -s exe gmon.out gmon.out; $GMONR diff --scale 2 exe gmon.out gmon.sum";
    assert_has(&Folder::with("cycles").shell(script).text(), &["At 100 times the new size, burn will dominate."]);
}
