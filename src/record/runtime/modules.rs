//! Lists the executable and its libraries for the collector, which may look only after the process is gone.
//!
//! `dlopen` is not wrapped, since it searches the `RUNPATH` of whoever calls it. A plug-in is listed once a call or a
//! sample is seen in it, and before any `dlclose`.

use core::ffi::c_int;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::layout::{MAX_MODULES, Module, Modules, PAGE_BYTES};
use crate::libc::{self, LoadedObject, Next};
use crate::process;
use crate::system::{self, syscall};

const PT_LOAD: u32 = 1;
const AT_BASE: u64 = 7;
const AT_EXECFN: u64 = 31;
const PATH_BYTES: usize = 480;

/// The process's own copy, which a forked child can still read when its parent's block has been freed.
// SAFETY: it is made of atomic words.
static KNOWN: Modules = unsafe { core::mem::zeroed() };
static IS_RESERVED: [AtomicBool; MAX_MODULES] = [const { AtomicBool::new(false) }; MAX_MODULES];
static DLCLOSE: Next = Next::new(c"dlclose");

pub fn list_all() {
    extern "C" fn visit(object: &LoadedObject, _: usize, _: usize) -> c_int {
        // SAFETY: the loader passes that many program headers.
        let segments = unsafe { core::slice::from_raw_parts(object.segments, object.segment_count.into()) };
        let loaded = || segments.iter().filter(|segment| segment.kind == PT_LOAD);
        let start = loaded().map(|segment| segment.address).min().unwrap_or(0) & !(PAGE_BYTES - 1);
        let end = loaded().map(|segment| segment.address + segment.bytes).max().unwrap_or(0);
        if !is_known(object.bias.wrapping_add(start)) {
            add(object.bias.wrapping_add(start), object.bias.wrapping_add(end), object.bias, object.name);
        }
        0
    }
    // SAFETY: the callback has the signature that is asked for.
    unsafe { libc::dl_iterate_phdr(visit, 0) };
}

fn known() -> impl Iterator<Item = &'static Module> {
    KNOWN.list.iter().take(KNOWN.count.load(Relaxed) as usize)
}

fn is_known(address: u64) -> bool {
    known().any(|module| address < module.end.load(Acquire) && address >= module.start.load(Relaxed))
}

/// Lists the module that holds `address`.
pub fn notice(address: u64) {
    if is_known(address) {
        return;
    }
    let Some(find) = libc::_dl_find_object() else { return };
    let mut found = core::mem::MaybeUninit::uninit();
    // SAFETY: it fills in `found` if it succeeds, and the module cannot be unloaded while this thread runs its code.
    unsafe {
        if find(address, found.as_mut_ptr()) == 0 {
            let found = found.assume_init_ref();
            let [bias, name] = *found.link_map;
            system::without_signals(|| add(found.start, found.end, bias, name as *const u8));
        }
    }
}

fn add(start: u64, end: u64, bias: u64, name: *const u8) {
    let shared = process::current().map(|process| &process.modules);
    let Some(module) = next_of(&KNOWN) else {
        shared.and_then(next_of);
        return;
    };
    let path = module.path.as_ptr().cast::<u8>().cast_mut();
    // SAFETY: the loader's names end in a zero byte, and the entry is this thread's alone until `end` is set.
    unsafe { write_path(libc::bytes_of(name), core::slice::from_raw_parts_mut(path, PATH_BYTES - 1)) };
    module.stamp.store(system::file_status(path).map_or(0, |status| status.stamp), Relaxed);
    module.start.store(start, Relaxed);
    module.bias.store(bias, Relaxed);
    module.end.store(end, Release);
    if let Some(shared) = shared {
        append(module, shared);
    }
}

/// The program has no name, the vdso has no folder, and a plug-in's path may be relative.
fn write_path(mut name: &[u8], path: &mut [u8]) {
    // Started as `ld.so PROGRAM`, the process has the loader as its executable.
    if name.is_empty() && libc::getauxval(AT_BASE) == 0 {
        // SAFETY: the kernel always supplies this string, and the loader has made it the program's path.
        name = unsafe { libc::bytes_of(libc::getauxval(AT_EXECFN) as *const u8) };
    }
    let mut length = 0;
    if name.is_empty() {
        // SAFETY: the buffer has the size that is passed.
        unsafe { syscall!(system::READLINK, c"/proc/self/exe".as_ptr(), path.as_mut_ptr(), path.len()) };
    } else if !libc::begins(name, b"/") && !libc::begins(name, b"linux-vdso") {
        // SAFETY: as above. The length counts the zero byte, which becomes the slash.
        length = unsafe { syscall!(system::GETCWD, path.as_mut_ptr(), path.len()) }.unwrap_or(0) as usize;
        if let Some(end) = path.get_mut(length.wrapping_sub(1)) {
            *end = b'/';
        }
    }
    for (to, &from) in path.iter_mut().skip(length).zip(name) {
        // SAFETY: it is a reference. A plain loop would become `memcpy`, which sanitizers replace.
        unsafe { core::ptr::write_volatile(to, from) };
    }
}

fn next_of(modules: &Modules) -> Option<&Module> {
    modules.list.get(modules.count.fetch_add(1, Relaxed) as usize)
}

fn append(module: &Module, modules: &Modules) {
    let Some(copy) = next_of(modules) else { return };
    let fields = [(&copy.start, &module.start), (&copy.bias, &module.bias), (&copy.stamp, &module.stamp)];
    for (to, from) in copy.path.iter().zip(&module.path).chain(fields) {
        to.store(from.load(Relaxed), Relaxed);
    }
    copy.end.store(module.end.load(Relaxed), Release);
}

pub fn copy_to(modules: &Modules) {
    known().filter(|module| module.end.load(Acquire) != 0).for_each(|module| append(module, modules));
}

/// Keeps the addresses of an unloaded plug-in from being used again, so that each has one meaning for good.
fn reserve_if_unloaded(module: &Module, is_reserved: &AtomicBool) {
    let (end, start) = (module.end.load(Acquire), module.start.load(Relaxed));
    let bytes = end.saturating_sub(start);
    // The kernel takes the hint only if the range is free.
    match system::map(start, bytes, 0, system::MAP_FRESH, system::NO_FILE) {
        Some(address) if address == start => is_reserved.store(true, Relaxed),
        // SAFETY: it has just been mapped.
        Some(elsewhere) => unsafe { system::unmap(elsewhere, bytes) },
        None => {}
    }
}

#[unsafe(no_mangle)]
extern "C" fn dlclose(handle: usize) -> c_int {
    process::start();
    if process::current().is_some() {
        list_all();
    }
    // SAFETY: this passes on its own argument.
    let result = unsafe { DLCLOSE.call([handle, 0, 0, 0]) };
    for (module, is_reserved) in known().zip(&IS_RESERVED) {
        if !is_reserved.load(Relaxed) {
            reserve_if_unloaded(module, is_reserved);
        }
    }
    result
}
