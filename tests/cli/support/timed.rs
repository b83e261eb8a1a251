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
/// A core that loses this much has stalled.
const STALL_MILLISECONDS: u64 = 30;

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
        if lost < STALL_MILLISECONDS {
            resume_unwind(failure);
        }
        let name = thread::current().name().unwrap_or("a test").to_owned();
        _ = writeln!(log, "REPEATED {name}: it failed while the machine stalled for {lost} ms");
    }
    test();
}

/// The time that the host has stolen so far, and that which it took without telling the kernel.
fn lost_milliseconds() -> u64 {
    static OVERSLEPT: AtomicU64 = AtomicU64::new(0);
    static START: Once = Once::new();
    START.call_once(|| {
        let allowed = sched_getaffinity(None).unwrap();
        for core in (0..CpuSet::MAX_CPU).filter(|&core| allowed.is_set(core)) {
            thread::spawn(move || add_up_stalls(core, &OVERSLEPT));
        }
    });
    KernelStats::current().unwrap().total.steal_ms().unwrap_or(0) + OVERSLEPT.load(Relaxed)
}

fn add_up_stalls(core: usize, milliseconds: &AtomicU64) -> ! {
    let mut only = CpuSet::new();
    only.set(core);
    sched_setaffinity(None, &only).unwrap();
    loop {
        let due = Instant::now() + NAP;
        thread::sleep(NAP);
        let late = due.elapsed().as_millis() as u64;
        if late >= STALL_MILLISECONDS {
            milliseconds.fetch_add(late, Relaxed);
        }
    }
}

#[test]
fn only_a_stall_excuses_a_failure_and_not_for_ever() {
    let passes = |failing_tries: u64, stalled_tries: u64| {
        let tries = AtomicU64::new(0);
        let test = || assert!(tries.fetch_add(1, Relaxed) >= failing_tries);
        let lost = || 100 * tries.load(Relaxed).min(stalled_tries);
        catch_unwind(|| repeat_while_stalled(test, lost, &mut std::io::sink())).is_ok()
    };
    assert_eq!(
        [passes(0, 0), passes(1, 0), passes(1, 1), passes(2, 1), passes(9, 9)],
        [true, false, true, false, false]
    );
}
