//! `--metric blocking`: waits for a lock, charged to its holder.
