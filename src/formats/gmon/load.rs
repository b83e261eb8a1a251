//! Sums the profiles that the user named.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use super::parse::{Contents, ONE_BUILD, parse};
use super::{FileFormat, Gmon, Layout};
use crate::support::error::{Error, Result};
use crate::support::parallel;

const MANY_FILES: usize = 16;
const MAX_READERS: usize = 8;

/// The files that a path stands for: itself, or those in the folder, in name order.
pub fn profiles_in(path: &Path) -> Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.into()]);
    }
    let entries = fs::read_dir(path).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut files: Vec<PathBuf> = entries.map_err(|error| Error::reading(path, error))?;
    files.retain(|file| file.is_file() && is_profile(file));
    files.sort();
    if files.is_empty() {
        let hint = "run the program with GMON_OUT_PREFIX=FOLDER/gmon.out, or name the profile itself";
        return Err(Error::in_file(path, "the folder holds no profiles", hint));
    }
    Ok(files)
}

/// A job's folder also holds its program and logs. A damaged `gmon.out.PID` counts, so that it is reported,
/// and `gmon.sum` does not, since it repeats the others.
fn is_profile(file: &Path) -> bool {
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    let has_magic = || {
        let mut start = [0; 8];
        let read = File::open(file).and_then(|mut file| io::Read::read_exact(&mut file, &mut start));
        read.is_ok() && start.starts_with(super::MAGIC) && start[4..].contains(&0)
    };
    let after_prefix = name.strip_prefix("gmon.out");
    let is_usual_name = after_prefix.is_some_and(|rest| rest.bytes().all(|byte| byte == b'.' || byte.is_ascii_digit()));
    name != "gmon.sum" && (is_usual_name || has_magic())
}

/// Sums `files`, calling `progress` after each. The path `-` is standard input.
pub fn load(
    files: &[PathBuf],
    layout: Layout,
    format: Option<FileFormat>,
    progress: &(dyn Fn() + Sync),
) -> Result<(Gmon, Vec<Contents>)> {
    // Each core sums its own stretch of files, one at a time, so memory does not grow with their number.
    let cores = if files.len() < MANY_FILES { 1 } else { rayon::current_num_threads().min(MAX_READERS) };
    let stretches: Vec<_> = files.chunks(files.len().div_ceil(cores).max(1)).collect();
    let mut sums =
        parallel::map(&stretches, usize::MAX, |files| sum_in_order(files, layout, format, progress)).into_iter();
    let (mut sum, mut contents) = sums.next().unwrap_or(Ok(Default::default()))?;
    for stretch in sums {
        let (other, other_contents) = stretch?;
        let blame = |fault: &str| format!("{}: its histogram {fault}", other_contents[0].path.display());
        sum.add(&other, blame).map_err(|cause| Error::new(cause, ONE_BUILD))?;
        contents.extend(other_contents);
    }
    // A runtime that counts calls covers the same range in every run. A debugger covers only what it happened to see.
    if let Some(clash) = &sum.clash
        && sum.has_call_graph
    {
        return Err(Error::new(clash, ONE_BUILD));
    }
    Ok((sum, contents))
}

fn sum_in_order(
    files: &[PathBuf],
    layout: Layout,
    format: Option<FileFormat>,
    progress: &dyn Fn(),
) -> Result<(Gmon, Vec<Contents>)> {
    let mut sum = Gmon::default();
    let mut contents = Vec::with_capacity(files.len());
    for path in files {
        contents.push(match path.to_str() {
            Some("-") => parse(io::stdin().lock(), Path::new("standard input"), layout, format, &mut sum)?,
            _ => add_file(path, layout, format, &mut sum)?,
        });
        progress();
    }
    Ok((sum, contents))
}

fn add_file(path: &Path, layout: Layout, format: Option<FileFormat>, sum: &mut Gmon) -> Result<Contents> {
    let file = File::open(path).map_err(|error| Error::reading(path, error))?;
    let state = || file.metadata().ok().filter(fs::Metadata::is_file).map(|found| (found.len(), found.modified().ok()));
    let before = state();
    let parsed = parse(&file, path, layout, format, sum);
    if state() != before {
        let cause = "the file changed while it was being read";
        return Err(Error::in_file(path, cause, "wait for the program to exit, then try again"));
    }
    parsed
}
