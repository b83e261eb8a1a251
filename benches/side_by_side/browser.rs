//! How quickly the terminal's browser opens and answers, and what its live view costs.

#[allow(dead_code, reason = "the rest is for the tests")]
#[path = "../../tests/cli/browser/terminal.rs"]
mod terminal;

use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use procfs::process::Process;

use crate::GMONR;
use crate::measure::measure;
use crate::usage::{median, usage_of};
use terminal::Terminal;

const ROUNDS: usize = 5;
const LIVE: Duration = Duration::from_secs(10);
const KEYS: [(&str, &str); 7] = [
    ("Move down", "j"),
    ("Show the source", "s"),
    ("Show the instructions", "a"),
    ("Show callers and callees", "c"),
    ("Show the tree", "2"),
    ("Show the flame graph", "3"),
    ("Show the ranking", "1"),
];

pub fn print_table(inputs: &Path) {
    let folder = inputs.join("glslang");
    _ = std::fs::remove_dir_all(folder.join("saved"));
    usage_of(&folder, &format!("{GMONR} run -o saved ./exe"));
    let rounds: Vec<_> = (0..ROUNDS).map(|_| milliseconds_of_each_step(&folder)).collect();
    println!("| On glslang's recording | Time |\n|---|--:|");
    println!("| `gmonr top` | {:.0} ms |", measure(&folder, &[GMONR, "top", "saved"]).milliseconds);
    for (step, title) in ["The first screen"].into_iter().chain(KEYS.map(|(title, _)| title)).enumerate() {
        println!("| {title} | {:.0} ms |", median(rounds.iter().map(|times| times[step])));
    }
    println!("\nWith the live view, gmonr takes {:.1}% of a core on Lua.\n", 100.0 * share_of_a_core_when_live(inputs));
}

fn open(folder: &Path, arguments: &str) -> Terminal {
    let mut command = Command::new(GMONR);
    command.args(arguments.split(' ')).current_dir(folder).env("XDG_CACHE_HOME", folder.join("cache"));
    let mut terminal = Terminal::start(command);
    terminal.wait_for(&["? keys"]);
    terminal
}

fn milliseconds_of_each_step(folder: &Path) -> Vec<f64> {
    let start = Instant::now();
    let mut terminal = open(folder, "top --interactive saved");
    let mut times = vec![start.elapsed()];
    for (_, key) in KEYS {
        let (start, before) = (Instant::now(), terminal.screen().contents_formatted());
        terminal.press(key).wait_until(|it| it.screen().contents_formatted() != before);
        times.push(start.elapsed());
        // The rest of the screen must not pass for the next key's answer.
        let drawn = Instant::now();
        terminal.wait_until(|_| drawn.elapsed() > Duration::from_millis(100));
    }
    terminal.press("q").finish();
    times.iter().map(|time| time.as_secs_f64() * 1e3).collect()
}

/// It includes the recording.
fn share_of_a_core_when_live(inputs: &Path) -> f64 {
    let mut terminal = open(inputs, "run --live lua_plain/exe 1 100000");
    let process = Process::new(terminal.pid()).unwrap();
    let ticks = || process.stat().map(|stat| stat.utime + stat.stime).unwrap();
    let (start, before) = (Instant::now(), ticks());
    terminal.wait_until(|_| start.elapsed() > LIVE);
    let seconds = (ticks() - before) as f64 / procfs::ticks_per_second() as f64;
    terminal.press("\x03").finish();
    seconds / LIVE.as_secs_f64()
}
