//! What a subcommand reads when no input is named: the last runs that were recorded from the working folder.

use std::path::{Path, PathBuf};

use super::terminal::tell;
use crate::formats::cache::Cache;
use crate::formats::gmon::DEFAULT_PROFILE;
use crate::formats::saved::Saved;
use crate::load::DEFAULT_EXECUTABLE;
use crate::support::error::{Error, Result};

/// Gives `paths` back, unless there are none and the working folder lacks `a.out` or `gmon.out`.
pub fn or_the_last(paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let [has_program, has_profile] = [DEFAULT_EXECUTABLE, DEFAULT_PROFILE].map(|name| Path::new(name).exists());
    if !paths.is_empty() || (has_program && has_profile) {
        return Ok(paths.into());
    }
    match newest(1).pop() {
        Some(last) => {
            tell(&format!("reading the last run recorded from this folder: {}", describe(&last)));
            Ok(vec![last])
        }
        // The loader says what is wrong with the one of the two that is there.
        None if has_program || has_profile => Ok(Vec::new()),
        None => Err(Error::new(
            "no input is named, there is no a.out here, and no run was recorded from this folder",
            "record one with `gmonr run -- PROGRAM`, or name a saved run, or an executable and its gmon.out",
        )),
    }
}

/// The older one comes first.
pub fn the_last_two() -> Result<Vec<PathBuf>> {
    let Ok([new, old]) = <[PathBuf; 2]>::try_from(newest(2)) else {
        return Err(Error::usage(
            "no input is named, and fewer than two runs were recorded from this folder",
            "use `gmonr run -- PROGRAM` before and after the change, or see `gmonr diff --help` for the other forms",
        ));
    };
    tell(&format!(
        "comparing the last two runs recorded from this folder: {}, then {}",
        describe(&old),
        describe(&new)
    ));
    Ok(vec![old, new])
}

fn newest(count: usize) -> Vec<PathBuf> {
    Cache::locate().map_or(Vec::new(), |cache| cache.last_runs().take(count).collect())
}

/// The command's arguments are left out, since they may hold secrets.
fn describe(folder: &Path) -> String {
    match Saved::open(folder).ok().and_then(|saved| saved.manifest.command.into_iter().next()) {
        Some(program) => format!("{program} in {}", folder.display()),
        None => folder.display().to_string(),
    }
}
