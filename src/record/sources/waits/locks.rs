//! Reads who holds one of glibc's locks. `std::mutex`, `std::shared_mutex` and `std::thread` are made of these.
//!
//! A waiter reveals only the address of a futex. A holder is believed only if the memory around that has the form of
//! the lock that would be waited for in this way.

use crate::record::collector::task::ThreadMarks;

/// What a thread waits on.
#[derive(Clone, Copy, PartialEq)]
pub struct Futex {
    pub address: u64,
    /// What it expects there.
    value: u32,
    is_private: bool,
    inherits_priority: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Holder {
    /// `tid` is its number in the program's own PID namespace, and `field` is where the lock holds that.
    Owner { tid: u32, field: u64 },
    /// The thread that is being joined, if this futex lies in the C library's record of one.
    Joined { futex: u64 },
}

const FUTEX_LOCK_PI2: i32 = 13;
/// A mutex's futex when it has waiters, unless it holds its owner's id.
const CONTENDED: u32 = 2;
/// The bits of that futex below the ceiling, which a mutex with `PTHREAD_PRIO_PROTECT` keeps there.
const BELOW_THE_CEILING: u32 = (1 << 19) - 1;
/// Either futex of a read-write lock, when a writer holds it and it has waiters.
const WRITTEN: u32 = 3;

impl Holder {
    /// The futex that a join waits on has moved between releases of glibc, but it lies just beside the thread's list of
    /// robust mutexes, whose address the kernel knows.
    pub fn is(self, thread: ThreadMarks) -> bool {
        match self {
            Self::Owner { tid, .. } => tid == thread.own_tid,
            Self::Joined { futex } => (-64..1024).contains(&futex.wrapping_sub(thread.robust_list).cast_signed()),
        }
    }

    pub fn field(self) -> Option<u64> {
        match self {
            Self::Owner { field, .. } => Some(field),
            Self::Joined { .. } => None,
        }
    }
}

impl Futex {
    /// From the arguments of the system call. `None` where no holder can be known, as for a condition.
    pub fn of(arguments: &[u64]) -> Option<Self> {
        let &[address, operation, value, ..] = arguments else { return None };
        let (command, value) = (operation as i32 & libc::FUTEX_CMD_MASK, value as u32);
        let is_private = operation as i32 & libc::FUTEX_PRIVATE_FLAG != 0;
        let inherits_priority = matches!(command, libc::FUTEX_LOCK_PI | FUTEX_LOCK_PI2);
        let is_plain = matches!(command, libc::FUTEX_WAIT | libc::FUTEX_WAIT_BITSET)
            && (value & BELOW_THE_CEILING == CONTENDED || value == WRITTEN || (!is_private && value != 0));
        (inherits_priority || is_plain).then_some(Self { address, value, is_private, inherits_priority })
    }

    /// `read` gives the 32 bits at an address.
    pub fn holder(self, read: impl Fn(u64) -> Option<u32>) -> Option<Holder> {
        // The kernel wakes those that wait for a thread's end, and does so as for a shared futex.
        let joined = || (!self.is_private && !self.inherits_priority).then_some(Holder::Joined { futex: self.address });
        let holds_owner = self.inherits_priority || self.value & libc::FUTEX_WAITERS != 0;
        match self.value {
            _ if holds_owner => self.mutex_owner(read, true),
            value if value & BELOW_THE_CEILING == CONTENDED => self.mutex_owner(read, false).or_else(joined),
            WRITTEN => self.writer(read).or_else(joined),
            _ => joined(),
        }
    }

    /// Of a `pthread_mutex_t`. A robust one, or one that inherits priority, also has its owner in the futex.
    fn mutex_owner(self, read: impl Fn(u64) -> Option<u32>, holds_owner: bool) -> Option<Holder> {
        const KIND_BITS: u32 = 0x3ff;
        let [futex, _, owner, users, kind] = fields(self.address, read)?;
        let is_held = if holds_owner { futex & libc::FUTEX_TID_MASK == owner } else { futex == self.value };
        let is_a_mutex = kind & !KIND_BITS == 0 && (1..1 << 22).contains(&users);
        (is_held && is_a_mutex).then_some(Holder::Owner { tid: owner, field: self.address + 8 })
    }

    /// Of a `pthread_rwlock_t`. Readers wait on its third field and writers on its fourth.
    fn writer(self, read: impl Fn(u64) -> Option<u32>) -> Option<Holder> {
        const WRITE_PHASE_AND_LOCKED: u32 = 3;
        let start = (self.address & !7).checked_sub(8)?;
        let [state, _, _, _, 0, 0, writer] = fields(start, read)? else { return None };
        let is_written = state & WRITE_PHASE_AND_LOCKED == WRITE_PHASE_AND_LOCKED;
        is_written.then_some(Holder::Owner { tid: writer, field: start + 24 })
    }
}

fn fields<const N: usize>(start: u64, read: impl Fn(u64) -> Option<u32>) -> Option<[u32; N]> {
    let mut fields = [0; N];
    for (offset, field) in (0..).step_by(4).zip(&mut fields) {
        *field = read(start.checked_add(offset)?)?;
    }
    Some(fields)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn holder_of(offset: u64, value: u64, memory: [u32; 8]) -> Option<u32> {
        let futex = Futex::of(&[64 + offset, (libc::FUTEX_WAIT | libc::FUTEX_PRIVATE_FLAG) as u64, value])?;
        match futex.holder(|address| memory.get(address.checked_sub(64)? as usize / 4).copied())? {
            Holder::Owner { tid, .. } => Some(tid),
            Holder::Joined { .. } => None,
        }
    }

    #[test]
    fn a_mutex_with_a_priority_ceiling_has_its_owner() {
        let futex = 50 << 19 | 2;
        assert_eq!(holder_of(0, futex.into(), [futex, 0, 77, 1, 64, 0, 0, 0]), Some(77));
    }

    #[test]
    fn a_join_is_known_by_the_place_of_its_futex_whatever_that_holds() {
        let threads =
            [(2, 0x10_02e0), (3, 0x90_02e0)].map(|(own_tid, robust_list)| ThreadMarks { own_tid, robust_list });
        // The thread's id in older releases of glibc, its state in newer ones, and a semaphore on its stack.
        for (address, value, joined) in [(0x90_02d0, 3, true), (0x90_0428, 2, true), (0x8f_f000, 3, false)] {
            let holder =
                Futex::of(&[address, libc::FUTEX_WAIT_BITSET as u64, value]).unwrap().holder(|_| None).unwrap();
            assert_eq!(threads.map(|thread| holder.is(thread)), [false, joined]);
        }
    }

    #[test]
    fn a_number_beside_a_bare_futex_is_not_taken_for_its_holder() {
        assert_eq!(holder_of(0, 2, [2, 0, 77, 1, 0, 0, 0, 0]), Some(77));
        assert_eq!(holder_of(0, 2, [2, 0, 77, 0, 0, 0, 0, 0]), None);
        assert_eq!(holder_of(0, 2, [2, 0, 77, 1, 0x5555_0000, 0, 0, 0]), None);
        assert_eq!(holder_of(0, 0, [0, 0, 77, 1, 0, 0, 0, 0]), None);
        assert_eq!(holder_of(12, 3, [3, 0, 1, 3, 0, 0, 77, 0]), Some(77));
        assert_eq!(holder_of(12, 3, [8, 0, 1, 3, 0, 0, 77, 0]), None);
    }
}
