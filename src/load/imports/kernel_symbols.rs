//! Names for the kernel's code in a `perf.data`.

use std::collections::BTreeSet;
use std::fs;

use super::mapped_files::folder_in_perfs_cache;
use crate::model::capture::KERNEL;
use crate::support::Address;
use crate::support::files::read_bytes;
use crate::support::text::lossy;
use crate::symbols::binary::nm_lines;

/// What a recording says about the kernel that it ran on.
#[derive(PartialEq)]
pub struct Kernel {
    pub build_id: Option<Vec<u8>>,
    pub release: Option<String>,
    /// A symbol and its address, since the kernel is placed anew at each boot.
    pub landmark: (String, Address),
}

impl Kernel {
    /// The functions that hold `addresses`, by their starts. There are none if this kernel's symbols are not at hand.
    pub fn functions_at(&self, addresses: impl Iterator<Item = Address>) -> Vec<(Address, String)> {
        let addresses: BTreeSet<_> = addresses.collect();
        let table = if addresses.is_empty() { None } else { self.symbol_table() }.unwrap_or_default();
        self.functions_in(&table, &addresses)
    }

    fn functions_in(&self, table: &[u8], addresses: &BTreeSet<Address>) -> Vec<(Address, String)> {
        let mut symbols: Vec<_> = nm_lines(table).filter(|line| b"tTwW".contains(&line.letter)).collect();
        // A user who may not see the addresses reads zeros.
        let landmark = symbols.iter().find(|it| it.name == self.landmark.0.as_bytes() && it.address != 0);
        let Some(shift) = landmark.map(|it| self.landmark.1.wrapping_sub(it.address)) else { return Vec::new() };
        symbols.sort_by_key(|symbol| symbol.address);
        // A table from another boot does not tell where the modules were, since they move by themselves.
        let place_of = |name: &str| symbols.iter().position(|symbol| symbol.name == name.as_bytes());
        if let (Some(start), Some(end), 1..) = (place_of(&self.landmark.0), place_of("_etext"), shift) {
            symbols[end].name = KERNEL.as_bytes();
            symbols.truncate(end + 1);
            symbols.drain(..start.min(end));
        }
        let holder =
            |address: &Address| symbols.partition_point(|it| it.address <= address.wrapping_sub(shift)).checked_sub(1);
        let holders: BTreeSet<_> = addresses.iter().filter_map(holder).collect();
        holders
            .into_iter()
            .map(|index| (symbols[index].address.wrapping_add(shift), lossy(symbols[index].name)))
            .collect()
    }

    fn symbol_table(&self) -> Option<Vec<u8>> {
        let cached = self.build_id.as_deref().and_then(folder_in_perfs_cache).map(|folder| folder.join("kallsyms"));
        let table = cached.and_then(|path| read_bytes(&path).ok());
        table.or_else(|| self.is_running().then(|| fs::read("/proc/kallsyms").ok())?)
    }

    fn is_running(&self) -> bool {
        let read = |path| fs::read(path).unwrap_or_default();
        match (&self.build_id, &self.release) {
            (Some(id), _) => memchr::memmem::find(&read("/sys/kernel/notes"), id).is_some(),
            (None, Some(release)) => read("/proc/sys/kernel/osrelease").trim_ascii() == release.as_bytes(),
            (None, None) => false,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_modules_names_hold_only_in_the_same_boot() {
        let table = b"100 T _text\n110 T schedule\n200 T _etext\n900 t ext4_read\t[ext4]\n";
        let names = |text_at: Address| {
            let kernel = Kernel { build_id: None, release: None, landmark: ("_text".into(), text_at) };
            let functions = kernel.functions_in(table, &[text_at + 0x11, 0xc00].into());
            functions.into_iter().map(|(_, name)| name).collect::<Vec<_>>()
        };
        assert_eq!([names(0x100), names(0x300)], [["schedule", "ext4_read"], ["schedule", KERNEL]]);
    }
}
