//! The time and peak memory of a whole process.

use std::fmt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

const ENOUGH_TIME: Duration = Duration::from_secs(2);
const ENOUGH_RUNS: usize = 200;

pub struct Cost {
    pub milliseconds: f64,
    pub megabytes: f64,
    pub output_checksum: Vec<u8>,
}

/// A first run gives the memory and the output. The time is the median of further runs, unless one took long enough.
pub fn measure(folder: &Path, words: &[&str]) -> Cost {
    let start = Instant::now();
    let script = r#"set -o pipefail; command time -f %M "$@" | cksum"#;
    let first = Command::new("bash").args(["-c", script, "-"]).args(words).current_dir(folder).output().unwrap();
    let first_time = start.elapsed();
    let stderr = String::from_utf8_lossy(&first.stderr);
    assert!(first.status.success(), "{} failed: {stderr}", words[0]);

    let mut times = if first_time > 5 * ENOUGH_TIME { vec![first_time] } else { Vec::new() };
    while times.len() < ENOUGH_RUNS && times.iter().sum::<Duration>() < ENOUGH_TIME {
        let start = Instant::now();
        Command::new(words[0])
            .args(&words[1..])
            .current_dir(folder)
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .status()
            .unwrap();
        times.push(start.elapsed());
    }
    times.sort();
    Cost {
        milliseconds: times[times.len() / 2].as_secs_f64() * 1e3,
        megabytes: stderr.lines().last().unwrap().parse::<f64>().unwrap() / 1024.0,
        output_checksum: first.stdout,
    }
}

impl fmt::Display for Cost {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let decimals = usize::from(self.milliseconds < 100.0);
        write!(out, "{:.decimals$} ms, {:.0} MB", self.milliseconds, self.megabytes)
    }
}
