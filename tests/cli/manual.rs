//! Keeps the manual true: runs the commands of its `console` blocks, and looks for each line that they show.

use std::fs;

use itertools::Itertools;

use crate::support::{Folder, have, in_project};

/// Whether a page's figures come from stored profiles, or differ from run to run.
#[derive(Clone, Copy, PartialEq)]
enum Figures {
    Fixed,
    Measured,
}

/// Each command of a page, with the lines that are shown beneath it.
fn transcripts(page: &str) -> Vec<(String, Vec<String>)> {
    let text = fs::read_to_string(in_project(page)).unwrap();
    let mut transcripts: Vec<(String, Vec<String>)> = Vec::new();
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
    let is_a_figure = |word: &str| word.contains(|c: char| c.is_ascii_digit()) && !word.contains(char::is_alphabetic);
    text.split_whitespace().filter(|word| figures == Figures::Fixed || !is_a_figure(word)).join(" ")
}

fn follow(page: &str, folder: &Folder, figures: Figures) {
    let transcripts = transcripts(page);
    assert!(!transcripts.is_empty(), "{page} shows no commands");
    let environment = r#"export PATH="$(dirname "$GMONR"):$PATH" OMPI_MCA_btl=self,vader
                         export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1"#;
    for (command, shown) in transcripts {
        let printed = folder.shell(&format!("{environment}; exec 2>&1; {command}")).text();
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

#[test]
fn the_pages_that_use_fixtures() {
    let folder = Folder::with("work_tree_pg_g");
    follow("docs/top.md", &folder, Figures::Fixed);
    folder.shell(&format!("ln -s '{0}'/work_tree_* '{0}' .", in_project("fixtures").display())).bytes();
    for page in ["README.md", "docs/inlining.md"] {
        follow(page, &folder, Figures::Fixed);
    }
}

#[test]
fn the_guide() {
    if cfg!(has_runtime) && have(&["gcc", "patch"]) {
        follow("docs/guide.md", &with_examples(), Figures::Measured);
    }
}

#[test]
fn the_page_on_mpi() {
    if cfg!(has_runtime) && have(&["mpicc", "mpirun.openmpi"]) {
        follow("docs/parallel.md", &with_examples(), Figures::Measured);
    }
}
