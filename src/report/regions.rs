//! Each OpenMP region's count and length, in the report of `gmonr run`.

use std::io::{self, Write};

use schemars::JsonSchema;
use serde::Serialize;

use super::figures;
use super::table::{Column, Table, TableStyle, Tone};
use crate::model::note::{duration, percent};
use crate::model::profile::{FunctionId, Profile, SourceLine};
use crate::query::{Clock, Region};
use crate::support::text::lossy;

const ROWS: usize = 5;
/// A region with less of the wall time is left out of the table.
const NOTABLE_SHARE: f64 = 0.02;

#[derive(Serialize, JsonSchema)]
pub struct RegionRow {
    /// The function that starts it, and the place of that.
    function: String,
    file: Option<String>,
    line: Option<u32>,
    /// How often it was entered, in all runs.
    count: u64,
    /// The mean wall time from its start to its end.
    mean_seconds: f64,
    /// The share of its threads' time that was not spent in OpenMP's library.
    work_percent: f64,
}

fn place_of<'p>(profile: &'p Profile, region: &Region) -> (FunctionId, Option<&'p SourceLine>) {
    (profile.frame_at(region.location).function, profile.locations[region.location].line.as_ref())
}

pub fn rows(profile: &Profile, regions: &[Region]) -> Vec<RegionRow> {
    let row = |region: &Region| {
        let (function, line) = place_of(profile, region);
        RegionRow {
            function: profile.functions[function].name.full(),
            file: line.map(|at| lossy(&at.file)),
            line: line.map(|at| at.line),
            count: region.count,
            mean_seconds: region.mean_seconds(),
            work_percent: 100.0 * region.share_of_work(),
        }
    };
    regions.iter().map(row).collect()
}

pub fn write(
    out: &mut impl Write,
    style: &TableStyle,
    profile: &Profile,
    regions: &[Region],
    clock: &Clock,
) -> io::Result<()> {
    let notable = regions.partition_point(|it| it.seconds >= NOTABLE_SHARE * clock.wall_seconds * clock.runs as f64);
    if notable == 0 {
        return Ok(());
    }
    let mut table = Table::of_numbers(&["Entered", "Mean length", "Working"], &[("OpenMP region", Column::Name)]);
    for region in &regions[..notable.min(ROWS)] {
        let (function, line) = place_of(profile, region);
        let name = style.spelling.of(&profile.functions[function].name);
        let place = line.map_or(name.clone(), |at| format!("{name} ({})", at.short()));
        let cells =
            [figures::count(region.count), duration(region.mean_seconds()), percent(region.share_of_work()), place];
        table.add(cells, Tone::Plain);
    }
    table.write(out, style)?;
    writeln!(out)
}
