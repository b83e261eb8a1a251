//! Records the heap: every allocation is counted, and some are sampled with their stacks.

mod allocator;
pub mod blocks;
mod calls;
mod distance;
mod entry;
mod every_block;
mod exit;
mod imports;
mod interfaces;
mod libraries;
mod limit;
mod live;
mod lost;
pub mod pause;
mod reader;
mod retained;
mod roots;
mod sampler;
mod shadow;
mod table;

use core::sync::atomic::AtomicU8;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::elf::Image;
use crate::libc::{self, weak};
use crate::{process, state};

static STAGE: AtomicU8 = AtomicU8::new(UNPREPARED);
const UNPREPARED: u8 = 0;
const PREPARING: u8 = 1;
const READY: u8 = 2;

weak!(__tsan_init: extern "C" fn());

/// For the runtime's constructor, unless an allocation has come first.
pub fn prepare() {
    if STAGE.compare_exchange(UNPREPARED, PREPARING, Acquire, Relaxed).is_ok() {
        blocks::prepare(is_first_allocator());
        libc::for_each_object(&mut |object| libraries::add(object, false));
        allocator::prepare();
        process::start();
        if state::heap().is_some() {
            imports::rebind_at_start();
        }
        STAGE.store(READY, Release);
    }
}

/// ThreadSanitizer allocates as it starts, when its wrappers of the loader's functions do not work yet.
#[inline(always)]
fn is_ready() -> bool {
    #[cold]
    fn prepare_early() -> bool {
        if __tsan_init().is_none() {
            prepare();
        }
        STAGE.load(Acquire) == READY
    }
    STAGE.load(Acquire) == READY || prepare_early()
}

/// Whether calls of `malloc` come to the runtime at all.
fn is_first_allocator() -> bool {
    let mut first = None;
    libc::for_each_object(&mut |object| first = first.or(Image::of(object).exports(b"malloc")));
    first == Some(allocator::MALLOC.wrapper as usize)
}

/// For each module that the loader has relocated and is about to initialise.
pub fn on_module_start() {
    if libc::has_started() && is_ready() && state::heap().is_some() {
        imports::rebind_new_modules();
    }
}
