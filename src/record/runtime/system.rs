//! Linux's system calls.

use crate::arch::{self, call};
use crate::layout::Word;

pub const READ: u64 = 1;
pub const WRITE: u64 = 2;
pub const EXECUTE: u64 = 4;
pub const MAP_SHARED: u64 = 1;
/// Private, anonymous, and with no swap reserved.
pub const MAP_FRESH: u64 = 0x4022;
pub const MREMAP_MAYMOVE: u64 = 1;
pub const NO_FILE: u64 = u64::MAX;
pub const SIGSET_BYTES: u64 = 8;

const MAP_FIXED_NOREPLACE: u64 = 0x10_0000;
pub const AT_FDCWD: i64 = -100;
const O_CLOEXEC: u64 = 0o2_000_000;
const ESRCH: i64 = 3;
const SIG_SETMASK: u64 = 2;

/// Makes a system call, and gives `None` if it fails. Missing arguments are zero.
macro_rules! syscall {
    ($name:ident $(, $argument:expr)*) => {
        u64::try_from($crate::system::call_for_error($crate::arch::call::$name, &[$($argument as u64),*])).ok()
    };
}
pub(crate) use syscall;

/// A negative result is an error's number.
///
/// # Safety
/// The arguments must be what the call's manual page asks for.
#[inline(always)]
pub unsafe fn call_for_error(number: u64, arguments: &[u64]) -> i64 {
    // SAFETY: the caller's promise.
    unsafe { arch::system_call(number, |index| arguments.get(index).copied().unwrap_or(0)) }
}

pub fn pid() -> u64 {
    // SAFETY: it takes no arguments.
    unsafe { syscall!(GETPID) }.unwrap_or(0)
}

pub fn tid() -> u64 {
    // SAFETY: it takes no arguments.
    unsafe { syscall!(GETTID) }.unwrap_or(0)
}

pub fn thread_is_gone(tid: u64) -> bool {
    // SAFETY: signal 0 is not sent.
    unsafe { call_for_error(call::TGKILL, &[pid(), tid, 0]) == -ESRCH }
}

#[derive(Clone, Copy)]
pub enum Clock {
    Monotonic = 1,
    /// The thread's CPU time as the tick charges it, which `getrusage` divides into user and system time.
    Charged = -4,
    ChargedToUser = -3,
}

pub fn nanoseconds(clock: Clock) -> u64 {
    let mut time = [0u64; 2];
    // SAFETY: that is a `timespec`.
    unsafe { syscall!(CLOCK_GETTIME, clock as i64, time.as_mut_ptr()) };
    time[0] * 1_000_000_000 + time[1]
}

pub fn sleep_a_millisecond() {
    sleep(1_000_000);
}

/// For less than a second.
pub fn sleep(nanoseconds: u64) {
    let time = [0, nanoseconds];
    // SAFETY: that is a `timespec`.
    unsafe { syscall!(NANOSLEEP, time.as_ptr()) };
}

pub enum Resource {
    Stack = 3,
    AddressSpace = 9,
}

pub fn limit(resource: Resource) -> u64 {
    let mut limits = [u64::MAX; 2];
    // SAFETY: that is an `rlimit`.
    unsafe { syscall!(GETRLIMIT, resource, limits.as_mut_ptr()) };
    limits[0]
}

pub fn map(bytes: u64, protection: u64, flags: u64, file: u64) -> Option<u64> {
    // SAFETY: the kernel chooses the place, so nothing is replaced.
    unsafe { syscall!(MMAP, 0, bytes, protection, flags, file) }
}

/// Fails if any of the range is in use.
pub fn map_at(address: u64, bytes: u64, protection: u64) -> Option<u64> {
    // SAFETY: nothing is replaced. Before Linux 4.17 the address is only a hint, and another range is given back at once.
    unsafe {
        let found = syscall!(MMAP, address, bytes, protection, MAP_FRESH | MAP_FIXED_NOREPLACE, NO_FILE)?;
        if found != address {
            unmap(found, bytes);
        }
        (found == address).then_some(address)
    }
}

/// # Safety
/// Nothing may use the range afterwards.
pub unsafe fn unmap(address: u64, bytes: u64) {
    // SAFETY: the caller's promise.
    unsafe { syscall!(MUNMAP, address, bytes) };
}

pub fn protect(pages: &core::ops::Range<u64>, protection: u64) -> Option<u64> {
    // SAFETY: no caller takes away what the program needs.
    unsafe { syscall!(MPROTECT, pages.start, pages.end - pages.start, protection) }
}

/// The kernel checks the address of a path, here and below.
pub fn open(path: *const u8, may_write: bool) -> Option<u64> {
    // SAFETY: it only reads the path.
    unsafe { syscall!(OPENAT, AT_FDCWD, path, O_CLOEXEC | (2 * u64::from(may_write))) }
}

pub fn inode_of(path: *const u8) -> Option<u64> {
    let mut stat = [0u64; 18];
    // SAFETY: no `struct stat` is larger.
    unsafe { syscall!(NEWFSTATAT, AT_FDCWD, path, stat.as_mut_ptr()) }?;
    Some(stat[1])
}

/// As much of the link's target as fits.
pub fn read_link(path: *const u8, room: &mut [u8]) -> Option<&[u8]> {
    // SAFETY: the buffer has the size that is passed.
    let length = unsafe { syscall!(READLINKAT, AT_FDCWD, path, room.as_mut_ptr(), room.len()) }?;
    room.get(..length as usize)
}

/// Copies words of this process, up to the first that cannot be read, and returns their number.
pub fn read_memory(address: u64, into: &[Word]) -> usize {
    let bytes = size_of_val(into) as u64;
    let (local, remote) = ([into.as_ptr() as u64, bytes], [address, bytes]);
    // SAFETY: it writes only to `into`, whose words are atomic. The thread's id works even if the main thread is gone.
    unsafe { syscall!(PROCESS_VM_READV, tid(), local.as_ptr(), 1, remote.as_ptr(), 1) }.unwrap_or(0) as usize / 8
}

pub fn word_at(address: u64) -> Option<u64> {
    let word = [Word::new(0)];
    (read_memory(address, &word) == 1).then(|| word[0].load(core::sync::atomic::Ordering::Relaxed))
}

/// Keeps signal handlers, which may be counted functions too, from entering the runtime a second time.
pub fn without_signals<T>(work: impl FnOnce() -> T) -> T {
    let (all, mut before) = (u64::MAX, 0u64);
    // SAFETY: both sets have the size that is passed.
    unsafe { syscall!(RT_SIGPROCMASK, SIG_SETMASK, &raw const all, &raw mut before, SIGSET_BYTES) };
    let result = work();
    // SAFETY: as above.
    unsafe { syscall!(RT_SIGPROCMASK, SIG_SETMASK, &raw const before, 0, SIGSET_BYTES) };
    result
}
