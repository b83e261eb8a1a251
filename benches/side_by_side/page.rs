//! The size of the HTML page for a recorded run, and how quickly it answers in Chromium.

use std::path::Path;
use std::process::{Command, Stdio};

use crate::{GMONR, PROJECT};

pub fn print_table(folder: &Path) {
    _ = std::fs::remove_dir_all(folder.join("saved"));
    for arguments in ["run -o saved -- ./exe", "export saved -o page.html"] {
        let mut gmonr = Command::new(GMONR);
        assert!(gmonr.args(arguments.split(' ')).current_dir(folder).stdout(Stdio::null()).status().unwrap().success());
    }
    let mut node = Command::new("node");
    node.arg(format!("{PROJECT}/benches/page.mjs")).arg(folder.join("page.html"));
    assert!(node.env("BROWSER", which::which("chromium").unwrap()).status().unwrap().success());
}
