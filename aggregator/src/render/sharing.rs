//! Offers, misses, claims, and the GPUs that are held.

use console::truncate_str;
use gpuwatch_model::{history::Unit, units};
use gpuwatch_proto::{
    Claim, FindFreeGpusRequest, FindFreeGpusResponse, Gpu, GpuProcess, GpuReading, GpuState, Host,
    Miss, Obstacle, Offer,
};
use gpuwatch_server::words::harmless_line;

use super::{
    claims::gpus,
    fleet::{model, origin},
    history::show,
    table::{Cell, Table},
};

pub const IDLE_HEADINGS: [&str; 6] = ["HOST", ">GPU", ">IDLE", "USER", ">MEMORY", "COMMAND"];
const COMMAND_WIDTH: usize = 100;

/// A GPU that is occupied, and does no work.
pub struct IdleGpu<'a> {
    pub host: &'a Host,
    pub gpu: &'a Gpu,
    pub reading: &'a GpuReading,
    /// Up to its last reading.
    pub seconds: f64,
}

/// For a shell's `eval`. The comments come last, since without quotes it is all one line.
pub fn offer(offer: &Offer) -> String {
    let variables = Vec::from_iter(variables(offer));
    let export = (!variables.is_empty()).then(|| format!("export {}\n", variables.join(" ")));
    export.into_iter().chain(remarks(offer).map(|remark| format!("# {remark}\n"))).collect()
}

/// Which GPUs they are, and what to know of them.
pub fn remarks(offer: &Offer) -> impl Iterator<Item = String> {
    let mut models =
        Vec::from_iter(offer.models.iter().filter(|it| !it.is_empty()).map(|it| model(it)));
    models.dedup();
    let models =
        if models.is_empty() { String::new() } else { format!(" ({})", models.join(", ")) };
    let remarks = [
        Some(format!("{}: {}{models}", offer.host, gpus(&offer.gpus))),
        (!offer.shared_gpus.is_empty()).then(|| format!("A small, quiet process is on {}.", gpus(&offer.shared_gpus))),
        offer.claim.as_ref().map(|Claim { id, user, start_time, end_time }| {
            let time = units::step((end_time - start_time).round() as u32);
            format!("Claimed for {user} until a job appears, or for {time}. To undo: aggregator release {id}")
        }),
    ];
    remarks.into_iter().flatten().map(|remark| harmless_line(&remark).to_string())
}

/// Each as `NAME=value`. The server may be anyone's, so only plain ones that select GPUs pass.
pub fn variables(offer: &Offer) -> impl Iterator<Item = String> {
    let is_plain =
        |text: &str| text.chars().all(|char| char.is_ascii_alphanumeric() || "_-,".contains(char));
    let safe = offer
        .env
        .iter()
        .filter(move |(name, value)| name.contains("_DEVICE") && is_plain(name) && is_plain(value));
    safe.map(|(name, value)| format!("{name}={value}"))
}

/// One sentence or a few, not yet harmless. `name` shows a host's.
pub fn miss(
    reply: &FindFreeGpusResponse,
    wanted: &FindFreeGpusRequest,
    name: fn(&str) -> String,
) -> String {
    let count = wanted.count.max(1);
    let mut text = match count {
        1 => "no host has a free GPU that fits.".into(),
        _ => format!("no host has {count} free GPUs that fit."),
    };
    match &reply.nearest {
        Some(Miss { host, gpus: fitting, obstacles }) => {
            let has = if fitting.is_empty() {
                "none".into()
            } else {
                format!("{} ({})", fitting.len(), gpus(fitting))
            };
            let others = obstacles.iter().map(|it| format!("; {}", obstacle(it, wanted)));
            text += &format!(
                " The nearest is {}, with {has}{}.",
                name(host),
                String::from_iter(others)
            );
        }
        None => text += " No GPU is known there.",
    }
    if reply.slurm_unallocated_gpus > 0 {
        text += &format!(
            " Slurm has {} unallocated, which sbatch or srun can ask for.",
            reply.slurm_unallocated_gpus
        );
    }
    text
}

fn obstacle(Obstacle { reason, gpus: indexes }: &Obstacle, wanted: &FindFreeGpusRequest) -> String {
    let why = match reason.as_str() {
        "model" => "another model".into(),
        "memory" => format!(
            "too little memory, under {} unused",
            show(Unit::Bytes, wanted.memory_bytes as f64)
        ),
        "idle_for" => {
            format!("not seen free for {}", units::step(wanted.idle_seconds.ceil() as u32))
        }
        "offline" => "on a host that is offline".into(),
        "mig" => "split by MIG".into(),
        "closed" => "on a node that Slurm has closed to jobs".into(),
        "vendor" => "another vendor's".into(),
        state => state.to_owned(),
    };
    format!("{}: {why}", gpus(indexes))
}

/// Such as "GPU 0" or "GPUs 0,1".
/// The longest idle first. With no `least_seconds`, those that are held.
pub fn idle<'a>(
    hosts: impl IntoIterator<Item = &'a Host>,
    least_seconds: Option<f64>,
) -> Vec<IdleGpu<'a>> {
    let all = hosts.into_iter().flat_map(|host| host.gpus.iter().map(move |gpu| (host, gpu)));
    let mut idle = Vec::from_iter(all.filter_map(|(host, gpu)| {
        let seconds = host.read_time? - gpu.idle_since?;
        let is_wanted = match (gpu.state(), least_seconds) {
            (GpuState::Busy | GpuState::Held, Some(least)) => seconds >= least,
            (state, _) => state == GpuState::Held,
        };
        is_wanted.then_some(IdleGpu { host, gpu, reading: gpu.reading.as_ref()?, seconds })
    }));
    idle.sort_by(|a, b| a.gpu.idle_since().total_cmp(&b.gpu.idle_since()));
    idle
}

pub fn idle_table(all: &[IdleGpu<'_>]) -> String {
    let mut table = Table::new(&IDLE_HEADINGS);
    all.iter().flat_map(IdleGpu::rows).for_each(|row| table.push(row.map(Cell::from)));
    table.render()
}

impl IdleGpu<'_> {
    /// Under the [`IDLE_HEADINGS`], one for each process, or one for the GPU if it shows none.
    pub fn rows(&self) -> Vec<[Option<String>; 6]> {
        let row = |process: &GpuProcess| {
            let command = process.command.as_ref().map(|it| truncate_str(it, COMMAND_WIDTH, "…"));
            let origin = origin(process).map(|it| format!("  [{it}]")).unwrap_or_default();
            [
                Some(self.host.name.clone()),
                self.reading.index.map(|index| index.to_string()),
                Some(units::duration(self.seconds)),
                process.user.clone(),
                process.memory_bytes.map(|bytes| show(Unit::Bytes, bytes as f64)),
                command.map(|command| format!("{command}{origin}")),
            ]
        };
        match &Vec::from_iter(self.reading.job_processes())[..] {
            [] => vec![row(&GpuProcess {
                memory_bytes: self.reading.memory_used_bytes,
                ..GpuProcess::default()
            })],
            processes => processes.iter().copied().map(row).collect(),
        }
    }
}
