//! Items gathered under small numbers, in one allocation.

pub struct Grouped<T> {
    starts: Vec<u32>,
    items: Vec<T>,
}

impl<T: Copy> Grouped<T> {
    /// Within a group, items keep their order.
    pub fn new(groups: usize, keyed: impl Iterator<Item = (usize, T)> + Clone) -> Self {
        let mut starts = vec![0; groups + 2];
        keyed.clone().for_each(|(group, _)| starts[group + 2] += 1);
        (2..starts.len()).for_each(|group| starts[group] += starts[group - 1]);
        let mut items: Vec<T> = keyed.clone().map(|(_, item)| item).collect();
        for (group, item) in keyed {
            items[starts[group + 1] as usize] = item;
            starts[group + 1] += 1;
        }
        Self { starts, items }
    }

    pub fn get(&self, group: usize) -> &[T] {
        &self.items[self.starts[group] as usize..self.starts[group + 1] as usize]
    }
}
