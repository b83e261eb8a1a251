//! What the code that redirects calls needs to know of a module, on any processor.

use core::ops::Range;

/// The slots of a module's offset table that hold the addresses of imported functions.
pub trait Slots {
    /// The address of the stub that counts calls through this slot, if it is one of them.
    fn stub_for(&self, slot: u64) -> Option<u64>;

    /// Takes note of an instruction that uses the slot, or may.
    fn note_reference(&self, slot: u64, is_redirected: bool);

    /// The function that the unwind table has at an address.
    #[cfg_attr(target_arch = "aarch64", expect(dead_code, reason = "its instructions have one size"))]
    fn function_at(&self, address: u64) -> Option<Range<u64>>;

    /// Whether other threads may be running the module's code.
    #[cfg_attr(target_arch = "aarch64", expect(dead_code, reason = "its instructions have one size"))]
    fn may_be_running(&self) -> bool;
}
