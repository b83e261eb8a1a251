//! The browser in the terminal, driven through a pseudo-terminal.

mod live;
mod terminal;

use std::os::unix::process::ExitStatusExt;

use itertools::Itertools;

use crate::support::{Folder, GMONR, RECORDER, assert_has, have, in_project, rows, timed};
use terminal::Terminal;

const ENTER: &str = "\r";
const ESCAPE: &str = "\x1b";
const DOWN: &str = "\x1b[B";
const UP: &str = "\x1b[A";

/// `main` divides and then sleeps, while a second thread multiplies.
const TWO_THREADS: &str = r#"
#define _GNU_SOURCE
#include <pthread.h>
#include <time.h>
#include <unistd.h>
#define APART __attribute__((noipa))
static long milliseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}
APART long divide(long base) {
    long sum = 0;
    for (long i = 0; i < 500000; i++)
        sum += (sum + i) % base; // COMMENT
    return sum;
}
APART void multiply(void) {
    for (volatile long i = 1, product = 1; i < 500000; i++) product *= i;
}
APART void *helper(void *unused) {
    pthread_setname_np(pthread_self(), "helper");
    while (milliseconds() < 150) multiply();
    return unused;
}
APART void nap(void) { usleep(300000); __asm__(""); }
int main(void) {
    pthread_t thread;
    pthread_create(&thread, 0, helper, 0);
    while (milliseconds() < 400) divide(7);
    pthread_join(thread, 0);
    nap();
}
"#;

fn recorded(comment: &str) -> Folder {
    let folder = Folder::with("cycles");
    folder.write("a.c", TWO_THREADS.replace("COMMENT", comment));
    folder.shell("gcc -g -O2 -pthread a.c -o exe; $GMONR run -o saved -- ./exe").bytes();
    folder
}

fn open(folder: &Folder, arguments: &str) -> Terminal {
    let mut command = folder.command(GMONR, arguments);
    command.env_remove("NO_COLOR");
    let mut terminal = Terminal::start(command);
    terminal.wait_for(&["? keys"]);
    terminal
}

/// The figures and the name of the plain command's first row must come to be at the cursor.
#[track_caller]
fn wait_for_first_row_of(terminal: &mut Terminal, folder: &Folder, arguments: &str, name: &str) {
    let table = folder.gmonr(arguments).text();
    let (headline, row) = (table.lines().next().unwrap(), table.lines().nth(3).unwrap());
    assert_has(row, &[name]);
    let figures = |line: &str| line.split_whitespace().take(4).join(" ");
    terminal
        .wait_for(&[headline])
        .wait_for_cursor_at(name)
        .wait_until(|it| figures(&it.line_at_cursor()) == figures(row));
}

#[test]
fn enter_leads_from_the_ranking_to_the_hottest_instruction_and_escape_back() {
    if !have(&["gcc"]) {
        return;
    }
    let folder = recorded("");
    let document = folder.json("top --by address saved");
    let hottest = rows(&document["rows"]).iter().filter(|row| row["symbol"] == "divide").collect_vec();
    let tied = hottest.iter().filter(|row| row["self_samples"] == hottest[0]["self_samples"]).collect_vec();
    let is_at_the_hottest =
        |it: &Terminal| tied.iter().any(|row| it.line_at_cursor().contains(row["address"].as_str().unwrap()));

    let mut terminal = open(&folder, "top --interactive saved");
    wait_for_first_row_of(&mut terminal, &folder, "top saved", "divide");
    terminal.wait_for(&["Enter source"]).press(ENTER).wait_for(&[
        "sum += (sum + i) % base;",
        "Enter instructions",
        "Esc back",
    ]);
    terminal.press(ENTER).wait_for(&["Scalar integer arithmetic", "H hottest"]).wait_until(is_at_the_hottest);
    terminal.press("g").wait_for_cursor_at("a.c:").press("H").wait_until(is_at_the_hottest);
    terminal.press(ESCAPE).wait_for(&["Enter instructions"]).press(ESCAPE).wait_for(&["Enter source"]);
    terminal.press(ESCAPE).wait_for(&["This is the first screen."]).press("?").wait_for(&["Go back", "Search"]);
    assert!(terminal.press("q").finish().success());
}

#[test]
fn callers_the_tree_and_the_flame_graph_lead_to_each_other() {
    if !have(&["gcc"]) {
        return;
    }
    let folder = recorded("");
    let mut terminal = open(&folder, "top --interactive saved");
    terminal
        .press("/multiply\r")
        .wait_for_cursor_at("multiply")
        .press("c")
        .wait_for(&["Callers and callees of multiply"]);
    terminal.press(UP).wait_for_cursor_at("caller  helper").press(ENTER).wait_for(&["callee  multiply"]);
    terminal.press("a").wait_for(&["helper (a.c:21)"]).press("/<multiply>\r").wait_for_cursor_at("<multiply>");
    terminal.press(ENTER).wait_for(&["multiply (a.c:18)"]);

    terminal.press("2").wait_for(&["Call tree", "divide"]).press("/ main\r").wait_for_cursor_at(" main");
    terminal.press("+").wait_for_cursor_at("+").wait_until(|it| !it.lines().concat().contains("divide"));
    terminal.press("3").wait_for(&["|divide", "|multiply"]).press("/main\r").wait_for(&["self: main"]);
    terminal.press(ENTER).wait_until(|it| it.line_at_cursor() == "|main" && !it.lines().concat().contains("multiply"));
    terminal.press(DOWN).wait_for(&["self: divide"]).press("s").wait_for(&["% base;"]);
    terminal.press("/nowhere\r").wait_for(&["\"nowhere\" is not on this page."]);
}

#[test]
fn a_metric_a_thread_and_a_range_of_time_give_the_figures_of_top() {
    timed(|| {
        if !have(&["gcc"]) {
            return;
        }
        let folder = recorded("");
        let mut terminal = open(&folder, "top --interactive saved");
        terminal
            .press("t")
            .wait_for(&["all threads", "helper ("])
            .press("/helper\r")
            .wait_for_cursor_at("helper")
            .press(ENTER);
        wait_for_first_row_of(&mut terminal, &folder, "top --thread helper saved", "multiply");
        terminal.press("tg\rm/waiting\r\r");
        wait_for_first_row_of(&mut terminal, &folder, "top --waiting saved", "nap");
        terminal.press("r9000-\r").wait_for(&["the run ended after"]).press("rsoon\r").wait_for(&["Write a range"]);
        terminal.press("mg\rr0.1-0.3\r");
        wait_for_first_row_of(&mut terminal, &folder, "top --from 0.1 --to 0.3 saved", "");
        terminal.wait_for(&["m cpu  t all threads  r 0.1-0.3 s"]);
    });
}

#[test]
fn a_comparison_opens_with_its_changes_and_shows_either_side() {
    let folder = Folder::with("work_tree_pg_g");
    for file in ["exe", "gmon.out"] {
        folder.write(&format!("new/{file}"), crate::support::fixture(&format!("work_tree_heavier/{file}")));
    }
    let table = folder.gmonr("diff exe gmon.out new/exe new/gmon.out").text();
    let first_row = table.lines().skip_while(|line| !line.contains("Inclusive")).nth(1).unwrap();
    let words = |line: &str| line.split_whitespace().take(6).join(" ");
    let mut terminal = open(&folder, "diff --interactive exe gmon.out new/exe new/gmon.out");
    terminal.wait_until(|it| words(&it.line_at_cursor()) == words(first_row));

    let headline = |paths: &str| folder.gmonr(&format!("top {paths}")).text().lines().next().unwrap().to_owned();
    terminal.press("c").wait_for(&[&format!("New side: {}", headline("new/exe new/gmon.out")), "Callers and callees"]);
    terminal.press("x").wait_for(&[&format!("Old side: {}", headline("exe gmon.out")), "Callers and callees"]);
    terminal.press("r").wait_for(&["This profile has no clock."]).press("0").wait_for(&["Verdict"]);
    assert!(terminal.press("q").finish().success());
}

#[test]
fn every_page_survives_any_size() {
    let folder = Folder::with("cpp");
    let mut terminal = open(&folder, "top --interactive exe");
    for (columns, rows) in [(2, 2), (20, 5), (200, 60), (40, 12)] {
        terminal.resize(columns, rows).press("1G\r\r\t]c23jj\rm?it1");
        if rows > 5 {
            terminal.wait_until(|it| it.lines()[usize::from(rows) - 1].starts_with("Enter source"));
        }
    }
    terminal.resize(120, 30).wait_until(|it| it.lines()[0].ends_with("whole run") && it.lines()[0].len() == 120);
    assert!(terminal.press("q").finish().success());
}

#[test]
fn a_key_that_comes_with_a_change_of_size_is_not_lost() {
    let folder = Folder::with("cycles");
    let mut terminal = open(&folder, "top --interactive exe");
    // SAFETY: it touches no memory.
    let send = |signal, pid| unsafe { libc::kill(pid, signal) };
    for (columns, key, shown) in [(90, "2", "Call tree"), (100, "1", "Function ")].repeat(10) {
        send(libc::SIGSTOP, terminal.pid());
        terminal.resize(columns, 24).press(key);
        send(libc::SIGCONT, terminal.pid());
        terminal.wait_for(&[shown]).wait_until(|it| it.lines()[0].len() == usize::from(columns));
    }
}

#[test]
fn no_color_leaves_every_cell_without_a_colour() {
    let folder = Folder::with("work_tree_pg_g");
    let has_colour = |terminal: &Terminal| {
        let mut cells =
            (0..24).cartesian_product(0..80).map(|(row, column)| terminal.screen().cell(row, column).unwrap());
        cells.any(|cell| cell.fgcolor() != vt100::Color::Default || cell.bgcolor() != vt100::Color::Default)
    };
    for no_color in ["", "1"] {
        let mut command = folder.command(GMONR, "top --interactive exe");
        command.env("NO_COLOR", no_color);
        let mut terminal = Terminal::start(command);
        terminal.wait_for(&["Enter source"]).press("Go1").wait_for(&["Ranked by inclusive"]);
        assert_eq!(has_colour(&terminal), no_color.is_empty());
        terminal.press("3").wait_for(&["Enter zoom", "|main"]);
        assert_eq!(has_colour(&terminal), no_color.is_empty());
    }
}

#[test]
fn control_characters_are_shown_and_never_obeyed() {
    if !have(&["gcc", "objcopy"]) {
        return;
    }
    let folder = recorded("\x1b]0;owned\x07");
    folder.shell(r"gcc -O2 -pthread a.c -o bare; objcopy --redefine-sym $'divide=di\e[31mvide' bare; $GMONR run -o named -- ./bare").bytes();
    for (saved, keys, spelled) in [("saved", ENTER, r"\u{1b}]0;owned"), ("named", "", r"di\u{1b}[31mvide")] {
        let mut terminal = open(&folder, &format!("top --interactive {saved}"));
        terminal.resize(160, 40).press(keys).wait_for(&[spelled]).press("ac23q").finish();
        let written = String::from_utf8_lossy(&terminal.transcript);
        assert!(!written.contains("\x1b]0;") && !written.contains("\x1b[31mvide") && !written.contains('\x07'));
    }
}

#[test]
fn a_signal_ends_it_with_the_terminal_restored() {
    let folder = Folder::with("cycles");
    for signal in [libc::SIGTERM, libc::SIGHUP] {
        let mut terminal = open(&folder, "top --interactive exe");
        assert!(!terminal.is_cooked() && terminal.screen().alternate_screen());
        // SAFETY: it touches no memory.
        unsafe { libc::kill(terminal.pid(), signal) };
        assert_eq!(terminal.finish().signal(), Some(signal));
    }
    assert_eq!(open(&folder, "top --interactive exe").press("\x03").finish().signal(), Some(libc::SIGINT));
}

#[test]
fn a_terminal_that_closes_while_sighup_is_ignored_is_an_ordinary_error() {
    let folder = Folder::with("cycles");
    let mut command = folder.command("bash", "-c");
    command.arg(format!("trap '' HUP; exec {GMONR} top --interactive exe"));
    assert_eq!(Terminal::start(command).wait_for(&["? keys"]).hang_up().code(), Some(1));
}

#[test]
fn the_cache_keeps_a_run_while_it_is_browsed() {
    let folder = Folder::with("cycles");
    folder.shell("$GMONR run true; ls -d $XDG_CACHE_HOME/gmonr/* >first").bytes();
    let mut terminal = open(&folder, "top --interactive");
    let crowd_out = "mkdir -p $(seq -f $XDG_CACHE_HOME/gmonr/7100000000000000-%08g 150); $GMONR run true";
    folder.shell(&format!("{crowd_out}; test -d $(cat first)")).bytes();
    assert!(terminal.press("q").finish().success());
    folder.shell(&format!("{crowd_out}; test ! -d $(cat first)")).bytes();
}

#[test]
fn ctrl_z_gives_the_terminal_back_until_fg() {
    let folder = Folder::with("cycles");
    let mut command = folder.command("bash", "-mc");
    command.arg(format!("{GMONR} top --interactive exe; echo stopped; read; fg"));
    let mut terminal = Terminal::start(command);
    terminal.wait_for(&["? keys"]).press("\x1a").wait_for(&["stopped"]);
    assert!(terminal.is_cooked() && !terminal.screen().alternate_screen());
    terminal.press(ENTER).wait_for(&["1 Functions", "? keys"]);
    assert!(terminal.press("q").finish().success());
}

#[test]
fn without_a_terminal_the_error_names_the_plain_command() {
    let folder = Folder::with("cycles");
    folder.gmonr("top --interactive exe").assert_fails(2, &["needs a terminal", "`gmonr top`"]);
    folder.gmonr("diff --interactive exe gmon.out gmon.out").assert_fails(2, &["needs a terminal", "`gmonr diff`"]);
    folder.gmonr("run --live -- touch ran").assert_fails(2, &["needs a terminal", "`gmonr run`"]);
    assert!(!folder.path("ran").exists());
}

#[test]
fn a_finding_leads_to_its_line_in_its_own_metric() {
    if !have(&[RECORDER, "gcc"]) {
        return;
    }
    let folder = Folder::with("cycles");
    let source = in_project("tests/page/faults.c");
    folder.shell(&format!("gcc -g '{}' -o faults; $GMONR run --heap -o saved ./faults 0", source.display())).bytes();
    let mut terminal = open(&folder, "top --interactive saved");
    terminal
        .press("i")
        .wait_for(&["Findings"])
        .press("/No pointer")
        .press(ENTER)
        .wait_for_cursor_at("No pointer reaches");
    terminal.press(ENTER).wait_for(&[" lost"]).wait_for_cursor_at("malloc");
    assert!(terminal.press("q").finish().success());
}
