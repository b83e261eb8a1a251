//! Notes that say why time was spent: in the kernel, on short-lived blocks, or at a barrier.

use bstr::ByteSlice;

use crate::model::capture::KERNEL;
use crate::model::metric::{DEFAULT_METRIC, Metric};
use crate::model::names;
use crate::model::note::{Note, percent};
use crate::model::profile::{FunctionId, LocationId, Loss, Profile, Sample};
use crate::model::run::Counters;
use crate::model::sample::Activity;
use crate::model::view::{Focus, View};
use crate::query::scaling::is_in_a_region;
use crate::query::total::samples_where;
use crate::query::{Scaling, Total};
use crate::support::{Samples, heaviest};

const NOTABLE_SHARE: f64 = 0.1;
const NOTABLE_SHARE_IN_FAULTS: f64 = 0.25;
/// Fewer samples than this prove no cause.
const ENOUGH_SAMPLES: f64 = 10.0;
/// Blocks are short-lived if a function allocates so many times what it holds at the peak.
const TURNOVER: f64 = 10.0;
/// A thread that works this many times as long as the mean holds the others up.
const UNEVEN: f64 = 1.15;
/// Not even a huge page takes longer to fault in.
const LONGEST_FAULT_SECONDS: f64 = 1e-3;
const USUAL_FAULT_SECONDS: f64 = 1e-6;
/// Starting a program takes fewer.
const NOTABLE_FAULTS: f64 = 500.0;
const FAULTS_HINT: &str =
    "Reuse large blocks instead of freeing them. `gmonr run --event page-faults` counts the faults by function.";
const NOTABLE_BYTES: f64 = 64e6;

/// The function with most of the samples that `function_of` gives one for, and their sum.
fn leader(view: &View, function_of: impl Fn(&Sample) -> Option<FunctionId>) -> Option<(FunctionId, Samples)> {
    heaviest(view.samples.iter().filter_map(|sample| Some((function_of(sample)?, sample.weight))))
}

/// The functions for memory and strings make no system call, and nor does the user's own code as a rule. So their time
/// in the kernel went to page faults.
pub fn page_faults(view: &View, counters: &Counters) -> Option<Note> {
    let (profile, total) = (view.profile, Total::of(view));
    let is_in_a_fault = |sample: &Sample| {
        let top = profile.stacks[sample.stack].top;
        let function = &profile.functions[profile.owner_at(top)];
        let touches_memory = ["mem", "str", "alloc"].iter().any(|part| function.symbol.contains_str(part));
        sample.activity == Activity::InKernel
            && (touches_memory || (!function.is_system && profile.users_part(top).is_some()))
    };
    let in_faults = samples_where(view, is_in_a_fault);
    let is_likely = (counters.page_faults as f64) > total.seconds(in_faults)? / LONGEST_FAULT_SECONDS;
    if view.focus.metric != DEFAULT_METRIC
        || in_faults < ENOUGH_SAMPLES.max(NOTABLE_SHARE_IN_FAULTS * total.samples)
        || !is_likely
    {
        return None;
    }
    let (function, _) = leader(view, |it| profile.users_function(it).filter(|_| is_in_a_fault(it)))?;
    let message = format!(
        "{} of the time is the kernel's, handling {} page faults as memory is first touched, most of all in {}.",
        percent(in_faults / total.samples),
        counters.page_faults,
        profile.functions[function].name.short(),
    );
    Some(Note::new("page-faults", message, FAULTS_HINT))
}

/// Without the runtime, an ordinary user sees the kernel's time only as one row.
pub fn page_faults_in_the_kernels_row(view: &View, counters: &Counters) -> Option<Note> {
    let (profile, total) = (view.profile, Total::of(view));
    let is_in_the_row = |it: &Sample| *profile.functions[profile.sampled_owner(it)].symbol == *KERNEL.as_bytes();
    let in_kernel = samples_where(view, is_in_the_row);
    let is_likely =
        counters.page_faults as f64 * USUAL_FAULT_SECONDS > NOTABLE_SHARE_IN_FAULTS * total.seconds(in_kernel)?;
    let message = format!(
        "{} of the time is the kernel's. Much of that probably went to {} page faults, as memory is first touched.",
        percent(in_kernel / total.samples),
        counters.page_faults,
    );
    let is_large = in_kernel >= ENOUGH_SAMPLES.max(NOTABLE_SHARE_IN_FAULTS * total.samples);
    (view.focus.metric == DEFAULT_METRIC && is_large && is_likely)
        .then(|| Note::new("page-faults", message, FAULTS_HINT))
}

/// The kernel's count of a run's faults has those within system calls too.
pub fn unseen_faults(view: &View, counters: &Counters) -> Option<Note> {
    let Focus { threads: None, period: None, .. } = &view.focus else { return None };
    let all = match view.metric.name.as_str() {
        "page-faults" | "faults" => counters.page_faults,
        "minor-faults" => counters.page_faults.saturating_sub(counters.major_page_faults),
        _ => return None,
    };
    let sampled = Total::of(view).samples;
    let message = format!(
        "These are {sampled:.0} of the run's {all} faults. The rest were in other programs, or within system calls such \
         as read, which the kernel hides from an ordinary user."
    );
    let hint = "Set kernel.perf_event_paranoid to 1 to see those. The Kernel column of `gmonr top` shows their time.";
    (all as f64 - sampled > NOTABLE_FAULTS.max(NOTABLE_SHARE * all as f64))
        .then(|| Note::new("unseen-faults", message, hint))
}

fn is_of_the_allocator(profile: &Profile, location: LocationId) -> bool {
    const NAMES: [&str; 6] = ["malloc", "calloc", "realloc", "free", "memalign", "aligned_alloc"];
    let symbol = &profile.bodies[profile.frame_at(location).body].symbol;
    profile.users_part(location).is_none()
        && (names::is_new_or_delete(symbol) || NAMES.iter().any(|name| symbol.ends_with_str(name)))
}

pub fn short_lived_blocks(view: &View) -> Option<Note> {
    let profile = view.profile;
    let [allocations, allocated, peak] =
        [Metric::ALLOCATIONS, Metric::ALLOCATED, Metric::PEAK].map(|name| profile.metrics.named(name));
    let (allocations, total) =
        (view.in_metric(allocations.filter(|_| view.focus.metric == DEFAULT_METRIC)?), Total::of(view));
    let in_allocator =
        samples_where(view, |sample| profile.stacks.entries(sample.stack).any(|at| is_of_the_allocator(profile, at)));
    let (function, count) = leader(&allocations, |sample| profile.users_function(sample))?;
    let [allocated, peak] = [allocated?, peak?]
        .map(|metric| samples_where(&view.in_metric(metric), |it| profile.users_function(it) == Some(function)));
    let share = count / Total::of(&allocations).samples;
    let message = format!(
        "The allocator takes {} of the time. {} makes {} of the allocations, and its blocks are short-lived.",
        percent(in_allocator / total.samples),
        profile.functions[function].name.short(),
        percent(share),
    );
    let hint =
        "Reuse one buffer, or reserve its size first. `gmonr top --metric allocations --by line` shows the lines.";
    let is_costly = in_allocator >= ENOUGH_SAMPLES && share * in_allocator >= NOTABLE_SHARE * total.samples / 2.0;
    (is_costly && allocated >= TURNOVER * peak).then(|| Note::new("short-lived-blocks", message, hint))
}

/// An arena of the program's own, or a mapped file, is no part of the heap's figures.
pub fn memory_beside_the_heap(view: &View, counters: &Counters) -> Option<Note> {
    let total = Total::of(&view.in_metric(view.profile.metrics.named(Metric::PEAK)?));
    let (heap, resident) = (total.samples / total.runs as f64, counters.peak_resident_bytes as f64);
    let message = format!(
        "The program held {:.0} MB, of which the heap had at most {:.0} MB. The rest did not come from malloc, or was lost to fragmentation.",
        resident / 1e6,
        heap / 1e6,
    );
    let hint = "For an arena, mapped files and static arrays, `gmonr run --event page-faults` shows who first touches the memory.";
    (resident > 3.0 * heap + NOTABLE_BYTES).then(|| Note::new("unseen-memory", message, hint))
}

/// Threads that lack a core also keep each other waiting, so then the work itself must be uneven.
pub fn imbalance(view: &View) -> Option<Note> {
    let (profile, scaling) = (view.profile, Scaling::of(view)?);
    let (function, lost) = scaling.losses.iter().find(|lost| lost.cause == Loss::Barrier)?.leader?;
    let mut work = vec![0.0; profile.threads.len()];
    for sample in view.in_metric(DEFAULT_METRIC).samples.iter() {
        let is_within = profile.frames_at(profile.stacks.entries(sample.stack)).any(|frame| frame.function == function);
        // The function may also have serial code, which is all the first thread's.
        let is_parallel = profile.forks.is_empty() || is_in_a_region(profile, sample);
        if is_within && is_parallel && profile.function_of(profile.location_of(sample).frame).loss.is_none() {
            work[sample.thread.index()] += sample.weight;
        }
    }
    let mean = work.iter().sum::<f64>() / (scaling.threads * scaling.total.runs) as f64;
    let ratio = work.into_iter().fold(0.0, f64::max) / mean;
    let is_uneven = ratio > UNEVEN + 2.0 / mean.sqrt();
    let message = format!(
        "The threads spend {} of their time waiting for each other in {}{}.",
        percent(lost / scaling.available()),
        profile.functions[function].name.short(),
        if is_uneven {
            format!(", where the busiest works {ratio:.1} times as long as the average")
        } else {
            String::new()
        },
    );
    let hint = "Share a loop out evenly, as with schedule(dynamic), and keep `single` and `master` parts short. \
                `gmonr top --by thread` compares the threads.";
    let is_large = lost >= ENOUGH_SAMPLES.max(NOTABLE_SHARE * scaling.available());
    (is_large && (is_uneven || scaling.ready < lost / 4.0)).then(|| Note::new("imbalance", message, hint))
}
