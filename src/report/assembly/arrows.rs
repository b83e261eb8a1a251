//! Draws jumps as arrows in a margin beside the rows of a listing.

/// More lines side by side cannot be followed, and take the room of the code.
const MAX_LANES: usize = 5;
/// A longer arrow is no help on any screen, and would keep shorter ones out of its lane.
const MAX_ROWS: usize = 120;

/// The margin of each of `rows` rows, all of one width. Each jump leads from one row to another. Shorter ones lie
/// nearer the code, and one that finds no room is not drawn.
pub fn margins(rows: usize, jumps: &[(usize, usize)]) -> Vec<String> {
    let mut jumps: Vec<_> = jumps.iter().copied().filter(|(from, to)| from.abs_diff(*to) <= MAX_ROWS).collect();
    jumps.sort_by_key(|(from, to)| from.abs_diff(*to));
    // Each row's cells from the code outwards: first that of the arrow's head, and then one for each lane.
    let mut cells = vec![[' '; 1 + MAX_LANES]; rows];
    let mut lanes_used = 0;
    for (from, to) in jumps {
        let (top, bottom) = (from.min(to), from.max(to));
        let is_free = |&lane: &usize| cells[top..=bottom].iter().all(|row| matches!(row[lane], ' ' | '─'));
        let Some(lane) = (1..=MAX_LANES).find(is_free) else { continue };
        lanes_used = lanes_used.max(lane);
        cells[top..=bottom].iter_mut().for_each(|row| row[lane] = '│');
        for (end, corner) in [(top, '┌'), (bottom, '└')] {
            cells[end][lane] = corner;
            cells[end][..lane].iter_mut().for_each(|cell| *cell = crossed(*cell));
        }
        cells[to][0] = '>';
    }
    let width = if lanes_used == 0 { 0 } else { 1 + lanes_used };
    cells.iter().map(|row| row[..width].iter().rev().collect()).collect()
}

/// A cell with a horizontal line through it.
fn crossed(cell: char) -> char {
    match cell {
        ' ' => '─',
        '│' => '┼',
        '┌' => '┬',
        '└' => '┴',
        other => other,
    }
}

#[cfg(test)]
mod tests {
    use super::margins;

    #[test]
    fn an_inner_jump_lies_nearer_the_code() {
        assert_eq!(margins(6, &[(4, 0), (1, 3)]), ["┌─>", "│┌─", "││ ", "│└>", "└──", "   "]);
    }

    #[test]
    fn jumps_to_one_place_share_its_head() {
        assert_eq!(margins(3, &[(1, 0), (2, 0)]), ["┌┬>", "│└─", "└──"]);
    }
}
