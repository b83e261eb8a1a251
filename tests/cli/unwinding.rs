//! Stacks through code that is hard to unwind.
