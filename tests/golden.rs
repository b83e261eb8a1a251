//! Each file in `fixtures/*/expected` is what GNU gprof printed for one line of `fixtures/options`.

use std::fs;
use std::path::Path;
use std::process::{Command, ExitCode};

use libtest_mimic::{Arguments, Trial};

fn main() -> ExitCode {
    let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures");
    let options = fs::read_to_string(fixtures.join("options")).unwrap();
    // SAFETY: loading the C++ runtime has no side effects.
    let has_gnu_demangler = unsafe { libloading::Library::new("libstdc++.so.6") }.is_ok();
    assert!(has_gnu_demangler || std::env::var_os("GMONR_NO_SKIPS").is_none(), "libstdc++ is missing");
    let mut trials = Vec::new();
    for case in fs::read_dir(&fixtures).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap()) {
        for line in options.lines() {
            let (name, flags) = line.split_once(' ').unwrap_or((line, ""));
            let Ok(expected) = fs::read(fixtures.join(format!("{case}/expected/{name}.txt"))) else { continue };
            let mut gmonr = Command::new(env!("CARGO_BIN_EXE_gmonr"));
            gmonr
                .current_dir(&fixtures)
                .args(flags.split_whitespace())
                .args([format!("{case}/exe"), format!("{case}/gmon.out")]);
            let trial = Trial::test(format!("{case}::{name}"), move || {
                let output = gmonr.output()?;
                let [ours, theirs] = [&output.stdout, &expected].map(|text| String::from_utf8_lossy(text));
                assert!(
                    output.status.success() && output.stdout == expected,
                    "gmonr printed:\n{ours}\ngprof printed:\n{theirs}"
                );
                Ok(())
            });
            trials.push(trial.with_ignored_flag(case == "cpp" && !has_gnu_demangler));
        }
    }
    assert!(!trials.is_empty(), "no fixtures were found");
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}
