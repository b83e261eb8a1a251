//! Where the libraries lie that keep blocks of their own to the end.

use core::ops::Range;
use core::sync::atomic::Ordering::Relaxed;

use crate::elf::Image;
use crate::layout::Word;
use crate::libc::LoadedObject;

const PT_TLS: u32 = 7;

const NAMES: [&str; 8] =
    ["ld-", "libtcmalloc", "libc.", "libpthread.", "libstdc++", "libc++", "libgfortran", "libgomp"];
const LOADER: usize = 0;
const TCMALLOC: usize = 1;
const LIBC: usize = 2;

/// A library that has one of these is an allocator. Another's `tc_new` or `vfree` may do anything.
const MARKS_OF_AN_ALLOCATOR: [&str; 4] = ["malloc", "mallocx", "mi_malloc", "tc_malloc"];

/// Each is a start and a size.
type Spans = [[Word; 2]; NAMES.len()];
static CODE_AND_DATA: Spans = [const { [const { Word::new(0) }; 2] }; NAMES.len()];
static VARIABLES: Spans = [const { [const { Word::new(0) }; 2] }; NAMES.len()];
/// These start from [`thread_base`].
static THREAD_VARIABLES: Spans = [const { [const { Word::new(0) }; 2] }; NAMES.len()];

static END_OF_PROGRAM: Word = Word::new(0);

/// The loader's count of the modules that it has loaded, as far as they have been rebound.
pub static LOADS: Word = Word::new(0);

/// Who asked for a block.
#[derive(Clone, Copy, PartialEq)]
pub enum Owner {
    Program,
    Library,
    /// The loader and tcmalloc keep their own records where nothing can find them.
    System,
}

fn store(span: &[Word; 2], range: Range<u64>) {
    span[0].store(range.start, Relaxed);
    span[1].store(range.end.wrapping_sub(range.start), Relaxed);
}

fn load([start, bytes]: &[Word; 2], base: u64) -> Range<u64> {
    let start = base.wrapping_add(start.load(Relaxed));
    start..start + bytes.load(Relaxed)
}

pub fn add(object: &LoadedObject, is_plugin: bool) {
    let image = Image::of(object);
    if image.name().is_empty() && END_OF_PROGRAM.load(Relaxed) == 0 {
        END_OF_PROGRAM.store(image.span().end, Relaxed);
    }
    let Some(index) = NAMES.iter().position(|&name| image.is_one_of(&[name])) else { return };
    store(&CODE_AND_DATA[index], image.span());
    if let Some(first) = image.loaded().find(|segment| segment.is_writable()) {
        store(&VARIABLES[index], image.range_of(first).start..image.span().end);
    }
    // Only a library that was there at the start has them at the same place in every thread.
    if let Some(segment) = image.segments.iter().find(|segment| segment.kind == PT_TLS && !is_plugin) {
        let offset = object.thread_variables.wrapping_sub(thread_base());
        store(&THREAD_VARIABLES[index], offset..offset.wrapping_add(segment.bytes));
    }
}

#[inline(always)]
fn library_at(address: u64) -> Option<usize> {
    CODE_AND_DATA.iter().position(|[start, bytes]| address.wrapping_sub(start.load(Relaxed)) < bytes.load(Relaxed))
}

#[inline(always)]
pub fn owner_of(caller: u64) -> Owner {
    match library_at(caller) {
        None => Owner::Program,
        Some(LOADER | TCMALLOC) => Owner::System,
        Some(_) => Owner::Library,
    }
}

pub fn is_an_allocator(image: Image) -> bool {
    !image.is_one_of(&["gmonr-runtime"])
        && MARKS_OF_AN_ALLOCATOR.iter().any(|it| image.exports(it.as_bytes()).is_some())
}

pub fn is_in_the_loader(address: u64) -> bool {
    library_at(address) == Some(LOADER)
}

pub fn span_of_libc() -> Range<u64> {
    load(&CODE_AND_DATA[LIBC], 0)
}

pub fn end_of_program() -> u64 {
    END_OF_PROGRAM.load(Relaxed)
}

/// Those of all the libraries, and the calling thread's.
pub fn variables() -> impl Iterator<Item = Range<u64>> {
    let of_this_thread = THREAD_VARIABLES.iter().map(|span| load(span, thread_base()));
    VARIABLES.iter().map(|span| load(span, 0)).chain(of_this_thread)
}

/// An address at a fixed distance from this thread's variables. An old glibc's `pthread_self` is 0 without libpthread.
fn thread_base() -> u64 {
    crate::arch::thread_words().as_ptr() as u64
}
