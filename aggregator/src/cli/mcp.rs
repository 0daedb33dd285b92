//! `aggregator mcp`.

use std::{
    io::{self, IsTerminal},
    process::ExitCode,
};

use anyhow::Result;
use clap::Args;

use crate::{
    client::{ConnectOptions, LastingClient},
    mcp, render, terminal,
};

/// Serve read-only tools to an AI assistant, by MCP on stdin and stdout
///
/// The tools are remote_gpu, find_free_gpus, list_runs, run_curves, why_run, tail_log and wait_run. With no server
/// running it reads the hosts by itself, while it is being asked. It ends when stdin closes.
#[derive(Args)]
#[command(after_help = "\
Examples:
  claude mcp add gpuwatch -- aggregator mcp
  {\"mcpServers\": {\"gpuwatch\": {\"command\": \"aggregator\", \"args\": [\"mcp\"]}}}")]
pub struct Mcp {}

impl Mcp {
    pub(super) async fn run(self, reach: ConnectOptions) -> Result<ExitCode> {
        if io::stdin().is_terminal() {
            render::note(
                "This is for an assistant to start: see `aggregator mcp --help`. Ctrl-D ends it.",
            );
        }
        // If there is a terminal, it is the assistant's.
        terminal::never_ask();
        mcp::serve(LastingClient::new(reach)).await?;
        Ok(ExitCode::SUCCESS)
    }
}
