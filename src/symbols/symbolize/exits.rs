//! Where calls and tail calls lead: within a module, and through its stubs into the others.

use std::cell::OnceCell;

use index_vec::IndexVec;
use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::bodies::LinkedBodyId;
use super::placement::Placement;
use crate::arch::{Abi, Branch, Effect, Flow, Target};
use crate::model::capture::{Call, Code, ModuleId};
use crate::model::names::without_version;
use crate::support::Address;
use crate::support::grouped::Grouped;
use crate::support::ranges::{Span, length, look_up_all};
use crate::symbols::binary::{Binding, Symbol, SymbolKind};

/// A body of any module.
pub(super) type Node = (ModuleId, LinkedBodyId);

/// How a body is left.
#[derive(Default)]
pub(super) struct Exits {
    /// The end of each jump to another body, with that body. One that leads to a stub is listed with every candidate.
    pub jumps: Vec<(Address, Node)>,
    /// The ends of the jumps that leave it through a pointer, or for code with no name.
    pub open: Vec<Address>,
    pub may_return: bool,
    /// The ends of its calls through a pointer, if its code was decoded.
    pub pointer_calls: Option<Vec<Address>>,
}

type ExportsByName<'a> = FxHashMap<&'a [u8], Vec<(ModuleId, Symbol<'a>)>>;

/// Reads the code of all modules, each part when it is first asked about.
pub(super) struct CodeReader<'r, 'p, 'a> {
    placements: &'r [Placement<'p, 'a>],
    spans: Vec<OnceCell<Grouped<(Address, Address)>>>,
    slots: Vec<OnceCell<FxHashMap<Address, &'a [u8]>>>,
    exports: OnceCell<ExportsByName<'a>>,
    /// The starts of the program's bodies that a jump leads to, and no pointer can.
    only_jumped_to: OnceCell<Vec<Address>>,
    bodies: Vec<IndexVec<LinkedBodyId, ReadBody>>,
}

#[derive(Default)]
struct ReadBody {
    has_jumps: OnceCell<bool>,
    exits: OnceCell<Box<Exits>>,
}

impl<'r, 'p, 'a> CodeReader<'r, 'p, 'a> {
    pub fn new(placements: &'r [Placement<'p, 'a>]) -> Self {
        let spans = placements.iter().map(|_| OnceCell::new()).collect();
        let bodies = placements.iter().map(|it| it.bodies.iter().map(|_| ReadBody::default()).collect()).collect();
        let (exports, only_jumped_to) = Default::default();
        Self { placements, spans, slots: vec![OnceCell::new(); placements.len()], exports, only_jumped_to, bodies }
    }

    pub fn placement(&self, module: ModuleId) -> &'r Placement<'p, 'a> {
        &self.placements[module.index()]
    }

    pub fn node_at(&self, code: Code) -> Option<Node> {
        Some((code.module, self.placement(code.module).owners.get(code.start)?))
    }

    pub fn callees_of(&self, calls: &[Call]) -> Vec<Option<Node>> {
        let starts = calls.iter().map(|call| (call.callee.module, call.callee.start));
        look_up_all(starts, |(module, start)| self.node_at(Code::at(module, start)))
    }

    pub fn counts_its_calls(&self, (module, body): Node) -> bool {
        self.placement(module).counts_its_calls(body)
    }

    pub fn is_loader(&self, module: ModuleId) -> bool {
        self.placement(module).binary.path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"ld-"))
    }

    pub fn is_stub(&self, (module, body): Node) -> bool {
        self.placement(module).bodies[body].stub_for().is_some()
    }

    /// Whether a call through a pointer must have reached it by a tail call. It reads all of the code, so only the
    /// program's own is looked at.
    pub fn has_no_pointer(&self, (module, body): Node) -> bool {
        let placement = self.placement(module);
        let list = || {
            let code = placement.binary.code_spans();
            let jumps = code.spans().flat_map(|span| placement.binary.branches(span)).filter(|branch| !branch.is_call);
            let to_another_body = |jump: Branch| match jump.target {
                Target::Direct(to) if code.get(to).is_some() => {
                    (placement.body_starting_at(to)? != placement.owners.get(jump.span.start)?).then_some(to)
                }
                _ => None,
            };
            let mut targets: Vec<_> = jumps.filter_map(to_another_body).sorted_unstable().dedup().collect();
            let pointed_to = placement.binary.pointed_to(&targets);
            targets.retain(|target| !pointed_to.contains(target));
            targets
        };
        // The ways in which firmware takes an address are not recognised.
        let can_tell = module == 0 && placement.binary.microcontroller.is_none();
        can_tell && self.only_jumped_to.get_or_init(list).binary_search(&placement.bodies[body].address).is_ok()
    }

    /// The bodies that a branch may arrive at. For a stub, those are itself and the functions of its name.
    pub fn destinations(&self, module: ModuleId, target: Target) -> Vec<Node> {
        let placement = self.placement(module);
        match target {
            Target::Direct(address) => {
                let Some(body) = placement.body_starting_at(address) else { return Vec::new() };
                let beyond = placement.bodies[body].stub_for().map_or(Vec::new(), |name| self.exported_as(name));
                [(module, body)].into_iter().chain(beyond).collect()
            }
            Target::Slot(slot) => self.import_in(module, slot).map_or(Vec::new(), |name| self.exported_as(name)),
            Target::Computed => Vec::new(),
        }
    }

    /// The function whose address the loader puts in a slot.
    pub fn import_in(&self, module: ModuleId, slot: Address) -> Option<&'a [u8]> {
        let list = || self.placement(module).binary.slots().map(|(slot, name)| (slot, name.bytes())).collect();
        self.slots[module.index()].get_or_init(list).get(&slot).copied()
    }

    fn exported_as(&self, name: &[u8]) -> Vec<Node> {
        let mut nodes = Vec::new();
        for (module, symbol) in self.exports.get_or_init(|| self.list_exports()).get(name).into_iter().flatten() {
            let placement = self.placement(*module);
            let starts: Vec<_> = match symbol.kind {
                SymbolKind::Resolver => placement.binary.choices_of(symbol).chain([symbol.address]).collect(),
                _ => vec![symbol.address],
            };
            nodes.extend(starts.into_iter().filter_map(|start| Some((*module, placement.body_starting_at(start)?))));
        }
        nodes
    }

    /// A lone module's stubs can lead only to its own resolvers.
    fn list_exports(&self) -> ExportsByName<'a> {
        let is_exported = |symbol: &&Symbol| match symbol.kind {
            SymbolKind::Resolver => true,
            SymbolKind::Function => symbol.binding != Binding::Local && self.placements.len() > 1,
            SymbolKind::Label => false,
        };
        let mut exports: FxHashMap<_, Vec<_>> = FxHashMap::default();
        for placement in self.placements {
            for symbol in placement.binary.symbols.iter().filter(is_exported) {
                exports.entry(without_version(symbol.name.bytes())).or_default().push((placement.module, *symbol));
            }
        }
        exports
    }

    /// A body's code, with the parts that were moved elsewhere.
    fn spans_of(&self, (module, body): Node) -> impl Iterator<Item = Span> {
        let Placement { bodies, owners, .. } = self.placement(module);
        let by_body = owners.entries().iter().map(|(span, body)| (body.index(), (span.start, span.end)));
        let spans = self.spans[module.index()].get_or_init(|| Grouped::new(bodies.len(), by_body));
        spans.get(body.index()).iter().map(|&(start, end)| start..end)
    }

    /// Most bodies have none, which a search for the bytes of a jump shows far sooner than decoding does.
    pub fn jumps_of(&self, node: Node) -> &[(Address, Node)] {
        let placement = self.placement(node.0);
        let leads_away = |target| match target {
            Target::Direct(address) => placement.body_starting_at(address).is_some_and(|body| body != node.1),
            Target::Slot(slot) => self.import_in(node.0, slot).is_some(),
            Target::Computed => false,
        };
        let search = || {
            self.spans_of(node).any(|span| {
                let mut jumps = placement.binary.branches(span.clone()).filter(|branch| !branch.is_call);
                jumps.any(|jump| {
                    !matches!(jump.target, Target::Direct(to) if span.contains(&to)) && leads_away(jump.target)
                })
            })
        };
        let has_jumps = *self.bodies[node.0.index()][node.1].has_jumps.get_or_init(search);
        if has_jumps { &self.exits_of(node).jumps } else { &[] }
    }

    pub fn exits_of(&self, node: Node) -> &Exits {
        let binary = self.placement(node.0).binary;
        let read = || match binary.microcontroller.map(|it| it.abi()).or(Abi::of(binary.machine)) {
            _ if self.is_stub(node) => Exits::default(),
            Some(abi) => self.decode(node, abi),
            None => self.search(node),
        };
        self.bodies[node.0.index()][node.1].exits.get_or_init(|| read().into())
    }

    /// A jump through a pointer leaves the function only once its frame is gone. Otherwise it belongs to a `switch`.
    fn decode(&self, node: Node, abi: &Abi) -> Exits {
        let binary = self.placement(node.0).binary;
        let (mut exits, mut pointer_calls) = (Exits::default(), Vec::new());
        let (mut has_frame, mut has_removed_frame) = (false, false);
        for span in self.spans_of(node) {
            let code = binary.code_from(span.start).unwrap_or_default();
            let mut decoded_to = span.start;
            for step in abi.steps(&code[..code.len().min(length(&span) as usize)], span.start) {
                for effect in &step.effects {
                    if let Effect::Add { to, from, amount } = *effect
                        && to == abi.stack_pointer
                    {
                        has_removed_frame = amount > 0 || from != to;
                        has_frame |= !has_removed_frame;
                    }
                }
                match step.flow {
                    Flow::Jump(Target::Computed) if has_frame && !has_removed_frame => {}
                    Flow::Jump(target) => self.add_jump(&mut exits, node, step.end, target),
                    Flow::Fork(address) => self.add_jump(&mut exits, node, step.end, Target::Direct(address)),
                    Flow::Call(Target::Computed | Target::Slot(_)) => pointer_calls.push(step.end),
                    Flow::Return => exits.may_return = true,
                    Flow::Call(_) | Flow::Next | Flow::Trap => {}
                }
                has_removed_frame &= step.flow == Flow::Next;
                decoded_to = step.end;
            }
            exits.may_return |= decoded_to < span.end;
        }
        Exits { pointer_calls: Some(pointer_calls), ..exits }
    }

    fn add_jump(&self, exits: &mut Exits, node: Node, end: Address, target: Target) {
        if matches!(target, Target::Direct(to) if self.placement(node.0).owners.get(to) == Some(node.1)) {
            return;
        }
        match self.destinations(node.0, target) {
            none if none.is_empty() => exits.open.push(end),
            nodes => exits.jumps.extend(nodes.into_iter().map(|to| (end, to))),
        }
    }

    /// Without a decoder, bytes that read as a jump are believed only if they lead to the start of a body.
    fn search(&self, node: Node) -> Exits {
        let branches = self.spans_of(node).flat_map(|span| self.placement(node.0).binary.branches(span));
        let mut exits = Exits { may_return: true, ..Exits::default() };
        for jump in branches.filter(|branch| !branch.is_call) {
            let others = self.destinations(node.0, jump.target).into_iter().filter(|&to| to != node);
            exits.jumps.extend(others.map(|to| (jump.span.end, to)));
        }
        exits
    }
}
