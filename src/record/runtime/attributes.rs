//! The attributes that a thread is created with.

use crate::next::Next;

static PTHREAD_ATTR_GETSTACKSIZE: Next = Next::new(c"pthread_attr_getstacksize");

/// `pthread_attr_t`. Zeros stand for the defaults.
#[repr(C)]
pub struct Attributes([u64; 8]);

/// The size of the stack that a thread gets.
pub fn stack_bytes(attributes: Option<&Attributes>) -> u64 {
    let (defaults, mut bytes) = (Attributes([0; 8]), 0);
    if PTHREAD_ATTR_GETSTACKSIZE.find() != 0 {
        let attributes = &raw const *attributes.unwrap_or(&defaults);
        // SAFETY: it only fills in the size.
        unsafe { PTHREAD_ATTR_GETSTACKSIZE.call([attributes as usize, &raw mut bytes as usize, 0, 0]) };
    }
    bytes
}
