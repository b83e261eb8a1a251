//! Directed graphs and trees over small numbers. Call chains can be a million deep, so nothing here recurses, and all
//! of it takes close to linear time. petgraph's versions do one or the other, and gprof's report depends on the order
//! of the search.

use super::grouped::Grouped;

const NONE: u32 = u32::MAX;

pub type Node = u32;

pub struct Graph {
    nodes: usize,
    successors: Grouped<Node>,
}

impl Graph {
    pub fn new(nodes: usize, edges: impl Iterator<Item = (Node, Node)> + Clone) -> Self {
        Self { nodes, successors: Grouped::new(nodes, edges.map(|(from, to)| (from as usize, to))) }
    }

    pub fn nodes(&self) -> usize {
        self.nodes
    }

    pub fn successors(&self, node: Node) -> &[Node] {
        self.successors.get(node as usize)
    }

    pub fn edges(&self) -> impl Iterator<Item = (Node, Node)> + Clone {
        (0..self.nodes as Node).flat_map(|from| self.successors(from).iter().map(move |&to| (from, to)))
    }

    /// Visits each strongly connected component after all those that it leads to, with its members in the order of
    /// discovery. This is the path-based algorithm. It starts from each node in turn and takes the last edge first.
    pub fn each_component(&self, mut visit: impl FnMut(&[Node])) {
        const FINISHED: u32 = NONE - 1;
        let mut places = vec![NONE; self.nodes];
        let mut unfinished: Vec<Node> = Vec::new();
        let mut component_starts: Vec<u32> = Vec::new();
        // The current path, with the edges that each node has left to follow.
        let mut path: Vec<(Node, &[Node])> = Vec::new();
        for root in 0..self.nodes as Node {
            let mut next = Some(root);
            loop {
                if let Some(node) = next.take() {
                    let place = &mut places[node as usize];
                    if *place == NONE {
                        *place = unfinished.len() as u32;
                        component_starts.push(*place);
                        unfinished.push(node);
                        path.push((node, self.successors(node)));
                    }
                    while component_starts.pop_if(|start| *start > *place).is_some() {}
                }
                let Some((node, edges_left)) = path.last_mut() else { break };
                next = edges_left.split_off_last().copied();
                if next.is_some() {
                    continue;
                }
                if let Some(start) = component_starts.pop_if(|start| *start == places[*node as usize]) {
                    visit(&unfinished[start as usize..]);
                    for member in unfinished.drain(start as usize..) {
                        places[member as usize] = FINISHED;
                    }
                }
                path.pop();
            }
        }
    }

    /// Each node that `roots` lead to, with the place in this list of its immediate dominator: the nearest node that
    /// lies on every path from a root to it. A dominator comes earlier. This is Lengauer and Tarjan's algorithm.
    pub fn dominators(&self, roots: &[Node]) -> Vec<(Node, Option<usize>)> {
        let search = Search::new(self, roots);
        let count = search.parents.len();
        let mut forest = Forest::new(count);
        let mut dominators = vec![0; count];
        // For each number, a linked list of the nodes that it semidominates.
        let (mut first_waiting, mut next_waiting) = (vec![NONE; count], vec![NONE; count]);
        for node in (1..count).rev() {
            for &predecessor in search.predecessors.get(node) {
                let lowest = forest.lowest_above(predecessor as usize);
                forest.semi[node] = forest.semi[node].min(forest.semi[lowest]);
            }
            next_waiting[node] = std::mem::replace(&mut first_waiting[forest.semi[node] as usize], node as u32);
            let parent = search.parents[node];
            forest.ancestors[node] = parent;
            let mut waiting = std::mem::replace(&mut first_waiting[parent as usize], NONE);
            while waiting != NONE {
                let child = waiting as usize;
                let lowest = forest.lowest_above(child);
                dominators[child] = if forest.semi[lowest] < forest.semi[child] { lowest } else { parent as usize };
                waiting = next_waiting[child];
            }
        }
        for node in 1..count {
            if dominators[node] != forest.semi[node] as usize {
                dominators[node] = dominators[dominators[node]];
            }
        }
        search.nodes.into_iter().zip(dominators).skip(1).map(|(node, above)| (node, above.checked_sub(1))).collect()
    }
}

/// The reachable nodes, numbered in depth-first order. Number 0 is an added node that leads to all the roots.
struct Search {
    nodes: Vec<Node>,
    parents: Vec<u32>,
    predecessors: Grouped<u32>,
}

impl Search {
    fn new(graph: &Graph, roots: &[Node]) -> Self {
        let (mut nodes, mut parents, mut edges) = (vec![NONE], vec![0], Vec::new());
        let mut numbers = vec![NONE; graph.nodes];
        let mut path = vec![(0, roots)];
        while let Some((parent, edges_left)) = path.last_mut() {
            let parent = *parent;
            let Some(&node) = edges_left.split_off_first() else {
                path.pop();
                continue;
            };
            let number = &mut numbers[node as usize];
            if *number == NONE {
                *number = nodes.len() as u32;
                nodes.push(node);
                parents.push(parent);
                path.push((*number, graph.successors(node)));
            }
            edges.push((*number, parent));
        }
        let predecessors = Grouped::new(nodes.len(), edges.iter().map(|&(to, from)| (to as usize, from)));
        Self { nodes, parents, predecessors }
    }
}

/// The part of the search tree that has been processed, with its paths compressed.
struct Forest {
    semi: Vec<u32>,
    ancestors: Vec<u32>,
    lowest: Vec<u32>,
    path: Vec<usize>,
}

impl Forest {
    fn new(count: usize) -> Self {
        let numbers: Vec<u32> = (0..count as u32).collect();
        Self { semi: numbers.clone(), ancestors: vec![NONE; count], lowest: numbers, path: Vec::new() }
    }

    /// The node with the least semidominator on the way from `start` up to its root.
    fn lowest_above(&mut self, start: usize) -> usize {
        let mut node = start;
        while self.ancestors[node] != NONE && self.ancestors[self.ancestors[node] as usize] != NONE {
            self.path.push(node);
            node = self.ancestors[node] as usize;
        }
        while let Some(node) = self.path.pop() {
            let ancestor = self.ancestors[node] as usize;
            if self.semi[self.lowest[ancestor] as usize] < self.semi[self.lowest[node] as usize] {
                self.lowest[node] = self.lowest[ancestor];
            }
            self.ancestors[node] = self.ancestors[ancestor];
        }
        self.lowest[start] as usize
    }
}

/// The nodes in depth-first order, so that a node and all beneath it are one stretch.
pub struct DepthFirst {
    /// Each node, with the place where its stretch ends.
    nodes: Vec<(u32, u32)>,
}

impl DepthFirst {
    pub fn new(parents: impl DoubleEndedIterator<Item = Option<usize>> + ExactSizeIterator + Clone) -> Self {
        let mut sizes = vec![1; parents.len()];
        for (node, parent) in parents.clone().enumerate().rev() {
            if let Some(parent) = parent {
                sizes[parent] += sizes[node];
            }
        }
        let mut nodes = vec![(0, 0); sizes.len()];
        // Where the next root goes, and each node's next child.
        let (mut next_root, mut next_child) = (0, Vec::with_capacity(sizes.len()));
        for (node, parent) in parents.enumerate() {
            let next = parent.map_or(&mut next_root, |parent| &mut next_child[parent]);
            let start = std::mem::replace(next, *next + sizes[node]);
            next_child.push(start + 1);
            nodes[start as usize] = (node as u32, start + sizes[node]);
        }
        Self { nodes }
    }

    /// The nodes that lie beneath no other with the same key, each with its key. Keys are below `keys`.
    pub fn outermost(
        &self,
        keys: usize,
        key_of: impl Fn(usize) -> Option<usize>,
    ) -> impl Iterator<Item = (usize, usize)> {
        let mut covered_until = vec![0; keys];
        self.nodes.iter().zip(0..).filter_map(move |(&(node, end), place)| {
            let key = key_of(node as usize)?;
            if place < covered_until[key] {
                return None;
            }
            covered_until[key] = end;
            Some((node as usize, key))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use rand::rngs::StdRng;
    use rand::{RngExt, SeedableRng};

    fn reached_without(graph: &Graph, roots: &[Node], removed: Node) -> Vec<Node> {
        let (mut reached, mut pending) = (Vec::new(), roots.to_vec());
        while let Some(node) = pending.pop() {
            if node != removed && !reached.contains(&node) {
                reached.push(node);
                pending.extend(graph.successors(node));
            }
        }
        reached
    }

    #[test]
    fn a_dominator_is_a_node_whose_removal_cuts_another_off() {
        let mut random = StdRng::seed_from_u64(1);
        for _ in 0..300 {
            let edges: Vec<_> = (0..18).map(|_| (random.random_range(0..12), random.random_range(0..12))).collect();
            let (graph, roots) = (Graph::new(12, edges.into_iter()), [0, 1]);
            let tree = graph.dominators(&roots);
            assert_eq!(tree.len(), reached_without(&graph, &roots, NONE).len());
            for &(node, above) in &tree {
                let found: Vec<_> = std::iter::successors(above, |&at| tree[at].1).map(|at| tree[at].0).collect();
                for other in (0..12).filter(|&other| other != node) {
                    assert_eq!(found.contains(&other), !reached_without(&graph, &roots, other).contains(&node));
                }
            }
        }
    }

    #[test]
    fn components_come_after_those_that_they_lead_to() {
        let mut found = Vec::new();
        Graph::new(4, [(0, 2), (2, 1), (1, 2), (1, 3)].into_iter()).each_component(|it| found.push(it.to_vec()));
        assert_eq!(found, [vec![3], vec![2, 1], vec![0]]);
    }

    #[test]
    fn a_key_beneath_itself_is_passed_over() {
        let (parents, keys) = ([None, Some(0), Some(0), Some(1), Some(2), None], [0, 1, 2, 1, 1, 0]);
        let tree = DepthFirst::new(parents.into_iter());
        let found: Vec<_> = tree.outermost(3, |node| Some(keys[node])).collect();
        assert_eq!(found, [(0, 0), (1, 1), (2, 2), (4, 1), (5, 0)]);
    }
}
