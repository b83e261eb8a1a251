//! Random machine code, run by the processor alone and under `--count`. Registers, flags and counts must agree.

use std::collections::BTreeMap;

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use crate::support::{Folder, RECORDER, X86_64, have, number, rows};

/// As `interrupted` in `random_code.c` has it.
const REPEATS: u64 = 1000;
const FUNCTIONS: usize = 5;
const BLOCKS: usize = 8;
const REGISTERS: [&str; 15] =
    ["rax", "rbx", "rcx", "rdx", "rsi", "rdi", "rbp", "r8", "r9", "r10", "r11", "r12", "r13", "r14", "r15"];
const CONDITIONS: [&str; 16] = ["o", "no", "b", "ae", "e", "ne", "be", "a", "s", "ns", "p", "np", "l", "ge", "le", "g"];

/// `A` and `B` stand for registers, `M` for memory, `N` for a number and `C` for a condition. None leaves a flag in a
/// state that depends on the processor's mood.
const PLAIN: [&str; 32] = [
    "mov A, B",
    "mov A, N",
    "lea A, [B + 4 * A + N]",
    "add A, B",
    "adc A, M",
    "sbb M, A",
    "cmp A, B",
    "cmp M, N",
    "xor A, M",
    "inc A",
    "dec M",
    "not A",
    "rol A, 1",
    "shl A, cl",
    "cmovC A, B",
    "cmovC A, M",
    "setC al",
    "lahf",
    "sahf",
    "cmc",
    "mov A, M",
    "mov M, A",
    "xchg A, M",
    "push M; pop A",
    "lock cmpxchg M, A",
    "cmpxchg16b [rip + .Ldata]",
    "mul M; test A, A",
    "movq xmm1, A; paddq xmm1, [rip + .Ldata + 16]; movq B, xmm1",
    "mov [rsp - 128], A; jC 1f; nop; 1: mov B, [rsp - 128]",
    "jC 1f; .byte 0xf0; 1: add M, A",
    "lea rdi, [rip + .Ldata]; mov ecx, 9; rep stosb; mov edi, N",
    "mov ecx, 3; 1: adc rax, rdx; loop 1b",
];
const AVX512: [&str; 2] = [
    "vpaddq zmm17, zmm17, [rip + .Ldata]; vmovq A, xmm17",
    "vpxorq zmm3, zmm17, [rip + .Ldata + 8]{1to8}; vpaddq zmm17, zmm3, zmm17",
];

/// `L` stands for a later block. An address is removed from its register, since it differs from run to run.
const BRANCHES: [&str; 9] = [
    "jC L",
    "jC L; jC L",
    "jmp L",
    "jrcxz 1f; jmp L; 1:",
    "lea A, [rip + 1f]; jmp A; ud2; 1: mov A, N",
    "lea A, [rip + 1f]; mov [rsp - 8], A; mov A, N; jmp [rsp - 8]; 1:",
    "lea A, [rip + 1f]; push A; mov A, N; ret; 1:",
    "push A; call 1f; jmp 2f; 1: ret 8; 2:",
    "call 1f; 1: pop A; sub A, [rip + .Lstart]",
];
/// `F` stands for a later function, which overwrites the flags after a call through a pointer, as the ABI allows.
const CALLS: [&str; 5] = [
    "call F",
    "jC F",
    "lea r11, [rip + F_through_a_pointer]; call r11",
    "call [rip + F_slot]",
    "push [rip + F_slot]; call [rsp]; lea rsp, [rsp + 8]",
];

fn filled(template: &str, function: usize, block: usize, random: &mut StdRng) -> String {
    let [a, b] = [(); 2].map(|()| *REGISTERS.choose(random).unwrap());
    let callee = random.random_range(function + 1..=FUNCTIONS);
    let word = |letter| match letter {
        'A' => a.into(),
        'B' => b.into(),
        'M' => format!("qword ptr [rip + .Ldata + {}]", 8 * random.random_range(0..32)),
        'N' => random.random_range(0..300).to_string(),
        'C' => (*CONDITIONS.choose(random).unwrap()).into(),
        'F' => format!(".Lf{callee}"),
        'L' => format!(".Lf{function}_{}", random.random_range(block + 1..=BLOCKS)),
        other => other.to_string(),
    };
    // Labels keep their own capital.
    template.replace(".L", ".l").chars().map(word).collect::<String>().replace(".l", ".L") + "\n"
}

fn functions(has_avx512: bool, random: &mut StdRng) -> String {
    let plain = [&PLAIN[..], if has_avx512 { &AVX512 } else { &[] }].concat();
    let mut text = String::new();
    for function in 0..FUNCTIONS {
        text += &format!(".Lf{function}_through_a_pointer: xor r11d, r11d\n.Lf{function}:\n");
        for block in 0..BLOCKS {
            text += &format!(".Lf{function}_{block}:\n");
            for _ in 0..random.random_range(0..4) {
                text += &filled(plain.choose(random).unwrap(), function, block, random);
            }
            text += &match random.random_range(0..6) {
                0 => format!("dec qword ptr [rip + .Lturns]; jg .Lf{function}_{}\n", random.random_range(0..=block)),
                1 => filled(CALLS.choose(random).unwrap(), function, block, random),
                _ => filled(BRANCHES.choose(random).unwrap(), function, block, random),
            };
        }
        text += &format!(".Lf{function}_{BLOCKS}: ret\n");
    }
    text + &format!(".Lf{FUNCTIONS}_through_a_pointer: xor r11d, r11d\n.Lf{FUNCTIONS}: ret\n")
}

/// The state has the registers in its first words, the flags in the next, and the data from word 32 on.
fn source(seed: u64, section_flags: &str) -> String {
    let has_avx512 = std::fs::read_to_string("/proc/cpuinfo").unwrap().contains(" avx512f");
    let each_register = |line: fn(&str, usize) -> String| -> String {
        REGISTERS.iter().zip((0..).step_by(8)).map(|(register, offset)| line(register, offset)).collect()
    };
    let load = each_register(|register, offset| format!("mov {register}, [rip + .Lstate + {offset}]\n"));
    let store = each_register(|register, offset| format!("mov [rip + .Lstate + {offset}], {register}\n"));
    let slots: String = (1..=FUNCTIONS).map(|it| format!(".Lf{it}_slot: .quad .Lf{it}_through_a_pointer\n")).collect();
    let (clear_vector, store_vector) =
        if has_avx512 { ("vpxorq zmm17, zmm17, zmm17", "vmovdqu64 [rip + .Ldata + 256], zmm17") } else { ("", "") };
    let functions = functions(has_avx512, &mut StdRng::seed_from_u64(seed));
    format!(
        ".intel_syntax noprefix
        .section .random, \"{section_flags}\"
        .globl random_code, span_of_random_code
        .type random_code, @function; .type span_of_random_code, @function; .type under_test, @function
        span_of_random_code: lea rax, [rip + under_test]; mov edx, offset .Lbytes; ret
        random_code: push rbx; push rbp; push r12; push r13; push r14; push r15; push rdi; push rsi
        mov rsi, rdi; lea rdi, [rip + .Lstate]; mov ecx, 96; rep movsq
        mov qword ptr [rip + .Lturns], 12; {clear_vector}
        mov rax, [rip + .Lstate + 120]; and eax, 0x8d5; or [rsp], rax
        {load} popfq; call .Lf0
        {store} pushfq; pop rax; and eax, 0x8d5; mov [rip + .Lstate + 120], rax; push 0; popfq; {store_vector}
        pop rdi; lea rsi, [rip + .Lstate]; mov ecx, 96; rep movsq
        pop r15; pop r14; pop r13; pop r12; pop rbp; pop rbx; ret
        under_test: {functions}
        .Lbytes = . - under_test; .size under_test, .Lbytes
        .data; .balign 64
        .Lstate: .zero 256
        .Ldata: .zero 512
        .Lturns: .quad 0
        .Lstart: .quad under_test
        {slots}
        .section .note.GNU-stack\n"
    )
}

/// The cache reaches the program's data, but not a library's. Writable code checks its own bytes. `GMONR_SEEDS` asks for a
/// longer search.
#[test]
fn random_code_leaves_what_the_processor_leaves_and_has_its_counts() {
    if !have(&[RECORDER, X86_64, "gcc"]) {
        return;
    }
    let folder = Folder::with("cycles");
    folder.shell("gcc -O1 -fPIC -c programs/random_code.c -o main.o").bytes();
    let in_a_library = "gcc -shared a.s -o a.so; gcc main.o ./a.so -ldl -o app";
    let builds = [("ax", "gcc main.o a.s -ldl -o app"), ("ax", in_a_library), ("awx", in_a_library)];
    for seed in 0..std::env::var("GMONR_SEEDS").map_or(6, |seeds| seeds.parse().unwrap()) {
        let (section_flags, build) = builds[seed as usize % builds.len()];
        folder.write("a.s", source(seed, section_flags)).shell(build).bytes();
        let stepped = folder.shell("./app steps 2>alone").text();
        folder.shell("$GMONR run --count sh -c 'exec ./app interrupted 2>counted' || { cat counted; false; }").bytes();
        assert!(folder.read("alone") == folder.read("counted"), "the states differ for seed {seed}");

        let pairs = stepped.lines().map(|line| line.split_once(' ').unwrap());
        let expected: BTreeMap<_, _> = pairs
            .map(|(offset, count)| {
                (format!("under_test+{:#x}", offset.parse::<u64>().unwrap()), count.parse::<u64>().unwrap() * REPEATS)
            })
            .collect();
        let top = folder.json("top --by address --filter ^under_test$");
        let found = rows(&top["rows"])
            .iter()
            .map(|row| (row["name"].as_str().unwrap().into(), number(&row["self_value"]) as u64));
        assert_eq!(found.collect::<BTreeMap<String, _>>(), expected, "seed {seed}");
    }
}
