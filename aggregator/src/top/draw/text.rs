//! Styled text. Every span is made here, which is where it is made harmless.

use std::mem;

use console::truncate_str;
use gpuwatch_server::words::harmless_line;
use ratatui::{style::Style, text};

use crate::render::history::{BARS, mean};

pub type Line = text::Line<'static>;
pub type Span = text::Span<'static>;

// The terminal's own colours, so that they suit its theme.
pub const PLAIN: Style = Style::new();
pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dim();
pub const GOOD: Style = Style::new().green();
pub const WARNING: Style = Style::new().yellow();
pub const FAULT: Style = Style::new().red();
pub const DATA: Style = Style::new().cyan();
/// A screenful of solid bars would outshine the words.
pub const BAR: Style = DATA.dim();

pub fn span(text: impl AsRef<str>, style: Style) -> Span {
    Span::styled(harmless_line(text.as_ref()), style)
}

pub fn gap(width: usize) -> Span {
    Span::raw(" ".repeat(width))
}

/// What is unknown shows as a dash.
pub fn known(text: Option<impl AsRef<str>>) -> Span {
    text.map_or(span("-", DIM), |text| span(text, PLAIN))
}

/// Those that are not empty, two spaces apart.
pub fn spaced(spans: impl IntoIterator<Item = Span>) -> Line {
    let spans = spans.into_iter().filter(|span| !span.content.is_empty());
    spans.flat_map(|span| [gap(2), span]).skip(1).collect()
}

/// No wider than `width`, with an ellipsis. It is cut between words if it can be, as half a
/// number misleads.
pub fn cut(line: Line, width: usize) -> Line {
    if line.width() <= width {
        return line;
    }
    let (mut room, mut kept) = (width, Line::default());
    for mut span in line.spans {
        if span.width() >= room {
            let mut start = truncate_str(&span.content, room.saturating_sub(1), "").into_owned();
            if !span.content[start.len()..].starts_with(' ') {
                let space = start.rfind(' ').filter(|at| *at >= start.len() / 2);
                start.truncate(space.map_or(start.len(), |at| at + 1));
            }
            span.content = if room > 0 { (start + "…").into() } else { "".into() };
            kept.push_span(span);
            break;
        }
        room -= span.width();
        kept.push_span(span);
    }
    kept
}

/// Exactly `width` wide.
pub fn fit(line: Line, width: usize) -> Line {
    let mut line = cut(line, width);
    line.push_span(gap(width.saturating_sub(line.width())));
    line
}

/// Broken at spaces, or anywhere in a long word.
pub fn wrap(text: &str, style: Style, width: usize) -> Vec<Line> {
    let (mut lines, mut line, mut used) = (Vec::new(), String::new(), 0);
    for char in harmless_line(text).chars() {
        let size = if char.is_ascii() { 1 } else { Span::raw(char.to_string()).width() };
        if used + size > width && !line.is_empty() {
            let space = line.rfind(' ').filter(|at| *at > line.len() / 2 && char != ' ');
            let rest = line.split_off(space.map_or(line.len(), |at| at + 1));
            used = Span::raw(rest.clone()).width();
            lines.push(mem::replace(&mut line, rest));
            if char == ' ' {
                continue;
            }
        }
        line.push(char);
        used += size;
    }
    lines.into_iter().chain([line]).map(|line| Span::styled(line, style).into()).collect()
}

/// Wrapped to `rows` lines at most, the last of which is cut.
pub fn excerpt(text: &str, style: Style, width: usize, rows: usize) -> Vec<Line> {
    let mut lines = wrap(text, style, width);
    let rest = lines.split_off(lines.len().min(rows).saturating_sub(1));
    let rest = Vec::from_iter(rest.iter().map(|line| line.to_string().trim_end().to_owned()));
    lines.push(cut(span(rest.join(" "), style).into(), width));
    lines
}

/// Never the full block, which would merge with the row above.
pub fn bar(percent: f64) -> char {
    BARS[((percent / 100.0 * 6.0).round() as usize).min(6)]
}

/// The mean of some `Gpu.sparkline`s, the newest at the right. A gap is blank.
pub fn sparkline(all: &[&[u8]], width: usize) -> String {
    let length = all.iter().map(|readings| readings.len()).max().unwrap_or(0).max(width);
    let cell = |back: usize| {
        let (near, far) = (back * length / width, (back + 1) * length / width);
        let readings = all.iter().flat_map(|it| it.iter().rev().take(far).skip(near));
        mean(readings.filter(|it| **it <= 100).map(|it| (f64::from(*it), 1.0))).map_or(' ', bar)
    };
    (0..width).rev().map(cell).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sparkline_ends_now_and_tells_a_gap_from_idleness() {
        assert_eq!(sparkline(&[&[0, 255, 100]], 5), "  ▁ ▇");
        assert_eq!(sparkline(&[&[0, 0, 0, 100, 255, 100]], 3), "▁▄▇");
        assert_eq!(sparkline(&[&[0, 0], &[100]], 2), "▁▄");
    }

    #[test]
    fn text_is_cut_and_wrapped_by_its_width_on_screen() {
        let line = || spaced([span("ab", BOLD), span("模型x", PLAIN)]);
        let fitted = [0, 2, 6, 7, 9, 10].map(|width| fit(line(), width).to_string());
        assert_eq!(fitted, ["", "a…", "ab  … ", "ab  模…", "ab  模型x", "ab  模型x "]);

        assert_eq!(cut(span("loss=0.25 lr=3e-4", PLAIN).into(), 16).to_string(), "loss=0.25 …");

        let lines = excerpt("one two three four five", PLAIN, 10, 2);
        assert_eq!(Vec::from_iter(lines.iter().map(Line::to_string)), ["one two ", "three …"]);

        let lines = wrap("python a.py --name=模型模型模型", PLAIN, 10);
        let lines = Vec::from_iter(lines.iter().map(Line::to_string));
        assert_eq!(lines, ["python ", "a.py --nam", "e=模型模型", "模型"]);
    }
}
