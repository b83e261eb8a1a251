//! Reads the hot code, asks for each kind of cause, and finds the user's line for what turns up.

use index_vec::{IndexVec, index_vec};
use itertools::Itertools;

use super::cause::{Cause, Evidence, Finding, is_enough};
use super::{division, io, registers, stride, teams, unoptimized};
use crate::load::{Analysis, Disassembler, Disassembly};
use crate::model::profile::{BodyId, FunctionId, Profile, Role, SourceLine};
use crate::model::sample::Activity;
use crate::model::view::View;
use crate::query::{Assembly, Total, counters_of};
use crate::support::Samples;
use crate::support::arena::Arena;

const MAX_CAUSES: usize = 3;

/// Those of the selected CPU time, the largest first. It reads the modules' files.
pub fn of(analysis: &Analysis) -> Vec<Cause> {
    let view = analysis.unfolded_view();
    let (profile, total, arena) = (view.profile, Total::of(&view).samples, Arena::default());
    let is_cpu_time = view.metric.is_time() && view.metric.counts_samples;
    let is_another_build = analysis.notes.iter().any(|note| note.code == "mismatched-binary");
    if !is_cpu_time || is_another_build || !is_enough(total, total) {
        return Vec::new();
    }
    let (running, mut disassembler) = (in_user_mode(&view), Disassembler::new(&arena, profile, false));
    let bodies = users_bodies(&running);
    let mut findings = Vec::from_iter(unoptimized::find(&running, &bodies, &mut disassembler));
    let subnormals = registers::subnormals(&view);
    let hot = bodies.iter().filter(|(_, samples)| is_enough(*samples, total)).map(|&(body, _)| body).collect_vec();
    // A processor that gmonr cannot decode has no code.
    for assembly in Assembly::of_each(&running, disassembler.read(&hot).unwrap_or_default()) {
        // The optimizer may yet hoist a division or swap two loops, and subnormal numbers can slow any arithmetic.
        let has_subnormals =
            subnormals.iter().any(|it| it.place.body == assembly.code.body && is_enough(it.samples, total));
        if !unoptimized::is_unoptimized(&assembly.code) && !has_subnormals {
            findings.extend(division::find(&assembly));
            findings.extend(stride::find(&assembly, &view));
        }
    }
    findings.extend(subnormals);
    findings.extend(registers::false_sharing(&view, |body, at| Some(disassembler.variable_at(body, at)?.short())));
    let counters = counters_of(analysis.saved.iter().flat_map(|saved| &saved.manifest.runs));
    findings.extend(io::find(&view, counters.read_bytes.unwrap_or(0)));
    findings.extend(teams::oversubscription(&view));
    findings.extend(teams::small_regions(&view));
    findings.retain(|finding| is_enough(finding.samples, total));
    findings.sort_by(|a, b| b.samples.total_cmp(&a.samples));
    let causes = findings.into_iter().filter_map(|finding| cause_of(finding, total, profile, &mut disassembler));
    causes.unique_by(|cause| (cause.code(), cause.function)).take(MAX_CAUSES).collect()
}

/// A page fault's samples lie on the instruction that caused it, and would be blamed on the one before.
fn in_user_mode<'p>(view: &View<'p>) -> View<'p> {
    let mut running = view.clone();
    running.samples.to_mut().retain(|sample| sample.activity == Activity::Running);
    running
}

/// Those of the user's modules that have samples, the hottest first.
fn users_bodies(view: &View) -> Vec<(BodyId, Samples)> {
    let profile = view.profile;
    let mut samples: IndexVec<BodyId, Samples> = index_vec![0.0; profile.bodies.len()];
    for sample in view.samples.iter() {
        samples[profile.sampled_frame(sample).body] += sample.weight;
    }
    let is_users = |body| profile.modules[profile.functions[profile.owner(body)].module].role == Role::Users;
    let bodies = samples.into_iter_enumerated().filter(|&(body, samples)| samples > 0.0 && is_users(body));
    bodies.sorted_by(|a, b| b.1.total_cmp(&a.1)).collect()
}

/// `None` if the user wrote none of the code there, and so could not apply the remedy.
fn cause_of(finding: Finding, total: Samples, profile: &Profile, disassembler: &mut Disassembler) -> Option<Cause> {
    let Finding { evidence, samples, place } = finding;
    let owner = profile.owner(place.body);
    let code = disassembler.read(&[place.body]).unwrap_or_default().pop();
    let instruction = code.as_ref().and_then(|code| Some((code, code.index_of(place.address)?)));
    let (function, line) = match instruction {
        Some((code, index)) => users_part(profile, code, index)?,
        None => (owner, profile.functions[owner].line.clone()),
    };
    let line = if evidence == Evidence::Unoptimized { profile.functions[function].line.clone() } else { line };
    let compilation = disassembler.compilation_of(place.body);
    Some(Cause { evidence, share: samples / total, function, line, instruction: place, compilation })
}

fn users_part(profile: &Profile, code: &Disassembly, index: usize) -> Option<(FunctionId, Option<SourceLine>)> {
    let (instruction, owner) = (&code.instructions[index], profile.owner(code.body));
    let mut line = instruction.line.clone();
    for call in instruction.inlined.iter() {
        let is_meant = |function: &FunctionId| {
            let function = &profile.functions[*function];
            (&function.name, &function.line) == (&call.name, &call.definition)
        };
        let mut in_body = profile.frames.iter().filter(|frame| frame.body == code.body).map(|frame| frame.function);
        if !call.is_system
            && let Some(function) = in_body.find(is_meant)
        {
            return Some((function, line));
        }
        line = call.call_site.clone();
    }
    (!profile.functions[owner].is_system).then_some((owner, line))
}
