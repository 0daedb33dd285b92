//! The fleet: what is free, what is wrong and what is running, and then every host.

use gpuwatch_model::units;
use gpuwatch_proto::{Gpu, Host};

use super::{
    gpus::{self, RECENT, dimmed_unless},
    lists,
    page::{Page, opening},
    scene::Scene,
    surround::listing,
    table::{Cell, table},
    text::{BOLD, DIM, Line, PLAIN, Span, cut, fit, gap, known, spaced, span, sparkline},
};
use crate::{
    render::{fleet::model, layout::column, slurm},
    top::state::{Density, Stop, View},
};

const ADD_A_HOST: &str = "Add one with `aggregator deploy-agent HOST`.";
/// The most that a name, and the GPUs, take in the grid.
const TILE: (usize, usize) = (24, 16);

pub fn page(scene: &Scene) -> Page {
    let fleet = &scene.state.fleet;
    let hosts = Vec::from_iter(fleet.hosts.values().filter(|host| scene.filter.shows_host(host)));
    let below = match scene.state.density() {
        _ if hosts.is_empty() => Page::default(),
        Density::Gpu => by_gpu(scene, &hosts),
        Density::Host => by_host(scene, &hosts),
        Density::Hosts => grid(scene, &hosts),
    };

    let mut page = Page::default();
    page.text(models(scene));
    // The lists get the room that the hosts leave, and a few rows in any case.
    let room = |page: &Page, least: usize| {
        scene.height.saturating_sub(page.len() + below.len() + 3).max(least).max(2)
    };
    for host in &hosts {
        let cluster = host.slurm.as_ref().filter(|slurm| !slurm.gpus.is_empty());
        page.text(cluster.map(|slurm| span(slurm::title(host, slurm), PLAIN).into()));
    }
    page.append(lists::first_problems(scene, room(&page, scene.height / 8).min(scene.height / 4)));
    page.append(lists::first_runs(scene, room(&page, scene.height / 6)));
    page.append(below);

    let is_settled = |host: &Host| host.online && !host.gpus_pending;
    if hosts.is_empty() && (fleet.hosts.is_empty() || page.len() <= 1) {
        page.append(scene.nothing(&format!("No host is watched. {ADD_A_HOST}")));
    } else if fleet
        .hosts
        .values()
        .all(|host| is_settled(host) && host.gpus.is_empty() && host.slurm.is_none())
    {
        page.append(scene.message(&format!("No watched host has a GPU. {ADD_A_HOST}")));
    }
    page
}

fn models(scene: &Scene) -> Option<Line> {
    let models = scene.state.fleet.summary.models.iter().map(|it| {
        let name = it.name.as_deref().map_or("unnamed", model);
        format!("{}/{} {name}", it.free_gpus, it.total_gpus)
    });
    let has_data = scene.state.fleet.summary.unknown_gpus < scene.state.fleet.summary.total_gpus;
    has_data.then(|| span(listing("Free:", models.collect(), scene.width), PLAIN).into())
}

fn stop(host: &Host, part: usize) -> Stop {
    Stop { part, ..opening(View::Host(host.name.clone())) }
}

fn labels(host: &Host) -> Span {
    span(Vec::from_iter(host.labels.iter().map(|label| format!("@{label}"))).join(" "), DIM)
}

fn cpu(host: &Host) -> Option<String> {
    Some(format!("{:.0}%", host.load.as_ref()?.cpu_percent?))
}

fn shown<'a>(scene: &Scene, host: &'a Host) -> Vec<(usize, &'a Gpu)> {
    host.gpus.iter().enumerate().filter(|(_, gpu)| scene.filter.shows_gpu(host, gpu)).collect()
}

fn by_gpu(scene: &Scene, hosts: &[&Host]) -> Page {
    let all = Vec::from_iter(hosts.iter().map(|host| shown(scene, host)));
    let (heading, lines) = gpus::table_of(all.iter().flatten().map(|(_, gpu)| *gpu), scene.width);
    let (mut page, mut lines) = (Page::default(), lines.into_iter());
    if lines.len() > 0 {
        page.heading(heading);
    }
    for (host, gpus) in hosts.iter().zip(&all) {
        page.stops([(stop(host, 0), title(scene, host))]);
        let rows = gpus.iter().zip(&mut lines);
        page.stops(rows.map(|((at, _), it)| (stop(host, at + 1), dimmed_unless(host.online, it))));
    }
    page
}

fn title(scene: &Scene, host: &Host) -> Line {
    let state = gpus::trouble(scene, host).unwrap_or_else(|| match gpus::free(host) {
        _ if host.gpus.is_empty() => span("no GPU", DIM),
        free => span(format!("{} free", free.content), free.style),
    });
    let load = host.load.as_ref().filter(|_| host.online);
    let memory = load.and_then(|it| units::memory(it.memory_used_bytes, it.memory_total_bytes));
    let load = load
        .map(|_| format!("CPU {:4} memory {}", known(cpu(host)).content, known(memory).content));
    spaced([span(&host.name, BOLD), state, span(load.unwrap_or_default(), DIM), labels(host)])
}

fn by_host(scene: &Scene, hosts: &[&Host]) -> Page {
    let columns = [
        column("HOST").between(14, 40),
        column(">FREE"),
        column("GPUS").between(8, TILE.1),
        column("MODEL").between(9, 32).spare(2),
        RECENT.between(8, 45).spare(1),
        column(">CPU").between(4, 4).steady().spare(3),
        column(">MEMORY").spare(5),
        column("LABELS").between(10, 30).spare(4),
        column("USERS").between(24, 60),
    ];
    let rows = hosts.iter().map(|host| {
        let names = host.gpus.iter().filter_map(|gpu| gpu.reading.as_ref()?.name.as_deref());
        let mut models = Vec::from_iter(names.map(model));
        models.dedup();
        let recent = Vec::from_iter(shown(scene, host).iter().map(|(_, gpu)| &gpu.sparkline[..]));
        let load = host.load.as_ref();
        let users = gpus::trouble(scene, host).unwrap_or(span(gpus::users(&host.users), PLAIN));
        [
            span(&host.name, PLAIN).into(),
            gpus::free(host).into(),
            Cell::Text(gpus::glyphs(scene, host)),
            known((!models.is_empty()).then(|| models.join(", "))).into(),
            Cell::Bars(Box::new(move |width| sparkline(&recent, width))),
            known(cpu(host)).into(),
            known(load.and_then(|it| units::memory(it.memory_used_bytes, it.memory_total_bytes)))
                .into(),
            labels(host).into(),
            users.into(),
        ]
    });
    let (mut page, (heading, lines)) =
        (Page::default(), table(columns, rows.collect(), scene.width));
    page.heading(heading);
    page.stops(
        hosts.iter().zip(lines).map(|(it, line)| (stop(it, 0), dimmed_unless(it.online, line))),
    );
    page
}

fn grid(scene: &Scene, hosts: &[&Host]) -> Page {
    let names = hosts.iter().map(|host| span(&host.name, PLAIN).width()).fold(1, usize::max);
    let glyphs = hosts.iter().map(|host| host.gpus.len()).fold(1, usize::max);
    let (names, glyphs) = (names.min(TILE.0), glyphs.min(TILE.1));
    // Between two tiles are a blank and the cursor's column, and what is left over.
    let across = ((scene.width + 2) / (names + glyphs + 3)).max(1);
    let spare = ((scene.width + 2) / across).saturating_sub(names + glyphs + 3).min(4);
    let tile = |(at, host): (usize, &&Host)| {
        let room = glyphs + if at + 1 < across { spare + 1 } else { 0 };
        let glyphs = fit(cut(gpus::glyphs(scene, host), glyphs), room);
        let name = fit(span(&host.name, PLAIN).into(), names);
        let line = name.into_iter().chain([gap(1)]).chain(glyphs);
        (stop(host, 0), dimmed_unless(host.online, line.collect()))
    };
    let mut page = Page::default();
    page.heading(
        span("○ free  ▁▄▇ busy  z held  ◐ reserved  / prohibited  × broken  - unknown", DIM).into(),
    );

    hosts
        .chunks(across)
        .for_each(|row| page.side_by_side(row.iter().enumerate().map(tile).collect()));
    page
}
