//! Split DWARF: the entries of a unit, kept in a `.dwo` file or gathered in `EXE.dwp`. Also the supplementary
//! file of `dwz`.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use gimli::{DwarfPackage, DwoId, SectionId};

use super::reader::DebugInfo;
use super::unit::{Dwarf, Part, Reader, Unit};
use crate::support::files::{folders_around, names_of};
use crate::support::ranges::RangeSet;
use crate::support::text::as_path;
use crate::symbols::binary::Binary;

/// Where a saved run keeps a module's `.dwo` file. It goes by its id, since two of them may share a name.
fn saved_dwo_path(module: &Path, id: u64) -> PathBuf {
    module.with_added_extension("split").join(format!("{id:016x}.dwo"))
}

impl<'a> DebugInfo<'a> {
    /// The part of a unit that describes its functions.
    pub(super) fn entries_of<'u>(&self, unit: &'u Unit<'a>) -> &'u Part<'a> {
        let split = unit.split.get_or_init(|| self.find_split(&unit.linked, unit.linked.unit.dwo_id?).map(Box::new));
        split.as_deref().unwrap_or(&unit.linked)
    }

    fn find_split(&self, skeleton: &Part<'a>, id: DwoId) -> Option<Part<'a>> {
        let matching_unit = |dwarf: Dwarf<'a>| {
            let mut units =
                dwarf.units().map_while(|header| self.tolerate("a .dwo file", header.and_then(|it| dwarf.unit(it))));
            let mut unit = units.find(|unit| unit.dwo_id == Some(id))?;
            unit.copy_relocated_attributes(&skeleton.unit);
            Some(Part { dwarf: Arc::new(dwarf), unit })
        };
        let packaged =
            self.package().and_then(|package| self.tolerate("the .dwp file", package.find_cu(id, &skeleton.dwarf))?);
        if let Some(part) = packaged.and_then(matching_unit) {
            return Some(part);
        }
        let candidates = self.dwo_paths(skeleton)?;
        let found = candidates.iter().find_map(|path| {
            let mut dwarf = self.load(&Binary::open_part(self.binary.arena, path).ok()?, SectionId::dwo_name);
            dwarf.make_dwo(&skeleton.dwarf);
            matching_unit(dwarf)
        });
        if found.is_none() {
            self.missing_part.get_or_init(|| candidates[0].display().to_string());
        }
        found
    }

    /// Where the compiler wrote the file, and where it is if the build folder has moved.
    fn dwo_paths(&self, skeleton: &Part<'a>) -> Option<Vec<PathBuf>> {
        let unit = skeleton.reference();
        let name = as_path(unit.attr_string(unit.dwo_name().ok()??).ok()?.slice());
        let build_folder = as_path(unit.comp_dir.map_or(b".", |dir| dir.slice()));
        let mut paths = vec![build_folder.join(&name)];
        for home in folders_around(&self.binary.path) {
            paths.extend([home.join(&name), home.join(name.file_name()?)]);
        }
        paths.push(saved_dwo_path(&self.binary.path, unit.dwo_id?.0));
        Some(paths)
    }

    /// The wanted code from the first split DWARF 5 unit on that points straight at a range list, which then holds
    /// address indices.
    pub fn code_from_indexed_ranges_on(&self, wanted: &RangeSet) -> RangeSet {
        let has_them = |index: u32| {
            let unit = &self.unit(index)?.linked.unit;
            Some(unit.entry(unit.root_offset()).ok()?.attr(gimli::DW_AT_ranges)?.form() == gimli::DW_FORM_sec_offset)
        };
        if wanted.entries().is_empty() {
            return RangeSet::default();
        }
        let Some(first) = self.units().skeletons().find(|&index| has_them(index) == Some(true)) else {
            return RangeSet::default();
        };
        let shares = self.units().shares_of(wanted);
        shares.iter().filter(|(index, _)| *index >= first).flat_map(|(_, share)| share.spans()).collect()
    }

    /// The `.dwo` files, their package and the supplementary file, each with the place where a copy of the program at
    /// `copy` looks for it.
    pub fn split_files(&self, copy: &Path) -> Vec<(PathBuf, PathBuf)> {
        // Split units keep their addresses in this section. Without it, a library's DWARF need not be decompressed.
        let may_be_split = self.binary.has_debug_section(".debug_addr");
        let units = if may_be_split { self.units().shares_of(&self.code) } else { Vec::new() };
        let dwo_file = |unit: &Unit<'a>| {
            let target = saved_dwo_path(copy, unit.linked.unit.dwo_id?.0);
            Some((self.dwo_paths(&unit.linked)?.into_iter().find(|path| path.is_file())?, target))
        };
        let mut files: Vec<_> = units.iter().filter_map(|(index, _)| dwo_file(self.unit(*index)?)).collect();
        files.extend(self.package_path().map(|package| (package, copy.with_added_extension("dwp"))));
        if let (Some(file), Some(link)) = (self.supplement(), self.binary.supplement_link()) {
            files.extend(link.path.file_name().map(|name| (file.path, copy.with_file_name(name))));
        }
        files
    }

    pub(super) fn supplement(&self) -> Option<Binary<'a>> {
        let link = self.binary.supplement_link()?;
        let found = link.open(&self.holder, &self.binary);
        if found.is_none() {
            self.missing_part.get_or_init(|| link.path.display().to_string());
        }
        found
    }

    fn package_path(&self) -> Option<PathBuf> {
        names_of(&self.binary.path).iter().map(|name| name.with_added_extension("dwp")).find(|path| path.is_file())
    }

    fn package(&self) -> Option<&DwarfPackage<Reader<'a>>> {
        let load = || {
            let file = Binary::open_part(self.binary.arena, &self.package_path()?).ok()?;
            let section = |id: SectionId| gimli::Result::Ok(self.section(&file, id.dwo_name()));
            self.tolerate("the .dwp file", DwarfPackage::load(section, self.section(&file, None)))
        };
        self.package.get_or_init(load).as_ref()
    }
}
