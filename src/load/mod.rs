//! From files to a profile: open, capture, symbolize, estimate. Every command but gprof's report starts here.

pub mod estimate;
pub mod fold;
mod input;
pub mod notes;
mod processes;
mod recorded;
mod recordings;
mod selection;
mod sources;

use std::path::{Path, PathBuf};

pub use input::{DEFAULT_EXECUTABLE, DEFAULT_PROFILE, Input, ProfiledProgram, Progress};
use processes::Bins;
pub use selection::Selection;
use selection::needs_a_recording;
pub use sources::{CompiledFile, Source, SourceFinder};

use crate::formats::saved::Saved;
use crate::load::estimate::estimate;
use crate::model::capture::{Capture, ModuleId};
use crate::model::profile::Profile;
use crate::query::{Spread, Unit};
use crate::support::arena::Arena;
use crate::support::error::Result;
use crate::symbols::fit::Fit;
use crate::symbols::symbolize::{Detail, Placement, symbolize_with_locations};
use notes::Note;

/// What a command wants of the profile.
#[derive(Clone, Copy)]
pub struct Request<'r> {
    pub detail: Detail,
    pub fold_system: bool,
    /// Whether samples that have no stacks are given their likely callers.
    pub estimates: bool,
    pub selection: Selection<'r>,
    /// Whether the view shows waiting too, beside what is selected.
    pub offers_waiting: bool,
    /// What to compare with each other, if anything.
    pub spread: Option<Unit>,
}

pub struct Analysis {
    pub profile: Profile,
    /// On the input, whatever the view.
    pub notes: Vec<Note>,
    /// The profiles, the executable and its debug file.
    pub files: Vec<PathBuf>,
    /// The folders that `gmonr run` saved, if that is what was read.
    pub saved: Vec<Saved>,
    pub spread: Option<Spread>,
}

impl Request<'_> {
    pub fn new(detail: Detail) -> Self {
        Self {
            detail,
            fold_system: false,
            estimates: true,
            selection: Selection::default(),
            offers_waiting: false,
            spread: None,
        }
    }

    /// For a view that shows nothing above a sample's own body.
    pub fn without_callers(self) -> Self {
        Self { estimates: false, ..self }
    }

    /// For a view that offers the choices itself, and so shapes one profile in several ways.
    pub fn unshaped(self) -> Self {
        Self { offers_waiting: true, ..Self::new(self.detail).without_callers() }
    }

    pub fn shape(self, mut profile: Profile) -> Profile {
        if self.fold_system {
            profile = fold::fold_system(profile);
        }
        if self.estimates { estimate(profile) } else { profile }
    }
}

impl Analysis {
    pub fn open(input: Input, request: Request, progress: Progress) -> Result<Self> {
        if input.has_recordings() {
            return recorded::open(&input, request);
        }
        let arena = Arena::default();
        Self::of(&request.selection.narrow_files(input)?.open(&arena, progress)?, request)
    }

    pub fn of(program: &ProfiledProgram, request: Request) -> Result<Self> {
        let ProfiledProgram { binary, debug, gmon, .. } = program;
        let fit = Fit::of(binary, gmon);
        let capture =
            if program.input.runs.len() == 1 { capture_of_sum(program, fit) } else { capture_by_run(program)? };
        let placements = [Placement::new(&capture, ModuleId::new(0), binary, debug)];
        let (profile, locations) = symbolize_with_locations(&capture, &placements, request.detail);
        let subject = notes::Subject::new(program, fit, &capture, &placements[0], &profile);
        let notes = [subject.in_order([]), notes::on_reading(binary, debug)].concat();
        let files = program.files().map(Path::to_owned).collect();
        let analysis = Self::new(profile, notes, files, &program.input, request);
        let spread = match request.spread {
            Some(Unit::Process) => Some(Bins::new(&capture, &locations).spread(program, fit, &analysis.profile)?),
            Some(Unit::Thread) => return Err(needs_a_recording(&program.input, "threads")),
            None => None,
        };
        Ok(Self { spread, ..analysis })
    }

    fn new(profile: Profile, notes: Vec<Note>, files: Vec<PathBuf>, input: &Input, request: Request) -> Self {
        Self { profile: request.shape(profile), notes, files, saved: input.saved.clone(), spread: None }
    }

    pub fn executable(&self) -> &Path {
        &self.profile.modules[0].path
    }

    /// `lists` hold folders to look in.
    pub fn sources(&self, lists: &[PathBuf]) -> SourceFinder {
        SourceFinder::new(lists, self.executable()).trusting(&self.saved)
    }

    pub fn was_read_from(&self, path: &Path) -> bool {
        let Ok(path) = path.canonicalize() else { return false };
        self.files.iter().any(|file| file.canonicalize().is_ok_and(|file| file == path))
    }
}

/// All the profiles as one run.
pub fn capture_of_sum(program: &ProfiledProgram, fit: Fit) -> Capture {
    let mut capture = empty_capture(program);
    capture.add_gmon(0, ModuleId::new(0), &program.binary, &program.gmon, fit);
    capture
}

fn capture_by_run(program: &ProfiledProgram) -> Result<Capture> {
    let ProfiledProgram { input, binary, .. } = program;
    let mut capture = empty_capture(program);
    for (run, paths) in input.runs.iter().enumerate() {
        let (gmon, _) = input.sum(binary, paths, &|_| ())?;
        capture.add_gmon(run, ModuleId::new(0), binary, &gmon, Fit::of(binary, &gmon));
    }
    Ok(capture)
}

fn empty_capture(program: &ProfiledProgram) -> Capture {
    Capture { profiles: program.contents.len(), ..Capture::of_program(&program.binary, program.gmon.unit().rate) }
}
