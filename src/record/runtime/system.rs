//! Linux's system calls on x86-64.

use core::arch::asm;

pub const OPEN: u64 = 2;
pub const CLOSE: u64 = 3;
const STAT: u64 = 4;
const MMAP: u64 = 9;
const MUNMAP: u64 = 11;
pub const RT_SIGACTION: u64 = 13;
const RT_SIGPROCMASK: u64 = 14;
pub const RT_SIGRETURN: u64 = 15;
pub const MREMAP: u64 = 25;
pub const MADVISE: u64 = 28;
const GETPID: u64 = 39;
pub const GETCWD: u64 = 79;
pub const READLINK: u64 = 89;
pub const SIGALTSTACK: u64 = 131;
pub const PRCTL: u64 = 157;
const GETTID: u64 = 186;
pub const TIMER_CREATE: u64 = 222;
pub const TIMER_SETTIME: u64 = 223;
pub const TIMER_DELETE: u64 = 226;
const TGKILL: u64 = 234;
const PROCESS_VM_READV: u64 = 310;

pub const READ_AND_WRITE: u64 = 3;
pub const MAP_SHARED: u64 = 1;
/// Private, anonymous, and with no swap reserved.
pub const MAP_FRESH: u64 = 0x4022;
pub const NO_FILE: u64 = u64::MAX;

const ESRCH: i64 = 3;
const SIG_SETMASK: u64 = 2;
pub const SIGSET_BYTES: u64 = 8;

/// Makes a system call, and gives `None` if it fails. Missing arguments are zero.
macro_rules! syscall {
    ($number:expr $(, $argument:expr)*) => { $crate::system::call($number, &[$($argument as u64),*]) };
}
pub(crate) use syscall;

/// # Safety
/// The arguments must be what the call's manual page asks for.
#[inline(always)]
pub unsafe fn call(number: u64, arguments: &[u64]) -> Option<u64> {
    // SAFETY: the caller's promise.
    u64::try_from(unsafe { call_for_error(number, arguments) }).ok()
}

/// A negative result is an error's number.
///
/// # Safety
/// As for [`call`].
#[inline(always)]
pub unsafe fn call_for_error(number: u64, arguments: &[u64]) -> i64 {
    let argument = |index: usize| arguments.get(index).copied().unwrap_or(0);
    let result: i64;
    // SAFETY: these are the registers that the kernel reads and changes.
    unsafe {
        asm!("syscall", inlateout("rax") number => result, in("rdi") argument(0), in("rsi") argument(1),
            in("rdx") argument(2), in("r10") argument(3), in("r8") argument(4), in("r9") argument(5),
            lateout("rcx") _, lateout("r11") _, options(nostack));
    }
    result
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
    unsafe { call_for_error(TGKILL, &[pid(), tid, 0]) == -ESRCH }
}

pub fn map(hint: u64, bytes: u64, protection: u64, flags: u64, file: u64) -> Option<u64> {
    // SAFETY: no caller passes MAP_FIXED, so nothing is replaced.
    unsafe { syscall!(MMAP, hint, bytes, protection, flags, file) }
}

/// # Safety
/// Nothing may use the range afterwards.
pub unsafe fn unmap(address: u64, bytes: u64) {
    // SAFETY: the caller's promise.
    unsafe { syscall!(MUNMAP, address, bytes) };
}

pub struct FileStatus {
    pub inode: u64,
    pub stamp: u64,
}

pub fn file_status(path: *const u8) -> Option<FileStatus> {
    let mut stat = [0u64; 18];
    // SAFETY: that is the size of `struct stat`, and the kernel checks the path's address.
    unsafe { syscall!(STAT, path, stat.as_mut_ptr()) }?;
    Some(FileStatus { inode: stat[1], stamp: crate::layout::stamp(stat[6], stat[11], stat[12]) })
}

/// Copies words of this process, up to the first that cannot be read, and returns their number.
pub fn read_memory(address: u64, into: &[crate::layout::Word]) -> usize {
    let bytes = size_of_val(into) as u64;
    let (local, remote) = ([into.as_ptr() as u64, bytes], [address, bytes]);
    // SAFETY: it writes only to `into`, whose words are atomic. The thread's id works even if the main thread is gone.
    unsafe { syscall!(PROCESS_VM_READV, tid(), local.as_ptr(), 1, remote.as_ptr(), 1) }.unwrap_or(0) as usize / 8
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
