//! What a report in gprof's layout lists: rows with samples, and arcs with counts.

use index_vec::IndexVec;
use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;

use crate::support::ranges::{RangeMap, RangeSet, span_at};
use crate::support::{Address, Samples};
use crate::symbols::binary::Name;
use crate::symbols::debuginfo::SourceLine;

index_vec::define_index_type! { pub struct RowId = u32; }
index_vec::define_index_type! { pub struct ArcId = u32; }

pub type Rows<'a> = IndexVec<RowId, Row<'a>>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    Function,
    /// A symbol that is not marked as a function.
    Label,
    /// The start of a source line, under `-l`.
    Line,
    /// All the code that has no name.
    Remainder,
}

/// One row of a report.
#[derive(Clone, Copy, Debug)]
pub struct Row<'a> {
    pub name: Name<'a>,
    pub address: Address,
    pub samples: Samples,
    /// Filled in by [`locate`], only where it will be shown.
    pub location: Option<SourceLine<'a>>,
    pub role: Role,
    pub is_static: bool,
}

impl<'a> Row<'a> {
    pub fn new(name: Name<'a>, address: Address, role: Role) -> Self {
        Self { name, address, samples: 0.0, location: None, role, is_static: false }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct CallArc {
    pub caller: RowId,
    pub callee: RowId,
    pub count: u64,
}

/// A count from a basic-block record.
#[derive(Clone, Copy, Debug)]
pub struct BlockCount {
    pub function: RowId,
    pub address: Address,
    pub count: u64,
}

#[derive(Clone, Default)]
pub struct Attribution<'a> {
    /// By address.
    pub functions: Rows<'a>,
    /// One for each caller and callee, in the order of their first record.
    pub arcs: IndexVec<ArcId, CallArc>,
    /// By function, and then in the order of their first record.
    pub blocks: Vec<BlockCount>,
    pub total: Samples,
}

impl Attribution<'_> {
    pub fn blocks_of(&self, function: RowId) -> &[BlockCount] {
        let rest = &self.blocks[self.blocks.partition_point(|block| block.function < function)..];
        &rest[..rest.partition_point(|block| block.function == function)]
    }
}

#[derive(Default)]
pub struct ArcSums(IndexMap<(RowId, RowId), u64, FxBuildHasher>);

impl ArcSums {
    pub fn add(&mut self, caller: RowId, callee: RowId, count: u64) {
        let sum = self.0.entry((caller, callee)).or_default();
        *sum = sum.saturating_add(count);
    }

    pub fn finish(self) -> IndexVec<ArcId, CallArc> {
        self.0.into_iter().map(|((caller, callee), count)| CallArc { caller, callee, count }).collect()
    }
}

/// Looks up the first line of each wanted function with `lines_of`.
pub fn locate<'a>(
    functions: &mut Rows<'a>,
    lines_of: impl Fn(&RangeSet) -> RangeMap<SourceLine<'a>>,
    is_wanted: impl Fn(RowId, &Row) -> bool,
) {
    let lacks_a_line = |row: &Row| row.location.is_none() && row.role != Role::Remainder;
    let wanted = functions.iter_mut_enumerated().filter(|(id, row)| lacks_a_line(row) && is_wanted(*id, row));
    let mut wanted: Vec<_> = wanted.map(|(_, function)| function).collect();
    let lines = lines_of(&wanted.iter().map(|function| span_at(function.address, 1)).collect());
    for function in &mut wanted {
        function.location = lines.get(function.address).filter(|location| location.line != 0);
    }
}
