//! What the tests share.

pub mod boards;
pub mod elf;
pub mod gmon;
pub mod pprof;
pub mod scenes;
mod timed;

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs;
use std::io::{BufReader, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::Mutex;

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::read::GzDecoder;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde_json::Value;
use tempfile::TempDir;
use timed::FAILED_COMMAND;
pub use timed::timed;

pub const GMONR: &str = env!("CARGO_BIN_EXE_gmonr");

/// What a test may need of the machine, besides tools.
pub const RECORDER: &str = "a system that gmonr can record on";
pub const X86_64: &str = "an x86-64 processor";

/// The starts of the names of variables that the commands must not inherit.
const CHANGES_BEHAVIOUR: [&str; 9] =
    ["COLUMNS", "NO_COLOR", "GPROF_PATH", "GMON_OUT_PREFIX", "LD_PRELOAD", "MALLOC_", "OMP_", "GOMP_", "KMP_"];

pub fn in_project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

pub fn fixture(path: &str) -> Vec<u8> {
    fs::read(in_project("fixtures").join(path)).unwrap()
}

pub fn fixture_names() -> Vec<String> {
    let folders = fs::read_dir(in_project("fixtures")).unwrap().map(|entry| entry.unwrap().path());
    folders
        .filter(|folder| folder.join("recipe").exists())
        .map(|folder| folder.file_name().unwrap().to_str().unwrap().into())
        .collect()
}

/// Whether all the tools can do their jobs. If not, says that the test is skipped, or fails where skips are forbidden.
///
/// A compiler may come with flags, as in `clang++ -fopenmp`, and must then be able to build a program with them.
pub fn have(tools: &[&str]) -> bool {
    static KNOWN: Mutex<BTreeMap<String, bool>> = Mutex::new(BTreeMap::new());
    let works = |tool: &str| *KNOWN.lock().unwrap().entry(tool.into()).or_insert_with(|| passes_its_trial(tool));
    tools.iter().find(|tool| !works(tool)).inspect(|tool| skip_for_lack_of(tool)).is_none()
}

/// A tool may be installed without its libraries, or be forbidden to do its work in a container.
fn passes_its_trial(tool: &str) -> bool {
    match tool {
        RECORDER => return cfg!(has_runtime),
        X86_64 => return cfg!(target_arch = "x86_64"),
        _ => {}
    }
    let name = tool.split(' ').next().unwrap();
    if name == "perf_event_open" {
        let ran = Folder::with("cycles").gmonr("run -F 1000 true");
        return !ran.stderr().contains("refuses perf_event_open");
    }
    if name.contains(".so.") {
        return Command::new("true").env("LD_PRELOAD", name).output().is_ok_and(|ran| ran.stderr.is_empty());
    }
    if which::which(name).is_err() {
        return in_project(tool).exists();
    }
    let header = if tool.contains("-fopenmp") { "omp.h" } else { "stdio.h" };
    let main = format!("printf '#include <{header}>\\nint main(void) {{ return 0; }}\\n'");
    let trial = match name {
        "gfortran" => format!("echo end >a.f90; {tool} a.f90"),
        "rustc" => format!("echo 'fn main() {{}}' >a.rs; {tool} a.rs"),
        "go" => "go tool -n pprof".into(),
        "dot" => "echo 'digraph { a }' | dot -Tsvg".into(),
        "valgrind" => "valgrind -q --tool=none true".into(),
        "unshare" => "unshare --user --map-root-user --pid --fork true".into(),
        "perf" => "perf record -q -N -o perf.data -e cpu-clock -g true".into(),
        "script" => "script -qec true /dev/null".into(),
        // From a cold disk, its first start can take longer than gmonr waits for a server.
        _ if name.starts_with("qemu-system") => {
            format!("echo quit | {tool} -machine none -display none -monitor stdio")
        }
        _ if name.ends_with("++") => format!("{{ echo '#include <vector>'; {main}; }} >a.cpp; {tool} a.cpp"),
        _ if name.ends_with("cc") || name == "clang" => format!("{main} >a.c; {tool} a.c"),
        _ => return true,
    };
    let folder = TempDir::new().unwrap();
    Command::new("sh").args(["-ec", &trial]).current_dir(&folder).output().is_ok_and(|ran| ran.status.success())
}

/// Like `have`, for the library that spells C++ names.
pub fn have_gnu_demangler() -> bool {
    // SAFETY: loading the C++ runtime has no side effects.
    unsafe { libloading::Library::new("libstdc++.so.6") }.inspect_err(|_| skip_for_lack_of("libstdc++")).is_ok()
}

fn skip_for_lack_of(missing: &str) {
    // No installation can change the processor.
    assert!(
        missing == X86_64 || std::env::var_os("GMONR_NO_SKIPS").is_none(),
        "{missing} is missing, and GMONR_NO_SKIPS is set"
    );
    // Straight to the terminal, past the harness's capture.
    _ = writeln!(std::io::stderr(), "SKIPPED {}: needs {missing}", std::thread::current().name().unwrap());
}

pub fn gprof() -> String {
    std::env::var("GPROF").unwrap_or("gprof".into())
}

/// `nohup`, a shell's background job and a CI runner each leave some of these changed, and commands would inherit that.
fn reset_signals_and_limits() -> std::io::Result<()> {
    for signal in 1..libc::SIGRTMIN() {
        // SAFETY: it installs no handler.
        unsafe { libc::signal(signal, libc::SIG_DFL) };
    }
    rustix::process::umask(rustix::fs::Mode::from_raw_mode(0o022));
    Ok(setrlimit(Resource::Core, Rlimit { current: Some(0), ..getrlimit(Resource::Core) })?)
}

/// A temporary folder to run commands in, and another that is their cache folder.
pub struct Folder(TempDir, TempDir);

impl Folder {
    /// With a fixture's `exe` and `gmon.out`, and the fixtures' sources.
    pub fn with(case: &str) -> Self {
        let folder = Self(TempDir::new().unwrap(), TempDir::new().unwrap());
        for entry in fs::read_dir(in_project("fixtures").join(case))
            .unwrap()
            .map(Result::unwrap)
            .filter(|it| it.path().is_file())
        {
            fs::copy(entry.path(), folder.path(entry.file_name())).unwrap();
        }
        std::os::unix::fs::symlink(in_project("fixtures/programs"), folder.path("programs")).unwrap();
        folder
    }

    /// With `source` as `a.c`, built by `command` as `exe` and run.
    pub fn built(command: &str, source: &str) -> Self {
        let folder = Self::with("cycles");
        folder.write("a.c", source).shell(&format!("{command} a.c -o exe; ./exe")).bytes();
        folder
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) -> &Self {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), bytes).unwrap();
        self
    }

    pub fn command(&self, program: impl AsRef<OsStr>, arguments: &str) -> Command {
        let mut command = Command::new(program);
        command
            .current_dir(self.0.path())
            .args(shlex::split(arguments).unwrap())
            .env("GMONR_DEBUG_DIR", self.path("no-system-debug-files"))
            .env("XDG_CACHE_HOME", self.1.path())
            .env("GOCACHE", Path::new(env!("CARGO_TARGET_TMPDIR")).join("go"))
            .env("LC_ALL", "C.UTF-8");
        for (name, _) in std::env::vars_os() {
            if CHANGES_BEHAVIOUR.iter().any(|start| name.as_encoded_bytes().starts_with(start.as_bytes())) {
                command.env_remove(name);
            }
        }
        // SAFETY: it makes only system calls.
        unsafe { command.pre_exec(reset_signals_and_limits) };
        command
    }

    pub fn gmonr(&self, arguments: &str) -> Ran {
        Ran(self.command(GMONR, arguments).output().unwrap())
    }

    /// In the script, `$GMONR` is the program under test.
    pub fn shell(&self, script: &str) -> Ran {
        Ran(self.command("bash", "-ec").arg(script).env("GMONR", GMONR).output().unwrap())
    }

    pub fn json(&self, arguments: &str) -> Value {
        serde_json::from_slice(&self.gmonr(&format!("{arguments} --format json")).bytes()).unwrap()
    }

    /// Apart from `unoptimized`, which is true of most fixtures.
    pub fn note_codes(&self, arguments: &str) -> Vec<String> {
        let notes = &self.json(arguments)["notes"];
        rows(notes)
            .iter()
            .map(|note| note["code"].as_str().unwrap().into())
            .filter(|code| code != "unoptimized")
            .collect()
    }

    #[track_caller]
    pub fn assert_same_as_gprof(&self, arguments: &str) {
        let theirs = Ran(self.command(gprof(), &format!("-b {arguments}")).output().unwrap()).bytes();
        let ours = self.gmonr(arguments).bytes();
        let [our_text, their_text] = [&ours, &theirs].map(|text| String::from_utf8_lossy(text));
        assert!(ours == theirs, "for `{arguments}`, gmonr printed:\n{our_text}\ngprof printed:\n{their_text}");
    }
}

pub struct Ran(pub Output);

impl Ran {
    pub fn stderr(&self) -> String {
        String::from_utf8_lossy(&self.0.stderr).into()
    }

    /// The standard output of a command that must have succeeded.
    #[track_caller]
    pub fn bytes(&self) -> Vec<u8> {
        assert!(
            self.0.status.success(),
            "{FAILED_COMMAND} with {}: {}{}",
            self.0.status,
            String::from_utf8_lossy(&self.0.stdout),
            self.stderr()
        );
        self.0.stdout.clone()
    }

    #[track_caller]
    pub fn text(&self) -> String {
        String::from_utf8(self.bytes()).unwrap()
    }

    #[track_caller]
    pub fn assert_fails(&self, status: i32, phrases: &[&str]) {
        let has_crashed = matches!(self.0.status.code(), None | Some(101));
        let mark = if has_crashed { FAILED_COMMAND } else { "the command ended" };
        assert!(self.0.status.code() == Some(status), "{mark} with {}: {}", self.0.status, self.stderr());
        assert_has(&self.stderr(), phrases);
    }
}

#[track_caller]
pub fn assert_has(text: &str, phrases: &[&str]) {
    for phrase in phrases {
        assert!(text.contains(phrase), "{phrase:?} is not in:\n{text}");
    }
}

pub fn rows(list: &Value) -> &[Value] {
    list.as_array().unwrap()
}

#[track_caller]
pub fn named<'v>(list: &'v Value, name: &str) -> &'v Value {
    rows(list).iter().find(|row| row["name"] == name).unwrap_or_else(|| panic!("no {name} in {list:#}"))
}

#[track_caller]
pub fn number(value: &Value) -> f64 {
    value.as_f64().unwrap()
}

pub fn sum(list: &Value, key: &str) -> f64 {
    rows(list).iter().map(|row| number(&row[key])).sum()
}

#[track_caller]
pub fn assert_close(actual: f64, expected: f64, tolerance: f64) {
    assert!((actual - expected).abs() <= tolerance, "{actual} is not within {tolerance} of {expected}");
}

/// The stacks of the shape that the HTML page opens with, each with its weight.
pub fn page_stacks(html: &str) -> Vec<(Vec<String>, f64)> {
    let unpack = |packed: &str| -> Value {
        let bytes = BASE64_STANDARD.decode(packed).unwrap();
        serde_json::from_reader(BufReader::new(GzDecoder::new(&bytes[..]))).unwrap()
    };
    let data = unpack(html.split(r#"type="text/plain">"#).nth(1).unwrap().split('<').next().unwrap());
    let Value::Object(tables) = unpack(data["shapes"][0]["packed"].as_str().unwrap()) else { panic!("no tables") };
    let (steps, samples) = (&tables["steps"], &tables["samples"]);
    let caller = |&step: &usize| Some(step - number(&steps["back"][step]) as usize).filter(|&caller| caller < step);
    let name = |step: usize| data["functions"][steps["key"][step].to_string()]["name"].as_str().unwrap().into();
    let stack = |top: &Value| std::iter::successors(Some(number(top) as usize), caller).map(name).collect();
    rows(&samples["step"]).iter().map(stack).zip(rows(&samples["weight"]).iter().map(number)).collect()
}
