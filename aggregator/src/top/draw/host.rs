//! One host: its GPUs, runs, processes, disks, history and events.

use gpuwatch_model::{history::Unit, units};
use gpuwatch_proto::{GetHistoryResponse, Gpu, GpuProcess, Host};

use super::{
    gpus::{self, dimmed_unless},
    lists,
    page::{Page, opening},
    scene::Scene,
    sharing,
    table::{Cell, table},
    text::{BOLD, DIM, Line, PLAIN, gap, known, spaced, span, wrap},
};
use crate::{
    render::{
        fleet::{figures, notes, origin},
        history::{Strip, event_words, show, strip, summaries},
        layout::column,
    },
    top::state::{Stop, View},
};

pub fn page(scene: &Scene, host: &Host) -> Page {
    let mut page = Page::default();
    let labels = host.labels.iter().map(|label| span(format!("@{label}"), DIM));
    let title = [span(&host.name, BOLD)].into_iter().chain(labels);
    page.text([spaced(title.chain(gpus::trouble(scene, host).filter(|_| !host.online)))]);
    if host.online {
        page.say(&figures(host), PLAIN, scene.width);
    }
    let notes = if host.connecting { Vec::new() } else { notes(host) };
    match Vec::from_iter(notes.iter().flat_map(|note| wrap(note, PLAIN, scene.width))) {
        lines if lines.len() > scene.height / 2 => page.passage(lines),
        lines => page.text(lines),
    }

    let gpus = Vec::from_iter(host.gpus.iter().filter(|gpu| scene.filter.shows_gpu(host, gpu)));
    let mut runs = lists::shown_runs(scene);
    runs.retain(|run| run.is_on(&host.name));
    let run_on = |gpu: &Gpu| {
        let index = gpu.reading.as_ref()?.index?;
        let run = runs.iter().find(|run| run.end_time.is_none() && run.gpus.contains(&index))?;
        Some(opening(View::Run(run.id.clone())))
    };
    let stops =
        (1..).zip(&gpus).map(|(part, gpu)| Stop { part, ..run_on(gpu).unwrap_or_default() });
    let (heading, lines) = gpus::table_of(gpus.iter().copied(), scene.width);
    if !gpus.is_empty() {
        page.heading(heading);
        page.stops(stops.zip(lines.into_iter().map(|line| dimmed_unless(host.online, line))));
    }
    page.append(lists::run_table(scene, &runs));
    page.append(sharing::cluster(scene, host));
    for (heading, lines) in [
        instances(scene, &gpus),
        processes(scene, &gpus),
        history(scene),
        disks(scene, host),
        events(scene),
    ] {
        if !lines.is_empty() {
            page.heading(heading);
            page.passage(lines);
        }
    }
    page
}

fn instances(scene: &Scene, gpus: &[&Gpu]) -> (Line, Vec<Line>) {
    let rows = gpus.iter().flat_map(|gpu| &gpu.reading).flat_map(|gpu| {
        gpu.mig_instances.iter().map(|it| {
            let name = gpu.index.map(|index| format!("{index}:{}", it.index));
            let memory = units::memory(it.memory_used_bytes, it.memory_total_bytes);
            [name, it.profile.clone(), memory].map(|text| known(text).into())
        })
    });
    table([column(">MIG"), column("PROFILE"), column(">MEMORY")], rows.collect(), scene.width)
}

/// Each command is whole, over as many lines as it takes.
fn processes(scene: &Scene, gpus: &[&Gpu]) -> (Line, Vec<Line>) {
    let readings = gpus.iter().flat_map(|gpu| &gpu.reading);
    let all: Vec<(Option<u32>, &GpuProcess)> =
        readings.flat_map(|gpu| gpu.processes.iter().map(|process| (gpu.index, process))).collect();
    let columns =
        [column(">GPU"), column(">PID"), column("USER").between(8, 16), column(">MEMORY")];
    let rows = all.iter().map(|(index, process)| {
        let memory = process.memory_bytes.map(|bytes| show(Unit::Bytes, bytes as f64));
        [
            index.map(|it| it.to_string()),
            Some(process.pid.to_string()),
            process.user.clone(),
            memory,
        ]
        .map(|text| known(text).into())
    });
    let (mut heading, starts) = table(columns, rows.collect(), scene.width / 2);
    let indent = heading.width() + 2;
    heading.extend([gap(2), span("COMMAND", DIM)]);
    let lines = all.iter().zip(starts).flat_map(|((_, process), start)| {
        let origin = origin(process).map(|origin| format!("[{origin}] ")).unwrap_or_default();
        let command = origin + process.command.as_deref().unwrap_or("-");
        let parts = wrap(&command, PLAIN, scene.width.saturating_sub(indent).max(20));
        let mut start = Some(start.into_iter().chain([gap(2)]).collect::<Line>());
        parts.into_iter().map(move |part| {
            start.take().unwrap_or(gap(indent).into()).into_iter().chain(part).collect()
        })
    });
    (heading, lines.collect())
}

fn history(scene: &Scene) -> (Line, Vec<Line>) {
    let range = format!("LAST {}", units::step(scene.state.range()));
    let why = match &scene.state.detail.history {
        Some(Ok(past)) if !past.series.is_empty() => return strips(scene, past, &range),
        Some(Ok(_)) if scene.state.is_standalone => {
            "History is recorded while `aggregator serve` runs."
        }
        Some(Ok(_)) => "There are no readings in that time yet.",
        Some(Err(why)) => why,
        None => "Loading…",
    };
    (span(range, DIM).into(), wrap(why, DIM, scene.width))
}

fn strips(scene: &Scene, past: &GetHistoryResponse, range: &str) -> (Line, Vec<Line>) {
    let columns = [
        column(""),
        column(range).between(20, 240),
        column(">MIN").spare(2),
        column(">MEAN"),
        column(">MAX").spare(1),
    ];
    let rows = summaries(past).into_iter().map(|Strip { label, series, top, figures }| {
        // The full block would merge with the row above.
        let bars = move |width| strip(past, series, top, width).replace('█', "▇");
        let [min, mean, max] = figures.map(|figure| known(figure).into());
        [span(label, PLAIN).into(), Cell::Bars(Box::new(bars)), min, mean, max]
    });
    table(columns, rows.collect(), scene.width)
}

fn disks(scene: &Scene, host: &Host) -> (Line, Vec<Line>) {
    let rows = host.disks.iter().map(|disk| {
        let left = disk.available_bytes.map(|bytes| show(Unit::Bytes, bytes as f64));
        [Some(disk.mount.clone()), units::memory(disk.used_bytes, disk.total_bytes), left]
            .map(|text| known(text).into())
    });
    let columns = [column("DISK").between(12, 80), column(">USED"), column(">LEFT")];
    let (heading, lines) = table(columns, rows.collect(), scene.width);
    (heading, lines.into_iter().map(|line| dimmed_unless(host.online, line)).collect())
}

fn events(scene: &Scene) -> (Line, Vec<Line>) {
    let events = scene.state.detail.events.iter();
    let rows = events.map(|event| event_words(event).map(|text| known(text).into()));
    let columns = [
        column("TIME"),
        column("EVENT"),
        column("OF").between(8, 40),
        column("DETAIL").between(10, 400),
    ];
    table(columns, rows.collect(), scene.width)
}
