//! `aggregator watch`.

use std::{collections::HashSet, process::ExitCode};

use anyhow::{Result, bail};
use clap::Args;
use gpuwatch_proto::{Run, WatchFleetRequest, watch_fleet_response::Change};
use gpuwatch_server::names::Selector;
use serde_json::json;

use super::common::names;
use crate::{
    client::{Client, ConnectOptions, Prerequisite},
    render,
};

/// Print the live stream, one JSON object a line
///
/// The first has the type "snapshot". Each later one is a "host" or "run" that replaces the one
/// before it, a "host_removed", a "run_removed", or, if you fall behind, a fresh "snapshot".
#[derive(Args)]
#[command(after_help = "\
Example:
  aggregator watch | jq -c 'select(.type == \"run\") | .run | [.id, .latest]'")]
pub struct Watch {
    /// Only these hosts and their runs
    #[arg(value_name = "HOST")]
    hosts: Vec<Selector>,
    /// Only your own runs: those of your token's user
    #[arg(long)]
    mine: bool,
    /// Accepted for symmetry: the output is always JSON
    #[arg(long)]
    json: bool,
}

impl Watch {
    pub(super) async fn run(self, reach: ConnectOptions) -> Result<ExitCode> {
        let client = Client::connect(reach, Prerequisite::Stream(&self.hosts)).await?;
        let me = client.me(self.mine).await?;
        let is_shown = |run: &Run| me.is_none() || run.user == me;
        let mut shown = HashSet::new();
        let request =
            WatchFleetRequest { hosts: names(&self.hosts), ..WatchFleetRequest::default() };
        let mut changes = client.fleet().watch_fleet(request).await?.into_inner();
        while let Some(response) = changes.message().await? {
            render::print_json(&match response.change {
                Some(Change::Snapshot(mut all)) => {
                    all.runs.retain(is_shown);
                    shown = all.runs.iter().map(|run| run.id.clone()).collect();
                    json!({ "type": "snapshot", "hosts": all.hosts, "runs": all.runs })
                }
                Some(Change::Host(host)) => json!({ "type": "host", "host": host }),
                Some(Change::Run(run)) if is_shown(&run) => {
                    shown.insert(run.id.clone());
                    json!({ "type": "run", "run": run })
                }
                Some(Change::HostRemoved(name)) => json!({ "type": "host_removed", "name": name }),
                Some(Change::RunRemoved(id)) if shown.remove(&id) => {
                    json!({ "type": "run_removed", "id": id })
                }
                _ => continue,
            })?;
        }
        bail!("the server has stopped")
    }
}
