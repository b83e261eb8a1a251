//! The lines that show a tree's shape in a column of names.

/// Deeper rows are indented no further, and give their depth instead.
const MAX_INDENT: usize = 24;

/// What goes before each row's name. The rows are in reading order, and a root has depth 0.
pub fn branch_marks(depths: &[usize]) -> Vec<String> {
    // For each level, whether a later row continues it. Reading upwards, that is known.
    let mut continues: Vec<bool> = Vec::new();
    let mut marks = Vec::with_capacity(depths.len());
    for &depth in depths.iter().rev() {
        continues.resize(depth, false);
        let Some((has_sibling, outer)) = continues.split_last_mut() else {
            marks.push(String::new());
            continue;
        };
        let stem: String =
            outer.iter().take(MAX_INDENT).map(|&continues| if continues { "│ " } else { "  " }).collect();
        let number = if outer.len() > MAX_INDENT { format!("[{depth}] ") } else { String::new() };
        marks.push(stem + if *has_sibling { "├ " } else { "└ " } + &number);
        *has_sibling = true;
    }
    marks.reverse();
    marks
}

#[cfg(test)]
mod tests {
    use super::branch_marks;

    #[test]
    fn lines_run_on_to_later_siblings_only() {
        assert_eq!(branch_marks(&[0, 1, 2, 1, 2, 0, 1]), ["", "├ ", "│ └ ", "└ ", "  └ ", "", "└ "]);
    }
}
