//! Notices a program that is rebuilt between two runs.

use std::fs;
use std::path::{Path, PathBuf};

use rustc_hash::FxHashMap;

use crate::replay::ModuleFile;

#[derive(Clone, Copy)]
struct Build {
    fingerprint: u64,
    /// These two are unknown for a file that was overwritten before the run ended.
    bytes: Option<u64>,
    checksum: Option<u32>,
}

/// The builds that each path had in the first run that used it. A file that is only touched or copied is no new build.
#[derive(Default)]
pub(super) struct Builds {
    by_name: FxHashMap<PathBuf, Vec<Build>>,
    checksums_by_path_and_stamp: FxHashMap<(PathBuf, Option<u64>), Option<u32>>,
}

impl Build {
    fn may_be(self, other: Self) -> bool {
        self.fingerprint == other.fingerprint
            && self.bytes.zip(other.bytes).is_none_or(|(one, other)| one == other)
            && self.checksum.zip(other.checksum).is_none_or(|(one, other)| one == other)
    }
}

impl Builds {
    /// Takes in the files of one run, each with its name, and gives a name that stood for another build before.
    pub fn find_rebuilt<'f>(
        &mut self,
        files: impl IntoIterator<Item = (&'f Path, &'f ModuleFile)>,
    ) -> Option<&'f Path> {
        let mut first_seen: FxHashMap<PathBuf, Vec<Build>> = FxHashMap::default();
        // Code that a run generates and removes again may differ each time.
        for (name, file) in files.into_iter().filter(|(name, _)| name.exists()) {
            let Some(fingerprint) = file.fingerprint() else { continue };
            let known = self.checksums_by_path_and_stamp.entry((file.path.clone(), file.stamp()));
            let checksum = *known.or_insert_with(|| file.bytes().map(crc32fast::hash));
            let build = Build { bytes: file.metadata().map(fs::Metadata::len), fingerprint, checksum };
            match self.by_name.get(name) {
                Some(earlier) if !earlier.iter().any(|earlier| earlier.may_be(build)) => return Some(name),
                Some(_) => {}
                None => first_seen.entry(name.into()).or_default().push(build),
            }
        }
        self.by_name.extend(first_seen);
        None
    }
}
