//! gprof's options, resolved once into what they mean.

use std::ffi::OsString;

use clap::ArgMatches;

use super::arguments::{Arguments, Format, FormatName};
use crate::formats::gmon::{FileFormat, Gmon};
use crate::gprof::attribute;
use crate::gprof::report::Style;
use crate::gprof::select::{Symspec, Symspecs, SymspecsByListing};
use crate::load::Input;
use crate::model::names::Demangling;
use crate::support::error::{Error, Result};

const DEFAULT_WIDTH: u16 = 80;

#[derive(Clone, Copy)]
pub struct Listings {
    pub flat: bool,
    pub graph: bool,
    pub counts: bool,
    pub source: bool,
    pub order: bool,
}

impl Listings {
    pub fn any(self) -> bool {
        self.flat || self.graph || self.counts || self.source || self.order
    }
}

impl Arguments {
    /// The last word on a listing holds. If none is asked for, the profile decides.
    pub(super) fn listings(&self, matches: &ArgMatches, profile: &Gmon) -> Listings {
        let places = |id: &str| matches.indices_of(id).into_iter().flatten();
        let wish = |asking: &[&str], refusing: &str, refusals: &[OsString]| {
            // With a symspec, the negative option asks for the listing too.
            let negative = places(refusing).zip(refusals).map(|(place, symspec)| (place, !symspec.is_empty()));
            let positive = asking.iter().flat_map(|id| places(id)).map(|place| (place, true));
            positive.chain(negative).max().map(|(_, is_wanted)| is_wanted)
        };
        let flat = wish(&["flat_profile"], "no_flat_profile", &self.no_flat_profile);
        let graph =
            wish(if self.whole_graph { &["graph", "whole_graph"] } else { &["graph"] }, "no_graph", &self.no_graph);
        let asked = Listings {
            flat: flat == Some(true),
            graph: graph == Some(true),
            counts: wish(&["exec_counts"], "no_exec_counts", &self.no_exec_counts) == Some(true),
            source: wish(&["annotated_source"], "no_annotated_source", &self.no_annotated_source) == Some(true),
            order: self.function_ordering || self.file_ordering.is_some(),
        };
        if asked.any() || self.file_info || self.sum {
            return asked;
        }
        Listings {
            flat: flat.is_none() && !profile.histograms.is_empty(),
            graph: graph.is_none() && (profile.has_call_graph || self.exact),
            ..asked
        }
    }

    pub(super) fn symspecs(&self) -> SymspecsByListing {
        let parse = |lists: &[&Vec<OsString>]| -> Vec<_> {
            let texts = lists.iter().copied().flatten().filter(|text| !text.is_empty());
            texts.map(|text| Symspec::new(text.as_encoded_bytes())).collect()
        };
        let specs = |include: &[&Vec<OsString>], exclude: &[&Vec<OsString>]| Symspecs {
            include: parse(include),
            exclude: parse(exclude),
        };
        let (kept_arcs, shown): (Vec<_>, Vec<_>) = parse(&[&self.graph]).into_iter().partition(Symspec::names_arcs);
        let (deleted_arcs, hidden): (Vec<_>, Vec<_>) =
            parse(&[&self.no_graph]).into_iter().partition(Symspec::names_arcs);
        SymspecsByListing {
            flat: specs(&[&self.flat_profile], &[&self.no_flat_profile]),
            graph: Symspecs {
                include: [shown, parse(&[&self.focus, &self.focus_with_time])].concat(),
                exclude: [hidden, parse(&[&self.hide, &self.hide_with_time])].concat(),
            },
            time: specs(&[&self.time, &self.focus_with_time], &[&self.no_time, &self.hide_with_time]),
            counts: specs(&[&self.exec_counts], &[&self.no_exec_counts]),
            annotation: specs(&[&self.annotated_source], &[&self.no_annotated_source]),
            arcs: Symspecs { include: kept_arcs, exclude: [deleted_arcs, parse(&[&self.delete_arcs])].concat() },
        }
    }

    pub(super) fn resolved_input(&self) -> Result<Input> {
        let format = match self.file_format {
            FormatName::Auto => None,
            FormatName::Magic => Some(FileFormat::Gnu),
            FormatName::Bsd => Some(FileFormat::OldBsd),
            FormatName::Bsd44 => Some(FileFormat::Bsd44),
            FormatName::Prof => {
                return Err(Error::usage(
                    "-O prof names the format of prof(1), which gprof cannot read either",
                    "build with -pg instead of -p",
                ));
            }
        };
        Ok(Input { format, symbol_table: self.external_symbol_table.clone(), ..self.input.resolve()? })
    }

    pub(super) fn attribution_options(&self) -> attribute::Options {
        attribute::Options {
            by_line: self.line,
            ignore_static: self.no_static,
            ignore_non_functions: self.ignore_non_functions,
            add_static_calls: self.static_call_graph,
        }
    }

    fn demangling(&self) -> Option<Demangling> {
        match self.demangle.as_deref() {
            _ if self.no_demangle || self.traditional => None,
            Some("none") => None,
            Some("gnat") => Some(Demangling::Ada),
            Some("dlang") => Some(Demangling::D),
            _ => Some(Demangling::CppAndRust),
        }
    }

    pub(super) fn style(&self) -> Style {
        Style {
            traditional: self.traditional,
            show_unused: self.display_unused_functions,
            demangling: self.demangling(),
            by_line: self.line,
            inline_file_names: self.inline_file_names,
            full_paths: self.print_path,
            explain: self.explain,
            width: self.width.unwrap_or(DEFAULT_WIDTH).into(),
        }
    }

    pub(super) fn refuse_senseless_pairs(&self) -> Result<()> {
        let wants_source =
            !self.annotated_source.is_empty() || self.no_annotated_source.iter().any(|symspec| !symspec.is_empty());
        let against_exact = [
            (self.line, "-l", "use `gmonr top --by line`"),
            (self.no_static, "-a", "-a blames the wrong functions on purpose, so leave out one of them"),
            (self.ignore_non_functions, "-D", "--exact gives every symbol its own code, so leave out -D"),
        ];
        let against_json = [
            (wants_source, "-A", "use `gmonr annotate --format json`"),
            (self.file_info, "-i", "leave out one of them"),
            (self.function_ordering, "-r", "-r prints one name on each line, so leave out --format"),
            (self.file_ordering.is_some(), "-R", "-R prints one name on each line, so leave out --format"),
            (self.traditional, "-T", "-T only changes the text, so leave it out"),
            (self.width.is_some(), "-w", "-w only changes the text, so leave it out"),
            (self.explain, "--explain", "`gmonr --generate schema-report` describes the keys"),
        ];
        let is_json = self.format == Format::Json;
        for (is_set, other, options) in
            [(self.exact, "--exact", &against_exact[..]), (is_json, "--format json", &against_json)]
        {
            if is_set && let Some((_, option, hint)) = options.iter().find(|(is_given, ..)| *is_given) {
                return Err(Error::usage(format!("{option} cannot be used with {other}"), hint));
            }
        }
        Ok(())
    }
}
