//! Lines and inline stacks from DWARF. A unit is decoded only when a question touches it.

mod definitions;
mod entries;
mod lines;
mod reader;
mod scopes;
mod split;
mod unit;

pub use definitions::{Definition, Enclosure};
pub use reader::DebugInfo;
pub use scopes::{Keep, Scope, ScopeId, Scopes};
pub use unit::{EntryId, Reading, SourceLine};
