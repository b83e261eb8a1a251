//! Counts calls into shared libraries. Each instruction that calls or jumps through a slot of the offset table is sent to
//! a stub, which counts and then jumps through that slot.
//!
//! The slots stay as they are, so late binding works and the address of a function is the same everywhere. A stub
//! leaves no frame, so `setjmp`, `vfork` and exceptions are safe.

use core::ops::Range;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

use crate::dynamic::{Dynamic, Import};
use crate::elf::Image;
use crate::layout::{BY_NAME, option};
use crate::modules::{self, Known};
use crate::next::Next;
use crate::system::{self, EXECUTE, READ, WRITE, syscall};
use crate::{arch, count, libc, memory, sandbox, state, wrappers};

/// The calls that these make are their own affair.
const LEFT_ALONE: [&str; 6] = ["libc.", "libpthread.", "libdl.", "ld-", "linux-vdso", "gmonr-runtime"];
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
const RTLD_LAZY_IF_LOADED: i32 = 5;

static HAS_STARTED: AtomicBool = AtomicBool::new(false);
static DLSYM: Next = Next::new(c"dlsym");

#[repr(C)]
struct Stub {
    code: [u8; 16],
    slot: u64,
    name: u64,
    routine: usize,
}

/// Without the loader's lock, another thread may still be loading a plug-in, or may unload it.
fn redirect_new_modules(has_loaders_lock: bool) {
    if state::process().is_none() || !memory::has_option(option::COUNTS_LIBRARY_CALLS) || sandbox::is_active() {
        return;
    }
    // A plug-in that failed to load may still be known.
    let listing = modules::list_all();
    for known in modules::known().filter(|known| known.was_in(listing) && known.is_redirected.swap(1, Relaxed) == 0) {
        // SAFETY: opening it again waits until it is relocated, and keeps it loaded.
        unsafe {
            let handle = (!has_loaders_lock).then(|| libc::dlopen(known.name(), RTLD_LAZY_IF_LOADED));
            if let Some(image) = (handle != Some(0)).then(|| known.image()).flatten()
                && !image.is_one_of(&LEFT_ALONE)
                && redirect(known, image).is_none()
            {
                memory::head().inspect(|head| _ = head.uncounted_modules.fetch_add(1, Relaxed));
            }
            if let Some(handle @ 1..) = handle {
                wrappers::DLCLOSE.call([handle, 0, 0, 0]);
            }
        }
    }
}

/// Each module's start-up code calls this, once it is relocated and while the loader holds its lock. A program that is
/// linked with `-pg` may export its own.
#[unsafe(no_mangle)]
extern "C" fn __gmon_start__() {
    if HAS_STARTED.load(Relaxed) {
        redirect_new_modules(true);
    }
}

pub fn start() {
    redirect_new_modules(true);
    HAS_STARTED.store(true, Relaxed);
}

/// Failing that, a plug-in is mostly entered through a function that `dlsym` has found.
#[unsafe(naked)]
extern "C" fn before_dlsym() {
    extern "C" fn choose() -> usize {
        redirect_new_modules(false);
        DLSYM.find()
    }
    arch::detour!(choose)
}

fn counted_imports(image: Image) -> impl Iterator<Item = Import> {
    let through_slots = image
        .dynamic()
        .into_iter()
        .flat_map(Dynamic::imports)
        .filter(|import| arch::SLOT_RELOCATIONS.contains(&import.relocation));
    through_slots.filter(|import| !NOT_COUNTED.iter().any(|name| import.is_named(name.as_bytes())))
}

/// There is room for a stub for each slot from the first to the last, so a slot's address leads straight to its stub.
fn redirect(known: &Known, image: Image) -> Option<()> {
    let slots = || counted_imports(image).map(|import| import.slot);
    let Some((first, last)) = slots().min().zip(slots().max()) else { return Some(()) };
    let count = (last - first) as usize / 8 + 1;
    let room = map_near(image.span(), (count * size_of::<Stub>()) as u64)?;
    // SAFETY: the mapping is new, and zeros are valid.
    let stubs = unsafe { core::slice::from_raw_parts_mut(room.start as *mut Stub, count) };
    for import in counted_imports(image) {
        let routine: extern "C" fn() =
            if import.is_named(b"dlsym") { before_dlsym } else { count::count_a_library_call };
        let name = import.name as u64 | BY_NAME;
        *stubs.get_mut((import.slot - first) as usize / 8)? =
            Stub { code: arch::STUB, slot: import.slot, name, routine: routine as usize };
    }
    known.set_stubs(room.clone());
    protect(&room, READ | EXECUTE)?;
    let stub_for = |slot: u64| {
        let stub = stubs.get(slot.checked_sub(first)? as usize / 8).filter(|stub| stub.slot == slot)?;
        Some(&raw const *stub as u64)
    };
    for code in image.loaded().filter(|segment| segment.is_code() && !segment.is_writable()) {
        protect(&image.pages_of(code), READ | WRITE | EXECUTE)?;
        // SAFETY: it has just been made writable.
        unsafe { arch::redirect_calls(image.range_of(code), stub_for) };
        protect(&image.pages_of(code), READ | EXECUTE)?;
    }
    Some(())
}

fn protect(pages: &Range<u64>, protection: u64) -> Option<u64> {
    // SAFETY: no caller takes away what the program needs.
    unsafe { syscall!(MPROTECT, pages.start, pages.end - pages.start, protection) }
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
