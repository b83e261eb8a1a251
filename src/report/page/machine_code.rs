//! The instructions of the hottest bodies, as the page shows them beside the source.

use std::ops::Range;

use rustc_hash::FxHashMap;
use serde_json::{Map, Value, json};

use super::catalogue::{Catalogue, Key};
use crate::load::NamedInstruction;
use crate::model::profile::{BodyId, FunctionId, Location, Profile};
use crate::query::{Assembly, Spelling};
use crate::report::assembly::arithmetic_in_words;
use crate::support::text::printable;

pub struct MachineCode<'m> {
    profile: &'m Profile,
    assemblies: &'m [Assembly],
    /// Each body's assembly, and the number of its first instruction among those of all bodies.
    by_body: FxHashMap<BodyId, (&'m Assembly, usize)>,
}

impl<'m> MachineCode<'m> {
    pub fn new(profile: &'m Profile, assemblies: &'m [Assembly]) -> Self {
        let (mut by_body, mut first) = (FxHashMap::default(), 0);
        for assembly in assemblies {
            by_body.insert(assembly.code.body, (assembly, first));
            first += assembly.code.instructions.len();
        }
        Self { profile, assemblies, by_body }
    }

    /// The numbers of those that can have taken a sample there.
    pub(super) fn instructions_at(&self, body: BodyId, location: &Location) -> Range<usize> {
        let Some(&(assembly, first)) = self.by_body.get(&body) else { return 0..0 };
        let starting_before =
            |address| assembly.code.instructions.partition_point(|it| it.decoded.span.start < address);
        let [start, end] =
            [0, location.bytes.into()].map(|bytes| starting_before(location.address.saturating_add(bytes)));
        match assembly.code.index_of(location.address) {
            Some(holder) if start == end => first + holder..first + holder + 1,
            _ => first + start..first + end,
        }
    }

    pub(super) fn bodies(&self, key: impl Fn(FunctionId) -> Key, catalogue: &mut Catalogue) -> Option<Value> {
        let body = |assembly: &Assembly| {
            let instructions = assembly.code.instructions.iter().map(|it| self.instruction(assembly, it, catalogue));
            let instructions: Value = instructions.collect();
            let loops = assembly
                .loops
                .iter()
                .map(|it| (it.shape.latch.to_string(), json!(arithmetic_in_words(&it.arithmetic))));
            let owner = key(self.profile.owner(assembly.code.body));
            json!({ "owner": owner, "instructions": instructions, "loops": loops.collect::<Map<_, _>>() })
        };
        (!self.assemblies.is_empty()).then(|| self.assemblies.iter().map(body).collect())
    }

    fn instruction(&self, assembly: &Assembly, instruction: &NamedInstruction, catalogue: &mut Catalogue) -> Value {
        let NamedInstruction { decoded, line, inlined, callee } = instruction;
        let body = assembly.code.body;
        let offset = |address: u64| match address.wrapping_sub(self.profile.bodies[body].address).cast_signed() {
            ahead @ 0.. => format!("+{ahead:#x}"),
            behind => format!("-{:#x}", behind.unsigned_abs()),
        };
        let target = match (callee, decoded.target.filter(|&target| assembly.code.index_of(target).is_some())) {
            (Some((name, _)), _) => format!(" <{}>", Spelling::Short.of(name)),
            (None, Some(target)) => format!(" <{}>", offset(target)),
            (None, None) => String::new(),
        };
        let owner = &self.profile.functions[self.profile.owner(body)];
        let starts = inlined.iter().map(|call| &call.definition).chain([&owner.line]);
        let lines = [line].into_iter().chain(inlined.iter().map(|call| &call.call_site));
        let lines: Vec<_> =
            starts.zip(lines).map(|(start, line)| [start, line].map(|it| catalogue.line(it.as_ref()))).collect();
        let innermost = inlined.first().map_or(String::new(), |call| Spelling::Short.of(&call.name));
        json!([offset(decoded.span.start), printable(&format!("{}{target}", decoded.text)), innermost, lines])
    }
}
