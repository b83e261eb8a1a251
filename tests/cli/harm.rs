//! A recorded program behaves as it would alone.
