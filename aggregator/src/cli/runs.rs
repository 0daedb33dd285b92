//! `aggregator runs`.

use std::process::ExitCode;

use anyhow::Result;
use clap::Args;
use gpuwatch_proto::ListRunsRequest;
use gpuwatch_server::names::Selector;
use serde_json::json;

use super::common::{exit_code, names};
use crate::{
    client::{Client, ConnectOptions, Prerequisite},
    render,
};

/// List the training jobs, with those that ended in the last day
#[derive(Args)]
#[command(after_help = "\
Examples:
  aggregator runs
  aggregator runs gpu1 --json | jq -r '.runs[] | select(.state == \"failed\") | .id'")]
pub struct Runs {
    /// Only on these hosts
    #[arg(value_name = "HOST")]
    hosts: Vec<Selector>,
    /// Only your own: those of your token's user
    #[arg(long)]
    mine: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Runs {
    pub(super) async fn run(self, reach: ConnectOptions) -> Result<ExitCode> {
        let client = Client::connect(reach, Prerequisite::Logs(&self.hosts)).await?;
        let request = ListRunsRequest { hosts: names(&self.hosts) };
        let mut runs = client.fleet().list_runs(request).await?.into_inner().runs;
        let me = client.me(self.mine).await?;
        runs.retain(|run| me.is_none() || run.user == me);
        if self.json {
            render::print_json(&json!({ "runs": runs }))?;
        } else if let Some(me) = me.filter(|_| runs.is_empty()) {
            render::note(&format!("No run is {me}'s."));
        } else {
            render::print(&render::runs(&runs))?;
        }
        Ok(exit_code(client.reached_all().await?))
    }
}
