//! A function as it was written, and what to call it.

use std::sync::Arc;

use itertools::Itertools;

use super::capture::ModuleId;
use crate::model::names::{self, Templates};
use crate::support::text::{file_name, lossy};

/// The name of the function that stands where tail calls hide which functions ran.
pub const TAIL_CALLS: &str = "[tail calls]";

/// A symbol or a path, as the compiler wrote it.
pub type Text = Arc<[u8]>;

/// Line 0 stands for the file as a whole.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct SourceLine {
    pub file: Text,
    pub line: u32,
}

/// Its bodies, clones and inlined copies together.
#[derive(Clone, Debug)]
pub struct Function {
    pub module: ModuleId,
    pub name: Name,
    /// The linkage name, or else the plain one. Of several, as a constructor has, the one with the most samples.
    pub symbol: Text,
    /// GCC's DWARF has no linkage name for a static C++ function, but its body's symbol is one.
    pub body_symbol: Option<Text>,
    /// Where it is written.
    pub line: Option<SourceLine>,
    pub column: u32,
    /// The source file of a static function that only the symbol table knows.
    pub object_file: Option<SourceLine>,
    /// Whether it is the toolchain's: written in its headers, or else named as only its functions are.
    pub is_system: bool,
    pub has_body: bool,
    /// Whether it was inlined into another function.
    pub is_inlined: bool,
    /// If time in it is no work of the program's, but a cost of running in parallel.
    pub loss: Option<Loss>,
}

/// Why a thread or a rank of a parallel program did no work.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, serde::Serialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Loss {
    /// It had finished its part of an OpenMP region, and others had not.
    Barrier,
    /// Another thread was in the critical section, or held the OpenMP lock.
    Critical,
    /// The program was between two regions.
    Serial,
    /// OpenMP's library handed out work.
    Scheduling,
    /// It was in a call of MPI's, which mostly spins until the other ranks are ready.
    Mpi,
}

/// Symbols are demangled only when they are shown.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Name {
    Symbol(Text),
    /// As a JIT compiler or another profiler wrote it, in a language whose brackets may mean anything.
    Verbatim(String),
    /// Put together from the scopes around it, as it has no mangled name.
    Qualified(String),
    Lambda {
        scope: Box<str>,
        at: SourceLine,
    },
    /// The symbols of functions whose code was the same, and that now share one body.
    Merged(Vec<Text>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Inlining {
    Nowhere,
    InPlaces,
    /// No body of its own remains.
    Away,
}

impl Function {
    pub fn new(module: ModuleId, name: Name, symbol: Text) -> Self {
        Self {
            module,
            name,
            symbol,
            body_symbol: None,
            line: None,
            column: 0,
            object_file: None,
            is_system: false,
            has_body: false,
            is_inlined: false,
            loss: None,
        }
    }

    pub fn inlining(&self) -> Inlining {
        match (self.is_inlined, self.has_body) {
            (false, _) => Inlining::Nowhere,
            (true, true) => Inlining::InPlaces,
            (true, false) => Inlining::Away,
        }
    }

    /// The number of a line of its code. One in another file counts as its own first line.
    pub fn line_in_own_file(&self, at: Option<&SourceLine>) -> u32 {
        match (self.place(), at) {
            (Some(home), Some(at)) if at.file == home.file => at.line,
            (home, _) => home.map_or(0, |home| home.line),
        }
    }

    /// Its line, or at least the file that the symbol table gives.
    pub fn place(&self) -> Option<&SourceLine> {
        self.line.as_ref().or(self.object_file.as_ref())
    }
}

impl Name {
    pub fn full(&self) -> String {
        match self {
            Self::Symbol(symbol) => names::full_text(symbol),
            Self::Verbatim(name) | Self::Qualified(name) => name.clone(),
            Self::Lambda { at, .. } => format!("{{lambda at {}:{}}}", lossy(file_name(&at.file)), at.line),
            Self::Merged(symbols) => listed(symbols.iter().map(|symbol| names::full_text(symbol))),
        }
    }

    pub fn short(&self) -> String {
        self.shortened(Templates::Bare)
    }

    pub fn shortened(&self, templates: Templates) -> String {
        match self {
            Self::Symbol(symbol) => names::shortened(symbol, templates),
            Self::Qualified(name) => names::simplified(name, templates),
            Self::Verbatim(_) | Self::Lambda { .. } => self.full(),
            Self::Merged(symbols) => listed(symbols.iter().map(|symbol| names::shortened(symbol, templates))),
        }
    }
}

/// `decode | encode`. A linker can merge hundreds of templates, and then the rest are counted.
fn listed(names: impl Iterator<Item = String>) -> String {
    const MOST: usize = 4;
    let names: Vec<_> = names.unique().collect();
    match names.len() {
        ..=MOST => names.join(" | "),
        all => format!("{} | {} others", names[..MOST - 1].join(" | "), all - MOST + 1),
    }
}

impl SourceLine {
    /// `main.c:12`.
    pub fn short(&self) -> String {
        self.spelled_with(file_name(&self.file))
    }

    /// `src/main.c:12`.
    pub fn full(&self) -> String {
        self.spelled_with(&self.file)
    }

    fn spelled_with(&self, file: &[u8]) -> String {
        if self.line == 0 { lossy(file) } else { format!("{}:{}", lossy(file), self.line) }
    }
}
