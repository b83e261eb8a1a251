//! `--exact`: gprof's layout filled with the profiler's placement of samples and calls.

use super::rows::{ArcSums, Attribution, Role, Row, RowId, Rows, locate};
use super::select::{Filters, SymspecsByListing};
use crate::load::{ProfiledProgram, capture_of_sum};
use crate::model::capture::ModuleId;
use crate::symbols::fit::Fit;
use crate::symbols::symbolize::{LinkedBodyId, Placement};

/// A row for each body, as symspecs narrow them, and with the calls found in the code if `add_static_calls`.
pub fn attribute<'a>(
    program: &ProfiledProgram<'a>,
    symspecs: &SymspecsByListing,
    add_static_calls: bool,
) -> (Attribution<'a>, Filters) {
    let ProfiledProgram { binary, debug, gmon, .. } = program;
    let capture = capture_of_sum(program, Fit::of(binary, gmon));
    let placement = Placement::new(&capture, ModuleId::new(0), binary, debug);
    let mut arcs = ArcSums::default();
    for (caller, callee, count) in placement.calls(&capture) {
        arcs.add(row_of(caller), row_of(callee), count);
    }
    if add_static_calls {
        add_calls_in_the_code(&mut arcs, &placement);
    }
    let (functions, total) = (rows(&placement), capture.total_samples() as f64);
    let mut attribution = Attribution { functions, arcs: arcs.finish(), blocks: Vec::new(), total };
    if symspecs.needs_locations() {
        locate(&mut attribution.functions, |code| debug.lines(code), |_, _| true);
    }
    let filters = symspecs.resolve(&attribution.functions, binary.has_underscore_prefix(), |_, _| ());
    narrow(&mut attribution, &filters);
    (attribution, filters)
}

fn row_of(body: LinkedBodyId) -> RowId {
    RowId::from_raw(body.raw())
}

fn rows<'a>(placement: &Placement<'_, 'a>) -> Rows<'a> {
    let mut rows = Rows::with_capacity(placement.bodies.len());
    for ((id, body), samples) in placement.bodies.iter_enumerated().zip(placement.samples_of_bodies()) {
        let role = if placement.has_a_name(id) { Role::Function } else { Role::Remainder };
        rows.push(Row { samples, is_static: body.is_static, ..Row::new(body.name, body.address, role) });
    }
    rows
}

fn add_calls_in_the_code(arcs: &mut ArcSums, placement: &Placement) {
    for (span, caller) in placement.owners.entries() {
        for call in placement.binary.direct_calls(span.clone()) {
            if let Some(callee) = placement.body_starting_at(call.target) {
                arcs.add(row_of(*caller), row_of(callee), 0);
            }
        }
    }
}

fn narrow(attribution: &mut Attribution, filters: &Filters) {
    let left_out: Vec<_> = attribution.functions.indices().filter(|&id| !filters.flat.admits(id)).collect();
    for &id in &left_out {
        attribution.functions[id].samples = 0.0;
    }
    if !left_out.is_empty() {
        attribution.total = attribution.functions.iter().map(|function| function.samples).sum();
    }
    attribution.arcs.retain(|arc| filters.admit_arc(arc.caller, arc.callee));
}
