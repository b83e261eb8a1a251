//! Finds debug information that was moved out of the executable, in the places where GDB looks.

use std::path::{Path, PathBuf};

use super::{Binary, Name};
use crate::support::error::{Error, Result};
use crate::support::files::{folder_of, folders_around};
use crate::support::text::as_path;

/// Replaces `/usr/lib/debug`, as for a sysroot.
const DEBUG_ROOT_VARIABLE: &str = "GMONR_DEBUG_DIR";

pub(super) fn debug_file_for<'a>(binary: &Binary<'a>, named: Option<&Path>) -> Result<Option<Binary<'a>>> {
    if let Some(path) = named {
        let debug = Binary::open_part(binary.arena, path)?;
        let ids_differ = build_id(binary).zip(build_id(&debug)).is_some_and(|(ours, theirs)| ours != theirs);
        if ids_differ || debug.machine != binary.machine {
            let cause = format!("this debug file is from another build than {}", binary.path.display());
            return Err(Error::in_file(path, cause, "pass the one that was split from that executable"));
        }
        return Ok(Some(debug));
    }
    if binary.has_dwarf() {
        return Ok(None);
    }
    let root = std::env::var_os(DEBUG_ROOT_VARIABLE).map_or("/usr/lib/debug".into(), PathBuf::from);
    Ok(by_build_id(binary, &root).or_else(|| by_debuglink(binary, &root)))
}

fn build_id<'a>(binary: &Binary<'a>) -> Option<&'a [u8]> {
    const NOTE_HEADER_BYTES: usize = 16;
    binary.section(".note.gnu.build-id")?.data.get(NOTE_HEADER_BYTES..)
}

fn by_build_id<'a>(binary: &Binary<'a>, root: &Path) -> Option<Binary<'a>> {
    let id = build_id(binary)?;
    let hex: String = id.iter().take(64).map(|byte| format!("{byte:02x}")).collect();
    let (folder, file) = hex.split_at_checked(2)?;
    let debug = Binary::open_part(binary.arena, &root.join(format!(".build-id/{folder}/{file}.debug"))).ok()?;
    (build_id(&debug) == Some(id)).then_some(debug)
}

fn by_debuglink<'a>(binary: &Binary<'a>, root: &Path) -> Option<Binary<'a>> {
    let link = binary.section(".gnu_debuglink")?.data;
    let name = Name::new(link).bytes();
    let checksum = *link.get((name.len() + 1).next_multiple_of(4)..)?.first_chunk()?;
    let checksum = if binary.layout.big_endian { u32::from_be_bytes(checksum) } else { u32::from_le_bytes(checksum) };
    let real_home = folder_of(&binary.path.canonicalize().ok()?).to_owned();
    let homes = folders_around(&binary.path).into_iter().flat_map(|home| [home.clone(), home.join(".debug")]);
    homes
        .chain([root.join(real_home.strip_prefix("/").ok()?)])
        .map(|folder| folder.join(as_path(name)))
        .find(|path| binary.arena.map(path).is_ok_and(|bytes| crc32fast::hash(bytes) == checksum))
        .and_then(|path| Binary::open_part(binary.arena, &path).ok())
}
