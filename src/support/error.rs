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

/// What kind of thing went wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A file does not exist.
    NotFound,
    /// A file exists, and the system would not let it be read.
    Unreadable,
    /// The profile lacks the metric that was asked for.
    NoSuchMetric,
    /// Anything else, as a rule a file that is damaged or not what it should be.
    Input,
    // Only the command has the rest.
    #[doc(hidden)]
    Usage,
    #[doc(hidden)]
    ClosedPipe,
    #[doc(hidden)]
    NoSuchProgram,
    #[doc(hidden)]
    CannotRun,
}

impl Error {
    /// For a caller that handles some errors by itself.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    pub(crate) fn of_kind(self, kind: ErrorKind) -> Self {
        Self { kind, ..self }
    }

    pub(crate) fn new(cause: impl fmt::Display, hint: impl fmt::Display) -> Self {
        Self { kind: ErrorKind::Input, cause: cause.to_string(), hint: hint.to_string() }
    }

    pub(crate) fn usage(cause: impl fmt::Display, hint: impl fmt::Display) -> Self {
        Self::new(cause, hint).of_kind(ErrorKind::Usage)
    }

    pub(crate) fn in_file(path: &Path, cause: impl fmt::Display, hint: impl fmt::Display) -> Self {
        Self::new(format_args!("{}: {cause}", path.display()), hint)
    }

    pub(crate) fn reading(path: &Path, error: io::Error) -> Self {
        let kind = if error.kind() == io::ErrorKind::NotFound { ErrorKind::NotFound } else { ErrorKind::Unreadable };
        Self::in_file(path, format_args!("cannot read it: {error}"), "check the path and its permissions").of_kind(kind)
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
        Self::new(cause, "check that its destination has free space").of_kind(kind)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}; {}", self.cause, self.hint)
    }
}

impl std::error::Error for Error {}
