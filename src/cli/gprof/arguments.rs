//! gprof's options, as they are typed.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{ArgAction, Args, ValueEnum};

use crate::cli::generate::Artifact;
use crate::cli::options::{InputOptions, NoteOptions};

const LISTINGS: &str = "Listings (default: -p -q)";
const ANALYSIS: &str = "Analysis";
const LAYOUT: &str = "Layout";
const SOURCE: &str = "Annotated source (-A)";
const FILES: &str = "Files";

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Format {
    Text,
    Json,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum FormatName {
    Auto,
    Magic,
    Bsd,
    #[value(name = "4.4bsd")]
    Bsd44,
    #[value(hide = true)]
    Prof,
}

/// An option whose value, if it has one, is attached.
fn optional_symspec(option: clap::Arg) -> clap::Arg {
    option.num_args(0..=1).require_equals(true).default_missing_value("").value_name("SYMSPEC")
}

/// gprof's own options are those with a heading, and they are too many for `-h`.
fn by_its_heading(option: clap::Arg) -> clap::Arg {
    match option.get_help_heading() {
        None => option,
        Some(LISTINGS) if matches!(option.get_action(), ArgAction::Append) => {
            optional_symspec(option).hide_short_help(true)
        }
        Some(_) => option.hide_short_help(true),
    }
}

#[derive(Args)]
#[command(mut_args = by_its_heading)]
pub struct Arguments {
    #[command(flatten)]
    pub input: InputOptions,
    /// Keep gprof's layout, with every symbol, the runtime's own bins and true counts
    #[arg(long)]
    pub exact: bool,
    /// How to write the report
    #[arg(long, value_enum, default_value = "text")]
    pub format: Format,
    /// Describe the columns under each listing
    #[arg(long)]
    pub explain: bool,
    #[command(flatten)]
    pub notes: NoteOptions,
    /// Print the man page, shell completions or a JSON Schema
    #[arg(long, value_enum, value_name = "WHAT", hide_short_help = true)]
    pub generate: Option<Artifact>,
    /// Print the version
    #[arg(short = 'v', short_alias = 'V', long, action = ArgAction::Version)]
    version: (),

    /// The flat profile, of the matching functions only
    #[arg(short = 'p', long, help_heading = LISTINGS)]
    pub flat_profile: Vec<OsString>,
    /// No flat profile, or one without the matching functions
    #[arg(short = 'P', long, help_heading = LISTINGS)]
    pub no_flat_profile: Vec<OsString>,
    /// The call graph, from the matching functions down; FROM/TO keeps only those arcs
    #[arg(short = 'q', long, help_heading = LISTINGS)]
    pub graph: Vec<OsString>,
    /// No call graph, or one without the matching functions or FROM/TO arcs
    #[arg(short = 'Q', long, help_heading = LISTINGS)]
    pub no_graph: Vec<OsString>,
    /// The same as -q
    #[arg(short = 'B', help_heading = LISTINGS)]
    pub whole_graph: bool,
    /// How often each function or basic block ran
    #[arg(short = 'C', long, help_heading = LISTINGS)]
    pub exec_counts: Vec<OsString>,
    /// No such counts, or none for the matching functions
    #[arg(short = 'Z', long, help_heading = LISTINGS)]
    pub no_exec_counts: Vec<OsString>,
    /// Source with call counts; `gmonr annotate` has times too
    #[arg(short = 'A', long, help_heading = LISTINGS)]
    pub annotated_source: Vec<OsString>,
    /// No such source, or none for the matching functions
    #[arg(short = 'J', long, help_heading = LISTINGS)]
    pub no_annotated_source: Vec<OsString>,
    /// How many records each profile holds
    #[arg(short = 'i', long, help_heading = LISTINGS)]
    pub file_info: bool,
    /// A link order for the functions, hot callers beside their callees
    #[arg(short = 'r', long, help_heading = LISTINGS, conflicts_with = "file_ordering")]
    pub function_ordering: bool,
    /// A link order for the object files in MAP, the output of `nm --print-file-name`
    #[arg(short = 'R', long, value_name = "MAP", help_heading = LISTINGS)]
    pub file_ordering: Option<PathBuf>,

    /// Give time to source lines instead of functions
    #[arg(short = 'l', long, help_heading = ANALYSIS)]
    pub line: bool,
    /// Give a static function's time and calls to the function before it
    #[arg(short = 'a', long, help_heading = ANALYSIS)]
    pub no_static: bool,
    /// Ignore static symbols that are not marked as functions
    #[arg(short = 'D', long, help_heading = ANALYSIS)]
    pub ignore_non_functions: bool,
    /// Add the calls found in the code, with a count of 0 (x86 and AArch64)
    #[arg(short = 'c', long, help_heading = ANALYSIS)]
    pub static_call_graph: bool,
    /// Delete the matching arcs
    #[arg(short = 'k', value_name = "FROM/TO", help_heading = ANALYSIS)]
    pub delete_arcs: Vec<OsString>,
    /// Pass time up the call graph only from the matching functions
    #[arg(short = 'n', long, value_name = "SYMSPEC", help_heading = ANALYSIS)]
    pub time: Vec<OsString>,
    /// Pass no time up from the matching functions
    #[arg(short = 'N', long, value_name = "SYMSPEC", help_heading = ANALYSIS)]
    pub no_time: Vec<OsString>,
    /// Hide a function's entry in the call graph
    #[arg(short = 'e', value_name = "NAME", help_heading = ANALYSIS)]
    pub hide: Vec<OsString>,
    /// As -e, with -N
    #[arg(short = 'E', value_name = "NAME", help_heading = ANALYSIS)]
    pub hide_with_time: Vec<OsString>,
    /// Show only a function and its callees in the call graph
    #[arg(short = 'f', value_name = "NAME", help_heading = ANALYSIS)]
    pub focus: Vec<OsString>,
    /// As -f, with -n
    #[arg(short = 'F', value_name = "NAME", help_heading = ANALYSIS)]
    pub focus_with_time: Vec<OsString>,

    /// Also list functions without time or calls
    #[arg(short = 'z', long, help_heading = LAYOUT)]
    pub display_unused_functions: bool,
    /// Put each function's file and line after its name
    #[arg(long, help_heading = LAYOUT)]
    pub inline_file_names: bool,
    /// Print whole paths of source files
    #[arg(short = 'L', long, help_heading = LAYOUT)]
    pub print_path: bool,
    /// Use BSD's layout, with mangled names
    #[arg(short = 'T', long, help_heading = LAYOUT)]
    pub traditional: bool,
    /// The width of the index [default: 80]
    #[arg(short = 'w', long, value_name = "N", help_heading = LAYOUT)]
    pub width: Option<u16>,
    /// Demangle C++ and Rust names, which is the default, or with `gnat` those of Ada
    #[arg(long, value_name = "STYLE", num_args = 0..=1, require_equals = true, default_missing_value = "auto", help_heading = LAYOUT)]
    #[arg(value_parser = ["auto", "gnu-v3", "rust", "gnat", "dlang", "none"], overrides_with = "no_demangle")]
    pub demangle: Option<String>,
    /// Print names as the linker has them
    #[arg(long, help_heading = LAYOUT)]
    pub no_demangle: bool,
    /// Accepted, as the output is always brief
    #[arg(short = 'b', long, help_heading = LAYOUT)]
    brief: bool,
    /// Accepted and ignored, as it debugs gprof itself
    #[arg(short = 'd', long, value_name = "N", num_args = 0..=1, require_equals = true, help_heading = LAYOUT)]
    debug: Option<Option<String>>,

    /// Look for moved sources in these folders and in GPROF_PATH, with : between them
    #[arg(short = 'I', long, value_name = "DIRS", help_heading = SOURCE)]
    pub directory_path: Vec<PathBuf>,
    /// Repeat a block's count on each of its lines
    #[arg(short = 'x', long, help_heading = SOURCE)]
    pub all_lines: bool,
    /// Write each file to NAME-ann instead of standard output
    #[arg(short = 'y', long, help_heading = SOURCE)]
    pub separate_files: bool,
    /// How many of each file's busiest lines to list
    #[arg(short = 't', long, value_name = "N", default_value_t = 10, help_heading = SOURCE)]
    pub table_length: usize,
    /// Mark lines that ran less often than this with #####
    #[arg(short = 'm', long, value_name = "N", default_value_t = 1, help_heading = SOURCE)]
    pub min_count: u64,

    /// Write the sum of the profiles to gmon.sum
    #[arg(short = 's', long, help_heading = FILES)]
    pub sum: bool,
    /// The format of the profiles, and of gmon.sum
    #[arg(short = 'O', long, value_enum, value_name = "NAME", default_value = "auto", help_heading = FILES)]
    pub file_format: FormatName,
    /// Take the symbols from this output of `nm`
    #[arg(short = 'S', long, value_name = "FILE", help_heading = FILES)]
    pub external_symbol_table: Option<PathBuf>,
}
