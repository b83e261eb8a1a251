//! Suggested link orders (`-r` and `-R`), by call-chain clustering (Ottoni and Maher, CGO 2017).

use std::io::{self, Write};

use index_vec::IndexVec;
use indexmap::IndexSet;
use rustc_hash::FxHashMap;

use super::layout::Report;
use crate::gprof::rows::{Role, RowId};
use crate::symbols::binary::NmLine;

/// Beyond about this many functions, members of a cluster no longer share pages.
const MAX_CLUSTER: usize = 256;

impl Report<'_, '_> {
    pub fn write_function_order(&self, out: &mut impl Write) -> io::Result<()> {
        let name = |id: RowId| self.attribution.functions[id].name.bytes();
        self.link_order().into_iter().try_for_each(|id| out.write_all(&[name(id), b"\n"].concat()))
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

    /// Dense clusters come first.
    fn link_order(&self) -> Vec<RowId> {
        let mut clusters: Vec<_> =
            self.clusters().into_iter().map(|cluster| (self.density(&cluster), cluster)).collect();
        clusters.sort_by(|(a, _), (b, _)| b.0.total_cmp(&a.0).then(b.1.total_cmp(&a.1)));
        clusters.into_iter().flat_map(|(_, cluster)| cluster).collect()
    }

    /// From the hottest down, each function's cluster joins that of its most frequent caller.
    fn clusters(&self) -> Vec<Vec<RowId>> {
        let mut leaders: IndexVec<RowId, RowId> = IndexVec::new();
        let mut clusters: IndexVec<RowId, Vec<RowId>> = IndexVec::new();
        for (id, row) in self.attribution.functions.iter_enumerated() {
            // Under -l, a line stands for its function.
            leaders.push(match leaders.last() {
                Some(&function) if row.role == Role::Line => function,
                _ => id,
            });
            clusters.push(if matches!(row.role, Role::Function | Role::Label) { vec![id] } else { Vec::new() });
        }
        for callee in self.by_self_time() {
            let Some(caller) = self.most_frequent_caller(callee) else { continue };
            let (front, back) = (leaders[leaders[caller]], leaders[callee]);
            if front != back && clusters[front].len() + clusters[back].len() <= MAX_CLUSTER {
                for member in std::mem::take(&mut clusters[back]) {
                    leaders[member] = front;
                    clusters[front].push(member);
                }
            }
        }
        clusters.into_iter().filter(|cluster| !cluster.is_empty()).collect()
    }

    fn most_frequent_caller(&self, callee: RowId) -> Option<RowId> {
        let arcs = self.graph.arcs_to(callee).iter().map(|&arc| self.attribution.arcs[arc]);
        arcs.filter(|arc| arc.count > 0 && arc.caller != callee).max_by_key(|arc| arc.count).map(|arc| arc.caller)
    }

    /// The mean samples and calls of its members.
    fn density(&self, cluster: &[RowId]) -> (f64, f64) {
        let (mut samples, mut calls) = (0.0, 0.0);
        for &member in cluster {
            samples += self.graph.nodes[member].time.own;
            calls += self.graph.nodes[member].calls as f64;
        }
        (samples / cluster.len() as f64, calls / cluster.len() as f64)
    }
}
