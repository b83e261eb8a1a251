//! Writes gprof's listings one after another.

use std::io::Write;
use std::path::Path;

use super::arguments::Arguments;
use super::settings::Listings;
use crate::gprof::attribute;
use crate::gprof::report::{Annotation, PAGE_BREAK, Report, write_file_info};
use crate::gprof::rows::Attribution;
use crate::load::{ProfiledProgram, SourceFinder};
use crate::support::error::{Error, Result};
use crate::support::files::{read_bytes, read_text, write_atomically};
use crate::support::text::{as_path, file_name};
use crate::symbols::binary::nm_lines;

pub struct Pages<'p, W> {
    out: &'p mut W,
    is_blank: bool,
}

impl<'p, W: Write> Pages<'p, W> {
    pub fn new(out: &'p mut W) -> Self {
        Self { out, is_blank: true }
    }

    fn next_page(&mut self) -> Result<&mut W> {
        if !std::mem::take(&mut self.is_blank) {
            self.out.write_all(PAGE_BREAK)?;
        }
        Ok(self.out)
    }

    pub fn write_file_info(&mut self, program: &ProfiledProgram) -> Result<()> {
        let out = self.next_page()?;
        Ok(program.contents.iter().try_for_each(|contents| write_file_info(out, contents))?)
    }

    /// Returns the source files that were wanted and not found.
    pub fn write_listings<'a>(
        &mut self,
        options: &Arguments,
        listings: Listings,
        report: &Report<'_, 'a>,
        program: &ProfiledProgram,
        attribution: &Attribution<'a>,
    ) -> Result<Vec<&'a [u8]>> {
        if listings.graph && options.traditional {
            report.write_call_graph(self.next_page()?)?;
        }
        if listings.flat {
            report.write_flat_profile(self.next_page()?)?;
        }
        if listings.graph && !options.traditional {
            report.write_call_graph(self.next_page()?)?;
        }
        if listings.graph {
            report.write_index(self.next_page()?)?;
        }
        if listings.counts {
            report.write_execution_counts(self.next_page()?)?;
        }
        let mut missing = Vec::new();
        if listings.source {
            let paths = attribute::source_files(&program.binary, &attribution.functions);
            missing = self.write_sources(options, report, &paths, &program.binary.path)?;
        }
        if options.function_ordering {
            report.write_function_order(self.out)?;
        }
        if let Some(path) = &options.file_ordering {
            let text = read_text(path)?;
            let map: Vec<_> = nm_lines(&text).filter(|line| !line.file.is_empty()).collect();
            if map.is_empty() {
                let cause = "no line has the form `FILE:ADDRESS T NAME`";
                return Err(Error::in_file(path, cause, "pass the output of `nm --print-file-name *.o`"));
            }
            report.write_file_order(self.out, &map)?;
        }
        Ok(missing)
    }

    fn write_sources<'a>(
        &mut self,
        options: &Arguments,
        report: &Report<'_, 'a>,
        paths: &[&'a [u8]],
        executable: &Path,
    ) -> Result<Vec<&'a [u8]>> {
        let finder = SourceFinder::new(&options.directory_path, executable);
        let Arguments { all_lines, min_count, table_length, .. } = *options;
        let how = Annotation { all_lines, min_count, table_length };
        let (mut missing, mut written, mut carried) = (Vec::new(), Vec::new(), 0);
        for file in report.annotated_files(paths) {
            let Some(text) = finder.find(file.path).and_then(|found| read_bytes(&found).ok()) else {
                missing.push(file.path);
                continue;
            };
            if options.separate_files {
                // Namesakes from different folders must not overwrite each other.
                let name = [file_name(file.path), b"-ann"].concat();
                let earlier = written.iter().filter(|other| **other == name).count();
                let number = if earlier == 0 { String::new() } else { (earlier + 1).to_string() };
                let target = as_path(&name).with_added_extension(number);
                write_atomically(&target, |out| report.write_annotated(out, &file, &text, how, &mut carried))?;
                written.push(name);
            } else {
                if !written.is_empty() {
                    self.out.write_all(b"\n")?;
                }
                self.next_page()?.write_all(&[b"*** File ", file.path, b":\n"].concat())?;
                report.write_annotated(self.out, &file, &text, how, &mut carried)?;
                written.push(file.path.into());
            }
        }
        Ok(missing)
    }
}
