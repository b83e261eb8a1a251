//! Finds the file that a command names, and says why it cannot be run.

use std::collections::BTreeMap;
use std::ffi::{CString, OsStr};
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use bstr::ByteSlice;
use goblin::elf::Elf;

use crate::support::arena::Arena;
use crate::support::error::{Error, ErrorKind, Result};
use crate::support::text::as_path;
use crate::symbols::binary::Binary;

/// The kernel reads this much of a file to tell its kind.
const HEADER_BYTES: u64 = 256;
/// The cause and the hint.
const FIRMWARE: (&str, &str) = (
    "it is firmware",
    "start it on a board or in an emulator, and sample it there with `gmonr run --remote HOST:PORT -- FIRMWARE`",
);

fn is_a_path(name: &Path) -> bool {
    name.as_os_str().as_bytes().contains(&b'/')
}

/// A path stays as it was written.
pub(super) fn find(name: &Path) -> Result<PathBuf> {
    if let Ok(found) = which::which(name) {
        return Ok(if is_a_path(name) { name.into() } else { found });
    }
    if is_a_path(name) {
        return Err(why_not_executable(name));
    }
    let folders = std::env::var_os("PATH").unwrap_or_default();
    if let Some(file) = std::env::split_paths(&folders).map(|folder| folder.join(name)).find(|file| file.is_file()) {
        return Err(why_not_executable(&file));
    }
    let hint = match name.is_file() {
        true if is_firmware(name) => return Err(why_not_executable(name)),
        true => format!("write ./{} for the one in this folder", name.display()),
        false => "check its name, or give its path".into(),
    };
    Err(Error::in_file(name, "no such program in PATH", hint).of_kind(ErrorKind::NoSuchProgram))
}

fn why_not_executable(path: &Path) -> Error {
    let (cause, hint) = match fs::metadata(path) {
        Err(failure) if failure.kind() == io::ErrorKind::NotFound => {
            let hint = match path.is_symlink() {
                true => "mend this link, whose target is gone",
                false => "check the path, or build it first",
            };
            return Error::in_file(path, "no such program", hint).of_kind(ErrorKind::NoSuchProgram);
        }
        Err(failure) => (failure.to_string(), "check the folders in its path"),
        Ok(file) if file.is_dir() => ("it is a folder".into(), "name the program in it"),
        Ok(file) if !file.is_file() => ("it is not a regular file".into(), "name a program"),
        Ok(_) if is_firmware(path) => (FIRMWARE.0.into(), FIRMWARE.1),
        Ok(file) if file.permissions().mode() & 0o111 == 0 => ("it is not executable".into(), "run `chmod +x` on it"),
        Ok(_) => (
            "only another user may, or its file system is mounted noexec".into(),
            "check its permissions, or copy it elsewhere",
        ),
    };
    Error::in_file(path, format!("cannot run it: {cause}"), hint).of_kind(ErrorKind::CannotRun)
}

/// For a file that was found, and that `exec` has refused.
pub(super) fn why_not_started(name: &Path, failure: &io::Error) -> Error {
    let is_missing = failure.kind() == io::ErrorKind::NotFound;
    let (cause, hint) = match interpreter_of(name) {
        Some(interpreter) if is_missing && interpreter.as_os_str().as_bytes().ends_with(b"\r") => {
            ("its first line ends in a carriage return".into(), "save it with Unix line endings")
        }
        Some(interpreter) if is_missing => (
            format!("its interpreter {} is missing", interpreter.display()),
            "install that, or build it for this system",
        ),
        Some(interpreter) if failure.kind() == io::ErrorKind::PermissionDenied => {
            (format!("its interpreter {} is not executable", interpreter.display()), "check that file's permissions")
        }
        _ if failure.raw_os_error() == Some(libc::ENOEXEC) && is_firmware(name) => (FIRMWARE.0.into(), FIRMWARE.1),
        _ if failure.raw_os_error() == Some(libc::ENOEXEC) => {
            ("it is not a program for this machine".into(), "build and link it here, or put its emulator before it")
        }
        _ if failure.kind() == io::ErrorKind::ExecutableFileBusy => {
            ("it is still being written".into(), "wait for the build to finish")
        }
        _ => (failure.to_string(), "check that it runs by itself, and the limits that `ulimit -a` shows"),
    };
    let kind = if is_missing { ErrorKind::NoSuchProgram } else { ErrorKind::CannotRun };
    Error::in_file(name, format!("cannot run it: {cause}"), hint).of_kind(kind)
}

fn is_firmware(path: &Path) -> bool {
    Binary::open(&Arena::default(), path, None).is_ok_and(|binary| binary.microcontroller.is_some())
}

fn header_of(path: &Path) -> Option<Vec<u8>> {
    let mut header = Vec::new();
    File::open(path).ok()?.take(HEADER_BYTES).read_to_end(&mut header).ok()?;
    Some(header)
}

/// The one after a script's `#!`, or a program's loader.
fn interpreter_of(name: &Path) -> Option<PathBuf> {
    let path = find(name).ok()?;
    match header_of(&path)?.strip_prefix(b"#!") {
        Some(line) => Some(as_path(line.trim_ascii_start().split(|byte| b" \t\n".contains(byte)).next()?).into()),
        None => Some(Elf::parse(&fs::read(path).ok()?).ok()?.interpreter?.into()),
    }
}

/// `execvp` hands whatever the kernel refuses to the shell, as a script. That suits text alone, so a binary file is
/// started with `execve`. The command must be complete, since no later change to it takes effect.
pub(super) fn keep_binaries_from_the_shell(command: &mut Command) -> io::Result<()> {
    let is_binary =
        |path: &PathBuf| header_of(path).is_some_and(|it| it.lines().next().is_some_and(|line| line.contains(&0)));
    let Some(path) = find(command.get_program().as_ref()).ok().filter(is_binary) else { return Ok(()) };
    let mut variables: BTreeMap<_, _> = std::env::vars_os().collect();
    for (name, value) in command.get_envs() {
        match value {
            Some(value) => variables.insert(name.into(), value.into()),
            None => variables.remove(name),
        };
    }
    let variables = variables.iter().map(|(name, value)| [name.as_bytes(), value.as_bytes()].join(&b'='));
    let words = [command.get_program()].into_iter().chain(command.get_args()).map(OsStr::as_bytes);
    let (path, words, variables) =
        (CString::new(path.as_os_str().as_bytes())?, CList::of(words)?, CList::of(variables)?);
    // SAFETY: `execve` is safe after a fork, and gets the lists that it asks for.
    unsafe {
        command.pre_exec(move || {
            libc::execve(path.as_ptr(), words.as_ptr(), variables.as_ptr());
            Err(io::Error::last_os_error())
        });
    }
    Ok(())
}

/// C strings, and their addresses followed by null.
struct CList {
    _texts: Vec<CString>,
    addresses: Vec<usize>,
}

impl CList {
    fn of(texts: impl Iterator<Item = impl Into<Vec<u8>>>) -> io::Result<Self> {
        let texts: Vec<_> = texts.map(CString::new).collect::<std::result::Result<_, _>>()?;
        Ok(Self { addresses: texts.iter().map(|text| text.as_ptr() as usize).chain([0]).collect(), _texts: texts })
    }

    fn as_ptr(&self) -> *const *const libc::c_char {
        self.addresses.as_ptr().cast()
    }
}
