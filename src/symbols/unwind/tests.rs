//! Unwinds made-up stacks of a made-up x86-64 program, which is loaded where it was linked.

use std::path::Path;

use super::{MAX_FRAMES, Space, Unwinder};
use crate::arch::{Abi, Machine, Registers};
use crate::model::capture::{Code, ModuleId};

/// Its name, its code, and the instructions of its unwind table.
type Function = (&'static str, &'static [u8], Option<&'static [u8]>);

/// Each has 0x20 bytes, from 0x100 on.
const FUNCTIONS: [Function; 6] = [
    // call main; hlt. Its return address is undefined.
    ("start", b"\xe8\x1b\0\0\0\xf4", Some(b"\x07\x10")),
    // push %rbp; mov %rsp,%rbp; call work; pop %rbp; ret. From the call on, its frame is at %rbp.
    ("main", b"\x55\x48\x89\xe5\xe8\x17\0\0\0\x5d\xc3", Some(b"\x44\x0c\x06\x10\x86\x02")),
    // push %rax; call *%rax; pop %rax; ret. After the push, its frame has 16 bytes.
    ("work", b"\x50\xff\xd0\x58\xc3", Some(b"\x41\x0e\x10")),
    ("leaf", b"\x90\xc3", Some(b"")),
    // pop %rbx; ret
    ("untabled", b"\x5b\xc3", None),
    ("restorer", b"\x48\xc7\xc0\x0f\0\0\0\x0f\x05", None),
];
const IN_START: u64 = 0x105;
const IN_MAIN: u64 = 0x129;
const IN_WORK: u64 = 0x143;
const LEAF: u64 = 0x160;
const UNTABLED: u64 = 0x180;
const RESTORER: u64 = 0x1a0;
const GENERATED: u64 = 0x9000;
const INDEX: u32 = 0x200;
const TABLES: u32 = 0x300;
const FILE_BYTES: u32 = 0x400;
const STACK: u64 = 0x7000;
/// The stack from the return address of `work`'s callee on. `main`'s frame record is its fourth word.
const CALLERS: [u64; 5] = [IN_WORK, 0, IN_MAIN, 0, IN_START];

struct Program(Vec<u8>);

impl Space for Program {
    fn locate(&mut self, address: u64) -> Option<Code> {
        (0x100..INDEX.into()).contains(&address).then(|| Code::at(ModuleId::new(0), address))
    }

    fn file(&self, module: ModuleId) -> Option<(&Path, &[u8])> {
        (module == 0).then_some((Path::new("made-up"), &self.0))
    }
}

fn words(words: &[u32]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

/// An ELF file with one loaded segment, and `.eh_frame` with its index. All pointers are plain 32-bit numbers.
fn program() -> Program {
    let mut file = vec![0xcc; FILE_BYTES as usize];
    let mut put = |at: u32, bytes: &[u8]| file[at as usize..][..bytes.len()].copy_from_slice(bytes);
    let segment = |kind, at, bytes| words(&[kind, 5, at, 0, at, 0, at, 0, bytes, 0, bytes, 0, 1, 0]);
    put(0, b"\x7fELF\x02\x01\x01\0");
    put(8, &words(&[0, 0, 0x3e_0002, 1, 0x100, 0, 64, 0, 0, 0, 0, 0x38_0040, 2, 0]));
    put(64, &[segment(1, 0, FILE_BYTES), segment(0x6474_e550, INDEX, 0x100)].concat());

    let entry = |body: &[u8]| [&words(&[body.len() as u32]), body].concat();
    // At a function's start, its frame is the return address alone.
    let (mut tables, mut index) = (entry(b"\0\0\0\0\x01zR\0\x01\x78\x10\x01\x03\x0c\x07\x08\x90\x01"), Vec::new());
    for ((_, code, instructions), start) in FUNCTIONS.into_iter().zip((0x100..).step_by(0x20)) {
        put(start, code);
        if let Some(instructions) = instructions {
            let offset = tables.len() as u32;
            index.extend([start, TABLES + offset]);
            tables.extend(entry(&[&words(&[offset + 4, start, code.len() as u32])[..], &[0], instructions].concat()));
        }
    }
    put(INDEX, &[&[1, 3, 3, 3], &words(&[TABLES, index.len() as u32 / 2])[..], &words(&index)].concat());
    put(TABLES, &tables);
    Program(file)
}

fn unwinder() -> Unwinder {
    Unwinder::new(ModuleId::new(1), ModuleId::new(2))
}

fn names(frames: Vec<Code>) -> Vec<&'static str> {
    let name = |code: Code| match code.module.index() {
        0 => FUNCTIONS[(code.start as usize - 0x100) / 0x20].0,
        1 => "unknown",
        _ => "gap",
    };
    frames.into_iter().map(name).collect()
}

/// `record` is the word of the stack that the frame pointer points at, if that register is known.
fn unwind(running: u64, record: Option<u64>, stack: &[u64]) -> Vec<&'static str> {
    let mut registers = Registers::unknown(Abi::of(Machine::X86_64).unwrap());
    registers.set(registers.abi.instruction_pointer, Some(running));
    registers.set(registers.abi.stack_pointer, Some(STACK));
    registers.set(registers.abi.frame_pointer, record.map(|word| STACK + 8 * word));
    let word_at = |address: u64| stack.get(address.checked_sub(STACK)? as usize / 8).copied();
    names(unwinder().unwind(registers, &word_at, &mut program()))
}

#[test]
fn tables_lead_to_the_first_frame() {
    assert_eq!(unwind(LEAF, Some(3), &CALLERS), ["leaf", "work", "main", "start"]);
}

#[test]
fn a_copy_that_ends_too_soon_leaves_a_gap() {
    assert_eq!(unwind(LEAF, Some(3), &CALLERS[..2]), ["leaf", "work", "gap"]);
}

#[test]
fn a_frame_pointer_that_a_blocked_thread_hides_is_searched_for() {
    assert_eq!(unwind(LEAF, None, &CALLERS), ["leaf", "work", "main", "start"]);
}

#[test]
fn code_without_a_table_is_left_by_its_epilogue() {
    let stack = [&[7][..], &CALLERS].concat();
    assert_eq!(unwind(UNTABLED, Some(4), &stack), ["untabled", "work", "main", "start"]);
}

#[test]
fn generated_code_is_left_by_its_return_address_or_its_frame_record() {
    assert_eq!(unwind(GENERATED, Some(3), &CALLERS), ["unknown", "work", "main", "start"]);
    let stack = [&[STACK + 8 * 4][..], &CALLERS].concat();
    assert_eq!(unwind(GENERATED, Some(0), &stack), ["unknown", "work", "main", "start"]);
}

#[test]
fn a_frame_record_beyond_other_return_addresses_leaves_a_gap() {
    let stack = [&[7][..], &CALLERS].concat();
    assert_eq!(unwind(GENERATED, Some(4), &stack), ["unknown", "gap", "start"]);
}

#[test]
fn a_return_address_that_follows_no_call_starts_a_coroutine() {
    assert_eq!(unwind(LEAF, Some(3), &[0x140, IN_MAIN]), ["leaf", "work"]);
}

#[test]
fn a_signal_handler_leads_back_to_the_interrupted_code() {
    let mut context = [0; 22];
    // The kernel has saved %rbp, %rsp and %rip in these words.
    (context[15], context[20], context[21]) = (STACK + 8 * 26, STACK + 8 * 23, LEAF);
    let stack = [&[RESTORER][..], &context, &CALLERS].concat();
    assert_eq!(unwind(LEAF, Some(26), &stack), ["leaf", "restorer", "leaf", "work", "main", "start"]);
}

#[test]
fn a_frame_record_that_points_at_itself_ends_in_a_gap() {
    let frames = unwind(IN_MAIN, Some(0), &[STACK, IN_MAIN]);
    assert!(frames.len() <= MAX_FRAMES + 1 && frames.ends_with(&["main", "gap"]));
}

#[test]
fn a_call_chain_has_a_gap_above_a_function_that_keeps_no_frame_record() {
    let check = |chain: &[u64]| names(unwinder().check_callchain(chain, &mut program()));
    assert_eq!(check(&[IN_MAIN, IN_START]), ["main", "start"]);
    assert_eq!(check(&[LEAF, IN_START]), ["leaf", "gap", "start"]);
}
