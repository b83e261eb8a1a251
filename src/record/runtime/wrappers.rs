//! Wraps the functions of glibc that start a thread, unload a module, lock memory or run another program.

use core::ffi::c_int;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Release};
use core::sync::atomic::{AtomicBool, AtomicUsize};

use crate::attributes::{self, Attributes};
use crate::elf::Image;
use crate::layout::option;
use crate::next::{Next, named_like};
use crate::{arch, libc, locking, memory, modules, process, redirect, sandbox, state, system, threads, timer};

const EAGAIN: c_int = 11;
const SIGEV_THREAD: u32 = 2;

static PTHREAD_CREATE: Next = Next::new(c"pthread_create");
static THRD_CREATE: Next = Next::new(c"thrd_create");
static TIMER_CREATE: Next = Next::new(c"timer_create");
static MQ_NOTIFY: Next = Next::new(c"mq_notify");
static MLOCKALL: Next = Next::new(c"mlockall");
pub static DLCLOSE: Next = Next::new(c"dlclose");

pub static HAS_STARTED_THREADS: AtomicBool = AtomicBool::new(false);

/// The functions that the program wants called in threads that glibc starts, each behind its entry in `NOTIFIERS`.
static NOTIFIED: [AtomicUsize; 8] = [const { AtomicUsize::new(0) }; 8];
const NOTIFIERS: [extern "C" fn(usize); 8] =
    [notify::<0>, notify::<1>, notify::<2>, notify::<3>, notify::<4>, notify::<5>, notify::<6>, notify::<7>];

/// Beside musl, looking a function up takes the loader's lock, which is best done before there are threads or forks.
pub fn prepare() {
    for next in EXECS.iter().copied().chain([&PTHREAD_CREATE]) {
        next.find();
    }
    let optional = [&PTHREAD_CREATE, &THRD_CREATE, &TIMER_CREATE, &MQ_NOTIFY, &DLCLOSE];
    if optional.iter().any(|next| next.find() == 0) {
        libc::for_each_object(&mut |object| clear_weak_references(Image::of(object), &optional));
    }
    // It came with glibc 2.28, so a plug-in may bring a substitute.
    if THRD_CREATE.find() == 0 {
        THRD_CREATE.hide();
    }
}

/// A module asks whether a library is loaded by a weak reference to one of its functions, and must not find a wrapper.
fn clear_weak_references(image: Image, wrapped: &[&Next]) {
    for import in image.imports().filter(|import| import.kind == arch::GLOB_DAT) {
        if wrapped.iter().any(|next| import.is_named(next.name()) && next.find() == 0) {
            // SAFETY: without the runtime, the loader would have stored the same.
            unsafe { redirect::set_slot(image, import.slot, 0) };
        }
    }
}

/// `create` is given the routine and the argument to start with, and returns zero if it succeeds.
fn create_recorded(
    start: [usize; 2],
    attributes: Option<&Attributes>,
    create: impl FnOnce([usize; 2]) -> c_int,
) -> c_int {
    process::start();
    HAS_STARTED_THREADS.store(true, Release);
    if state::process().is_none() {
        return create(start);
    }
    threads::prepare();
    let stack_bytes = attributes::stack_bytes(attributes);
    let Some(thread) = threads::create(stack_bytes) else { return create(start) };
    thread.start.set(start);
    thread.stack_bytes.set(stack_bytes);
    if let Some(creator) = state::thread() {
        creator.settle_heap();
    }
    let result = create([threads::enter as *const () as usize, &raw const *thread as usize]);
    timer::install_handler();
    if result != 0 {
        // SAFETY: it never started.
        unsafe { threads::release(thread) };
    }
    result
}

#[unsafe(no_mangle)]
extern "C" fn pthread_create(id: usize, attributes: Option<&Attributes>, routine: usize, argument: usize) -> c_int {
    if PTHREAD_CREATE.find() == 0 {
        return EAGAIN;
    }
    let address = attributes.map_or(0, |attributes| &raw const *attributes as usize);
    // SAFETY: these are its arguments.
    create_recorded([routine, argument], attributes, |[routine, argument]| unsafe {
        PTHREAD_CREATE.call([id, address, routine, argument]) as c_int
    })
}

#[unsafe(no_mangle)]
extern "C" fn thrd_create(id: usize, routine: usize, argument: usize) -> c_int {
    // SAFETY: these are its arguments.
    let create = |[routine, argument]: [usize; 2]| unsafe { THRD_CREATE.call([id, routine, argument, 0]) as c_int };
    // A substitute calls `pthread_create`, and may have another number for success.
    if THRD_CREATE.is_glibcs() {
        create_recorded([routine, argument], None, create)
    } else {
        create([routine, argument])
    }
}

/// `struct sigevent`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Notification {
    _value_and_signal: [u32; 3],
    kind: u32,
    function: usize,
    _rest: [u64; 5],
}

extern "C" fn notify<const INDEX: usize>(value: usize) {
    process::start();
    if state::process().is_some() {
        system::without_signals(|| state::thread().or_else(threads::adopt));
    }
    // SAFETY: the program gave it to be called so.
    unsafe { core::mem::transmute::<usize, extern "C" fn(usize)>(NOTIFIED[INDEX].load(Acquire))(value) }
}

/// Passes `call` the address of a notification whose thread will be recorded, or else of the one that was asked for.
fn with_recorded_notification(asked: Option<&Notification>, call: impl FnOnce(usize) -> usize) -> c_int {
    let Some(mut notification) = asked.copied() else { return call(0) as c_int };
    let function = notification.function;
    let has_or_takes = |entry: &AtomicUsize| {
        entry.compare_exchange(0, function, AcqRel, Acquire).err().is_none_or(|it| it == function)
    };
    if notification.kind == SIGEV_THREAD
        && let Some(index) = NOTIFIED.iter().position(has_or_takes)
    {
        notification.function = NOTIFIERS[index] as usize;
    }
    call(&raw const notification as usize) as c_int
}

/// Its oldest version gives another kind of id, which the caller's own version of `timer_settime` expects.
#[unsafe(no_mangle)]
#[unsafe(naked)]
extern "C" fn timer_create() {
    extern "C" fn body(clock: usize, notification: Option<&Notification>, id: usize, caller: f64) -> c_int {
        // SAFETY: every version takes these arguments.
        let create: extern "C" fn(usize, usize, usize) -> usize =
            unsafe { core::mem::transmute(TIMER_CREATE.find_for(caller.to_bits())) };
        with_recorded_notification(notification, |notification| create(clock, notification, id))
    }
    arch::with_return_address!(body)
}

#[unsafe(no_mangle)]
extern "C" fn mq_notify(queue: usize, notification: Option<&Notification>) -> c_int {
    // SAFETY: these are its arguments.
    with_recorded_notification(notification, |notification| unsafe { MQ_NOTIFY.call([queue, notification, 0, 0]) })
}

#[unsafe(no_mangle)]
extern "C" fn dlclose(handle: usize) -> c_int {
    process::start();
    let is_recorded = state::process().is_some();
    if is_recorded {
        modules::list_all();
    }
    // SAFETY: this passes on its own argument.
    let result = unsafe { DLCLOSE.call([handle, 0, 0, 0]) } as c_int;
    if is_recorded {
        modules::remove_unloaded();
    }
    result
}

/// Linux discards a timer's pending signal at `exec`. gVisor does not, and the signal would kill the new program.
macro_rules! execs {
    ($($name:ident)+) => {
        [$({
            static NEXT: Next = named_like!($name);
            #[unsafe(no_mangle)]
            #[unsafe(naked)]
            extern "C" fn $name() {
                extern "C" fn choose() -> usize {
                    if memory::has_option(option::SIGNALS_OUTLAST_EXEC) {
                        timer::postpone();
                    }
                    NEXT.find()
                }
                arch::detour!(choose)
            }
            &NEXT
        }),+]
    };
}

static EXECS: [&Next; 8] = execs!(execl execle execlp execv execve execvp execvpe fexecve);

#[unsafe(no_mangle)]
extern "C" fn mlockall(flags: c_int) -> c_int {
    // A sanitizer's does nothing, since it could never lock its terabytes of shadow memory.
    let can_choose = memory::head().is_some() && !sandbox::is_active() && MLOCKALL.is_glibcs();
    match locking::lock_current_mappings(flags, can_choose) {
        // SAFETY: it takes no pointer.
        Ok(rest) => unsafe { MLOCKALL.call([rest as usize, 0, 0, 0]) as c_int },
        Err(result) => libc::with_errno(result as c_int),
    }
}
