//! What the counting runtime needs of x86-64: the ways out of the cache and back, and the program's state at any point.
//!
//! The runtime works on a stack of its own, with all signals blocked. A signal can still arrive on the way in or out, and
//! is then treated as if it had come just before or just after.

#[path = "x86_64.rs"]
#[allow(unused, reason = "most of it is for the runtime that samples")]
mod common;
#[path = "../translation"]
pub mod translation {
    #[allow(dead_code, reason = "some of it is only for the translator")]
    pub mod layout;
}

use core::arch::{asm, global_asm, naked_asm};
use core::mem::offset_of;

pub(crate) use common::weak_address;
pub use common::{call, system_call, trap};
use translation::layout::{DISPATCH, Point, R11, RAX, RCX, area, traits};

pub const MAX_HANDLERS: usize = 1024;
pub const FUTEX: u64 = 202;
const HANDLER_ENTRY_BYTES: u64 = 16;
pub const ARCH_SET_GS: u64 = 0x1001;
const TRAP_FLAG: u64 = 1 << 8;

const RDX: usize = 2;
const RSP: usize = 4;
const RSI: usize = 6;
const RDI: usize = 7;
/// Those that the system call which blocks or unblocks signals changes.
const SCRATCH: [usize; 7] = [0, 1, RDX, RSI, RDI, 10, 11];

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Registers {
    general: [u64; 16],
    /// The instruction pointer.
    pub next: u64,
    flags: u64,
}

/// The start of a thread's area, which `gs` points at.
#[repr(C)]
pub struct Processor {
    spills: [u64; 16],
    pub exit: u32,
    runtime: u64,
    own_address: u64,
    pub signal_mask: u64,
    /// As they were when the thread left the cache, and then as they are to be when it goes on.
    pub registers: Registers,
    /// The runtime uses no others, and leaves their upper parts alone.
    vectors: [u128; 16],
}

const _: () = assert!(offset_of!(Processor, exit) == area::EXIT as usize);
const _: () = assert!(offset_of!(Processor, runtime) == area::RUNTIME as usize);

/// A signal's frame, from the return address on.
#[repr(C)]
pub struct SignalFrame {
    _return_flags_link_and_stack: [u64; 6],
    registers: [u64; 18],
    _fault_and_vectors: [u64; 6],
    /// The kernel leaves this room unused.
    pub hidden: Hidden,
    _mask: u64,
    _number_errno_and_code: [u64; 2],
    /// Of the instruction or the data that faulted.
    pub address: u64,
}

/// What a handler is not shown of the code that it interrupted.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Hidden {
    /// The instruction and stack pointers that the handler is shown.
    pub shown: [u64; 2],
    /// Tells the cache of a forked child from its parent's.
    pub generation: u64,
    pub next: u64,
    flags: u64,
    borrowed: [u64; 2],
    _unused: u64,
}

/// What a signal has interrupted.
pub enum Interrupted {
    /// The way to another handler, which has that number and signal.
    Handler(usize, u64),
    /// The way from an exit into the runtime.
    Exit,
    Code,
}

unsafe extern "C" {
    static gmonr_exit: u8;
    static gmonr_exit_saved: u8;
    static gmonr_exit_blocked: u8;
    static gmonr_unblocked: u8;
    static gmonr_handlers: u8;
    static gmonr_handler: u8;
    static gmonr_handler_blocked: u8;
}

fn spilled(point: &Point) -> impl Iterator<Item = usize> {
    (0..16).filter(|register| point.spilled >> register & 1 == 1)
}

impl Registers {
    pub fn stack_pointer(&self) -> u64 {
        self.general[RSP]
    }

    pub fn is_single_stepping(&self) -> bool {
        self.flags & TRAP_FLAG != 0
    }

    /// The slot that a lookup has tried.
    pub fn slot(&self) -> u64 {
        self.general[RCX as usize]
    }

    pub fn in_dwarf_order(&self) -> impl Iterator<Item = u64> {
        [0, 2, 1, 3, 6, 7, 5, 4, 8, 9, 10, 11, 12, 13, 14, 15].into_iter().map(|it| self.general[it]).chain([self.next])
    }

    /// The number and the arguments.
    pub fn system_call(&self) -> (u64, [u64; 6]) {
        (self.general[RAX as usize] as u32 as u64, [RDI, RSI, RDX, 10, 8, 9].map(|register| self.general[register]))
    }

    /// As the system call at `next` leaves them.
    pub fn after_system_call(mut self, result: i64) -> Self {
        self.next += translation::layout::SYSTEM_CALL_BYTES;
        self.general[RAX as usize] = result as u64;
        self.general[RCX as usize] = self.next;
        self.general[R11 as usize] = self.flags;
        self
    }

    /// As the kernel would give them to `handler`.
    pub fn entering_handler(mut self, handler: u64, signal: u64, frame: &SignalFrame) -> Self {
        const TRAP_DIRECTION_AND_RESUME: u64 = TRAP_FLAG | 1 << 10 | 1 << 16;
        let frame = &raw const *frame as u64;
        let info = frame + offset_of!(SignalFrame, _number_errno_and_code) as u64;
        for (register, value) in [(RSP, frame), (RDI, signal), (RSI, info), (RDX, frame + 8), (RAX as usize, 0)] {
            self.general[register] = value;
        }
        Self { next: handler, flags: self.flags & !TRAP_DIRECTION_AND_RESUME, ..self }
    }

    pub fn hide(&self, point: &Point, shown: &Self, generation: u64) -> Hidden {
        let mut borrowed = [0; 2];
        borrowed.iter_mut().zip(spilled(point)).for_each(|(value, register)| *value = self.general[register]);
        let shown = [shown.next, shown.stack_pointer()];
        Hidden { shown, generation, next: self.next, flags: self.flags, borrowed, _unused: 0 }
    }
}

impl Processor {
    pub fn prepare(&mut self) {
        self.runtime = &raw const gmonr_exit as u64;
        self.own_address = &raw const *self as u64;
    }

    /// # Safety
    /// It must stay mapped for as long as this thread runs.
    pub unsafe fn make_current(&self) -> bool {
        let arguments = [ARCH_SET_GS, self.own_address];
        // SAFETY: the caller's promise.
        unsafe { system_call(translation::layout::call::ARCH_PRCTL, |it| arguments.get(it).map_or(0, |&it| it)) == 0 }
    }

    pub fn inherit_from(&mut self, parent: &Self) {
        (self.signal_mask, self.vectors) = (parent.signal_mask, parent.vectors);
    }

    /// The program's own registers, when the real ones are so many bytes past a point.
    pub fn program_state(&self, real: &Registers, point: &Point, bytes_past: u64) -> Registers {
        const IN_AH: u64 = 0xd5;
        const OVERFLOW: u64 = 1 << 11;
        let mut program = Registers { next: point.address, ..*real };
        if point.has(traits::COPIED) {
            program.next += bytes_past;
        }
        if point.has(traits::TARGET_IN_R11) {
            program.next = real.general[R11 as usize];
        }
        if point.has(traits::PUSHED) {
            program.general[RSP] += 8;
        }
        if point.has(traits::FLAGS_IN_AX) {
            // `al` is 0 or 1, and 127 more once the overflow flag has been restored.
            let ax = real.general[RAX as usize];
            let overflow = if matches!(ax as u8, 1 | 128) { OVERFLOW } else { 0 };
            program.flags = real.flags & !(IN_AH | OVERFLOW) | ax >> 8 & IN_AH | overflow;
        }
        spilled(point).for_each(|register| program.general[register] = self.spills[register]);
        program
    }

    /// The reverse of [`Self::program_state`]. A handler may have changed the program's registers.
    pub fn real_state(&mut self, program: &Registers, point: &Point, hidden: &Hidden) -> Registers {
        self.spills = program.general;
        let mut real = Registers { next: hidden.next, ..*program };
        spilled(point).zip(hidden.borrowed).for_each(|(register, value)| real.general[register] = value);
        if point.has(traits::PUSHED) {
            real.general[RSP] -= 8;
        }
        if point.has(traits::FLAGS_IN_AX) {
            real.flags = hidden.flags;
        }
        real
    }

    /// The real registers with which the cache at `code` looks up the program's next instruction.
    pub fn dispatching(&mut self, program: &Registers, code: u64) -> Registers {
        self.spills = program.general;
        let mut real = Registers { next: code + DISPATCH, ..*program };
        real.general[R11 as usize] = program.next;
        real
    }

    /// Takes registers that are on their way into the runtime back to the start, and those on their way out to the end.
    pub fn settle(&self, real: &mut Registers) -> Interrupted {
        let has_passed = |label: *const u8| real.next >= label as u64;
        let is_entering = has_passed(&raw const gmonr_exit) && !has_passed(&raw const gmonr_exit_blocked);
        let is_leaving = has_passed(&raw const gmonr_unblocked) && !has_passed(&raw const gmonr_handlers);
        if let Some(number) = handler_number(real.next) {
            return Interrupted::Handler(number, real.general[RDI]);
        }
        if has_passed(&raw const gmonr_handler) && !has_passed(&raw const gmonr_handler_blocked) {
            return Interrupted::Handler(real.general[12] as usize, real.general[13]);
        }
        if is_leaving || (is_entering && has_passed(&raw const gmonr_exit_saved)) {
            SCRATCH.iter().for_each(|&register| real.general[register] = self.registers.general[register]);
        }
        if is_leaving {
            real.next = self.registers.next;
        }
        if is_entering { Interrupted::Exit } else { Interrupted::Code }
    }
}

impl SignalFrame {
    /// The place of each register.
    const PLACES: [usize; 16] = [13, 14, 12, 11, 15, 10, 9, 8, 0, 1, 2, 3, 4, 5, 6, 7];

    /// # Safety
    /// The registers must be those of a handler that starts, or else `has_returned` to the code that ends it.
    pub unsafe fn of(registers: &Registers, has_returned: bool) -> &'static mut Self {
        // SAFETY: the caller's promise.
        unsafe { &mut *((registers.stack_pointer() - 8 * u64::from(has_returned)) as *mut Self) }
    }

    pub fn registers(&self) -> Registers {
        let general = Self::PLACES.map(|place| self.registers[place]);
        Registers { general, next: self.registers[16], flags: self.registers[17] }
    }

    pub fn set_registers(&mut self, registers: &Registers) {
        Self::PLACES.iter().zip(registers.general).for_each(|(&place, value)| self.registers[place] = value);
        [self.registers[16], self.registers[17]] = [registers.next, registers.flags];
    }

    pub fn return_from_it(&self) -> ! {
        // SAFETY: the kernel restores all of the thread's state from the frame.
        unsafe { asm!("lea rsp, [{} + 8]", "mov eax, 15", "syscall", in(reg) self, options(noreturn)) }
    }
}

/// What the kernel is given in place of the program's handler with that number.
pub fn handler_entry(number: usize) -> u64 {
    &raw const gmonr_handlers as u64 + HANDLER_ENTRY_BYTES * number as u64
}

pub fn handler_number(entry: u64) -> Option<usize> {
    Some((entry.wrapping_sub(handler_entry(0)) / HANDLER_ENTRY_BYTES) as usize).filter(|&number| number < MAX_HANDLERS)
}

/// A shadow stack would reject the returns of translated code.
pub fn has_shadow_stack() -> bool {
    let mut pointer = 0u64;
    // SAFETY: without a shadow stack it does nothing.
    unsafe { asm!("rdsspq {}", inout(reg) pointer) };
    pointer != 0
}

/// Stores the address of the thread's area in `slot` only when it is no longer in use.
pub fn end_thread(status: u64, slot: *mut u64, area: u64) -> ! {
    // SAFETY: the slot is a word of the runtime's.
    unsafe {
        asm!("mov [{}], {}", "syscall", in(reg) slot, in(reg) area, in("rax") 60, in("rdi") status, options(noreturn))
    }
}

/// Makes the system call that starts a thread or a process. The child takes `area` and goes to `on_child`.
///
/// # Safety
/// Signals must be blocked, and the area must be the child's alone.
#[unsafe(naked)]
pub unsafe extern "C" fn clone(registers: &Registers, area: *mut Processor) -> i64 {
    naked_asm!(
        "push rbx; push r12; mov rbx, rsp; mov r12, rsi",
        "mov rax, [rdi]; mov rdx, [rdi + 16]; mov rsp, [rdi + 32]; mov rsi, [rdi + 48]",
        "mov r8, [rdi + 64]; mov r10, [rdi + 80]; mov rdi, [rdi + 56]",
        "syscall",
        "test rax, rax; jz 2f",
        "mov rsp, rbx; pop r12; pop rbx; ret",
        "2: mov eax, 158; mov edi, {set_gs}; mov rsi, r12; syscall",
        "jmp gmonr_child",
        set_gs = const ARCH_SET_GS,
    )
}

// The C library's would change vector registers that are not saved.
global_asm!(
    ".globl memcpy, memset; .hidden memcpy, memset",
    "memcpy: mov rax, rdi; mov rcx, rdx; rep movsb; ret",
    "memset: mov r8, rdi; mov eax, esi; mov rcx, rdx; rep stosb; mov rax, r8; ret",
);

pub const OWN_ADDRESS: usize = offset_of!(Processor, own_address);
pub const SIGNAL_MASK: usize = offset_of!(Processor, signal_mask);
pub const REGISTERS: usize = offset_of!(Processor, registers);
pub const VECTORS: usize = offset_of!(Processor, vectors);

/// Defines the ways into the runtime. Each function is given the thread's area, and leaves in it the registers to go on with.
///
/// `$start` is given a return address instead. If it takes over, it blocks signals and sets the registers that a call may
/// change. `$on_signal` is also given the handler's number, the signal and its frame.
macro_rules! entries {
    ($start:path, $on_exit:path, $on_signal:path, $on_child:path) => {
        core::arch::global_asm!(
            ".macro move_register to_area, name, number",
            ".if \\to_area; mov gs:[{registers} + 8 * \\number], \\name",
            ".else; mov \\name, gs:[{registers} + 8 * \\number]; .endif",
            ".endm",
            ".macro move_scratch to_area",
            "move_register \\to_area, rax, 0; move_register \\to_area, rcx, 1; move_register \\to_area, rdx, 2",
            "move_register \\to_area, rsi, 6; move_register \\to_area, rdi, 7; move_register \\to_area, r10, 10",
            "move_register \\to_area, r11, 11",
            ".endm",
            ".macro move_others to_area",
            "move_register \\to_area, rbx, 3; move_register \\to_area, rsp, 4; move_register \\to_area, rbp, 5",
            ".irp number, 8, 9, 12, 13, 14, 15; move_register \\to_area, r\\number, \\number; .endr",
            ".endm",
            // Neither this nor the moves change the flags.
            ".macro set_signal_mask",
            "mov eax, 14; mov edi, 2; mov r10d, 8; syscall",
            ".endm",
            ".macro block_signals",
            "lea rsi, [rip + gmonr_all_signals]; mov rdx, gs:[{own_address}]; lea rdx, [rdx + {signal_mask}]",
            "set_signal_mask",
            ".endm",
            ".macro call_on_own_stack function",
            "mov rdi, gs:[{own_address}]; lea rsp, [rdi + {stack_top}]; cld; call \\function",
            ".endm",
            ".irp label, exit, exit_saved, exit_blocked, unblocked, handlers, handler, handler_blocked, child, start",
            ".globl gmonr_\\label; .hidden gmonr_\\label",
            ".endr",
            "gmonr_all_signals: .quad -1",
            "gmonr_exit: move_scratch 1",
            "gmonr_exit_saved: block_signals",
            // The system call has put the flags in `r11`.
            "gmonr_exit_blocked: move_others 1; move_register 1, r11, 17",
            ".irp number, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15; movaps gs:[{vectors} + 16 * \\number], xmm\\number; .endr",
            "call_on_own_stack {on_exit}",
            "gmonr_leave:",
            ".irp number, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15; movaps xmm\\number, gs:[{vectors} + 16 * \\number]; .endr",
            "push qword ptr gs:[{registers} + 8 * 17]; popfq; move_others 0",
            "mov rsi, gs:[{own_address}]; lea rsi, [rsi + {signal_mask}]; mov edx, 0; set_signal_mask",
            "gmonr_unblocked: move_scratch 0; jmp qword ptr gs:[{registers} + 8 * 16]",
            ".balign 16",
            "gmonr_handlers:",
            ".set handler_number, 0",
            ".rept {max_handlers}",
            "mov r13d, edi; .byte 0x41, 0xbc; .long handler_number; jmp gmonr_handler; .balign 16",
            ".set handler_number, handler_number + 1",
            ".endr",
            "gmonr_handler: block_signals",
            "gmonr_handler_blocked: mov rsi, r12; mov rdx, r13; mov rcx, rsp; call_on_own_stack {on_signal}; jmp gmonr_leave",
            "gmonr_child: move_register 1, rsp, 4; call_on_own_stack {on_child}; jmp gmonr_leave",
            "gmonr_start: mov rdi, [rsp]; push rax; call {start}; pop rcx; test al, al; jnz 2f; ret",
            "2: pop rcx; move_others 1; jmp gmonr_leave",
            registers = const $crate::arch::REGISTERS,
            own_address = const $crate::arch::OWN_ADDRESS,
            signal_mask = const $crate::arch::SIGNAL_MASK,
            vectors = const $crate::arch::VECTORS,
            stack_top = const $crate::arch::translation::layout::area::TABLE,
            max_handlers = const $crate::arch::MAX_HANDLERS,
            start = sym $start,
            on_exit = sym $on_exit,
            on_signal = sym $on_signal,
            on_child = sym $on_child,
        );
    };
}

/// Defines functions that each go to `$start` of [`entries`], or functions that do nothing.
macro_rules! exports {
    (starting: $($name:ident),+) => { $crate::arch::exports!("jmp gmonr_start": $($name),+); };
    (empty: $($name:ident),+) => { $crate::arch::exports!("ret": $($name),+); };
    ($instruction:literal: $($name:ident),+) => {$(
        #[unsafe(no_mangle)]
        #[unsafe(naked)]
        extern "C" fn $name() {
            core::arch::naked_asm!($instruction)
        }
    )+};
}

pub(crate) use {entries, exports};
