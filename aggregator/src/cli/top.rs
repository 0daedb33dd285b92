//! `aggregator top`.

use std::process::ExitCode;

use anyhow::Result;
use clap::Args;
use gpuwatch_server::names::Selector;

use super::common::{INTERRUPTED, names};
use crate::{
    client::{Client, ConnectOptions, Prerequisite},
    top::{self, Ending, Feed},
};

/// Show the fleet, a host or a run, live, on the whole terminal
///
/// Enter opens a host or run, Esc goes back, / filters, ? lists the keys and q quits.
#[derive(Args)]
#[command(after_help = "\
Examples:
  aggregator top
  aggregator top 'lab-*' --filter 'model:a100 state:free'")]
pub struct Top {
    /// Only these hosts and their runs
    #[arg(value_name = "HOST")]
    hosts: Vec<Selector>,
    /// Start with this filter: any of text, user:NAME, label:NAME, model:TEXT and state:WORD
    #[arg(long, value_name = "WORDS")]
    filter: Option<String>,
    /// Start with a filter for your own GPUs and runs: those of your token's user
    #[arg(long)]
    mine: bool,
}

impl Top {
    pub(super) async fn run(self, reach: ConnectOptions) -> Result<ExitCode> {
        top::require_terminal()?;
        let client = Client::connect(reach.clone(), Prerequisite::Stream(&self.hosts)).await?;
        let mine = client.me(self.mine).await?.map(|me| format!("user={me}"));
        let filter = Vec::from_iter(mine.into_iter().chain(self.filter)).join(" ");

        let feed = Feed::open(client.fleet(), names(&self.hosts), client.redial(reach)).await?;
        Ok(match top::show(feed, filter, client.is_standalone).await? {
            Ending::Quit => ExitCode::SUCCESS,
            Ending::Interrupted => INTERRUPTED.into(),
        })
    }
}
