//! The hooks that `-pg` puts in every function. Each thread counts in a table of its own, so no count is lost.

use core::arch::{asm, global_asm, naked_asm};
use core::mem::offset_of;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::layout::{Call, Table, table_entries};
use crate::libc::Next;
use crate::{memory, modules, process, system, threads};

/// Fibonacci hashing. The shift leaves the product's best bits where the mask takes an entry's offset from.
const HASH_FACTOR: u64 = 0x61c8_8647;
const HASH_SHIFT: u32 = 18;

/// In place of a table: the thread has none yet, or can get none.
const NO_TABLE: u64 = 0;
const GAVE_UP: u64 = 1;

/// `xsave` is asked for the SSE, AVX and AVX-512 registers, which take at most this room.
const VECTOR_STATES: u32 = 0b1110_0110;
const VECTOR_BYTES: usize = 2752;

static MCOUNT: Next = Next::new(c"mcount");
static FENTRY: Next = Next::new(c"__fentry__");
/// Without it there are only the SSE registers, which `fxsave` keeps.
static HAS_XSAVE: AtomicBool = AtomicBool::new(false);

global_asm!(
    ".section .tbss, \"awT\", @nobits",
    ".balign 8",
    ".globl gmonr_table",
    ".hidden gmonr_table",
    "gmonr_table: .zero 8",
    ".text",
);

pub fn prepare() {
    const OSXSAVE: u32 = 1 << 27;
    HAS_XSAVE.store(core::arch::x86_64::__cpuid(1).ecx & OSXSAVE != 0, Relaxed);
    MCOUNT.find();
    FENTRY.find();
}

/// The function's arguments are still in their registers, so only `r11` and the flags may change. Others wait in the
/// red zone. A known call is counted by one instruction, which a signal handler cannot split.
macro_rules! hook {
    ($name:ident, $returns_to:literal, $next:ident) => {
        #[unsafe(no_mangle)]
        #[unsafe(naked)]
        extern "C" fn $name() {
            naked_asm!(
                ".cfi_startproc",
                ".p2align 6",
                "cmp dword ptr [rip + {mode}], {recording}",
                "jne 5f",
                "mov r11, [rip + gmonr_table@GOTTPOFF]",
                "mov r11, fs:[r11]",
                "cmp r11, {gave_up}",
                "jbe 4f",
                "mov [rsp - 8], rax",
                "mov [rsp - 16], rcx",
                "mov [rsp - 24], rdx",
                "mov rcx, [rsp]",
                concat!("mov rdx, ", $returns_to),
                "lea rax, [rdx + 2 * rcx]",
                "imul rax, rax, {factor}",
                "shr rax, {shift}",
                "2:",
                "and rax, [r11 + {mask}]",
                "cmp rcx, [r11 + rax + {callee}]",
                "jne 3f",
                "cmp rdx, [r11 + rax + {returns_to}]",
                "jne 3f",
                "inc qword ptr [r11 + rax + {count}]",
                "mov rax, [rsp - 8]",
                "mov rcx, [rsp - 16]",
                "mov rdx, [rsp - 24]",
                "ret",
                // Another call has this entry, or none has.
                "3:",
                "cmp qword ptr [r11 + rax + {callee}], 0",
                "lea rax, [rax + {entry_bytes}]",
                "jne 2b",
                "mov rax, [rsp - 8]",
                "mov rcx, [rsp - 16]",
                "mov rdx, [rsp - 24]",
                "jmp 6f",
                "4:",
                "jb 6f",
                "ret",
                "5:",
                "cmp dword ptr [rip + {mode}], {left_to_glibc}",
                "jb 6f",
                "ja 7f",
                "jmp [rip + {next}]",
                "6:",
                concat!("mov r11, ", $returns_to),
                "jmp {slowly}",
                "7:",
                "ret",
                ".cfi_endproc",
                mode = sym process::MODE,
                recording = const process::RECORDING,
                left_to_glibc = const process::LEFT_TO_GLIBC,
                gave_up = const GAVE_UP,
                factor = const HASH_FACTOR,
                shift = const HASH_SHIFT,
                mask = const offset_of!(Table, mask),
                callee = const size_of::<Table>() + offset_of!(Call, callee),
                returns_to = const size_of::<Table>() + offset_of!(Call, returns_to),
                count = const size_of::<Table>() + offset_of!(Call, count),
                entry_bytes = const size_of::<Call>(),
                next = sym $next,
                slowly = sym count_with_registers_saved,
            )
        }
    };
}

// `mcount` is called after the prologue, and `__fentry__` before it.
hook!(mcount, "[rbp + 8]", MCOUNT);
hook!(_mcount, "[rbp + 8]", MCOUNT);
hook!(__fentry__, "[rsp + 8]", FENTRY);

/// Stands where the hook stood, with the callee's return address in `r11`.
#[unsafe(naked)]
extern "C" fn count_with_registers_saved() {
    naked_asm!(
        ".cfi_startproc",
        "push rbp",
        ".cfi_def_cfa_offset 16",
        ".cfi_offset rbp, -16",
        "mov rbp, rsp",
        ".cfi_def_cfa_register rbp",
        ".irp register, rax, rcx, rdx, rsi, rdi, r8, r9, r10",
        "push \\register",
        ".endr",
        "movzx eax, byte ptr [rip + {has_xsave}]",
        "push rax",
        "sub rsp, {vector_bytes}",
        "and rsp, -64",
        "test eax, eax",
        "jz 2f",
        // `xrstor` wants zeros in the header that `xsave` leaves alone.
        ".irp offset, 512, 520, 528, 536, 544, 552, 560, 568",
        "mov qword ptr [rsp + \\offset], 0",
        ".endr",
        "mov eax, {vector_states}",
        "xor edx, edx",
        "xsave [rsp]",
        "jmp 3f",
        "2:",
        "fxsave [rsp]",
        "3:",
        "mov rdi, [rbp + 8]",
        "mov rsi, r11",
        "call {count}",
        "cmp qword ptr [rbp - 72], 0",
        "je 4f",
        "mov eax, {vector_states}",
        "xor edx, edx",
        "xrstor [rsp]",
        "jmp 5f",
        "4:",
        "fxrstor [rsp]",
        "5:",
        "lea rsp, [rbp - 64]",
        ".irp register, r10, r9, r8, rdi, rsi, rdx, rcx, rax, rbp",
        "pop \\register",
        ".endr",
        ".cfi_def_cfa rsp, 8",
        ".cfi_same_value rbp",
        "ret",
        ".cfi_endproc",
        has_xsave = sym HAS_XSAVE,
        vector_bytes = const VECTOR_BYTES,
        vector_states = const VECTOR_STATES,
        count = sym count_a_new_call,
    )
}

/// As a rule this makes no system call, so a signal handler may get here in the middle of it.
extern "C" fn count_a_new_call(callee: u64, returns_to: u64) {
    process::start();
    if !process::is_recording() {
        return;
    }
    let Some((table, calls)) = table_with_room().or_else(|| system::without_signals(add_table)) else {
        memory::note_an_unrecorded_thread();
        return use_table(GAVE_UP);
    };
    modules::notice(callee);
    modules::notice(returns_to);
    let hash = returns_to.wrapping_add(callee.wrapping_mul(2)).wrapping_mul(HASH_FACTOR) >> HASH_SHIFT;
    let home = hash as usize / size_of::<Call>();
    // A signal handler may have added this very call since the hook looked. Then both entries add up.
    let mut probes = (0..calls.len()).filter_map(|step| calls.get((home + step) & (calls.len() - 1)));
    if let Some(call) = probes.find(|call| call.count.compare_exchange(0, 1, Acquire, Relaxed).is_ok()) {
        call.returns_to.store(returns_to, Relaxed);
        call.callee.store(callee, Release);
        table.used.fetch_add(1, Relaxed);
    }
}

/// The thread's newest table, if it is less than half full.
fn table_with_room() -> Option<(&'static Table, &'static [Call])> {
    let tables = &threads::current()?.tables;
    let index = tables.iter().rposition(|table| table.get().is_some())?;
    let block = tables.get(index)?.get()?;
    // SAFETY: the block has that size, and stays until the thread is gone.
    let (table, calls) = unsafe {
        let first_call = (block.address as *const Table).add(1).cast();
        (block.contents::<Table>(), core::slice::from_raw_parts(first_call, table_entries(index)))
    };
    (table.used.load(Relaxed) < calls.len() as u64 / 2).then_some((table, calls))
}

/// An outgrown table stays, since a hook that a signal interrupted may yet count in it. The next starts empty, which
/// gives the busiest calls the best entries.
fn add_table() -> Option<(&'static Table, &'static [Call])> {
    let thread = threads::current().or_else(threads::adopt)?;
    let index = thread.tables.iter().position(|table| table.get().is_none())?;
    let (mapped, number) = (thread.tables.get(index)?, thread.shared()?.tables.get(index)?);
    let entries = table_entries(index);
    let block = memory::take(size_of::<Table>() + entries * size_of::<Call>())?;
    // SAFETY: the block starts with a table, and stays until the thread is gone.
    let table: &Table = unsafe { block.contents() };
    table.mask.store(((entries - 1) * size_of::<Call>()) as u64, Relaxed);
    mapped.set(Some(block));
    number.store(block.number as u64 + 1, Release);
    use_table(block.address);
    process::note_counted_code();
    table_with_room()
}

fn use_table(address: u64) {
    // SAFETY: the word is this thread's own.
    unsafe { asm!("mov {0}, [rip + gmonr_table@GOTTPOFF]", "mov fs:[{0}], {1}", out(reg) _, in(reg) address) };
}

pub fn forget_table() {
    use_table(NO_TABLE);
}
