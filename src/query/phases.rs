//! Divides a run into phases: stretches of time that have different functions on their stacks.
//!
//! It starts from narrow stretches and joins the most alike neighbours first, which puts the edges in the right places
//! although each narrow stretch has only a few samples.

use std::ops::Range;

/// Neighbours differ if some function's share of the one is this much larger than its share of the other.
const DISTINCT: f64 = 0.5;
/// The difference must also be so many times its standard error, or chance would make phases of a few samples.
const SIGNIFICANT: f64 = 3.5;
/// A phase that comes back this often is a step of a loop.
const REPEATS: usize = 3;
const MAX_PHASES: usize = 12;

/// Some neighbouring bins of the timeline.
#[derive(Clone)]
pub(super) struct Stretch {
    pub bins: Range<usize>,
    pub weight: f64,
    /// The part of the weight that is no wait, and the samples that were taken of it. Time with no core has none.
    pub runnable: f64,
    pub samples: f64,
    /// For each candidate for a phase's name, the weight that has it on the stack.
    pub with_function: Vec<f64>,
}

impl Stretch {
    pub fn share(&self, function: usize) -> f64 {
        if self.weight > 0.0 { self.with_function[function] / self.weight } else { 0.0 }
    }

    /// The most that sampling can leave in any of its shares.
    fn variance(&self) -> f64 {
        (self.runnable / self.weight).powi(2) / (4.0 * self.samples.max(1.0))
    }

    fn absorb(&mut self, next: Self) {
        self.bins.end = next.bins.end;
        self.weight += next.weight;
        self.runnable += next.runnable;
        self.samples += next.samples;
        for (sum, weight) in self.with_function.iter_mut().zip(next.with_function) {
            *sum += weight;
        }
    }
}

/// How two neighbours differ.
#[derive(Clone, Copy)]
struct Edge {
    /// What joining them would blur: Ward's criterion.
    cost: f64,
    is_distinct: bool,
}

impl Edge {
    fn between(a: &Stretch, b: &Stretch) -> Self {
        if a.weight == 0.0 || b.weight == 0.0 {
            return Self { cost: 0.0, is_distinct: false };
        }
        let (mut squares, mut largest) = (0.0, 0.0_f64);
        for function in 0..a.with_function.len() {
            let difference = (a.share(function) - b.share(function)).abs();
            squares += difference * difference;
            largest = largest.max(difference);
        }
        let is_distinct = largest >= DISTINCT.max(SIGNIFICANT * (a.variance() + b.variance()).sqrt());
        Self { cost: squares * a.weight * b.weight / (a.weight + b.weight), is_distinct }
    }
}

/// No phase has fewer than `least_bins`, unless it is the only one.
pub(super) fn join_into_phases(bins: Vec<Stretch>, least_bins: usize) -> Vec<Stretch> {
    let stretches = join_loops(join_alike(bins, least_bins, usize::MAX));
    join_alike(stretches, least_bins, MAX_PHASES)
}

fn join_alike(mut stretches: Vec<Stretch>, least_bins: usize, most: usize) -> Vec<Stretch> {
    let mut edges: Vec<_> = stretches.windows(2).map(|pair| Edge::between(&pair[0], &pair[1])).collect();
    loop {
        let is_brief = |at: usize| stretches[at].bins.len() < least_bins;
        let must_go =
            |&at: &usize| stretches.len() > most || !edges[at].is_distinct || is_brief(at) || is_brief(at + 1);
        let Some(at) = (0..edges.len()).filter(must_go).min_by(|&a, &b| edges[a].cost.total_cmp(&edges[b].cost)) else {
            return stretches;
        };
        let next = stretches.remove(at + 1);
        stretches[at].absorb(next);
        edges.remove(at);
        for beside in at.saturating_sub(1)..edges.len().min(at + 1) {
            edges[beside] = Edge::between(&stretches[beside], &stretches[beside + 1]);
        }
    }
}

/// Makes one phase of everything from a loop's first step to its last.
fn join_loops(stretches: Vec<Stretch>) -> Vec<Stretch> {
    let last_repeat = |at: usize| {
        let alike: Vec<_> = (0..stretches.len())
            .filter(|&other| !Edge::between(&stretches[at], &stretches[other]).is_distinct)
            .collect();
        if alike.len() >= REPEATS { alike[alike.len() - 1] } else { at }
    };
    let (mut joined, mut end_of_loop) = (Vec::<Stretch>::new(), 0);
    for (at, stretch) in stretches.iter().enumerate() {
        match joined.last_mut() {
            Some(last) if at <= end_of_loop => last.absorb(stretch.clone()),
            _ => joined.push(stretch.clone()),
        }
        end_of_loop = end_of_loop.max(last_repeat(at));
    }
    joined
}
