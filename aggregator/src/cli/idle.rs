//! `aggregator idle`.

use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::Args;
use gpuwatch_model::units;
use gpuwatch_proto::{GetFleetRequest, GpuState, Word};
use gpuwatch_server::{names::Selector, settings::Span};
use serde_json::json;

use super::{common::names, moment::with_unit};
use crate::{
    client::{Client, ConnectOptions},
    render::{
        self,
        sharing::{self, IdleGpu},
    },
};

/// List the GPUs that somebody holds without using
///
/// Their memory is over the free threshold, and their utilisation has stayed under it. Only a
/// server that has been watching knows that.
#[derive(Args)]
#[command(after_help = "\
Examples:
  aggregator idle
  aggregator idle @a100 --for 2h --json | jq -r '.gpus[].processes[].user' | sort -u")]
pub struct Idle {
    /// Only on these hosts
    #[arg(value_name = "HOST")]
    hosts: Vec<Selector>,
    /// Only those with no work for this long [default: the settings' held_after, 10m]
    #[arg(long = "for", value_name = "TIME", value_parser = with_unit)]
    least: Option<Span>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Idle {
    pub(super) async fn run(self, reach: ConnectOptions) -> Result<ExitCode> {
        let client = Client::to_server(&reach).await?.context(
            "no server is running, and one reading cannot show how long a GPU has been idle. Start `aggregator serve`",
        )?;
        let request = GetFleetRequest { hosts: names(&self.hosts), refresh: false };
        let hosts = client.fleet().get_fleet(request).await?.into_inner().hosts;
        let idle = sharing::idle(&hosts, self.least.map(Span::seconds));
        let unknown = hosts
            .iter()
            .flat_map(|host| &host.gpus)
            .filter(|gpu| gpu.state() == GpuState::Unknown)
            .count();
        if self.json {
            let gpus = Vec::from_iter(idle.iter().map(as_json));
            render::print_json(&json!({ "gpus": gpus, "unknown_gpus": unknown }))?;
            return Ok(ExitCode::SUCCESS);
        }
        render::print(&sharing::idle_table(&idle))?;
        if idle.is_empty() {
            let time = self.least.map(|it| format!(" for {}", units::duration(it.seconds())));
            render::note(&format!(
                "No GPU has been seen held with no work{}. Only the time that the server has watched counts.",
                time.unwrap_or_default()
            ));
        }
        if unknown > 0 {
            render::note(&format!(
                "GPUs whose state is unknown: {unknown}. `aggregator status` says why."
            ));
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn as_json(IdleGpu { host, gpu, reading, seconds }: &IdleGpu<'_>) -> serde_json::Value {
    json!({
        "host": host.name,
        "index": reading.index,
        "uuid": reading.uuid,
        "name": reading.name,
        "state": gpu.state().word(),
        "idle_since": gpu.idle_since,
        "idle_seconds": seconds.round(),
        "memory_used_bytes": reading.memory_used_bytes,
        "processes": Vec::from_iter(reading.job_processes()),
    })
}
