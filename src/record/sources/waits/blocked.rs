//! What `/proc` tells of a thread that is blocked: its system call, and so what it waits for.

use std::{fs, io};

use super::locks::Futex;
use crate::arch::system_calls::newer_form;
use crate::arch::{Abi, Registers};
use crate::model::capture::WaitKind;
use crate::record::collector::source::InSystemCall;
use crate::record::collector::task::{Memory, PAGE_BYTES, Task};

#[derive(PartialEq)]
pub struct Blocked {
    /// -1 outside a system call.
    call: i64,
    arguments: Vec<u64>,
    stack_pointer: u64,
    instruction_pointer: u64,
}

impl Blocked {
    /// `None` if the thread runs, is ready to, or has ended.
    pub fn read(task: Task) -> io::Result<Option<Self>> {
        Ok(Self::parse(&task.line("syscall")?))
    }

    fn parse(line: &str) -> Option<Self> {
        let mut fields = line.split(' ');
        let call = fields.next()?.parse().ok()?;
        let mut arguments: Vec<u64> =
            fields.map(|field| u64::from_str_radix(field.strip_prefix("0x")?, 16).ok()).collect::<Option<_>>()?;
        let (instruction_pointer, stack_pointer) = (arguments.pop()?, arguments.pop()?);
        (stack_pointer != 0).then_some(Self { call, arguments, stack_pointer, instruction_pointer })
    }

    /// The frame pointer is not among them.
    pub fn registers(&self) -> Registers {
        let (abi, mut registers) = (Abi::HOST, Registers::unknown(Abi::HOST));
        for (register, &value) in abi.system_call_arguments.into_iter().zip(&self.arguments) {
            registers.set(register, Some(value));
        }
        registers.set(abi.stack_pointer, Some(self.stack_pointer));
        registers.set(abi.instruction_pointer, Some(self.instruction_pointer));
        registers
    }

    /// The system call that the program made. After a stop, the kernel goes on with one of four timed waits under the
    /// name `restart_syscall`, and only the arguments tell which.
    fn original_call(&self, memory: &Memory) -> i64 {
        let (libc::SYS_restart_syscall, &[first, second, third, fourth, ..]) = (self.call, &self.arguments[..]) else {
            return newer_form(self.call);
        };
        let is_address = |argument: u64| (PAGE_BYTES..1 << 56).contains(&argument);
        let operation = second as i32 & libc::FUTEX_CMD_MASK;
        let has_futex_flags = operation != second as i32;
        let holds_value = || memory.half_word_at(first) == Some(third as u32);
        if !is_address(first) || is_address(second) {
            libc::SYS_nanosleep
        } else if matches!(operation, libc::FUTEX_WAIT | libc::FUTEX_WAIT_BITSET)
            && is_address(fourth)
            && (has_futex_flags || holds_value())
        {
            libc::SYS_futex
        } else {
            libc::SYS_ppoll
        }
    }

    /// If it waits to read, write or sync a file.
    pub fn file_call(&self, task: Task, kind: WaitKind) -> Option<InSystemCall> {
        let has_no_file = [libc::SYS_msgrcv, libc::SYS_msgsnd, libc::SYS_sync, libc::SYS_msync].contains(&self.call);
        if !matches!(kind, WaitKind::Reading | WaitKind::Writing) || has_no_file {
            return None;
        }
        let file = fs::read_link(format!("/proc/{}/task/{}/fd/{}", task.pid, task.tid, self.arguments.first()?)).ok();
        // A read may get less than it asks for.
        let has_size = [libc::SYS_write, libc::SYS_pwrite64, libc::SYS_sendto].contains(&self.call);
        let bytes = self.arguments.get(2).copied().filter(|_| has_size);
        Some(InSystemCall { file: file.map(|path| path.to_string_lossy().into()), bytes, is_waiting: true })
    }

    pub fn futex(&self, memory: &Memory) -> Option<Futex> {
        Futex::of(&self.arguments).filter(|_| self.original_call(memory) == libc::SYS_futex)
    }

    #[rustfmt::skip]
    pub fn kind(&self, memory: &Memory, has_children: impl Fn() -> bool) -> WaitKind {
        use libc::*;
        let is_zero = |argument: usize| self.arguments.get(argument) == Some(&0);
        let for_a_signal = || if has_children() { WaitKind::Child } else { WaitKind::Sleep };
        #[allow(non_upper_case_globals)]
        match self.original_call(memory) {
            SYS_nanosleep | SYS_clock_nanosleep => WaitKind::Sleep,
            // Shells and `timeout` wait for the signal that a child's end sends.
            SYS_rt_sigsuspend | SYS_rt_sigtimedwait => for_a_signal(),
            // This is `pause` where it is no system call.
            SYS_ppoll if is_zero(1) && is_zero(2) => for_a_signal(),
            // With no file to watch, these only let time pass.
            SYS_pselect6 if is_zero(0) => WaitKind::Sleep,
            SYS_ppoll if is_zero(1) => WaitKind::Sleep,
            SYS_futex | SYS_futex_waitv | SYS_flock | SYS_fcntl | SYS_semop | SYS_semtimedop => WaitKind::Lock,
            SYS_read | SYS_readv | SYS_pread64 | SYS_preadv | SYS_preadv2 | SYS_getdents64 | SYS_recvfrom
            | SYS_recvmsg | SYS_recvmmsg | SYS_msgrcv | SYS_mq_timedreceive => WaitKind::Reading,
            SYS_write | SYS_writev | SYS_pwrite64 | SYS_pwritev | SYS_pwritev2 | SYS_sendto | SYS_sendmsg
            | SYS_sendmmsg | SYS_sendfile | SYS_msgsnd | SYS_mq_timedsend | SYS_fsync | SYS_fdatasync | SYS_sync
            | SYS_syncfs | SYS_sync_file_range | SYS_msync => WaitKind::Writing,
            SYS_ppoll | SYS_pselect6 | SYS_epoll_pwait | SYS_epoll_pwait2
            | SYS_accept | SYS_accept4 | SYS_connect | SYS_io_getevents | SYS_io_uring_enter => WaitKind::Polling,
            SYS_wait4 | SYS_waitid | SYS_clone | SYS_clone3 => WaitKind::Child,
            _ => WaitKind::Other,
        }
    }
}
