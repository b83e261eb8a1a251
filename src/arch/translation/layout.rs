//! What translated code and the runtime agree on. Both gmonr and the runtime compile this file.

/// Registers have the numbers that instructions encode them by.
pub const RAX: u8 = 0;
pub const RCX: u8 = 1;
pub const R11: u8 = 11;

/// Linux leaves `gs` unused, so it points at each thread's own area. These are offsets within that.
pub mod area {
    /// A word for each register, which holds the program's value while added code borrows the register.
    pub const SPILLS: u32 = 0;
    /// The number of the [`super::Point`] at which the thread left the cache.
    pub const EXIT: u32 = 128;
    /// The address of the runtime's routine for exits.
    pub const RUNTIME: u32 = 136;
    /// Up to here the area is private, and the rest is shared with gmonr.
    pub const TABLE: u32 = 64 << 10;
    pub const MAILBOX: u32 = TABLE + 8 * super::TABLE_SLOTS as u32;
    /// A word for each block, which goes down by one whenever the block runs.
    pub const COUNTDOWNS: u32 = MAILBOX + (64 << 10);
    /// A word for each block, with all that was ever added to its countdown.
    pub const CREDITS: u32 = COUNTDOWNS + 8 * super::MAX_BLOCKS as u32;
    pub const BYTES: u32 = CREDITS + 8 * super::MAX_BLOCKS as u32;
}

pub const MAX_BLOCKS: usize = 1 << 21;
pub const MAX_POINTS: usize = 6 * MAX_BLOCKS;
pub const CODE_BYTES: usize = 256 << 20;
/// A target's slot is its low 16 bits, plus the number of the site that branches there.
pub const TABLE_SLOTS: usize = 1 << 18;

/// The cache starts with code that goes on at the address in `r11`, once that and `rcx` are spilled.
pub const DISPATCH: u64 = 0;

/// The system calls that the runtime must see.
pub mod call {
    pub const MMAP: u64 = 9;
    pub const MPROTECT: u64 = 10;
    pub const MUNMAP: u64 = 11;
    pub const RT_SIGACTION: u64 = 13;
    pub const RT_SIGRETURN: u64 = 15;
    pub const MREMAP: u64 = 25;
    pub const CLONE: u64 = 56;
    pub const FORK: u64 = 57;
    pub const VFORK: u64 = 58;
    pub const EXECVE: u64 = 59;
    pub const EXIT: u64 = 60;
    pub const MLOCKALL: u64 = 151;
    pub const PRCTL: u64 = 157;
    pub const ARCH_PRCTL: u64 = 158;
    pub const EXIT_GROUP: u64 = 231;
    pub const SECCOMP: u64 = 317;
    pub const EXECVEAT: u64 = 322;
    pub const PKEY_MPROTECT: u64 = 329;
    pub const RSEQ: u64 = 334;
    pub const CLONE3: u64 = 435;

    #[rustfmt::skip]
    pub const ALL: [u64; 20] = [
        MMAP, MPROTECT, MUNMAP, RT_SIGACTION, RT_SIGRETURN, MREMAP, CLONE, FORK, VFORK, EXECVE, EXIT, MLOCKALL, PRCTL,
        ARCH_PRCTL, EXIT_GROUP, SECCOMP, EXECVEAT, PKEY_MPROTECT, RSEQ, CLONE3,
    ];
}

pub const SYSTEM_CALL_BYTES: u64 = 2;

/// Says how to recover the program's own state, from `offset` in the cache up to the next point.
#[derive(Clone, Copy, PartialEq)]
#[repr(C)]
pub struct Point {
    /// The program's next instruction.
    pub address: u64,
    pub offset: u32,
    /// The block that has been counted although it has not run to its end, or [`NO_BLOCK`].
    pub block: u32,
    /// At an exit, where the thread goes on.
    pub resume: u32,
    /// A bit for each register whose value is in its spill slot. There are at most two.
    pub spilled: u16,
    /// At an exit for a refill, the size of the block.
    pub instructions: u8,
    /// Some of [`traits`].
    pub traits: u8,
}

pub const NO_BLOCK: u32 = u32::MAX;
pub const POINT_WORDS: usize = 3;

pub mod traits {
    /// The instructions are plain copies, so `address` advances with the offset.
    pub const COPIED: u8 = 1;
    /// The next instruction's address is in `r11`.
    pub const TARGET_IN_R11: u8 = 2;
    /// The stack has a word that is not the program's.
    pub const PUSHED: u8 = 4;
    /// The flags are in `ax`, as `lahf` and `seto` leave them.
    pub const FLAGS_IN_AX: u8 = 8;
    /// The exits: for a missing copy, for a countdown that has run out, and for a system call.
    pub const TRANSLATE: u8 = 16;
    pub const REFILL: u8 = 32;
    pub const SYSTEM_CALL: u8 = 64;
    pub const EXITS: u8 = TRANSLATE | REFILL | SYSTEM_CALL;
    /// With `REFILL`: the block was the first of its region.
    pub const STARTS_REGION: u8 = 128;
}

impl Point {
    pub fn has(&self, traits: u8) -> bool {
        self.traits & traits != 0
    }

    pub fn from_words(words: [u64; POINT_WORDS]) -> Self {
        // SAFETY: it is made of integers, with no padding.
        unsafe { core::mem::transmute(words) }
    }

    pub fn to_words(self) -> [u64; POINT_WORDS] {
        // SAFETY: as above.
        unsafe { core::mem::transmute(self) }
    }
}
