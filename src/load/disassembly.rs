//! Reads the machine code of a profile's bodies, and names the line, the inlined function and the target of each
//! instruction.

use std::rc::Rc;

use index_vec::IndexVec;
use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::fold::fold_system;
use crate::arch::instructions::{Control, Instruction};
use crate::model::capture::{Capture, Code, ModuleId};
use crate::model::compilation::Compilation;
use crate::model::profile::{BodyId, FrameId, Function, Name, Profile, SourceLine};
use crate::support::Address;
use crate::support::arena::Arena;
use crate::support::error::Result;
use crate::support::ranges::{RangeMap, Span};
use crate::symbols::binary::Binary;
use crate::symbols::debuginfo::DebugInfo;
use crate::symbols::symbolize::{Coverage, Detail, LinkedBodyId, Placement, symbolize};

/// What follows a call to one of these is unrelated code, and taking it for the next step would hide loops.
const NEVER_RETURN: &str = "abort exit _exit longjmp _longjmp __longjmp_chk siglongjmp __assert_fail __stack_chk_fail \
                            _Unwind_Resume __cxa_throw __cxa_rethrow _ZSt9terminatev _gfortran_runtime_error_at \
                            _gfortran_os_error_at _gfortran_stop_string";

/// The instructions of one body by address, with its parts that were moved elsewhere.
pub struct Disassembly {
    pub body: BodyId,
    pub instructions: Vec<NamedInstruction>,
    /// The place of the instruction at which it is entered.
    pub entry: usize,
    pub compilation: Compilation,
}

pub struct NamedInstruction {
    pub decoded: Instruction,
    pub line: Option<SourceLine>,
    /// The inlined calls that it lies in, from the innermost outwards.
    pub inlined: Rc<[InlinedCall]>,
    /// The other body that it calls or jumps into, and the distance from that one's start.
    pub callee: Option<(Name, i64)>,
}

pub struct InlinedCall {
    pub name: Name,
    /// Where the function is written.
    pub definition: Option<SourceLine>,
    pub call_site: Option<SourceLine>,
    pub is_system: bool,
}

/// Opens each module once, when its code is first asked for.
pub struct Disassembler<'a> {
    arena: &'a Arena,
    profile: &'a Profile,
    folds_system: bool,
    /// `None` for a module without a file.
    modules: FxHashMap<ModuleId, Option<OpenModule<'a>>>,
}

struct OpenModule<'a> {
    binary: Binary<'a>,
    debug: DebugInfo<'a>,
    /// The symbol and the address of each body.
    symbols: IndexVec<LinkedBodyId, (&'a [u8], Address)>,
    owners: RangeMap<LinkedBodyId>,
    spans: FxHashMap<LinkedBodyId, Vec<Span>>,
    slots: FxHashMap<Address, &'a [u8]>,
}

impl Disassembly {
    /// The place of the instruction that holds this byte.
    pub fn index_of(&self, address: Address) -> Option<usize> {
        let index = self.instructions.partition_point(|it| it.decoded.span.end <= address);
        self.instructions.get(index)?.decoded.span.contains(&address).then_some(index)
    }

    /// Where an instruction jumps to, if that is in this body.
    pub fn jump_of(&self, index: usize) -> Option<usize> {
        let decoded = &self.instructions[index].decoded;
        self.index_of(decoded.target.filter(|_| matches!(decoded.control, Control::Jump | Control::Branch))?)
    }
}

impl<'a> Disassembler<'a> {
    pub fn new(arena: &'a Arena, profile: &'a Profile, folds_system: bool) -> Self {
        Self { arena, profile, folds_system, modules: FxHashMap::default() }
    }

    /// In the order given. Bodies whose code is in no file are left out. It is quicker to ask for many at once.
    pub fn read(&mut self, bodies: &[BodyId]) -> Result<Vec<Disassembly>> {
        let Self { profile, folds_system, .. } = *self;
        let mut found = FxHashMap::default();
        for (module, bodies) in bodies.iter().into_group_map_by(|&&it| profile.functions[profile.owner(it)].module) {
            let Some(module) = self.open(module) else { continue };
            let mut of_module = Vec::new();
            for &body in bodies {
                of_module.extend(module.decode(body, profile.bodies[body].address)?);
            }
            module.add_sources(&mut of_module, folds_system);
            found.extend(of_module.into_iter().map(|it| (it.body, it)));
        }
        Ok(bodies.iter().filter_map(|body| found.remove(body)).collect())
    }

    /// Without lines and inlined calls, which take most of the time. `None` if its code cannot be read.
    pub fn decode(&mut self, body: BodyId) -> Option<Disassembly> {
        let address = self.profile.bodies[body].address;
        self.module_of(body)?.decode(body, address).ok()?
    }

    pub fn compilation_of(&mut self, body: BodyId) -> Compilation {
        let address = self.profile.bodies[body].address;
        self.module_of(body).and_then(|module| module.debug.compilation_at(address)).unwrap_or_default()
    }

    /// In the module of `body`.
    pub fn variable_at(&mut self, body: BodyId, address: Address) -> Option<Name> {
        Some(Name::Symbol(self.module_of(body)?.binary.variable_at(address)?.bytes().into()))
    }

    fn module_of(&mut self, body: BodyId) -> Option<&OpenModule<'a>> {
        self.open(self.profile.functions[self.profile.owner(body)].module)
    }

    fn open(&mut self, module: ModuleId) -> Option<&OpenModule<'a>> {
        self.modules.entry(module).or_insert_with(|| OpenModule::new(self.arena, self.profile, module)).as_ref()
    }
}

impl<'a> OpenModule<'a> {
    fn new(arena: &'a Arena, profile: &Profile, id: ModuleId) -> Option<Self> {
        let module = &profile.modules[id];
        let mut binary = Binary::open(arena, &module.path, module.debug_file.as_deref()).ok()?;
        // Code that has no symbol gets its name and its bounds only where it is in use.
        let in_use = profile.locations.iter().filter(|location| profile.function_of(location.frame).module == id);
        let in_use = in_use.map(|location| location.address);
        binary.name_stripped_code(in_use.clone());
        let debug = DebugInfo::new(&binary);
        let Placement { bodies, owners, .. } =
            Placement::new(&capture_at(&binary, in_use), ModuleId::new(0), &binary, &debug);
        let symbols = bodies.iter().map(|body| (binary.undecorated(body.name).bytes(), body.address)).collect();
        let spans = owners.entries().iter().map(|(span, body)| (*body, span.clone())).into_group_map();
        let slots = binary.slots().map(|(slot, name)| (slot, name.bytes())).collect();
        Some(Self { binary, debug, symbols, owners, spans: spans.into_iter().collect(), slots })
    }

    fn decode(&self, body: BodyId, address: Address) -> Result<Option<Disassembly>> {
        let Some(linked) = self.owners.get(address) else { return Ok(None) };
        let compilation = self.debug.compilation_at(address).unwrap_or_default();
        let mut disassembly = Disassembly { body, instructions: Vec::new(), entry: 0, compilation };
        for span in &self.spans[&linked] {
            let decoded = self.binary.instructions_in(span)?;
            disassembly.instructions.extend(decoded.into_iter().map(|it| self.with_callee(it, linked)));
        }
        Ok(disassembly.index_of(address).map(|entry| Disassembly { entry, ..disassembly }))
    }

    fn with_callee(&self, mut decoded: Instruction, holder: LinkedBodyId) -> NamedInstruction {
        let direct = decoded.target.and_then(|target| {
            let body = self.owners.get(target).filter(|&body| body != holder || decoded.control == Control::Call)?;
            let (symbol, start) = self.symbols[body];
            Some((symbol, target.wrapping_sub(start).cast_signed()))
        });
        let callee = direct.or_else(|| Some((*self.slots.get(&decoded.slot?)?, 0)));
        if decoded.control == Control::Call && callee.is_some_and(|(symbol, _)| never_returns(symbol)) {
            decoded.control = Control::Stop;
        }
        let callee = callee.map(|(symbol, offset)| (Name::Symbol(symbol.into()), offset));
        NamedInstruction { decoded, line: None, inlined: Rc::default(), callee }
    }

    /// Each instruction is named as a sample there would be, so the two cannot disagree.
    fn add_sources(&self, disassemblies: &mut [Disassembly], folds_system: bool) {
        let mut instructions: Vec<_> = disassemblies.iter_mut().flat_map(|it| &mut it.instructions).collect();
        let capture = capture_at(&self.binary, instructions.iter().map(|it| it.decoded.span.start));
        let placements = [Placement::new(&capture, ModuleId::new(0), &self.binary, &self.debug)];
        let detail = Detail { coverage: Coverage::Sampled, ..Detail::LINES };
        let (mut named, locations) = symbolize(&capture, &placements, detail);
        if folds_system {
            named = fold_system(named, None);
        }
        let chains: IndexVec<FrameId, _> = named.frames.indices().map(|frame| inlined_calls(&named, frame)).collect();
        for (instruction, (stack, _)) in instructions.iter_mut().zip(capture.stacks.iter()) {
            if let Some(&(location, _)) = locations.of_stack(stack).first() {
                let location = &named.locations[location];
                (instruction.line, instruction.inlined) = (location.line.clone(), chains[location.frame].clone());
            }
        }
    }
}

/// It has a stack for each of the addresses, in their order.
fn capture_at(binary: &Binary, addresses: impl Iterator<Item = Address>) -> Capture {
    let mut capture = Capture::of_program(binary, 0);
    for address in addresses {
        capture.stacks.push(None, Code::at(ModuleId::new(0), address));
    }
    capture
}

fn inlined_calls(profile: &Profile, frame: FrameId) -> Rc<[InlinedCall]> {
    let mut calls = Vec::new();
    for frame in profile.inline_chain(frame).map(|id| &profile.frames[id]).filter(|frame| frame.parent.is_some()) {
        let Function { name, line, is_system, .. } = profile.functions[frame.function].clone();
        calls.push(InlinedCall { name, definition: line, call_site: frame.call_site.clone(), is_system });
    }
    calls.into()
}

fn never_returns(symbol: &[u8]) -> bool {
    let symbol = symbol.strip_suffix(b"@plt").unwrap_or(symbol);
    let throws = symbol.starts_with(b"_ZSt") && memchr::memmem::find(symbol, b"__throw_").is_some();
    throws || NEVER_RETURN.split_ascii_whitespace().any(|name| name.as_bytes() == symbol)
}
