//! Draws a flame graph with its roots at the top, and moves within it.

use ratatui::buffer::Buffer;
use ratatui::crossterm::event::KeyCode;
use ratatui::layout::Rect;
use ratatui::style::{Color, Style};

use super::sheet::{Row, Sheet, clipped, key_of};

/// Of the terminal's 256, from red to yellow, and all light enough for black text.
const WARM_COLOURS: [u8; 8] = [209, 210, 214, 215, 216, 220, 221, 222];
const MATCH_COLOUR: u8 = 177;

/// The frame that an arrow leads to: the caller, the largest callee, or a neighbour at the same depth.
pub fn step(frames: &[Row], from: usize, key: KeyCode) -> Option<usize> {
    let depth = frames.get(from)?.depth;
    match key {
        KeyCode::Up | KeyCode::Char('k') => frames[..from].iter().rposition(|frame| frame.depth < depth),
        KeyCode::Left => frames[..from].iter().rposition(|frame| frame.depth == depth),
        KeyCode::Right => (from + 1..frames.len()).find(|&next| frames[next].depth == depth),
        _ => (frames.get(from + 1)?.depth > depth).then_some(from + 1),
    }
}

/// `top` is the depth of the first row. The frame at the cursor is drawn last, and gets a cell however narrow it is.
pub fn draw(
    buffer: &mut Buffer,
    area: Rect,
    sheet: &Sheet,
    [cursor, top]: [usize; 2],
    search: Option<&str>,
    has_colour: bool,
) {
    let frames = sheet.rows.iter().map(|frame| (frame, false)).chain(sheet.rows.get(cursor).map(|frame| (frame, true)));
    for (frame, is_at_cursor) in
        frames.filter(|(frame, _)| (top..top + usize::from(area.height)).contains(&frame.depth))
    {
        let [left, right] =
            [frame.extent.start, frame.extent.end].map(|part| (part * f64::from(area.width)).round() as u16);
        let left = left.min(area.width.saturating_sub(1));
        let width = usize::from(right.min(area.width).saturating_sub(left)).max(is_at_cursor.into());
        let is_match = search.is_some_and(|wanted| sheet.matches(frame, wanted));
        let colour =
            if is_match { MATCH_COLOUR } else { WARM_COLOURS[key_of(&frame.cells) as usize % WARM_COLOURS.len()] };
        let style = match (is_at_cursor, has_colour) {
            (true, _) => Style::reset().reversed().bold(),
            (false, true) => Style::new().black().bg(Color::Indexed(colour)),
            (false, false) if is_match => Style::new().underlined().bold(),
            (false, false) => Style::new().underlined(),
        };
        let text = format!("|{}{}", clipped(&frame.cells[0], 0, width.saturating_sub(1)), " ".repeat(width));
        buffer.set_stringn(area.x + left, area.y + (frame.depth - top) as u16, text, width, style);
    }
}
