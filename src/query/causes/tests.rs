//! Each cause on made-up evidence, beside a cured twin.

use super::cause::{DivisionKind, Evidence, Finding, is_enough};
use super::{division, stride, teams, unoptimized};
use crate::arch::instructions::{Instruction, decode_aarch64, decode_x86_64};
use crate::load::{Disassembly, NamedInstruction};
use crate::model::builder::{Builder, id};
use crate::model::compilation::{Compilation, Language};
use crate::model::metric::Metric;
use crate::model::profile::Loss;
use crate::model::sample::Activity;
use crate::query::{Assembly, Obstacle};

/// Where the builder puts its first body.
const START: u64 = 1000;

fn x86(hexadecimal: &str) -> Vec<Instruction> {
    let digits = hexadecimal.replace(' ', "");
    let bytes = (0..digits.len()).step_by(2).map(|at| u8::from_str_radix(&digits[at..at + 2], 16).unwrap());
    decode_x86_64(START, &bytes.collect::<Vec<_>>())
}

fn arm(words: &[u32]) -> Vec<Instruction> {
    decode_aarch64(START, &words.iter().flat_map(|word| word.to_le_bytes()).collect::<Vec<_>>())
}

fn disassembly(code: Vec<Instruction>, producer: Option<&str>) -> Disassembly {
    let unnamed = |decoded| NamedInstruction { decoded, line: None, inlined: Default::default(), callee: None };
    let compilation = producer.map(|producer| Compilation::new(producer, Language::C)).unwrap_or_default();
    Disassembly { body: 0.into(), instructions: code.into_iter().map(unnamed).collect(), entry: 0, compilation }
}

/// `samples` are those of the first instructions.
fn sampled(code: Disassembly, samples: &[f64]) -> Assembly {
    let mut builder = Builder::recorded();
    for (instruction, &weight) in code.instructions.iter().zip(samples) {
        builder = builder.samples(&format!("hot:{}", instruction.decoded.span.start - START), weight);
    }
    Assembly::of_each(&builder.0.view(), vec![code]).remove(0)
}

fn evidence(findings: impl IntoIterator<Item = Finding>) -> Vec<(Evidence, f64)> {
    findings.into_iter().map(|finding| (finding.evidence, finding.samples)).collect()
}

fn divisions(code: Vec<Instruction>, samples: &[f64]) -> Vec<(Evidence, f64)> {
    evidence(division::find(&sampled(disassembly(code, None), samples)))
}

fn strides(code: Vec<Instruction>, samples: &[f64]) -> Vec<(Evidence, f64)> {
    evidence(stride::find(&sampled(disassembly(code, None), samples)))
}

#[test]
fn a_cause_needs_a_tenth_of_the_time_beyond_chance() {
    assert!(is_enough(30.0, 200.0));
    assert!(!is_enough(22.0, 200.0) && !is_enough(10.0, 10.0));
}

#[test]
fn a_division_is_named_where_the_samples_gather_after_it() {
    // movsd (%rax),%xmm0; divsd %xmm1,%xmm0; add $8,%rax; jne
    let (dividing, multiplying) = ("f20f1000 f20f5ec1 4883c008 75f2", "f20f1000 f20f59c1 4883c008 75f2");
    let by_a_fixed_number = Evidence::Division { kind: DivisionKind::Float, has_fixed_divisor: true };
    assert_eq!(divisions(x86(dividing), &[5.0, 5.0, 90.0]), [(by_a_fixed_number, 90.0)]);
    assert_eq!(divisions(x86(multiplying), &[5.0, 5.0, 90.0]), []);
    assert_eq!(divisions(x86(dividing), &[5.0, 80.0, 15.0]), [], "the load is what is slow");
}

#[test]
fn a_divisor_that_may_miss_the_cache_is_no_proof() {
    // mov (%rax),%rcx; divsd (%rcx) or (%rax),%xmm0; add $8,%rax; jne
    assert_eq!(divisions(x86("488b08 f20f5e01 4883c008 75f3"), &[5.0, 5.0, 90.0]), []);
    let by_an_array = Evidence::Division { kind: DivisionKind::Float, has_fixed_divisor: false };
    assert_eq!(divisions(x86("488b08 f20f5e00 4883c008 75f3"), &[5.0, 5.0, 90.0]), [(by_an_array, 90.0)]);
}

#[test]
fn a_division_on_aarch64() {
    // udiv w2,w0,w1; add w0,w0,#1; b.ne
    let integer = Evidence::Division { kind: DivisionKind::Integer, has_fixed_divisor: true };
    assert_eq!(divisions(arm(&[0x1ac1_0802, 0x1100_0400, 0x54ff_ffc1]), &[5.0, 90.0]), [(integer, 90.0)]);
}

#[test]
fn a_stride_is_a_long_step_at_which_the_samples_gather() {
    // add %edx,(%rax); add $0x4000 or $4,%rax; jne
    let (across, along) = ("0110 480500400000 75f6", "0110 480504000000 75f6");
    assert_eq!(strides(x86(across), &[5.0, 90.0, 5.0]), [(Evidence::Stride(Some(0x4000)), 90.0)]);
    assert_eq!(strides(x86(along), &[5.0, 90.0, 5.0]), []);
    assert_eq!(strides(x86(across), &[45.0, 10.0, 45.0]), []);
}

#[test]
fn a_column_of_separate_rows_is_a_stride_and_a_table_of_indices_is_not() {
    // mov (%rdx),%rcx; movsd (%rcx,%rsi,8) or (%rsi,%rcx,8),%xmm0; add $8,%rdx; jne
    assert_eq!(strides(x86("488b0a f20f1004f1 4883c208 75f2"), &[5.0, 5.0, 90.0]), [(Evidence::Stride(None), 90.0)]);
    assert_eq!(strides(x86("488b0a f20f1004ce 4883c208 75f2"), &[5.0, 5.0, 90.0]), []);
}

#[test]
fn unoptimized_code_shows_in_its_flags_or_in_its_shape() {
    let is_unoptimized = |code, producer| unoptimized::is_unoptimized(&disassembly(code, producer));
    // jmp to the test; addl $1,-4(%rbp); cmpl $9,-4(%rbp); jle
    let plain_loop = "eb04 8345fc01 837dfc09 7ef6";
    assert!(is_unoptimized(x86(plain_loop), None) && is_unoptimized(x86(plain_loop), Some("GNU C17 12.2.0 -g")));
    assert!(!is_unoptimized(x86(plain_loop), Some("GNU C17 12.2.0 -g -Os")));
    assert!(!is_unoptimized(x86(&plain_loop[5..]), None), "an optimized loop with a volatile counter");
    assert!(!is_unoptimized(x86("83c001 83f809 7ef8"), Some("GNU C17 12.2.0 -g")), "a pragma overruled the flags");
    // sub sp,sp,#16; str w0,[sp,#12]; ldr w0,[sp,#12]; ret; and the same with a call between the two.
    assert!(is_unoptimized(arm(&[0xd100_43ff, 0xb900_0fe0, 0xb940_0fe0, 0xd65f_03c0]), None));
    assert!(!is_unoptimized(arm(&[0xd100_43ff, 0xb900_0fe0, 0x9400_0100, 0xb940_0fe0, 0xd65f_03c0]), None));
}

/// Two threads, each with its samples of work, of spinning and of being ready with no core.
fn team(threads: [[f64; 3]; 2]) -> Builder {
    let mut builder = Builder::recorded();
    for (tid, [work, spinning, ready]) in (1..).zip(threads) {
        builder = builder.thread(1, tid).samples("main solve:5", work).samples("main solve:5 omp/barrier", spinning);
        builder = builder.measures(Metric::wall(), "main solve:5", ready);
        builder.0.samples.last_mut().unwrap().activity = Activity::Ready;
    }
    let barrier = id(&builder.0, "barrier");
    builder.0.functions[barrier].loss = Some(Loss::Barrier);
    builder
}

#[test]
fn spinning_is_blamed_on_missing_cores_only_where_nothing_else_explains_it() {
    let found = |threads| evidence(teams::oversubscription(&team(threads).0.view()));
    let crowded = Evidence::Oversubscribed { threads: 2, ready_seconds: 2.0, is_mpi: false };
    assert_eq!(found([[10.0, 90.0, 100.0]; 2]), [(crowded, 180.0)]);
    assert_eq!(found([[10.0, 90.0, 2.0]; 2]), [], "they have cores");
    assert_eq!(found([[100.0, 1.0, 100.0], [10.0, 90.0, 100.0]]), [], "uneven work on a busy machine");
}

#[test]
fn a_scalar_loop_says_what_keeps_it_from_vectors() {
    let obstacles = |code: &str, flags: &str| {
        let code = disassembly(x86(code), Some(&format!("GNU C17 12.2.0 {flags}")));
        sampled(code, &[100.0]).loops.remove(0).obstacles
    };
    // Each ends in `add $8,%rax; jne`.
    let (sum, call) = ("f20f5800 4883c008 75f6", "e800100000 4883c008 75f5");
    let (running_total, independent) = ("488b50f8 480110 4883c008 75f3", "488b5008 480110 4883c008 75f3");
    let packed = "660f5800 4883c008 75f6";
    assert_eq!(obstacles(sum, "-O2"), Some(vec![Obstacle::FloatSum, Obstacle::Flags]));
    assert_eq!(obstacles(sum, "-O3 -ffast-math"), Some(vec![]));
    assert_eq!(obstacles(call, "-O3"), Some(vec![Obstacle::Call(None)]));
    assert_eq!(obstacles(running_total, "-O3"), Some(vec![Obstacle::CarriedThroughMemory]));
    assert_eq!(obstacles(independent, "-O3"), Some(vec![]));
    assert_eq!(obstacles(packed, "-O3 -march=x86-64"), Some(vec![Obstacle::BaselineProcessor]));
    assert_eq!(obstacles(packed, "-O3 -march=znver3"), None);
}
