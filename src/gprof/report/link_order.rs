//! Suggested link orders (`-r` and `-R`), by call-chain clustering (Ottoni and Maher, CGO 2017).

use std::io::{self, Write};

use index_vec::IndexVec;
use indexmap::IndexSet;
use rustc_hash::FxHashMap;

use super::Report;
use crate::binary::NmLine;
use crate::gprof::rows::{Role, RowId};

/// Beyond about this many functions, members of a cluster no longer share pages.
const MAX_CLUSTER: usize = 256;

impl Report<'_, '_> {
    pub fn write_function_order(&self, out: &mut impl Write) -> io::Result<()> {
        self.link_order()
            .iter()
            .try_for_each(|&id| out.write_all(&[self.attribution.functions[id].name.bytes(), b"\n"].concat()))
    }

    /// Each file stands where its first function does.
    pub fn write_file_order(&self, out: &mut impl Write, map: &[NmLine]) -> io::Result<()> {
        let definitions = map.iter().rev().filter(|line| matches!(line.letter, b'T' | b't' | b'W'));
        let file_of: FxHashMap<_, _> = definitions.map(|line| (line.name, line.file)).collect();
        let used = self.link_order().into_iter().filter(|&id| self.graph.is_active(id));
        let used = used.filter_map(|id| file_of.get(self.attribution.functions[id].name.bytes()).copied());
        let files: IndexSet<_> = used.chain(map.iter().map(|line| line.file)).collect();
        files.iter().try_for_each(|&file| out.write_all(&[file, b"\n"].concat()))
    }

    /// From the hottest down, each function's cluster joins that of its most frequent caller. Dense clusters come first.
    fn link_order(&self) -> Vec<RowId> {
        let (functions, arcs) = (&self.attribution.functions, &self.attribution.arcs);
        // Under -l, a line stands for its function.
        let mut leaders: IndexVec<RowId, RowId> = IndexVec::with_capacity(functions.len());
        for (id, function) in functions.iter_enumerated() {
            leaders.push(leaders.last().copied().filter(|_| function.role == Role::Line).unwrap_or(id));
        }
        let is_function = |id: &RowId| matches!(functions[*id].role, Role::Function | Role::Label);
        let mut clusters: IndexVec<RowId, Vec<RowId>> =
            functions.indices().map(|id| Some(id).into_iter().filter(is_function).collect()).collect();
        for callee in self.by_self_time() {
            let calls = self
                .graph
                .arcs_to(callee)
                .iter()
                .map(|&arc| arcs[arc])
                .filter(|arc| arc.count > 0 && arc.caller != callee);
            let Some(heaviest) = calls.max_by_key(|arc| arc.count) else { continue };
            let (front, back) = (leaders[leaders[heaviest.caller]], leaders[callee]);
            if front != back && clusters[front].len() + clusters[back].len() <= MAX_CLUSTER {
                let moved = std::mem::take(&mut clusters[back]);
                moved.iter().for_each(|&member| leaders[member] = front);
                clusters[front].extend(moved);
            }
        }
        let density = |cluster: &[RowId]| {
            let nodes = cluster.iter().map(|&id| &self.graph.nodes[id]);
            let (samples, calls) =
                nodes.fold((0.0, 0.0), |(samples, calls), node| (samples + node.time.own, calls + node.calls as f64));
            (samples / cluster.len() as f64, calls / cluster.len() as f64)
        };
        let mut clusters: Vec<_> = clusters
            .into_iter()
            .filter(|cluster| !cluster.is_empty())
            .map(|cluster| (density(&cluster), cluster))
            .collect();
        clusters.sort_by(|(a, _), (b, _)| b.0.total_cmp(&a.0).then(b.1.total_cmp(&a.1)));
        clusters.into_iter().flat_map(|(_, cluster)| cluster).collect()
    }
}
