//! A run with no `-o` is kept in the cache, where the subcommands find it.

use std::collections::BTreeSet;

use crate::support::scenes::{Report, with_scenes};
use crate::support::{Folder, assert_has, named};

const GCC: &str = "gcc -pg -fopenmp";

fn entries(folder: &Folder) -> Vec<String> {
    folder.shell("ls -A $XDG_CACHE_HOME/gmonr").text().lines().map(Into::into).collect()
}

#[test]
fn every_subcommand_reads_the_last_run_and_says_so() {
    let Some(folder) = with_scenes(GCC) else { return };
    folder.record("./app tiny");
    let run = folder.record("./app cheap costly libraries");
    folder.shell("rm app *.so").bytes();
    for command in ["top", "annotate", "inlines --all", "export --format folded"] {
        let ran = folder.gmonr(command);
        assert_has(&ran.text(), &["in_library"]);
        assert_has(&ran.stderr(), &["reading the last run", run.0["saved_to"].as_str().unwrap()]);
    }
    assert_eq!(folder.shell("stat -c %a $XDG_CACHE_HOME/gmonr{,/*}").text(), "700\n700\n700\n");
}

#[test]
fn only_runs_from_this_folder_count_and_a_gmon_out_comes_first() {
    let Some(folder) = with_scenes(GCC) else { return };
    folder.record("./app cheap");
    folder.shell("mkdir other; cd other; $GMONR top").assert_fails(1, &["no run was recorded", "gmonr run --"]);
    folder.shell("cd other; $GMONR run ../app cheap cheap").bytes();
    Report(folder.json("top")).assert_calls("work", 1000);
    folder.gmonr("").assert_fails(1, &["a.out"]);
    assert_eq!(folder.shell("cp exe a.out; $GMONR top").text(), folder.gmonr("top exe gmon.out").text());
}

#[test]
fn diff_compares_the_last_two_wherever_they_were_saved() {
    let Some(folder) = with_scenes(GCC) else { return };
    folder.record("./app cheap");
    folder.gmonr("diff").assert_fails(2, &["fewer than two runs"]);
    folder.record("-o saved ./app cheap cheap cheap");
    folder.shell("rm -r saved").bytes();
    folder.record("-o saved ./app cheap cheap");
    let document = folder.json("diff");
    let work = named(&document["rows"], "work");
    assert_eq!([work["old"]["calls"].as_f64(), work["new"]["calls"].as_f64()], [Some(1000.0), Some(2000.0)]);
    assert_has(&folder.gmonr("diff").stderr(), &["comparing the last two runs"]);
}

#[test]
fn runs_at_once_do_not_collide() {
    let Some(folder) = with_scenes(GCC) else { return };
    let script = "for n in 1 2 3 4 5 6; do $GMONR run ./app $(yes tiny | head -$n) & done; wait";
    folder.shell(script).bytes();
    let calls = |entry: &String| {
        let report = folder.report_of(&format!("$GMONR top --format json $XDG_CACHE_HOME/gmonr/{entry}"));
        report.sum("tiny", "calls") as u32
    };
    assert_eq!(entries(&folder).iter().map(calls).collect::<BTreeSet<_>>(), (1..=6).collect());
}

#[test]
fn old_runs_go_by_number_and_by_size_and_nothing_else_does() {
    let Some(folder) = with_scenes(GCC) else { return };
    folder.record("-o saved ./app cheap");
    let link = entries(&folder).remove(0);
    let (_, here) = link.split_once('-').unwrap();
    let add = |script: String| folder.shell(&format!("cd $XDG_CACHE_HOME/gmonr; {script}")).bytes();
    let count = |ending: &str| entries(&folder).iter().filter(|entry| entry.ends_with(ending)).count();
    add(format!(
        "mkdir mine .gmonr-new .gmonr-old; touch .gmonr-{{new,old}}/lock; touch -d @0 .gmonr-old; mkdir $(seq -f 70000000000000%02g-{here} 30)"
    ));
    folder.record("./app tiny");
    assert_eq!([count(here), count(&link), count("mine"), count(".gmonr-new"), count(".gmonr-old")], [20, 0, 1, 1, 0]);
    Report(folder.json("top saved")).assert_calls("work", 1000);

    add("mkdir $(seq -f 7100000000000000-%08g 150) 7200000000000000-0000aaaa 7300000000000000-0000bbbb".into());
    add("truncate -s 600M 7200000000000000-0000aaaa/large; truncate -s 600M 7300000000000000-0000bbbb/large".into());
    folder.record("./app tiny");
    assert_eq!([entries(&folder).len(), count("aaaa"), count("bbbb")], [102, 0, 1]);
    Report(folder.json("top")).assert_calls("tiny", 1);
}

#[test]
fn runs_share_their_copies_and_each_outlives_the_other() {
    let Some(folder) = with_scenes(GCC) else { return };
    folder.record("./app libraries");
    folder.record("./app libraries");
    assert_eq!(folder.shell("stat -c %h $XDG_CACHE_HOME/gmonr/*/program/app").text(), "2\n2\n");
    folder.shell(&format!("rm -r app *.so $XDG_CACHE_HOME/gmonr/{}", entries(&folder)[0])).bytes();
    assert_has(&folder.gmonr("top").text(), &["in_library"]);
}

#[test]
fn the_next_run_removes_what_a_killed_gmonr_left() {
    let folder = Folder::with("cycles");
    let script = "mkdir tmp; export TMPDIR=$PWD/tmp; left() { find tmp $XDG_CACHE_HOME -name '.gmonr-*' | wc -l; }
        setsid $GMONR run sh -c 'touch started; sleep 60' & until test -e started; do sleep 0.05; done
        $GMONR run true; left
        kill -KILL -- -$!; for lock in tmp/.gmonr-*/lock; do flock $lock true; done
        $GMONR run true; left";
    assert_eq!(folder.shell(script).text(), "2\n0\n");
}

#[test]
fn a_cache_that_cannot_be_written_is_no_failure() {
    let Some(folder) = with_scenes(GCC) else { return };
    for cache in ["$PWD/app", "/proc/none"] {
        let report = folder.report_of(&format!("XDG_CACHE_HOME={cache} $GMONR run --format json ./app cheap"));
        assert!(report.assert_calls("work", 1000).assert_note("not-saved").0["saved_to"].is_null());
    }
    folder.shell("XDG_CACHE_HOME=$PWD/app $GMONR run -o saved ./app cheap; $GMONR top saved").bytes();
}
