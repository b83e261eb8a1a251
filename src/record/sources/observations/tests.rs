//! Conclusions from made-up registers.

use super::SystemCalls;
use super::excerpt::Excerpt;
use super::sharing::{Sharing, Write};
use crate::arch::instructions::decode_x86_64;
use crate::arch::{Abi, Machine, Registers};
use crate::model::capture::{Code, ModuleId, ThreadId};
use crate::model::observation::Fact;
use crate::record::collector::source::InSystemCall;
use crate::replay::ProcessId;

const RAX: usize = 0;
const R8: usize = 8;
const RIP: usize = 16;

/// The function starts at address 0.
fn excerpt(code: &[u8], sampled: u64) -> Excerpt {
    let decode =
        |start: u64, bytes: u64| decode_x86_64(start, &code[start as usize..code.len().min((start + bytes) as usize)]);
    Excerpt::around(sampled, 0, decode).unwrap()
}

fn registers(values: &[(usize, u64)]) -> Registers {
    Registers::new(Abi::of(Machine::X86_64).unwrap(), |number| values.iter().find(|it| it.0 == number).map(|it| it.1))
}

#[test]
fn a_subnormal_number_counts_only_in_floating_point_arithmetic() {
    let (subnormal, normal) = ([1e-40f32.to_bits().into()], [1f32.to_bits().into()]);
    // Each of these works on %xmm0, and is followed by `nop; jne` back to it.
    let [mulss, paddd, cvtdq2ps] = [&b"\xf3\x0f\x59\xc1"[..], b"\x66\x0f\xfe\xc1", b"\x40\x0f\x5b\xc0"]
        .map(|first| excerpt(&[first, b"\x90\x75\xf9"].concat(), 4));
    assert_eq!([subnormal, normal].map(|it| mulss.subnormal_arithmetic(&it)), [Some(0), None]);
    assert_eq!([paddd, cvtdq2ps].map(|it| it.subnormal_arithmetic(&subnormal)), [None, None]);
    assert_eq!(mulss.subnormal_arithmetic(&[normal[0], 0, subnormal[0]]), None, "the loop does not use that register");
}

#[test]
fn a_register_gives_the_step_and_the_address() {
    // nop; add %edx,(%rax); add %r8,%rax; jne to the first add
    let code = excerpt(b"\x90\x01\x10\x4c\x01\xc0\x75\xf9", 3);
    let with_step = |step| registers(&[(RAX, 0x5000), (R8, step), (RIP, 3)]);
    let strides = |step| code.strides(&with_step(step)).iter().map(|(at, walk)| (*at, walk.step)).collect::<Vec<_>>();
    assert_eq!([strides(4096), strides(4)], [vec![(1, 4096)], vec![]]);
    assert_eq!(code.last_written(&with_step(4)), Some((1, 0x5000, 4)));
}

#[test]
fn a_global_variable_moves_with_its_module() {
    // incl 0x100(%rip); ret
    let code = excerpt(b"\xff\x05\x00\x01\x00\x00\xc3", 6);
    assert_eq!(code.last_written(&registers(&[(RIP, 0x7000_0006)])), Some((0, 0x7000_0106, 4)));
}

/// Two threads each write eight bytes ten times. `write` gives the address and the time from the thread and the turn.
fn falsely_shared_seconds(write: impl Fn(u64, u64) -> (u64, f64)) -> f64 {
    let mut writes: Vec<_> = (0..20).map(|step| (step % 2, write(step % 2, step / 2))).collect();
    writes.sort_by(|a, b| a.1.1.total_cmp(&b.1.1));
    let mut sharing = Sharing::default();
    for (thread, (address, time)) in writes {
        let (process, thread, instruction) =
            (ProcessId::default(), ThreadId::new(thread as usize), Code::at(ModuleId::new(0), 1));
        sharing.judge_idle_lines(time);
        sharing.add(Write { process, thread, instruction, address, bytes: 8, variable: None, time, seconds: 1.0 });
    }
    sharing.finish().iter().map(|observation| observation.seconds).sum()
}

#[test]
fn false_sharing_needs_other_bytes_of_one_line_at_one_time() {
    assert_eq!(falsely_shared_seconds(|thread, _| (8 * thread, 0.0)), 20.0);
    assert_eq!(falsely_shared_seconds(|thread, _| (64 * thread, 0.0)), 0.0, "padded");
    assert_eq!(falsely_shared_seconds(|_, turn| (8 * (turn % 8), 0.0)), 0.0, "truly shared");
    assert_eq!(falsely_shared_seconds(|thread, _| (8 * thread, 2.0 * thread as f64)), 0.0, "one after the other");
}

#[test]
fn transfers_are_kept_apart_by_size_and_their_rows_are_limited() {
    let mut calls = SystemCalls::default();
    let mut add = |file: String, bytes| {
        let call = InSystemCall { file: Some(file), bytes: Some(bytes), is_waiting: false };
        calls.add(ThreadId::new(0), Vec::new(), 1.0, call)
    };
    for (inode, bytes) in [(1, 12), (2, 14), (3, 4096)] {
        add(format!("pipe:[{inode}]"), bytes);
    }
    (0..10_000).for_each(|number| add(format!("file {number}"), 1));
    let rows = calls.finish();
    let Fact::SystemCall(first) = &rows[0].fact else { panic!("{rows:?}") };
    assert_eq!((first.file.as_deref(), first.bytes, rows[0].seconds), (Some("pipe"), Some(13.0), 2.0));
    assert_eq!((rows.len(), rows.iter().map(|row| row.seconds).sum::<f64>()), (4097, 10_003.0));
}
