//! The schemas in `docs/` match the code and its real output. The man page and completions cover the options.

use serde_json::Value;

use crate::support::{Folder, assert_has, have, in_project};

#[track_caller]
fn assert_valid(folder: &Folder, schema: &str, document: &Value) {
    let stored = std::fs::read_to_string(in_project(&format!("docs/schemas/{schema}.json"))).unwrap();
    let option = format!("--generate schema-{schema}");
    assert_eq!(stored, folder.gmonr(&option).text(), "write docs/schemas/{schema}.json again with `gmonr {option}`");
    jsonschema::validate(&serde_json::from_str(&stored).unwrap(), document).unwrap();
    assert_eq!(document["schema_version"], 1);
}

#[test]
fn real_output_fits_the_stored_schemas() {
    for folder in ["cpp", "cycles", "work_tree_inline"].map(Folder::with) {
        for (schema, command) in [
            ("report", "-z"),
            ("report", "--exact -z"),
            ("top", "top"),
            ("top", "top --by address"),
            ("top", "top --by module"),
            ("spread", "top --by process"),
            ("tree", "top --tree"),
            ("callers", "top --callers ."),
            ("callers", "top --callees ."),
            ("inlines", "inlines"),
            ("annotate", "annotate"),
        ] {
            assert_valid(&folder, schema, &folder.json(&format!("{command} exe")));
        }
        assert_valid(&folder, "diff", &folder.json("diff exe gmon.out gmon.out"));
    }
    if have(&["gcc"]) {
        let folder = Folder::with("cycles");
        let output = folder.shell("gcc -pg programs/behaviours.c -o app; $GMONR run --format json ./app").bytes();
        assert_valid(&folder, "run", &serde_json::from_slice(&output).unwrap());
    }
    if let Some(folder) = crate::metrics::with_phases() {
        assert_valid(&folder, "timeline", &folder.json("top --timeline saved"));
        assert_valid(&folder, "top", &folder.json("top --metric wall saved"));
    }
}

#[test]
fn the_man_page_and_completions_know_the_commands_and_options() {
    let folder = Folder::with("cycles");
    assert_has(
        &folder.gmonr("--generate man").text(),
        &[".TH gmonr 1", "GMONR DIFF", r"\-\-fail\-if\-slower", r"\-\-flat\-profile"],
    );
    for shell in ["bash", "zsh", "fish"] {
        assert_has(&folder.gmonr(&format!("--generate {shell}")).text(), &["fail-if-slower", "flat-profile"]);
    }
    assert_has(&folder.gmonr("--help").text(), &["Examples:", "Analysis:"]);
    assert_eq!(folder.gmonr("-v").text(), format!("gmonr {}\n", env!("CARGO_PKG_VERSION")));
}

#[test]
fn short_help_fits_a_screen() {
    let folder = Folder::with("cycles");
    for command in ["", "top", "inlines", "annotate", "diff", "run", "export"] {
        let help = folder.shell(&format!("COLUMNS=100 $GMONR {command} -h")).text();
        assert!((10..=45).contains(&help.lines().count()), "{help}");
    }
}
