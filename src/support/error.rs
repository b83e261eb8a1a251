//! The one error type: a cause and the next step.

use std::path::Path;
use std::{fmt, io};

pub type Result<T> = std::result::Result<T, Error>;

/// Why gmonr could not go on. Its text names the file, the cause and the next step.
#[derive(Debug)]
pub struct Error {
    pub(crate) kind: ErrorKind,
    pub(crate) cause: String,
    pub(crate) hint: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ErrorKind {
    Input,
    Usage,
    ClosedPipe,
    NoSuchProgram,
    CannotRun,
}

impl Error {
    pub(crate) fn new(cause: impl fmt::Display, hint: impl fmt::Display) -> Self {
        Self { kind: ErrorKind::Input, cause: cause.to_string(), hint: hint.to_string() }
    }

    pub(crate) fn usage(cause: impl fmt::Display, hint: impl fmt::Display) -> Self {
        Self { kind: ErrorKind::Usage, ..Self::new(cause, hint) }
    }

    pub(crate) fn in_file(path: &Path, cause: impl fmt::Display, hint: impl fmt::Display) -> Self {
        Self::new(format_args!("{}: {cause}", path.display()), hint)
    }

    pub(crate) fn reading(path: &Path, error: io::Error) -> Self {
        Self::in_file(path, format_args!("cannot read it: {error}"), "check the path and its permissions")
    }

    pub(crate) fn writing(path: &Path, error: io::Error) -> Self {
        let hint = match error.kind() {
            io::ErrorKind::FileTooLarge => "raise the limit that `ulimit -f` shows",
            _ => "check that its folder exists, is writable and has free space",
        };
        Self::in_file(path, format_args!("cannot write it: {error}"), hint)
    }
}

/// Every named file goes through `reading` or `writing`, which leaves standard output.
impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        let kind = match error.kind() {
            io::ErrorKind::BrokenPipe => ErrorKind::ClosedPipe,
            _ => ErrorKind::Input,
        };
        let cause = format!("cannot write to standard output: {error}");
        Self { kind, ..Self::new(cause, "check that its destination has free space") }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}; {}", self.cause, self.hint)
    }
}

impl std::error::Error for Error {}
