//! Counts the calls that start OpenMP regions, in the modules that the program starts with. Their slots in the offset
//! table are pointed at stubs that count as those of `--library-calls` do, so no code is changed.

use crate::dynamic::Reference;
use crate::elf::Image;
use crate::layout::{option, starts_a_region};
use crate::modules::{self, Module};
use crate::redirect::{self, StubHeader};
use crate::system::{self, EXECUTE, MAP_FRESH, NO_FILE, READ, WRITE};
use crate::{arch, count, libc, memory, next, sandbox, state};

#[repr(C)]
struct Stub {
    header: StubHeader,
    /// The header's slot.
    function: usize,
}

pub fn start() {
    // LLVM's and Intel's libraries define it too.
    let has_openmp = || next::first_definition(b"GOMP_parallel").is_some();
    if state::process().is_some()
        && !memory::has_option(option::COUNTS_LIBRARY_CALLS)
        && !sandbox::is_active()
        && has_openmp()
    {
        modules::list_all();
        for known in modules::known() {
            // SAFETY: the program's own code has not run yet, so nothing is being unloaded.
            unsafe { known.image() }.and_then(|image| count_in(known, image));
        }
    }
}

fn region_starts(image: Image) -> impl Iterator<Item = (Reference, usize)> {
    let starts = image.imports().filter(|it| arch::SLOT_RELOCATIONS.contains(&it.kind) && starts_a_region(it.name()));
    starts.filter_map(|import| next::first_definition(import.name()).map(|function| (import, function)))
}

fn count_in(known: &Module, image: Image) -> Option<()> {
    region_starts(image).next()?;
    let page = libc::page_bytes();
    let room = system::map(page, READ | WRITE, MAP_FRESH, NO_FILE)?;
    // SAFETY: the mapping is new, and zeros are valid.
    let stubs = unsafe { core::slice::from_raw_parts_mut(room as *mut Stub, page as usize / size_of::<Stub>()) };
    for (stub, (import, function)) in stubs.iter_mut().zip(region_starts(image)) {
        let header = StubHeader::new(&raw const stub.function as u64, import.name, count::count_a_library_call);
        *stub = Stub { header, function };
    }
    known.set_stubs(room..room + page);
    system::protect(&(room..room + page), READ | EXECUTE)?;
    for (stub, (import, _)) in stubs.iter().zip(region_starts(image)) {
        // SAFETY: the stub leads to the function that the loader would put in the slot.
        unsafe { redirect::set_slot(image, import.slot, &raw const *stub as usize) };
    }
    Some(())
}
