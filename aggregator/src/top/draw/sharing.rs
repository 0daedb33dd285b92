//! What can be had, and what is taken without being used: claims, held GPUs and Slurm's.

use gpuwatch_model::units;
use gpuwatch_proto::{Gpu, GpuState, Host};

use super::{
    gpus::dimmed_unless,
    page::{Page, opening},
    scene::Scene,
    table::table,
    text::{BOLD, known, span},
};
use crate::{
    render::{
        claims,
        fleet::model,
        layout::{Column, column},
        sharing, slurm,
    },
    top::state::{Stop, View},
};

/// The host that it opens, and its cells.
type Row<'a, const N: usize> = (&'a Host, [Option<String>; N]);

pub fn page(scene: &Scene) -> Page {
    let hosts = Vec::from_iter(
        scene.state.fleet.hosts.values().filter(|host| scene.filter.shows_host(host)),
    );
    let [host, model, command] = ["HOST", "MODEL", "COMMAND"].map(|it| column(it).between(8, 200));
    let [_, gpu, idle, user, memory, _] = sharing::IDLE_HEADINGS.map(column);
    let mut page = Page::default();
    let free = hosts.iter().filter_map(|host| free(scene, host));
    section(scene, &mut page, "Free", [host, column("GPUS"), model], free);

    let claims = hosts.iter().flat_map(|host| claims(scene, host));
    section(
        scene,
        &mut page,
        "Claimed",
        [host, column("GPUS"), user, column(">LEFT"), column("CLAIM")],
        claims,
    );

    let mut held = sharing::idle(hosts.iter().copied(), None);
    held.retain(|it| scene.filter.shows_gpu(it.host, it.gpu));
    let held = held.iter().flat_map(|it| it.rows().into_iter().map(|row| (it.host, row)));
    section(scene, &mut page, "Held with no work", [host, gpu, idle, user, memory, command], held);

    let allocated = hosts.iter().flat_map(|host| {
        in_state(scene, host, GpuState::Allocated).map(move |gpu| allocated(host, gpu))
    });
    section(
        scene,
        &mut page,
        "Allocated, and unused",
        [host, gpu, column("FOR").between(8, 200)],
        allocated,
    );

    hosts.iter().for_each(|host| page.append(cluster(scene, host)));
    if page.len() == 0 {
        scene.nothing("No GPU is free, claimed, held or allocated.")
    } else {
        page
    }
}

/// What Slurm has told a login node of its cluster.
pub fn cluster(scene: &Scene, host: &Host) -> Page {
    let mut page = Page::default();
    let Some(slurm) = host.slurm.as_ref().filter(|slurm| !slurm.nodes.is_empty()) else {
        return page;
    };
    let rows = slurm::ranked(slurm)
        .into_iter()
        .flat_map(slurm::rows)
        .map(|row| row.map(|text| known(text).into()));
    let (heading, lines) = table(slurm::HEADINGS.map(column), rows.collect(), scene.width);
    page.heading(span(slurm::title(host, slurm), BOLD).into());
    page.text([heading]);
    page.passage(lines.into_iter().map(|line| dimmed_unless(slurm::is_current(host, slurm), line)));
    page
}

fn section<'a, const N: usize>(
    scene: &Scene,
    page: &mut Page,
    title: &str,
    columns: [Column; N],
    rows: impl Iterator<Item = Row<'a, N>>,
) {
    let (hosts, cells): (Vec<_>, Vec<_>) =
        rows.map(|(host, row)| (host, row.map(|text| known(text).into()))).unzip();
    if hosts.is_empty() {
        return;
    }
    let (heading, lines) = table(columns, cells, scene.width);
    page.heading(span(title, BOLD).into());
    page.text([heading]);
    let stops = hosts
        .iter()
        .zip(page.len()..)
        .map(|(host, part)| Stop { part, ..opening(View::Host(host.name.clone())) });
    page.stops(stops.zip(lines));
}

fn in_state<'a>(scene: &Scene, host: &'a Host, state: GpuState) -> impl Iterator<Item = &'a Gpu> {
    host.gpus.iter().filter(move |gpu| gpu.state() == state && scene.filter.shows_gpu(host, gpu))
}

fn free<'a>(scene: &Scene, host: &'a Host) -> Option<Row<'a, 3>> {
    let gpus = Vec::from_iter(in_state(scene, host, GpuState::Free).flat_map(|gpu| &gpu.reading));
    let mut models = Vec::from_iter(gpus.iter().filter_map(|gpu| gpu.name.as_deref()).map(model));
    models.dedup();
    let models = (!models.is_empty()).then(|| models.join(", "));
    let indexes = listed(gpus.iter().filter_map(|gpu| gpu.index));
    (!gpus.is_empty()).then(|| (host, [Some(host.name.clone()), Some(indexes), models]))
}

fn claims<'a>(scene: &Scene, host: &'a Host) -> impl Iterator<Item = Row<'a, 5>> {
    claims::claims(host).into_iter().map(move |(claim, gpus)| {
        let left = units::duration(scene.state.fleet.time_until(claim.end_time, scene.now));
        (
            host,
            [
                host.name.clone(),
                listed(gpus.into_iter()),
                claim.user.clone(),
                left,
                claim.id.clone(),
            ]
            .map(Some),
        )
    })
}

fn allocated<'a>(host: &'a Host, gpu: &Gpu) -> Row<'a, 3> {
    let index =
        gpu.reading.as_ref().and_then(|reading| reading.index).map(|index| index.to_string());
    (host, [Some(host.name.clone()), index, gpu.allocation.as_deref().map(slurm::allocation)])
}

fn listed(indexes: impl Iterator<Item = u32>) -> String {
    Vec::from_iter(indexes.map(|index| index.to_string())).join(",")
}
