//! The functions that only some allocators have, and what each does to the heap.
//!
//! The runtime does not define their names, since a program may test for one to learn which allocator it has.
//! `imports.rs` puts their wrappers in the modules that import them.

use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use super::calls::{allocate, allocate_into, forget, reallocate, whole_pages, with_result};
use super::roots;
use crate::elf::find_in_images;
use crate::{arch, libc};

use Effect::*;
use Size::*;

const MAP_FAILED: usize = usize::MAX;

type Arguments = [usize; 6];

pub struct Function {
    pub name: &'static str,
    effect: Effect,
    pub wrapper: extern "C" fn(),
    /// The allocator's function. It is set before the wrapper is put anywhere.
    pub address: AtomicUsize,
}

/// The numbers are those of arguments, from zero.
#[derive(Clone, Copy)]
enum Effect {
    Allocates(Size),
    /// It allocates only if this argument is null.
    AllocatesPath(usize),
    /// As `posix_memalign` does.
    AllocatesInto,
    /// The old block, and the new size.
    Resizes(usize, Size),
    /// It frees the old block even if it fails.
    ResizesOrFrees(usize, Size),
    /// As `reallocarr` does, whose first argument points at the address.
    ResizesInto,
    /// As `xallocx` does, which returns the size that the block then has.
    ResizesInPlace,
    Frees,
    FreesWholeHeap,
    /// It maps so many bytes, which hold roots unless an allocator asked for them.
    Maps(usize),
}

#[derive(Clone, Copy)]
enum Size {
    Bytes(usize),
    /// A count, and after it the size of each.
    Array(usize),
    Pages,
    /// The block holds a C string.
    Text,
}

macro_rules! functions {
    ($($effect:expr => $($name:ident)+;)+) => {
        &[$($({
            static FUNCTION: Function =
                Function { name: stringify!($name), effect: $effect, wrapper, address: AtomicUsize::new(0) };
            #[unsafe(naked)]
            extern "C" fn wrapper() {
                extern "C" fn body(a: usize, b: usize, c: usize, d: usize, e: usize, f: usize, caller: f64) -> usize {
                    FUNCTION.call([a, b, c, d, e, f], caller.to_bits())
                }
                arch::with_return_address!(body)
            }
            &FUNCTION
        },)+)+]
    };
}

pub static FUNCTIONS: &[&Function] = functions! {
    Allocates(Bytes(0)) => __libc_malloc __libc_valloc mallocx mi_malloc mi_malloc_small mi_malloc_aligned
        mi_malloc_aligned_at mi_zalloc mi_zalloc_small mi_zalloc_aligned mi_zalloc_aligned_at mi_valloc mi_new
        mi_new_aligned mi_new_nothrow mi_new_aligned_nothrow tc_malloc tc_malloc_skip_new_handler tc_valloc tc_new
        tc_new_nothrow tc_new_aligned tc_new_aligned_nothrow tc_newarray tc_newarray_nothrow tc_newarray_aligned
        tc_newarray_aligned_nothrow;
    Allocates(Bytes(1)) => _aligned_malloc mi_memalign mi_aligned_alloc mi_heap_malloc mi_heap_malloc_small
        mi_heap_malloc_aligned mi_heap_malloc_aligned_at mi_heap_zalloc mi_heap_zalloc_aligned
        mi_heap_zalloc_aligned_at mi_heap_alloc_new tc_memalign;
    Allocates(Array(0)) => __libc_calloc mi_calloc mi_calloc_aligned mi_calloc_aligned_at mi_mallocn mi_new_n tc_calloc;
    Allocates(Array(1)) => mi_heap_calloc mi_heap_calloc_aligned mi_heap_calloc_aligned_at mi_heap_mallocn
        mi_heap_alloc_new_n;
    Allocates(Pages) => __libc_pvalloc mi_pvalloc tc_pvalloc;
    Allocates(Text) => mi_strdup mi_strndup mi_mbsdup mi_heap_strdup mi_heap_strndup;
    AllocatesPath(1) => mi_realpath;
    AllocatesPath(2) => mi_heap_realpath;
    AllocatesInto => __posix_memalign mi_posix_memalign tc_posix_memalign;
    Resizes(0, Bytes(1)) => __libc_realloc rallocx mi_realloc mi_realloc_aligned mi_realloc_aligned_at mi_rezalloc
        mi_rezalloc_aligned mi_rezalloc_aligned_at mi_expand mi__expand mi_new_realloc tc_realloc;
    Resizes(0, Array(1)) => reallocarray mi_reallocarray mi_reallocn mi_recalloc mi_recalloc_aligned
        mi_recalloc_aligned_at mi_aligned_recalloc mi_aligned_offset_recalloc mi_new_reallocn;
    Resizes(1, Bytes(2)) => mi_heap_realloc mi_heap_realloc_aligned mi_heap_realloc_aligned_at mi_heap_rezalloc
        mi_heap_rezalloc_aligned mi_heap_rezalloc_aligned_at;
    Resizes(1, Array(2)) => mi_heap_reallocn mi_heap_recalloc mi_heap_recalloc_aligned mi_heap_recalloc_aligned_at;
    ResizesOrFrees(0, Bytes(1)) => reallocf mi_reallocf;
    ResizesOrFrees(1, Bytes(2)) => mi_heap_reallocf;
    ResizesInto => reallocarr mi_reallocarr;
    ResizesInPlace => xallocx;
    Frees => __libc_free __libc_cfree cfree vfree free_sized free_aligned_sized dallocx sdallocx mi_free mi_cfree
        mi_free_size mi_free_size_aligned mi_free_aligned tc_free tc_free_sized tc_cfree tc_delete tc_delete_sized
        tc_delete_nothrow tc_delete_aligned tc_delete_sized_aligned tc_delete_aligned_nothrow tc_deletearray
        tc_deletearray_sized tc_deletearray_nothrow tc_deletearray_aligned tc_deletearray_sized_aligned
        tc_deletearray_aligned_nothrow;
    FreesWholeHeap => mi_heap_destroy;
    Maps(1) => mmap mmap64;
    Maps(2) => mremap;
};

impl Size {
    fn of(self, arguments: &Arguments, address: usize) -> usize {
        match self {
            Bytes(bytes) => arguments[bytes],
            Array(count) => arguments[count].saturating_mul(arguments[count + 1]),
            Pages => whole_pages(arguments[0]),
            Text if address == 0 => 0,
            // SAFETY: the function has just copied a string there.
            Text => unsafe { libc::bytes_of(address as _) }.len() + 1,
        }
    }
}

impl Function {
    #[inline(never)]
    fn call(&self, arguments: Arguments, caller: u64) -> usize {
        let [a, b, c, d, e, f] = arguments;
        // SAFETY: it is the function that the caller wanted, and integers and pointers are passed alike.
        let function: extern "C" fn(usize, usize, usize, usize, usize, usize) -> usize =
            unsafe { core::mem::transmute(self.address.load(Relaxed)) };
        let next = || function(a, b, c, d, e, f);
        match self.effect {
            Allocates(size) => allocate(caller, next, |address| size.of(&arguments, address)),
            AllocatesPath(room) if arguments[room] != 0 => next(),
            AllocatesPath(_) => allocate(caller, next, |address| Text.of(&arguments, address)),
            // SAFETY: on success the first argument points at the block's address.
            AllocatesInto => unsafe { allocate_into(a, c, caller, next) },
            Resizes(old, size) => reallocate(arguments[old], size.of(&arguments, 0), caller, next),
            ResizesOrFrees(old, size) => {
                forget(arguments[old]);
                // After a failure it must not be tried again.
                allocate(caller, next, |address| if address == 0 { 0 } else { size.of(&arguments, address) })
            }
            ResizesInto if a == 0 => next(),
            ResizesInto => {
                // SAFETY: the first argument points at the block's address, before the call and after it.
                let address = || unsafe { *(a as *const usize) };
                let address_after = |error| if error as u32 == 0 { address() } else { 0 };
                with_result(next, address_after, |next| reallocate(address(), b.saturating_mul(c), caller, next))
            }
            ResizesInPlace => {
                with_result(next, |bytes| if bytes >= b { a } else { 0 }, |next| reallocate(a, b, caller, next))
            }
            Frees => {
                forget(a);
                next()
            }
            FreesWholeHeap => {
                forget_mimalloc_heap(a, function as usize as u64);
                next()
            }
            Maps(bytes) => {
                let address = next();
                if address != MAP_FAILED {
                    roots::note_mapping(address as u64..(address + arguments[bytes]) as u64, caller);
                }
                address
            }
        }
    }

    pub fn is_for_mappings(&self) -> bool {
        matches!(self.effect, Maps(_))
    }
}

/// `code` is an address in mimalloc.
fn forget_mimalloc_heap(heap: usize, code: u64) {
    type Visit = extern "C" fn(heap: usize, area: usize, block: usize, bytes: usize) -> bool;
    extern "C" fn visit(_: usize, _: usize, block: usize, bytes: usize) -> bool {
        // An aligned block starts within mimalloc's.
        if block != 0 {
            (block..block + bytes).step_by(8).for_each(forget);
        }
        true
    }
    let mimalloc = find_in_images(|image| image.span().contains(&code).then_some(image));
    if let Some(address) = mimalloc.and_then(|image| image.exports(b"mi_heap_visit_blocks")) {
        // SAFETY: that is its signature.
        let visit_blocks: extern "C" fn(usize, bool, Visit, usize) = unsafe { core::mem::transmute(address) };
        visit_blocks(heap, true, visit, 0);
    }
}
