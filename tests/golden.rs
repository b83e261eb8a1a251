//! Each file in `fixtures/*/expected` is what GNU gprof printed for one line of `fixtures/options`.
//!
//! `GMONR_COMMAND` names another build to test, such as `wine gmonr.exe`.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use libtest_mimic::{Arguments, Failed, Trial};

fn main() -> ExitCode {
    // SAFETY: loading the C++ runtime has no side effects.
    let has_gnu_demangler = unsafe { libloading::Library::new("libstdc++.so.6") }.is_ok();
    assert!(has_gnu_demangler || std::env::var_os("GMONR_NO_SKIPS").is_none(), "libstdc++ is missing");
    let mut trials = Vec::new();
    for case in names_in(&fixtures()) {
        for output in outputs_of(&case) {
            let (name, is_skipped) = (format!("{case}::{output}"), case == "cpp" && !has_gnu_demangler);
            let case = case.clone();
            trials.push(Trial::test(name, move || compare(&case, &output)).with_ignored_flag(is_skipped));
        }
    }
    assert!(!trials.is_empty(), "no fixtures were found");
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}

fn fixtures() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures")
}

fn names_in(folder: &Path) -> BTreeSet<String> {
    let entries = fs::read_dir(folder).into_iter().flatten();
    entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect()
}

/// Those that the case's recipe states. A folder without a recipe has none.
fn outputs_of(case: &str) -> Vec<String> {
    let mut outputs = Vec::new();
    if let Ok(recipe) = fs::read_to_string(fixtures().join(case).join("recipe")) {
        let stated = recipe.lines().find_map(|line| line.strip_prefix("export outputs="));
        let stated = stated.unwrap_or_else(|| panic!("the recipe of {case} states no outputs"));
        outputs.extend(stated.trim_matches('"').split_whitespace().map(String::from));
    }
    let files: BTreeSet<_> = outputs.iter().map(|output| format!("{output}.txt")).collect();
    let present = names_in(&fixtures().join(case).join("expected"));
    assert_eq!(present, files, "the expected files of {case} are not those that its recipe states");
    outputs
}

fn compare(case: &str, output: &str) -> Result<(), Failed> {
    let expected = fs::read(fixtures().join(format!("{case}/expected/{output}.txt")))?;
    let options = fs::read_to_string(fixtures().join("options"))?;
    let line = options.lines().find(|line| line.split(' ').next() == Some(output)).ok_or("no such line of options")?;
    let ran = gmonr()
        .current_dir(fixtures())
        .args(line.split_whitespace().skip(1))
        .args([format!("{case}/exe"), format!("{case}/gmon.out")])
        .output()?;
    let [ours, errors, theirs] = [&ran.stdout, &ran.stderr, &expected].map(|text| String::from_utf8_lossy(text));
    assert!(ran.status.success(), "{}: {errors}", ran.status);
    assert!(ran.stdout == expected, "gmonr printed:\n{ours}{errors}\ngprof printed:\n{theirs}");
    Ok(())
}

fn gmonr() -> Command {
    let Ok(line) = std::env::var("GMONR_COMMAND") else { return Command::new(env!("CARGO_BIN_EXE_gmonr")) };
    let words = shlex::split(&line).unwrap();
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]);
    command
}
