//! Every figure that gmonr shows, as pure functions of a profile or a run's clocks. Each question has a file.

mod assembly;
mod beneath;
mod calls;
pub mod causes;
mod clock;
pub mod diff;
pub mod digest;
mod executions;
mod exported;
mod file_calls;
mod heap;
mod inlines;
mod labels;
mod links;
mod listing;
mod loops;
mod next_step;
pub mod notes;
mod obstacles;
mod ranking;
mod scaling;
mod spread;
mod steps;
#[cfg(test)]
mod tests;
mod timeline;
mod times;
mod total;
mod tracks;
mod tree;
mod unit_costs;
mod waits;

use regex_lite::Regex;

pub use crate::model::participants::{Participant, Unit, has_ranks};
pub use crate::model::view::{Focus, View};
pub use assembly::{Assembly, HotLoop, InstructionCost, bodies_to_disassemble};
pub use beneath::SystemCode;
pub use calls::{Calls, cycles};
pub use clock::{Clock, counters_of, instructions_per_cycle};
pub use executions::executions_of_lines;
pub use exported::{CUT_LABEL, drop_decimals, in_whole_samples, stacks, ticks};
pub use file_calls::{FileCall, FileUse};
pub use heap::HeapAccount;
pub use inlines::{FrameTimes, InlineBranch, InlinedRow, Inlines};
pub use labels::{Labels, Spelling};
pub use links::{Direction, Flow, Link, Links, Neighbours};
pub use listing::{LineCost, Listing, all_listings, listings, own_samples_by_line};
pub use loops::{Arithmetic, Vectorisation};
pub use next_step::NextStep;
pub use obstacles::Obstacle;
pub use ranking::{By, Order, Ranked, Ranking};
pub use scaling::{Lost, Region, Scaling};
pub use spread::{Extremes, Outlier, Share, Spread};
pub use timeline::{Phase, Timeline};
pub use times::{Inclusive, Times};
pub use total::{StackSource, Total};
pub use tracks::{Bins, Curve, Track, tracks};
pub use tree::{Branch, CallTree};
pub use unit_costs::{Breakdown, Costs, UnitCosts};
pub use waits::{LongWait, WaitKinds, longest_waits};

use crate::model::profile::Name;

/// Whether a name passes a filter in its full or its short form.
pub fn passes(filter: Option<&Regex>, name: &Name) -> bool {
    filter.is_none_or(|filter| filter.is_match(&name.full()) || filter.is_match(&name.short()))
}
