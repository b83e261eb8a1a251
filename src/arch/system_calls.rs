//! The system calls that only some processors have.

/// The call that newer processors use in place of `call`. It has the same first arguments.
#[cfg(target_arch = "x86_64")]
pub fn newer_form(call: i64) -> i64 {
    match call {
        libc::SYS_select => libc::SYS_pselect6,
        libc::SYS_poll => libc::SYS_ppoll,
        libc::SYS_epoll_wait => libc::SYS_epoll_pwait,
        libc::SYS_pause => libc::SYS_rt_sigsuspend,
        libc::SYS_vfork => libc::SYS_clone,
        _ => call,
    }
}

#[cfg(not(target_arch = "x86_64"))]
pub fn newer_form(call: i64) -> i64 {
    call
}
