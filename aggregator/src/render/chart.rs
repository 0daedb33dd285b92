//! Draws curves with Braille characters, each of which is two dots wide and four high.

use console::{Term, style};
use gpuwatch_model::units;
use gpuwatch_proto::{Curve, Point};
use gpuwatch_server::words::harmless_line;

use super::curves::thinning;

const ROWS: usize = 8;
const LABEL_WIDTH: usize = 10;
const WIDTHS: (usize, usize) = (40, 120);
const DEFAULT_WIDTH: usize = 80;
/// The bit of each dot in a Braille character, by row and column.
const DOTS: [[u8; 2]; 4] = [[0x01, 0x08], [0x02, 0x10], [0x04, 0x20], [0x40, 0x80]];

/// A drawing's size, of one character or more each way, and the values at its edges.
pub struct Grid {
    pub columns: usize,
    pub rows: usize,
    pub across: (f64, f64),
    pub up: (f64, f64),
}

impl Grid {
    /// The rows of a line through the points, and a baseline that marks those that are not finite.
    pub fn trace(&self, points: impl Iterator<Item = (f64, f64)>) -> (Vec<Vec<char>>, Vec<char>) {
        let mut cells = vec![vec![0_u8; self.columns]; self.rows];
        let mut baseline = vec!['─'; self.columns];
        let mut previous = None;
        for point in points {
            let dot = point.1.is_finite().then(|| self.dot(point));
            match dot {
                Some(dot) => between(previous.unwrap_or(dot), dot)
                    .for_each(|(x, y)| cells[y / 4][x / 2] |= DOTS[y % 4][x % 2]),
                None => baseline[self.cell(point).0] = '×',
            }
            previous = dot;
        }
        let braille = |bits: u8| {
            char::from_u32(0x2800 + u32::from(bits)).filter(|_| bits != 0).unwrap_or(' ')
        };
        (cells.into_iter().map(|row| row.into_iter().map(braille).collect()).collect(), baseline)
    }

    /// The column and row that a point falls in.
    pub fn cell(&self, point: (f64, f64)) -> (usize, usize) {
        let (x, y) = self.dot(point);
        (x / 2, y / 4)
    }

    fn dot(&self, (x, y): (f64, f64)) -> (usize, usize) {
        let height = self.rows * 4;
        (scale(x, self.across, self.columns * 2), height - 1 - scale(y, self.up, height))
    }
}

/// A curve's chart, after an empty line.
pub fn draw(curve: &Curve) -> String {
    format!("\n{}{}", title(curve), plot(curve, terminal_width() - LABEL_WIDTH - 3))
}

/// How wide a drawing may be.
pub fn terminal_width() -> usize {
    let width = Term::stdout().size_checked().map_or(DEFAULT_WIDTH, |(_, columns)| columns.into());
    width.clamp(WIDTHS.0, WIDTHS.1)
}

fn title(curve: &Curve) -> String {
    let last = curve.points.last().map_or("-".into(), |point| units::value(point.value));
    let whole = if curve.count == 1 { "1 point".into() } else { format!("{} points", curve.count) };
    let count = thinning(curve).unwrap_or(whole);
    let odd = if curve.points.iter().all(|point| point.value.is_finite()) {
        ""
    } else {
        ", × marks nan or inf"
    };
    let restarts = if curve.restarts.is_empty() { "" } else { ", ┴ marks a restart" };
    format!("{}  last {last}, {count}{odd}{restarts}\n", style(harmless_line(&curve.name)).bold())
}

/// Empty if there is no shape to show.
fn plot(Curve { points, restarts, .. }: &Curve, columns: usize) -> String {
    let finite = || points.iter().map(|point| point.value).filter(|value| value.is_finite());
    let (Some(low), Some(high), true) =
        (finite().reduce(f64::min), finite().reduce(f64::max), points.len() > 1)
    else {
        return String::new();
    };
    let (axis, positions) = x_axis(points);
    let (first, last) = (positions[0], positions[positions.len() - 1]);
    let rows = if low < high { ROWS } else { 1 };

    let grid = Grid { columns, rows, across: (first, last), up: (low, high) };
    let values = points.iter().map(|point| point.value);
    let (cells, mut baseline) = grid.trace(positions.iter().copied().zip(values));
    for restart in restarts {
        let first_after = positions.get(points.partition_point(|point| point.index < *restart));
        first_after.into_iter().for_each(|at| baseline[grid.cell((*at, low)).0] = '┴');
    }

    let mut text = String::new();
    for (row, cells) in cells.iter().enumerate() {
        let label = [(0, high), (rows - 1, low)].into_iter().find(|(at, _)| *at == row);
        let (label, tick) =
            label.map_or((String::new(), '│'), |(_, value)| (units::value(value), '┤'));
        let dots = String::from_iter(cells);
        text += &format!("{label:>LABEL_WIDTH$} {tick}{}\n", style(dots.trim_end()).cyan());
    }
    let (start, end) = (format!("{axis} {first}"), last.to_string());
    let gap = columns.saturating_sub(start.len());
    text + &format!(
        "{0:LABEL_WIDTH$} └{1}\n{0:LABEL_WIDTH$}  {start}{end:>gap$}\n",
        "",
        String::from_iter(baseline)
    )
}

/// Steps or epochs where they only rise, and otherwise the points' order.
pub fn x_axis(points: &[Point]) -> (&'static str, Vec<f64>) {
    let rising = |position: fn(&Point) -> Option<f64>| {
        let positions: Vec<f64> = points.iter().map(position).collect::<Option<_>>()?;
        let distinct = positions.windows(2).filter(|pair| pair[0] < pair[1]).count() + 1;
        (positions.is_sorted() && distinct > 1 && distinct * 2 > points.len()).then_some(positions)
    };
    let steps = rising(|point| point.step.map(|step| step as f64)).map(|steps| ("step", steps));
    let epochs = || rising(|point| point.epoch).map(|epochs| ("epoch", epochs));
    steps
        .or_else(epochs)
        .unwrap_or_else(|| ("point", points.iter().map(|point| point.index as f64 + 1.0).collect()))
}

/// Which of `dots` places a value falls on.
fn scale(value: f64, (low, high): (f64, f64), dots: usize) -> usize {
    // Halves, so that the span of any two numbers is finite.
    let share = if low < high { (value / 2.0 - low / 2.0) / (high / 2.0 - low / 2.0) } else { 0.5 };
    ((share * (dots - 1) as f64).round() as usize).min(dots - 1)
}

fn between(from: (usize, usize), to: (usize, usize)) -> impl Iterator<Item = (usize, usize)> {
    let steps = from.0.abs_diff(to.0).max(from.1.abs_diff(to.1)).max(1);
    let along = move |from: usize, to: usize, step: usize| {
        (from * (steps - step) + to * step + steps / 2) / steps
    };
    (0..=steps).map(move |step| (along(from.0, to.0, step), along(from.1, to.1, step)))
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn curve(values: &[f64]) -> Curve {
        let point = |(index, value): (u64, &f64)| Point {
            value: *value,
            step: Some(index * 10),
            index,
            ..Point::default()
        };
        Curve { points: (0..).zip(values).map(point).collect(), ..Curve::default() }
    }

    #[test]
    fn a_chart_shows_its_range_its_restarts_and_where_values_are_not_finite() {
        let curve = Curve { restarts: vec![3], ..curve(&[4.0, 2.0, f64::NAN, 1.0, 0.5]) };
        let chart = console::strip_ansi_codes(&plot(&curve, 12)).into_owned();
        let lines: Vec<&str> = chart.lines().map(str::trim).collect();
        assert_eq!(lines[0], "4 ┤⢣");
        assert_eq!(lines[ROWS - 1], "0.5 ┤         ⠉⠢⢄");
        assert_eq!(lines[ROWS..], ["└──────×─┴───", "step 0    40"]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn any_values_fit_the_frame(values in prop::collection::vec(prop::num::f64::ANY, 0..50)) {
            let chart = plot(&curve(&values), 40);
            prop_assert!(chart.lines().count() <= ROWS + 2);
            prop_assert!(chart.lines().all(|line| console::measure_text_width(line) <= 40 + LABEL_WIDTH + 4));
        }
    }
}
