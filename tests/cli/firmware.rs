//! `gmonr run --remote` against QEMU: stacks from each compiler, at every instruction.

use std::collections::BTreeSet;

use itertools::Itertools;

use crate::support::boards::Qemu;
use crate::support::{Folder, assert_has, have};

/// With the addresses of its code and its data.
type Board = (&'static str, u32, u32);
pub const CORTEX_M: Board = ("qemu-system-arm -M mps2-an386", 0, 0x2000_0000);
const RISC_V: Board = ("qemu-system-riscv32 -M virt -bios none", 0x8000_0000, 0x8008_0000);

/// Each function of `firmware.c`, with those that it calls.
const CALLS: [(&str, &str); 12] = [
    ("reset", "start task"),
    ("start", "task"),
    ("task", "work"),
    ("work", "tail early large variable pointed_to floating untabled"),
    ("tail", "leaf"),
    ("early", "leaf"),
    ("large", "leaf"),
    ("variable", "leaf"),
    ("pointed_to", "leaf"),
    ("floating", "leaf"),
    ("untabled", "leaf"),
    ("on_tick", "acknowledge"),
];

pub fn build(folder: &Folder, (_, code, data): Board, compiler: &str, name: &str) {
    let layout = format!(
        "SECTIONS {{ . = {code}; .text : {{ KEEP(*(.vectors)) *(.text* .rodata* .srodata*) }} \
         .ARM.exidx : {{ *(.ARM.exidx*) }} . = {data}; .bss : {{ *(.sbss* .bss*) }} }}"
    );
    let options = "-g -ffreestanding -nostdlib -Wl,-e,reset,-T,layout.ld";
    folder.write("layout.ld", layout).shell(&format!("{compiler} {options} programs/firmware.c -o {name}")).bytes();
}

/// QEMU otherwise halts only between blocks of instructions. Version 9 has only the second name for that option.
fn halting_anywhere(folder: &Folder, (emulator, ..): Board) -> String {
    let is_old = folder.shell(&format!("{emulator} -help")).text().contains("\n-singlestep");
    format!("{emulator} -kernel exe {}", if is_old { "-singlestep" } else { "-accel tcg,one-insn-per-tb=on" })
}

fn assert_stacks_are_true(board: Board, compilers: &[&str]) {
    let tools = [board.0].into_iter().chain(compilers.iter().copied()).map(|it| it.split(' ').next().unwrap());
    // The usual trial of a compiler needs a C library.
    let tools = tools.map(|tool| tool.replace("-gcc", "-nm").replace("clang", "ld.lld")).collect_vec();
    if !have(&tools.iter().map(String::as_str).collect_vec()) {
        return;
    }
    for compiler in compilers {
        let folder = Folder::with("cycles");
        build(&folder, board, compiler, "exe");
        let qemu = Qemu::start(&folder, &halting_anywhere(&folder, board));
        // On a busy machine, QEMU may still be in its boot ROM.
        let glance = format!("run --remote {} -F 2000 --duration 0.05 exe", qemu.address);
        assert!((0..100).any(|_| folder.gmonr(&glance).stderr().contains("task")), "{compiler}: it did not start");
        folder.gmonr(&format!("run --remote {} -F 2000 --duration 1 -o saved exe", qemu.address)).bytes();
        let (folded, mut seen) = (folder.gmonr("export --format folded saved").text(), BTreeSet::new());
        for line in folded.lines() {
            let stack = line.rsplit_once(' ').unwrap().0.split(';').collect_vec();
            let is_a_call = |(caller, callee): (&&str, &&str)| {
                CALLS.iter().any(|(name, callees)| name == caller && callees.split(' ').contains(callee))
            };
            // A function that never returns need not keep its return address.
            let starts_well = ["reset", "start", "task", "on_tick"].contains(&stack[0]);
            assert!(starts_well && stack.iter().tuple_windows().all(is_a_call), "{compiler}: {line}");
            seen.extend(stack);
        }
        assert!(seen.contains("work") && seen.contains("task"), "{compiler}: {folded}");
    }
}

#[test]
fn cortex_m_stacks_from_gcc_are_true() {
    let compilers = [
        "arm-none-eabi-gcc -mcpu=cortex-m4 -mfloat-abi=hard -O2 -DTASK",
        "arm-none-eabi-gcc -mcpu=cortex-m0 -Os",
        "arm-none-eabi-gcc -mcpu=cortex-m3 -O0",
    ];
    assert_stacks_are_true(CORTEX_M, &compilers);
}

#[test]
fn cortex_m_stacks_from_clang_are_true() {
    let compilers = [
        "clang --target=thumbv7em-none-eabihf -mcpu=cortex-m4 -O2 -fomit-frame-pointer",
        "clang --target=thumbv6m-none-eabi -O2 -DTASK",
    ];
    assert_stacks_are_true(CORTEX_M, &compilers);
}

#[test]
fn risc_v_stacks_are_true() {
    let compilers = [
        "riscv64-unknown-elf-gcc -march=rv32imafc_zicsr -mabi=ilp32f -O2 -DTASK",
        "clang --target=riscv32-unknown-elf -march=rv32imac -mno-relax -O2",
        "clang --target=riscv32-unknown-elf -march=rv32im -mno-relax -O0 -DTASK",
    ];
    assert_stacks_are_true(RISC_V, &compilers);
}

#[test]
fn a_build_with_one_other_constant_is_refused_and_the_right_one_then_works_everywhere() {
    if !have(&["qemu-system-arm", "arm-none-eabi-nm"]) {
        return;
    }
    let folder = Folder::with("cycles");
    for (name, step) in [("exe", 1), ("other", 2)] {
        build(&folder, CORTEX_M, &format!("arm-none-eabi-gcc -mcpu=cortex-m3 -O2 -DSTEP={step}"), name);
    }
    let qemu = Qemu::start(&folder, &format!("{} -kernel exe", CORTEX_M.0));
    let run = format!("run --remote {} -F 1000 --duration 0.5", qemu.address);
    folder.gmonr(&format!("{run} other")).assert_fails(1, &["other: this is not the firmware that runs", "(in leaf)"]);
    for name in ["first", "second"] {
        folder.gmonr(&format!("{run} -o {name} exe")).bytes();
    }
    for (command, phrase) in [
        ("top", "work"),
        ("top --timeline first", " s"),
        ("annotate -f work first", "APART void work"),
        ("annotate --asm -f work first", "push"),
        ("diff first second", "total CPU time"),
        ("export --format html first", "<html"),
        ("first", "Flat profile"),
    ] {
        assert_has(&folder.gmonr(command).text(), &[phrase]);
    }
}
