//! Reads a counted process's code, and keeps track of the mappings that it comes from.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufReader, Seek};
use std::os::unix::fs::FileExt;
use std::sync::atomic::Ordering::{Relaxed, Release};

use procfs::FromBufRead;
use procfs::process::{MMPermissions, MMapPath, MemoryMap, MemoryMaps};
use rustc_hash::FxHashMap;

use super::protocol::{self, stop};
use crate::formats::perf::record::Mapping;
use crate::record::collector::task::{Memory, PAGE_BYTES, Task};
use crate::support::Address;
use crate::support::ranges::Span;
use crate::support::text::lossy;

/// The files stay open, since a process that changes its user or ends its first thread closes them to later readers.
pub struct ProgramCode<'m> {
    pid: u32,
    shared: &'m protocol::Process,
    pub memory: Memory,
    maps: File,
    /// Those that have translations, by their start.
    mappings: BTreeMap<Address, CodeMapping>,
    /// Of the code that cannot change.
    pages: FxHashMap<Address, Vec<u8>>,
}

#[derive(Clone)]
pub struct CodeMapping {
    pub span: Span,
    /// Whether it may change with no system call: all but a private and read-only mapping of a file.
    pub can_change: bool,
    /// Its place in the list that the runtime watches.
    place: usize,
}

impl<'m> ProgramCode<'m> {
    pub fn open(pid: u32, shared: &'m protocol::Process) -> io::Result<Self> {
        let (memory, maps) = (Task { pid, tid: pid }.memory()?, File::open(format!("/proc/{pid}/maps"))?);
        Ok(Self { pid, shared, memory, maps, mappings: BTreeMap::new(), pages: FxHashMap::default() })
    }

    /// Whether the process has ended or called `exec`.
    pub fn is_gone(&self) -> bool {
        self.memory.file.read_at(&mut [0], 0).is_ok_and(|bytes| bytes == 0)
    }

    pub fn path_at(&self, address: Address) -> String {
        let mut path = vec![0; libc::PATH_MAX as usize];
        _ = self.memory.file.read_at(&mut path, address);
        lossy(path.split(|&byte| byte == 0).next().unwrap_or_default())
    }

    fn read_maps(&mut self) -> Option<MemoryMaps> {
        self.maps.rewind().ok()?;
        MemoryMaps::from_buf_read(BufReader::new(&self.maps)).ok().filter(|maps| maps.len() > 0)
    }

    /// The code of the file that is mapped at `headers`.
    pub fn program(&mut self, headers: Address) -> Option<Mapping> {
        let maps = self.read_maps()?;
        let path = &maps.iter().find(|map| span_of(map).contains(&headers))?.pathname;
        maps.iter().find(|map| map.pathname == *path && is_code(map)).map(|map| self.describe(map))
    }

    pub fn known_mapping(&self, address: Address) -> Option<&CodeMapping> {
        self.mappings.range(..=address).next_back().map(|(_, it)| it).filter(|it| it.span.contains(&address))
    }

    /// Starts to watch the mapping at an address. `None` if no code is there. An error is a reason to stop.
    pub fn add_mapping(&mut self, address: Address) -> Result<Option<Mapping>, u64> {
        let maps = self.read_maps().ok_or(stop::UNREADABLE)?;
        let Some(map) = maps.iter().find(|map| span_of(map).contains(&address) && is_code(map)) else {
            return Ok(None);
        };
        let is_a_file = match &map.pathname {
            MMapPath::Path(path) => !path.to_string_lossy().starts_with("/memfd:"),
            other => *other == MMapPath::Vdso,
        };
        let can_change = !is_a_file || map.perms.intersects(MMPermissions::WRITE | MMPermissions::SHARED);
        if can_change && !map.perms.contains(MMPermissions::READ) {
            return Err(stop::INSTRUCTION);
        }
        // It may have grown around mappings that are known already.
        let before = self.mappings.range(..address).next_back().map_or(0, |(_, it)| it.span.end);
        let after = self.mappings.range(address..).next().map_or(Address::MAX, |(&start, _)| start);
        let span = map.address.0.max(before)..map.address.1.min(after);

        let place = self.shared.mappings.iter().position(|[_, end]| end.load(Relaxed) == 0).ok_or(stop::FULL)?;
        self.watch(place, &span);
        self.shared.used_mappings.fetch_max(place as u64 + 1, Release);
        self.mappings.insert(span.start, CodeMapping { span, can_change, place });
        Ok(Some(self.describe(map)))
    }

    fn watch(&self, place: usize, span: &Span) {
        let [start, end] = &self.shared.mappings[place];
        start.store(span.start, Relaxed);
        end.store(span.end, Relaxed);
    }

    fn describe(&self, map: &MemoryMap) -> Mapping {
        let path = match &map.pathname {
            MMapPath::Path(path) => path.clone(),
            MMapPath::Vdso => "[vdso]".into(),
            _ => "".into(),
        };
        let (pid, addresses, inode) = (self.pid, span_of(map), Some(map.inode));
        Mapping { pid, addresses, file_offset: map.offset, path, inode, build_id: None, is_kernel: false }
    }

    /// Gives the mappings whose translations no longer hold. Code that can change checks itself while it `stays_mapped`.
    pub fn remove_mappings(&mut self, changed: Span, stays_mapped: bool) -> Vec<Span> {
        let is_hit = |_: &_, it: &mut CodeMapping| it.span.end > changed.start && !(stays_mapped && it.can_change);
        let removed: Vec<_> = self.mappings.extract_if(..changed.end, is_hit).map(|(_, mapping)| mapping).collect();
        for mapping in &removed {
            self.watch(mapping.place, &(0..0));
            self.pages.retain(|page, _| !mapping.span.contains(page));
        }
        removed.into_iter().map(|mapping| mapping.span).collect()
    }

    /// Fills as much of `buffer` as can be read, and gives the number of bytes.
    pub fn read(&mut self, mapping: &CodeMapping, address: Address, buffer: &mut [u8]) -> usize {
        let read = |address, buffer: &mut [u8]| self.memory.file.read_at(buffer, address).unwrap_or(0);
        if mapping.can_change {
            return read(address, buffer);
        }
        let page = self.pages.entry(address - address % PAGE_BYTES).or_insert_with_key(|&start| {
            // An instruction may go on in the next page.
            let mut page = vec![0; PAGE_BYTES as usize + buffer.len()];
            let length = read(start, &mut page);
            page.truncate(length);
            page
        });
        let bytes = page.get((address % PAGE_BYTES) as usize..).unwrap_or_default();
        let length = bytes.len().min(buffer.len());
        buffer[..length].copy_from_slice(&bytes[..length]);
        length
    }
}

fn span_of(map: &MemoryMap) -> Span {
    map.address.0..map.address.1
}

fn is_code(map: &MemoryMap) -> bool {
    map.perms.contains(MMPermissions::EXECUTE)
}
