//! Whose code a module is.

use super::placement::Placement;
use crate::model::capture::{Capture, Module};
use crate::model::profile::Role;

/// MPI's and OpenMP's libraries, and the transports beneath MPI.
const PARALLEL: &str = "libfabric libgomp libiomp libmca libmpi libmpich libmpichfort libmpicxx libmpifort libomp libopen-pal \
    libopen-rte libpmi libpmix libpsm libtbb libucp libucs libuct mca";
/// A toolchain outside the system's folders brings its own copies of these, often with debug information.
const TOOLCHAIN: [&str; 6] = ["libc.", "libpthread", "libstdc++", "libc++", "libgfortran", "libgcc_s"];
const SYSTEM_FOLDERS: [&str; 8] =
    ["/bin", "/sbin", "/lib", "/lib64", "/usr/bin", "/usr/sbin", "/usr/lib", "/usr/lib64"];

pub(super) fn role_of(capture: &Capture, placement: &Placement) -> Role {
    let Module { origin, .. } = &capture.modules[placement.module];
    let name = origin.file_name().unwrap_or_default().to_string_lossy();
    let is_one_of = |prefixes: &[&str]| prefixes.iter().any(|prefix| name.starts_with(prefix));
    let mut programs = capture.threads.iter().map(|thread| thread.identity.as_ref().map_or(0.into(), |it| it.program));
    let is_program = programs.any(|program| program == placement.module);
    if placement.binary.counts_calls() {
        return Role::Users;
    }
    if !is_program && is_parallel_library(&name) {
        return Role::Parallel;
    }
    let is_installed = SYSTEM_FOLDERS.iter().any(|folder| origin.starts_with(folder));
    let can_be_read = is_program || (placement.debug.is_present() && !is_one_of(&TOOLCHAIN));
    if can_be_read && !is_installed { Role::Users } else { Role::Library }
}

/// The name may go on with a version or a part, as `libiomp5.so` and `libmpi_mpifh.so` do, but not with more letters.
fn is_parallel_library(name: &str) -> bool {
    let mut endings = PARALLEL.split_whitespace().filter_map(|known| name.strip_prefix(known));
    endings.any(|ending| !ending.starts_with(char::is_alphabetic))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_longer_name_is_another_library() {
        for name in ["libomp.so.5", "libiomp5.so", "libgomp-a34b3233.so.1", "libmpi_mpifh.so.40", "mca_btl_vader.so"] {
            assert!(is_parallel_library(name), "{name}");
        }
        for name in ["libompl.so.17", "libmpir.so.23", "libtbbmalloc.so.2", "libucsdk.so"] {
            assert!(!is_parallel_library(name), "{name}");
        }
    }
}
