//! Compares the processes behind a sum of `gmon.out` files. They are read again one at a time, since thousands of them
//! would not fit in one profile.

use rustc_hash::FxHashMap;

use crate::load::ProfiledProgram;
use crate::model::capture::Capture;
use crate::model::profile::{LocationId, Profile};
use crate::query::{Part, Participant, Spread, Unit};
use crate::support::Address;
use crate::support::error::{Error, Result};
use crate::symbols::fit::Fit;
use crate::symbols::symbolize::Locations;

/// The locations that share each sampled bin of the sum, by the start of the bin.
pub(super) struct Bins<'l>(FxHashMap<Address, &'l [(LocationId, f64)]>);

impl<'l> Bins<'l> {
    pub fn new(sum: &Capture, locations: &'l Locations) -> Self {
        Self(sum.stacks.iter().map(|(id, stack)| (stack.top.start, locations.of_stack(id))).collect())
    }

    pub fn spread(&self, program: &ProfiledProgram, fit: Fit, profile: &Profile) -> Result<Spread> {
        let ProfiledProgram { input, binary, contents, .. } = program;
        if contents.len() == 1 {
            let whole =
                Participant { threads: profile.threads.indices().collect(), ..Participant::of_file(&contents[0].path) };
            return Spread::among(profile, Unit::Process, vec![whole]);
        }
        if let Some(pipe) = contents.iter().find(|contents| !contents.path.is_file()) {
            let cause = "processes can be compared only if each profile can be read twice";
            return Err(Error::in_file(&pipe.path, cause, "save it as a file first"));
        }
        let participants = contents.iter().map(|contents| Participant::of_file(&contents.path)).collect();
        Spread::new(profile, Unit::Process, participants, |index, _| {
            let (gmon, _) = input.sum(binary, std::slice::from_ref(&contents[index].path), &|_| ())?;
            let mut parts = Vec::new();
            for (bin, count) in gmon.histograms.iter().flat_map(|histogram| fit.hits(binary, histogram)) {
                let Some(locations) = self.0.get(&bin.start) else {
                    let cause = "its bins differ from the other profiles', so the processes cannot be compared";
                    return Err(Error::in_file(&contents[index].path, cause, "look at it by itself"));
                };
                parts.extend(locations.iter().map(|&(at, share)| Part::new(profile, [at], count as f64 * share)));
            }
            Ok(parts)
        })
    }
}
