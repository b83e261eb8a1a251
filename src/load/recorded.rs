//! The analysis of runs that gmonr's runtime recorded, which have several modules and measured stacks.

use std::path::Path;

use super::{Analysis, Request};
use crate::load::Input;
use crate::load::notes;
use crate::model::profile::Role;
use crate::query::Spread;
use crate::support::arena::Arena;
use crate::support::error::Result;
use crate::symbols::debuginfo::DebugInfo;
use crate::symbols::symbolize::{Placement, symbolize};

pub(super) fn open(input: &Input, request: Request) -> Result<Analysis> {
    let arena = Arena::default();
    let recordings = input.open_recordings(&arena)?;
    let (capture, binaries) = (&recordings.capture, &recordings.binaries);
    let debugs: Vec<_> = binaries.iter().map(DebugInfo::new).collect();
    let modules = || binaries.iter_enumerated().zip(&debugs);
    let placements: Vec<_> =
        modules().map(|((id, binary), debug)| Placement::new(capture, id, binary, debug)).collect();
    let profile = request.selection.narrow_recording(symbolize(capture, &placements, request.detail))?;

    let mut notes = [notes::on_runs(input), crate::query::notes::on_recording(&profile)].concat();
    if request.selection.waiting || request.offers_waiting {
        notes.extend(notes::on_waiting(input));
    }
    if request.spread.is_none() {
        notes.extend(crate::query::notes::uneven_ranks(&profile));
    }
    // The user can do nothing about the debug files of the system's libraries and launchers.
    let of_user = modules().filter(|&((id, _), _)| profile.modules[id].role == Role::Users);
    for note in of_user.flat_map(|((_, binary), debug)| notes::on_reading(binary, debug)) {
        if notes.iter().all(|earlier| earlier.code != note.code) {
            notes.push(note);
        }
    }
    let of_modules = binaries.iter().flat_map(|binary| [Some(binary.path.as_path()), binary.debug_file_path()]);
    let of_folders = input.saved.iter().flat_map(|saved| saved.files());
    let files = of_modules.flatten().map(Path::to_owned).chain(of_folders).collect();
    let analysis = Analysis::new(profile, notes, files, input, request);
    let spread = request.spread.map(|unit| Spread::within(&analysis.profile, unit)).transpose()?;
    Ok(Analysis { spread, ..analysis })
}
