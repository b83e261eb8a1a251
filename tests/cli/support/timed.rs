//! For tests that depend on how long things take. Their margins allow for a busy machine, but a virtual one can stand
//! still for longer than any margin, and then the program does not take the times that it was written to.

use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Once;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

use procfs::{CurrentSI, KernelStats};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

const MAX_TRIES: usize = 5;
const NAP: Duration = Duration::from_millis(10);
const NAPS_A_ROUND: usize = 50;
/// A core has stalled if it loses this much at once, or to the host within one round.
const STALL_MILLISECONDS: u64 = 30;

/// No stall excuses a failure whose message has one of these.
pub const FAILED_COMMAND: &str = "the command failed";
pub const WRONG_COUNT: &str = "a count of calls is wrong";

/// Runs a test, and starts it again if it failed while the machine stalled. Any other failure stands.
pub fn timed(test: impl Fn()) {
    // Straight to the terminal, past the harness's capture.
    repeat_while_stalled(test, lost_milliseconds, &mut std::io::stderr());
}

fn repeat_while_stalled(test: impl Fn(), lost_milliseconds: impl Fn() -> u64, log: &mut impl Write) {
    for _ in 1..MAX_TRIES {
        let before = lost_milliseconds();
        let Err(failure) = catch_unwind(AssertUnwindSafe(&test)) else { return };
        let lost = lost_milliseconds() - before;
        let message = failure.downcast_ref::<String>().map(String::as_str).or(failure.downcast_ref::<&str>().copied());
        let message = message.and_then(|message| message.lines().next()).unwrap_or_default();
        if lost == 0 || message.contains(FAILED_COMMAND) || message.contains(WRONG_COUNT) {
            resume_unwind(failure);
        }
        let name = thread::current().name().unwrap_or("a test").to_owned();
        _ = writeln!(log, "REPEATED {name}, which failed beside stalls of {lost} ms: {message}");
    }
    test();
}

/// In all the stalls so far.
fn lost_milliseconds() -> u64 {
    static LOST: AtomicU64 = AtomicU64::new(0);
    static START: Once = Once::new();
    START.call_once(|| {
        let allowed = sched_getaffinity(None).unwrap();
        for core in (0..CpuSet::MAX_CPU).filter(|&core| allowed.is_set(core)) {
            thread::spawn(move || add_up_stalls(core, &LOST));
        }
    });
    LOST.load(Relaxed)
}

/// Oversleeping shows a long stall, even one that the kernel is not told of. Only its count of stolen time shows many
/// brief ones.
fn add_up_stalls(core: usize, lost: &AtomicU64) -> ! {
    let mut only = CpuSet::new();
    only.set(core);
    sched_setaffinity(None, &only).unwrap();
    let stolen = || KernelStats::current().ok().and_then(|stats| stats.cpu_time.get(core)?.steal_ms()).unwrap_or(0);
    let add = |milliseconds| {
        if milliseconds >= STALL_MILLISECONDS {
            lost.fetch_add(milliseconds, Relaxed);
        }
    };
    let mut awake = Instant::now();
    loop {
        let before = stolen();
        for _ in 0..NAPS_A_ROUND {
            thread::sleep(NAP);
            let due = std::mem::replace(&mut awake, Instant::now()) + NAP;
            add((awake - due).as_millis() as u64);
        }
        add(stolen().saturating_sub(before));
    }
}

#[test]
fn only_a_stall_excuses_a_failure_and_not_for_ever() {
    let passes = |failing_tries: u64, stalled_tries: u64, message: &str| {
        let tries = AtomicU64::new(0);
        let test = || assert!(tries.fetch_add(1, Relaxed) >= failing_tries, "{message}");
        let lost = || tries.load(Relaxed).min(stalled_tries);
        catch_unwind(|| repeat_while_stalled(test, lost, &mut std::io::sink())).is_ok()
    };
    assert!(passes(0, 0, "late") && passes(1, 1, "late"));
    assert!(!passes(1, 0, "late") && !passes(2, 1, "late") && !passes(9, 9, "late"));
    assert!(!passes(1, 1, FAILED_COMMAND) && !passes(1, 1, WRONG_COUNT));
}
