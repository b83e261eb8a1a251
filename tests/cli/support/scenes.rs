//! `fixtures/programs/recorded.c`, built in several ways, and what `gmonr run` says about it.

use std::fs::{self, File};
use std::path::Path;
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;

use super::{Folder, GMONR, Ran, assert_close, fixture, have, number, rows};

/// The CPU time that most scenes take, in seconds.
pub const SCENE: f64 = 0.06;

/// A folder with `./app`, built by `compile`, and its libraries. Builds are kept for as long as their sources last.
pub fn with_scenes(compile: &str) -> Option<Folder> {
    let compiler = compile.split(' ').next().unwrap();
    if !cfg!(has_runtime) || !have(&["gcc", compiler]) {
        return None;
    }
    let library = if compile.contains("-static") { "programs/library.c" } else { "-L. -lshared '-Wl,-rpath,$ORIGIN'" };
    let script = format!(
        "library() {{ gcc -O2 -g -pg -fPIC -shared -DENTRY=$1 programs/library.c -o $2; }}
         library in_library libshared.so; library in_first first.so; library in_second second.so
         {compile} -O2 -g programs/recorded.c -pthread {library} -ldl -o app"
    );
    let sources = ["recorded.c", "library.c", "spin.h"].map(|name| fixture(&format!("programs/{name}"))).concat();
    let name = format!("scenes-{:08x}", crc32fast::hash(&[script.as_bytes(), &sources].concat()));
    let (folder, kept) = (Folder::with("cycles"), Path::new(env!("CARGO_TARGET_TMPDIR")).join(name));
    let lock = File::create(kept.with_extension("lock")).unwrap();
    lock.lock().unwrap();
    if !kept.join("done").exists() {
        fs::create_dir_all(&kept).unwrap();
        folder.shell(&format!("{script}; cp app *.so '{0}'; touch '{0}/done'", kept.display())).bytes();
    }
    // By another process, since a file that this one held open for writing could not be run at once.
    folder.shell(&format!("cp '{0}'/app '{0}'/*.so .", kept.display())).bytes();
    Some(folder)
}

/// The JSON of `gmonr run` or `gmonr top`.
pub struct Report(pub Value);

impl Report {
    pub fn of(ran: &Ran) -> Self {
        Self(serde_json::from_slice(&ran.0.stdout).unwrap_or_else(|_| panic!("no report: {}", ran.stderr())))
    }

    pub fn sum(&self, name: &str, key: &str) -> f64 {
        rows(&self.0["rows"]).iter().filter(|row| row["name"] == name).map(|row| row[key].as_f64().unwrap_or(0.0)).sum()
    }

    #[track_caller]
    pub fn assert_calls(&self, name: &str, calls: u64) -> &Self {
        assert_eq!(self.sum(name, "calls"), calls as f64, "calls of {name}");
        self
    }

    /// A sample is taken at a tick, so each end of a stretch of work can be out by a few.
    #[track_caller]
    pub fn assert_seconds(&self, name: &str, seconds: f64) -> &Self {
        assert_close(self.sum(name, "inclusive_seconds"), seconds, 0.025 + 0.35 * seconds);
        self
    }

    /// For short scenes this is the sharper test: whatever was sampled in `callee` is beneath `caller`.
    #[track_caller]
    pub fn assert_beneath(&self, callee: &str, caller: &str) -> &Self {
        let [inner, outer] = [callee, caller].map(|name| self.sum(name, "inclusive_seconds"));
        assert!(inner > 0.0 && outer >= inner - 1e-9, "{callee} has {inner} s and {caller} {outer} s in {:#}", self.0);
        self
    }

    pub fn clock(&self, key: &str) -> f64 {
        number(&self.0["clock"][key])
    }

    pub fn note_codes(&self) -> Vec<&str> {
        rows(&self.0["notes"]).iter().map(|note| note["code"].as_str().unwrap()).collect()
    }

    #[track_caller]
    pub fn assert_note(&self, code: &str) -> &Self {
        assert!(self.note_codes().contains(&code), "no {code} in {:#}", self.0["notes"]);
        self
    }
}

impl Folder {
    /// A `gmonr run` that succeeds.
    #[track_caller]
    pub fn record(&self, arguments: &str) -> Report {
        Report(serde_json::from_slice(&self.gmonr(&format!("run --format json {arguments}")).bytes()).unwrap())
    }

    /// A script that succeeds, and prints one report.
    #[track_caller]
    pub fn report_of(&self, script: &str) -> Report {
        Report(serde_json::from_slice(&self.shell(script).bytes()).unwrap())
    }

    /// Starts a `gmonr run` that plays `serves`, and returns once it does.
    pub fn start_serving(&self, arguments: &str) -> Child {
        let mut command = self.command(GMONR, &format!("run --format json {arguments}"));
        let child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let deadline = Instant::now() + Duration::from_secs(60);
        while fs::remove_file(self.path("ready")).is_err() {
            assert!(Instant::now() < deadline, "the program did not start");
            std::thread::sleep(Duration::from_millis(5));
        }
        child
    }

    pub fn listing(&self) -> String {
        self.shell("ls -A").text()
    }
}
