//! A run's curves. Those that the server says belong together share a chart.

use gpuwatch_model::units;
use gpuwatch_proto::{Curve, Point};
use ratatui::style::Style;

use super::text::{BOLD, DATA, DIM, Line, PLAIN, fit, gap, spaced, span};
use crate::{
    render::chart::{Grid, x_axis},
    top::state::Options,
};

/// How each of a chart's curves is told apart. The first is a plain line.
const INKS: [(char, Style); 4] =
    [('⠤', DATA), ('o', Style::new().magenta()), ('+', Style::new().blue()), ('*', PLAIN)];
/// The columns from one mark on a line to the next, at least.
const MARK_SPACING: usize = 5;
const LEAST: (usize, usize) = (36, 7);
const MOST_ROWS: usize = 30;
const LABEL_WIDTH: usize = 6;
/// What smoothing keeps of the past at each point.
const INERTIA: f64 = 0.9;
/// A curve with fewer points has no noise to speak of.
const NOISY_POINTS: usize = 30;

/// Curves with an axis in common, each with its points' places on it.
struct Chart<'a> {
    axis: &'static str,
    curves: Vec<(&'a Curve, Vec<f64>)>,
}

/// The charts that fill `height` best, and then those for which that leaves no room.
pub fn all(curves: Vec<&Curve>, options: &Options, width: usize, height: usize) -> [Vec<Line>; 2] {
    let (charts, flat): (Vec<Chart>, Vec<Chart>) =
        group(curves, options.is_by_time).into_iter().partition(Chart::has_shape);
    let mut flat = flow(flat.iter().map(|chart| chart.title("")), width);
    let more_flat = flat.split_off(flat.len().min(if charts.is_empty() { height } else { 2 }));
    let height = height.saturating_sub(flat.len());

    let most_across = ((width + 2) / (LEAST.0 + 2)).clamp(1, 4);
    let most_down = ((height + 1) / (LEAST.1 + 1)).max(1);
    // A wide terminal has room for two from the start.
    let across = charts.len().div_ceil(most_down).max(most_across / 2);
    let across = across.min(most_across).min(charts.len()).max(1);
    let down = charts.len().div_ceil(across).clamp(1, most_down);
    let size = ((width + 2) / across).saturating_sub(2);
    let rows = ((height + 1) / down).saturating_sub(1).clamp(LEAST.1, MOST_ROWS);

    let mut bands = charts.chunks(across).flat_map(|band| {
        let mut lines = vec![Line::default(); rows + 1];
        for (at, chart) in band.iter().enumerate() {
            for (line, part) in lines[1..].iter_mut().zip(chart.draw(options, size, rows)) {
                line.extend([gap(if at > 0 { 2 } else { 0 })].into_iter().chain(fit(part, size)));
            }
        }
        lines
    });
    let first = bands.by_ref().take(down * (rows + 1)).skip(1).chain(flat).collect();
    [first, bands.skip(1).chain(more_flat).collect()]
}

/// Side by side, as many to a line as fit.
fn flow(items: impl Iterator<Item = Line>, width: usize) -> Vec<Line> {
    let mut lines: Vec<Line> = Vec::new();
    for item in items {
        match lines.last_mut().filter(|line| line.width() + 3 + item.width() <= width) {
            Some(line) => line.extend([gap(3)].into_iter().chain(item)),
            None => lines.push(item),
        }
    }
    lines
}

fn group(curves: Vec<&Curve>, is_by_time: bool) -> Vec<Chart<'_>> {
    let mut charts: Vec<Chart> = Vec::new();
    for curve in curves {
        let home = charts.iter_mut().find_map(|chart| {
            let is_kin = !curve.chart.is_empty() && chart.curves[0].0.chart == curve.chart;
            let has_room = is_kin && chart.curves.len() < INKS.len();
            Some((has_room.then(|| places(curve, chart.axis))??, chart))
        });
        if let Some((places, chart)) = home {
            chart.curves.push((curve, places));
            continue;
        }
        // A log with no times of its own, read all at once, has every point at one time.
        let times = places(curve, "time").filter(|it| is_by_time && it.first() < it.last());
        let (axis, places) = times.map_or_else(|| x_axis(&curve.points), |times| ("time", times));
        charts.push(Chart { axis, curves: vec![(curve, places)] });
    }
    charts
}

/// `None` if the curve cannot be laid along that axis.
fn places(curve: &Curve, axis: &str) -> Option<Vec<f64>> {
    let place = |point: &Point| match axis {
        "step" => point.step.map(|step| step as f64),
        "epoch" => point.epoch,
        "time" => point.time,
        _ => None,
    };
    curve.points.iter().map(place).collect::<Option<Vec<f64>>>().filter(|it| it.is_sorted())
}

fn bounds(values: impl Iterator<Item = f64>) -> (f64, f64) {
    let finite = values.filter(|value| value.is_finite());
    finite.fold((f64::INFINITY, f64::NEG_INFINITY), |(low, high), it| (low.min(it), high.max(it)))
}

/// A moving mean, which passes on what is not finite and then carries on.
fn smooth(values: &mut [f64]) {
    let (mut mean, mut weight) = (0.0, 0.0);
    for value in values.iter_mut().filter(|value| value.is_finite()) {
        weight = weight * INERTIA + 1.0;
        mean += *value / weight - mean / weight;
        *value = mean;
    }
}

impl Chart<'_> {
    fn values(&self) -> impl Iterator<Item = f64> {
        self.curves.iter().flat_map(|(curve, _)| &curve.points).map(|point| point.value)
    }

    /// A constant, or a single value, says all that it has to in its title.
    fn has_shape(&self) -> bool {
        let (low, high) = bounds(self.values());
        let is_broken = low == high && self.values().any(|value| !value.is_finite());
        (low < high || is_broken) && self.curves.iter().any(|(curve, _)| curve.points.len() > 1)
    }

    fn title(&self, manner: &str) -> Line {
        let legend = self.curves.iter().zip(INKS).flat_map(|((curve, _), (mark, style))| {
            let last = curve.points.last().map_or("-".into(), |point| units::value(point.value));
            let mark = if self.curves.len() > 1 { format!("{mark} ") } else { String::new() };
            [gap(2), span(mark, style), span(&curve.name, BOLD), span(format!(" {last}"), PLAIN)]
        });
        legend
            .skip(1)
            .chain((!manner.is_empty()).then(|| span(format!("  {manner}"), DIM)))
            .collect()
    }

    /// `height` lines: the title, the drawing and the axis.
    fn draw(&self, options: &Options, width: usize, height: usize) -> Vec<Line> {
        let is_logarithmic = options.is_logarithmic && bounds(self.values()).0 > 0.0;
        let is_smooth = |curve: &Curve| options.is_smooth && curve.points.len() >= NOISY_POINTS;
        let series = Vec::from_iter(self.curves.iter().map(|(curve, places)| {
            let mut values = Vec::from_iter(curve.points.iter().map(|point| point.value));
            if is_smooth(curve) {
                smooth(&mut values);
            }
            let heights = values.into_iter().map(|it| if is_logarithmic { it.ln() } else { it });
            Vec::from_iter(places.iter().copied().zip(heights))
        }));
        let up = bounds(series.iter().flatten().map(|(_, y)| *y));
        let across = bounds(series.iter().flatten().map(|(x, _)| *x));
        let labels = [up.1, up.0].map(|y| units::value(if is_logarithmic { y.exp() } else { y }));
        let margin = labels.iter().map(String::len).fold(LABEL_WIDTH, usize::max);
        let columns = width.saturating_sub(margin + 1).max(1);
        let grid = Grid { columns, rows: height - 3, across, up };
        let (cells, baseline) = paint(&grid, &series);

        let manner = [
            (self.curves.iter().any(|(curve, _)| curve.is_thinned()), "thinned"),
            (is_logarithmic, "log scale"),
            (self.curves.iter().any(|(curve, _)| is_smooth(curve)), "smoothed"),
            (baseline.contains(&'×'), "× is nan or inf"),
        ];
        let manner = Vec::from_iter(manner.iter().filter(|(is, _)| *is).map(|(_, words)| *words));
        let mut lines = vec![self.title(&manner.join(", "))];
        for (row, cells) in cells.iter().enumerate() {
            let label = [0, grid.rows - 1].iter().position(|at| *at == row).map(|at| &labels[at]);
            let edge = label.map_or(format!("{:margin$}│", ""), |it| format!("{it:>margin$}┤"));
            let runs = cells.chunk_by(|a, b| a.1 == b.1);
            let runs = runs.map(|run| span(String::from_iter(run.iter().map(|it| it.0)), run[0].1));
            lines.push([span(edge, DIM)].into_iter().chain(runs).collect());
        }
        lines.push(span(format!("{:margin$}└{}", "", String::from_iter(baseline)), DIM).into());
        let (start, end) = match self.axis {
            "time" => ("time 0".into(), units::duration(across.1 - across.0)),
            axis => (format!("{axis} {}", units::value(across.0)), units::value(across.1)),
        };
        let rest = (columns + margin + 1).saturating_sub(margin + start.len() + 2);
        lines.push(spaced([
            span(format!("{:margin$}{start}", ""), DIM),
            span(format!("{end:>rest$}"), DIM),
        ]));
        lines
    }
}

/// Each series over the ones before it, and the baseline.
fn paint(grid: &Grid, series: &[Vec<(f64, f64)>]) -> (Vec<Vec<(char, Style)>>, Vec<char>) {
    let mut cells = vec![vec![(' ', PLAIN); grid.columns]; grid.rows];
    let mut baseline = vec!['─'; grid.columns];
    for (at, (points, (mark, style))) in series.iter().zip(INKS).enumerate() {
        let (dots, marks) = grid.trace(points.iter().copied());
        let drawn = cells.iter_mut().flatten().zip(dots.into_iter().flatten());
        for (cell, dots) in drawn.filter(|(_, dots)| *dots != ' ') {
            // Braille characters add up by their bits, so the line beneath keeps its shape.
            let beneath = if cell.0.is_ascii() { 0 } else { u32::from(cell.0) };
            *cell = (char::from_u32(u32::from(dots) | beneath).unwrap_or(dots), style);
        }
        baseline
            .iter_mut()
            .zip(marks)
            .filter(|(_, it)| *it == '×')
            .for_each(|(cell, it)| *cell = it);

        let mut free_from = 0;
        for (column, row) in
            points.iter().filter(|it| at > 0 && it.1.is_finite()).map(|it| grid.cell(*it))
        {
            if column >= free_from {
                (cells[row][column], free_from) = ((mark, style), column + MARK_SPACING);
            }
        }
    }
    (cells, baseline)
}
