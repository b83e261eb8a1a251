//! Stands in front of `malloc`, `operator new` and their kin. The allocator that would have run still does the work.

use core::cell::Cell;
use core::ffi::c_int;
use core::num::NonZeroU64;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicU8, AtomicUsize};

use super::blocks::{self, Recorder};
use super::shadow::Entry;
use crate::dynamic::Symbol;
use crate::elf::Image;
use crate::layout::Word;
use crate::libc::{self, weak};
use crate::next::Next;
use crate::system::{self, READ, WRITE, syscall};
use crate::{arch, process, state, threads};

const RTLD_DEFAULT: isize = 0;
const RTLD_DL_SYMENT: c_int = 1;
const LOADERS_ENTRY_BYTES: usize = 16;

/// How far the preparation has come. Looking the allocator up may itself allocate.
static STAGE: AtomicU8 = AtomicU8::new(UNPREPARED);
const UNPREPARED: u8 = 0;
const LOOKING_UP: u8 = 1;
const PASSING_ON: u8 = 2;
const READY: u8 = 3;

/// The standard library's operators call `malloc` and `free`, which count the block. Those of jemalloc do not.
static HAS_OTHER_OPERATORS: AtomicBool = AtomicBool::new(false);

/// Serves what is allocated while the allocator is looked up. It is never freed.
#[repr(align(16))]
struct EarlyHeap([Word; 512]);
static EARLY_HEAP: EarlyHeap = EarlyHeap([const { Word::new(0) }; 512]);
static EARLY_USED: AtomicUsize = AtomicUsize::new(0);

static MALLOC: Next = Next::new(c"malloc");
static CALLOC: Next = Next::new(c"calloc");
static REALLOC: Next = Next::new(c"realloc");
static FREE: Next = Next::new(c"free");
static POSIX_MEMALIGN: Next = Next::new(c"posix_memalign");
static ALIGNED_ALLOC: Next = Next::new(c"aligned_alloc");
static MEMALIGN: Next = Next::new(c"memalign");
static VALLOC: Next = Next::new(c"valloc");

weak!(dladdr1: unsafe extern "C" fn(address: usize, info: &mut [usize; 4], symbol: &mut *mut Symbol, kind: c_int) -> c_int);

weak!(__lsan_ignore_object: extern "C" fn(address: usize));

weak!(__tsan_init: extern "C" fn());

/// For the runtime's constructor, unless an allocation has come first.
pub fn prepare() {
    find_the_allocator();
    if STAGE.load(Acquire) == PASSING_ON {
        start_counting();
    }
}

/// The first allocation comes before there are threads. ThreadSanitizer makes one as it starts, when its wrappers of
/// the loader's functions do not work yet.
#[cold]
fn prepare_early() {
    if find_the_allocator() && __tsan_init().is_none() {
        start_counting();
    }
}

/// Says whether this was the call that did it.
fn find_the_allocator() -> bool {
    if STAGE.compare_exchange(UNPREPARED, LOOKING_UP, Acquire, Relaxed).is_err() {
        return false;
    }
    for next in [&MALLOC, &CALLOC, &REALLOC, &FREE, &POSIX_MEMALIGN, &ALIGNED_ALLOC, &MEMALIGN, &VALLOC] {
        next.find();
    }
    STAGE.store(PASSING_ON, Release);
    true
}

fn start_counting() {
    let has_other_operators = OPERATORS.iter().any(|(_, next)| is_in_a_library(next, &["libstdc++", "libc++"]));
    HAS_OTHER_OPERATORS.store(has_other_operators, Relaxed);
    let is_needed = |next: &Next| {
        let is_delete = libc::begins(next.name(), b"_Zd");
        is_in_a_library(next, &[]) && next.find() != 0 && (has_other_operators || !is_delete)
    };
    let idle = OPERATORS.iter().rev().fold(0_u32, |idle, (_, next)| idle << 1 | u32::from(!is_needed(next)));
    // SAFETY: the name ends in a zero byte.
    let first_malloc = unsafe { libc::dlsym(RTLD_DEFAULT, c"malloc".as_ptr()) };
    blocks::prepare(first_malloc == malloc as *const () as usize || is_a_stub(first_malloc));
    process::start();
    for (_, &(operator, _)) in OPERATORS.iter().enumerate().filter(|(index, _)| idle >> index & 1 == 1) {
        hide(operator as usize);
    }
    STAGE.store(READY, Release);
}

/// Whether a library has the function, apart from those with these names.
fn is_in_a_library(next: &Next, apart_from: &[&str]) -> bool {
    let mut is_exported = false;
    libc::for_each_object(&mut |object| {
        let image = Image::of(object);
        let is_left_out = image.name().is_empty() || image.is_one_of(&["gmonr-runtime"]) || image.is_one_of(apart_from);
        is_exported |= !is_left_out && image.exports(next.name()).is_some();
    });
    is_exported
}

fn symbol_at(address: usize) -> Option<*mut Symbol> {
    let mut symbol = core::ptr::null_mut();
    // SAFETY: it only fills in the two.
    unsafe { dladdr1()?(address, &mut [0; 4], &mut symbol, RTLD_DL_SYMENT) };
    (!symbol.is_null()).then_some(symbol)
}

/// An executable at a fixed address that takes a function's address stands in for it with a stub.
fn is_a_stub(address: usize) -> bool {
    // SAFETY: it is in a loaded module's table.
    symbol_at(address).is_some_and(|symbol| unsafe { (*symbol).is_import() })
}

/// A C++ plug-in of a C program must find its own operators, and not ones that have nothing to pass its calls on to.
/// The loader skips a symbol whose value is zero.
fn hide(function: usize) {
    let Some(symbol) = symbol_at(function) else { return };
    // SAFETY: the symbol is the runtime's own, in a page that holds no code.
    unsafe {
        let value = &raw mut (*symbol).value;
        let page = value as u64 & !(libc::page_bytes() - 1);
        if syscall!(MPROTECT, page, 1, READ | WRITE).is_some() {
            value.write_volatile(0);
            syscall!(MPROTECT, page, 1, READ);
        }
    }
}

/// Whether the allocator is known.
#[inline(always)]
fn is_prepared() -> bool {
    STAGE.load(Acquire) >= PASSING_ON || {
        prepare_early();
        STAGE.load(Acquire) >= PASSING_ON
    }
}

#[cold]
fn allocate_early(bytes: usize) -> usize {
    let words = bytes.div_ceil(16).max(1) * 2;
    let first = EARLY_USED.fetch_add(words, Relaxed);
    EARLY_HEAP.0.get(first..first + words).map_or(0, |block| block.as_ptr() as usize)
}

#[inline(always)]
fn recorder() -> Option<Recorder> {
    Recorder::of_this_thread().or_else(start_recorder)
}

/// For a child that has just forked, and for a thread that glibc has started.
#[cold]
fn start_recorder() -> Option<Recorder> {
    if STAGE.load(Acquire) != READY || state::table().get() == state::GAVE_UP {
        return None;
    }
    process::start();
    if state::heap().is_some()
        && system::without_signals(|| state::thread().or_else(threads::adopt)?.shared()).is_none()
    {
        state::table().set(state::GAVE_UP);
    }
    Recorder::of_this_thread()
}

#[inline(always)]
fn counted(address: usize, bytes: usize, caller: u64) -> usize {
    if address != 0 {
        match recorder() {
            Some(recorder) => recorder.allocated(address, bytes as u64, caller),
            None => excuse_if_the_loaders(address, caller),
        }
    }
    address
}

/// LeakSanitizer passes over the loader's blocks, but tells them by their caller, which is now the runtime.
#[cold]
fn excuse_if_the_loaders(address: usize, caller: u64) {
    if let Some(ignore) = __lsan_ignore_object().filter(|_| blocks::is_in_the_loader(caller)) {
        ignore(address);
    }
}

#[inline(always)]
fn forget(address: usize) {
    if let Some(recorder) = recorder()
        && let Some(block) = Entry::of(address, false).and_then(Entry::take)
    {
        recorder.freed(address, block);
    }
}

/// Defines a function that passes up to three arguments and its return address to `$body`.
macro_rules! export {
    ($name:ident, |$first:pat_param, $second:pat_param, $third:pat_param, $caller:ident| $body:expr) => {
        #[unsafe(no_mangle)]
        #[unsafe(naked)]
        extern "C" fn $name() {
            extern "C" fn body($first: usize, $second: usize, $third: usize, $caller: u64) -> usize {
                $body
            }
            arch::with_return_address!(body)
        }
    };
}

/// Calls an allocating function with its own arguments.
#[inline(always)]
fn allocate(next: &Next, [first, second]: [usize; 2], bytes: usize, caller: u64) -> usize {
    if !is_prepared() {
        return allocate_early(bytes);
    }
    // SAFETY: the caller passes on what it was given.
    counted(unsafe { next.call([first, second, 0, 0]) }, bytes, caller)
}

export!(malloc, |bytes, _, _, caller| allocate(&MALLOC, [bytes, 0], bytes, caller));
export!(valloc, |bytes, _, _, caller| allocate(&VALLOC, [bytes, 0], bytes, caller));
export!(calloc, |count, bytes, _, caller| {
    // The loader's table for each thread has one entry that is there only for the runtime's own variables.
    let own = usize::from(bytes == LOADERS_ENTRY_BYTES && blocks::is_in_the_loader(caller));
    allocate(&CALLOC, [count, bytes], count.wrapping_sub(own).wrapping_mul(bytes), caller)
});
export!(aligned_alloc, |alignment, bytes, _, caller| allocate(&ALIGNED_ALLOC, [alignment, bytes], bytes, caller));
export!(memalign, |alignment, bytes, _, caller| allocate(&MEMALIGN, [alignment, bytes], bytes, caller));
export!(realloc, |old, bytes, _, caller| reallocate(old, bytes, caller));
export!(posix_memalign, |result, alignment, bytes, caller| {
    is_prepared();
    // SAFETY: these are its own arguments, and on success the first points at the block's address.
    unsafe {
        let error = POSIX_MEMALIGN.call([result, alignment, bytes, 0]);
        if error as c_int == 0 {
            counted(*(result as *const usize), bytes, caller);
        }
        error
    }
});

/// As in Valgrind, it counts as a free and an allocation. The old block stays if it fails.
fn reallocate(old: usize, bytes: usize, caller: u64) -> usize {
    if !is_prepared() {
        return allocate_early(bytes);
    }
    let recorder = recorder();
    let entry = recorder.and_then(|_| Entry::of(old, false));
    let block = entry.and_then(Entry::take);
    // SAFETY: these are its own arguments.
    let new = unsafe { REALLOC.call([old, bytes, 0, 0]) };
    if let (Some(recorder), Some(entry), Some(block)) = (recorder, entry, block) {
        if new == 0 && bytes != 0 { entry.set(block) } else { recorder.freed(old, block) }
    }
    counted(new, bytes, caller)
}

#[unsafe(no_mangle)]
extern "C" fn free(address: usize) {
    let is_early = EARLY_HEAP.0.as_ptr_range().contains(&(address as *const Word));
    if address != 0 && !is_early && is_prepared() {
        forget(address);
        // SAFETY: it is its own argument.
        unsafe { FREE.call([address, 0, 0, 0]) };
    }
}

/// If the operator calls `malloc`, that takes the caller from here.
#[inline(always)]
fn new(next: &Next, [bytes, second, third]: [usize; 3], caller: u64) -> usize {
    is_prepared();
    let caller_of_new = recorder().map(Recorder::caller_of_new);
    // One operator may call another.
    caller_of_new.inspect(|known| known.set(known.get().or(NonZeroU64::new(caller))));
    // SAFETY: these are its own arguments. An exception passes through this frame, which has nothing to clean up.
    let address = unsafe { next.call([bytes, second, third, 0]) };
    if let Some(caller) = caller_of_new.and_then(Cell::take)
        && HAS_OTHER_OPERATORS.load(Relaxed)
    {
        counted(address, bytes, caller.get());
    }
    address
}

#[inline(always)]
fn delete(next: &Next, [address, second, third]: [usize; 3], _caller: u64) -> usize {
    if HAS_OTHER_OPERATORS.load(Relaxed) {
        forget(address);
    }
    // SAFETY: these are its own arguments.
    unsafe { next.call([address, second, third, 0]) }
}

macro_rules! operators {
    ($($kind:ident: $($name:ident)+;)+) => {
        const OPERATORS: &[(extern "C" fn(), &Next)] = &[$($(($name, &$name::NEXT),)+)+];
        $($(
            #[allow(non_snake_case)]
            mod $name {
                pub static NEXT: super::Next = match core::ffi::CStr::from_bytes_with_nul(concat!(stringify!($name), "\0").as_bytes()) {
                    Ok(name) => super::Next::new(name),
                    Err(_) => unreachable!(),
                };
            }
            export!($name, |first, second, third, caller| $kind(&$name::NEXT, [first, second, third], caller));
        )+)+
    };
}

operators! {
    new: _Znwm _Znam _ZnwmRKSt9nothrow_t _ZnamRKSt9nothrow_t _ZnwmSt11align_val_t _ZnamSt11align_val_t
        _ZnwmSt11align_val_tRKSt9nothrow_t _ZnamSt11align_val_tRKSt9nothrow_t;
    delete: _ZdlPv _ZdaPv _ZdlPvm _ZdaPvm _ZdlPvRKSt9nothrow_t _ZdaPvRKSt9nothrow_t _ZdlPvSt11align_val_t
        _ZdaPvSt11align_val_t _ZdlPvmSt11align_val_t _ZdaPvmSt11align_val_t _ZdlPvSt11align_val_tRKSt9nothrow_t
        _ZdaPvSt11align_val_tRKSt9nothrow_t;
}
