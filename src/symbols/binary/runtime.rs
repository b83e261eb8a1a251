//! What a program's symbols tell about the runtimes that it uses, or that it is firmware and has none.

use bstr::ByteSlice;

use super::file::{Binary, Binding, Container, Name, Symbol, SymbolKind};
use crate::arch::{Machine, Microcontroller, Target};
use crate::model::names;
use crate::support::Address;
use crate::support::ranges::Span;

/// What each target calls the hook that `-pg` puts in every function.
const PROFILING_HOOKS: &[&str] = &["mcount", "_mcount", "__mcount", "__gnu_mcount_nc", "__fentry__"];
const THREAD_STARTERS: &[&str] = &[
    "pthread_create",
    "thrd_create",
    "_beginthreadex",
    "GOMP_parallel",
    "GOMP_parallel_start",
    "GOMP_parallel_sections",
    "GOMP_parallel_loop_nonmonotonic_dynamic",
    "GOMP_parallel_loop_nonmonotonic_guided",
    "__kmpc_fork_call",
    "_ZNSt6thread15_M_start_threadESt10unique_ptrINS_6_StateESt14default_deleteIS1_EEPFvvE",
];
/// What the toolchain links into every program. It runs once, for an instant.
const START_UP_CODE: &[&str] = &[
    "_start",
    "_init",
    "_fini",
    "__gmon_start__",
    "_dl_relocate_static_pie",
    "call_weak_fn",
    "deregister_tm_clones",
    "register_tm_clones",
    "__do_global_dtors_aux",
    "frame_dummy",
    "__libc_csu_init",
    "__libc_csu_fini",
    "atexit",
];

/// Whether it is a profiling hook, a stub that leads to one, or the function that does its work.
pub fn is_counting_code(name: Name) -> bool {
    let bare = name.without_prefix(b'.').without_prefix(b'_').without_prefix(b'_');
    ["mcount", "mcount_internal", "mcount_private", "gnu_mcount_nc", "fentry__"].iter().any(|known| bare.is(known))
}

pub fn is_start_up_code(name: Name) -> bool {
    START_UP_CODE.iter().any(|known| name.is(known))
}

/// Whether all that calls it is the language's runtime: `main`, or Rust's frame above `main` and each thread.
pub fn is_root_of_the_users_code(name: Name) -> bool {
    name.is("main") || memchr::memmem::find(name.bytes(), b"__rust_begin_short_backtrace").is_some()
}

impl Binary<'_> {
    /// Where the linker says that the code ends.
    pub fn etext(&self) -> Option<Address> {
        let mut labels = self.symbols.iter().rev().filter(|symbol| symbol.kind == SymbolKind::Label);
        labels.find(|symbol| self.undecorated(symbol.name).is("etext")).map(|symbol| symbol.address)
    }

    /// `etext`, or else the end of the last section of code.
    pub fn code_end(&self) -> Option<Address> {
        self.etext().or_else(|| self.code_spans().spans().last().map(|span| span.end))
    }

    pub fn address_of(&self, name: &str) -> Option<Address> {
        self.symbols.iter().find(|symbol| self.undecorated(symbol.name).is(name)).map(|symbol| symbol.address)
    }

    /// Whether it is an ELF file that uses shared libraries.
    pub fn has_imports(&self) -> bool {
        !self.imports.is_empty()
    }

    fn imports_any(&self, names: &[&str]) -> bool {
        self.imports.iter().any(|import| names.iter().any(|name| import.is(name)))
    }

    pub fn defines_any(&self, names: &[&str]) -> bool {
        self.symbols.iter().any(|symbol| names.iter().any(|name| self.undecorated(symbol.name).is(name)))
    }

    /// Whether the program imports or, if linked statically, holds one of these functions.
    fn refers_to_any(&self, names: &[&str]) -> bool {
        self.imports_any(names) || (self.imports.is_empty() && self.defines_any(names))
    }

    /// Each way in which code can call one of these functions: directly, by a stub, or through the offset table.
    fn targets_of(&self, functions: &[&str]) -> Vec<Target> {
        let is_meant = |name: Name| functions.iter().any(|it| name.is(it) || self.undecorated(name).is(it));
        let own = self.symbols.iter().filter(|symbol| is_meant(symbol.name)).map(|symbol| symbol.address);
        let stubs = self.plt_stubs().into_iter().filter(|&(_, name)| is_meant(name)).map(|(span, _)| span.start);
        let slots = self.slots().filter(|&(_, name)| is_meant(name)).map(|(slot, _)| Target::Slot(slot));
        own.chain(stubs).map(Target::Direct).chain(slots).collect()
    }

    pub fn hook_targets(&self) -> Vec<Target> {
        self.targets_of(PROFILING_HOOKS)
    }

    /// Whether it has any hook that could count calls, under the names that firmware gives one too.
    pub fn may_count_calls(&self) -> bool {
        let is_hook =
            |name: Name| ["mcount", "fentry", "cyg_profile"].iter().any(|part| name.bytes().contains_str(part));
        self.has_external_symbols
            || self.imports.iter().any(|&name| is_hook(name))
            || self.symbols.iter().any(|symbol| is_hook(symbol.name))
    }

    /// As opposed to firmware, or a program for Windows.
    pub fn is_a_linux_program(&self) -> bool {
        self.section(".note.ABI-tag").is_some() || self.refers_to_any(&["__libc_start_main"])
    }

    /// Whether any of it was compiled with `-pg`.
    pub fn counts_calls(&self) -> bool {
        self.refers_to_any(PROFILING_HOOKS)
    }

    /// Whether anything but glibc's start-up code calls `monstartup`, as a program does to profile a part of itself.
    /// `None` if that cannot be told.
    pub fn chooses_its_profiled_range(&self) -> Option<bool> {
        if self.imports_any(&["monstartup"]) {
            return Some(true);
        }
        if !self.can_find_calls() || self.code_from(self.text_span().start).is_none_or(<[u8]>::is_empty) {
            return self.has_imports().then_some(false);
        }
        let targets = self.targets_of(&["monstartup", "__monstartup"]);
        let mut calls = self.branches(self.text_span()).filter(|branch| targets.contains(&branch.target));
        Some(calls.any(|call| self.function_before(call.span.start).is_none_or(|it| !it.name.is("__gmon_start__"))))
    }

    /// Whether it was linked with `-pg`.
    pub fn writes_a_profile(&self) -> bool {
        self.refers_to_any(&["_mcleanup", "__monstartup", "monstartup"])
    }

    /// Whether a preloaded library can take the place of its profiling runtime.
    pub fn is_recordable(&self) -> bool {
        self.obstacle_to_recording().is_none()
    }

    /// Why gmonr's runtime cannot be preloaded into it, if it cannot.
    pub fn obstacle_to_recording(&self) -> Option<&'static str> {
        let is_glibc = |loader: &[u8]| memchr::memmem::find(loader, b"ld-linux-").is_some();
        match self.section(".interp") {
            _ if self.container == Container::Pe => Some("it is a Windows program"),
            _ if self.machine != Machine::HOST || self.layout.pointer_bytes != 8 => {
                Some("the program is for another processor")
            }
            None => Some("the program is linked statically"),
            Some(loader) if !is_glibc(loader.data) => Some("the program does not use 64-bit glibc"),
            Some(_) => None,
        }
    }

    pub fn can_fork(&self) -> bool {
        self.refers_to_any(&["fork", "daemon"])
    }

    pub fn can_start_threads(&self) -> bool {
        self.refers_to_any(THREAD_STARTERS)
    }

    pub(super) fn find_microcontroller(&self) -> Option<Microcontroller> {
        let is_fit = self.container == Container::Elf && self.layout.pointer_bytes == 4 && !self.layout.big_endian;
        let microcontroller = match self.machine {
            // Other Arm processors start in the A32 instruction set, which a Cortex-M lacks.
            Machine::Arm if self.symbols.iter().all(|it| it.mapping() != Some(b'a')) => Microcontroller::CortexM,
            Machine::RiscV => Microcontroller::RiscV32,
            _ => return None,
        };
        (is_fit && !self.is_a_linux_program() && self.section(".interp").is_none()).then_some(microcontroller)
    }

    /// As in `0x1a4 (in main)`.
    pub fn place_name(&self, address: Address) -> String {
        match self.code_section_at(address).and(self.function_before(address)) {
            Some(function) => format!("{address:#x} (in {})", names::short(function.name.bytes())),
            None => format!("{address:#x}"),
        }
    }

    /// The function that holds `address`, where it may be written in assembly, with neither a type nor a size.
    pub fn function_around(&self, address: Address) -> Option<Span> {
        let section = &self.code_section_at(address)?.span;
        let is_a_start =
            |it: &&Symbol| !it.is_mark() && (it.kind == SymbolKind::Function || it.binding != Binding::Local);
        let start = self.symbols_in(section.start..address + 1).iter().rfind(is_a_start);
        let end = self.symbols_in(address + 1..section.end).iter().find(is_a_start);
        Some(start.map_or(section.start, |it| it.address)..end.map_or(section.end, |it| it.address))
    }
}
