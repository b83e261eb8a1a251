//! Lists the modules that a session's runs used, and copies them with their debug files, so that a rebuild cannot spoil
//! a saved run and another machine can read it.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use rustc_hash::{FxHashMap, FxHashSet};

use crate::formats::saved::SavedModule;
use crate::load::SourceFinder;
use crate::model::capture::ModuleId;
use crate::model::profile::Profile;
use crate::record::ModuleFile;
use crate::support::arena::Arena;
use crate::support::error::{Error, Result};
use crate::support::files::folder_of;
use crate::support::text::lossy;
use crate::symbols::binary::Binary;
use crate::symbols::debuginfo::DebugInfo;

pub(super) struct KeptModules {
    folder: PathBuf,
    /// Otherwise only files that are no longer in their place are copied.
    copies_all: bool,
    pub list: Vec<SavedModule>,
    by_path_and_stamp: FxHashMap<(PathBuf, Option<u64>), ModuleId>,
    /// The first copy that failed. The report can do without it, and a saved run cannot.
    pub failure: Option<Error>,
}

impl KeptModules {
    pub fn new(folder: &Path, copies_all: bool) -> Self {
        let (list, by_path_and_stamp) = Default::default();
        Self { folder: folder.into(), copies_all, list, by_path_and_stamp, failure: None }
    }

    /// The first module to be kept is the program.
    pub fn keep(&mut self, file: &ModuleFile, debug_file: Option<&Path>) -> ModuleId {
        let name = file.path.file_name().unwrap_or_default();
        let next = ModuleId::new(self.list.len());
        let id = *self.by_path_and_stamp.entry((file.path.clone(), file.stamp())).or_insert(next);
        if id != next {
            return id;
        }
        let is_in_place = file.is_in_place();
        let mut module = SavedModule {
            origin: file.path.to_string_lossy().into(),
            file: is_in_place.then(|| file.path.clone()),
            debug_file: debug_file.and_then(|path| std::path::absolute(path).ok()),
            checksum: None,
            modified: file.modified_seconds(),
        };
        if let Some(bytes) = file.bytes()
            && (self.copies_all || !is_in_place)
        {
            module.checksum = Some(crc32fast::hash(bytes));
            let home = if id == 0 { "program".into() } else { format!("modules/{}", id.index()) };
            if let Err(error) = self.copy(file, &Path::new(&home).join(&*name.to_string_lossy()), &mut module) {
                self.failure.get_or_insert(error);
            }
        }
        self.list.push(module);
        id
    }

    fn copy(&self, file: &ModuleFile, kept: &Path, module: &mut SavedModule) -> Result<()> {
        let write = |kept: &Path, fill: &dyn Fn(&Path) -> std::io::Result<()>| {
            let target = self.folder.join(kept);
            let written = fs::create_dir_all(folder_of(&target)).and_then(|()| fill(&target));
            written.map_err(|error| Error::writing(&target, error))
        };
        let copy = |from: &Path, kept: &Path| write(kept, &|target| fs::copy(from, target).map(drop));
        write(kept, &|target| file.copy_to(target))?;
        module.file = Some(kept.into());

        // Debug files are found from the place of the original.
        let original = if file.is_in_place() { file.path.clone() } else { self.folder.join(kept) };
        let arena = Arena::default();
        let Ok(binary) = Binary::open(&arena, &original, module.debug_file.as_deref()) else { return Ok(()) };
        if let Some(debug_file) = binary.debug_file_path() {
            copy(debug_file, &kept.with_added_extension("debug"))?;
            module.debug_file = Some(kept.with_added_extension("debug"));
        }
        DebugInfo::new(&binary).split_files(kept).iter().try_for_each(|(from, to)| copy(from, to))
    }
}

/// The checksum of each source file of the code that ran, unless it is newer than the module that it was compiled into.
pub(super) fn unchanged_sources(profile: &Profile) -> BTreeMap<String, u32> {
    let functions = profile.locations.iter().flat_map(|location| profile.inline_chain(location.frame));
    let functions = functions.map(|frame| profile.function_of(frame));
    let files: FxHashSet<_> = functions.filter_map(|it| Some((it.module, &it.line.as_ref()?.file))).collect();
    let unchanged = files.into_iter().filter_map(|(module, file)| {
        let finder = SourceFinder::new(&[], &profile.modules[module].path);
        Some((lossy(file), finder.checksum_if_unchanged(file)?))
    });
    unchanged.collect()
}
