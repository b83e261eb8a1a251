//! `fixtures/programs/recorded.c`, built in several ways, and what `gmonr run` says about it.

use std::fs::{self, File};
use std::path::Path;
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;

use super::timed::{FAILED_COMMAND, WRONG_COUNT};
use super::{Folder, GMONR, RECORDER, Ran, fixture, have, number, rows};

/// The CPU time that most scenes take, in seconds.
pub const SCENE: f64 = 0.06;

/// A folder with `./app`, built by `compile`, and its libraries. Builds are kept for as long as their sources last.
pub fn with_scenes(compile: &str) -> Option<Folder> {
    let compiler = compile.split(' ').next().unwrap();
    if !have(&[RECORDER, "gcc", compiler]) {
        return None;
    }
    let library = if compile.contains("-static") { "programs/library.c" } else { "-L. -lshared '-Wl,-rpath,$ORIGIN'" };
    let script = format!(
        "library() {{ gcc -O2 -g -pg -fPIC -shared -DENTRY=$1 programs/library.c -o $2; }}
         library in_library libshared.so; library in_first first.so; library in_second second.so
         gcc programs/without_perf.c -o without_perf
         {compile} -O2 -g programs/recorded.c -pthread {library} -ldl -o app"
    );
    let sources = ["recorded.c", "library.c", "without_perf.c", "spin.h"]
        .map(|name| fixture(&format!("programs/{name}")))
        .concat();
    let name = format!("scenes-{:08x}", crc32fast::hash(&[script.as_bytes(), &sources].concat()));
    let (folder, kept) = (Folder::with("cycles"), Path::new(env!("CARGO_TARGET_TMPDIR")).join(name));
    let lock = File::create(kept.with_extension("lock")).unwrap();
    lock.lock().unwrap();
    if !kept.join("done").exists() {
        fs::create_dir_all(&kept).unwrap();
        folder.shell(&format!("{script}; cp app without_perf *.so '{0}'; touch '{0}/done'", kept.display())).bytes();
    }
    // By another process, since a file that this one held open for writing could not be run at once.
    folder.shell(&format!("cp '{0}'/app '{0}'/without_perf '{0}'/*.so .", kept.display())).bytes();
    Some(folder)
}

/// In a script, it stands for the loader that `app` names.
pub const LOADER: &str = "$(grep -am1 -o '/lib[^ ]*/ld-linux[-_.a-z0-9]*' app)";
/// Put it before a command in a script, so that only the kernel's tick takes samples.
pub const WITHOUT_PERF: &str = "./without_perf";

/// A folder with `./app`, built from one of the fixtures' programs, and with the two plug-ins.
pub fn with_program(compile: &str, source: &str) -> Option<Folder> {
    let folder = with_scenes("gcc").filter(|_| have(&[compile]))?;
    folder.shell(&format!("{compile} -O2 -g programs/{source} -pthread -ldl -o app")).bytes();
    Some(folder)
}

/// The JSON of `gmonr run` or `gmonr top`.
pub struct Report(pub Value);

impl Report {
    pub fn of(ran: &Ran) -> Self {
        Self(
            serde_json::from_slice(&ran.0.stdout)
                .unwrap_or_else(|_| panic!("{FAILED_COMMAND} to report: {}", ran.stderr())),
        )
    }

    /// Over the rows with that name, of which there must be one with a number under `key`.
    #[track_caller]
    pub fn sum(&self, name: &str, key: &str) -> f64 {
        let numbers: Vec<_> = self.rows_named(name).filter_map(|row| row[key].as_f64()).collect();
        assert!(!numbers.is_empty(), "{name} has no {key} in {:#}", self.0["rows"]);
        numbers.iter().sum()
    }

    /// For a function that should have little or nothing, and so may have no row.
    #[track_caller]
    pub fn sum_or_zero(&self, name: &str, key: &str) -> f64 {
        assert!(rows(&self.0["rows"]).iter().any(|row| row.get(key).is_some()), "no row has {key} in {:#}", self.0);
        self.rows_named(name).filter_map(|row| row[key].as_f64()).sum()
    }

    fn rows_named(&self, name: &str) -> impl Iterator<Item = &Value> {
        rows(&self.0["rows"]).iter().filter(move |row| row["name"] == name)
    }

    #[track_caller]
    pub fn assert_calls(&self, name: &str, calls: u64) -> &Self {
        assert_eq!(self.sum(name, "calls"), calls as f64, "{WRONG_COUNT} for {name}");
        self
    }

    /// For a test of where samples go, and not of how many there are.
    #[track_caller]
    pub fn assert_sampled(&self, name: &str) -> &Self {
        assert!(self.sum(name, "inclusive_seconds") > 0.0, "{name} has no samples in {:#}", self.0["rows"]);
        self
    }

    /// Its samples, with those of its callees. Tests that need no clock compare these with each other.
    #[track_caller]
    pub fn seconds(&self, name: &str) -> f64 {
        self.assert_sampled(name).sum(name, "inclusive_seconds")
    }

    /// Each end of a stretch of work can be out by a tick of the kernel's clock.
    #[track_caller]
    pub fn assert_seconds(&self, name: &str, seconds: f64) -> &Self {
        let tick = (1.0 / number(&self.0["sample_rate"])).max(0.004);
        let (measured, tolerance) = (self.sum(name, "inclusive_seconds"), 2.0 * tick + 0.12 * seconds);
        assert!((measured - seconds).abs() <= tolerance, "{name} has {measured} s, not {seconds} ± {tolerance}");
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

/// The call stacks that have samples, each from its outermost function inwards.
pub struct Stacks(Vec<Vec<String>>);

impl Stacks {
    /// `callee` has samples, and `caller` is further out on the stack of each.
    #[track_caller]
    pub fn assert_beneath(&self, callee: &str, caller: &str) -> &Self {
        let callers_in = |stack: &Vec<String>| Some(stack[..stack.iter().position(|name| name == callee)?].to_vec());
        let all_callers: Vec<_> = self.0.iter().filter_map(callers_in).collect();
        assert!(!all_callers.is_empty(), "{callee} is on no stack");
        for callers in all_callers {
            assert!(callers.iter().any(|name| name == caller), "{callee} is beneath {callers:?}, not {caller}");
        }
        self
    }
}

impl Folder {
    /// Of a saved run, or with no arguments of the last run.
    #[track_caller]
    pub fn stacks(&self, arguments: &str) -> Stacks {
        let folded = self.gmonr(&format!("export --format folded {arguments}")).text();
        let names = |line: &str| {
            let (stack, _weight) = line.rsplit_once(' ').unwrap();
            stack.split(';').map(|name| name.trim_end_matches("_[i]").split(" (").next().unwrap().into()).collect()
        };
        Stacks(folded.lines().map(names).collect())
    }

    /// A `gmonr run` that succeeds.
    #[track_caller]
    pub fn record(&self, arguments: &str) -> Report {
        // The soak adds options this way, which only gmonr's runtime can serve.
        let options = std::env::var("GMONR_RUN_OPTIONS").ok().filter(|_| !arguments.contains("--runtime system"));
        let options = options.unwrap_or_default();
        let ran = self.gmonr(&format!("run --format json {options} {arguments}"));
        Report(serde_json::from_slice(&ran.bytes()).unwrap())
    }

    /// The same where the kernel's sampler is refused.
    #[track_caller]
    pub fn record_at_the_tick(&self, arguments: &str) -> Report {
        self.report_of(&format!("{WITHOUT_PERF} $GMONR run --format json {arguments}"))
    }

    /// The same for an ordinary user. `prefix` goes before gmonr's command.
    #[track_caller]
    pub fn record_as_a_user(&self, prefix: &str, arguments: &str) -> Report {
        let user = "$([ $UID = 0 ] && echo setpriv --reuid 65534 --regid 65534 --clear-groups) env XDG_CACHE_HOME=$PWD";
        self.report_of(&format!("[ -e gmonr ] || cp $GMONR .; chmod 777 .; rm -f gmon.out; {user} {prefix} ./gmonr run --format json {arguments}"))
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
