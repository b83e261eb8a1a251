//! What the runtime needs of AArch64. It is a module of the runtime's crate, and `x86_64.rs` explains each item.
//!
//! Instructions that older processors lack are written as the hints that they are there: 34 is `bti c`, and 7 is `xpaclri`.

mod slots;

use core::arch::{asm, global_asm, naked_asm};
use core::cell::Cell;

pub use slots::Slots;

pub const REGISTER_COUNT: usize = 33;
pub const FRAME_POINTER: usize = 29;
const LINK_REGISTER: usize = 30;
pub const STACK_POINTER: usize = 31;
pub const RED_ZONE_BYTES: u64 = 0;
pub const GLOB_DAT: u32 = 1025;
pub const JUMP_SLOT: u32 = 1026;
pub const SLOT_RELOCATIONS: [u32; 1] = [JUMP_SLOT];
pub const JUMP_REACH: u64 = 1 << 27;
/// `adr x15, 16`, `ldr x17, [x15, 16]` and `br x17`. The lazy resolver needs `x16` as the PLT has set it.
pub const STUB: [u8; 16] = *b"\x8f\0\0\x10\xf1\x09\x40\xf9\x20\x02\x1f\xd6\0\0\0\0";

pub mod call {
    pub const OPENAT: u64 = 56;
    pub const CLOSE: u64 = 57;
    pub const READ: u64 = 63;
    #[cfg(heap)]
    pub const PREAD: u64 = 67;
    pub const READLINKAT: u64 = 78;
    pub const NEWFSTATAT: u64 = 79;
    pub const NANOSLEEP: u64 = 101;
    pub const TIMER_CREATE: u64 = 107;
    pub const TIMER_SETTIME: u64 = 110;
    pub const TIMER_DELETE: u64 = 111;
    pub const CLOCK_GETTIME: u64 = 113;
    pub const TGKILL: u64 = 131;
    pub const SIGALTSTACK: u64 = 132;
    pub const RT_SIGACTION: u64 = 134;
    pub const RT_SIGPROCMASK: u64 = 135;
    pub const GETRLIMIT: u64 = 163;
    pub const PRCTL: u64 = 167;
    pub const GETPID: u64 = 172;
    pub const GETTID: u64 = 178;
    pub const MUNMAP: u64 = 215;
    pub const MREMAP: u64 = 216;
    pub const MMAP: u64 = 222;
    pub const MPROTECT: u64 = 226;
    pub const MLOCK: u64 = 228;
    pub const MUNLOCK: u64 = 229;
    pub const MUNLOCKALL: u64 = 231;
    pub const MADVISE: u64 = 233;
    #[cfg(heap)]
    pub const RT_TGSIGQUEUEINFO: u64 = 240;
    pub const PROCESS_VM_READV: u64 = 270;
    pub const MLOCK2: u64 = 284;
}

pub fn prepare() {}

pub fn trap() -> ! {
    // SAFETY: the instruction only raises SIGILL.
    unsafe { asm!("udf 0", options(noreturn)) }
}

/// # Safety
/// The arguments must be what the call's manual page asks for.
#[inline(always)]
pub unsafe fn system_call(number: u64, argument: impl Fn(usize) -> u64) -> i64 {
    let result: i64;
    // SAFETY: these are the registers that the kernel reads and changes.
    unsafe {
        asm!("svc 0", in("x8") number, inlateout("x0") argument(0) => result, in("x1") argument(1), in("x2") argument(2),
            in("x3") argument(3), in("x4") argument(4), in("x5") argument(5), options(nostack));
    }
    result
}

#[unsafe(naked)]
pub extern "C" fn return_from_signal() {
    naked_asm!("mov x8, 139", "svc 0")
}

global_asm!(
    ".section .tbss, \"awT\", @nobits",
    ".balign 8",
    ".globl gmonr_words",
    ".hidden gmonr_words",
    "gmonr_words: .zero 16",
    ".text",
);

#[inline(always)]
pub fn thread_words() -> &'static [Cell<u64>; 2] {
    let words: *const [Cell<u64>; 2];
    // SAFETY: they last as long as the thread, and a `Cell` cannot be passed to another.
    unsafe {
        asm!("adrp {0}, :gottprel:gmonr_words", "ldr {0}, [{0}, :gottprel_lo12:gmonr_words]", "mrs {1}, tpidr_el0",
            "add {0}, {0}, {1}", out(reg) words, out(reg) _, options(nostack, pure, readonly));
        &*words
    }
}

/// The start of the kernel's `ucontext_t`. In a signal's frame it follows the `siginfo_t`.
#[repr(C)]
pub struct Context {
    _before_the_registers: [u64; 23],
    registers: [u64; REGISTER_COUNT],
    _state_and_padding: [u64; 2],
    /// The first of the records that follow is `fpsimd_context`.
    magic: u32,
    _size_and_status: [u32; 2],
    control: u32,
    vectors: [[u64; 2]; 32],
}

impl Context {
    pub fn register(&self, number: usize) -> u64 {
        self.registers[number]
    }

    /// Its low word, unless the processor flushes subnormal numbers to zero.
    pub fn vector_if_subnormals_count(&self, number: usize) -> u64 {
        const FPSIMD_MAGIC: u32 = 0x4650_8001;
        const FLUSHES_TO_ZERO: u32 = 1 << 24;
        let counts = self.magic == FPSIMD_MAGIC && self.control & FLUSHES_TO_ZERO == 0;
        self.vectors.get(number).filter(|_| counts).map_or(0, |vector| vector[0])
    }

    /// A system call's result replaces its first argument, so that is not known.
    pub fn finished_system_call(&self) -> Option<(u64, u64)> {
        None
    }

    /// A handler returns into the vdso, and starts with a frame record that repeats two registers of its context.
    pub fn before_pending_handler(&self) -> Option<&Self> {
        const AT_SYSINFO_EHDR: u64 = 33;
        const INFO_BYTES: u64 = 128;
        unsafe extern "C" {
            safe fn getauxval(key: u64) -> u64;
        }
        let [signal, record, link, top, at] =
            [0, FRAME_POINTER, LINK_REGISTER, STACK_POINTER, 32].map(|it| self.register(it));
        let is_in_vdso = |address: u64| address.wrapping_sub(getauxval(AT_SYSINFO_EHDR)) < 4096;
        let has_room = (4096..1 << 20).contains(&record.wrapping_sub(top));
        if !(1..=64).contains(&signal) || !has_room || !is_in_vdso(link) || is_in_vdso(at) {
            return None;
        }
        // SAFETY: a handler runs, so its signal's frame lies above the stack pointer. Any bytes are valid for both.
        let (earlier, record) = unsafe { (&*((top + INFO_BYTES) as *const Self), *(record as *const [u64; 2])) };
        (record[0] == earlier.register(FRAME_POINTER) && record[1] == earlier.register(LINK_REGISTER))
            .then_some(earlier)
    }
}

#[cfg(heap)]
#[inline(always)]
pub fn own_registers() -> [u64; REGISTER_COUNT] {
    let mut registers = [0; REGISTER_COUNT];
    // SAFETY: it writes only to the array.
    unsafe {
        asm!("stp x29, x30, [x9, 232]", "mov x10, sp", "adr x11, .", "stp x10, x11, [x9, 248]",
            "stp x19, x20, [x9, 152]", "stp x21, x22, [x9, 168]", "stp x23, x24, [x9, 184]",
            "stp x25, x26, [x9, 200]", "stp x27, x28, [x9, 216]",
            in("x9") registers.as_mut_ptr(), out("x10") _, out("x11") _);
    }
    registers
}

/// Only the PLT's jumps can be told from calls through a pointer: `adrp x16`, `ldr x17`, `add x16` and `br x17`.
///
/// # Safety
/// The code must be writable.
pub unsafe fn redirect_calls(code: core::ops::Range<u64>, slots: &impl Slots) {
    const BR_X17: u32 = 0xd61f_0220;
    const B: u32 = 0x1400_0000;
    for at in (code.start..code.end.saturating_sub(15)).step_by(4) {
        // SAFETY: all four are within the code.
        let [adrp, ldr, _, jump] = unsafe { *(at as *const [u32; 4]) };
        if adrp & 0x9f00_001f != 0x9000_0010 || ldr & 0xffc0_03ff != 0xf940_0211 || jump != BR_X17 {
            continue;
        }
        let pages = i64::from((adrp << 8).cast_signed() >> 13) << 2 | i64::from(adrp >> 29 & 3);
        let slot = (at & !0xfff).wrapping_add_signed(pages << 12) + 8 * u64::from(ldr >> 10 & 0xfff);
        if let Some(stub) = slots.stub_for(slot) {
            slots.note_reference(slot, true);
            // SAFETY: the caller's promise. The stub is new, and the kernel cleans the caches for new code.
            unsafe {
                ((at + 12) as *mut u32).write_volatile(B | (stub.wrapping_sub(at + 12) / 4) as u32 & 0x3ff_ffff);
                asm!("dc cvau, {0}", "dsb ish", "ic ivau, {0}", "dsb ish", "isb", in(reg) at + 12);
            }
        }
    }
}

macro_rules! weak_address {
    ($name:ident) => {{
        let address: usize;
        core::arch::asm!(
            concat!(".weak ", stringify!($name)),
            concat!("adrp {0}, :got:", stringify!($name)),
            concat!("ldr {0}, [{0}, :got_lo12:", stringify!($name), "]"),
            out(reg) address,
        );
        address
    }};
}

macro_rules! detour {
    ($choose:path) => {
        core::arch::naked_asm!(
            ".cfi_startproc",
            "hint 34",
            "stp x29, x30, [sp, -80]!",
            ".cfi_def_cfa_offset 80",
            ".cfi_offset x29, -80",
            ".cfi_offset x30, -72",
            "stp x0, x1, [sp, 16]",
            "stp x2, x3, [sp, 32]",
            "stp x4, x5, [sp, 48]",
            "stp x6, x7, [sp, 64]",
            "add x0, sp, 16",
            "bl {choose}",
            "mov x17, x0",
            "ldp x0, x1, [sp, 16]",
            "ldp x2, x3, [sp, 32]",
            "ldp x4, x5, [sp, 48]",
            "ldp x6, x7, [sp, 64]",
            "ldp x29, x30, [sp], 80",
            ".cfi_def_cfa_offset 0",
            ".cfi_same_value x29",
            ".cfi_same_value x30",
            "br x17",
            ".cfi_endproc",
            choose = sym $choose,
        )
    };
}

macro_rules! before_a_stubs_routine {
    ($first:path, $routine:path) => {
        core::arch::naked_asm!(
            ".cfi_startproc",
            "hint 34",
            "stp x29, x30, [sp, -48]!",
            ".cfi_def_cfa_offset 48",
            ".cfi_offset x30, -40",
            "stp x0, x1, [sp, 16]",
            "stp x15, x16, [sp, 32]",
            "bl {}",
            "ldp x0, x1, [sp, 16]",
            "ldp x15, x16, [sp, 32]",
            "ldp x29, x30, [sp], 48",
            ".cfi_def_cfa_offset 0",
            ".cfi_same_value x30",
            "b {}",
            ".cfi_endproc",
            sym $first,
            sym $routine,
        )
    };
}

macro_rules! with_return_address {
    ($function:path) => {
        core::arch::naked_asm!(".cfi_startproc", "hint 34", "fmov d0, x30", "b {}", ".cfi_endproc", sym $function)
    };
}

/// `$load` puts the callee in `x9` and its return address in `x10`, and `$leave` ends the hook. Only `x9` to `x14`, `x17`
/// and the flags change. An exclusive store fails after a signal, so a handler cannot split a count.
macro_rules! hook {
    ($mode:path, $next:path, [$($load:literal),+], [$($leave:literal),+]) => {
        core::arch::naked_asm!(
            ".cfi_startproc",
            "hint 34",
            $($load,)+
            "adrp x11, {mode}",
            "ldr w11, [x11, :lo12:{mode}]",
            "cmp w11, {recording}",
            "b.ne 7f",
            "adrp x11, :gottprel:gmonr_words",
            "ldr x11, [x11, :gottprel_lo12:gmonr_words]",
            "mrs x12, tpidr_el0",
            "ldr x11, [x12, x11]",
            "cmp x11, {gave_up}",
            "b.eq 4f",
            "b.lo 6f",
            "add x12, x10, x9, lsl 1",
            "mov x13, {factor} & 0xffff",
            "movk x13, {factor} >> 16, lsl 16",
            "mul x12, x12, x13",
            "lsr x12, x12, {shift}",
            "2:",
            "ldr x13, [x11, {mask}]",
            "and x12, x12, x13",
            "add x17, x11, x12",
            "ldp x13, x14, [x17, {callee}]",
            "cmp x13, x9",
            "ccmp x14, x10, 0, eq",
            "b.ne 5f",
            "add x17, x17, {count}",
            "3:",
            "ldxr x13, [x17]",
            "add x13, x13, 1",
            "stxr w14, x13, [x17]",
            "cbnz w14, 3b",
            "4:",
            $($leave,)+
            // Another call has this entry, or none has.
            "5:",
            "add x12, x12, {entry_bytes}",
            "cbnz x13, 2b",
            "6:",
            "stp x29, x30, [sp, -16]!",
            ".cfi_def_cfa_offset 16",
            ".cfi_offset x30, -8",
            "bl {slowly}",
            "ldp x29, x30, [sp], 16",
            ".cfi_def_cfa_offset 0",
            ".cfi_same_value x30",
            "b 4b",
            "7:",
            "cmp w11, {left_to_glibc}",
            "b.lo 6b",
            "b.hi 4b",
            "adrp x17, {next}",
            "ldr x17, [x17, :lo12:{next}]",
            "br x17",
            ".cfi_endproc",
            mode = sym $mode,
            recording = const RECORDING,
            left_to_glibc = const LEFT_TO_GLIBC,
            gave_up = const GAVE_UP,
            factor = const HASH_FACTOR,
            shift = const HASH_SHIFT,
            mask = const core::mem::offset_of!(Table, mask),
            callee = const size_of::<Table>() + core::mem::offset_of!(Call, callee),
            count = const size_of::<Table>() + core::mem::offset_of!(Call, count),
            entry_bytes = const size_of::<Call>(),
            next = sym $next,
            slowly = sym count_with_registers_saved,
        )
    };
}

macro_rules! hooks {
    ($mode:path, $mcount:path, $fentry:path, $thread:ty, $count_a_new_call:path) => {
        /// GCC passes the callee's return address and clang does not always, but both keep it in the frame record.
        #[unsafe(no_mangle)]
        #[unsafe(naked)]
        extern "C" fn _mcount() {
            $crate::arch::hook!(
                $mode,
                $mcount,
                ["mov x9, x30", "ldr x30, [x29, 8]", "hint 7", "mov x10, x30", "mov x30, x9"],
                ["ret"]
            )
        }

        /// `x15` points at the slot's address and the callee's name.
        #[unsafe(naked)]
        pub extern "C" fn count_a_library_call() {
            $crate::arch::hook!(
                $mode,
                $mcount,
                ["ldr x9, [x15, 8]", "mov x10, x30"],
                ["ldr x17, [x15]", "ldr x17, [x17]", "br x17"]
            )
        }

        #[unsafe(naked)]
        extern "C" fn count_with_registers_saved() {
            core::arch::naked_asm!(
                ".cfi_startproc",
                "stp x29, x30, [sp, -240]!",
                ".cfi_def_cfa_offset 240",
                ".cfi_offset x30, -232",
                "stp x0, x1, [sp, 16]",
                "stp x2, x3, [sp, 32]",
                "stp x4, x5, [sp, 48]",
                "stp x6, x7, [sp, 64]",
                "stp x8, x15, [sp, 80]",
                "stp x16, x18, [sp, 96]",
                "stp q0, q1, [sp, 112]",
                "stp q2, q3, [sp, 144]",
                "stp q4, q5, [sp, 176]",
                "stp q6, q7, [sp, 208]",
                "mov x0, x9",
                "mov x1, x10",
                "bl {}",
                "ldp x0, x1, [sp, 16]",
                "ldp x2, x3, [sp, 32]",
                "ldp x4, x5, [sp, 48]",
                "ldp x6, x7, [sp, 64]",
                "ldp x8, x15, [sp, 80]",
                "ldp x16, x18, [sp, 96]",
                "ldp q0, q1, [sp, 112]",
                "ldp q2, q3, [sp, 144]",
                "ldp q4, q5, [sp, 176]",
                "ldp q6, q7, [sp, 208]",
                "ldp x29, x30, [sp], 240",
                ".cfi_def_cfa_offset 0",
                ".cfi_same_value x30",
                "ret",
                ".cfi_endproc",
                sym $count_a_new_call,
            )
        }
    };
}

pub(crate) use {before_a_stubs_routine, detour, hook, hooks, weak_address, with_return_address};
