//! Defines `malloc`, `operator new` and their kin, so that the loader binds the program's calls to the runtime.

use core::num::NonZeroU64;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::calls::{IS_READY, allocate, allocate_into, forget, reallocate, recorder, whole_pages};
use super::imports::{self, Export};
use super::{blocks, libraries};
use crate::elf::find_in_images;
use crate::libc::{self, weak};
use crate::next::{Next, named_like};
use crate::{arch, process, state};

const LOADERS_ENTRY_BYTES: usize = 16;

/// The standard library's operators call `malloc` and `free`, which count the block. Those of jemalloc do not.
static HAS_OTHER_OPERATORS: AtomicBool = AtomicBool::new(false);
static HAS_BEGUN_TO_PREPARE: AtomicBool = AtomicBool::new(false);

weak!(__tsan_init: extern "C" fn());

/// Defines a function that passes `$body` the next definition, up to three arguments, and its return address.
macro_rules! export {
    ($name:ident, |$next:ident, $arguments:pat_param, $caller:pat_param| $body:expr) => {{
        static EXPORT: Export = Export { wrapper: $name, next: named_like!($name) };
        #[unsafe(no_mangle)]
        #[unsafe(naked)]
        extern "C" fn $name() {
            extern "C" fn body(first: usize, second: usize, third: usize, caller: f64) -> usize {
                if !IS_READY.load(Acquire) {
                    prepare_early();
                }
                // SAFETY: these are its own arguments. No frame of the runtime has anything to clean up, so
                // `std::bad_alloc` passes through them by their unwind tables alone.
                let $next = || unsafe { EXPORT.next.call([first, second, third, 0]) };
                let ($arguments, $caller) = ([first, second, third], caller.to_bits());
                $body
            }
            arch::with_return_address!(body)
        }
        &EXPORT
    }};
}

static MALLOC: &Export = export!(malloc, |next, [bytes, ..], caller| allocate(caller, next, |_| bytes));

pub static FUNCTIONS: [&Export; 10] = [
    MALLOC,
    export!(calloc, |next, [count, bytes, _], caller| {
        // The loader's table for each thread has one entry that is there only for the runtime's own variables.
        let own = || usize::from(bytes == LOADERS_ENTRY_BYTES && libraries::is_in_the_loader(caller));
        allocate(caller, next, |_| count.wrapping_sub(own()).wrapping_mul(bytes))
    }),
    export!(realloc, |next, [old, bytes, _], caller| reallocate(old, bytes, caller, next)),
    export!(free, |next, [address, ..], _| {
        forget(address);
        next()
    }),
    export!(aligned_alloc, |next, [_, bytes, _], caller| allocate(caller, next, |_| bytes)),
    export!(memalign, |next, [_, bytes, _], caller| allocate(caller, next, |_| bytes)),
    // Before glibc 2.25, the loader takes the variables of threads from it.
    export!(__libc_memalign, |next, [_, bytes, _], caller| allocate(caller, next, |_| bytes)),
    export!(posix_memalign, |next, [result, _, bytes], caller| {
        // SAFETY: on success the first argument points at the block's address.
        unsafe { allocate_into(result, bytes, caller, next) }
    }),
    export!(valloc, |next, [bytes, ..], caller| allocate(caller, next, |_| bytes)),
    export!(pvalloc, |next, [bytes, ..], caller| allocate(caller, next, |_| whole_pages(bytes))),
];

/// If the operator calls `malloc`, that takes the caller from here.
#[inline(always)]
fn new(next: impl Fn() -> usize, bytes: usize, caller: u64) -> usize {
    let Some(recorder) = recorder() else { return next() };
    let caller_of_new = &recorder.own().caller_of_new;
    // One operator may call another.
    caller_of_new.set(caller_of_new.get().or(NonZeroU64::new(caller)));
    let address = next();
    if let Some(caller) = caller_of_new.take()
        && address != 0
        && HAS_OTHER_OPERATORS.load(Relaxed)
    {
        recorder.allocated(address as u64, bytes as u64, caller.get());
    }
    address
}

#[inline(always)]
fn delete(next: impl Fn() -> usize, address: usize, _caller: u64) -> usize {
    if HAS_OTHER_OPERATORS.load(Relaxed) {
        forget(address);
    }
    next()
}

macro_rules! operators {
    ($kind:ident: $($name:ident)+) => {
        &[$(export!($name, |next, [first, ..], caller| $kind(next, first, caller))),+]
    };
}

static NEW: &[&Export] = operators!(new:
    _Znwm _Znam _ZnwmRKSt9nothrow_t _ZnamRKSt9nothrow_t _ZnwmSt11align_val_t _ZnamSt11align_val_t
    _ZnwmSt11align_val_tRKSt9nothrow_t _ZnamSt11align_val_tRKSt9nothrow_t
);
static DELETE: &[&Export] = operators!(delete:
    _ZdlPv _ZdaPv _ZdlPvm _ZdaPvm _ZdlPvRKSt9nothrow_t _ZdaPvRKSt9nothrow_t _ZdlPvSt11align_val_t
    _ZdaPvSt11align_val_t _ZdlPvmSt11align_val_t _ZdaPvmSt11align_val_t _ZdlPvSt11align_val_tRKSt9nothrow_t
    _ZdaPvSt11align_val_tRKSt9nothrow_t
);

/// For the runtime's constructor, unless an allocation has come first.
pub fn prepare() {
    if HAS_BEGUN_TO_PREPARE.swap(true, Acquire) {
        return;
    }
    blocks::prepare(find_in_images(|image| image.exports(b"malloc")) == Some(MALLOC.wrapper as usize));
    libc::for_each_object(&mut |object| libraries::add(object, false));
    prepare_operators();
    process::start();
    if state::heap().is_some() {
        imports::rebind_at_start(&FUNCTIONS);
    }
    IS_READY.store(true, Release);
}

/// ThreadSanitizer allocates as it starts, when its wrappers of the loader's functions do not work yet.
#[cold]
fn prepare_early() {
    if __tsan_init().is_none() {
        prepare();
    }
}

/// For each module that the loader has relocated and is about to initialise.
pub fn on_module_start() {
    if libc::has_started() {
        prepare_early();
    }
    if IS_READY.load(Acquire) && state::heap().is_some() {
        imports::rebind_new_modules(&FUNCTIONS);
    }
}

/// A C++ plug-in of a C program must find its own operators, and not ones that have nothing to pass its calls on to.
fn prepare_operators() {
    let other_operator = find_in_images(|image| {
        let is_other = !image.name().is_empty() && !image.is_one_of(&["gmonr-runtime", "libstdc++", "libc++"]);
        is_other.then(|| NEW.iter().chain(DELETE).find_map(|it| image.exports(it.next.name())))?
    });
    let has_other_operators = other_operator.is_some();
    HAS_OTHER_OPERATORS.store(has_other_operators, Relaxed);
    for (operators, are_needed) in [(NEW, true), (DELETE, has_other_operators)] {
        for operator in operators.iter().filter(|operator| operator.next.find() == 0 || !are_needed) {
            operator.next.hide();
        }
    }
}
