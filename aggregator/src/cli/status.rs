//! `aggregator status`.

use std::process::ExitCode;

use anyhow::Result;
use clap::Args;
use gpuwatch_proto::{GetFleetRequest, GetFleetResponse, Gpu, ProblemKind};
use gpuwatch_server::{names::Selector, words::harmless_line};
use serde_json::json;

use super::common::{exit_code, names};
use crate::{
    client::{Client, ConnectOptions, Prerequisite},
    mcp::text::{self, Budget, HostSnapshot},
    render,
};

/// Show each GPU: its state, load, memory, temperature, power and users
///
/// With no server running it connects to the hosts by itself, and exits with 1 if it cannot reach
/// one of them.
#[derive(Args)]
#[command(after_help = "\
Examples:
  aggregator status
  aggregator status 'lab-*' 'gpu[01-04]' @a100 --refresh
  aggregator status --brief
  aggregator status gpu1 --json | jq '.hosts[].gpus[] | select(.state == \"free\") | .index'")]
pub struct Status {
    /// Only these hosts
    #[arg(value_name = "HOST")]
    hosts: Vec<Selector>,
    /// Take a reading now, rather than show the last
    #[arg(long)]
    refresh: bool,
    /// Only your own GPUs: those with a process, claim or Slurm job of your token's user
    #[arg(long)]
    mine: bool,
    /// Print a few lines however large the fleet is, as the `remote_gpu` tool of `mcp` does
    #[arg(long, conflicts_with_all = ["mine", "json"])]
    brief: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Status {
    pub(super) async fn run(self, reach: ConnectOptions) -> Result<ExitCode> {
        let client = Client::connect(reach, Prerequisite::Readings(&self.hosts)).await?;
        let request = GetFleetRequest {
            hosts: names(&self.hosts),
            refresh: self.refresh && !client.is_standalone,
        };
        let GetFleetResponse { mut hosts, storage_error, summary, time } =
            client.fleet().get_fleet(request).await?.into_inner();
        let me = client.me(self.mine).await?;
        if me.is_some() {
            let is_mine = |gpu: &Gpu| {
                let users =
                    gpu.reading.iter().flat_map(|it| it.job_processes()).map(|it| it.user.as_ref());
                let takers = [
                    gpu.claim.as_ref().map(|it| &it.user),
                    gpu.allocation.as_ref().and_then(|it| it.user.as_ref()),
                ];
                users.chain(takers).any(|user| user == me.as_ref())
            };
            hosts.iter_mut().for_each(|host| host.gpus.retain(is_mine));
            // Nobody knows who is using a host that is out of contact.
            hosts.retain(|host| !host.gpus.is_empty() || !host.online);
        }
        if self.json {
            let mut all =
                json!({ "hosts": hosts, "summary": summary, "storage_error": storage_error });
            if client.is_standalone {
                // It has not waited for the hosts to say what is running.
                all["summary"]["running_runs"].take();
            }
            render::print_json(&all)?;
        } else if self.brief {
            let snapshot = HostSnapshot { hosts, now: time };
            render::print(&text::gpus(&snapshot, &summary.unwrap_or_default(), Budget::DEFAULT))?;
        } else if let Some(me) = me.filter(|_| hosts.is_empty()) {
            render::note(&format!("{me} is using no GPU."));
        } else {
            // The reason is about to be given as an error, and once is enough.
            for host in hosts.iter_mut().filter(|host| client.is_standalone && !host.online) {
                host.error = None;
            }
            render::print(&render::fleet(&hosts))?;
            let problems = summary.iter().flat_map(|summary| &summary.problems);
            let limits = problems.filter(|it| it.kind() == ProblemKind::DatabaseLimit);
            for warning in storage_error.iter().chain(limits.map(|it| &it.detail)) {
                render::print(&format!("\nWarning: {}\n", harmless_line(warning)))?;
            }
        }
        Ok(exit_code(client.reached_all().await?))
    }
}
