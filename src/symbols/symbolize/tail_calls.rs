//! Puts back the functions that ended in a tail call, in a capture's stacks and in its counted calls.

use index_vec::IndexVec;
use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::bodies::LinkedBodyId;
use super::exits::{CodeReader, Node};
use super::placement::Placement;
use super::routes::{Counts, Hop, Routes, Site};
use crate::model::capture::{Call, Capture, Code, ModuleId, ThreadId};
use crate::support::Address;
use crate::support::ranges::span_at;
use crate::support::stacks::{StackId, Stacks};
use crate::symbols::binary::{Binary, SymbolKind};
use crate::symbols::debuginfo::DebugInfo;

/// No module has code from here on.
const FIRST_STAND_IN: Address = 1 << 62;

/// Places a capture in its modules, for which `modules` has an entry each.
pub fn place_with_tail_calls<'p, 'a>(
    capture: &mut Capture,
    modules: &[(&'p Binary<'a>, &'p DebugInfo<'a>)],
) -> Vec<Placement<'p, 'a>> {
    let numbered = modules.iter().enumerate();
    let mut placements: Vec<_> =
        numbered.map(|(id, (binary, debug))| Placement::of_bodies(capture, id.into(), binary, debug)).collect();
    let stand_ins = restore(capture, &CodeReader::new(&placements));
    for placement in &mut placements {
        let own = stand_ins.iter().filter(|(_, code)| code.module == placement.module);
        placement.add_stand_ins(&own.map(|(stand_in, code)| (code.start, stand_in.body())).collect::<Vec<_>>());
        placement.place(capture);
    }
    placements
}

/// Returns the addresses that it made up.
fn restore(capture: &mut Capture, reader: &CodeReader) -> Vec<(StandIn, Code)> {
    let counted = take_counted_calls(capture, reader);
    let mut restorer = Restorer { reader, callees: reader.callees_of(&capture.calls), stand_ins: IndexMap::default() };
    restorer.restore_stacks(capture);
    restorer.restore_calls(capture);
    capture.calls.extend(counted);
    restorer.stand_ins.into_iter().collect()
}

/// What needs an address although it has no instruction.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum StandIn {
    /// A body that left by one of several jumps.
    Within(Node),
    /// Each call has its own, so that an estimate of the stacks cannot enter by one and leave by another.
    Gap { before: Node, returns_to: Code },
}

impl StandIn {
    fn body(self) -> Option<LinkedBodyId> {
        if let Self::Within((_, body)) = self { Some(body) } else { None }
    }
}

struct Restorer<'c, 'r, 'p, 'a> {
    reader: &'c CodeReader<'r, 'p, 'a>,
    /// Of each of the capture's calls.
    callees: Vec<Option<Node>>,
    stand_ins: IndexMap<StandIn, Code, FxBuildHasher>,
}

impl Restorer<'_, '_, '_, '_> {
    fn restore_stacks(&mut self, capture: &mut Capture) {
        if capture.stacks.iter().all(|(_, stack)| stack.caller.is_none()) {
            return;
        }
        let (counts, uncounted) = (self.counts_by(&capture.calls, |call| call.returns_to), Counts::default());
        let mut ways: FxHashMap<(Code, Node), Vec<Code>> = FxHashMap::default();
        let (mut stacks, mut moved) = (Stacks::default(), IndexVec::<StackId, StackId>::new());
        for (_, stack) in capture.stacks.iter() {
            let mut caller = stack.caller.map(|caller| moved[caller]);
            if let Some((call, callee)) =
                stack.caller.map(|it| capture.stacks[it].top).zip(self.reader.node_at(stack.top))
            {
                let returns_to = after(call);
                let find = || self.way(returns_to, counts.get(&returns_to).unwrap_or(&uncounted), callee);
                for &code in ways.entry((call, callee)).or_insert_with(find).iter() {
                    caller = Some(stacks.push(caller, code));
                }
            }
            moved.push(stacks.push(caller, stack.top));
        }
        capture.stacks = stacks;
        for sample in &mut capture.samples {
            sample.stack = moved[sample.stack];
        }
    }

    /// The frames that are missing between a call and the function that a stack has next.
    fn way(&mut self, returns_to: Code, counts: &Counts, callee: Node) -> Vec<Code> {
        let site = Site::new(self.reader, returns_to);
        if site.targets.contains(&callee) || !self.can_be_jumped_to(callee) {
            return Vec::new();
        }
        let (mut module, mut codes) = (returns_to.module, Vec::new());
        for hop in Routes::new(self.reader, &site, counts, Some(callee)).way_to(callee) {
            let code = self.code_of(hop, module, returns_to, callee);
            module = code.module;
            codes.push(code);
        }
        codes
    }

    /// The loader's code runs between a stub and its function, and a module without code may be a mere label.
    fn can_be_jumped_to(&self, (module, body): Node) -> bool {
        let Placement { binary, bodies, .. } = self.reader.placement(module);
        binary.size() > 0 && !self.reader.is_loader(module) && !bodies[body].name.is("<plt>")
    }

    fn restore_calls(&mut self, capture: &mut Capture) {
        let mut restored: FxHashMap<(ThreadId, Code), Vec<Call>> = FxHashMap::default();
        for ((thread, returns_to), counts) in self.counts_by(&capture.calls, |call| (call.thread, call.returns_to)) {
            let site = Site::new(self.reader, returns_to);
            if !site.explains(self.reader, &counts) {
                let calls = self.calls_from(&site, returns_to, &counts, capture.threads[thread].has_stacks);
                let calls =
                    calls.into_iter().map(|(returns_to, callee, count)| Call { thread, returns_to, callee, count });
                restored.insert((thread, returns_to), calls.collect());
            }
        }
        for (call, callee) in std::mem::take(&mut capture.calls).into_iter().zip(&self.callees) {
            match restored.get_mut(&(call.thread, call.returns_to)) {
                Some(calls) if callee.is_some() => capture.calls.append(calls),
                _ => capture.calls.push(call),
            }
        }
    }

    /// The calls that were counted with one return address, each with its true return address, its callee and its count.
    fn calls_from(
        &mut self,
        site: &Site,
        returns_to: Code,
        counts: &Counts,
        has_stacks: bool,
    ) -> Vec<(Code, Code, u64)> {
        let (reader, mut calls) = (self.reader, Vec::new());
        let routes = Routes::new(reader, site, counts, None);
        // No counted call leads to a function without `-pg`, so without stacks its callees would lose their callers.
        let is_usable = |hop: &Hop| matches!(hop, Hop::Through(node, _) if has_stacks || counts.contains_key(node));
        for (&node, &count) in counts {
            let callee = Code::at(node.0, reader.placement(node.0).bodies[node.1].address);
            for (caller, count) in routes.callers_of(node, count) {
                let mut from = |hop: Option<Hop>, module| {
                    hop.map_or(returns_to, |hop| after(self.code_of(hop, module, returns_to, node)))
                };
                if caller.as_ref().is_none_or(is_usable) {
                    calls.push((from(caller, node.0), callee, count));
                    continue;
                }
                let last_certain = from(routes.way_to(node).into_iter().take_while(is_usable).last(), node.0);
                let gap = self.code_of(Hop::Gap, last_certain.module, returns_to, node);
                calls.extend([(last_certain, gap, count), (after(gap), callee, count)]);
            }
        }
        calls
    }

    fn counts_by<K: Eq + std::hash::Hash>(
        &self,
        calls: &[Call],
        key_of: impl Fn(&Call) -> K,
    ) -> IndexMap<K, Counts, FxBuildHasher> {
        let mut counts: IndexMap<K, Counts, _> = IndexMap::default();
        for (call, &callee) in calls.iter().zip(&self.callees) {
            if let Some(callee) = callee {
                let count = counts.entry(key_of(call)).or_default().entry(callee).or_default();
                *count = count.saturating_add(call.count);
            }
        }
        counts
    }

    /// A gap belongs to the `module` of its caller.
    fn code_of(&mut self, hop: Hop, module: ModuleId, returns_to: Code, before: Node) -> Code {
        let (stand_in, module) = match hop {
            Hop::Through((module, _), Some(end)) => return Code::at(module, end - 1),
            Hop::Through(node, None) => (StandIn::Within(node), node.0),
            Hop::Gap => (StandIn::Gap { before, returns_to }, module),
        };
        let next = Code::at(module, FIRST_STAND_IN + self.stand_ins.len() as u64);
        *self.stand_ins.entry(stand_in).or_insert(next)
    }
}

/// The return address of a call whose last byte is `code`.
fn after(code: Code) -> Code {
    Code::at(code.module, code.start.wrapping_add(1))
}

/// Takes the counted threads' calls out of the capture, and gives the calls that the programmer wrote. A jump to the
/// start of another function is a tail call. A call to a stub of the PLT is a call to the function that the stub jumps
/// to. What the loader does in between is no call of that function.
fn take_counted_calls(capture: &mut Capture, reader: &CodeReader) -> Vec<Call> {
    let threads: FxHashSet<_> = capture.jumps.iter().map(|jump| jump.thread).collect();
    let mut calls: Vec<_> = capture.calls.extract_if(.., |call| threads.contains(&call.thread)).collect();
    let caller_of =
        |call: &Call| reader.node_at(Code::at(call.returns_to.module, call.returns_to.start.wrapping_sub(1)));
    let is_in_plt =
        |code: Code| reader.placement(code.module).binary.plt_sections().any(|it| it.span.contains(&code.start));

    // Processes may bind one stub to different functions.
    let mut bindings = FxHashMap::default();
    for jump in &capture.jumps {
        let Some(from) = caller_of(jump).filter(|&from| Some(from) != reader.node_at(jump.callee)) else { continue };
        if is_in_plt(jump.returns_to) || reader.is_stub(from) {
            if !is_in_plt(jump.callee) && reader.is_stub(from) {
                bindings.extend([((Some(jump.thread), from), jump.callee), ((None, from), jump.callee)]);
            }
        } else if jump.count > 0 && starts_a_body(reader, jump.callee) && !leaves_the_loader(reader, jump) {
            calls.push(*jump);
        }
    }
    for call in &mut calls {
        let bound = |stub: Node| bindings.get(&(Some(call.thread), stub)).or(bindings.get(&(None, stub))).copied();
        call.callee = reader.node_at(call.callee).and_then(bound).unwrap_or(call.callee);
    }
    calls.retain(|call| !is_resolver(reader, call.callee));
    calls
}

fn starts_a_body(reader: &CodeReader, code: Code) -> bool {
    reader.placement(code.module).body_starting_at(code.start).is_some()
}

fn leaves_the_loader(reader: &CodeReader, jump: &Call) -> bool {
    reader.is_loader(jump.returns_to.module) && jump.callee.module != jump.returns_to.module
}

/// It has the name of the function whose code it chooses, such as `strlen`.
fn is_resolver(reader: &CodeReader, code: Code) -> bool {
    let symbols = reader.placement(code.module).binary.symbols_in(span_at(code.start, 1));
    symbols.iter().any(|symbol| symbol.kind == SymbolKind::Resolver)
}
