//! Replays made-up records.

use std::ops::Range;

use super::{Builder, Finder, ModuleFile, Modules, ProcessState, Processes, Replay};
use crate::formats::perf::record::{Mapping, RawSample, Record, ThreadNumbers, USER_MARK};
use crate::model::capture::{Call, Capture, Code, Identity, Sample};
use crate::model::metric::Metrics;

/// No file can be found, and a path that starts with two slashes is memory.
pub struct NoFiles;

impl Finder for NoFiles {
    fn file_of(&self, mapping: &Mapping) -> Option<ModuleFile> {
        (!mapping.path.to_string_lossy().starts_with("//")).then(|| ModuleFile::absent(&mapping.path))
    }

    fn jit_map_of(&self, pid: u32, _: bool) -> Option<ModuleFile> {
        Some(ModuleFile::absent(format!("map of {pid}")))
    }
}

pub fn new_replay() -> Replay {
    Replay::new(Modules::new(NoFiles), Builder::new(100, Metrics::of_recording()))
}

pub fn exec(pid: u32, name: &str) -> Record {
    Record::Named { thread: ThreadNumbers { pid, tid: pid }, name: name.into(), is_exec: true }
}

pub fn start(pid: u32, tid: u32, parent: u32) -> Record {
    Record::Started { thread: ThreadNumbers { pid, tid }, parent: ThreadNumbers { pid: parent, tid: parent } }
}

pub fn map(pid: u32, addresses: Range<u64>, path: &str) -> Record {
    Record::Mapped(Mapping { pid, addresses, path: path.into(), ..Mapping::default() })
}

/// In user mode, with these addresses as its call chain.
pub fn raw_sample(pid: u32, tid: u32, chain: &[u64]) -> RawSample {
    RawSample {
        thread: ThreadNumbers { pid, tid },
        period: None,
        is_in_kernel: false,
        address: None,
        callchain: [&[USER_MARK], chain].concat(),
        registers: None,
        stack: Vec::new(),
    }
}

fn sample(pid: u32, tid: u32, chain: &[u64]) -> Record {
    Record::Sample(Box::new(raw_sample(pid, tid, chain)))
}

/// A line for each sample: its thread's number and name, its frames, and its weight.
pub fn lines_of(capture: &Capture) -> Vec<String> {
    let line = |sample: &Sample| {
        let identity = capture.threads[sample.thread].identity.as_ref().unwrap();
        let frame = |code: Code| format!("{}+{}", capture.modules[code.module].origin.display(), code.start);
        let frames: Vec<_> = capture.stacks.entries(sample.stack).map(frame).collect();
        format!("{} {}: {} = {}", identity.tid.unwrap_or(0), identity.name, frames.join(" "), sample.weight)
    };
    capture.samples.iter().map(line).collect()
}

fn replayed(records: impl IntoIterator<Item = Record>) -> Vec<String> {
    let (mut replay, mut processes) = (new_replay(), Processes::default());
    for record in records {
        processes.apply(&record, 0.0, &mut replay);
        if let Record::Sample(raw) = record {
            let process = processes.with_pid_or_new(raw.thread.pid);
            let thread = process.thread_or_new(raw.thread.tid, 0.0, &mut replay.builder).id;
            let unwound = replay.unwind_sample(&raw, &mut process.space);
            let stack = replay.stack_of_sample(&raw, unwound, &mut process.space);
            replay.builder.add(Sample::new(thread, stack, Metrics::CPU, 1.0));
        }
    }
    for process in processes.all.values() {
        process.space.name_generated_code(false, &mut replay.modules);
        for thread in &process.threads {
            replay.builder.close_thread(thread.id, process.identity_of(thread, &replay.modules));
        }
    }
    lines_of(&replay.capture())
}

#[test]
fn a_child_has_its_parents_code_and_name_until_it_calls_exec() {
    let parent = [exec(1, "sh"), map(1, 100..200, "sh"), start(2, 2, 1), sample(2, 2, &[110])];
    let child = [exec(2, "cc"), map(2, 100..200, "cc"), sample(2, 2, &[110]), sample(1, 1, &[120])];
    let lines = replayed(parent.into_iter().chain(child));
    assert_eq!(lines, ["1 sh: sh+20 = 1", "2 sh: sh+10 = 1", "2 cc: cc+10 = 1"]);
}

#[test]
fn a_mapping_leaves_the_code_on_either_side_of_it() {
    let mapped = [exec(1, "a"), map(1, 100..400, "old"), map(1, 200..300, "new")];
    let lines = replayed(mapped.into_iter().chain([150, 250, 350].map(|address| sample(1, 1, &[address]))));
    assert_eq!(lines, ["1 a: old+50 = 1", "1 a: new+50 = 1", "1 a: old+250 = 1"]);
}

#[test]
fn a_program_keeps_its_code_in_anonymous_memory_and_a_library_makes_way() {
    let mapped = [exec(1, "a"), map(1, 100..200, "a"), map(1, 300..400, "plug-in")];
    let anonymous =
        [map(1, 100..200, "//anon"), map(1, 300..400, "//anon"), sample(1, 1, &[150]), sample(1, 1, &[350])];
    assert_eq!(replayed(mapped.into_iter().chain(anonymous)), ["1 a: a+50 = 1", "1 a: map of 1+350 = 1"]);
}

#[test]
fn generated_code_is_named_by_its_own_process_and_a_stray_address_ends_a_chain() {
    let mapped = [exec(1, "a"), map(1, 100..200, "a"), map(1, 500..600, "//anon"), start(2, 2, 1)];
    let lines = replayed(mapped.into_iter().chain([sample(1, 1, &[510, 521, 111, 9000]), sample(2, 2, &[9000])]));
    assert_eq!(lines, ["1 a: map of 1+510 map of 1+520 a+10 = 1", "2 a: map of 2+9000 = 1"]);
}

#[test]
fn a_reused_number_is_a_new_thread() {
    let (mut replay, mut processes) = (new_replay(), Processes::default());
    let ended = Record::Ended(ThreadNumbers { pid: 1, tid: 5 });
    for record in [exec(1, "a"), start(1, 5, 1), ended, start(1, 5, 1), exec(2, "b"), exec(2, "c")] {
        processes.apply(&record, 0.0, &mut replay);
    }
    let threads = &processes.with_pid(1).unwrap().threads;
    assert_eq!(
        threads.iter().map(|it| (it.tid, it.exited.is_some())).collect::<Vec<_>>(),
        [(1, false), (5, true), (5, false)]
    );
    assert_eq!(processes.all.values().filter(|it| it.state == ProcessState::Replaced).count(), 1);
}

#[test]
fn the_runtime_overrules_the_kernel_and_a_count_in_reused_addresses_has_no_module() {
    let (mut replay, mut processes) = (new_replay(), Processes::default());
    let [first, second] = ["first", "second"].map(|name| replay.modules.add(ModuleFile::absent(name)));
    processes.with_pid_or_new(1).space.add_loaded(100..300, 100, first, &replay.modules);
    processes.apply(&map(1, 100..200, "other"), 0.0, &mut replay);
    let space = &mut processes.with_pid_or_new(1).space;
    assert_eq!(space.locate_counted(150, &mut replay.modules), Code::at(first, 50));
    space.add_loaded(100..200, 100, second, &replay.modules);
    assert_eq!((space.known(150), space.known(250)), (Some(Code::at(second, 50)), None));
    assert_eq!(space.locate_counted(150, &mut replay.modules).module, replay.modules.unknown);
}

#[test]
fn threads_with_one_identity_become_one_and_take_samples_after_their_end() {
    let mut replay = new_replay();
    let (stack, code) = (replay.labelled("[work]"), Code::at(replay.modules.unknown, 0));
    let [first, never_closed, second] = [(); 3].map(|()| replay.builder.open_thread());
    for thread in [first, never_closed, second] {
        replay.builder.add(Sample::new(thread, stack, Metrics::CPU, 1.0));
        replay.builder.add_call(Call { thread, returns_to: code, callee: code, count: 3 });
    }
    for thread in [second, first] {
        replay.builder.close_thread(thread, Identity::of(code.module));
    }
    replay.builder.add(Sample::new(second, stack, Metrics::CPU, 5.0));
    let capture = replay.capture();
    assert_eq!(lines_of(&capture), ["0 : [work]+0 = 7"]);
    assert_eq!(capture.calls.iter().map(|call| call.count).collect::<Vec<_>>(), [6]);
}

#[test]
fn a_library_that_is_looked_up_before_any_record_of_a_mapping_is_not_the_program() {
    struct FindsLibc;
    impl Finder for FindsLibc {
        fn file_of(&self, mapping: &Mapping) -> Option<ModuleFile> {
            NoFiles.file_of(mapping)
        }

        fn mapping_at(&self, pid: u32, _: u64) -> Option<Mapping> {
            Some(Mapping { pid, addresses: 500..600, path: "libc".into(), ..Mapping::default() })
        }
    }
    let mut replay = Replay::new(Modules::new(FindsLibc), Builder::new(100, Metrics::of_recording()));
    let mut processes = Processes::default();
    processes.apply(&exec(1, "app"), 0.0, &mut replay);
    processes.with_pid_or_new(1).space.locate(510, &mut replay.modules);
    processes.apply(&map(1, 100..200, "app"), 0.0, &mut replay);
    let space = &processes.with_pid_or_new(1).space;
    assert_eq!(space.program, space.known(110).map(|code| code.module));
}
