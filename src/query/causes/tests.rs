//! Each cause on made-up evidence, beside a cured twin.

use super::cause::{DivisionKind, Evidence, Finding, IoFault, is_enough};
use super::{division, io, registers, stride, teams, unoptimized};
use crate::arch::instructions::{Instruction, decode_aarch64, decode_x86_64};
use crate::load::{Disassembly, NamedInstruction};
use crate::model::builder::{Builder, id};
use crate::model::compilation::{Compilation, Language};
use crate::model::metric::Metric;
use crate::model::observation::{Fact, Observation, SystemCall};
use crate::model::profile::{Loss, WaitKind};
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
    evidence(stride::find(&sampled(disassembly(code, None), samples), &Builder::recorded().0.view()))
}

/// In the latest thread. The stack is written as the builder takes it.
fn observed(mut builder: Builder, stack: &str, seconds: f64, fact: Fact) -> Builder {
    let frames = stack.rsplit(' ').map(|location| builder.location(location)).collect();
    builder.0.observations.push(Observation { thread: builder.0.threads.last_idx(), frames, seconds, fact });
    builder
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
    // The same with the addition before the second load, where some processors put the samples.
    assert_eq!(strides(x86("488b0a 4883c208 f20f1004f1 75f2"), &[5.0, 5.0, 90.0]), [(Evidence::Stride(None), 90.0)]);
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
    // As clang has it: cmpl $9,-4(%rbp); jg; the counter's change; jmp; ret
    assert!(is_unoptimized(x86("837dfc09 7f0b 8b45fc 83c001 8945fc ebef c3"), None));
    assert!(!is_unoptimized(x86("837dfc09 7f06 8345fc01 ebf4 c3"), None), "with a volatile counter, at -O2");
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
    let sleeper = team([[10.0, 90.0, 100.0], [10.0, 1.0, 0.0]]).waits("main solve:5", WaitKind::Sleep, 190.0);
    assert_eq!(evidence(teams::oversubscription(&sleeper.0.view())), [], "the partner sleeps");
    for loss in [Loss::Critical, Loss::Scheduling] {
        let mut team = team([[10.0, 90.0, 100.0]; 2]);
        let barrier = id(&team.0, "barrier");
        team.0.functions[barrier].loss = Some(loss);
        assert_eq!(evidence(teams::oversubscription(&team.0.view())), [], "{loss:?}");
    }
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
    // add 8(%rax),%rdx; mov (%rax),%rax; jne
    assert_eq!(obstacles("48035008 488b00 75f7", "-O2"), Some(vec![Obstacle::PointerChase]));
    assert_eq!(obstacles(independent, "-O3"), Some(vec![]));
    assert_eq!(obstacles(packed, "-O3 -march=x86-64"), Some(vec![Obstacle::BaselineProcessor]));
    assert_eq!(obstacles(packed, "-O3 -march=znver3"), None);
}

#[test]
fn a_step_that_the_registers_showed_counts_if_it_covers_much_memory() {
    // add %edx,(%rax); add %r8,%rax; jne
    let assembly = sampled(disassembly(x86("0110 4c01c0 75f9"), None), &[5.0, 90.0, 5.0]);
    let with_span = |span| observed(Builder::recorded(), "hot:0", 1.0, Fact::Stride { step: 128, span });
    assert_eq!(evidence(stride::find(&assembly, &with_span(1 << 24).0.view())), [(Evidence::Stride(Some(128)), 90.0)]);
    assert_eq!(evidence(stride::find(&assembly, &with_span(1 << 14).0.view())), []);
}

#[test]
fn subnormal_numbers_add_up_within_a_function() {
    let builder =
        observed(observed(Builder::recorded(), "decay:3", 0.25, Fact::Subnormals), "decay:4", 0.5, Fact::Subnormals);
    assert_eq!(evidence(registers::subnormals(&builder.0.view())), [(Evidence::Subnormals, 75.0)]);
}

#[test]
fn false_sharing_counts_only_while_the_threads_run_at_once() {
    let found = |share_of_a_core: f64| {
        let mut builder = Builder::recorded();
        for tid in [2, 3] {
            builder = observed(builder.thread(1, tid), "count:3", 0.5, Fact::FalseSharing { variable: Some(8) });
            for step in 0..100 {
                builder = builder.samples("count:3", share_of_a_core).at(f64::from(step) / 100.0 + 0.005);
            }
        }
        evidence(registers::false_sharing(&builder.0.view(), |_, address| Some(format!("at {address}"))))
    };
    let evidence = Evidence::FalseSharing { variable: Some("at 8".into()) };
    assert_eq!([found(1.0), found(0.5)], [[(evidence.clone(), 100.0)], [(evidence, 0.0)]]);
}

#[test]
fn io_is_small_or_repeated_only_where_a_buffer_would_help() {
    let fault = |function: &str, call: SystemCall, bytes_read| {
        let builder =
            observed(Builder::recorded(), &format!("main:1 save:2 libc/{function}"), 1.0, Fact::SystemCall(call));
        let finding = io::find(&builder.0.view(), bytes_read).pop().filter(|finding| finding.samples == 100.0)?;
        let Evidence::SmallIo { fault, .. } = finding.evidence else { return None };
        Some(fault)
    };
    let of = |file: &str, bytes| SystemCall {
        file: Some(file.into()),
        bytes: Some(bytes),
        samples: 100,
        ..Default::default()
    };
    assert_eq!(fault("__libc_write", of("/log", 13.0), 0), Some(IoFault::SmallWrites { bytes: 13 }));
    assert_eq!(fault("write", of("/log", 4096.0), 0), None);
    assert_eq!(fault("write", of("socket", 13.0), 0), None);
    assert_eq!(fault("kill", of("/log", 13.0), 0), None);
    assert_eq!(fault("read", SystemCall { is_waiting: true, ..of("pipe", 13.0) }, 0), None);
    assert_eq!(fault("open64", of("/log", 3.0), 0), Some(IoFault::Reopening));
    let table = SystemCall { file_bytes: Some(1000), ..of("/table", 1000.0) };
    assert_eq!(fault("read", table.clone(), 50_000), Some(IoFault::Rereading { times: 50.0 }));
    assert_eq!(fault("read", table.clone(), 1000), None);
    assert_eq!(fault("read", table, 1 << 40), None, "those bytes must be another file's");
}

#[test]
fn a_region_is_small_by_its_count_and_not_by_its_waiting() {
    let found = |count| {
        let builder = observed(team([[10.0, 90.0, 0.0]; 2]), "solve:5", 0.0, Fact::Regions { count });
        evidence(teams::small_regions(&builder.0.view()))
    };
    let small = Evidence::SmallRegions { count: 1 << 20, mean_seconds: 1.0 / f64::from(1 << 20), others: 0 };
    assert!(matches!(&found(1 << 20)[..], [(evidence, samples)] if *evidence == small && samples.round() == 180.0));
    assert_eq!(found(100), []);
}
