//! The commands. All but `serve` and `parse` are clients of the gRPC services.

mod client;
mod curves;
mod deploy_agent;
mod discover;
mod logs;
mod parse;
mod remove;
mod runs;
mod serve;
mod status;
mod watch;

use std::{
    env,
    path::{self, PathBuf},
    process::ExitCode,
};

use anyhow::{Context, Result};
use clap::{Args, CommandFactory, Parser, Subcommand, error::ErrorKind};
use tonic::Status;

use crate::settings::HostName;

/// gpuwatch: which GPUs are free, who has the rest, and is my training run alive and learning?
#[derive(Parser)]
#[command(
    version,
    max_term_width = 100,
    after_help = "\
Examples:
  aggregator serve                Watch this machine, or every enrolled host
  aggregator deploy-agent gpu1    Enrol a host that `ssh gpu1` reaches
  aggregator status               See which GPUs are free
  aggregator runs                 See the training jobs
  aggregator curves 3fa9          Draw a run's curves"
)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    reach: Reach,
}

/// How hosts, or a server, are reached.
#[derive(Args)]
#[command(next_help_heading = "Connection")]
struct Reach {
    /// Use this SSH config file instead of your own
    #[arg(short = 'F', long, global = true, value_name = "FILE", env = "GPUWATCH_SSH_CONFIG")]
    ssh_config: Option<PathBuf>,
    /// Ask this server, with the token in GPUWATCH_TOKEN
    #[arg(long, global = true, value_name = "URL")]
    server: Option<String>,
}

#[derive(Subcommand)]
enum Command {
    Serve(serve::Serve),
    DeployAgent(deploy_agent::DeployAgent),
    Remove(remove::Remove),
    Status(status::Status),
    Runs(runs::Runs),
    Curves(curves::Curves),
    Logs(logs::Logs),
    Watch(watch::Watch),
    Discover(discover::Discover),
    Parse(parse::Parse),
}

impl Cli {
    pub async fn run(self) -> Result<ExitCode> {
        let Self { command, mut reach } = self;
        let is_local = matches!(
            command,
            Command::Serve(_) | Command::DeployAgent(_) | Command::Remove(_) | Command::Parse(_)
        );
        if is_local && reach.server.is_some() {
            let problem = "this command does not take --server. Run it on the server's own machine";
            Self::command().error(ErrorKind::ArgumentConflict, problem).exit();
        }
        if let Some(file) = reach.ssh_config.as_mut().filter(|file| file.as_os_str() != "none") {
            // The server, and the settings, need it to mean the same from any directory.
            *file = path::absolute(&file).context("cannot find the SSH config")?;
        }
        match command {
            Command::Serve(command) => command.run(reach).await,
            Command::DeployAgent(command) => command.run(reach).await,
            Command::Remove(command) => command.run(reach).await,
            Command::Status(command) => command.run(reach).await,
            Command::Runs(command) => command.run(reach).await,
            Command::Curves(command) => command.run(reach).await,
            Command::Logs(command) => command.run(reach).await,
            Command::Watch(command) => command.run(reach).await,
            Command::Discover(command) => command.run(reach).await,
            Command::Parse(command) => command.run(),
        }
    }
}

/// An error as one line.
pub fn describe(error: &anyhow::Error) -> String {
    match error.downcast_ref::<Status>() {
        // Only a failure of the transport has a cause; the server's own answers are plain.
        Some(status) if std::error::Error::source(status).is_some() => {
            "the connection to the server was lost. Check that `aggregator serve` is still running"
                .into()
        }
        Some(status) => status.message().into(),
        None => format!("{error:#}"),
    }
}

fn exit_code(all_done: bool) -> ExitCode {
    if all_done { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn names(hosts: &[HostName]) -> Vec<String> {
    hosts.iter().map(HostName::to_string).collect()
}

/// Each host once, in the order given.
fn distinct(mut hosts: Vec<HostName>) -> Vec<HostName> {
    let mut seen = std::collections::BTreeSet::new();
    hosts.retain(|host| seen.insert(host.clone()));
    hosts
}

/// This program as the user has been typing it.
fn program() -> String {
    env::args_os().next().map_or("aggregator".into(), |name| name.to_string_lossy().into())
}
