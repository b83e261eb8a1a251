//! Finds the function that the program would have called, if the runtime did not wrap it.
//!
//! `dlsym(RTLD_NEXT)` does not serve. Before glibc 2.36 it gives a function's oldest version, it skips hidden versions,
//! and it may allocate or wait for the loader's lock.

use core::ffi::CStr;
use core::iter::successors;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use crate::dynamic::{Dynamic, Version};
use crate::elf::{self, Image};
use crate::libc::{self, LinkMap};
use crate::system::{READ, WRITE, protect};

const RTLD_NEXT: isize = -1;

/// A function of the same name in a later library. Assembly reads the address as the first word.
#[repr(C)]
pub struct Next {
    address: AtomicUsize,
    name: &'static CStr,
}

/// The [`Next`] for a function that a macro defines.
macro_rules! named_like {
    ($name:ident) => {
        match core::ffi::CStr::from_bytes_with_nul(concat!(stringify!($name), "\0").as_bytes()) {
            Ok(name) => Next::new(name),
            Err(_) => unreachable!(),
        }
    };
}
pub(crate) use named_like;

/// In the order of the loader's search, from the program on. Those that were there at the start are never unloaded.
fn link_maps() -> impl Iterator<Item = &'static LinkMap> {
    successors(libc::_r_debug().and_then(|debug| debug.first), |map| map.next)
}

/// Only glibc lists it.
fn own_link_map() -> Option<&'static LinkMap> {
    unsafe extern "C" {
        static _DYNAMIC: u8;
    }
    link_maps().find(|map| map.dynamic == &raw const _DYNAMIC as u64)
}

fn symbols_of(map: &LinkMap) -> Option<Dynamic> {
    // SAFETY: the loader has filled both in.
    (map.dynamic != 0).then(|| unsafe { Dynamic::at(map.dynamic, map.bias) })
}

/// A program without one may have a thread pointer, signals and threads that are all its own.
pub fn program_uses_the_c_library() -> bool {
    link_maps().next().and_then(symbols_of).is_some_and(|program| program.needs("libc."))
}

/// The function that a call of that name reaches.
pub fn first_definition(name: &[u8]) -> Option<usize> {
    link_maps().find_map(|map| symbols_of(map)?.function(name, Version::Default))
}

impl Next {
    pub const fn new(name: &'static CStr) -> Self {
        Self { address: AtomicUsize::new(0), name }
    }

    pub fn name(&self) -> &'static [u8] {
        self.name.to_bytes()
    }

    /// The module that has the function, and its address.
    fn search(&self, version: Version) -> Option<(&'static LinkMap, usize)> {
        let mut later = successors(own_link_map()?.next, |map| map.next);
        later.find_map(|map| Some((map, symbols_of(map)?.function(self.name(), version)?)))
    }

    /// The default version, or zero if no library has the function.
    #[inline(always)]
    pub fn find(&self) -> usize {
        match self.address.load(Relaxed) {
            0 => self.look_up(),
            address => address,
        }
    }

    #[cold]
    fn look_up(&self) -> usize {
        let address = match own_link_map() {
            Some(_) => self.search(Version::Default).map_or(0, |(_, address)| address),
            None => self.look_up_beside_musl().unwrap_or(0),
        };
        self.address.store(address, Relaxed);
        address
    }

    fn look_up_beside_musl(&self) -> Option<usize> {
        // SAFETY: the name ends in a zero byte.
        let address = unsafe { libc::dlsym()?(RTLD_NEXT, self.name.as_ptr()) };
        if address == 0 {
            // Or the program would find this error.
            libc::dlerror()?();
        }
        Some(address)
    }

    /// For a function whose versions differ: the one that the code at `caller` was linked with. After a tail call that
    /// code may know nothing of it, and then the first module that imports it decides.
    pub fn find_for(&self, caller: u64) -> usize {
        let version_in = |image: Image| image.dynamic()?.version_of_import(self.name());
        let of_the_caller = elf::find_in_images(|image| image.span().contains(&caller).then(|| version_in(image))?);
        let version = of_the_caller.or_else(|| elf::find_in_images(version_in));
        version.and_then(|version| self.search(version)).map_or_else(|| self.find(), |(_, address)| address)
    }

    /// Another library's function of that name may do something else.
    pub fn is_glibcs(&self) -> bool {
        // SAFETY: the loader's names end in a zero byte.
        let path_of = |map: &LinkMap| unsafe { libc::bytes_of(map.name) };
        self.search(Version::Default).is_some_and(|(map, _)| elf::is_one_of(path_of(map), &["libc.", "libpthread."]))
    }

    /// Keeps the loader from finding the runtime's function of this name. It skips a symbol whose value is zero.
    pub fn hide(&self) {
        let own = own_link_map().and_then(symbols_of).and_then(|own| own.definition(self.name(), Version::Default));
        let Some(value) = own.map(|symbol| &raw const symbol.value as u64) else { return };
        let page = value & !(libc::page_bytes() - 1);
        if protect(&(page..page + 1), READ | WRITE).is_some() {
            // SAFETY: the symbol is the runtime's own, in a page that holds no code.
            unsafe { (value as *mut u64).write_volatile(0) };
            protect(&(page..page + 1), READ);
        }
    }

    /// # Safety
    /// The arguments must be the function's own, followed by any others. Its result must fit in a register.
    #[inline(always)]
    pub unsafe fn call(&self, [first, second, third, fourth]: [usize; 4]) -> usize {
        // SAFETY: a later library defines each of these functions, and integers and pointers are passed alike.
        let function: extern "C" fn(usize, usize, usize, usize) -> usize = unsafe { core::mem::transmute(self.find()) };
        function(first, second, third, fourth)
    }
}
