//! The processes behind a sum of `gmon.out` files. To compare them, they are read again one at a time, since thousands
//! of them would not fit in one profile.

use std::path::PathBuf;

use rustc_hash::FxHashMap;

use super::input::{Input, ProfiledProgram};
use crate::model::capture::Capture;
use crate::model::profile::LocationId;
use crate::support::arena::Arena;
use crate::support::error::{Error, Result};
use crate::support::{Address, Samples};
use crate::symbols::fit::Fit;
use crate::symbols::symbolize::Locations;

/// Gives the samples of the file with that number.
pub type ReadProcess<'r> = &'r dyn Fn(usize) -> Result<Vec<(LocationId, Samples)>>;

pub struct SummedProcesses {
    pub files: Vec<PathBuf>,
    input: Input,
    fit: Fit,
    /// The locations that share each sampled bin of the sum, by the start of the bin.
    bins: FxHashMap<Address, Vec<(LocationId, f64)>>,
}

impl SummedProcesses {
    pub(super) fn new(program: &ProfiledProgram, fit: Fit, sum: &Capture, locations: &Locations) -> Self {
        let files: Vec<_> = program.contents.iter().map(|contents| contents.path.clone()).collect();
        let stacks = sum.stacks.iter().take_while(|_| files.len() > 1);
        let bins = stacks.map(|(id, stack)| (stack.top.start, locations.of_stack(id).to_vec())).collect();
        Self { files, input: program.input.clone(), fit, bins }
    }

    /// There must be several files.
    pub fn read<T>(&self, use_them: impl FnOnce(ReadProcess) -> Result<T>) -> Result<T> {
        if let Some(pipe) = self.files.iter().find(|file| !file.is_file()) {
            let cause = "processes can be compared only if each profile can be read twice";
            return Err(Error::in_file(pipe, cause, "save it as a file first"));
        }
        let arena = Arena::default();
        let binary = self.input.open_program(&arena)?;
        use_them(&|index| {
            let (gmon, _) = self.input.sum(&binary, &self.files[index..=index], &|_| ())?;
            let mut samples = Vec::new();
            for (bin, count) in gmon.histograms.iter().flat_map(|histogram| self.fit.hits(&binary, histogram)) {
                let Some(locations) = self.bins.get(&bin.start) else {
                    let cause = "its bins differ from the other profiles', so the processes cannot be compared";
                    return Err(Error::in_file(&self.files[index], cause, "look at it by itself"));
                };
                samples.extend(locations.iter().map(|&(location, share)| (location, count as f64 * share)));
            }
            Ok(samples)
        })
    }
}
