//! The little that the runtime needs of glibc.

use core::ffi::{c_char, c_int};

pub(crate) use crate::arch::weak_address;

const AT_PAGESZ: u64 = 6;

// The runtime is also loaded beside an older glibc, as in a container, or beside musl. So it is not linked with the C
// library, which would tie these names to versions, and those that only glibc has are weak. Before 2.34, glibc
// kept most functions for threads and plug-ins in other libraries, which a program may load late or never.
unsafe extern "C" {
    static environ: *const *const u8;
    safe fn __errno_location() -> *mut c_int;
    pub safe fn getauxval(key: u64) -> u64;
    fn dl_iterate_phdr(visit: extern "C" fn(&LoadedObject, usize, usize) -> c_int, data: usize) -> c_int;
    pub safe fn pthread_self() -> u64;
}

/// Defines a function that gives a symbol's address, or `None` where the C library lacks it.
macro_rules! weak {
    ($(#[$doc:meta])* $name:ident: $pointer:ty) => {
        $(#[$doc])*
        pub fn $name() -> Option<$pointer> {
            // SAFETY: the loader has stored null there, or the address of a thing of that type.
            unsafe { core::mem::transmute::<usize, Option<$pointer>>($crate::libc::weak_address!($name)) }
        }
    };
}
#[cfg(heap)]
pub(crate) use weak;

weak!(__libc_stack_end: &'static u64);
weak!(dlsym: unsafe extern "C" fn(handle: isize, name: *const c_char) -> usize);
weak!(dlerror: extern "C" fn() -> usize);
weak!(_r_debug: &'static LoaderState);
weak!(__register_atfork: unsafe extern "C" fn(prepare: usize, parent: usize, child: extern "C" fn(), library: usize));
weak! {
    /// It takes no lock, and came with glibc 2.35.
    _dl_find_object: unsafe extern "C" fn(address: u64, found: *mut FoundObject) -> c_int
}

/// The start of `struct r_debug`.
#[repr(C)]
pub struct LoaderState {
    _version: c_int,
    pub first: Option<&'static LinkMap>,
}

/// The start of `struct link_map`.
#[repr(C)]
pub struct LinkMap {
    pub bias: u64,
    pub name: *const u8,
    pub dynamic: u64,
    pub next: Option<&'static LinkMap>,
}

/// `struct dl_find_object`.
#[repr(C)]
pub struct FoundObject {
    _flags: u64,
    pub start: u64,
    pub end: u64,
    pub link_map: &'static LinkMap,
    _rest: [u64; 9],
}

/// `struct dl_phdr_info`.
#[repr(C)]
pub struct LoadedObject {
    pub bias: u64,
    pub name: *const u8,
    pub segments: *const u8,
    pub segment_count: u16,
    /// How many modules have been loaded so far.
    pub loads: u64,
    _unloads_and_module: [u64; 2],
    /// The calling thread's, or zero.
    pub thread_variables: u64,
}

type Visit<'v> = &'v mut dyn FnMut(&LoadedObject);

/// It takes a lock, which in a forked child may be held by a thread that is no more.
pub fn for_each_object(mut visit: Visit) {
    extern "C" fn call(object: &LoadedObject, _: usize, visit: usize) -> c_int {
        // SAFETY: it is the address that is passed below.
        unsafe { (*(visit as *mut Visit))(object) };
        0
    }
    // SAFETY: the callback has the signature that is asked for.
    unsafe { dl_iterate_phdr(call, &raw mut visit as usize) };
}

pub fn page_bytes() -> u64 {
    getauxval(AT_PAGESZ)
}

/// Turns the kernel's negative error number into -1 and `errno`.
pub fn with_errno(result: c_int) -> c_int {
    if result >= 0 {
        return result;
    }
    // SAFETY: it is this thread's `errno`.
    unsafe { *__errno_location() = -result };
    -1
}

/// False while the loader still relocates the program, when it may already call counted code that picks an IFUNC.
pub fn has_started() -> bool {
    // SAFETY: only the pointer is read.
    unsafe { !environ.is_null() }
}

/// The bytes of a C string. A loop that the compiler could see through would become `strlen`, which programs replace.
///
/// # Safety
/// The string must end in a zero byte, and outlive the result.
pub unsafe fn bytes_of<'a>(text: *const u8) -> &'a [u8] {
    let mut length = 0;
    // SAFETY: the caller's promise.
    unsafe {
        while text.add(length).read_volatile() != 0 {
            length += 1;
        }
        core::slice::from_raw_parts(text, length)
    }
}

/// # Safety
/// `text` must end in a zero byte, and `other` must have none.
pub unsafe fn is_equal(text: *const u8, other: &[u8]) -> bool {
    // SAFETY: the comparison stops at the first difference, and so at the end of `text`.
    other.iter().chain(&[0]).enumerate().all(|(index, &byte)| unsafe { text.add(index).read_volatile() } == byte)
}

/// Unlike `starts_with`, this does not become a call to `memcmp`.
pub fn begins(text: &[u8], start: &[u8]) -> bool {
    text.len() >= start.len() && text.iter().zip(start).all(|(left, right)| left == right)
}

/// Unlike `copy_from_slice`, this does not become a call to `memcpy`, which sanitizers replace.
pub fn copy_bytes(room: &mut [u8], bytes: impl IntoIterator<Item = u8>) {
    for (to, from) in room.iter_mut().zip(bytes) {
        // SAFETY: it is a reference.
        unsafe { core::ptr::write_volatile(to, from) };
    }
}

pub fn digits<const BASE: u64>(number: u64) -> impl Iterator<Item = u8> {
    let places = (0..=number.max(1).ilog(BASE)).rev();
    places.map(move |place| b"0123456789abcdef"[(number / BASE.pow(place) % BASE) as usize])
}

/// Shells replace `getenv` with one that does not work before their `main`.
pub fn variable(name: &str) -> Option<&'static [u8]> {
    // SAFETY: `environ` is null, or a list of C strings that ends in a null pointer.
    unsafe {
        let mut entry = environ;
        while let Some(&text) = entry.as_ref().filter(|text| !text.is_null()) {
            let text = bytes_of(text);
            if let Some([b'=', value @ ..]) = text.get(name.len()..)
                && begins(text, name.as_bytes())
            {
                return Some(value);
            }
            entry = entry.add(1);
        }
    }
    None
}
