//! Answers the requests of the counted threads, and takes each one's counts when it ends.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use indexmap::IndexMap;
use rustc_hash::{FxHashMap, FxHashSet};
use rustix::thread::futex::{self, Flags, Timespec};

use super::process::{Process, Slot};
use super::protocol::{self, RESUMED, request, stop};
use super::tally::{Tally, Totals, first_with_code};
use crate::model::capture::{CUT_STACK, Call, Identity, ModuleId, ThreadId};
use crate::model::losses::Losses;
use crate::model::metric::Metric;
use crate::record::collector::shared::{Shared, SharedMemory, text_of};
use crate::record::collector::task::Task;
use crate::record::layout::{Head, Word, state};
use crate::record::recorded::Program;
use crate::replay::Replay;
use crate::support::text::lossy;

/// The instructions between two stacks grow from this with the cube of their number. So a thread has 400 stacks after
/// 25 million instructions, and 1,800 after 10 billion.
const FIRST_PERIOD: u64 = 1000;
/// Later threads start as if they had taken some stacks already, and do not take one in each region.
const THREADS_IN_DETAIL: u64 = 64;
const HEAD_START: u64 = 400;
/// Later threads with fewer instructions than this are told apart only by program, name and rank.
const BRIEF_THREAD: u64 = 100_000_000;
const NOT_ENTERED: &str = "gmonr could not enter it: it must be linked dynamically, and keep its user and environment";

// SAFETY: it is made of atomic words.
unsafe impl Shared for protocol::Process {}
// SAFETY: as above.
unsafe impl Shared for protocol::ThreadCounts {}

pub struct Counted {
    pub replay: Replay,
    pub programs: FxHashMap<ModuleId, Program>,
    pub pids: FxHashSet<u32>,
    pub losses: Losses,
}

pub struct Server<'m> {
    memory: &'m SharedMemory,
    counted: Counted,
    /// Both by the number of their block of shared memory, in the order of their start.
    processes: IndexMap<usize, Process<'m>>,
    threads: IndexMap<usize, ServedThread<'m>>,
    threads_so_far: u64,
    /// By pid: the programs that are being started and have not announced themselves yet.
    execs: IndexMap<u32, String>,
}

struct ServedThread<'m> {
    id: ThreadId,
    process: usize,
    pid: u32,
    tid: u32,
    shared: &'m protocol::ThreadCounts,
    tally: Tally,
    samples: u64,
    is_in_detail: bool,
    is_in_exec: bool,
    last_slot: Option<Slot>,
}

fn low_half(word: &Word) -> &AtomicU32 {
    // SAFETY: only the kernel reads it at this size.
    unsafe { AtomicU32::from_ptr(word.as_ptr().cast()) }
}

/// Has the server look at the memory again.
pub fn wake(head: &Head) {
    head.requests.fetch_add(1, Release);
    _ = futex::wake(low_half(&head.requests), Flags::empty(), 1);
}

impl<'m> Server<'m> {
    pub fn new(memory: &'m SharedMemory, replay: Replay) -> Self {
        let (programs, pids, losses, processes, threads, threads_so_far, execs) = Default::default();
        Self { memory, counted: Counted { replay, programs, pids, losses }, processes, threads, threads_so_far, execs }
    }

    pub fn run(mut self) -> Counted {
        let head = self.memory.head();
        loop {
            let seen = head.requests.load(Acquire);
            if head.has_ended.load(Acquire) != 0 {
                break;
            }
            for (block, _) in self.memory.blocks().filter(|&(_, state)| state == state::ASKING) {
                self.answer(block);
            }
            let second = Timespec { tv_sec: 1, tv_nsec: 0 };
            _ = futex::wait(low_half(&head.requests), Flags::empty(), seen as u32, Some(&second));
        }
        self.close_processes(|_| true);
        for program in self.execs.into_values() {
            self.counted.losses.uncounted_programs.insert(program, NOT_ENTERED.into());
        }
        let first_uncounted = self.counted.losses.uncounted_programs.keys().next().map(String::as_str);
        if let Some(program) = first_uncounted.or((head.unrecorded_threads.load(Relaxed) > 0).then_some("a child")) {
            let partial = Some(format!("not all instructions of {program} were counted"));
            self.counted.replay.builder.metrics.add(Metric { partial, ..Metric::instructions() });
        }
        self.counted
    }

    fn answer(&mut self, block: usize) {
        self.memory.head().blocks[block].state.store(state::TAKEN, Relaxed);
        let Some(shared) = self.memory.block::<protocol::ThreadCounts>(block) else { return };
        let mailbox = &shared.mailbox;
        let arguments = mailbox.arguments.each_ref().map(|word| word.load(Relaxed));
        let answer = match mailbox.request.load(Relaxed) {
            request::START_THREAD => self.start_thread(block, shared, arguments),
            request => self.serve(block, request, arguments),
        };
        mailbox.answer.store(answer.unwrap_or(0), Relaxed);
        mailbox.request.store(0, Release);
        _ = futex::wake(low_half(&mailbox.request), Flags::empty(), 1);
    }

    fn start_thread(&mut self, block: usize, shared: &'m protocol::ThreadCounts, arguments: [u64; 5]) -> Option<u64> {
        let [process, cache, headers, pid, tid] = arguments;
        let (process, pid, tid) = (process as usize, pid as u32, tid as u32);
        if !self.processes.contains_key(&process) {
            self.close_processes(|process| process.code.is_gone());
            let exec = self.execs.shift_remove(&pid);
            let opened = Process::open(self.memory.block(process)?, pid, cache, headers, &mut self.counted.replay);
            let Some((opened, in_proc)) = opened.zip(procfs::process::Process::new(pid.cast_signed()).ok()) else {
                // One that was killed while it waited for this answer has run nothing. Zero is a pid of another namespace.
                if pid == 0 || !(Task { pid, tid }).is_dead() {
                    let name = lossy(&text_of(&shared.mailbox.name));
                    self.counted.losses.uncounted_programs.insert(name, reason_for(stop::UNREADABLE).into());
                }
                return None;
            };
            if in_proc.stat().is_ok_and(|it| it.num_threads > 1) {
                opened.shared.stop.store(stop::EARLY_THREADS, Relaxed);
            }
            // A program that could not be entered may have started this one in turn. `execveat` lengthens the path.
            if let Some(program) = exec
                && let Some(&address) = in_proc.auxv().unwrap_or_default().get(&libc::AT_EXECFN)
                && let path = opened.code.path_at(address)
                && !(path == program || (path.starts_with("/dev/fd/") && path.ends_with(&program)))
            {
                self.counted.losses.uncounted_programs.insert(program, NOT_ENTERED.into());
            }
            self.processes.insert(process, opened);
        }
        self.processes[&process].thread_blocks.insert(block);
        self.counted.pids.insert(pid);
        self.threads_so_far += 1;
        let is_in_detail = self.threads_so_far <= THREADS_IN_DETAIL;
        let (id, samples) = (self.counted.replay.builder.open_thread(), if is_in_detail { 0 } else { HEAD_START });
        let (tally, is_in_exec, last_slot) = Default::default();
        let thread =
            ServedThread { id, process, pid, tid, shared, tally, samples, is_in_detail, is_in_exec, last_slot };
        thread.set_pace();
        shared.mailbox.samples_regions.store(is_in_detail.into(), Relaxed);
        // An earlier thread may have had this mailbox.
        shared.mailbox.sampled_block.store(u64::MAX, Relaxed);
        self.threads.insert(block, thread);
        Some(1)
    }

    fn serve(&mut self, block: usize, request: u64, arguments @ [first, second, third, ..]: [u64; 5]) -> Option<u64> {
        let (thread, replay) = (self.threads.get_mut(&block)?, &mut self.counted.replay);
        let (process, mailbox) = (self.processes.get_mut(&thread.process)?, &thread.shared.mailbox);
        thread.take_interruptions();
        if std::mem::take(&mut thread.is_in_exec) {
            self.execs.shift_remove(&thread.pid);
        }
        // Its first call goes through the loader, so a stub might otherwise never be seen to reach its function.
        if let Some((returns_to, callee)) = thread.last_slot.as_ref().and_then(|it| process.binding_of(it, replay)) {
            replay.builder.add_call_or_jump(Call { thread: thread.id, returns_to, callee, count: 0 }, true);
            thread.last_slot = None;
        }
        match request {
            _ if process.shared.stop.load(Relaxed) != 0 => return None,
            request::TRANSLATE => {
                let first_new = process.blocks.len();
                let translated = process.translate(arguments, replay);
                if let Err(reason) = translated
                    && !process.code.is_gone()
                {
                    process.shared.stop.store(reason, Relaxed);
                }
                let (address, slot) = translated.ok()?;
                thread.last_slot = slot.or(thread.last_slot.take());
                // Taking the region's first stack now saves the thread a request.
                if let Some(entry) = first_with_code(&process.blocks, first_new) {
                    thread.take_stack(entry, process, replay);
                    mailbox.sampled_block.store(entry as u64, Relaxed);
                }
                return Some(address);
            }
            request::SAMPLE => thread.take_stack(first as usize, process, replay)?,
            request::FORGET => process.forget(first..second, third != 0),
            request::EXEC => {
                self.execs.insert(thread.pid, process.code.path_at(first));
                thread.is_in_exec = true;
            }
            request::END_THREAD => self.close_thread(first as usize),
            _ => {}
        }
        Some(1)
    }

    /// Its block is left with zeros, for the process's next thread.
    fn close_thread(&mut self, block: usize) {
        let Some(mut thread) = self.threads.shift_remove(&block) else { return };
        let Some(process) = self.processes.get(&thread.process) else { return };
        let Counted { replay, programs, .. } = &mut self.counted;
        thread.take_interruptions();
        let counts: Vec<_> = (0..process.blocks.len()).map(|number| thread.take_count_of(number)).collect();
        let totals = Totals {
            thread: thread.id,
            tally: &thread.tally,
            blocks: &process.blocks,
            counts: &counts,
            regions: &process.regions,
            unknown_callers: replay.labelled(CUT_STACK),
            left_out: replay.modules.runtime,
        };
        let instructions = totals.instructions();

        let program = programs.entry(process.identity.program).or_default();
        (program.instructions, program.was_entered) = (program.instructions.saturating_add(instructions), true);
        let name = lossy(&text_of(&thread.shared.mailbox.name));
        let mut identity = Identity { pid: Some(thread.pid), tid: Some(thread.tid), name, ..process.identity.clone() };
        if !thread.is_in_detail && instructions < BRIEF_THREAD {
            (identity.pid, identity.tid, identity.command) = (None, None, Vec::new());
        }
        // The samples of an open thread would have to be copied when it closes.
        replay.builder.close_thread(thread.id, identity);
        totals.add_to(&mut replay.builder);
    }

    fn close_processes(&mut self, is_over: impl Fn(&Process) -> bool) {
        let ended: Vec<usize> = self.processes.iter().filter(|(_, it)| is_over(it)).map(|(&block, _)| block).collect();
        for block in ended {
            for thread in self.processes[&block].thread_blocks.clone() {
                self.close_thread(thread);
            }
            let process = self.processes.shift_remove(&block).expect("it was just listed");
            let Counted { replay, losses, .. } = &mut self.counted;
            process.space.name_generated_code(false, &mut replay.modules);
            if let reason @ 1.. = process.shared.stop.load(Relaxed) {
                let program = replay.modules.files[process.identity.program].path.display().to_string();
                losses.uncounted_programs.insert(program, reason_for(reason).into());
            }
            // One that outlives the recording goes on using its blocks.
            if process.code.is_gone() {
                self.memory.free(block, process.shared);
                for &block in &process.thread_blocks {
                    if let Some(shared) = self.memory.block::<protocol::ThreadCounts>(block) {
                        self.memory.free(block, shared);
                    }
                }
            }
        }
    }
}

impl ServedThread<'_> {
    fn set_pace(&self) {
        self.shared.mailbox.period.store(FIRST_PERIOD + self.samples.saturating_pow(3) / 256, Relaxed);
    }

    fn take_stack(&mut self, number: usize, process: &mut Process, replay: &mut Replay) -> Option<()> {
        let callers = process.callers(&self.shared.mailbox, replay);
        let (block, count) = (process.blocks.get(number)?, self.count_of(number));
        self.tally.add_sample(number as u32, block, count, callers);
        process.regions.entry(block.region).or_insert(callers);
        self.samples += u64::from(count > 1);
        self.set_pace();
        Some(())
    }

    fn count_of(&self, block: usize) -> u64 {
        self.shared.credits[block].load(Relaxed).wrapping_sub(self.shared.countdowns[block].load(Relaxed))
    }

    fn take_count_of(&self, block: usize) -> u64 {
        let count = self.count_of(block);
        if count != 0 {
            self.shared.credits[block].store(0, Relaxed);
            self.shared.countdowns[block].store(0, Relaxed);
        }
        count
    }

    fn take_interruptions(&mut self) {
        let mailbox = &self.shared.mailbox;
        let count = mailbox.interruption_count.swap(0, Acquire) as usize;
        for [block, address] in mailbox.interruptions.iter().take(count) {
            let block = block.load(Relaxed);
            self.tally.add_interruption(block as u32, address.load(Relaxed), block & RESUMED != 0);
        }
    }
}

fn reason_for(stop: u64) -> &'static str {
    match stop {
        stop::INSTRUCTION => "counting stopped at an instruction that is unknown, uses segments or is single-stepped",
        stop::FULL => "counting stopped when it had run more code than gmonr has room for",
        stop::NO_MEMORY => "counting stopped for lack of memory",
        stop::SANDBOX => "counting stopped when it restricted its own system calls",
        stop::UNREADABLE => "gmonr may not read its memory, as in a container of its own or under ptrace_scope 2",
        stop::SHADOW_STACK => "it runs with a shadow stack",
        stop::EARLY_THREADS => "it had started threads before counting could begin",
        _ => "counting stopped when gmonr did not answer it in time",
    }
}
