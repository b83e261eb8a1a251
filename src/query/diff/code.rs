//! What the two builds' machine code says of a function: whether it is the same, its vectors, and its flags.

use std::collections::BTreeMap;

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::same_code::{FixedSections, is_same_code};
use super::side::{Ids, NEW, OLD, Side};
use crate::arch::instructions::{CACHE_LINE_BYTES, Width};
use crate::load::{Disassembler, Disassembly};
use crate::model::profile::{BodyId, FunctionId, ModuleId, Role, SourceLine};
use crate::query::causes::Cause;
use crate::query::{Assembly, Vectorisation};
use crate::support::Samples;
use crate::support::arena::Arena;

/// These flags change no code.
const IDLE_FLAGS: [&str; 9] = [
    "-g",
    "-fdebug-",
    "-ffile-prefix",
    "-frandom-seed",
    "-fintrinsic-modules",
    "-fpre-include",
    "-I",
    "-W",
    "-fdiagnostics",
];

#[derive(Default)]
pub struct CodeChange {
    /// Apart from addresses. Unknown for inlined code if the body around it differs.
    pub is_same: Option<bool>,
    /// Where it starts within a cache line.
    pub alignment: [u64; 2],
    pub vectors: Option<VectorChange>,
    /// The compiler's flags that only one side has.
    pub flags: [Vec<String>; 2],
    /// The causes of slow code that only one side has here.
    pub causes: [Vec<Cause>; 2],
}

/// Of a hot loop.
pub struct VectorChange {
    /// On the new side.
    pub line: Option<SourceLine>,
    /// A scalar loop has none.
    pub widths: [Option<Width>; 2],
}

pub(super) struct CodeReader<'r> {
    sides: [&'r Side<'r>; 2],
    disassemblers: [Disassembler<'r>; 2],
    /// For each function, the one whose bodies have most of its own samples.
    holders: [FxHashMap<FunctionId, FunctionId>; 2],
    sections: FxHashMap<[ModuleId; 2], Option<FixedSections>>,
}

/// The hottest loop at one line.
struct LoopAtLine {
    line: Option<SourceLine>,
    /// From the first line of the function.
    offset: i64,
    width: Option<Width>,
    samples: Samples,
}

impl<'r> CodeReader<'r> {
    pub fn new(arena: &'r Arena, sides: [&'r Side<'r>; 2], folds_system: bool) -> Self {
        let disassemblers = sides.map(|side| Disassembler::new(arena, side.profile, folds_system));
        Self { sides, disassemblers, holders: sides.map(holders), sections: FxHashMap::default() }
    }

    /// Only of the user's code, where both sides have it. Loops take longer to read, and need a change in time.
    pub fn compare(&mut self, ids: Ids, reads_loops: bool) -> Option<CodeChange> {
        let ids = [ids[OLD]?, ids[NEW]?];
        let profiles = self.sides.map(|side| side.profile);
        let modules = [OLD, NEW].map(|side| profiles[side].functions[ids[side]].module);
        if (0..2).any(|side| profiles[side].modules[modules[side]].role != Role::Users) {
            return None;
        }
        let holders = [OLD, NEW].map(|side| self.holders[side].get(&ids[side]).copied().unwrap_or(ids[side]));
        let bodies = [OLD, NEW].map(|side| bodies_of(self.sides[side], holders[side]));
        let first = [*bodies[OLD].first()?, *bodies[NEW].first()?];
        let compilations = [OLD, NEW].map(|side| self.disassemblers[side].compilation_of(first[side]));
        let is_same = self.have_same_code(&bodies, modules).filter(|&is_same| is_same || holders == ids);
        let loops = (reads_loops && is_same != Some(true))
            .then(|| [OLD, NEW].map(|side| self.loops(side, ids[side], &bodies[side])));
        Some(CodeChange {
            is_same,
            alignment: [OLD, NEW].map(|side| profiles[side].bodies[first[side]].address % CACHE_LINE_BYTES),
            vectors: loops.and_then(|loops| changed_vectors(&loops)),
            flags: match compilations.map(|it| it.flags) {
                [Some(old), Some(new)] => [flags_only_in(&old, &new), flags_only_in(&new, &old)],
                _ => Default::default(),
            },
            causes: Default::default(),
        })
    }

    fn have_same_code(&mut self, bodies: &[Vec<BodyId>; 2], modules: [ModuleId; 2]) -> Option<bool> {
        let paths = [OLD, NEW].map(|side| self.sides[side].profile.modules[modules[side]].path.as_path());
        let mut decode = |side: usize| -> Option<Vec<Disassembly>> {
            bodies[side].iter().map(|&body| self.disassemblers[side].decode(body)).collect()
        };
        let (old, new) = (decode(OLD)?, decode(NEW)?);
        let sections = self.sections.entry(modules).or_insert_with(|| FixedSections::of(paths)).as_ref()?;
        Some(old.len() == new.len() && old.iter().zip(&new).all(|(old, new)| is_same_code([old, new], sections)))
    }

    /// Those with code of the function, in the order of their lines. A vector loop has a scalar one for its remainder.
    fn loops(&mut self, side: usize, id: FunctionId, bodies: &[BodyId]) -> Vec<LoopAtLine> {
        let (view, mut loops) = (&self.sides[side].times.view, BTreeMap::<_, LoopAtLine>::new());
        let function = &view.profile.functions[id];
        for assembly in Assembly::of_each(view, self.disassemblers[side].read(bodies).unwrap_or_default()) {
            let is_its_code = |&index: &usize| match assembly.code.instructions[index].inlined.first() {
                Some(call) => call.name == function.name,
                None => view.profile.owner(assembly.code.body) == id,
            };
            for hot in assembly.loops.iter().filter(|hot| hot.shape.own_members.iter().any(is_its_code)) {
                let line = assembly.line_of(hot).cloned();
                let offset = match (&line, &function.line) {
                    (Some(at), Some(start)) => i64::from(at.line) - i64::from(start.line),
                    _ => 0,
                };
                let width = hot.arithmetic.width.filter(|_| hot.arithmetic.kind != Vectorisation::Scalar);
                if loops.get(&offset).is_none_or(|other| other.samples < hot.own) {
                    loops.insert(offset, LoopAtLine { line, offset, width, samples: hot.own });
                }
            }
        }
        loops.into_values().collect()
    }
}

fn holders(side: &Side) -> FxHashMap<FunctionId, FunctionId> {
    let (profile, mut samples) = (side.profile, BTreeMap::<_, Samples>::new());
    for sample in side.times.view.samples.iter() {
        let frame = profile.sampled_frame(sample);
        *samples.entry((frame.function, profile.owner(frame.body))).or_default() += sample.weight;
    }
    let largest_last = samples.into_iter().sorted_by(|a, b| a.1.total_cmp(&b.1));
    largest_last.map(|(function_and_holder, _)| function_and_holder).collect()
}

fn bodies_of(side: &Side, function: FunctionId) -> Vec<BodyId> {
    let bodies = side.profile.bodies.indices().filter(|&body| side.profile.owner(body) == function);
    bodies.sorted_by_key(|&body| &side.profile.bodies[body].symbol).collect()
}

fn flags_only_in(flags: &[String], others: &[String]) -> Vec<String> {
    let matters = |flag: &&String| !IDLE_FLAGS.iter().any(|idle| flag.starts_with(idle));
    flags.iter().filter(matters).filter(|flag| !others.contains(flag)).cloned().collect()
}

/// Loops match in their order if none came or went, and otherwise by their place in the function.
fn changed_vectors([old, new]: &[Vec<LoopAtLine>; 2]) -> Option<VectorChange> {
    let pairs = match old.len() == new.len() {
        true => old.iter().zip(new).collect_vec(),
        false => old.iter().cartesian_product(new).filter(|(old, new)| old.offset == new.offset).collect(),
    };
    let changed = pairs.into_iter().filter(|(old, new)| old.width != new.width);
    let (old, new) = changed.max_by(|a, b| (a.0.samples + a.1.samples).total_cmp(&(b.0.samples + b.1.samples)))?;
    Some(VectorChange { line: new.line.clone(), widths: [old.width, new.width] })
}
