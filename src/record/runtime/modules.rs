//! Tells the collector of the executable and its libraries. The process may be gone before the collector reads this.
//!
//! `dlopen` is not wrapped, since it searches the `RUNPATH` of whoever calls it. A plug-in is listed once a call or a
//! sample is seen in it, or under an older glibc as it starts, and before any `dlclose`.

use core::ops::Range;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::elf::Image;
use crate::layout::{Word, module};
use crate::system::{self, MREMAP_MAYMOVE, Resource, syscall};
use crate::{libc, memory, sandbox, state};

/// Loaded at the same time.
const MAX_MODULES: usize = 4096;
const MAX_PATH_BYTES: usize = 4096;
/// Most paths are shorter, and get a record of their own size. So a loop of `dlopen` does not fill the log.
const SHORT_PATH_BYTES: usize = 256;
/// Unloaded modules keep at most one part in so many of it.
const ADDRESS_SPACE_DIVISOR: u64 = 64;
const AT_EXECFN: u64 = 31;
const MREMAP_DONTUNMAP: u64 = 4;

/// A module that is loaded, unless `end` is zero.
pub struct Module {
    /// Setting it claims the entry.
    start: Word,
    /// Written last.
    end: Word,
    /// Its data lie between `end` and this.
    end_of_data: Word,
    bias: Word,
    pub name: Word,
    fingerprint: Word,
    /// Tells it from a plug-in that another thread loads in its place.
    hash_of_name: Word,
    /// The latest listing that it was in.
    listing: Word,
    /// Whether its calls into libraries have been dealt with, and the range of the stubs that count them.
    pub is_redirected: Word,
    stubs: [Word; 2],
}

// SAFETY: it is made of atomic words.
static KNOWN: [Module; MAX_MODULES] = unsafe { core::mem::zeroed() };
static USED_ENTRIES: Word = Word::new(0);
static LISTINGS: Word = Word::new(0);

pub fn known() -> impl Iterator<Item = &'static Module> {
    KNOWN.iter().take(USED_ENTRIES.load(Relaxed) as usize).filter(|known| known.end.load(Acquire) != 0)
}

fn hash_of(name: &[u8]) -> u64 {
    name.iter().fold(0, |hash, &byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3))
}

/// Adds the modules that are new, and returns the number of this listing.
pub fn list_all() -> u64 {
    let listing = LISTINGS.fetch_add(1, Relaxed) + 1;
    // The entries are mostly in the loader's order.
    let mut in_order = known();
    libc::for_each_object(&mut |object| {
        let image = Image::of(object);
        let (start, hash) = (image.span().start, hash_of(image.name()));
        let is_it = |known: &&Module| known.start.load(Relaxed) == start && known.hash_of_name.load(Relaxed) == hash;
        match in_order.next().into_iter().chain(known()).find(is_it) {
            Some(known) => _ = known.listing.fetch_max(listing, Relaxed),
            None => add(image),
        }
    });
    listing
}

/// Lists the module that holds `address`.
pub fn notice(address: u64) {
    if known().any(|known| known.span().contains(&address)) {
        return;
    }
    let Some(find) = libc::_dl_find_object() else { return };
    let mut found = core::mem::MaybeUninit::uninit();
    // SAFETY: it fills in `found` if it succeeds, and the module cannot be unloaded while this thread runs its code.
    unsafe {
        if find(address, found.as_mut_ptr()) == 0 {
            let found = found.assume_init_ref();
            if let Some(image) = Image::at(found.start, found.link_map.bias, found.link_map.name) {
                add(image);
            }
        }
    }
}

fn add(image: Image) {
    // The kernel may leave a hole between the code and the data, and generated code may come to lie there.
    let span = image.span_of_code();
    let claim = |known: &Module| known.start.compare_exchange(0, span.start, Acquire, Relaxed).is_ok();
    let Some(index) = KNOWN.iter().position(claim) else { return };
    let known = &KNOWN[index];
    USED_ENTRIES.fetch_max(index as u64 + 1, Relaxed);
    // SAFETY: the first page is readable.
    let fingerprint =
        crate::fingerprint::of_words(|word| unsafe { (span.start as *const u64).add(word).read_volatile() });
    known.fingerprint.store(fingerprint, Relaxed);
    known.end_of_data.store(image.span().end, Relaxed);
    known.bias.store(image.bias, Relaxed);
    known.name.store(image.name as u64, Relaxed);
    known.hash_of_name.store(hash_of(image.name()), Relaxed);
    known.listing.store(LISTINGS.load(Relaxed), Relaxed);
    known.end.store(span.end, Release);
    let mut short = [0; SHORT_PATH_BYTES];
    match true_path(image, &mut short).filter(|path| path.len() < SHORT_PATH_BYTES && length_if_deleted(path).is_none())
    {
        Some(path) => announce(span, image.bias, fingerprint, path.len(), |record| {
            libc::copy_bytes(room_for_path(record), path.iter().copied().chain([0]));
        }),
        None => announce(span, image.bias, fingerprint, MAX_PATH_BYTES, |record| describe_file(image, record)),
    }
}

fn announce(span: Range<u64>, bias: u64, fingerprint: u64, path_bytes: usize, describe: impl FnOnce(&[Word])) {
    let Some(process) = state::process() else { return };
    process.modules.append(module::PATH + 1 + path_bytes / 8, !sandbox::is_active(), |record| {
        let start = [span.start, span.end, bias, fingerprint, 0, 0, 0];
        record.iter().zip(start).for_each(|(word, value)| word.store(value, Relaxed));
        describe(record);
    });
}

#[allow(clippy::mut_from_ref, reason = "the words are atomic")]
fn room_for_path(record: &[Word]) -> &mut [u8] {
    let words = record.get(module::PATH..).unwrap_or_default();
    // SAFETY: the record is this thread's alone until it is marked.
    unsafe { core::slice::from_raw_parts_mut(words.as_ptr().cast::<u8>().cast_mut(), size_of_val(words)) }
}

/// The loader's name may be relative, or lead to another file by now. The kernel knows which file is mapped.
fn describe_file(image: Image, record: &[Word]) {
    let [_, _, _, _, copy, copy_words, ..] = record else { return };
    let room = room_for_path(record);
    let length = match true_path(image, room).map(|path| (path.len(), length_if_deleted(path))) {
        Some((_, Some(length))) => {
            if let Some((block, words)) = copy_deleted_file(image) {
                copy.store(block as u64 + 1, Relaxed);
                copy_words.store(words as u64, Relaxed);
            }
            length
        }
        Some((length, None)) => length,
        None => {
            // SAFETY: the kernel always supplies this string, which stands in for the name that the program lacks.
            let program = || unsafe { libc::bytes_of(libc::getauxval(AT_EXECFN) as *const u8) };
            let name = if image.name().is_empty() { program() } else { image.name() };
            libc::copy_bytes(room, name.iter().copied());
            name.len()
        }
    };
    libc::copy_bytes(room.get_mut(length..).unwrap_or_default(), [0]);
}

fn true_path(image: Image, room: &mut [u8]) -> Option<&[u8]> {
    let first = image.pages_of(image.loaded().next().filter(|_| !sandbox::is_active())?);
    let mut link = [0; 64];
    let range = libc::digits::<16>(first.start).chain([b'-']).chain(libc::digits::<16>(first.end));
    libc::copy_bytes(&mut link, b"/proc/self/map_files/".iter().copied().chain(range));
    system::read_link(link.as_ptr(), room)
}

fn length_if_deleted(path: &[u8]) -> Option<usize> {
    const MARK: &[u8] = b" (deleted)";
    path.len().checked_sub(MARK.len()).filter(|&length| libc::begins(&path[length..], MARK))
}

/// Without privilege nobody can open such a file, but a second mapping of its first page can be grown to cover it all.
/// Gives the block with the copy, and its length in words.
fn copy_deleted_file(image: Image) -> Option<(usize, usize)> {
    let (page, bytes) = (libc::page_bytes(), image.file_bytes());
    image.loaded().next().filter(|first| !first.is_writable())?;
    // SAFETY: the module's own page stays mapped, and was never written to. The other mappings are the runtime's.
    unsafe {
        let second = syscall!(MREMAP, image.span().start, page, page, MREMAP_MAYMOVE | MREMAP_DONTUNMAP)?;
        let Some(whole) = syscall!(MREMAP, second, page, bytes, MREMAP_MAYMOVE) else {
            system::unmap(second, page);
            return None;
        };
        let words = bytes.div_ceil(8) as usize;
        let block = memory::take(8 * words);
        if let Some(block) = block {
            system::read_memory(whole, core::slice::from_raw_parts(block.address as *const Word, words));
            block.unmap();
        }
        system::unmap(whole, bytes);
        Some((block?.number, words))
    }
}

/// For a child that has forked.
pub fn announce_again() {
    for known in known() {
        announce(known.span(), known.bias.load(Relaxed), known.fingerprint.load(Relaxed), 0, |_| ());
        known.announce_stubs();
    }
}

/// Reserves the addresses of unloaded plug-ins, so that an address in a count never belongs to two modules.
pub fn remove_unloaded() {
    let listing = list_all();
    for known in known().filter(|known| !known.was_in(listing)) {
        // With their data, so that the reserved ranges join. The kernel limits a process's number of mappings.
        let span = known.span().start..known.end_of_data.load(Relaxed);
        if known.end.swap(0, Acquire) == 0 {
            continue;
        }
        let [stubs_start, stubs_end] = known.stubs.each_ref().map(|end| end.swap(0, Relaxed));
        if !sandbox::is_active() {
            // SAFETY: only the module's own code used them.
            unsafe { system::unmap(stubs_start, stubs_end - stubs_start) };
            reserve(span);
            reserve(stubs_start..stubs_end);
        }
        known.is_redirected.store(0, Relaxed);
        known.start.store(0, Release);
    }
}

fn reserve(range: Range<u64>) {
    static RESERVED_BYTES: Word = Word::new(0);
    let bytes = range.end - range.start;
    let allowed = system::limit(Resource::AddressSpace).min(1 << 47) / ADDRESS_SPACE_DIVISOR;
    if bytes > 0 && RESERVED_BYTES.fetch_add(bytes, Relaxed) + bytes <= allowed {
        system::map_at(range.start, bytes, 0);
    }
}

impl Module {
    pub fn was_in(&self, listing: u64) -> bool {
        self.listing.load(Relaxed) >= listing
    }

    pub fn span(&self) -> Range<u64> {
        self.start.load(Relaxed)..self.end.load(Relaxed)
    }

    /// # Safety
    /// The module must stay loaded.
    pub unsafe fn image(&self) -> Option<Image> {
        // SAFETY: the caller's promise.
        unsafe { Image::at(self.span().start, self.bias.load(Relaxed), self.name.load(Relaxed) as _) }
    }

    pub fn set_stubs(&self, stubs: Range<u64>) {
        self.stubs[0].store(stubs.start, Relaxed);
        self.stubs[1].store(stubs.end, Relaxed);
        self.announce_stubs();
    }

    fn announce_stubs(&self) {
        let stubs = self.stubs[0].load(Relaxed)..self.stubs[1].load(Relaxed);
        if !stubs.is_empty() {
            announce(stubs, 0, module::STUBS, 0, |_| ());
        }
    }
}
