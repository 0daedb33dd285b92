//! `aggregator why`.

use std::process::ExitCode;

use anyhow::Result;
use clap::Args;
use gpuwatch_proto::ExplainRunRequest;

use crate::{
    client::{Client, ConnectOptions, Prerequisite},
    render, why,
};

/// Say why a run ended, or how it is doing
///
/// It gives when and at what step, the first real error, and what else happened on the run's GPUs
/// and hosts at that time. Evidence is quoted, and guesses are called guesses.
#[derive(Args)]
#[command(after_help = "\
Examples:
  aggregator why 3fa9
  aggregator why gpu1:0
  aggregator why 3fa9 --json | jq -r '.outcome, .evidence[].text'")]
pub struct Why {
    /// The run's id or the start of it, its name, or HOST:GPU
    run: String,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Why {
    pub(super) async fn run(self, reach: ConnectOptions) -> Result<ExitCode> {
        let client = Client::connect(reach, Prerequisite::Run(&self.run)).await?;
        let reply = client.fleet().explain_run(ExplainRunRequest { run: self.run }).await;
        // What is on record is still worth showing, and a host's error explains a run that is not found.
        client.reached_all().await?;
        let answer = reply?.into_inner();
        if self.json {
            render::print_json(&answer)?;
        } else {
            render::print(&why::text(&answer))?;
        }
        Ok(ExitCode::SUCCESS)
    }
}
