//! The commands. All but `serve`, `parse` and `run` are clients of the gRPC services.

mod alerts;
mod backup;
mod common;
mod completions;
mod curves;
mod deploy_agent;
mod discover;
mod doctor;
mod exec;
mod free;
mod history;
mod idle;
mod join_token;
mod listen;
mod login_link;
mod logs;
mod mcp;
mod merge;
mod moment;
mod parse;
mod pause;
mod release;
mod remove;
mod run;
mod runs;
mod serve;
mod session;
mod status;
mod token;
mod top;
mod transfer;
mod usage;
mod wait;
mod watch;
mod why;

use std::{path, process::ExitCode, thread};

use anyhow::{Context, Result};
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand, error::ErrorKind};

use crate::client::ConnectOptions;

/// The commands that can ask another machine's server, and the options for that.
const REMOTE_COMMANDS: [&str; 16] = [
    "status", "top", "runs", "curves", "logs", "why", "wait", "history", "alerts", "watch",
    "discover", "mcp", "free", "release", "idle", "usage",
];
const REMOTE_OPTIONS: [&str; 2] = ["server", "ca"];
/// One task owns the model, so more threads would add little speed, and each takes memory.
const MAX_WORKER_THREADS: usize = 4;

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
  aggregator free -n 2            Pick two for a job
  aggregator run -- python a.py   Start a job, and record how it ends
  aggregator top                  Keep an eye on the GPUs and runs
  aggregator runs                 See the training jobs
  aggregator curves 3fa9          Draw a run's curves
  aggregator why 3fa9             Find out why a run ended
  aggregator doctor gpu1          Find out why a host does not work

A HOST is [user@]host[:port] or an alias from your SSH config. To name many, use a pattern
('lab-*'), a range ('gpu[01-16]') or a label (@a100)."
)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    reach: ConnectOptions,
}

#[derive(Subcommand)]
enum Command {
    Serve(serve::Serve),
    DeployAgent(deploy_agent::DeployAgent),
    JoinToken(join_token::JoinToken),
    Remove(remove::Remove),
    Status(status::Status),
    Free(free::Free),
    Release(release::Release),
    Idle(idle::Idle),
    Usage(usage::Usage),
    Top(top::Top),
    Run(run::Run),
    Runs(runs::Runs),
    Curves(curves::Curves),
    Logs(logs::Logs),
    Why(why::Why),
    Wait(wait::Wait),
    History(history::History),
    Alerts(alerts::Alerts),
    Backup(backup::Backup),
    Watch(watch::Watch),
    Discover(discover::Discover),
    Parse(parse::Parse),
    Exec(exec::Exec),
    Put(transfer::Put),
    Get(transfer::Get),
    Doctor(doctor::Doctor),
    /// Let go of hosts' GPU drivers, for a reset or an upgrade
    ///
    /// Logs and host load are still read. It lasts until `resume`, also across restarts.
    #[command(after_help = "Example:\n  aggregator pause gpu1")]
    Pause(pause::Hosts),
    /// Read the GPUs of paused hosts again
    #[command(after_help = "Example:\n  aggregator resume gpu1")]
    Resume(pause::Hosts),
    Mcp(mcp::Mcp),
    Merge(merge::Merge),
    Token(token::Tokens),
    Session(session::Sessions),
    Completions(completions::Completions),
    ManPages(completions::ManPages),
}

impl Cli {
    /// Each command shows only the options that it takes.
    fn definition() -> clap::Command {
        let whole = Self::command();
        let remote =
            whole.get_arguments().filter(|it| REMOTE_OPTIONS.contains(&it.get_id().as_str()));
        let hidden = Vec::from_iter(remote.map(|option| option.clone().hide(true)));
        // A command's own copy of an option takes the place of the global one.
        whole.mut_subcommands(|it| if is_local(it.get_name()) { it.args(&hidden) } else { it })
    }

    /// It exits after help, and on wrong usage.
    pub fn from_arguments() -> Self {
        let mut whole = Self::definition();
        let matches = whole.get_matches_mut();
        let cli = Self::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
        if cli.reach.server.is_some() && matches.subcommand_name().is_some_and(is_local) {
            let problem = "this command does not take --server. Run it on the server's own machine";
            whole.error(ErrorKind::ArgumentConflict, problem).exit();
        }
        cli
    }

    pub fn run(self) -> Result<ExitCode> {
        if let Command::Run(command) = self.command {
            return Ok(command.run(self.reach));
        }
        let cores = thread::available_parallelism().map_or(1, usize::from);
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(cores.min(MAX_WORKER_THREADS))
            .enable_all()
            .build()?;
        let result = runtime.block_on(self.run_async());
        // A name lookup that hangs must not hold up the exit.
        runtime.shutdown_background();
        result
    }

    async fn run_async(self) -> Result<ExitCode> {
        let Self { command, mut reach } = self;
        if let Some(file) = reach.ssh_config.as_mut().filter(|file| file.as_os_str() != "none") {
            // The server, and the settings, need it to mean the same from any directory.
            *file = path::absolute(&file).context("cannot find the SSH config")?;
        }
        match command {
            Command::Serve(command) => command.run(reach).await,
            Command::DeployAgent(command) => command.run(reach).await,
            Command::JoinToken(command) => command.run(reach).await,
            Command::Remove(command) => command.run(reach).await,
            Command::Status(command) => command.run(reach).await,
            Command::Free(command) => command.run(reach).await,
            Command::Release(command) => command.run(reach).await,
            Command::Idle(command) => command.run(reach).await,
            Command::Usage(command) => command.run(reach).await,
            Command::Top(command) => command.run(reach).await,
            Command::Run(_) => unreachable!("it is run without a runtime"),
            Command::Runs(command) => command.run(reach).await,
            Command::Curves(command) => command.run(reach).await,
            Command::Logs(command) => command.run(reach).await,
            Command::Why(command) => command.run(reach).await,
            Command::Wait(command) => command.run(reach).await,
            Command::History(command) => command.run(reach).await,
            Command::Alerts(command) => command.run(reach).await,
            Command::Backup(command) => command.run(),
            Command::Watch(command) => command.run(reach).await,
            Command::Discover(command) => command.run(reach).await,
            Command::Parse(command) => command.run(),
            Command::Exec(command) => command.run(reach).await,
            Command::Put(command) => command.run(reach).await,
            Command::Get(command) => command.run(reach).await,
            Command::Doctor(command) => command.run(reach).await,
            Command::Pause(hosts) => hosts.set_paused(true, reach).await,
            Command::Resume(hosts) => hosts.set_paused(false, reach).await,
            Command::Token(command) => command.run(),
            Command::Session(command) => command.run(),
            Command::Completions(command) => command.run(Self::definition()),
            Command::ManPages(command) => command.run(Self::definition()),
            Command::Mcp(command) => command.run(reach).await,
            Command::Merge(command) => command.run(reach).await,
        }
    }
}

fn is_local(command: &str) -> bool {
    !REMOTE_COMMANDS.contains(&command)
}
