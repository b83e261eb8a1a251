//! All that differs between operating systems, apart from recording, which only Linux has.

#[cfg_attr(unix, path = "console_unix.rs")]
#[cfg_attr(windows, path = "console_windows.rs")]
mod console;
mod stop_requests;
#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod this;

pub use console::Console;
pub use stop_requests::StopRequests;
pub use this::{
    GNU_CPP_LIBRARY, create_in, create_private, inode_of, is_own, link_in, link_to_folder, make_private, open_stream,
    permissions_for_a_copy, portable_bytes,
};
