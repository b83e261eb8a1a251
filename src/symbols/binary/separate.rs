//! Finds debug information that was moved out of the executable, in the places where GDB looks.

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use super::file::Binary;
use super::name::Name;
use crate::support::error::{Error, Result};
use crate::support::files::{folder_of, folders_around};
use crate::support::text::as_path;

/// Replaces `/usr/lib/debug`, as for a sysroot.
const DEBUG_ROOT_VARIABLE: &str = "GMONR_DEBUG_DIR";
const DEBUG_ROOT: &str = "/usr/lib/debug";

fn debug_root() -> PathBuf {
    std::env::var_os(DEBUG_ROOT_VARIABLE).map_or(DEBUG_ROOT.into(), PathBuf::from)
}

pub(super) fn debug_file_for<'a>(binary: &Binary<'a>, named: Option<&Path>) -> Result<Option<Binary<'a>>> {
    if let Some(path) = named {
        let debug = Binary::open_part(binary.arena, path)?;
        let ids_differ = binary.build_id().zip(debug.build_id()).is_some_and(|(ours, theirs)| ours != theirs);
        if ids_differ || debug.machine != binary.machine {
            let cause = format!("this debug file is from another build than {}", binary.path.display());
            return Err(Error::in_file(path, cause, "pass the one that was split from that executable"));
        }
        return Ok(Some(debug));
    }
    if binary.has_dwarf() {
        return Ok(None);
    }
    Ok(by_build_id(binary).or_else(|| by_debuglink(binary)))
}

fn path_for_build_id(id: &[u8]) -> Option<PathBuf> {
    let hex: String = id.iter().take(64).map(|byte| format!("{byte:02x}")).collect();
    let (folder, file) = hex.split_at_checked(2)?;
    Some(debug_root().join(format!(".build-id/{folder}/{file}.debug")))
}

fn by_build_id<'a>(binary: &Binary<'a>) -> Option<Binary<'a>> {
    let id = binary.build_id()?;
    let debug = Binary::open_part(binary.arena, &path_for_build_id(id)?).ok()?;
    (debug.build_id() == Some(id)).then_some(debug)
}

fn by_debuglink<'a>(binary: &Binary<'a>) -> Option<Binary<'a>> {
    let link = binary.section(".gnu_debuglink")?.data;
    let name = Name::new(link).bytes();
    let checksum = *link.get((name.len() + 1).next_multiple_of(4)..)?.first_chunk()?;
    let checksum = if binary.layout.big_endian { u32::from_be_bytes(checksum) } else { u32::from_le_bytes(checksum) };
    let real_home = folder_of(&binary.path.canonicalize().ok()?).to_owned();
    let homes = folders_around(&binary.path).into_iter().flat_map(|home| [home.clone(), home.join(".debug")]);
    homes
        .chain(real_home.strip_prefix("/").map(|from_root| debug_root().join(from_root)))
        .map(|folder| folder.join(as_path(name)))
        .find(|path| binary.arena.map(path).is_ok_and(|bytes| crc32fast::hash(bytes) == checksum))
        .and_then(|path| Binary::open_part(binary.arena, &path).ok())
}

/// Names the supplementary file into which `dwz` moved what several programs' DWARF had in common.
pub struct SupplementLink<'a> {
    pub path: Cow<'a, Path>,
    id: &'a [u8],
}

impl<'a> SupplementLink<'a> {
    /// From GNU's section, or from DWARF 5's, which has a version and a flag first and the length of the id before it.
    fn of(file: &Binary<'a>) -> Option<Self> {
        let (text, length_bytes) = match file.section(".gnu_debugaltlink") {
            Some(section) => (section.data, 0),
            None => (file.debug_section(".debug_sup").ok()?.get(3..)?, 1),
        };
        let name = Name::new(text).bytes();
        Some(Self { path: as_path(name), id: text.get(name.len() + 1 + length_bytes..)? })
    }

    /// `holder` is the file with this link, and `program` the executable that it describes.
    pub fn open(&self, holder: &Path, program: &Binary<'a>) -> Option<Binary<'a>> {
        let mut paths: Vec<_> = folders_around(holder).iter().map(|home| home.join(&self.path)).collect();
        paths.extend(self.path.strip_prefix(DEBUG_ROOT).map(|rest| debug_root().join(rest)));
        paths.extend(path_for_build_id(self.id));
        for home in [folders_around(holder), folders_around(&program.path)].concat() {
            paths.push(home.join(self.path.file_name()?));
        }
        let is_meant = |file: &Binary| file.build_id().or_else(|| Some(SupplementLink::of(file)?.id)) == Some(self.id);
        paths.iter().filter_map(|path| Binary::open_part(program.arena, path).ok()).find(is_meant)
    }
}

impl<'a> Binary<'a> {
    /// The debug file that is found without being named.
    pub fn own_debug_file(&self) -> Option<Self> {
        debug_file_for(self, None).ok()?
    }

    pub fn build_id(&self) -> Option<&'a [u8]> {
        const NOTE_HEADER_BYTES: usize = 16;
        self.section(".note.gnu.build-id")?.data.get(NOTE_HEADER_BYTES..)
    }

    pub fn supplement_link(&self) -> Option<SupplementLink<'a>> {
        SupplementLink::of(self).filter(|link| !link.path.as_os_str().is_empty())
    }
}
