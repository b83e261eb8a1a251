//! AArch64. The masks are those of the encoding index in Arm's reference manual.

use super::abi::Abi;
use super::code::{Branch, Effect, Flow, Register, Step, Stub, Target};
use crate::support::Address;
use crate::support::ranges::span_at;

const LINK_REGISTER: Register = 30;
/// In most instructions this number means zero.
const SP: Register = 31;

pub const ABI: Abi = Abi {
    word_bytes: 8,
    stack_pointer: SP,
    frame_pointer: 29,
    instruction_pointer: 32,
    link_register: Some(LINK_REGISTER),
    address_mask: (1 << 48) - 1,
    system_call_arguments: [0, 1, 2, 3, 4, 5],
    system_call: b"\x01\0\0\xd4",
    // mov x8, #139; svc #0
    signal_return: b"\x68\x11\x80\xd2\x01\0\0\xd4",
    // They follow the `siginfo_t`, the start of the `ucontext_t` and the fault's address.
    signal_frame_offset: |register| 128 + 176 + 8 + 8 * register as i64,
    perf_number: |register| register as u32,
    step,
    dwarf_vendor: gimli::Vendor::AArch64,
};

const BTI_C: u32 = 0xd503_245f;
/// How many instructions a compiler may schedule between the two that form an address.
const ADDRESS_REACH: usize = 24;

fn words(code: &[u8]) -> impl Iterator<Item = u32> {
    code.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word))
}

fn bits(word: u32, lowest: u32, count: u32) -> u32 {
    word >> lowest & ((1 << count) - 1)
}

fn signed_bits(word: u32, lowest: u32, count: u32) -> i64 {
    ((word << (32 - lowest - count)).cast_signed() >> (32 - count)).into()
}

fn register_at(word: u32, lowest: u32) -> Register {
    bits(word, lowest, 5) as Register
}

/// `b` and `bl`, and `br` and `blr` with their authenticating forms.
pub fn branch(code: &[u8], at: Address) -> Option<Branch> {
    let word = words(code).next()?;
    let (target, is_call) = match word {
        _ if !at.is_multiple_of(4) => return None,
        _ if word & 0x7c00_0000 == 0x1400_0000 => {
            (Target::Direct(at.wrapping_add_signed(4 * signed_bits(word, 0, 26))), word >> 31 == 1)
        }
        _ if word & 0xfedf_f000 == 0xd61f_0000 => (Target::Computed, word >> 21 & 1 == 1),
        _ => return None,
    };
    Some(Branch { span: span_at(at, 4), target, is_call })
}

/// The distance that `adr` has in bytes, and `adrp` in pages.
fn distance_of(word: u32) -> i64 {
    signed_bits(word, 5, 19) << 2 | i64::from(bits(word, 29, 2))
}

fn page_of(adrp: u32, at: Address) -> Address {
    (at & !0xfff).wrapping_add_signed(distance_of(adrp) << 12)
}

/// `adrp x16, PAGE` and `ldr x17, [x16, OFFSET]`, perhaps after a landing pad.
pub fn stub(code: &[u8], at: Address) -> Option<Stub> {
    let landing_pad = if words(code).next()? == BTI_C { 4 } else { 0 };
    let mut words = words(&code[landing_pad..]);
    let (adrp, ldr) = (words.next()?, words.next()?);
    let slot = page_of(adrp, at.wrapping_add(landing_pad as u64)).wrapping_add(8 * u64::from(bits(ldr, 10, 12)));
    (adrp & 0x9f00_001f == 0x9000_0010 && ldr & 0xffc0_03ff == 0xf940_0211).then_some(Stub { start: at, slot })
}

/// By `adr`, or by `adrp` and a later `add`.
pub fn addresses_taken(code: &[u8], start: Address) -> impl Iterator<Item = (Address, Address)> {
    words(code).enumerate().filter_map(move |(index, word)| {
        let address_of = |index: usize| start.wrapping_add(4 * index as u64);
        let at = address_of(index);
        if word & 0x9f00_0000 == 0x1000_0000 {
            return Some((at, at.wrapping_add_signed(distance_of(word))));
        }
        if word & 0xffc0_0000 != 0x9100_0000 {
            return None;
        }
        let first = index.saturating_sub(ADDRESS_REACH);
        let sets_its_page = |&(_, adrp): &(usize, u32)| adrp & 0x9f00_001f == 0x9000_0000 | bits(word, 5, 5);
        let (adrp_index, adrp) = (first..index).zip(words(&code[4 * first..])).filter(sets_its_page).last()?;
        Some((at, page_of(adrp, address_of(adrp_index)).wrapping_add(bits(word, 10, 12).into())))
    })
}

fn step(code: &[u8], at: Address) -> Option<Step> {
    let word = words(code).next()?;
    let fork = |width| Flow::Fork(at.wrapping_add_signed(4 * signed_bits(word, 5, width)));
    let flow = match branch(code, at) {
        Some(Branch { target, is_call: true, .. }) => Flow::Call(target),
        Some(Branch { target, .. }) => Flow::Jump(target),
        None if word & 0xffff_f000 == 0xd65f_0000 => Flow::Return,
        None if word & 0xff00_0000 == 0x5400_0000 || word & 0x7e00_0000 == 0x3400_0000 => fork(19),
        None if word & 0x7e00_0000 == 0x3600_0000 => fork(14),
        None if word >> 16 == 0 || word & 0xffe0_0000 == 0xd420_0000 => Flow::Trap,
        None => stub(code, at).filter(|_| word != BTI_C).map_or(Flow::Next, |it| Flow::Jump(Target::Slot(it.slot))),
    };
    let effects = match flow {
        Flow::Call(_) => vec![Effect::Forget(LINK_REGISTER)],
        Flow::Next => transfer_effects(word).unwrap_or_else(|| arithmetic_effect(word).into_iter().collect()),
        _ => Vec::new(),
    };
    Some(Step { end: at.wrapping_add(4), flow, effects })
}

/// Of a load or store of one or two registers, at a constant distance from a third.
fn transfer_effects(word: u32) -> Option<Vec<Effect>> {
    const AFTER: u32 = 1;
    const BEFORE: u32 = 3;
    let (base, is_load, is_vector) = (register_at(word, 5), bits(word, 22, 1) == 1, bits(word, 26, 1) == 1);
    let (mut registers, size) = (vec![register_at(word, 0)], word >> 30);
    // `update` says whether the base register moves, and when.
    let (distance, update, is_whole) = if word & 0x3a00_0000 == 0x2800_0000 {
        registers.push(register_at(word, 10));
        let bytes = 4 << if is_vector { size } else { size / 2 };
        (bytes * signed_bits(word, 15, 7), bits(word, 23, 2), size == 2)
    } else if word & 0x3b20_0000 == 0x3800_0000 {
        (signed_bits(word, 12, 9), bits(word, 10, 2), size == 3)
    } else if word & 0x3b00_0000 == 0x3900_0000 {
        (i64::from(bits(word, 10, 12)) << size, 0, size == 3)
    } else {
        return None;
    };
    let mut effects = Vec::new();
    let offsets = (if update == AFTER { 0 } else { distance }..).step_by(8);
    for (register, offset) in registers.into_iter().zip(offsets).filter(|&(register, _)| !is_vector && register != SP) {
        match (is_load, is_whole) {
            (true, true) => effects.push(Effect::Load { to: register, base, offset }),
            (true, false) => effects.push(Effect::Forget(register)),
            (false, true) => effects.push(Effect::Store { from: register, base, offset }),
            (false, false) => {}
        }
    }
    if matches!(update, AFTER | BEFORE) {
        effects.push(Effect::Add { to: base, from: base, amount: distance });
    }
    Some(effects)
}

fn arithmetic_effect(word: u32) -> Option<Effect> {
    const SUBTRACT: u32 = 1;
    let to = register_at(word, 0);
    if word & 0xbf80_0000 == 0x9100_0000 {
        let amount = i64::from(bits(word, 10, 12)) << (12 * bits(word, 22, 1));
        let amount = if bits(word, 30, 1) == SUBTRACT { -amount } else { amount };
        return Some(Effect::Add { to, from: register_at(word, 5), amount });
    }
    let is_move = word & 0xffe0_ffe0 == 0xaa00_03e0;
    if is_move && to != SP && register_at(word, 16) != SP {
        return Some(Effect::Add { to, from: register_at(word, 16), amount: 0 });
    }
    // Adding a register, `and` with a constant, and SVE's `addvl` can set the stack pointer.
    let can_set_sp = [(0x3fe0_0000, 0x0b20_0000), (0x7f80_0000, 0x1200_0000), (0xffa0_f800, 0x0420_5000)];
    let is_arithmetic = word & 0x1c00_0000 == 0x1000_0000 || word & 0x0e00_0000 == 0x0a00_0000;
    let sets_it = can_set_sp.iter().any(|&(mask, pattern)| word & mask == pattern) || (is_arithmetic && to != SP);
    sets_it.then_some(Effect::Forget(to))
}
