//! The waits that `gmonr run` names beneath its account of the time.

use std::io::{self, Write};

use itertools::Itertools;
use schemars::JsonSchema;
use serde::Serialize;

use super::table::TableStyle;
use super::{FunctionKeys, figures};
use crate::model::profile::WaitKind;
use crate::query::{Labels, LongWait, Times};

#[derive(Serialize, JsonSchema)]
pub struct LongWaitRow {
    #[serde(flatten)]
    function: FunctionKeys,
    kind: WaitKind,
    /// Summed over runs and threads.
    seconds: f64,
    threads: usize,
}

pub fn rows(times: &Times, waits: &[LongWait]) -> Vec<LongWaitRow> {
    let row = |&LongWait { function, kind, samples, threads }: &LongWait| LongWaitRow {
        function: FunctionKeys::new(times.profile, function),
        kind,
        seconds: times.total.value(samples),
        threads,
    };
    waits.iter().map(row).collect()
}

pub fn write_sentence(out: &mut impl Write, style: &TableStyle, times: &Times, waits: &[LongWait]) -> io::Result<()> {
    if waits.is_empty() {
        return Ok(());
    }
    let labels = Labels::new(times, style.spelling, waits.iter().map(|wait| wait.function));
    let describe = |wait: &LongWait| {
        let function = figures::with_line(&labels[wait.function], &times.profile.functions[wait.function]);
        let threads = if wait.threads > 1 { format!(" over {} threads", wait.threads) } else { String::new() };
        let time = figures::time_in_words(times.total.value(wait.samples), false);
        format!("{function}: {}, {time}{threads}", wait.kind.name())
    };
    style.write_text(out, &format!("It waited most in {}.", waits.iter().map(describe).join("; then in ")))?;
    writeln!(out)
}
