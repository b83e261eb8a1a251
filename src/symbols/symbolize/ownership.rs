//! Whose code it is: the role of a module, the toolchain's source files, and the user's function behind a wait.

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::placement::Placement;
use crate::model::capture::{Capture, Module};
use crate::model::names;
use crate::model::profile::{Location, Profile, Role, SourceLine, StackId, Text, ThreadId};
use crate::support::system::portable_bytes;
use crate::support::text::{as_path, lossy};
use crate::symbols::debuginfo;

/// MPI's and OpenMP's libraries, and the transports beneath MPI.
const PARALLEL: &str = "libfabric libgomp libiomp libmca libmpi libmpich libmpichfort libmpicxx libmpifort libomp libopen-pal \
    libopen-rte libpmi libpmix libpsm libtbb libucp libucs libuct mca";
/// A toolchain outside the system's folders brings its own copies of these, often with debug information.
const TOOLCHAIN: [&str; 6] = ["libc.", "libpthread", "libstdc++", "libc++", "libgfortran", "libgcc_s"];
const SYSTEM_FOLDERS: [&str; 8] =
    ["/bin", "/sbin", "/lib", "/lib64", "/usr/bin", "/usr/sbin", "/usr/lib", "/usr/lib64"];
const TOOLCHAIN_FOLDERS: [&str; 9] = [
    "/usr/include/",
    "/usr/local/include/",
    "/include/c++/",
    "/lib/gcc/",
    "/lib/gcc-cross/",
    "/lib/clang/",
    "/lib/rustlib/",
    "/rust/deps/",
    "/rustc/",
];
/// A cross toolchain keeps its C library's headers in `TARGET/include`. Most targets end in one of these.
const TARGET_SYSTEMS: [&str; 10] =
    ["eabi", "eabihf", "elf", "gnu", "gnueabi", "gnueabihf", "mingw32", "musl", "musleabi", "musleabihf"];
const ONE_WORD_TARGETS: [&str; 6] = ["avr", "clang64", "mingw32", "mingw64", "psp", "ucrt64"];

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

#[derive(Default)]
pub(super) struct Paths {
    /// By the address of the text, which is far quicker to hash. Each unit has one copy of a path.
    known: FxHashMap<*const u8, (Text, bool)>,
}

impl Paths {
    /// Units reach one header by different routes, such as `a/../h.h` and `b/../h.h`.
    pub fn tidy(&mut self, at: debuginfo::SourceLine) -> SourceLine {
        SourceLine { file: self.look_up(at.file).0.clone(), line: at.line }
    }

    pub fn is_system(&mut self, at: debuginfo::SourceLine) -> bool {
        self.look_up(at.file).1
    }

    fn look_up(&mut self, path: &[u8]) -> &(Text, bool) {
        self.known.entry(path.as_ptr()).or_insert_with(|| {
            let tidy = portable_bytes(path_clean::clean(as_path(path)));
            let is_system = is_in_the_toolchain(&tidy);
            (tidy.into(), is_system)
        })
    }
}

fn is_in_the_toolchain(path: &[u8]) -> bool {
    // A toolchain on Windows mixes both separators.
    let path = lossy(path).replace('\\', "/");
    let mut folders = path.split('/').tuple_windows();
    TOOLCHAIN_FOLDERS.iter().any(|folder| path.contains(folder))
        || folders.any(|(outer, inner)| matches!(inner, "include" | "sys-include") && is_a_target(outer))
}

fn is_a_target(name: &str) -> bool {
    match name.split('-').collect::<Vec<_>>()[..] {
        [word] => ONE_WORD_TARGETS.contains(&word),
        // `tiny-elf` could be anybody's project, and `m68k-elf` could not.
        [machine, system] => {
            TARGET_SYSTEMS.contains(&system) && (machine == "arm" || machine.contains(char::is_numeric))
        }
        [.., system] => TARGET_SYSTEMS.contains(&system),
        [] => false,
    }
}

/// Gives a wait or an allocation to the user's function that asked for it, since `futex` or `malloc` would say little.
pub(super) fn charge_to_callers(profile: &mut Profile) {
    let mut in_users_code = FxHashMap::default();
    for index in 0..profile.samples.len() {
        let sample = profile.samples[index];
        if profile.metrics[sample.metric].is_charged_to_caller {
            let stack = *in_users_code.entry(sample.stack).or_insert_with(|| up_to_users_code(profile, sample.stack));
            profile.samples[index].stack =
                stack.unwrap_or_else(|| up_to_the_likely_cause(profile, sample.thread, sample.stack));
        }
    }
}

/// The stack without the libraries and the inlined system code on top of it, if the user wrote any of it.
fn up_to_users_code(profile: &mut Profile, stack: StackId) -> Option<StackId> {
    let users_part = |stack: StackId| {
        let top = profile.stacks[stack].top;
        // The operator is the program's own if that replaces it, or links the standard library statically.
        let is_operator = names::is_new_or_delete(&profile.bodies[profile.frame_at(top).body].symbol);
        Some((profile.stacks[stack], profile.users_part(top).filter(|_| !is_operator)?))
    };
    let (entry, (frame, line)) = profile.shorter_stacks(stack).find_map(users_part)?;
    let location = Location { frame, line: line.cloned(), ..profile.locations[entry.top] };
    let top = if location == profile.locations[entry.top] { entry.top } else { profile.locations.push(location) };
    Some(profile.stacks.push(entry.caller, top))
}

/// The stack up to the thread's program. A library's own thread is better known by that library than by the system
/// call.
fn up_to_the_likely_cause(profile: &Profile, thread: ThreadId, stack: StackId) -> StackId {
    let module_of = |stack: StackId| profile.module_at(profile.stacks[stack].top);
    let program = profile.threads[thread].identity.as_ref().map(|identity| identity.program);
    let in_program = profile.shorter_stacks(stack).find(|&it| Some(module_of(it)) == program);
    let in_library = profile.shorter_stacks(stack).find(|&it| module_of(it) != module_of(stack));
    in_program.or(in_library).unwrap_or(stack)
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

    #[test]
    fn a_cross_toolchains_headers_are_the_systems() {
        for path in [
            "/opt/gcc-arm/arm-none-eabi/include/stdio.h",
            "/usr/arm-linux-gnueabihf/include/ctype.h",
            "/usr/x86_64-w64-mingw32/include/stdio.h",
            "/home/u/.espressif/xtensa-esp32-elf/sys-include/math.h",
            "/opt/cross/m68k-elf/include/ctype.h",
            "/usr/lib/avr/include/util/delay.h",
            r"c:\tools\arm-none-eabi\include/string.h",
        ] {
            assert!(is_in_the_toolchain(path.as_bytes()), "{path}");
        }
        for path in ["/src/app/include/app.h", "/src/tiny-elf/include/a.h", "/build/arm-none-eabi/generated.h"] {
            assert!(!is_in_the_toolchain(path.as_bytes()), "{path}");
        }
    }
}
