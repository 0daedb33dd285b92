//! A host's past: a strip for each figure, then who held its GPUs, then what happened.

use console::{Style, style};
use gpuwatch_model::{
    history::{Unit, figure_names, label_and_unit},
    units,
};
use gpuwatch_proto::{FleetEvent, GetHistoryResponse, Holding, RecordedGpu, Series, Word};
use gpuwatch_server::words::harmless_line;
use jiff::{Timestamp, tz::TimeZone};

use super::{
    chart::terminal_width,
    table::{Cell, Table},
};

pub const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
/// What the label and the three figures take of a line.
const TEXT_WIDTH: usize = 50;
const LEAST_STRIP: usize = 24;
const LISTED: usize = 20;
const COMMAND_WIDTH: usize = 40;

/// `holdings` and `events` are oldest first.
pub fn history(past: &GetHistoryResponse, holdings: &[Holding], events: &[FleetEvent]) -> String {
    let detail = match past.step_seconds {
        0 => "every reading".into(),
        step => format!("in steps of {}", units::step(step)),
    };
    let (host, since, until) = (harmless_line(&past.host), local(past.since), local(past.until));
    let heading = format!("{}: {since} to {until}, {detail}\n", style(host).bold());
    let strips = match strips(past, terminal_width().saturating_sub(TEXT_WIDTH).max(LEAST_STRIP)) {
        strips if strips.is_empty() => "There are no readings in that time.\n".into(),
        strips => strips,
    };
    let holdings =
        newest(&["GPU", "USER", "FROM", ">FOR", ">MEMORY", "COMMAND"], holdings, holding);
    let events = newest(&["TIME", "EVENT", "OF", "DETAIL"], events, event);
    let parts = [heading, strips, holdings, events];
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n")
}

fn strips(past: &GetHistoryResponse, width: usize) -> String {
    let mut table = Table::new(&["", "MEAN OVER TIME", ">MIN", ">MEAN", ">MAX"]);
    for Strip { label, series, top, figures } in summaries(past) {
        let bars = Cell::styled(&strip(past, series, top, width), &Style::new().cyan());
        table.push([label.as_str().into(), bars].into_iter().chain(figures.map(Cell::from)));
    }
    table.render()
}

/// What is shown of one figure's past.
pub struct Strip<'a> {
    pub label: String,
    pub series: &'a Series,
    /// The value of a full bar.
    pub top: f64,
    /// The lowest, the mean and the highest.
    pub figures: [Option<String>; 3],
}

/// The GPUs' by figure, then the host's.
pub fn summaries(past: &GetHistoryResponse) -> Vec<Strip<'_>> {
    let (names, mut all) = (figure_names(), Vec::from_iter(&past.series));
    all.sort_by_key(|it| {
        it.gpu.as_ref().map_or(usize::MAX, |_| {
            names.iter().position(|name| *name == it.figure).unwrap_or(names.len())
        })
    });
    let strips = all.into_iter().map(|series| {
        let (label, unit) = label_and_unit(&series.figure).unwrap_or((&series.figure, Unit::Plain));
        let label = match &series.gpu {
            Some(gpu) => format!("{} {}", gpu_name(gpu), label.to_lowercase()),
            None => label.into(),
        };
        let is_alike =
            |it: &&Series| it.figure == series.figure && it.gpu.is_some() == series.gpu.is_some();
        let highest =
            past.series.iter().filter(is_alike).filter_map(|it| extreme(&it.max, f64::max));
        let top = match (unit, series.gpu.as_ref().and_then(|gpu| gpu.memory_total_bytes)) {
            (Unit::Percent, _) => 100.0,
            (Unit::Bytes, Some(total)) => total as f64,
            _ => highest.fold(0.0, f64::max),
        };
        let figures = [
            extreme(&series.min, f64::min),
            mean(series.mean.iter().copied().zip(series.seconds.iter().copied())),
            extreme(&series.max, f64::max),
        ];
        let figures = figures.map(|value| value.map(|value| show(unit, value)));
        Strip { label, series, top, figures }
    });
    strips.collect()
}

/// A bar for the mean of each stretch, from nothing up to `top`, and a blank where it is unknown.
pub fn strip(past: &GetHistoryResponse, series: &Series, top: f64, width: usize) -> String {
    let place = |time: f64| (time - past.since) / (past.until - past.since) * width as f64;
    let mut stretches = vec![Vec::new(); width];
    for (at, (start, value)) in past.times.iter().zip(&series.mean).enumerate() {
        let end = past.times.get(at + 1).copied().unwrap_or(start + f64::from(past.step_seconds));
        let first = (place(*start) as usize).min(width - 1);
        for stretch in &mut stretches[first..(place(end).round() as usize).clamp(first + 1, width)]
        {
            stretch.extend(series.seconds.get(at).map(|seconds| (*value, *seconds)));
        }
    }
    let bar = |value: f64| BARS[((value / top * 7.0).round() as usize).min(BARS.len() - 1)];
    stretches.into_iter().map(|values| mean(values.into_iter()).map_or(' ', bar)).collect()
}

/// Of values with their weights.
pub fn mean(values: impl Iterator<Item = (f64, f64)>) -> Option<f64> {
    let known = values.filter(|(value, _)| !value.is_nan());
    let (sum, weight) =
        known.fold((0.0, 0.0), |(sum, all), (it, weight)| (sum + it * weight, all + weight));
    (weight > 0.0).then(|| sum / weight)
}

fn extreme(values: &[f64], pick: fn(f64, f64) -> f64) -> Option<f64> {
    values.iter().copied().filter(|value| !value.is_nan()).reduce(pick)
}

pub fn show(unit: Unit, value: f64) -> String {
    match unit {
        Unit::Percent => format!("{value:.0}%"),
        Unit::Bytes => format!("{:.1} GiB", value / units::GIBIBYTE),
        Unit::BytesPerSecond if value < 1e6 => format!("{:.0} kB/s", value / 1e3),
        Unit::BytesPerSecond => format!("{:.0} MB/s", value / 1e6),
        Unit::Celsius => format!("{value:.0}°C"),
        Unit::Watts => format!("{value:.0} W"),
        Unit::Megahertz => format!("{value:.0} MHz"),
        Unit::Plain => format!("{value:.2}"),
    }
}

fn newest<T>(headings: &[&str], all: &[T], row: fn(&T) -> Vec<Cell>) -> String {
    let (mut table, earlier) = (Table::new(headings), all.len().saturating_sub(LISTED));
    all[earlier..].iter().for_each(|item| table.push(row(item)));
    match earlier {
        0 => table.render(),
        _ => format!("{}and {earlier} earlier, which --json lists\n", table.render()),
    }
}

fn holding(holding: &Holding) -> Vec<Cell> {
    let command = holding.command.as_deref();
    vec![
        holding.gpu.as_ref().and_then(|gpu| gpu.index).map(|index| index.to_string()).into(),
        holding.user.as_deref().into(),
        Some(local(holding.start_time)).into(),
        Some(units::duration(holding.end_time - holding.start_time)).into(),
        holding.peak_memory_bytes.map(|bytes| show(Unit::Bytes, bytes as f64)).into(),
        command.map(|command| console::truncate_str(command, COMMAND_WIDTH, "…")).into(),
    ]
}

fn event(event: &FleetEvent) -> Vec<Cell> {
    event_words(event).map(Cell::from).into()
}

/// When, what, to what, and the detail.
pub fn event_words(event: &FleetEvent) -> [Option<String>; 4] {
    let subject = event.gpu.as_ref().map(gpu_name).or(event.run.clone());
    [
        Some(local(event.time)),
        event.kind().word().map(|word| word.replace('_', " ")),
        subject.or(Some(event.host.clone())),
        Some(event.detail().into()),
    ]
}

fn gpu_name(gpu: &RecordedGpu) -> String {
    gpu.index.map_or_else(|| gpu.id.clone(), |index| format!("GPU {index}"))
}

pub(super) fn local(seconds: f64) -> String {
    let time = Timestamp::from_second(seconds as i64).unwrap_or_default();
    time.to_zoned_datetime(TimeZone::system()).strftime("%F %T").to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gap_is_blank_and_an_idle_gpu_is_not() {
        let past = GetHistoryResponse {
            until: 80.0,
            step_seconds: 10,
            times: vec![10.0, 20.0, 40.0, 60.0],
            ..GetHistoryResponse::default()
        };
        let (mean, seconds) = (vec![0.0, 100.0, f64::NAN, 45.0], vec![10.0, 20.0, 0.0, 1.0]);
        let series = Series { mean, seconds, ..Series::default() };
        assert_eq!(strip(&past, &series, 100.0, 8), " ▁██  ▄ ");
    }
}
