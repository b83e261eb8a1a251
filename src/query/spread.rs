//! How time is spread over threads or processes: the least, the mean, the most, and who is furthest out.
//!
//! Participants are read one at a time, so memory does not grow with their number times the number of functions.

use index_vec::{IndexVec, index_vec};

use super::{Participant, Unit};
use crate::load::{Analysis, needs_a_recording};
use crate::model::participants::replaced_threads;
use crate::model::profile::{FunctionId, ModuleId, Profile, Role, Sample};
use crate::model::view::View;
use crate::support::Samples;
use crate::support::error::Result;
use crate::support::grouped::Grouped;

/// With less than this share of the busiest one's time, a pool's first thread or a server's master only looks on.
const IDLE_SHARE: f64 = 0.02;

/// Some of one participant's time.
#[derive(Clone, Copy)]
struct Part {
    function: FunctionId,
    /// The innermost of the user's functions on its stack. `None` within MPI or OpenMP.
    working_in: Option<FunctionId>,
    samples: Samples,
    variance: f64,
}

/// Over the participants that are compared. Each end has the number of the one that is there.
#[derive(Clone, Copy, Debug)]
pub struct Extremes {
    pub least: (Samples, usize),
    pub mean: Samples,
    pub most: (Samples, usize),
}

pub struct Share {
    pub participant: Participant,
    pub samples: Samples,
    variance: f64,
    /// The part that is not within MPI or OpenMP, where those who are early spin until the last one comes.
    pub working: Samples,
    /// Where it worked most.
    pub hottest: Option<FunctionId>,
    pub is_compared: bool,
}

/// The participant whose working time is furthest from the median.
pub struct Outlier {
    pub share: usize,
    pub mean_of_others: Samples,
    /// The function that makes most of the difference, its time in this participant, and the others' mean.
    pub cause: Option<(FunctionId, Samples, Samples)>,
}

pub struct Spread {
    pub unit: Unit,
    pub shares: Vec<Share>,
    /// Of the working times. Like the rest, it needs two participants to compare.
    pub working: Option<Extremes>,
    /// Unless sampling error can explain it.
    pub outlier: Option<Outlier>,
    /// Of the self times.
    pub functions: IndexVec<FunctionId, Option<Extremes>>,
    pub modules: IndexVec<ModuleId, Option<Extremes>>,
}

impl Part {
    fn of(profile: &Profile, sample: &Sample) -> Self {
        let function = profile.sampled_frame(sample).function;
        let variance = sample.own_variance(&profile.metrics[sample.metric]);
        let part = |working_in| Self { function, working_in, samples: sample.weight, variance };
        for location in profile.stacks.entries(sample.stack) {
            let is_lost = profile.functions[profile.owner_at(location)].loss.is_some();
            if (is_lost || profile.modules[profile.module_at(location)].role == Role::Parallel)
                && sample.wait().is_none()
            {
                return part(None);
            }
            if let Some((frame, _)) = profile.users_part(location) {
                return part(Some(profile.frames[frame].function));
            }
        }
        part(Some(function))
    }
}

impl Share {
    /// One standard error of `samples`.
    pub fn error(&self) -> Samples {
        self.variance.sqrt()
    }

    /// The part that is within MPI or OpenMP.
    pub fn in_parallel_libraries(&self) -> Samples {
        (self.samples - self.working).max(0.0)
    }
}

impl Spread {
    /// Each `gmon.out` of a sum stands for a process.
    pub fn of(analysis: &Analysis, unit: Unit) -> Result<Self> {
        let (profile, view) = (&analysis.profile, analysis.view());
        let Some(summed) = &analysis.summed else { return Self::within(&view, unit) };
        if unit != Unit::Process {
            return Err(needs_a_recording(&summed.files[0]));
        }
        if let [file] = &summed.files[..] {
            let whole = Participant { threads: view.threads().collect(), ..Participant::of_file(file) };
            return Self::among(&view, unit, vec![whole]);
        }
        let part = |(location, samples)| {
            let function = profile.frame_at(location).function;
            let user = profile.users_part(location).map_or(function, |(frame, _)| profile.frames[frame].function);
            Part { function, working_in: Some(user), samples, variance: samples }
        };
        let participants = summed.files.iter().map(|file| Participant::of_file(file)).collect();
        summed.read(|read| {
            Self::new(profile, unit, participants, |file, _| Ok(read(file)?.into_iter().map(part).collect()))
        })
    }

    /// Over the threads that the profile itself tells apart.
    pub fn within(view: &View, unit: Unit) -> Result<Self> {
        let mut participants = Participant::all_in(view.profile, unit);
        let (samples, replaced) = (view.samples_by_thread(), replaced_threads(view.profile));
        for participant in &mut participants {
            participant.threads.retain(|thread| samples[*thread] > 0.0 || !replaced.contains(thread));
        }
        participants.retain(|it| it.threads.iter().any(|&thread| view.focus.has_thread(thread)));
        Self::among(view, unit, participants)
    }

    fn among(view: &View, unit: Unit, participants: Vec<Participant>) -> Result<Self> {
        let profile = view.profile;
        let by_thread = view.samples.iter().map(|sample| (sample.thread.index(), *sample));
        let by_thread: Grouped<Sample> = Grouped::new(profile.threads.len(), by_thread);
        Self::new(profile, unit, participants, |_, participant| {
            let samples = participant.threads.iter().flat_map(|thread| by_thread.get(thread.index()));
            Ok(samples.map(|sample| Part::of(profile, sample)).collect())
        })
    }

    /// `parts_of` is given a participant with its number, and may be asked again.
    fn new(
        profile: &Profile,
        unit: Unit,
        participants: Vec<Participant>,
        parts_of: impl Fn(usize, &Participant) -> Result<Vec<Part>>,
    ) -> Result<Self> {
        let is_compared = choose_compared(profile, unit, &participants, &parts_of)?;
        let mut functions = Sums::new(profile.functions.len());
        let (mut modules, mut working_in) = (Sums::new(profile.modules.len()), Sums::new(profile.functions.len()));
        let (mut working, mut shares) = (Sums::new(1), Vec::new());
        for (index, (participant, is_compared)) in participants.into_iter().zip(is_compared).enumerate() {
            let parts = parts_of(index, &participant)?;
            let work = work_by_function(&parts);
            let share = Share {
                participant,
                samples: parts.iter().fold(0.0, |sum, part| sum + part.samples),
                variance: parts.iter().map(|part| part.variance).sum(),
                working: work.iter().fold(0.0, |sum, (_, samples)| sum + samples),
                hottest: work.iter().max_by(|a, b| a.1.total_cmp(&b.1)).map(|&(function, _)| function.into()),
                is_compared,
            };
            if is_compared {
                let module_of = |part: &Part| profile.functions[part.function].module.index();
                functions.add(index, &summed(parts.iter().map(|part| (part.function.index(), part.samples))));
                modules.add(index, &summed(parts.iter().map(|part| (module_of(part), part.samples))));
                working_in.add(index, &work);
                working.add(index, &[(0, share.working)]);
            }
            shares.push(share);
        }
        let mut spread = Self {
            unit,
            shares,
            working: working.extremes()[0],
            outlier: None,
            functions: functions.extremes().into(),
            modules: modules.extremes().into(),
        };
        if let Some(mut outlier) = spread.find_outlier() {
            let parts = parts_of(outlier.share, &spread.shares[outlier.share].participant)?;
            let is_above = spread.shares[outlier.share].working > outlier.mean_of_others;
            outlier.cause = working_in.largest_difference(&work_by_function(&parts), is_above);
            spread.outlier = Some(outlier);
        }
        Ok(spread)
    }

    pub fn compared(&self) -> impl Iterator<Item = &Share> {
        self.shares.iter().filter(|share| share.is_compared)
    }

    fn find_outlier(&self) -> Option<Outlier> {
        let Extremes { least, mean, most } = self.working?;
        let mut times: Vec<_> = self.compared().map(|share| share.working).collect();
        times.sort_by(f64::total_cmp);
        let (count, median) = (times.len() as f64, times[(times.len() - 1) / 2]);
        let (samples, share) = if most.0 - median >= median - least.0 { most } else { least };
        let mean_of_others = (mean * count - samples) / (count - 1.0);
        // Among many, some stray further by chance alone. The square root of a count has an error of one half.
        let errors = 2.0 * (samples.sqrt() - mean_of_others.sqrt()).abs() / (count / (count - 1.0)).sqrt();
        (errors > 1.5 + (2.0 * count.ln()).sqrt()).then_some(Outlier { share, mean_of_others, cause: None })
    }
}

/// If some have ranks, the others are the launcher's. An idle rank is a finding, and a `gmon.out` may be a rank's.
/// Different programs are not meant to take the same time.
fn choose_compared(
    profile: &Profile,
    unit: Unit,
    participants: &[Participant],
    parts_of: impl Fn(usize, &Participant) -> Result<Vec<Part>>,
) -> Result<Vec<bool>> {
    let has_ranks = participants.iter().any(|it| it.rank.is_some());
    let mut is_compared: Vec<_> =
        participants.iter().map(|it| unit != Unit::Program && !it.is_crowd && it.rank.is_some() == has_ranks).collect();
    let is_recorded = profile.threads.iter().any(|thread| thread.has_stacks);
    if unit == Unit::Thread || (is_recorded && !has_ranks) {
        let mut times = Vec::new();
        for (index, participant) in participants.iter().enumerate() {
            times.push(parts_of(index, participant)?.iter().map(|part| part.samples).sum::<Samples>());
        }
        let busiest =
            times.iter().zip(&is_compared).filter(|(_, is)| **is).fold(0.0, |most, (&time, _)| time.max(most));
        for (is_compared, time) in is_compared.iter_mut().zip(times) {
            *is_compared &= time > IDLE_SHARE * busiest;
        }
    }
    Ok(is_compared)
}

fn work_by_function(parts: &[Part]) -> Vec<(usize, Samples)> {
    summed(parts.iter().filter_map(|part| Some((part.working_in?.index(), part.samples))))
}

/// Each key once, in order.
fn summed(parts: impl Iterator<Item = (usize, Samples)>) -> Vec<(usize, Samples)> {
    let mut parts: Vec<_> = parts.collect();
    parts.sort_by_key(|&(key, _)| key);
    parts.chunk_by(|a, b| a.0 == b.0).map(|equal| (equal[0].0, equal.iter().map(|it| it.1).sum())).collect()
}

/// For each key, what has been seen of it in the participants so far.
struct Sums {
    keys: Vec<Sum>,
    participants: Vec<usize>,
}

#[derive(Clone, Copy)]
struct Sum {
    all: Samples,
    least: (Samples, usize),
    most: (Samples, usize),
    /// How many participants in a row, from the first on, have had it.
    unbroken: usize,
}

impl Sums {
    fn new(keys: usize) -> Self {
        let empty = Sum { all: 0.0, least: (Samples::MAX, 0), most: (0.0, 0), unbroken: 0 };
        Self { keys: vec![empty; keys], participants: Vec::new() }
    }

    fn add(&mut self, participant: usize, times: &[(usize, Samples)]) {
        for &(key, samples) in times {
            let sum = &mut self.keys[key];
            sum.all += samples;
            sum.unbroken += usize::from(sum.unbroken == self.participants.len());
            if samples < sum.least.0 {
                sum.least = (samples, participant);
            }
            if samples > sum.most.0 {
                sum.most = (samples, participant);
            }
        }
        self.participants.push(participant);
    }

    fn extremes(&self) -> Vec<Option<Extremes>> {
        let count = self.participants.len();
        let extremes = |sum: &Sum| {
            let least = self.participants.get(sum.unbroken).map_or(sum.least, |&without| (0.0, without));
            (count > 1 && sum.all > 0.0).then_some(Extremes { least, mean: sum.all / count as f64, most: sum.most })
        };
        self.keys.iter().map(extremes).collect()
    }

    /// The function in which one participant's `times` lie furthest above or below the mean of the others.
    fn largest_difference(&self, times: &[(usize, Samples)], is_above: bool) -> Option<(FunctionId, Samples, Samples)> {
        let mut own: IndexVec<FunctionId, Samples> = index_vec![0.0; self.keys.len()];
        for &(function, samples) in times {
            own[function] = samples;
        }
        let others = (self.participants.len() - 1) as f64;
        let pairs = own.iter_enumerated().zip(&self.keys).map(|((id, &own), sum)| (id, own, (sum.all - own) / others));
        let difference =
            |&(_, own, mean): &(FunctionId, Samples, Samples)| if is_above { own - mean } else { mean - own };
        pairs.max_by(|a, b| difference(a).total_cmp(&difference(b)))
    }
}
