//! The runtime's small decoder, held against iced-x86.

#[path = "../../src/arch/runtime/x86_calls/decoder.rs"]
mod decoder;
#[path = "../../src/arch/runtime/x86_calls/pointers.rs"]
mod pointers;

use iced_x86::{Decoder, DecoderOptions, InstructionInfoFactory, Mnemonic, OpAccess, Register};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use decoder::{Operand, decode};
use pointers::{Use, is_only_called, use_of};

const RBX: u8 = 3;

/// Random bytes that make an instruction of user code, with each kind of prefix.
fn instructions() -> impl Iterator<Item = ([u8; 15], iced_x86::Instruction)> {
    const STARTS: [&[u8]; 14] = [
        b"",
        b"\x48",
        b"\x4d",
        b"\x66",
        b"\x0f",
        b"\x49\x0f",
        b"\x66\x0f",
        b"\xf3\x48\x0f",
        b"\x66\x0f\x38",
        b"\x66\x0f\x3a",
        b"\xc5",
        b"\xc4\xe2",
        b"\xc4\x43",
        b"\x62\xf1",
    ];
    let mut random = StdRng::seed_from_u64(1);
    (0..200_000).filter_map(move |turn| {
        let (mut bytes, start): ([u8; 15], _) = (random.random(), STARTS[turn % STARTS.len()]);
        bytes[..start.len()].copy_from_slice(start);
        let theirs = Decoder::new(64, &bytes, DecoderOptions::NONE).decode();
        let is_rare = theirs.is_privileged() || theirs.mnemonic() == Mnemonic::Insertq;
        (!theirs.is_invalid() && !is_rare).then_some((bytes, theirs))
    })
}

#[test]
fn lengths_and_relative_operands_agree() {
    let mut unknown = 0;
    for (bytes, theirs) in instructions() {
        let Some(ours) = decode(&bytes) else {
            unknown += 1;
            continue;
        };
        assert_eq!(ours.length, theirs.len(), "{bytes:02x?}");
        assert_eq!(matches!(ours.operand, Operand::Relative(_)), theirs.is_ip_rel_memory_operand(), "{bytes:02x?}");
    }
    assert!(unknown < 100, "{unknown}");
}

#[test]
fn no_read_of_a_register_is_missed() {
    let mut factory = InstructionInfoFactory::new();
    for (bytes, theirs) in instructions() {
        let Some(ours) = decode(&bytes) else { continue };
        for used in factory.info(&theirs).used_registers() {
            let reads = !matches!(used.access(), OpAccess::Write | OpAccess::CondWrite | OpAccess::NoMemAccess);
            let (register, whole) = (used.register(), used.register().full_register());
            let is_followed = whole.is_gpr64() && matches!(whole.number(), 0 | 3 | 5 | 10..=15);
            if reads && is_followed && !matches!(register, Register::AH | Register::BH) {
                let found = use_of(&ours, whole.number() as u8);
                assert!(matches!(found, Use::MayRead | Use::Calls), "{bytes:02x?} reads {register:?}");
            }
        }
    }
}

#[test]
fn an_address_is_followed_along_every_path() {
    let (call, count_down, pop, ret, store) = ("ffd3", "ffcd", "5b", "c3", "48891f");
    let only_called = |parts: &[&str]| {
        let text = parts.concat();
        let bytes: Vec<_> =
            (0..text.len()).step_by(2).map(|at| u8::from_str_radix(&text[at..at + 2], 16).unwrap()).collect();
        is_only_called(&bytes, 0, RBX)
    };
    let (loop_back, skip_two, jump_by_table) = ("75fa", "7502", "ffe0");
    assert!(only_called(&[call, count_down, loop_back, pop, store, ret]));
    assert!(!only_called(&[call, count_down, loop_back, store, pop, ret]));
    assert!(!only_called(&[call, skip_two, pop, ret, store, pop, ret]));
    assert!(!only_called(&[call, jump_by_table, pop, ret]));
    assert!(!only_called(&[call, ret]));
}
