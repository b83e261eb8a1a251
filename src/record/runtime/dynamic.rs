//! Reads a module's dynamic symbols, as the loader does. Unlike `dlsym`, this never allocates, locks or sets `dlerror`.

use core::iter::successors;

use crate::libc;

const DT_NEEDED: u64 = 1;
const DT_PLTRELSZ: u64 = 2;
const DT_HASH: u64 = 4;
const DT_STRTAB: u64 = 5;
const DT_SYMTAB: u64 = 6;
const DT_RELA: u64 = 7;
const DT_RELASZ: u64 = 8;
const DT_JMPREL: u64 = 23;
const DT_GNU_HASH: u64 = 0x6fff_fef5;
const DT_VERSYM: u64 = 0x6fff_fff0;
const DT_VERDEF: u64 = 0x6fff_fffc;
const DT_VERNEED: u64 = 0x6fff_fffe;
const STT_NOTYPE: u8 = 0;
const STT_FUNC: u8 = 2;
const STT_GNU_IFUNC: u8 = 10;
/// In a symbol's version: it is not the default one.
const HIDDEN: u16 = 0x8000;
const UNVERSIONED: u16 = 1;
const OLDEST_VERSION: u16 = 2;
const AT_HWCAP: u64 = 16;

/// `Elf64_Sym`.
#[repr(C)]
pub struct Symbol {
    name: u32,
    info: u8,
    other: u8,
    section: u16,
    pub value: u64,
    _bytes: u64,
}

/// `Elf64_Rela`.
#[repr(C)]
struct Relocation {
    offset: u64,
    kind: u32,
    symbol: u32,
    _addend: u64,
}

/// A place that the loader puts a function's address in.
pub struct Reference {
    /// Of the relocation.
    pub kind: u32,
    pub slot: u64,
    pub name: *const u8,
    symbol: &'static Symbol,
    symbol_index: u32,
}

/// Which of a function's versions is wanted.
#[derive(Clone, Copy)]
pub enum Version {
    /// The one that a program would get if it were linked today.
    Default,
    /// For a module that was linked without the function's library.
    Oldest,
    WithHash(u32),
}

/// The dynamic section of a module that stays loaded for as long as this is used.
#[derive(Clone, Copy)]
pub struct Dynamic {
    bias: u64,
    section: u64,
}

impl Symbol {
    pub fn is_import(&self) -> bool {
        self.section == 0
    }

    fn may_be_a_function(&self) -> bool {
        matches!(self.info & 15, STT_NOTYPE | STT_FUNC | STT_GNU_IFUNC)
    }
}

impl Reference {
    pub fn name(&self) -> &'static [u8] {
        // SAFETY: a symbol's name ends in a zero byte.
        unsafe { libc::bytes_of(self.name) }
    }

    /// The others keep more registers, and are marked above the bits for visibility.
    pub fn has_usual_convention(&self) -> bool {
        self.symbol.other < 4
    }

    pub fn is_named(&self, name: &[u8]) -> bool {
        // SAFETY: a symbol's name ends in a zero byte.
        unsafe { libc::is_equal(self.name, name) }
    }
}

/// Only for the tables of a [`Dynamic`].
fn read<T: Copy>(address: u64) -> T {
    // SAFETY: the loader has read the same tables.
    unsafe { (address as *const T).read() }
}

/// The records of a list in which each has the distance to the next at `link`.
fn list(first: Option<u64>, link: u64) -> impl Iterator<Item = u64> {
    successors(first, move |&record| match read::<u32>(record + link) {
        0 => None,
        distance => Some(record + u64::from(distance)),
    })
}

impl Dynamic {
    /// # Safety
    /// `section` must be the address of the dynamic section of a module with that bias.
    pub unsafe fn at(section: u64, bias: u64) -> Self {
        Self { bias, section }
    }

    fn values(self, tag: u64) -> impl Iterator<Item = u64> {
        let entries = (self.section..).step_by(16).map(read::<[u64; 2]>).take_while(|entry| entry[0] != 0);
        entries.filter(move |entry| entry[0] == tag).map(|entry| entry[1])
    }

    /// glibc adds the bias to some of these in place. The right address is the one within the module.
    fn table(self, tag: u64) -> Option<u64> {
        let stated = self.values(tag).next()?;
        [stated, stated.wrapping_add(self.bias)].into_iter().min_by_key(|address| address.abs_diff(self.section))
    }

    fn symbol(table: u64, index: u32) -> &'static Symbol {
        // SAFETY: the index is from one of the loader's tables.
        unsafe { &*(table as *const Symbol).add(index as usize) }
    }

    fn version_of(self, symbol: u32) -> u16 {
        self.table(DT_VERSYM).map_or(UNVERSIONED, |table| read(table + 2 * u64::from(symbol)))
    }

    /// Whether it was linked with a library whose name starts so.
    pub fn needs(self, library: &str) -> bool {
        let Some(names) = self.table(DT_STRTAB) else { return false };
        // SAFETY: a library's name ends in a zero byte.
        let name_at = |offset| unsafe { libc::bytes_of((names + offset) as _) };
        self.values(DT_NEEDED).any(|offset| libc::begins(name_at(offset), library.as_bytes()))
    }

    /// Visits the symbols that the hash table lists for a name, and some others.
    fn for_each_candidate(self, name: &[u8], mut visit: impl FnMut(u32)) -> Option<()> {
        let word = |table: u64, index: u32| read::<u32>(table + 4 * u64::from(index));
        if let Some(table) = self.table(DT_GNU_HASH) {
            let hash = name.iter().fold(5381_u32, |hash, &byte| hash.wrapping_mul(33).wrapping_add(byte.into()));
            let [bucket_count, first_symbol, filter_words] = read::<[u32; 3]>(table);
            let buckets = table + 16 + 8 * u64::from(filter_words);
            let mut symbol = word(buckets, hash.checked_rem(bucket_count)?);
            while symbol != 0 {
                // A chain has each symbol's hash, and marks its end in bit 0.
                let link = word(buckets, bucket_count + symbol.checked_sub(first_symbol)?);
                if link | 1 == hash | 1 {
                    visit(symbol);
                }
                symbol = if link & 1 == 0 { symbol + 1 } else { 0 };
            }
        } else {
            let hash = name.iter().fold(0_u32, |hash, &byte| {
                let sum = (hash << 4).wrapping_add(byte.into());
                (sum ^ (sum >> 24 & 0xf0)) & 0x0fff_ffff
            });
            let table = self.table(DT_HASH)?;
            let bucket_count = word(table, 0);
            let mut symbol = word(table, 2 + hash.checked_rem(bucket_count)?);
            while symbol != 0 {
                visit(symbol);
                symbol = word(table, 2 + bucket_count + symbol);
            }
        }
        Some(())
    }

    /// A function that lacks the wanted version is taken in its default one, or else in any. An interposer such as
    /// `libc_malloc_debug.so` has only hidden versions.
    pub fn definition(self, name: &[u8], wanted: Version) -> Option<&'static Symbol> {
        let (symbols, names) = self.table(DT_SYMTAB).zip(self.table(DT_STRTAB))?;
        let (mut best, mut best_rank) = (None, 0);
        self.for_each_candidate(name, |index| {
            let symbol = Self::symbol(symbols, index);
            // SAFETY: a symbol's name ends in a zero byte.
            let has_the_name = unsafe { libc::is_equal((names + u64::from(symbol.name)) as _, name) };
            if !has_the_name || symbol.is_import() || symbol.value == 0 || !symbol.may_be_a_function() {
                return;
            }
            let version = self.version_of(index);
            let is_wanted = match wanted {
                Version::Default => false,
                Version::Oldest => version & !HIDDEN == OLDEST_VERSION,
                Version::WithHash(hash) => self.hash_of_own_version(version & !HIDDEN) == Some(hash),
            };
            let rank = 1 + u8::from(version & HIDDEN == 0) + 2 * u8::from(is_wanted);
            if rank > best_rank {
                (best, best_rank) = (Some(symbol), rank);
            }
        });
        best
    }

    /// The address of the code that a call of that name would run in this module.
    pub fn function(self, name: &[u8], wanted: Version) -> Option<usize> {
        let symbol = self.definition(name, wanted)?;
        let address = self.bias.wrapping_add(symbol.value) as usize;
        if symbol.info & 15 != STT_GNU_IFUNC {
            return Some(address);
        }
        // SAFETY: the symbol is a resolver, and the loader calls it so.
        let resolve: extern "C" fn(u64) -> usize = unsafe { core::mem::transmute(address) };
        Some(resolve(libc::getauxval(AT_HWCAP)))
    }

    /// `Elf64_Verdef` has the number at 4, the hash at 8 and the link at 16.
    fn hash_of_own_version(self, number: u16) -> Option<u32> {
        let version = list(self.table(DT_VERDEF), 16).find(|&version| read::<u16>(version + 4) == number)?;
        Some(read(version + 8))
    }

    /// The version in which it imports a function, if it does.
    pub fn version_of_import(self, name: &[u8]) -> Option<Version> {
        let number = self.version_of(self.imports().find(|import| import.is_named(name))?.symbol_index) & !HIDDEN;
        // `Elf64_Verneed` has its versions at 8. Each has its hash at 0 and its number at 6. Both have the link at 12.
        let versions_in = |library: u64| list(Some(library + u64::from(read::<u32>(library + 8))), 12);
        let mut versions = list(self.table(DT_VERNEED), 12).flat_map(versions_in);
        let version = versions.find(|&version| read::<u16>(version + 6) & !HIDDEN == number);
        Some(version.map_or(Version::Oldest, |version| Version::WithHash(read(version))))
    }

    fn relocations(self, tag: u64, size_tag: u64) -> &'static [Relocation] {
        let Some((address, bytes)) = self.table(tag).zip(self.values(size_tag).next()) else { return &[] };
        // SAFETY: the loader has read the same table.
        unsafe { core::slice::from_raw_parts(address as _, bytes as usize / size_of::<Relocation>()) }
    }

    /// The references to functions of other modules.
    pub fn imports(self) -> impl Iterator<Item = Reference> {
        self.references().filter(|reference| reference.symbol.is_import())
    }

    pub fn references(self) -> impl Iterator<Item = Reference> {
        let tables = self.table(DT_SYMTAB).zip(self.table(DT_STRTAB));
        let lists = [self.relocations(DT_JMPREL, DT_PLTRELSZ), self.relocations(DT_RELA, DT_RELASZ)];
        lists.into_iter().flatten().filter(|relocation| relocation.symbol != 0).filter_map(move |relocation| {
            let (symbols, names) = tables?;
            let symbol = Self::symbol(symbols, relocation.symbol);
            symbol.may_be_a_function().then(|| Reference {
                kind: relocation.kind,
                slot: self.bias.wrapping_add(relocation.offset),
                name: (names + u64::from(symbol.name)) as _,
                symbol,
                symbol_index: relocation.symbol,
            })
        })
    }
}
