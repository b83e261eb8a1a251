//! Finds the symbol that gprof blames for an address.

use crate::gprof::rows::{RowId, Rows};
use crate::support::Address;

pub struct Table<'t, 'a> {
    pub(super) functions: &'t Rows<'a>,
    /// Apart from the functions, so that a search touches little memory.
    starts: Vec<Address>,
    end: Address,
}

impl<'t, 'a> Table<'t, 'a> {
    pub fn new(functions: &'t Rows<'a>, end: Address) -> Self {
        Self { functions, starts: functions.iter().map(|function| function.address).collect(), end }
    }

    /// Sizes are ignored: a symbol reaches to the next one, and the last to `end`.
    pub fn at(&self, address: Address) -> Option<RowId> {
        let after = self.starts.partition_point(|&start| start <= address);
        (after > 0 && (after < self.starts.len() || address < self.end)).then(|| RowId::new(after - 1))
    }
}
