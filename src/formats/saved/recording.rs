//! A recorded run in a saved folder, as compressed JSON. `docs/formats.md` describes it.

use std::fs::File;
use std::io::{self, BufWriter, Read};
use std::path::Path;

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use serde::{Deserialize, Serialize};

use crate::model::capture::{Call, Capture, Code, Identity, ModuleId, Sample, Thread, ThreadId, Wait, WaitKind};
use crate::support::Address;
use crate::support::error::{Error, Result};
use crate::support::files::write_atomically;
use crate::support::stacks::StackId;

/// Keeps a small file from unpacking to more than memory holds.
const MAX_BYTES: u64 = 2 << 30;
/// No sum of counts can then overflow, and no real run comes near it.
const MAX_TOTAL: u128 = 1 << 62;

/// Keys that a later release adds are skipped. Modules are numbered as the manifest lists them.
#[derive(Serialize, Deserialize)]
struct Stored {
    rate: u32,
    threads: Vec<StoredThread>,
    /// The stack beneath, the module and the address.
    stacks: Vec<(Option<usize>, usize, Address)>,
    /// The thread, the stack and the count.
    samples: Vec<(usize, usize, u64)>,
    /// The thread, the stack, the kind and the microseconds.
    #[serde(default)]
    waits: Vec<(usize, usize, WaitKind, u64)>,
    /// The thread, the module and address returned to, those of the callee, and the count.
    calls: Vec<(usize, usize, Address, usize, Address, u64)>,
}

#[derive(Serialize, Deserialize)]
struct StoredThread {
    program: usize,
    pid: Option<u32>,
    tid: Option<u32>,
    name: String,
    rank: Option<u32>,
}

/// The capture must come from a recording, where every thread is known and every address is exact.
pub fn write(capture: &Capture, path: &Path) -> Result<()> {
    let identities = capture.threads.iter().filter_map(|thread| thread.identity.clone());
    let stacks =
        capture.stacks.iter().map(|(_, it)| (it.caller.map(StackId::index), it.top.module.index(), it.top.start));
    let call = |&Call { thread, returns_to: from, callee: to, count }: &Call| {
        (thread.index(), from.module.index(), from.start, to.module.index(), to.start, count)
    };
    let stored = Stored {
        rate: capture.rate,
        threads: identities
            .map(|Identity { program, pid, tid, name, rank, .. }| StoredThread {
                program: program.index(),
                pid,
                tid,
                name,
                rank,
            })
            .collect(),
        stacks: stacks.collect(),
        samples: capture.samples.iter().map(|it| (it.thread.index(), it.stack.index(), it.count)).collect(),
        waits: capture.waits.iter().map(|it| (it.thread.index(), it.stack.index(), it.kind, it.microseconds)).collect(),
        calls: capture.calls.iter().map(call).collect(),
    };
    write_atomically(path, |out| {
        let mut packed = BufWriter::new(GzEncoder::new(out, Compression::fast()));
        serde_json::to_writer(&mut packed, &stored)?;
        packed.into_inner().map_err(io::Error::from)?.finish().map(drop)
    })
}

/// The result lists no modules itself. Its numbers for them are below `modules`.
pub fn read(path: &Path, modules: usize) -> Result<Capture> {
    let damaged = |fault: &dyn std::fmt::Display| {
        Error::in_file(path, format!("the recording is damaged: {fault}"), "restore it, or save the run again")
    };
    // Opening a pipe would wait for a writer.
    if !path.metadata().map_err(|error| Error::reading(path, error))?.is_file() {
        return Err(damaged(&"it is not a regular file"));
    }
    let file = File::open(path).map_err(|error| Error::reading(path, error))?;
    let mut text = Vec::new();
    GzDecoder::new(file).take(MAX_BYTES).read_to_end(&mut text).map_err(|error| damaged(&error))?;
    let stored: Stored = serde_json::from_slice(&text).map_err(|error| damaged(&error))?;
    stored.into_capture(modules).map_err(|fault| damaged(&fault))
}

fn checked(index: usize, count: usize, what: &str) -> std::result::Result<usize, String> {
    if index < count { Ok(index) } else { Err(format!("it refers to {what} {index}, which it does not have")) }
}

impl Stored {
    fn into_capture(self, modules: usize) -> std::result::Result<Capture, String> {
        let counts = self.samples.iter().map(|sample| sample.2).chain(self.calls.iter().map(|call| call.5));
        let counts = counts.chain(self.waits.iter().map(|wait| wait.3));
        if self.rate == 0 || counts.map(u128::from).sum::<u128>() > MAX_TOTAL {
            return Err("its rate or its counts are beyond any real run".into());
        }
        let module = |index| checked(index, modules, "module").map(ModuleId::new);
        let thread_count = self.threads.len();
        let thread = |index| checked(index, thread_count, "thread").map(ThreadId::new);
        let mut capture = Capture { rate: self.rate, ..Capture::default() };
        for StoredThread { program, pid, tid, name, rank } in self.threads {
            let identity = Some(Identity { program: module(program)?, pid, tid, name, rank, folder: 0 });
            capture.threads.push(Thread { run: 0, has_stacks: true, identity });
        }
        let mut stacks = Vec::with_capacity(self.stacks.len());
        let stack = |stacks: &[StackId], index| checked(index, stacks.len(), "stack").map(|index| stacks[index]);
        for (caller, top_module, address) in self.stacks {
            let caller = caller.map(|caller| stack(&stacks, caller)).transpose()?;
            stacks.push(capture.stacks.push(caller, Code::at(module(top_module)?, address)));
        }
        for (of_thread, of_stack, count) in self.samples {
            capture.samples.push(Sample { thread: thread(of_thread)?, stack: stack(&stacks, of_stack)?, count });
        }
        for (of_thread, of_stack, kind, microseconds) in self.waits {
            let (thread, stack) = (thread(of_thread)?, stack(&stacks, of_stack)?);
            capture.waits.push(Wait { thread, stack, kind, microseconds });
        }
        for (of_thread, from_module, from, to_module, to, count) in self.calls {
            let (returns_to, callee) = (Code::at(module(from_module)?, from), Code::at(module(to_module)?, to));
            capture.calls.push(Call { thread: thread(of_thread)?, returns_to, callee, count });
        }
        Ok(capture)
    }
}
