//! `gmonr --generate`: the man page, shell completions and JSON Schemas, all from the definitions in the code.

use std::io::{self, Write};

use clap::{Command, ValueEnum};
use clap_complete::Shell;
use clap_mangen::Man;
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;

use crate::report::{self, Document};

#[derive(Clone, Copy, ValueEnum)]
pub enum Artifact {
    Man,
    Bash,
    Zsh,
    Fish,
    SchemaReport,
    SchemaTop,
    SchemaTree,
    SchemaCallers,
    SchemaSpread,
    SchemaTimeline,
    SchemaInlines,
    SchemaAnnotate,
    SchemaAssembly,
    SchemaDiff,
    SchemaRun,
}

impl Artifact {
    pub fn write(self, mut definition: Command, out: &mut impl Write) -> io::Result<()> {
        match self {
            Self::Man => man_page(definition, out),
            Self::Bash => completions(Shell::Bash, &mut definition, out),
            Self::Zsh => completions(Shell::Zsh, &mut definition, out),
            Self::Fish => completions(Shell::Fish, &mut definition, out),
            Self::SchemaReport => schema::<crate::gprof::report::ReportDocument>("gmonr --format json", out),
            Self::SchemaTop => schema::<report::top::TopDocument>("gmonr top --format json", out),
            Self::SchemaTree => schema::<report::tree::TreeDocument>("gmonr top --tree --format json", out),
            Self::SchemaCallers => {
                schema::<report::neighbours::NeighboursDocument>("gmonr top --callers or --callees --format json", out)
            }
            Self::SchemaSpread => {
                schema::<report::spread::SpreadDocument>("gmonr top --by thread or process --format json", out)
            }
            Self::SchemaTimeline => {
                schema::<report::timeline::TimelineDocument>("gmonr top --timeline --format json", out)
            }
            Self::SchemaInlines => schema::<report::inlines::InlinesDocument>("gmonr inlines --format json", out),
            Self::SchemaAnnotate => schema::<report::annotate::AnnotateDocument>("gmonr annotate --format json", out),
            Self::SchemaAssembly => {
                schema::<report::assembly::AssemblyDocument>("gmonr annotate --asm --format json", out)
            }
            Self::SchemaDiff => schema::<report::diff::DiffDocument>("gmonr diff --format json", out),
            Self::SchemaRun => schema::<report::run::RunDocument>("gmonr run --format json", out),
        }
    }
}

/// One page, with a section for each command's options.
fn man_page(definition: Command, out: &mut impl Write) -> io::Result<()> {
    let examples = definition.get_about().cloned().unwrap_or_default();
    let mut command = definition.disable_help_subcommand(true);
    command.build();
    let page = Man::new(command.clone().about(env!("CARGO_PKG_DESCRIPTION")).long_about(examples));
    page.render_title(out)?;
    page.render_name_section(out)?;
    page.render_synopsis_section(out)?;
    page.render_description_section(out)?;
    page.render_options_section(out)?;
    for subcommand in command.get_subcommands() {
        let (mut section, page) = (Vec::new(), Man::new(subcommand.clone()));
        page.render_description_section(&mut section)?;
        page.render_options_section(&mut section)?;
        let title = format!(".SH \"GMONR {}\"", subcommand.get_name().to_uppercase());
        let section = String::from_utf8_lossy(&section).replace(".SH DESCRIPTION", &title);
        out.write_all(section.replace(".SH OPTIONS\n", "").as_bytes())?;
    }
    page.render_extra_section(out)
}

/// Through a buffer, because the generator panics on a closed pipe.
fn completions(shell: Shell, definition: &mut Command, out: &mut impl Write) -> io::Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, definition, "gmonr", &mut script);
    out.write_all(&script)
}

fn schema<T: JsonSchema>(title: &str, out: &mut impl Write) -> io::Result<()> {
    let mut schema =
        SchemaSettings::draft2020_12().for_serialize().into_generator().into_root_schema_for::<Document<T>>();
    schema.insert("title".into(), title.into());
    schema.remove("description");
    serde_json::to_writer_pretty(&mut *out, &schema)?;
    writeln!(out)
}
