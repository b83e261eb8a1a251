//! From files to a profile: open, capture, symbolize, estimate. Every command but gprof's report starts here.

mod disassembly;
pub mod estimate;
pub mod fold;
mod imports;
mod input;
mod modules;
pub mod notes;
mod processes;
mod recordings;
mod selection;
mod sources;

use std::path::{Path, PathBuf};

use itertools::Itertools;
use regex_lite::Regex;

pub use disassembly::{Disassembler, Disassembly, InlinedCall, NamedInstruction};
use imports::{Imported, ImportedCapture};
pub use imports::{is_import, is_stream};
pub use input::{DEFAULT_EXECUTABLE, Input, ProfiledProgram, Progress};
pub use modules::LiveModules;
pub use processes::SummedProcesses;
pub use selection::{Selection, needs_a_recording};
pub use sources::{CompiledFile, Source, SourceFinder, unchanged_sources};

use crate::formats::saved::Saved;
use crate::load::estimate::estimate;
use crate::model::capture::Capture;
use crate::model::metric::Metric;
use crate::model::profile::{Profile, Role};
use crate::model::view::{Focus, View};
use crate::support::arena::Arena;
use crate::support::error::Result;
use crate::symbols::binary::Binary;
use crate::symbols::debuginfo::DebugInfo;
use crate::symbols::fit::Fit;
use crate::symbols::symbolize::{Detail, Locations, Placement, place_with_tail_calls, symbolize};
use notes::Note;

/// What a command wants of the profile.
#[derive(Clone, Copy)]
pub struct Request<'r> {
    pub detail: Detail,
    pub fold_system: bool,
    /// The functions that the user asks about by name, which folding leaves.
    pub asked_about: Option<&'r Regex>,
    /// Whether samples that have no stacks are given their likely callers.
    pub estimates: bool,
    pub selection: Selection<'r>,
    /// Whether the view shows the other metrics too, beside the one that is selected.
    pub offers_all_metrics: bool,
}

pub struct Analysis {
    pub profile: Profile,
    /// What it was before system code was folded, if it was. The functions and bodies keep their numbers.
    unfolded: Option<Profile>,
    /// The part of it that was selected.
    pub focus: Focus,
    /// On the input, whatever the view.
    pub notes: Vec<Note>,
    /// The profiles, the executable and its debug file.
    pub files: Vec<PathBuf>,
    /// The folders that `gmonr run` saved, if that is what was read.
    pub saved: Vec<Saved>,
    /// If the profile is a sum of `gmon.out` files, which does not tell their processes apart.
    pub summed: Option<SummedProcesses>,
}

impl Request<'_> {
    pub fn new(detail: Detail) -> Self {
        let selection = Selection::default();
        Self { detail, fold_system: false, asked_about: None, estimates: true, selection, offers_all_metrics: false }
    }

    /// For a view that shows nothing above a sample's own body.
    pub fn without_callers(self) -> Self {
        Self { estimates: false, ..self }
    }

    /// For a view that offers the choices itself, and so shapes one profile in several ways.
    pub fn unshaped(self) -> Self {
        Self { offers_all_metrics: true, ..Self::new(self.detail).without_callers() }
    }

    pub fn shape(self, mut profile: Profile) -> Profile {
        if self.fold_system {
            profile = fold::fold_system(profile, self.asked_about);
        }
        if self.estimates { estimate(profile) } else { profile }
    }
}

/// A capture with names, and what was learned on the way.
struct Symbolized<'s, 'a> {
    profile: Profile,
    placements: Vec<Placement<'s, 'a>>,
    locations: Locations,
    notes: Vec<Note>,
    files: Vec<PathBuf>,
}

/// `modules` has an entry for each of the capture's.
fn symbolize_modules<'s, 'a>(
    capture: &mut Capture,
    modules: &[(&'s Binary<'a>, &'s DebugInfo<'a>)],
    detail: Detail,
) -> Symbolized<'s, 'a> {
    let placements = place_with_tail_calls(capture, modules);
    let (profile, locations) = symbolize(capture, &placements, detail);
    let (mut notes, mut files) = (Vec::<Note>::new(), Vec::new());
    for (id, (binary, debug)) in modules.iter().enumerate() {
        files.extend([Some(binary.path.as_path()), binary.debug_file_path()].into_iter().flatten().map(Path::to_owned));
        // The user can do nothing about the debug files of the system's libraries and launchers.
        if profile.modules[id].role == Role::Users || modules.len() == 1 {
            notes.extend(notes::on_reading(binary, debug));
        }
    }
    let notes = notes.into_iter().unique_by(|note| note.code).collect();
    Symbolized { profile, placements, locations, notes, files }
}

impl Analysis {
    pub fn open(input: Input, request: Request, progress: Progress) -> Result<Self> {
        let arena = Arena::default();
        if !input.imports.is_empty() {
            return Self::of_imports(&input, &arena, request);
        }
        if input.has_recordings() {
            return Self::of_recordings(&input, &arena, request);
        }
        let program = request.selection.narrow_files(input)?.open(&arena, progress)?;
        Self::of(&program, Request { selection: Selection { processes: &[], ..request.selection }, ..request })
    }

    /// Of `gmon.out` files.
    pub fn of(program: &ProfiledProgram, request: Request) -> Result<Self> {
        let ProfiledProgram { input, binary, debug, gmon, contents } = program;
        let fit = Fit::of(binary, gmon);
        let mut capture = if input.runs.len() == 1 { capture_of_sum(program, fit) } else { capture_by_run(program)? };
        let Symbolized { profile, placements, locations, notes, files } =
            symbolize_modules(&mut capture, &[(binary, debug)], request.detail);
        let subject = notes::Subject::new(program, fit, &capture, &placements[0], &profile);
        let notes = [subject.in_order([]), notes].concat();
        let files = contents.iter().map(|contents| contents.path.clone()).chain(files).collect();
        let summed = Some(SummedProcesses::new(program, fit, &capture, &locations));
        Ok(Self { summed, ..Self::new(profile, notes, files, input, request)? })
    }

    fn of_recordings(input: &Input, arena: &Arena, request: Request) -> Result<Self> {
        let mut recordings = input.open_recordings(arena)?;
        let debugs: Vec<_> = recordings.binaries.iter().map(DebugInfo::new).collect();
        let modules: Vec<_> = recordings.binaries.iter().zip(&debugs).collect();
        let Symbolized { profile, notes, files, .. } =
            symbolize_modules(&mut recordings.capture, &modules, request.detail);
        let files = input.saved.iter().flat_map(Saved::files).chain(files).collect();
        let mut analysis = Self::new(profile, notes::on_runs(input), files, input, request)?;
        if request.offers_all_metrics || analysis.profile.metrics[analysis.focus.metric].covers(&Metric::waiting()) {
            analysis.notes.extend(notes::on_waiting(input));
        }
        analysis.notes.extend(notes);
        Ok(analysis)
    }

    fn of_imports(input: &Input, arena: &Arena, request: Request) -> Result<Self> {
        let program = Some(input.executable.as_path()).filter(|&path| path != input.imports[0]);
        let ImportedCapture { mut capture, binaries, notes: on_import } =
            match imports::read(arena, &input.imports, program, input.debug_file.as_deref())? {
                Imported::Folded(profile) => {
                    return Self::new(profile, Vec::new(), input.imports.clone(), input, request);
                }
                Imported::Perf(imported) => imported,
            };
        let debugs: Vec<_> = binaries.iter().map(DebugInfo::new).collect();
        let modules: Vec<_> = binaries.iter().zip(&debugs).collect();
        let Symbolized { profile, notes, files, .. } = symbolize_modules(&mut capture, &modules, request.detail);
        Self::new(profile, [on_import, notes].concat(), [input.imports.clone(), files].concat(), input, request)
    }

    /// Of a program that still runs.
    pub fn so_far(capture: &Capture, modules: &mut LiveModules, request: Request) -> Self {
        let (mut capture, modules) = modules.open_for(capture);
        let modules: Vec<_> = modules.iter().map(|module| (&module.0, &module.1)).collect();
        let Symbolized { profile, notes, files, .. } = symbolize_modules(&mut capture, &modules, request.detail);
        let (profile, focus) = (request.shape(profile), Focus::default());
        Self { profile, unfolded: None, focus, notes, files, saved: Vec::new(), summed: None }
    }

    /// Every source ends here. The first of `files` is named in an error.
    fn new(profile: Profile, notes: Vec<Note>, files: Vec<PathBuf>, input: &Input, request: Request) -> Result<Self> {
        let focus = request.selection.focus_on(&profile, input.saved.first().map_or(&files[0], |it| &it.folder))?;
        let unfolded = request.fold_system.then(|| Request { fold_system: false, ..request }.shape(profile.clone()));
        let (profile, saved) = (request.shape(profile), input.saved.clone());
        Ok(Self { profile, unfolded, focus, notes, files, saved, summed: None })
    }

    /// For when the saved run has moved since it was read. Machine code is read later, from the modules' files.
    pub fn follow_move_to(&mut self, folder: &Path) {
        let Some(saved) = self.saved.first_mut() else { return };
        let modules = self.profile.modules.iter_mut().chain(self.unfolded.iter_mut().flat_map(|it| &mut it.modules));
        for path in modules.flat_map(|module| std::iter::once(&mut module.path).chain(&mut module.debug_file)) {
            if let Ok(within) = path.strip_prefix(&saved.folder) {
                *path = folder.join(within);
            }
        }
        saved.folder = folder.into();
    }

    /// For a view of the run in the order of time.
    pub fn require_a_clock(&self) -> Result<()> {
        selection::require_a_clock(&self.profile, self.saved.first().map_or(&self.files[0], |saved| &saved.folder))
    }

    /// What the user selected.
    pub fn view(&self) -> View<'_> {
        View::new(&self.profile, &self.focus)
    }

    /// The same without `--fold-system`, which must not change what a note says.
    pub fn unfolded_view(&self) -> View<'_> {
        View::new(self.unfolded.as_ref().unwrap_or(&self.profile), &self.focus)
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
    capture.add_gmon(0, &program.binary, &program.gmon, fit);
    capture
}

fn capture_by_run(program: &ProfiledProgram) -> Result<Capture> {
    let ProfiledProgram { input, binary, .. } = program;
    let mut capture = empty_capture(program);
    for (run, paths) in input.runs.iter().enumerate() {
        let (gmon, _) = input.sum(binary, paths, &|_| ())?;
        capture.add_gmon(run, binary, &gmon, Fit::of(binary, &gmon));
    }
    Ok(capture)
}

fn empty_capture(program: &ProfiledProgram) -> Capture {
    Capture { profiles: program.contents.len(), ..Capture::of_program(&program.binary, program.gmon.unit().rate) }
}
