//! What a page stores once for all its shapes: functions, lines, source text and the hottest instructions.

use std::collections::BTreeMap;
use std::ops::Range;

use indexmap::{IndexMap, IndexSet};
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};
use serde::Serialize;
use serde_json::{Value, json};

use crate::load::NamedInstruction;
use crate::model::capture::CUT_STACK;
use crate::model::names::BYTES_PER_NAME;
use crate::model::profile::{BodyId, FunctionId, Location, Name, Profile, Role, SourceLine, Text};
use crate::query::digest::Digest;
use crate::query::{Assembly, HotLoop, Spelling, Total};
use crate::report::assembly::{arithmetic_in_words, counts_in_words, obstacles_in_words};
use crate::report::figures;
use crate::support::parallel;
use crate::support::text::{lossy, printable};

const MAX_NAME_CHARACTERS: usize = 600;
const LEFT_OUT: &str = "[left out of the page]";
/// Stands for all the functions and frames that the page has no room for.
pub const LEFT_OUT_KEY: Key = 0;
/// Stands in a column of numbers where there is no value.
pub const NONE: isize = -1;

/// A function's number on the page, which is the same in every shape.
pub type Key = usize;

pub fn or_none(number: Option<usize>) -> isize {
    number.map_or(NONE, usize::cast_signed)
}

pub struct Catalogue {
    pub functions: BTreeMap<Key, Described>,
    /// Each with the number of its file.
    lines: IndexSet<(usize, u32), FxBuildHasher>,
    files: IndexMap<Text, BTreeMap<u32, String>, FxBuildHasher>,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Described {
    name: String,
    full_name: String,
    place: String,
    path: String,
    line: isize,
    pub module: String,
    is_in_library: bool,
    is_inlined: bool,
    is_startup: bool,
    is_gap: bool,
}

impl Catalogue {
    pub fn new() -> Self {
        let (name, module) = (String::from(LEFT_OUT), String::from(LEFT_OUT));
        let gap = Described { full_name: name.clone(), name, module, line: NONE, ..Described::default() };
        Self { functions: [(LEFT_OUT_KEY, gap)].into(), lines: IndexSet::default(), files: IndexMap::default() }
    }

    pub fn add_function(&mut self, key: Key, name: &str, digest: &Digest, id: FunctionId) -> &mut Described {
        let profile = digest.times.profile;
        let (function, module) = (&profile.functions[id], &profile.modules[profile.functions[id].module]);
        let line = self.line(function.line.as_ref());
        self.functions.entry(key).or_insert_with(|| Described {
            name: name.into(),
            full_name: printable(&function.name.full()).chars().take(MAX_NAME_CHARACTERS).collect(),
            place: function.place().map(SourceLine::short).unwrap_or_default(),
            path: function.place().map(SourceLine::full).unwrap_or_default(),
            line,
            module: printable(&profile.module_name(function.module)).into(),
            is_in_library: module.role != Role::Users,
            is_inlined: function.is_inlined,
            is_startup: digest.is_start_up[id],
            is_gap: module.path.as_os_str() == CUT_STACK,
        })
    }

    /// The line's number on the page.
    pub fn line(&mut self, at: Option<&SourceLine>) -> isize {
        or_none(at.filter(|at| at.line > 0).map(|at| {
            let file = self.files.entry(at.file.clone());
            let number = self.lines.insert_full((file.index(), at.line)).0;
            file.or_default();
            number
        }))
    }

    pub fn add_text(&mut self, at: &SourceLine, text: String) {
        self.files.entry(at.file.clone()).or_default().insert(at.line, text);
    }

    pub fn lines(&self) -> Value {
        let (files, numbers): (Vec<_>, Vec<_>) = self.lines.iter().copied().unzip();
        json!({ "file": files, "number": numbers })
    }

    pub fn files(&self) -> Value {
        self.files.iter().map(|(path, text)| json!({ "path": lossy(path), "text": text })).collect()
    }
}

pub struct MachineCode<'m> {
    profile: &'m Profile,
    assemblies: &'m [Assembly],
    /// Each body's assembly, and the number of its first instruction among those of all bodies.
    by_body: FxHashMap<BodyId, (&'m Assembly, usize)>,
    /// Most instructions share their callee or their inlined function with others.
    spelled: FxHashMap<&'m Name, String>,
}

#[derive(Serialize)]
pub(super) struct PageBody<'m> {
    owner: Key,
    instructions: Vec<PageInstruction<'m>>,
    /// What each computes and how often, by the number of its last instruction.
    loops: BTreeMap<usize, String>,
}

/// Its offset, its text, its innermost inlined function, and for each frame the function's first line and its own.
type PageInstruction<'m> = (String, String, &'m str, Vec<[isize; 2]>);

impl<'m> MachineCode<'m> {
    pub fn new(profile: &'m Profile, assemblies: &'m [Assembly]) -> Self {
        let (mut by_body, mut first) = (FxHashMap::default(), 0);
        for assembly in assemblies {
            by_body.insert(assembly.code.body, (assembly, first));
            first += assembly.code.instructions.len();
        }
        let instructions = assemblies.iter().flat_map(|assembly| &assembly.code.instructions);
        let names =
            instructions.flat_map(|it| [it.callee.as_ref().map(|it| &it.0), it.inlined.first().map(|it| &it.name)]);
        let names: Vec<_> = names.flatten().collect::<FxHashSet<_>>().into_iter().collect();
        let spelled = parallel::map(&names, names.len() * BYTES_PER_NAME, |&name| (name, Spelling::Short.of(name)));
        Self { profile, assemblies, by_body, spelled: spelled.into_iter().collect() }
    }

    /// The numbers of those that can have taken a sample there. A bin may span several lines, which each have a location.
    pub(super) fn instructions_at(&self, body: BodyId, location: &Location) -> Range<usize> {
        let Some(&(assembly, first)) = self.by_body.get(&body) else { return 0..0 };
        let instructions = &assembly.code.instructions;
        let end_of_bin = location.address.saturating_add(location.bytes.into());
        let in_bin = instructions.partition_point(|it| it.decoded.span.end <= location.address)
            ..instructions.partition_point(|it| it.decoded.span.start < end_of_bin);
        let is_on_the_line = |&index: &usize| instructions[index].line == location.line;
        match in_bin.clone().find(is_on_the_line) {
            Some(start) => first + start..first + start + (start..in_bin.end).take_while(is_on_the_line).count(),
            None => first + in_bin.start..first + in_bin.end,
        }
    }

    pub(super) fn bodies(&self, key: impl Fn(FunctionId) -> Key, catalogue: &mut Catalogue) -> Vec<PageBody<'_>> {
        let view = self.profile.view();
        let total = Total::of(&view);
        let body = |assembly: &Assembly| {
            let instructions = assembly.code.instructions.iter().map(|it| self.instruction(assembly, it, catalogue));
            let loops = assembly.loops.iter().map(|it| (it.shape.latch, loop_in_words(assembly, it, &total)));
            let owner = key(self.profile.owner(assembly.code.body));
            PageBody { owner, instructions: instructions.collect(), loops: loops.collect() }
        };
        self.assemblies.iter().map(body).collect()
    }

    fn instruction(
        &self,
        assembly: &Assembly,
        instruction: &NamedInstruction,
        catalogue: &mut Catalogue,
    ) -> PageInstruction<'_> {
        let NamedInstruction { decoded, line, inlined, callee } = instruction;
        let body = assembly.code.body;
        let start = self.profile.bodies[body].address;
        let offset = |address: u64| figures::with_offset("", address.wrapping_sub(start).cast_signed());
        let target = match (callee, decoded.target.filter(|&target| assembly.code.index_of(target).is_some())) {
            (Some((name, _)), _) => format!(" <{}>", self.spelled[name]),
            (None, Some(target)) => format!(" <{}>", offset(target)),
            (None, None) => String::new(),
        };
        let owner = &self.profile.functions[self.profile.owner(body)];
        let starts = inlined.iter().map(|call| &call.definition).chain([&owner.line]);
        let lines = [line].into_iter().chain(inlined.iter().map(|call| &call.call_site));
        let lines: Vec<_> =
            starts.zip(lines).map(|(start, line)| [start, line].map(|it| catalogue.line(it.as_ref()))).collect();
        let innermost = inlined.first().map_or("", |call| &self.spelled[&call.name]);
        (offset(decoded.span.start), printable(&format!("{}{target}", decoded.text)).into(), innermost, lines)
    }
}

fn loop_in_words(assembly: &Assembly, hot: &HotLoop, total: &Total) -> String {
    let facts = std::iter::once(arithmetic_in_words(&hot.arithmetic)).chain(counts_in_words(hot, total));
    facts.map(|fact| fact + ".").chain(obstacles_in_words(assembly, hot)).collect::<Vec<_>>().join(" ")
}
