//! The shared libraries that a program uses, other than the system's.

use std::path::Path;

use bstr::ByteSlice;
use goblin::elf::dynamic::DT_NEEDED;

use super::file::{Binary, Container};
use super::name::Name;
use crate::support::files::folders_around;
use crate::support::text::as_path;

/// What compilers link by themselves. A cross compiler's are in no system folder.
const RUNTIME_LIBRARIES: &str = "ld ld64 libasan libatomic libc libc++ libc++abi libdl libgcc_s libgcc_s_dw2 libgcc_s_seh \
    libgfortran libgomp libm libmvec libomp libpthread libquadmath librt libssp libstd libstdc++ libubsan libunwind \
    libwinpthread";

impl<'a> Binary<'a> {
    pub fn own_libraries(&self) -> Vec<&'a [u8]> {
        let mut names = match self.container {
            Container::Elf => self.needed_libraries(),
            Container::Pe => self.dlls_beside_it(),
        };
        names.retain(|name| !is_runtime(name) && !is_installed(&as_path(name)));
        names
    }

    fn needed_libraries(&self) -> Vec<&'a [u8]> {
        let (Some(entries), Some(names)) = (self.section(".dynamic"), self.section(".dynstr")) else {
            return Vec::new();
        };
        let number = |bytes: &[u8]| {
            let push = |number: u64, &byte: &u8| number << 8 | u64::from(byte);
            if self.layout.big_endian { bytes.iter().fold(0, push) } else { bytes.iter().rfold(0, push) }
        };
        let width = self.layout.pointer_bytes;
        let needed = entries.data.chunks_exact(2 * width).filter(|entry| number(&entry[..width]) == DT_NEEDED);
        needed.map(|entry| Name::in_table(names.data, number(&entry[width..]) as usize).bytes()).collect()
    }

    /// Windows looks for a DLL first in the program's folder.
    fn dlls_beside_it(&self) -> Vec<&'a [u8]> {
        let strings = self.section(".idata").map_or(&[][..], |imports| imports.data).split(|&byte| byte == 0);
        let homes = folders_around(&self.path);
        let dlls = strings.filter(|name| name.ends_with(b".dll"));
        dlls.filter(|name| homes.iter().any(|home| home.join(as_path(name)).is_file())).collect()
    }
}

fn is_runtime(library: &[u8]) -> bool {
    let stem = &library[..library.find_byteset(".-").unwrap_or(library.len())];
    RUNTIME_LIBRARIES.split_whitespace().any(|known| known.as_bytes() == stem)
}

fn is_installed(library: &Path) -> bool {
    let multiarch = format!("/usr/lib/{}-linux-gnu", std::env::consts::ARCH);
    let folders = ["/lib", "/lib64", "/usr/lib", "/usr/lib64", &multiarch];
    library.is_relative() && folders.iter().any(|folder| Path::new(folder).join(library).exists())
}
