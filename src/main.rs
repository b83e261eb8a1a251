//! Starts as a C program does. Rust's own start-up reads `/proc/self/maps`, which adds 6% to a small program's report.

#![no_main]

use std::ffi::{CStr, OsStr, c_char, c_int};
use std::os::unix::ffi::OsStrExt;

#[unsafe(no_mangle)]
unsafe extern "C" fn main(count: c_int, words: *const *const c_char) -> c_int {
    // SAFETY: no handler is installed. As in any Rust program, a closed pipe becomes an error from `write`.
    unsafe { libc::signal(libc::SIGPIPE, libc::SIG_IGN) };
    // SAFETY: C passes `count` pointers to strings that end in a zero byte.
    let words = (0..count as usize).map(|index| unsafe { CStr::from_ptr(*words.add(index)) });
    gmonr::main(words.map(|word| OsStr::from_bytes(word.to_bytes()).to_owned()).collect()).into()
}
