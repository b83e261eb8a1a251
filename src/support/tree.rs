//! Trees given as a list in which a parent comes before its children.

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

    #[test]
    fn a_key_beneath_itself_is_passed_over() {
        let (parents, keys) = ([None, Some(0), Some(0), Some(1), Some(2), None], [0, 1, 2, 1, 1, 0]);
        let tree = DepthFirst::new(parents.into_iter());
        let found: Vec<_> = tree.outermost(3, |node| Some(keys[node])).collect();
        assert_eq!(found, [(0, 0), (1, 1), (2, 2), (4, 1), (5, 0)]);
    }
}
