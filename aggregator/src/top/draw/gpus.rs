//! How GPUs, and a host's contact, look in every view.

use gpuwatch_proto::{Figure, Gpu, GpuReading, GpuState, Host, User, Word};
use ratatui::style::Style;

use super::{
    scene::Scene,
    table::{Cell, table},
    text::{
        BAR, DATA, DIM, FAULT, GOOD, Line, PLAIN, Span, WARNING, bar, known, spaced, span,
        sparkline,
    },
};
use crate::render::{
    fleet::{memory, model, power, taker},
    layout::{Column, column},
};

/// The readings that a sparkline has.
pub const RECENT: Column = column("RECENT").between(8, 90);

pub fn table_of<'a>(gpus: impl Iterator<Item = &'a Gpu>, width: usize) -> (Line, Vec<Line>) {
    let columns = [
        column(">GPU"),
        column("MODEL").between(9, 32).spare(2),
        column(">LOAD"),
        RECENT.spare(1),
        column(">MEMORY"),
        column(">TEMP").spare(3),
        column(">POWER").spare(4),
        column("USERS").between(16, 60),
    ];
    table(columns, gpus.map(row).collect(), width)
}

fn row(gpu: &Gpu) -> [Cell<'_>; 8] {
    let none = GpuReading::default();
    let reading = gpu.reading.as_ref().unwrap_or(&none);
    [
        known(reading.index.map(|index| index.to_string())).into(),
        known(reading.name.as_deref().map(model)).into(),
        known(reading.utilization_percent.map(|percent| format!("{percent}%"))).into(),
        Cell::Bars(Box::new(|width| sparkline(&[&gpu.sparkline], width))),
        known(memory(reading)).into(),
        known(reading.temperature_celsius.map(|degrees| format!("{degrees}°C"))).into(),
        known(power(reading)).into(),
        Cell::Text(holders(gpu, reading)),
    ]
}

/// That it is busy goes without saying if someone has it.
fn holders(gpu: &Gpu, reading: &GpuReading) -> Line {
    let is_evident = gpu.state() == GpuState::Busy && !gpu.users.is_empty();
    let state = gpu.state().word().unwrap_or("unknown".into());
    let is_hidden = gpu.state() == GpuState::Busy && reading.gap(Figure::Processes).is_some();
    spaced([
        span(if is_evident { "" } else { &state }, style(gpu.state())),
        span(if is_hidden && gpu.users.is_empty() { "-".into() } else { users(&gpu.users) }, PLAIN),
        span(taker(gpu).unwrap_or_default(), PLAIN),
    ])
}

/// Such as "ann×2 bo×1".
pub fn users(users: &[User]) -> String {
    let user = |it: &User| format!("{}×{}", it.name.as_deref().unwrap_or("unknown"), it.processes);
    users.iter().map(user).collect::<Vec<_>>().join(" ")
}

fn style(state: GpuState) -> Style {
    match state {
        GpuState::Free => GOOD,
        GpuState::Busy => PLAIN,
        GpuState::Held => WARNING,
        GpuState::Claimed | GpuState::Allocated => DATA,
        GpuState::Broken => FAULT,
        GpuState::Prohibited | GpuState::Unknown | GpuState::Unspecified => DIM,
    }
}

/// A character for each GPU, and a blank for one that the filter hides.
pub fn glyphs(scene: &Scene, host: &Host) -> Line {
    let glyph = |gpu: &Gpu| {
        let load = gpu.reading.as_ref().and_then(|it| it.utilization_percent);
        match gpu.state() {
            _ if !scene.filter.shows_gpu(host, gpu) => span(" ", PLAIN),
            GpuState::Free => span("○", GOOD),
            GpuState::Busy => span(load.map_or('■', |it| bar(it.into())).to_string(), BAR),
            GpuState::Held => span("z", WARNING),
            GpuState::Claimed | GpuState::Allocated => span("◐", DATA),
            GpuState::Prohibited => span("/", DIM),
            GpuState::Broken => span("×", FAULT),
            GpuState::Unknown | GpuState::Unspecified => span("-", DIM),
        }
    };
    host.gpus.iter().map(glyph).collect()
}

/// Such as "3/8": a count of the server's verdicts.
pub fn free(host: &Host) -> Span {
    let count = |state| host.gpus.iter().filter(|gpu| gpu.state() == state).count();
    match (count(GpuState::Free), host.gpus.len()) {
        (_, 0) => span("-", DIM),
        (_, all) if all == count(GpuState::Unknown) => span(format!("-/{all}"), DIM),
        (free, all) => span(format!("{free}/{all}"), if free > 0 { GOOD } else { PLAIN }),
    }
}

/// Why a host has no current readings of its GPUs, in brief.
pub fn trouble(scene: &Scene, host: &Host) -> Option<Span> {
    let age = host.read_time.map(|time| format!(", read {}", scene.ago(time))).unwrap_or_default();
    Some(match host {
        Host { online: false, connecting: true, .. } => span(format!("connecting{age}"), DIM),
        Host { online: false, idle: true, .. } => span(format!("waking{age}"), DIM),
        Host { online: false, .. } => span(format!("offline{age}"), FAULT),
        Host { paused: true, .. } => span("paused", DIM),
        Host { gpus_pending: true, .. } => span("waiting for the GPU driver", DIM),
        Host { error: Some(error), .. } => span(error, WARNING),
        _ => return None,
    })
}

/// What is left of an offline host's readings is stale.
pub fn dimmed_unless(is_current: bool, mut line: Line) -> Line {
    for span in line.spans.iter_mut().filter(|span| !is_current && span.style != FAULT) {
        span.style = DIM;
    }
    line
}
