//! Tells the frames of OpenMP's and MPI's libraries from the program's, also where they are linked statically.

use bstr::ByteSlice;
use index_vec::IndexVec;
use rustc_hash::FxHashSet;

use crate::model::capture::CUT_STACK;
use crate::model::names::is_region;
use crate::model::profile::{BodyId, Function, FunctionId, Loss, ModuleId, Profile, Role, StackId};

const OPENMP_LIBRARIES: [&str; 3] = ["libgomp", "libomp", "libiomp"];
const OPENMP_PREFIXES: [&str; 7] =
    ["GOMP_", "gomp_", "__kmp", "_ZN11kmp_", "_ZL18__kmp", "omp_set_lock", "omp_set_nest_lock"];
/// The standard reserves these.
const MPI_PREFIXES: [&str; 4] = ["MPI_", "PMPI_", "mpi_", "pmpi_"];
/// What lies beneath a thread's routine, and what the libraries wait in.
const SYSTEM_LIBRARIES: [&str; 5] = ["libc.", "libpthread", "ld-", "linux-vdso", "[kernel]"];
/// The same in a static program.
const SYSTEM_FUNCTIONS: [&str; 5] = ["start_thread", "clone", "clone3", "thread_start", "syscall"];

/// What is known of a stack, read from its root inwards.
#[derive(Clone, Copy, Default)]
pub struct Parsed {
    /// Without the libraries' frames. A call of MPI's keeps its first.
    pub stack: Option<StackId>,
    /// If it ends in a library: why it is there, and that library.
    pub lost: Option<(Loss, ModuleId)>,
    has_work: bool,
    /// Whether OpenMP's library started its thread.
    pub is_a_workers: bool,
    /// The place in the program that started its outermost region.
    pub fork: Option<StackId>,
    /// The first body that OpenMP's library called.
    pub region: Option<BodyId>,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    /// The user's own.
    Work,
    System,
    /// With why a caller would be in it, and whether it starts a region.
    OpenMp(Loss, bool),
    Mpi,
    /// Any other library's, which is work unless MPI has called it.
    Library,
    /// Frames that could not be followed.
    Gap,
}

fn starts_with_any(text: &[u8], prefixes: &[&str]) -> bool {
    prefixes.iter().any(|prefix| text.starts_with(prefix.as_bytes()))
}

fn kind_of(function: &Function, module_name: &str, role: Role) -> Kind {
    let (symbol, module_name) = (&*function.symbol, module_name.as_bytes());
    let has = |words: &[&str]| words.iter().any(|word| symbol.contains_str(word));
    let is_foreign = role != Role::Users || function.line.is_none();
    if (role == Role::Parallel && starts_with_any(module_name, &OPENMP_LIBRARIES))
        || (starts_with_any(symbol, &OPENMP_PREFIXES) && !is_region(symbol) && !symbol.ends_with(b"@plt"))
    {
        let starts_a_region = has(&["GOMP_parallel", "fork_call"]);
        // In a large team, libomp gathers a reduction as at a barrier, even with `nowait`.
        let waits_for_the_team =
            has(&["kmpc_reduce"]) || (has(&["barrier", "_end", "wait", "reduce", "copy"]) && !has(&["nowait"]));
        let loss = if has(&["critical", "atomic", "_lock", "ordered", "dispatch_fini"]) {
            Loss::Critical
        } else if starts_a_region || waits_for_the_team {
            Loss::Barrier
        } else {
            Loss::Scheduling
        };
        return Kind::OpenMp(loss, starts_a_region);
    }
    // A region can end in a tail call to one of the functions for strings, which is then its own work.
    let is_in_libc = starts_with_any(module_name, &SYSTEM_LIBRARIES) || (function.is_system && function.line.is_none());
    let is_system = is_in_libc && !has(&["mem", "str"]);
    match role {
        _ if module_name == CUT_STACK.as_bytes() => Kind::Gap,
        _ if starts_with_any(symbol, &MPI_PREFIXES)
            && (role == Role::Parallel || (is_foreign && symbol[0].is_ascii_uppercase())) =>
        {
            Kind::Mpi
        }
        _ if is_system
            || SYSTEM_FUNCTIONS.iter().any(|name| symbol == name.as_bytes())
            || symbol.ends_with(b"@plt") =>
        {
            Kind::System
        }
        _ if is_foreign => Kind::Library,
        _ => Kind::Work,
    }
}

/// The function through which a thread at one of libgomp's barriers runs tasks. It may have no name, but it calls the
/// user's code. LLVM's library also spins in such a function, so there the two cannot be told apart.
fn task_runners(profile: &Profile, kinds: &IndexVec<FunctionId, Option<Kind>>) -> FxHashSet<FunctionId> {
    let is_internal_to_libgomp = |id: FunctionId| starts_with_any(&profile.functions[id].symbol, &["gomp_", "libgomp"]);
    let mut runners = FxHashSet::default();
    for (_, stack) in profile.stacks.iter() {
        let caller = stack.caller.map(|caller| profile.owner_at(profile.stacks[caller].top));
        if kinds[profile.owner_at(stack.top)] == Some(Kind::Work) {
            runners.extend(caller.filter(|&caller| is_internal_to_libgomp(caller)));
        }
    }
    runners
}

/// `None` if the program uses neither library.
pub fn all_stacks(profile: &mut Profile) -> Option<IndexVec<StackId, Parsed>> {
    let names: IndexVec<ModuleId, _> = profile.modules.indices().map(|module| profile.module_name(module)).collect();
    let kind_of =
        |function: &Function| kind_of(function, &names[function.module], profile.modules[function.module].role);
    let mut kinds: IndexVec<FunctionId, _> = profile.functions.iter().map(|_| None).collect();
    for (_, stack) in profile.stacks.iter() {
        let function = profile.owner_at(stack.top);
        kinds[function].get_or_insert_with(|| kind_of(&profile.functions[function]));
    }
    if !kinds.iter().any(|kind| matches!(kind, Some(Kind::OpenMp(..) | Kind::Mpi))) {
        return None;
    }

    let task_runners = task_runners(profile, &kinds);
    let mut all: IndexVec<StackId, Parsed> = IndexVec::new();
    for (_, stack) in profile.stacks.iter().collect::<Vec<_>>() {
        let mut parsed = stack.caller.map_or(Parsed::default(), |caller| all[caller]);
        let (function, module) = (profile.owner_at(stack.top), profile.module_at(stack.top));
        match (kinds[function].expect("it is on a stack"), parsed.lost) {
            (Kind::OpenMp(..), Some(_)) if task_runners.contains(&function) => {
                parsed.lost = Some((Loss::Scheduling, module))
            }
            (Kind::Mpi | Kind::Library | Kind::System, Some((Loss::Mpi, _)))
            | (Kind::OpenMp(..) | Kind::System | Kind::Gap, Some(_)) => {}
            (Kind::OpenMp(..), None) if !parsed.has_work => {
                parsed = Parsed { lost: Some((Loss::Serial, module)), is_a_workers: true, ..Parsed::default() };
            }
            (Kind::OpenMp(loss, starts_a_region), None) => {
                parsed.lost = Some((loss, module));
                parsed.fork = parsed.fork.or(parsed.stack.filter(|_| starts_a_region && !parsed.is_a_workers));
            }
            (kind, lost) => {
                if lost.is_some_and(|(loss, _)| loss != Loss::Mpi) {
                    parsed.region.get_or_insert(profile.frame_at(stack.top).body);
                }
                parsed.lost = (kind == Kind::Mpi).then_some((Loss::Mpi, module));
                profile.functions[function].loss = parsed.lost.map(|(loss, _)| loss);
                parsed.has_work |= kind != Kind::System;
                parsed.stack = Some(profile.stacks.push(parsed.stack, stack.top));
            }
        }
        all.push(parsed);
    }
    Some(all)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::profile::{Name, Text};

    #[test]
    fn the_name_of_a_call_tells_whom_it_waits_for() {
        for (symbol, loss) in [
            ("__kmpc_reduce_nowait", Loss::Barrier),
            ("__kmpc_end_reduce_nowait", Loss::Scheduling),
            ("GOMP_loop_end_nowait", Loss::Scheduling),
            ("GOMP_loop_end", Loss::Barrier),
            ("GOMP_single_copy_start", Loss::Barrier),
            ("GOMP_loop_ordered_static_next", Loss::Critical),
        ] {
            let text = Text::from(symbol.as_bytes());
            let function = Function::new(ModuleId::new(1), Name::Symbol(text.clone()), text);
            assert!(kind_of(&function, "libomp.so", Role::Parallel) == Kind::OpenMp(loss, false), "{symbol}");
        }
    }
}
