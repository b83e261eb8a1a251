//! What the runtime needs of x86-64. It is a module of the runtime's crate, and `aarch64.rs` has the same items.

mod slots;
mod x86_calls;

use core::arch::{asm, global_asm, naked_asm};
use core::cell::Cell;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

pub use slots::Slots;
pub use x86_calls::redirect_calls;

pub const REGISTER_COUNT: usize = 17;
pub const FRAME_POINTER: usize = 6;
pub const STACK_POINTER: usize = 7;
/// A function may keep data in so many bytes below the stack pointer.
pub const RED_ZONE_BYTES: u64 = 128;
pub const GLOB_DAT: u32 = 6;
pub const JUMP_SLOT: u32 = 7;
/// The relocations of the slots whose calls can be redirected.
pub const SLOT_RELOCATIONS: [u32; 2] = [GLOB_DAT, JUMP_SLOT];
/// How far a direct jump reaches.
pub const JUMP_REACH: u64 = 1 << 31;
/// `mov [rsp - 8], r11`, `lea r11, [rip + 4]` and `jmp [r11 + 16]`: goes to the third of the words that follow, with the
/// first's address. mold's PLT passes an index in `r11`, which is therefore kept.
pub const STUB: [u8; 16] = *b"\x4c\x89\x5c\x24\xf8\x4c\x8d\x1d\x04\0\0\0\x41\xff\x63\x10";

pub mod call {
    pub const READ: u64 = 0;
    pub const CLOSE: u64 = 3;
    pub const MMAP: u64 = 9;
    pub const MPROTECT: u64 = 10;
    pub const MUNMAP: u64 = 11;
    pub const RT_SIGACTION: u64 = 13;
    pub const RT_SIGPROCMASK: u64 = 14;
    #[cfg(heap)]
    pub const PREAD: u64 = 17;
    pub const MREMAP: u64 = 25;
    pub const MADVISE: u64 = 28;
    pub const NANOSLEEP: u64 = 35;
    pub const GETPID: u64 = 39;
    pub const GETRLIMIT: u64 = 97;
    pub const SIGALTSTACK: u64 = 131;
    pub const MLOCK: u64 = 149;
    pub const MUNLOCK: u64 = 150;
    pub const MUNLOCKALL: u64 = 152;
    pub const PRCTL: u64 = 157;
    pub const GETTID: u64 = 186;
    pub const TIMER_CREATE: u64 = 222;
    pub const TIMER_SETTIME: u64 = 223;
    pub const TIMER_DELETE: u64 = 226;
    pub const CLOCK_GETTIME: u64 = 228;
    pub const TGKILL: u64 = 234;
    pub const OPENAT: u64 = 257;
    pub const NEWFSTATAT: u64 = 262;
    pub const READLINKAT: u64 = 267;
    #[cfg(heap)]
    pub const RT_TGSIGQUEUEINFO: u64 = 297;
    pub const PROCESS_VM_READV: u64 = 310;
    pub const MLOCK2: u64 = 325;
}

/// Without it there are only the SSE registers, which `fxsave` keeps.
pub static HAS_XSAVE: AtomicBool = AtomicBool::new(false);

/// Holds the vector registers while a hook adds a call, since a coroutine's stack may be too small for them.
#[repr(C, align(64))]
pub struct VectorRoom {
    /// The most that the SSE, AVX and AVX-512 registers take.
    _registers: [Cell<u8>; 2752],
    pub is_taken: Cell<bool>,
}

pub fn prepare() {
    const OSXSAVE: u32 = 1 << 27;
    HAS_XSAVE.store(core::arch::x86_64::__cpuid(1).ecx & OSXSAVE != 0, Relaxed);
}

pub fn trap() -> ! {
    // SAFETY: the instruction only raises SIGILL.
    unsafe { asm!("ud2", options(noreturn)) }
}

/// # Safety
/// The arguments must be what the call's manual page asks for.
#[inline(always)]
pub unsafe fn system_call(number: u64, argument: impl Fn(usize) -> u64) -> i64 {
    let result: i64;
    // SAFETY: these are the registers that the kernel reads and changes.
    unsafe {
        asm!("syscall", inlateout("rax") number => result, in("rdi") argument(0), in("rsi") argument(1),
            in("rdx") argument(2), in("r10") argument(3), in("r8") argument(4), in("r9") argument(5),
            lateout("rcx") _, lateout("r11") _, options(nostack));
    }
    result
}

#[unsafe(naked)]
pub extern "C" fn return_from_signal() {
    naked_asm!("mov rax, 15", "syscall")
}

global_asm!(
    ".section .tbss, \"awT\", @nobits",
    ".balign 8",
    ".globl gmonr_words",
    ".hidden gmonr_words",
    "gmonr_words: .zero 16",
    ".text",
);

/// Each thread has its own. The hooks find their table in the first.
#[inline(always)]
pub fn thread_words() -> &'static [Cell<u64>; 2] {
    let words: *const [Cell<u64>; 2];
    // SAFETY: they last as long as the thread, and a `Cell` cannot be passed to another.
    unsafe {
        asm!("mov {0}, fs:0", "add {0}, [rip + gmonr_words@GOTTPOFF]", out(reg) words, options(nostack, pure, readonly));
        &*words
    }
}

/// The kernel's `ucontext_t`. In a signal's frame it lies between the return address and the `siginfo_t`.
#[repr(C)]
pub struct Context {
    _flags_link_and_stack: [u64; 5],
    registers: [u64; REGISTER_COUNT],
    _flags_to_fault_address: [u64; 6],
    /// As `fxsave` lays it out.
    floating_point: *const [u64; 64],
    _rest: [u64; 9],
}

impl Context {
    /// By DWARF's number.
    pub fn register(&self, number: usize) -> u64 {
        self.registers[[13, 12, 14, 11, 9, 8, 10, 15, 0, 1, 2, 3, 4, 5, 6, 7, 16][number]]
    }

    /// Its low word. The processor notes whether it has ever met a subnormal operand, and whether it takes those for zero.
    pub fn vector_if_subnormals_count(&self, number: usize) -> u64 {
        const MXCSR: usize = 3;
        const HAS_MET_ONE: u64 = 1 << 1;
        const TAKES_THEM_FOR_ZERO: u64 = 1 << 6;
        // SAFETY: it is null or points into the signal's frame.
        let state = unsafe { self.floating_point.as_ref() };
        let state = state.filter(|state| state[MXCSR] & (HAS_MET_ONE | TAKES_THEM_FOR_ZERO) == HAS_MET_ONE);
        state.and_then(|state| state[20..52].get(2 * number)).copied().unwrap_or(0)
    }

    /// The first argument and the result of a system call that has just returned. It leaves its return address in `rcx`.
    pub fn finished_system_call(&self) -> Option<(u64, u64)> {
        (self.register(2) == self.register(REGISTER_COUNT - 1)).then(|| (self.register(5), self.register(0)))
    }

    /// If a handler has been given its arguments and has not run yet: the context that its signal interrupted.
    pub fn before_pending_handler(&self) -> Option<&Self> {
        let earlier = self.register(STACK_POINTER).wrapping_add(8);
        let [signal, info, context] = [5, 4, 1].map(|number| self.register(number));
        let is_waiting =
            (1..=64).contains(&signal) && info == earlier.wrapping_add(size_of::<Self>() as u64) && context == earlier;
        // SAFETY: it lies on the stack just above the stack pointer, and any bytes are valid for it.
        is_waiting.then(|| unsafe { &*(earlier as *const Self) })
    }
}

/// Those that a call preserves and the instruction pointer, by DWARF's numbers.
#[cfg(heap)]
#[inline(always)]
pub fn own_registers() -> [u64; REGISTER_COUNT] {
    let mut registers = [0; REGISTER_COUNT];
    // SAFETY: it writes only to the array.
    unsafe {
        asm!("mov [rax + 24], rbx", "mov [rax + 48], rbp", "mov [rax + 56], rsp", "lea rcx, [rip]", "mov [rax + 128], rcx",
            "mov [rax + 96], r12", "mov [rax + 104], r13", "mov [rax + 112], r14", "mov [rax + 120], r15",
            in("rax") registers.as_mut_ptr(), out("rcx") _);
    }
    registers
}

/// The address of a symbol that the C library may lack, or zero.
macro_rules! weak_address {
    ($name:ident) => {{
        let address: usize;
        core::arch::asm!(
            concat!(".weak ", stringify!($name)),
            concat!("mov {}, [rip + ", stringify!($name), "@GOTPCREL]"),
            out(reg) address,
        );
        address
    }};
}

/// The body of a function that lets `$choose` see and change its arguments, and then jumps where that says. It leaves no
/// frame, so the function there sees the original caller.
macro_rules! detour {
    ($choose:path) => {
        core::arch::naked_asm!(
            ".cfi_startproc",
            ".irp register, rax, r9, r8, rcx, rdx, rsi, rdi",
            "push \\register",
            ".cfi_adjust_cfa_offset 8",
            ".endr",
            "mov rdi, rsp",
            "call {choose}",
            "mov r11, rax",
            ".irp register, rdi, rsi, rdx, rcx, r8, r9, rax",
            "pop \\register",
            ".cfi_adjust_cfa_offset -8",
            ".endr",
            "jmp r11",
            ".cfi_endproc",
            choose = sym $choose,
        )
    };
}

/// The body of a stub's routine that calls `$first`, and then goes on to `$routine`. It keeps two arguments.
macro_rules! before_a_stubs_routine {
    ($first:path, $routine:path) => {
        core::arch::naked_asm!(
            ".cfi_startproc",
            "mov rcx, [rsp - 8]",
            ".irp register, rcx, r11, rsi, rdi, rax",
            "push \\register",
            ".cfi_adjust_cfa_offset 8",
            ".endr",
            "call {}",
            ".irp register, rax, rdi, rsi, r11, rcx",
            "pop \\register",
            ".cfi_adjust_cfa_offset -8",
            ".endr",
            "jmp {}",
            ".cfi_endproc",
            sym $first,
            sym $routine,
        )
    };
}

/// The body of a function that passes its return address on to `$function` as the bits of an `f64`, which
/// leaves all the integer arguments as they are.
macro_rules! with_return_address {
    ($function:path) => {
        core::arch::naked_asm!(".cfi_startproc", "movq xmm0, qword ptr [rsp]", "jmp {}", ".cfi_endproc", sym $function)
    };
}

/// The body of a hook. `$load` puts the callee in `rcx` and its return address in `rdx`.
///
/// The callee's arguments are still in their registers, so only `r11` and the flags may change. Others wait in the red
/// zone. A known call is counted by one instruction, which a signal handler cannot split.
macro_rules! hook {
    ($mode:path, $next:path, $($load:literal),+) => {
        core::arch::naked_asm!(
            ".cfi_startproc",
            ".p2align 6",
            "cmp dword ptr [rip + {mode}], {recording}",
            "jne 7f",
            "mov r11, [rip + gmonr_words@GOTTPOFF]",
            "mov r11, fs:[r11]",
            "2:",
            "mov [rsp - 8], rax",
            "mov [rsp - 16], rcx",
            "mov [rsp - 24], rdx",
            $($load,)+
            "cmp r11, {gave_up}",
            "jbe 6f",
            "lea rax, [rdx + 2 * rcx]",
            "imul rax, rax, {factor}",
            "shr rax, {shift}",
            "3:",
            "and rax, [r11 + {mask}]",
            "cmp rcx, [r11 + rax + {callee}]",
            "jne 5f",
            "cmp rdx, [r11 + rax + {returns_to}]",
            "jne 5f",
            "inc qword ptr [r11 + rax + {count}]",
            "4:",
            "mov rax, [rsp - 8]",
            "mov rcx, [rsp - 16]",
            "mov rdx, [rsp - 24]",
            "ret",
            // Another call has this entry, or none has.
            "5:",
            "cmp qword ptr [r11 + rax + {callee}], 0",
            "lea rax, [rax + {entry_bytes}]",
            "jne 3b",
            "6:",
            "cmp r11, {gave_up}",
            "je 4b",
            "sub rsp, 24",
            ".cfi_adjust_cfa_offset 24",
            "call {slowly}",
            "add rsp, 24",
            ".cfi_adjust_cfa_offset -24",
            "jmp 4b",
            "7:",
            "mov r11d, {no_table}",
            "cmp dword ptr [rip + {mode}], {left_to_glibc}",
            "jb 2b",
            "ja 8f",
            "jmp [rip + {next}]",
            "8:",
            "ret",
            ".cfi_endproc",
            mode = sym $mode,
            recording = const RECORDING,
            left_to_glibc = const LEFT_TO_GLIBC,
            no_table = const NO_TABLE,
            gave_up = const GAVE_UP,
            factor = const HASH_FACTOR,
            shift = const HASH_SHIFT,
            mask = const core::mem::offset_of!(Table, mask),
            callee = const size_of::<Table>() + core::mem::offset_of!(Call, callee),
            returns_to = const size_of::<Table>() + core::mem::offset_of!(Call, returns_to),
            count = const size_of::<Table>() + core::mem::offset_of!(Call, count),
            entry_bytes = const size_of::<Call>(),
            next = sym $next,
            slowly = sym count_with_registers_saved,
        )
    };
}

/// Defines the hooks of `-pg`, and `count_a_library_call` for stubs to go to. They use the names of `count.rs`.
macro_rules! hooks {
    ($mode:path, $mcount:path, $fentry:path, $thread:ty, $count_a_new_call:path) => {
        /// It is called after the prologue.
        #[unsafe(no_mangle)]
        #[unsafe(naked)]
        extern "C" fn mcount() {
            $crate::arch::hook!($mode, $mcount, "mov rcx, [rsp]", "mov rdx, [rbp + 8]")
        }

        #[unsafe(no_mangle)]
        #[unsafe(naked)]
        extern "C" fn _mcount() {
            $crate::arch::hook!($mode, $mcount, "mov rcx, [rsp]", "mov rdx, [rbp + 8]")
        }

        /// It is called before the prologue. A nested function pushes `r10` first, and pops it right afterwards.
        #[unsafe(no_mangle)]
        #[unsafe(naked)]
        extern "C" fn __fentry__() {
            $crate::arch::hook!(
                $mode,
                $fentry,
                "mov rcx, [rsp]",
                "mov rdx, [rsp + 8]",
                "cmp word ptr [rcx], 0x5a41",
                "jne 9f",
                "mov rdx, [rsp + 16]",
                "9:"
            )
        }

        /// `r11` points at the slot's address and the callee's name, and the caller's `r11` is in the red zone.
        #[unsafe(naked)]
        pub extern "C" fn count_a_library_call() {
            #[unsafe(naked)]
            extern "C" fn count() {
                $crate::arch::hook!($mode, $mcount, "mov rcx, [rsp + 8]", "mov rcx, [rcx + 8]", "mov rdx, [rsp + 24]")
            }
            core::arch::naked_asm!(
                ".cfi_startproc",
                "sub rsp, 8",
                ".cfi_adjust_cfa_offset 8",
                "push r11",
                ".cfi_adjust_cfa_offset 8",
                "call {}",
                "mov r11, [rsp]",
                "mov r11, [r11]",
                "mov r11, [r11]",
                "mov [rsp], r11",
                "mov r11, [rsp + 8]",
                "add rsp, 16",
                ".cfi_adjust_cfa_offset -16",
                "jmp [rsp - 16]",
                ".cfi_endproc",
                sym count,
            )
        }

        #[unsafe(naked)]
        extern "C" fn count_with_registers_saved() {
            core::arch::naked_asm!(
                ".cfi_startproc",
                "push rbp",
                ".cfi_def_cfa_offset 16",
                ".cfi_offset rbp, -16",
                "mov rbp, rsp",
                ".cfi_def_cfa_register rbp",
                ".irp register, rsi, rdi, r8, r9, r10",
                "push \\register",
                ".endr",
                "mov rdi, rcx",
                "mov rsi, rdx",
                "movzx eax, byte ptr [rip + {has_xsave}]",
                "push rax",
                // The room is on the stack only while a process or thread starts, in a handler that interrupts this,
                // and once such a handler has left by `longjmp`.
                "cmp dword ptr [rip + {mode}], {recording}",
                "jne 6f",
                "mov r8, [rip + gmonr_words@GOTTPOFF]",
                "mov r8, fs:[r8 + 8]",
                "test r8, r8",
                "jz 6f",
                "add r8, {room}",
                "cmp byte ptr [r8 + {is_taken}], 0",
                "je 7f",
                "6:",
                "sub rsp, {room_bytes}",
                "and rsp, -64",
                "mov r8, rsp",
                "7:",
                "mov byte ptr [r8 + {is_taken}], 1",
                "and rsp, -16",
                "push r8",
                "push r8",
                "test eax, eax",
                "jz 2f",
                // `xrstor` wants zeros in the header that `xsave` leaves alone.
                ".irp offset, 512, 520, 528, 536, 544, 552, 560, 568",
                "mov qword ptr [r8 + \\offset], 0",
                ".endr",
                "mov eax, {vector_states}",
                "xor edx, edx",
                "xsave [r8]",
                "jmp 3f",
                "2:",
                "fxsave [r8]",
                "3:",
                "call {count}",
                "mov r8, [rsp]",
                "cmp qword ptr [rbp - 48], 0",
                "je 4f",
                "mov eax, {vector_states}",
                "xor edx, edx",
                "xrstor [r8]",
                "jmp 5f",
                "4:",
                "fxrstor [r8]",
                "5:",
                "mov byte ptr [r8 + {is_taken}], 0",
                "lea rsp, [rbp - 40]",
                ".irp register, r10, r9, r8, rdi, rsi, rbp",
                "pop \\register",
                ".endr",
                ".cfi_def_cfa rsp, 8",
                ".cfi_same_value rbp",
                "ret",
                ".cfi_endproc",
                mode = sym $mode,
                recording = const RECORDING,
                has_xsave = sym $crate::arch::HAS_XSAVE,
                // The SSE, AVX and AVX-512 registers.
                vector_states = const 0b1110_0110,
                room = const core::mem::offset_of!($thread, vector_room),
                room_bytes = const size_of::<$crate::arch::VectorRoom>(),
                is_taken = const core::mem::offset_of!($crate::arch::VectorRoom, is_taken),
                count = sym $count_a_new_call,
            )
        }
    };
}

pub(crate) use {before_a_stubs_routine, detour, hook, hooks, weak_address, with_return_address};
