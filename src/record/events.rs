//! The events that the kernel and the processor count, under perf's names.

use std::str::FromStr;

use perf_event_open_sys::bindings::{
    PERF_COUNT_SW_TASK_CLOCK, PERF_TYPE_HARDWARE, PERF_TYPE_HW_CACHE, PERF_TYPE_RAW, PERF_TYPE_SOFTWARE,
};

/// Each in the order of the kernel's numbers. Other spellings follow a bar, and a dash stands for one that is no metric.
const SOFTWARE: &str = "- - page-faults|faults context-switches|cs cpu-migrations|migrations minor-faults major-faults \
    alignment-faults emulation-faults";
const HARDWARE: &str = "cycles|cpu-cycles instructions cache-references cache-misses branches|branch-instructions \
    branch-misses bus-cycles stalled-cycles-frontend stalled-cycles-backend ref-cycles";
const CACHES: &str = "L1-dcache L1-icache LLC dTLB iTLB branch node";
/// Each operation's accesses, and then its misses.
const CACHE_RESULTS: &str = "loads load-misses stores store-misses prefetches prefetch-misses";

#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    pub name: String,
    /// As `perf_event_attr` has them.
    pub kind: u32,
    pub config: u64,
}

/// The number of `name` in a list, and its first spelling.
fn find<'l>(list: &'l str, name: &str) -> Option<(u64, &'l str)> {
    let is_meant = |(_, spellings): &(u64, &str)| name != "-" && spellings.split('|').any(|spelling| spelling == name);
    let (number, spellings) = (0..).zip(list.split_whitespace()).find(is_meant)?;
    Some((number, spellings.split('|').next()?))
}

fn cache_event(name: &str) -> Option<u64> {
    (0..).zip(CACHES.split(' ')).find_map(|(number, cache)| {
        let (result, _) = find(CACHE_RESULTS, name.strip_prefix(cache)?.strip_prefix('-')?)?;
        Some(number | (result / 2) << 8 | (result % 2) << 16)
    })
}

impl FromStr for Event {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let listed = |kind, list| find(list, name).map(|(config, name)| Self { name: name.into(), kind, config });
        let coded = |kind, config: Option<u64>| config.map(|config| Self { name: name.into(), kind, config });
        let event = listed(PERF_TYPE_SOFTWARE, SOFTWARE)
            .or_else(|| listed(PERF_TYPE_HARDWARE, HARDWARE))
            .or_else(|| coded(PERF_TYPE_HW_CACHE, cache_event(name)))
            .or_else(|| coded(PERF_TYPE_RAW, u64::from_str_radix(name.strip_prefix('r')?, 16).ok()));
        event.ok_or_else(|| match name {
            "cpu-clock" | "task-clock" => "CPU time is always sampled, and -F sets how often".into(),
            _ => {
                let names = SOFTWARE.split_whitespace().chain(HARDWARE.split_whitespace()).filter(|&name| name != "-");
                let names: Vec<_> = names.filter_map(|spellings| spellings.split('|').next()).collect();
                format!(
                    "the events are {}, a cache's such as L1-dcache-load-misses, and raw ones such as r1a8",
                    names.join(", ")
                )
            }
        })
    }
}

impl Event {
    pub fn cpu_time() -> Self {
        Self { name: String::new(), kind: PERF_TYPE_SOFTWARE, config: PERF_COUNT_SW_TASK_CLOCK.into() }
    }

    pub fn is_of_the_processor(&self) -> bool {
        self.kind != PERF_TYPE_SOFTWARE
    }

    /// How many of it a sample stands for. The kernel adjusts that for the processor's events, whose rates differ widely.
    ///
    /// It would do so badly for these, which come in bursts: a brief thread would be sampled only at its very start.
    pub fn period(&self) -> Option<u64> {
        match &*self.name {
            _ if self.is_of_the_processor() => None,
            "page-faults" | "minor-faults" => Some(97),
            "context-switches" => Some(11),
            _ => Some(1),
        }
    }

    /// Whether it never happens in user mode, so that an ordinary user would count none.
    pub fn happens_in_the_kernel(&self) -> bool {
        matches!(&*self.name, "context-switches" | "cpu-migrations")
    }
}

#[cfg(test)]
mod tests {
    use perf_event_open_sys::bindings::*;

    use super::*;

    #[test]
    fn names_have_the_numbers_of_the_kernels_header() {
        let miss = PERF_COUNT_HW_CACHE_DTLB | PERF_COUNT_HW_CACHE_OP_WRITE << 8 | PERF_COUNT_HW_CACHE_RESULT_MISS << 16;
        for (written, name, kind, config) in [
            ("faults", "page-faults", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS),
            ("major-faults", "major-faults", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS_MAJ),
            ("cpu-cycles", "cycles", PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES),
            ("branch-misses", "branch-misses", PERF_TYPE_HARDWARE, PERF_COUNT_HW_BRANCH_MISSES),
            ("ref-cycles", "ref-cycles", PERF_TYPE_HARDWARE, PERF_COUNT_HW_REF_CPU_CYCLES),
            ("dTLB-store-misses", "dTLB-store-misses", PERF_TYPE_HW_CACHE, miss),
            ("r1a8", "r1a8", PERF_TYPE_RAW, 0x1a8),
        ] {
            assert_eq!(written.parse(), Ok(Event { name: name.into(), kind, config: config.into() }));
        }
        assert!("-".parse::<Event>().unwrap_err().contains("page-faults, context-switches"));
    }
}
