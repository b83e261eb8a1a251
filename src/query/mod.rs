//! Every figure that gmonr shows, as pure functions of a profile or a run's clocks. Each question has a file.

mod assembly;
mod beneath;
mod breakdown;
mod calls;
pub mod causes;
mod clock;
mod cycles;
pub mod diff;
pub mod digest;
mod executions;
mod file_calls;
mod frames;
mod heap;
mod inlines;
mod labels;
mod links;
mod listing;
mod loops;
mod neighbours;
mod next_step;
pub mod notes;
mod obstacles;
mod phases;
mod ranking;
mod regions;
mod rounding;
mod scaling;
mod spread;
mod stacks;
mod steps;
mod system_code;
#[cfg(test)]
mod tests;
mod ticks;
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
pub use breakdown::Breakdown;
pub use calls::Calls;
pub use clock::{Clock, counters_of, instructions_per_cycle};
pub use cycles::cycles;
pub use executions::executions_of_lines;
pub use file_calls::{FileCall, FileUse};
pub use frames::FrameTimes;
pub use heap::HeapAccount;
pub use inlines::{InlineBranch, InlinedRow, Inlines};
pub use labels::{Labels, Spelling};
pub use links::{Flow, Link, Links};
pub use listing::{LineCost, Listing, all_listings, listings, own_samples_by_line};
pub use loops::{Arithmetic, Vectorisation};
pub use neighbours::{Direction, Neighbours};
pub use next_step::NextStep;
pub use obstacles::Obstacle;
pub use ranking::{By, Order, Ranked, Ranking};
pub use regions::Region;
pub use rounding::{drop_decimals, in_whole_samples};
pub use scaling::{Lost, Scaling};
pub use spread::{Extremes, Outlier, Share, Spread};
pub use stacks::{CUT_LABEL, stacks};
pub use system_code::SystemCode;
pub use ticks::ticks;
pub use timeline::{Phase, Timeline};
pub use times::{Inclusive, Times};
pub use total::{StackSource, Total};
pub use tracks::{Bins, Curve, Track, tracks};
pub use tree::{Branch, CallTree};
pub use unit_costs::{Costs, UnitCosts};
pub use waits::{LongWait, WaitKinds, longest_waits};

use crate::model::profile::Name;

/// Whether a name passes a filter in its full or its short form.
pub fn passes(filter: Option<&Regex>, name: &Name) -> bool {
    filter.is_none_or(|filter| filter.is_match(&name.full()) || filter.is_match(&name.short()))
}
