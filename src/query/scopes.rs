//! The processes and threads that a profile can be narrowed to.

use index_vec::{IndexVec, index_vec};

use super::{Participant, Unit};
use crate::model::profile::ThreadId;
use crate::model::view::View;
use crate::support::Samples;

pub struct Scope {
    pub unit: Unit,
    pub participant: Participant,
    /// Its place among all the profile's processes and threads.
    pub number: usize,
    /// The number of the process that it is or belongs to, unless that is the whole profile.
    pub process: Option<usize>,
    pub samples: Samples,
    pub waits: Samples,
}

/// Those that have time and are less than their whole. The busiest comes first, and a process before its threads.
pub fn scopes(running: &View, waiting: Option<&View>) -> Vec<Scope> {
    let (profile, samples) = (running.profile, running.samples_by_thread());
    let waits = waiting.map_or(index_vec![0.0; samples.len()], View::samples_by_thread);
    let mut scopes: Vec<Scope> = Vec::new();
    let mut process_of: IndexVec<ThreadId, Option<usize>> = index_vec![None; profile.threads.len()];
    for unit in [Unit::Process, Unit::Thread] {
        for participant in Participant::all_in(profile, unit) {
            let (number, threads) = (scopes.len(), &participant.threads);
            let whole = process_of[threads[0]].map_or(profile.threads.len(), |it| scopes[it].participant.threads.len());
            if threads.len() == whole {
                continue;
            }
            if unit == Unit::Process {
                threads.iter().for_each(|&thread| process_of[thread] = Some(number));
            }
            let [samples, waits] = [&samples, &waits].map(|sums| threads.iter().map(|&thread| sums[thread]).sum());
            scopes.push(Scope { unit, number, process: process_of[threads[0]], participant, samples, waits });
        }
    }
    scopes.retain(|scope| scope.samples + scope.waits > 0.0);
    scopes.sort_by(|a, b| b.samples.total_cmp(&a.samples).then(b.waits.total_cmp(&a.waits)));
    scopes
}
