//! Finds and opens what the user named: a program with its profiles, a saved run, source files.

use std::path::{Path, PathBuf};

use super::imports::{files_at, is_import, is_stream};
use crate::formats::gmon::{self, Contents, DEFAULT_PROFILE, FileFormat, Gmon};
use crate::formats::saved::{self, Saved};
use crate::model::note::quoted;
use crate::support::arena::Arena;
use crate::support::error::{Error, ErrorKind, Result};
use crate::symbols::binary::Binary;
use crate::symbols::debuginfo::DebugInfo;

pub const DEFAULT_EXECUTABLE: &str = "a.out";

/// Called after each profile, with the number of them all.
pub type Progress<'p> = &'p (dyn Fn(usize) + Sync);

#[derive(Clone, Debug, Default)]
pub struct Input {
    pub executable: PathBuf,
    /// The profiles of each run. A path may be a folder of them.
    pub runs: Vec<Vec<PathBuf>>,
    pub debug_file: Option<PathBuf>,
    pub symbol_table: Option<PathBuf>,
    pub format: Option<FileFormat>,
    /// The paths as the user gave them, for the commands that notes suggest.
    pub typed: Vec<PathBuf>,
    /// The folders that `gmonr run` saved, if that is where the profiles are.
    pub saved: Vec<Saved>,
    /// The files of other tools, if that is what the profiles are. The first stands in for an executable that is not named.
    pub imports: Vec<PathBuf>,
}

/// A program with the sum of its profiles.
pub struct ProfiledProgram<'a> {
    pub input: Input,
    pub binary: Binary<'a>,
    pub debug: DebugInfo<'a>,
    pub gmon: Gmon,
    pub contents: Vec<Contents>,
}

impl Input {
    /// `[EXE [GMON...]]`, `[EXE] IMPORT...`, or folders that `gmonr run` saved.
    pub fn new(paths: &[PathBuf]) -> Result<Self> {
        let input = match paths {
            [] => Self::of(DEFAULT_EXECUTABLE.as_ref(), &[DEFAULT_PROFILE.into()]),
            [first, ..] if is_stream(first) || is_import(first) => Self::of_imports(None, paths),
            [folder] if folder.is_dir() => Self::of_saved(vec![Saved::open(folder)?]),
            folders if folders.iter().all(|folder| saved::is_saved_run(folder)) => Self::of_one_job(folders)?,
            [folder, ..] if folder.is_dir() => {
                let hint = "pass only saved runs, or the executable first";
                return Err(Error::in_file(folder, "this is a folder, not an executable", hint));
            }
            [executable, imports @ ..] if imports.first().is_some_and(|first| is_import(first)) => {
                Self::of_imports(Some(executable), imports)
            }
            [executable] => Self::of(executable, &[DEFAULT_PROFILE.into()]),
            [executable, profiles @ ..] => Self::of(executable, profiles),
        };
        Ok(Self { typed: paths.into(), ..input })
    }

    /// The first run of each folder is a part of one run, as when each rank of a job was recorded by itself, and so on.
    pub fn of_saved(saved: Vec<Saved>) -> Self {
        let mut runs = vec![Vec::new(); saved.iter().map(|it| it.manifest.runs.len()).max().unwrap_or(0)];
        for Saved { folder, manifest } in &saved {
            // Each timed run is taken to have made the calls of the first counted one.
            let (counted, timed): (Vec<_>, Vec<_>) = manifest.runs.iter().partition(|run| run.is_counted);
            let (own, shared) = if timed.is_empty() { (counted, None) } else { (timed, counted.first().copied()) };
            for (profiles, run) in runs.iter_mut().zip(own) {
                let all = run.profiles.iter().chain(shared.iter().flat_map(|counted| &counted.profiles));
                profiles.extend(all.map(|profile| folder.join(profile)));
            }
        }
        runs.retain(|profiles| !profiles.is_empty());
        let Saved { folder, manifest } = &saved[0];
        let (executable, debug_file) =
            (folder.join(&manifest.executable), manifest.debug_file.as_ref().map(|it| folder.join(it)));
        Self { executable, debug_file, runs, saved, ..Self::default() }
    }

    fn of_one_job(folders: &[PathBuf]) -> Result<Self> {
        let saved = folders.iter().map(|folder| Saved::open(folder)).collect::<Result<Vec<_>>>()?;
        let program = saved[0].program_checksum()?;
        for other in &saved[1..] {
            if other.program_checksum()? != program {
                let cause = format!("it is a run of another program or build than {}", folders[0].display());
                let hint = "sum runs of one build, or compare two with `gmonr diff`";
                return Err(Error::in_file(&other.folder, cause, hint));
            }
        }
        Ok(Self::of_saved(saved))
    }

    fn of(executable: &Path, profiles: &[PathBuf]) -> Self {
        Self { executable: executable.into(), runs: vec![profiles.into()], ..Self::default() }
    }

    fn of_imports(executable: Option<&PathBuf>, paths: &[PathBuf]) -> Self {
        let imports: Vec<_> = paths.iter().flat_map(|path| files_at(path)).collect();
        Self { executable: executable.unwrap_or(&imports[0]).clone(), imports, ..Self::default() }
    }

    /// A debug file that the user names takes the place of a saved run's own.
    pub fn with_debug_file(self, named: Option<&PathBuf>) -> Self {
        Self { debug_file: named.cloned().or(self.debug_file), ..self }
    }

    pub fn open<'a>(self, arena: &'a Arena, progress: Progress) -> Result<ProfiledProgram<'a>> {
        if let Some(import) = self.imports.first() {
            let hint = format!("read it with `gmonr top {}`", quoted(import));
            let cause = "gprof's report needs a gmon.out, and this is a perf.data or folded stacks";
            return Err(Error::in_file(import, cause, hint));
        }
        let binary = self.open_program(arena)?;
        let (gmon, contents) = self.sum(&binary, &self.runs.concat(), progress)?;
        Ok(ProfiledProgram { debug: DebugInfo::new(&binary), input: self, binary, gmon, contents })
    }

    pub fn open_program<'a>(&self, arena: &'a Arena) -> Result<Binary<'a>> {
        if !self.executable.exists() {
            let hint =
                "name the program that wrote the profile: gmonr EXE gmon.out. `gmonr top` reads the last recorded run";
            return Err(Error::in_file(&self.executable, "no such file", hint).of_kind(ErrorKind::NotFound));
        }
        let mut binary = Binary::open(arena, &self.executable, self.debug_file.as_deref())?;
        if let Some(table) = &self.symbol_table {
            binary.use_symbol_table(table)?;
        }
        if !binary.has_symbols() {
            let hint = "pass the unstripped file, or its debug file with --debug-file";
            let cause = "the executable is stripped, so its functions have no names";
            return Err(Error::in_file(&self.executable, cause, hint));
        }
        Ok(binary)
    }

    pub fn sum(&self, binary: &Binary, paths: &[PathBuf], progress: Progress) -> Result<(Gmon, Vec<Contents>)> {
        let mut files = Vec::new();
        for path in paths {
            if path.as_os_str() != "-" && path.try_exists().is_ok_and(|exists| !exists) {
                return Err(missing_profile(binary, path).of_kind(ErrorKind::NotFound));
            }
            files.extend(gmon::profiles_in(path)?);
        }
        gmon::load(&files, binary.layout, self.format, &|| progress(files.len()))
    }
}

fn missing_profile(binary: &Binary, path: &Path) -> Error {
    let program = binary.path.display();
    if binary.writes_a_profile() {
        let hint = format!(
            "run {program} first: it writes gmon.out into its working folder, on normal exit only. If it did exit, \
             glibc's table of calls may have overflowed: use `gmonr run`, or from glibc 2.38 on set \
             GLIBC_TUNABLES=glibc.gmon.minarcs=1000000"
        );
        return Error::in_file(path, "no such file", hint);
    }
    let (reason, hint) = if binary.counts_calls() {
        ("was compiled with -pg but not linked with it", "add -pg to the command that links, then run it".into())
    } else if binary.microcontroller.is_some() {
        let hint = "sample it through a probe's or an emulator's GDB server: gmonr run --remote HOST:PORT";
        ("is firmware, which writes no profile", format!("{hint} -- {program}"))
    } else {
        ("was not built with -pg", "compile and link it with -pg, then run it".into())
    };
    Error::in_file(path, format!("no such file, and {program} {reason}"), hint)
}
