//! Sends one module's calls of imported functions to stubs that count them.
//!
//! The slots of the offset table stay as they are, so lazy binding works and the address of a function is the same
//! everywhere. A stub leaves no frame, so `setjmp`, `vfork` and exceptions are safe.

use core::cell::Cell;
use core::ops::Range;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Release;

use crate::arch::{self, Slots};
use crate::dynamic::{Dynamic, Reference, Version};
use crate::elf::Image;
use crate::layout::{BY_NAME, UNCOUNTED};
use crate::modules::Module;
use crate::system::{self, EXECUTE, READ, WRITE, protect};
use crate::{count, libc, next, sandbox};

/// Hooks, start-up code, and helpers that must keep more registers than a function does.
const NOT_COUNTED: [&str; 9] = [
    "mcount",
    "_mcount",
    "__fentry__",
    "__monstartup",
    "_mcleanup",
    "__gmon_start__",
    "__libc_start_main",
    "__cxa_finalize",
    "__tls_get_addr",
];

/// The part of a stub that the assembly reads. Its code jumps to `routine`, which counts the call under `name` and goes on
/// to the function in `slot`.
#[repr(C)]
pub struct StubHeader {
    code: [u8; 16],
    slot: u64,
    name: u64,
    routine: usize,
}

impl StubHeader {
    pub fn new(slot: u64, name: *const u8, routine: extern "C" fn()) -> Self {
        Self { code: arch::STUB, slot, name: name as u64 | BY_NAME, routine: routine as usize }
    }
}

#[repr(C)]
struct Stub {
    header: StubHeader,
    /// Whether every use of the slot now leads here. `None` until one is found.
    gets_all_calls: Cell<Option<bool>>,
}

/// There is room for a stub for each slot from the first to the last, so a slot's address leads straight to its stub.
struct Stubs {
    image: Image,
    first_slot: u64,
    stubs: &'static [Stub],
    may_be_running: bool,
}

/// A module whose calls are to be counted.
pub struct Redirection {
    pub image: Image,
    pub program: Image,
    /// Whether other threads may be in its code.
    pub may_be_running: bool,
    /// Where a stub of `dlsym` goes.
    pub before_dlsym: extern "C" fn(),
}

impl Stubs {
    fn of(&self, slot: u64) -> Option<&Stub> {
        self.stubs.get(slot.checked_sub(self.first_slot)? as usize / 8).filter(|stub| stub.header.slot == slot)
    }
}

impl Slots for Stubs {
    fn stub_for(&self, slot: u64) -> Option<u64> {
        self.of(slot).map(|stub| &raw const *stub as u64)
    }

    fn note_reference(&self, slot: u64, is_redirected: bool) {
        if let Some(stub) = self.of(slot) {
            stub.gets_all_calls.update(|all| Some(all.unwrap_or(true) && is_redirected));
        }
    }

    fn function_at(&self, address: u64) -> Option<Range<u64>> {
        self.image.function_at(address)
    }

    fn may_be_running(&self) -> bool {
        self.may_be_running
    }
}

impl Redirection {
    /// Tells the collector of each function that the module can still call uncounted. Fails if its code cannot be changed.
    pub fn apply(&self, known: &Module) -> Option<()> {
        let stubs = self.redirect(known);
        let mut last_name = core::ptr::null();
        for import in self.imports() {
            let stub = stubs.as_ref().and_then(|stubs| stubs.of(import.slot));
            let is_counted = stub.is_some_and(|stub| stub.gets_all_calls.get() == Some(true));
            if !is_counted && core::mem::replace(&mut last_name, import.name) != import.name {
                count::count_a_new_call(import.name as u64 | BY_NAME, UNCOUNTED);
            }
        }
        stubs.map(drop)
    }

    fn imports(&self) -> impl Iterator<Item = Reference> {
        let is_counted_here = |import: &Reference| {
            !NOT_COUNTED.iter().any(|name| import.is_named(name.as_bytes()))
                && !leads_to_the_plt_of(self.program, import)
        };
        self.image.imports().filter(is_counted_here)
    }

    fn redirect(&self, known: &Module) -> Option<Stubs> {
        let Self { image, may_be_running, .. } = *self;
        let in_slots =
            || self.imports().filter(|it| arch::SLOT_RELOCATIONS.contains(&it.kind) && it.has_usual_convention());
        let first_slot = in_slots().map(|import| import.slot).min().unwrap_or(0);
        let Some(last_slot) = in_slots().map(|import| import.slot).max() else {
            return Some(Stubs { image, first_slot, stubs: &[], may_be_running });
        };
        let count = (last_slot - first_slot) as usize / 8 + 1;
        let room = map_near(image.span(), (count * size_of::<Stub>()) as u64)?;
        // SAFETY: the mapping is new, and zeros are valid.
        let stubs = unsafe { core::slice::from_raw_parts_mut(room.start as *mut Stub, count) };
        for import in in_slots() {
            let routine = if import.is_named(b"dlsym") { self.before_dlsym } else { count::count_a_library_call };
            *stubs.get_mut((import.slot - first_slot) as usize / 8)? =
                Stub { header: StubHeader::new(import.slot, import.name, routine), gets_all_calls: Cell::new(None) };
        }
        known.set_stubs(room.clone());
        protect(&room, READ | WRITE | EXECUTE)?;
        let stubs = Stubs { image, first_slot, stubs, may_be_running };
        for code in image.loaded().filter(|segment| segment.is_code()) {
            protect(&image.pages_of(code), READ | WRITE | EXECUTE)?;
            // SAFETY: it has just been made writable.
            unsafe { arch::redirect_calls(image.range_of(code), &stubs) };
            if !code.is_writable() {
                protect(&image.pages_of(code), READ | EXECUTE)?;
            }
        }
        protect(&room, READ | EXECUTE)?;
        Some(stubs)
    }
}

/// A program at a fixed address that takes a function's address makes its own entry in the PLT stand for that function
/// in every module. Calls are then counted there.
fn leads_to_the_plt_of(program: Image, reference: &Reference) -> bool {
    let is_imported = |symbols: Dynamic| symbols.definition(reference.name(), Version::Default).is_none();
    // SAFETY: the loader has written to it.
    let target = || unsafe { (reference.slot as *const u64).read_unaligned() };
    program.bias == 0
        && reference.kind != arch::JUMP_SLOT
        && program.span().contains(&target())
        && program.dynamic().is_some_and(is_imported)
}

/// For a module whose own calls must not count, as when the C library calls `malloc`.
pub fn bypass_the_plt_of(program: Image, image: Image) {
    let references = image.dynamic().into_iter().flat_map(Dynamic::references);
    for reference in references.filter(|it| it.kind == arch::GLOB_DAT && leads_to_the_plt_of(program, it)) {
        if let Some(function) = next::first_definition(reference.name()) {
            // SAFETY: it leads to the same function as before.
            unsafe { set_slot(image, reference.slot, function) };
        }
    }
}

/// Fails unless the slot is writable, or can be made so for a moment.
///
/// # Safety
/// The slot must be an aligned word, and a call of `function` must do what the module expects of it.
pub unsafe fn set_slot(image: Image, slot: u64, function: usize) -> Option<()> {
    image.loaded().find(|segment| segment.is_writable() && image.range_of(segment).contains(&slot))?;
    let page = slot & !(libc::page_bytes() - 1);
    let is_protected = image.is_protected_after_relocation(page);
    if is_protected && (sandbox::is_active() || protect(&(page..page + 1), READ | WRITE).is_none()) {
        return None;
    }
    // SAFETY: the slot is writable.
    unsafe { &*(slot as *const AtomicUsize) }.store(function, Release);
    if is_protected {
        protect(&(page..page + 1), READ);
    }
    Some(())
}

/// Within a jump's reach of all of `module`. It lies below, since the program's heap grows above.
fn map_near(module: Range<u64>, bytes: u64) -> Option<Range<u64>> {
    let page = libc::page_bytes();
    let (bytes, mut distance) = (bytes.next_multiple_of(page), 0);
    while distance + bytes + (module.end - module.start) < arch::JUMP_REACH {
        if let Some(start) = system::map_at(module.start.checked_sub(distance + bytes)?, bytes, READ | WRITE) {
            return Some(start..start + bytes);
        }
        distance += bytes.max((distance / 8).next_multiple_of(page));
    }
    None
}
