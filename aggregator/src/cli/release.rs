//! `aggregator release`.

use std::process::ExitCode;

use anyhow::Result;
use clap::Args;
use gpuwatch_proto::ReleaseClaimsRequest;
use gpuwatch_server::words::harmless_line;
use serde_json::json;

use crate::{
    client::{Client, ConnectOptions, Prerequisite},
    render::{self, claims},
};

/// Give back GPUs that were claimed with `free --claim`
///
/// A claim also ends by itself, when a job appears or its time runs out.
#[derive(Args)]
#[command(after_help = "\
Examples:
  aggregator release          All of your own
  aggregator release gpu1     Your own on that host
  aggregator release 9c1e     That claim. Only an admin may release another's")]
pub struct Release {
    /// A claim's id or the start of it, or a host
    #[arg(value_name = "CLAIM")]
    claims: Vec<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Release {
    pub(super) async fn run(self, reach: ConnectOptions) -> Result<ExitCode> {
        let mut fleet = Client::connect(reach, Prerequisite::Record).await?.fleet();
        let request = ReleaseClaimsRequest { claims: self.claims };
        let releases = fleet.release_claims(request).await?.into_inner().releases;
        if self.json {
            render::print_json(&json!({ "released": releases }))?;
        } else if releases.is_empty() {
            render::note("You have no claim.");
        } else {
            let lines = releases
                .iter()
                .map(|it| format!("Released {} of {}.", claims::gpus(&it.gpus), it.host));
            render::print(&String::from_iter(lines.map(|line| harmless_line(&line) + "\n")))?;
        }
        Ok(ExitCode::SUCCESS)
    }
}
