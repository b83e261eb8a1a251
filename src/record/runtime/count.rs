//! The hooks that `-pg` puts in every function. Each thread counts in a table of its own, so no count is lost.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::layout::{BY_NAME, Call, Table, table_entries};
use crate::state::{self, GAVE_UP, LEFT_TO_GLIBC, NO_TABLE, RECORDING};
use crate::{arch, memory, modules, process, system, threads};

/// Fibonacci hashing. The shift leaves the product's best bits where the mask takes an entry's offset from.
const HASH_FACTOR: u64 = 0x61c8_8647;
const HASH_SHIFT: u32 = 18;

arch::hooks!(state::MODE, state::MCOUNT, state::FENTRY, state::RecordedThread, count_a_new_call);

/// Signals stay unblocked unless a table is added, so a signal handler may re-enter this.
pub extern "C" fn count_a_new_call(callee: u64, returns_to: u64) {
    process::start();
    if state::mode() != RECORDING {
        return;
    }
    let Some((table, calls)) = table_with_room().or_else(|| system::without_signals(add_table)) else {
        memory::count_unrecorded_thread();
        return state::table().set(GAVE_UP);
    };
    if callee & BY_NAME == 0 {
        state::note_counted_code();
        modules::notice(callee);
    }
    modules::notice(returns_to);
    let hash = returns_to.wrapping_add(callee.wrapping_mul(2)).wrapping_mul(HASH_FACTOR) >> HASH_SHIFT;
    let first_probe = hash as usize / size_of::<Call>();
    // A signal handler may have added this very call since the hook looked. Then both entries add up.
    let mut probes = (0..calls.len()).filter_map(|step| calls.get((first_probe + step) & (calls.len() - 1)));
    if let Some(call) = probes.find(|call| call.count.compare_exchange(0, 1, Acquire, Relaxed).is_ok()) {
        call.returns_to.store(returns_to, Relaxed);
        call.callee.store(callee, Release);
        table.used.fetch_add(1, Relaxed);
    }
}

/// The thread's newest table, if it is less than half full.
fn table_with_room() -> Option<(&'static Table, &'static [Call])> {
    let tables = &state::thread()?.tables;
    let index = tables.iter().rposition(|table| table.get().is_some())?;
    let block = tables.get(index)?.get()?;
    // SAFETY: the block has that size, and stays until the thread is gone.
    let (table, calls) = unsafe {
        let first_call = (block.address as *const Table).add(1).cast();
        (block.contents::<Table>(), core::slice::from_raw_parts(first_call, table_entries(index)))
    };
    (table.used.load(Relaxed) < calls.len() as u64 / 2).then_some((table, calls))
}

/// A full table stays mapped, since a hook that a signal interrupted may still count in it. The next starts empty, which
/// gives the busiest calls the best entries.
fn add_table() -> Option<(&'static Table, &'static [Call])> {
    let thread = state::thread().or_else(threads::adopt)?;
    let index = thread.tables.iter().position(|table| table.get().is_none())?;
    let (mapped, number) = (thread.tables.get(index)?, thread.shared()?.tables.get(index)?);
    let entries = table_entries(index);
    let block = memory::take(size_of::<Table>() + entries * size_of::<Call>())?;
    // SAFETY: the block starts with a table, and stays until the thread is gone.
    let table: &Table = unsafe { block.contents() };
    table.mask.store(((entries - 1) * size_of::<Call>()) as u64, Relaxed);
    mapped.set(Some(block));
    number.store(block.number as u64 + 1, Release);
    state::table().set(block.address);
    table_with_room()
}
