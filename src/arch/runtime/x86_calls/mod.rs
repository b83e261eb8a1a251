//! Finds the instructions that use a slot of the offset table, and sends those that lead to a call to a stub.

mod decoder;
mod pointers;

use core::ops::Range;

use super::Slots;
use decoder::{Instruction, ONE_BYTE, Operand, decode};

const CACHE_LINE_BYTES: u64 = 64;
const PLT_ENTRY_BYTES: u64 = 16;
/// The opcode, the ModRM byte and the displacement.
const PATCH_BYTES: u64 = 6;
const MOV: u8 = 0x8b;
const LEA: u8 = 0x8d;
const CALL_THROUGH_A_SLOT: [u8; 2] = [0xff, 0x15];
const JUMP_THROUGH_A_SLOT: [u8; 2] = [0xff, 0x25];
/// With a prefix that does nothing, so that the length stays.
const DIRECT_CALL: [u8; 2] = [0x67, 0xe8];
const DIRECT_JUMP: [u8; 2] = [0x67, 0xe9];

/// Decodes a function from its start, as far as is needed.
#[derive(Default)]
struct Cursor {
    function: Range<u64>,
    /// The start of an instruction.
    at: u64,
}

/// # Safety
/// The range must be readable, and not change while the result is used.
unsafe fn bytes_in<'a>(range: Range<u64>) -> &'a [u8] {
    // SAFETY: the caller's promise.
    unsafe { core::slice::from_raw_parts(range.start as _, range.end.saturating_sub(range.start) as usize) }
}

impl Cursor {
    /// The instruction that holds `address`, which must not lie before the last one.
    ///
    /// # Safety
    /// The function must be readable.
    unsafe fn advance_to(&mut self, address: u64) -> Option<Instruction> {
        loop {
            // SAFETY: the caller's promise.
            let instruction = decode(unsafe { bytes_in(self.at..self.function.end) })?;
            if self.at + instruction.length as u64 > address {
                return Some(instruction);
            }
            self.at += instruction.length as u64;
        }
    }
}

/// # Safety
/// The code must be writable, and the stubs within reach.
pub unsafe fn redirect_calls(code: Range<u64>, slots: &impl Slots) {
    let mut cursor = Cursor::default();
    // These are only candidates, as the bytes may be part of another instruction, or data.
    for displacement in code.start + 2..code.end.saturating_sub(3) {
        // SAFETY: all of these bytes are within the code.
        let (opcode, distance) =
            unsafe { (*((displacement - 2) as *const [u8; 2]), (displacement as *const i32).read_unaligned()) };
        let (end, is_relative) = (displacement + 4, opcode[1] & 0xc7 == 5);
        let slot = end.wrapping_add_signed(distance.into());
        let Some(stub) = is_relative.then(|| slots.stub_for(slot)).flatten() else { continue };
        if !cursor.function.contains(&displacement) {
            // lld and mold give the PLT no unwind table.
            let in_the_plt = (opcode == JUMP_THROUGH_A_SLOT).then(|| (displacement - 2) & !(PLT_ENTRY_BYTES - 1)..end);
            let function = slots.function_at(displacement).or(in_the_plt);
            let Some(function) = function.filter(|it| code.start <= it.start && it.end <= code.end) else {
                slots.note_reference(slot, false);
                continue;
            };
            cursor = Cursor { at: function.start, function };
        }
        // SAFETY: the function is within the code.
        let is_redirected = match unsafe { cursor.advance_to(displacement) } {
            Some(found) if found.operand != Operand::Relative(displacement.wrapping_sub(cursor.at) as usize) => {
                // Without an unwind table, the start of the instruction was only a guess.
                if slots.function_at(displacement).is_some() {
                    continue;
                }
                false
            }
            // SAFETY: the caller's promise.
            Some(found) if cursor.at + found.length as u64 == end => unsafe {
                new_opcode(opcode, &found, &cursor).is_some_and(|new| patch(end, new, stub, slots.may_be_running()))
            },
            Some(_) => continue,
            None => false,
        };
        slots.note_reference(slot, is_redirected);
    }
}

/// The two bytes that make the instruction at the cursor use a stub's address.
///
/// # Safety
/// The cursor's function must be readable.
unsafe fn new_opcode(opcode: [u8; 2], found: &Instruction, cursor: &Cursor) -> Option<[u8; 2]> {
    match opcode {
        _ if found.table != ONE_BYTE || found.is_16_bit => None,
        CALL_THROUGH_A_SLOT => Some(DIRECT_CALL),
        JUMP_THROUGH_A_SLOT => Some(DIRECT_JUMP),
        [MOV, modrm] if found.is_64_bit => {
            // SAFETY: the caller's promise.
            let function = unsafe { bytes_in(cursor.function.clone()) };
            let next = (cursor.at - cursor.function.start) as usize + found.length;
            pointers::is_only_called(function, next, found.middle).then_some([LEA, modrm])
        }
        _ => None,
    }
}

/// Rewrites the instruction that ends at `end`, and says whether it could. Another thread sees all of a change or none
/// only if that is one store within a cache line.
///
/// # Safety
/// The instruction's pages must be writable.
unsafe fn patch(end: u64, [first, second]: [u8; 2], stub: u64, may_be_running: bool) -> bool {
    let start = end - PATCH_BYTES;
    let end_of_line = (start + 1).next_multiple_of(CACHE_LINE_BYTES);
    if end > end_of_line && may_be_running {
        return false;
    }
    let window = if start + 8 <= end_of_line { start } else { end - 8 };
    let shift = 8 * (start - window);
    let new = u64::from(first) | u64::from(second) << 8 | u64::from(stub.wrapping_sub(end) as u32) << 16;
    // SAFETY: the caller's promise. The window lies within the instruction's cache lines.
    unsafe {
        let kept = (window as *const u64).read_unaligned() & !(0xffff_ffff_ffff << shift);
        core::arch::asm!("mov [{}], {}", in(reg) window, in(reg) kept | new << shift, options(nostack));
    }
    true
}
