//! `aggregator run`.

use std::{ffi::OsString, process::ExitCode};

use anyhow::{Result, anyhow};
use clap::{Args, builder::NonEmptyStringValueParser, value_parser};
use gpuwatch_proto::{FindFreeGpusRequest, GetFleetRequest, Host};
use gpuwatch_wrapper::{Found, Offer, Options};
use tokio::runtime::{Builder, Runtime};

use crate::client::{self, Client, ConnectOptions};

/// Run a job here, and keep its output and its exit status
///
/// The job behaves as if it had been started directly, and needs no server. Its output is
/// unbuffered, and is also kept under ~/.local/state/gpuwatch/runs, with a record of how it ended.
/// The agent and SSH-only mode read those, so even a job that nobody watched becomes a run.
#[derive(Args)]
#[command(after_help = "\
It exits as the job does, or with 125 if it had no GPUs or could not write the job's output, 126 if
the command cannot be run, and 127 if it is not found.

Examples:
  aggregator run -- python train.py
  aggregator run --name wide --gpus 2 -- torchrun --nproc-per-node 2 train.py
  for lr in 1e-3 1e-4; do aggregator run --gpus 1 --wait -- python train.py --lr $lr & done")]
pub struct Run {
    /// What to call the run [default: from its command]
    #[arg(long, value_parser = NonEmptyStringValueParser::new())]
    name: Option<String>,
    /// Give it this many of this machine's free GPUs, and keep them from others until it ends
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=1024))]
    gpus: Option<u32>,
    /// Queue for the GPUs, if too few are free
    #[arg(long, requires = "gpus")]
    wait: bool,
    /// The job
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

/// An engine that reads only this machine, and judges its GPUs as `free` does.
struct GpuFinder {
    client: Client,
    runtime: Runtime,
}

impl Run {
    /// It needs the process to itself, so it is called outside any runtime.
    pub(super) fn run(self, reach: ConnectOptions) -> ExitCode {
        let Self { name, gpus, wait, command } = self;
        let mut finder = None;
        let mut find = move |count| match &mut finder {
            Some(finder) => GpuFinder::find(finder, count),
            none => none.insert(GpuFinder::start(reach.clone())?).find(count),
        };
        let options = Options { program: "aggregator", name, gpus, wait, command };
        gpuwatch_wrapper::run(&options, move |count| {
            find(count).map_err(|it| client::describe(&it))
        })
    }
}

impl GpuFinder {
    fn start(reach: ConnectOptions) -> Result<Self> {
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
        Ok(Self { client: runtime.block_on(Client::to_this_machine(reach))?, runtime })
    }

    fn find(&self, count: u32) -> Result<Found> {
        self.runtime.block_on(async {
            let mut fleet = self.client.fleet();
            let wanted = FindFreeGpusRequest { count, ..FindFreeGpusRequest::default() };
            let reply = fleet.find_free_gpus(wanted).await?.into_inner();
            let host = fleet.get_fleet(GetFleetRequest::default()).await?.into_inner().hosts.pop();
            let Host { gpus, error, .. } = host.unwrap_or_default();
            let Some(offer) = reply.offer else {
                let why = || anyhow!(error.unwrap_or("this machine has no GPU".into()));
                return reply.nearest.map(Found::TooFew).ok_or_else(why);
            };
            let readings = gpus.into_iter().filter_map(|gpu| gpu.reading);
            let gpus = readings.filter(|gpu| gpu.index.is_some_and(|it| offer.gpus.contains(&it)));
            Ok(Found::Enough(Offer {
                gpus: gpus.collect(),
                variables: offer.env.into_iter().collect(),
            }))
        })
    }
}
