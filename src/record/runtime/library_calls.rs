//! Counts calls into shared libraries: finds the moment at which each module's calls can be redirected.

use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::{Acquire, Relaxed};

use crate::elf::Image;
use crate::layout::option;
use crate::modules::{self, Module};
use crate::next::Next;
use crate::redirect::{self, Redirection};
use crate::{arch, count, libc, memory, sandbox, state, timer, wrappers};

/// The modules whose own calls are not counted.
const LEFT_ALONE: [&str; 6] = ["libc.", "libpthread.", "libdl.", "ld-", "linux-vdso", "gmonr-runtime"];
const RTLD_LAZY_IF_LOADED: usize = 5;

static HAS_STARTED: AtomicBool = AtomicBool::new(false);
static DLOPEN: Next = Next::new(c"dlopen");

#[derive(Clone, Copy, PartialEq)]
enum Occasion {
    /// The libraries' constructors have run, and may have started threads.
    Start,
    /// The loader holds its lock, and no code of the new modules has run.
    Load,
    /// Another thread may be running a plug-in, still loading it, or about to unload it.
    Lookup,
}

fn redirect_new_modules(occasion: Occasion) {
    if state::process().is_none() || !memory::has_option(option::COUNTS_LIBRARY_CALLS) || sandbox::is_active() {
        return;
    }
    // A plug-in that failed to load may still be known.
    let listing = modules::list_all();
    for known in modules::known().filter(|known| known.was_in(listing) && known.is_redirected.swap(1, Relaxed) == 0) {
        // SAFETY: opening it again waits until it is relocated, and keeps it loaded.
        unsafe {
            if occasion != Occasion::Lookup {
                redirect_module(known, occasion);
            } else if let handle @ 1.. = DLOPEN.call([known.name.load(Relaxed) as usize, RTLD_LAZY_IF_LOADED, 0, 0]) {
                redirect_module(known, occasion);
                wrappers::DLCLOSE.call([handle, 0, 0, 0]);
            }
        }
    }
}

/// # Safety
/// The module must stay loaded.
unsafe fn redirect_module(known: &Module, occasion: Occasion) -> Option<()> {
    // SAFETY: the caller's promise. The program comes first, and is never unloaded.
    let (image, program): (Image, Image) = unsafe { (known.image()?, modules::known().next()?.image()?) };
    let may_be_running = occasion != Occasion::Load && wrappers::HAS_STARTED_THREADS.load(Acquire);
    if image.is_one_of(&LEFT_ALONE) {
        redirect::bypass_the_plt_of(program, image);
    } else if (Redirection { image, program, may_be_running, before_dlsym }).apply(known).is_none() {
        memory::head()?.uncounted_modules.fetch_add(1, Relaxed);
    }
    Some(())
}

/// Each module's start-up code calls this, once it is relocated and while the loader holds its lock. A program that is
/// linked with `-pg` may export its own.
#[unsafe(no_mangle)]
extern "C" fn __gmon_start__() {
    #[cfg(heap)]
    crate::heap::on_module_start();
    if HAS_STARTED.load(Relaxed) {
        // An old glibc's libpthread takes the signal when it is loaded.
        timer::restore_handler();
        // Before glibc 2.35, a sample cannot tell which module it is in.
        if libc::_dl_find_object().is_none() && state::process().is_some() && !sandbox::is_active() {
            modules::list_all();
        }
        redirect_new_modules(Occasion::Load);
    }
}

pub fn start() {
    redirect_new_modules(Occasion::Start);
    HAS_STARTED.store(true, Relaxed);
}

/// Where `__gmon_start__` is not the runtime's, a plug-in is still mostly entered through a function that `dlsym` has found.
#[unsafe(naked)]
extern "C" fn before_dlsym() {
    extern "C" fn redirect() {
        redirect_new_modules(Occasion::Lookup);
    }
    arch::before_a_stubs_routine!(redirect, count::count_a_library_call)
}
