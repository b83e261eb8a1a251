//! The system calls that start or end threads, set handlers, or change what code there is.

use super::protocol::{request, stop};
use super::thread::CountedThread;
use super::{process, signals};
use crate::arch::translation::layout::call;
use crate::arch::{self, Registers};
use crate::{locking, system};

const CLONE_VM: u64 = 0x100;
const CLONE_VFORK: u64 = 0x4000;
const MAP_FIXED: u64 = 0x10;
const MREMAP_FIXED: u64 = 2;
const PR_SET_SECCOMP: u64 = 22;
const SECCOMP_SET_MODE_STRICT: u64 = 0;
const SECCOMP_SET_MODE_FILTER: u64 = 1;
const ENOSYS: i64 = 38;

/// Gives the call's result if the runtime has made it, and `None` if the program is to. An error is a reason to stop.
pub fn intercept(thread: &mut CountedThread, program: &Registers) -> Result<Option<i64>, u64> {
    let (number, arguments @ [first, second, third, fourth, fifth, _]) = program.system_call();
    // SAFETY: the program was about to make this very call.
    let make_it = || unsafe { system::call_for_error(number, &arguments) };
    let result = match number {
        call::FORK => clone(thread, program, 0)?,
        call::VFORK => clone(thread, program, CLONE_VM | CLONE_VFORK)?,
        call::CLONE => clone(thread, program, first)?,
        // Programs pass a null pointer to learn whether the kernel has this call.
        call::CLONE3 => match system::word_at(first) {
            Some(flags) => clone(thread, program, flags)?,
            None => -ENOSYS,
        },
        call::EXIT | call::EXIT_GROUP => {
            thread.ask(request::END_THREAD, &[thread.block as u64]);
            if number == call::EXIT && !thread.is_lent {
                thread.end(first);
            }
            make_it()
        }
        call::EXECVE | call::EXECVEAT => {
            thread.ask(request::EXEC, &[if number == call::EXECVE { first } else { second }]);
            return Ok(None);
        }
        // SAFETY: as above.
        call::RT_SIGACTION => unsafe { signals::set_action(arguments) }.ok_or(stop::FULL)?,
        call::RT_SIGRETURN => signals::leave_handler(thread),
        call::MMAP if fourth & MAP_FIXED == 0 => return Ok(None),
        call::MMAP | call::MUNMAP | call::MREMAP | call::MPROTECT | call::PKEY_MPROTECT => {
            let result = make_it();
            forget(thread, first, second, matches!(number, call::MPROTECT | call::PKEY_MPROTECT));
            if number == call::MREMAP && fourth & MREMAP_FIXED != 0 {
                forget(thread, fifth, third, false);
            }
            result
        }
        // The kernel would not see that a copy is within a restartable sequence. Programs cope with a kernel that has none.
        call::RSEQ => -ENOSYS,
        call::MLOCKALL => match locking::lock_current_mappings(first as i32, true) {
            // SAFETY: it takes no pointer.
            Ok(rest) => unsafe { system::call_for_error(number, &[rest as u64]) },
            Err(result) => result,
        },
        call::ARCH_PRCTL if first == arch::ARCH_SET_GS => return Err(stop::INSTRUCTION),
        // A filter might kill the program for the runtime's own calls.
        call::PRCTL if first == PR_SET_SECCOMP => return Err(stop::SANDBOX),
        call::SECCOMP if (first, second) == (SECCOMP_SET_MODE_STRICT, 0) => return Err(stop::SANDBOX),
        call::SECCOMP if first == SECCOMP_SET_MODE_FILTER && third != 0 => return Err(stop::SANDBOX),
        _ => return Ok(None),
    };
    Ok(Some(result))
}

fn forget(thread: &CountedThread, start: u64, bytes: u64, stays_mapped: bool) {
    let end = start.saturating_add(bytes);
    if process::has_translations_in(start, end) {
        thread.ask(request::FORGET, &[start, end, stays_mapped.into()]);
    }
}

fn clone(thread: &mut CountedThread, program: &Registers, flags: u64) -> Result<i64, u64> {
    if flags & CLONE_VM == 0 {
        let real = core::mem::replace(&mut thread.processor.registers, program.after_system_call(0));
        thread.has_forked = true;
        // SAFETY: signals are blocked, and the child has a copy of the area.
        let result = unsafe { arch::clone(program, &raw mut thread.processor) };
        thread.processor.registers = real;
        return Ok(result);
    }
    let child = CountedThread::create().ok_or(stop::NO_MEMORY)?;
    child.processor.inherit_from(&thread.processor);
    child.processor.registers = program.after_system_call(0);
    (child.has_forked, child.is_lent) = (false, flags & CLONE_VFORK != 0);
    // SAFETY: signals are blocked, and the area is unused.
    let result = unsafe { arch::clone(program, &raw mut child.processor) };
    if result < 0 || flags & CLONE_VFORK != 0 {
        thread.ask(request::END_THREAD, &[child.block as u64]);
        child.release();
    }
    Ok(result)
}
