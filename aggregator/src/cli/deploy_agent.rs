//! `aggregator deploy-agent`.

use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::Args;
use futures_util::{StreamExt, stream};
use gpuwatch_proto::{EnrolRequest, Host, HostSpec, Mode, enrol_response::Stage};
use indicatif::MultiProgress;
use serde::Serialize;

use super::{
    Reach,
    client::{Client, Need},
    describe, distinct, exit_code, program,
};
use crate::{
    render::{self, units},
    settings::{self, HostName, LogPath, Settings},
};

/// Within the usual limit of 1,024 open files, with room for proxies.
pub(super) const HOSTS_AT_ONCE: usize = 128;

/// Copy the agent to hosts over SSH, start it, and enrol them
///
/// It needs no root and opens no port. Where the agent cannot run, the host is read with shell
/// commands instead. Running it again uploads nothing, and adds to the host's settings.
#[derive(Args)]
#[command(after_help = "\
Examples:
  aggregator deploy-agent gpu1 me@gpu2
  aggregator deploy-agent gpu1 --log '~/runs/*/train.log'
  aggregator deploy-agent login-node --ssh-only")]
pub struct DeployAgent {
    /// As you would give them to `ssh`
    #[arg(value_name = "HOST", required = true)]
    hosts: Vec<HostName>,
    /// Also follow this file on the host. Quote it to keep `~` and globs from your own shell
    #[arg(long = "log", value_name = "PATH")]
    logs: Vec<LogPath>,
    /// Write nothing to the host, and read it with shell commands only
    #[arg(long)]
    ssh_only: bool,
    /// Go back to the agent on a host that was enrolled with --ssh-only
    #[arg(long, conflicts_with = "ssh_only")]
    agent: bool,
    /// Read the tmux pane of a job that writes no log file
    #[arg(long)]
    tmux: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Default, Serialize)]
struct Outcomes {
    hosts: Vec<Deployed>,
    failures: Vec<Failure>,
}

#[derive(Serialize)]
struct Deployed {
    #[serde(flatten)]
    host: Host,
    uploaded_bytes: u64,
}

#[derive(Serialize)]
struct Failure {
    name: String,
    error: String,
}

impl DeployAgent {
    pub(super) async fn run(self, reach: Reach) -> Result<ExitCode> {
        let settings = Settings::load()?;
        let specs = distinct(self.hosts.clone())
            .into_iter()
            .map(|name| self.spec(settings.host(&name), &reach));
        let specs: Vec<HostSpec> = specs.collect();
        let client = Client::connect(reach, Need::Control).await?;
        let bars = MultiProgress::new();

        let mut outcomes = Outcomes::default();
        let enrolments = specs
            .into_iter()
            .map(async |spec| (spec.name.clone(), enrol(&client, spec, &bars).await));
        let mut enrolments = stream::iter(enrolments).buffer_unordered(HOSTS_AT_ONCE);
        while let Some((name, outcome)) = enrolments.next().await {
            match outcome {
                Ok(deployed) => {
                    bars.suspend(|| {
                        render::note(&format!("{name}: enrolled; {}", deployed.summary()))
                    });
                    outcomes.hosts.push(deployed);
                }
                Err(error) => {
                    let error = describe(&error);
                    bars.suspend(|| render::complain(&format!("{name}: {error}")));
                    outcomes.failures.push(Failure { name, error });
                }
            }
        }

        outcomes.hosts.sort_by(|a, b| a.host.name.cmp(&b.host.name));
        if self.json {
            render::print_json(&outcomes)?;
        } else if !outcomes.hosts.is_empty() {
            let hosts: Vec<Host> =
                outcomes.hosts.iter().map(|deployed| deployed.host.clone()).collect();
            render::print(&format!("\n{}", render::fleet(&hosts)))?;
        }
        if client.is_standalone && !outcomes.hosts.is_empty() {
            explain_serving();
        }
        Ok(exit_code(outcomes.failures.is_empty()))
    }

    /// The host's settings so far, with this command's flags on top.
    fn spec(&self, mut host: HostSpec, reach: &Reach) -> HostSpec {
        host.ssh_only = (host.ssh_only || self.ssh_only) && !self.agent;
        host.tmux |= self.tmux;
        if let Some(file) = &reach.ssh_config {
            host.ssh_config = Some(file.to_string_lossy().into());
        }
        for LogPath(log) in &self.logs {
            if !host.logs.contains(log) {
                host.logs.push(log.clone());
            }
        }
        host
    }
}

impl Deployed {
    fn summary(&self) -> String {
        match (self.host.mode(), self.uploaded_bytes) {
            (Mode::Ssh, _) => "it is read with shell recipes over SSH".into(),
            (_, 0) => "the agent was already there".into(),
            (_, bytes) => format!("uploaded the agent ({})", units::size(bytes)),
        }
    }
}

async fn enrol(client: &Client, spec: HostSpec, bars: &MultiProgress) -> Result<Deployed> {
    let spinner = bars.add(render::spinner());
    let mut stages =
        client.control().enrol(EnrolRequest { host: Some(spec.clone()) }).await?.into_inner();
    loop {
        match stages.message().await?.context("the server stopped before the host answered")?.stage
        {
            Some(Stage::Doing(what)) => spinner.set_message(format!("{}: {what}", spec.name)),
            Some(Stage::Enrolled(enrolled)) => {
                settings::save_host(&spec)?;
                return Ok(Deployed {
                    host: enrolled.host.unwrap_or_default(),
                    uploaded_bytes: enrolled.uploaded_bytes,
                });
            }
            None => {}
        }
    }
}

fn explain_serving() {
    let program = program();
    for line in [
        "",
        "No server is running, so nothing is being recorded. Start one:",
        &format!("    {program} serve"),
        "or, to keep it running after you log out:",
        &format!("    nohup {program} serve >~/gpuwatch.log 2>&1 &"),
    ] {
        render::note(line);
    }
}
