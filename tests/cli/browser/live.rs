//! `run --live`.

use super::terminal::Terminal;
use super::{ENTER, ESCAPE, open};
use crate::firmware::{CORTEX_M, build};
use crate::support::boards::Qemu;
use crate::support::{Folder, GMONR, assert_has, have, named, number, timed};

/// It goes from phase to phase as the test creates files, and gives up after two minutes.
const PHASES: &str = r#"
#include <stdio.h>
#include <unistd.h>
#define APART __attribute__((noipa))
APART void early(void) { for (volatile int i = 0; i < 1000000; i++); }
APART void late(void) { for (volatile int i = 0; i < 1000000; i += 1); }
int main(void) {
    alarm(120);
    for (int line = 0; line < 20000; line++) printf("line %d\n", line);
    fprintf(stderr, "\033[2Jterminals: %d%d%d\n", isatty(0), isatty(1), isatty(2));
    while (access("second", F_OK)) early(), usleep(2000);
    while (access("last", F_OK)) late(), usleep(2000);
    char name[20];
    if (!access("ask", F_OK) && fgets(name, sizeof name, stdin)) printf("hello %s", name);
    printf("the end\n");
    return 5;
}
"#;

fn built() -> Folder {
    let folder = Folder::with("cycles");
    folder.write("a.c", PHASES).shell("gcc -g -O2 a.c -o exe").bytes();
    folder
}

fn transcript(terminal: &Terminal) -> String {
    String::from_utf8_lossy(&terminal.transcript).into()
}

#[track_caller]
fn assert_has_all_output_after_the_view(terminal: &Terminal) {
    let lines: String = (0..20000).map(|line| format!("line {line}\r\n")).collect();
    let transcript = transcript(terminal);
    let (during, after) = transcript.split_once("\x1b[?1049l").unwrap();
    assert!(!during.contains("\x1b[2Jterminals"));
    assert!(after.starts_with(&(lines + "\x1b[2Jterminals: 111\r\n")));
}

#[test]
fn the_view_follows_the_last_seconds_or_the_whole_run_and_ends_with_the_program() {
    timed(|| {
        if !have(&["gcc"]) {
            return;
        }
        let folder = built();
        let mut terminal = open(&folder, "run --live -o saved -- ./exe");
        terminal.wait_for(&["Live: ", "w last 5 s"]).wait_for_cursor_at("early");
        terminal
            .press("p")
            .wait_for(&["line 19999", r"\u{1b}[2Jterminals: 111"])
            .press(ESCAPE)
            .wait_for_cursor_at("early");
        terminal.press(ENTER).wait_for(&["void early(void)"]).press("a").wait_for(&["Loop 1"]).press("1");

        folder.write("second", "");
        terminal.wait_for_cursor_at("late").wait_until(|it| !it.lines().concat().contains("early"));
        terminal
            .press("w")
            .wait_for(&["w whole run", "early", "late"])
            .press(ESCAPE)
            .wait_for(&["early (a.c:5)", "Loop 1"]);
        terminal.press("1m/waiting\r\r").wait_for(&["of waiting"]).wait_for_cursor_at("main");

        folder.write("last", "");
        assert_eq!(terminal.finish().code(), Some(5));
        assert_has_all_output_after_the_view(&terminal);
        assert_has(&transcript(&terminal), &["the end\r\n", "Wall time", "and this"]);
    });
}

#[test]
fn closing_the_view_keeps_the_recording_and_gives_the_program_the_keyboard() {
    if !have(&["gcc"]) {
        return;
    }
    let folder = built();
    let mut terminal = open(&folder, "run --live -o saved -- ./exe");
    terminal.wait_for_cursor_at("early").press("q").wait_for(&["the recording goes on"]);
    assert_has_all_output_after_the_view(&terminal);
    folder.write("ask", "").write("second", "").write("last", "");
    terminal.press("Adx\x7fa\r").finish();
    assert_has(&transcript(&terminal), &["hello Ada\r\n", "the end\r\n"]);
    assert!(number(&named(&folder.json("top saved")["rows"], "early")["self_seconds"]) > 0.0);
}

#[test]
fn ctrl_c_stops_the_run_and_output_that_is_redirected_goes_to_its_file() {
    if !have(&["gcc"]) {
        return;
    }
    let folder = built();
    let mut command = folder.command("bash", "-c");
    command.arg(format!("exec {GMONR} run --live -o saved -- ./exe >out.txt"));
    let mut terminal = Terminal::start(command);
    terminal.wait_for_cursor_at("early").press("\x03").finish();
    assert_has(&transcript(&terminal), &["terminals: 101", "and this"]);
    assert!(folder.read("out.txt").starts_with(b"line 0\nline 1\n") && !folder.read("out.txt").contains(&0x1b));
    assert!(number(&named(&folder.json("top saved")["rows"], "early")["self_seconds"]) > 0.0);
}

#[test]
fn firmware_is_shown_as_it_is_sampled() {
    if !have(&["qemu-system-arm", "arm-none-eabi-nm"]) {
        return;
    }
    let folder = Folder::with("cycles");
    build(&folder, CORTEX_M, "arm-none-eabi-gcc -mcpu=cortex-m3 -O2", "exe");
    let qemu = Qemu::start(&folder, &format!("{} -kernel exe", CORTEX_M.0));
    let mut terminal = open(&folder, &format!("run --live --remote {} -o saved -- exe", qemu.address));
    terminal.wait_for(&["Live: ", "work"]).press("q").wait_for(&["the recording goes on"]);
    assert!(terminal.press("\x03").finish().success());
    assert!(number(&named(&folder.json("top saved")["rows"], "work")["inclusive_seconds"]) > 0.0);
}
