//! Keeps the manual true: runs the commands of its `console` blocks, and looks for each line that they show.

use std::fs;
use std::path::Path;

use itertools::Itertools;
use regex_lite::Regex;

use crate::support::boards::Qemu;
use crate::support::{Folder, RECORDER, X86_64, assert_has, have, in_project, timed};

/// Whether a page's figures come from stored profiles, or differ from run to run.
#[derive(Clone, Copy, PartialEq)]
enum Figures {
    Fixed,
    Measured,
}

/// A command, with the lines that are shown beneath it.
type Transcript = (String, Vec<String>);

fn transcripts(page: &str) -> Vec<Transcript> {
    let text = fs::read_to_string(in_project(page)).unwrap();
    let mut transcripts: Vec<Transcript> = Vec::new();
    for block in text.split("```console\n").skip(1) {
        for line in block.lines().take_while(|line| *line != "```") {
            match line.strip_prefix("$ ") {
                Some(command) => transcripts.push((command.into(), Vec::new())),
                None => transcripts.last_mut().unwrap().1.push(line.into()),
            }
        }
    }
    transcripts
}

/// The words with one blank between them. A measured figure may be any, or be left blank.
fn words_of(text: &str, figures: Figures) -> String {
    let is_a_figure = |word: &str| {
        word.contains(|c: char| c.is_ascii_digit()) && !word.trim_end_matches('M').contains(char::is_alphabetic)
    };
    // A column that is there only if a sample fell in the kernel, and the units of a time, which follow its size.
    let may_differ = |word: &str| is_a_figure(word) || ["Kernel", "Seconds", "s", "ms"].contains(&word);
    text.split_whitespace().filter(|word| figures == Figures::Fixed || !may_differ(word)).join(" ")
}

fn follow(page: &str, folder: &Folder, figures: Figures) {
    follow_transcripts(page, transcripts(page), folder, figures);
}

fn follow_transcripts(page: &str, transcripts: Vec<Transcript>, folder: &Folder, figures: Figures) {
    assert!(!transcripts.is_empty(), "{page} shows no commands");
    let environment = r#"export PATH="$(dirname "$GMONR"):$PATH" OMPI_MCA_btl=self,vader
                         export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1"#;
    for (command, shown) in transcripts {
        let status = if shown.iter().any(|line| line.starts_with("gmonr: failed")) { 3 } else { 0 };
        let printed = folder.shell(&format!("{environment}; exec 2>&1; {command} || [ $? = {status} ]")).text();
        let words = words_of(&printed, figures);
        for line in shown.iter().filter(|line| line.trim() != "...") {
            assert!(words.contains(&words_of(line, figures)), "{page}: `{command}` lacks\n{line}\nin\n{printed}");
        }
    }
}

fn with_examples() -> Folder {
    let folder = Folder::with("cycles");
    folder.shell(&format!("cp '{}'/* .", in_project("docs/examples").display())).bytes();
    folder
}

/// A page's commands, divided before the first that starts so.
fn parts_of(page: &str, first_of_the_rest: &str) -> [Vec<Transcript>; 2] {
    let mut first = transcripts(page);
    let start = first.iter().position(|(command, _)| command.starts_with(first_of_the_rest)).unwrap();
    let rest = first.split_off(start);
    [first, rest]
}

fn with_fixtures() -> Folder {
    let folder = with_examples();
    folder.shell(&format!("ln -s '{0}'/work_tree_* '{0}' .", in_project("fixtures").display())).bytes();
    folder
}

#[test]
fn the_readme() {
    let (page, folder) = ("README.md", with_fixtures());
    let [recorded, stored] = parts_of(page, "gmonr fixtures");
    follow_transcripts(page, stored, &folder, Figures::Fixed);
    if have(&[RECORDER, "gcc"]) {
        follow_transcripts(page, recorded, &folder, Figures::Measured);
    }
}

#[test]
fn the_page_on_top() {
    timed(|| {
        let (page, folder) = ("docs/top.md", with_fixtures());
        let [stored, recorded] = parts_of(page, "gcc");
        follow_transcripts(page, stored, &folder, Figures::Fixed);
        if have(&[RECORDER, "gcc"]) {
            follow_transcripts(page, recorded, &folder, Figures::Measured);
        }
    });
}

#[test]
fn the_guide() {
    timed(|| {
        if have(&[RECORDER, "gcc", "patch"]) {
            follow("docs/guide.md", &with_examples(), Figures::Measured);
        }
    });
}

#[test]
fn the_page_on_openmp_and_mpi() {
    timed(|| {
        if have(&[RECORDER, "mpicc", "mpirun.openmpi"]) {
            follow("docs/parallel.md", &with_examples(), Figures::Measured);
        }
    });
}

#[test]
fn the_page_on_memory() {
    if have(&[RECORDER, "gcc"]) {
        follow("docs/memory.md", &with_examples(), Figures::Measured);
    }
}

#[test]
fn the_page_on_counting() {
    if have(&[RECORDER, X86_64, "gcc", "patch"]) {
        follow("docs/counting.md", &with_examples(), Figures::Measured);
    }
}

#[test]
fn the_page_on_firmware() {
    if have(&["arm-none-eabi-nm", "qemu-system-arm"]) {
        let (page, folder) = ("docs/firmware.md", with_examples());
        let [build, mut rest] = parts_of(page, "gmonr");
        follow_transcripts(page, build, &folder, Figures::Measured);
        let qemu = Qemu::start(&folder, "qemu-system-arm -M mps2-an385 -kernel sensor.elf");
        for (command, _) in &mut rest {
            *command = command.replace("localhost:3333", &qemu.address);
        }
        follow_transcripts(page, rest, &folder, Figures::Measured);
        assert_has(&String::from_utf8(folder.read("sensor.svg")).unwrap(), &["control", "report", "filter"]);
    }
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let link = Regex::new(r"\]\(([^):#]*)#?([^):]*)\)").unwrap();
    let pages = fs::read_dir(in_project("docs")).unwrap().map(|entry| entry.unwrap().path());
    let pages = pages.filter(|path| path.extension().is_some_and(|extension| extension == "md"));
    for page in pages.chain(["README.md", "CHANGELOG.md"].map(in_project)) {
        for found in link.captures_iter(&fs::read_to_string(&page).unwrap()) {
            let target = if found[1].is_empty() { page.clone() } else { page.parent().unwrap().join(&found[1]) };
            let is_there = target.exists() && (found[2].is_empty() || anchors_in(&target).contains(&found[2].into()));
            assert!(is_there, "{} has the dead link {}", page.display(), &found[0]);
        }
    }
}

fn anchors_in(page: &Path) -> Vec<String> {
    let text = fs::read_to_string(page).unwrap().to_lowercase();
    let headings =
        text.lines().filter_map(|line| line.strip_prefix('#')).map(|line| line.trim_start_matches(['#', ' ']));
    headings.map(|heading| heading.replace(' ', "-").replace(|c: char| !c.is_alphanumeric() && c != '-', "")).collect()
}
