//! `aggregator deploy-agent`.

use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::Args;
use futures_util::{StreamExt, stream};
use gpuwatch_model::units;
use gpuwatch_proto::{EnrolRequest, Host, HostSpec, Mode, enrol_response::Stage};
use gpuwatch_server::{
    names::{HostName, Label, Selector},
    settings::{
        self, GpuSource, LogPath, PushUrl, Settings, SlurmRoleName, TransportName, Variable,
    },
};
use serde::Serialize;

use super::common::{exit_code, program};
use crate::{
    client::{Client, ConnectOptions, HostResolver, Prerequisite, describe},
    render,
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
  aggregator deploy-agent gpu1 me@gpu2:2222
  aggregator deploy-agent 'lab-*' 'gpu[01-16]' --label a100
  aggregator deploy-agent ana@gpu1 bo@gpu1
  aggregator deploy-agent gpu3 --password-command 'pass show lab/gpu3'
  aggregator deploy-agent gpu1 --log '~/runs/*/train.log'
  aggregator deploy-agent login-node --ssh-only
  aggregator deploy-agent two-factor-host --push https://lab:7610 --at-boot")]
pub struct DeployAgent {
    /// [user@]host[:port] or an alias; a pattern over aliases, a range or an @label
    #[arg(value_name = "HOST", required = true)]
    hosts: Vec<Selector>,
    /// Also follow this file on the host. Quote it to keep `~` and globs from your own shell
    #[arg(long = "log", value_name = "PATH")]
    logs: Vec<LogPath>,
    /// Write nothing to the host, and read it with shell commands only
    #[arg(long)]
    ssh_only: bool,
    /// Leave the agent running, to dial this server at URL. The SSH login is then not needed
    #[arg(long, value_name = "URL", conflicts_with = "ssh_only")]
    push: Option<PushUrl>,
    /// Have that agent started at boot, by a systemd user unit or crontab
    #[arg(long, requires = "push")]
    at_boot: bool,
    /// Go back to the agent over SSH, on a host that was enrolled with --ssh-only or --push
    #[arg(long, conflicts_with_all = ["ssh_only", "push"])]
    agent: bool,
    /// Read the tmux pane of a job that writes no log file
    #[arg(long)]
    tmux: bool,
    /// Add the hosts to this group, which other commands then take as @LABEL
    #[arg(long = "label", value_name = "LABEL")]
    labels: Vec<Label>,
    /// Show it under this name. Accounts with the same name are one host
    #[arg(long)]
    name: Option<HostName>,
    /// Take the password, or a key's passphrase, from what this shell command prints
    #[arg(long, value_name = "CMD")]
    password_command: Option<String>,
    /// Take it from this environment variable
    #[arg(long, value_name = "NAME", conflicts_with = "password_command")]
    password_env: Option<Variable>,
    /// Connect with the `builtin` SSH client or the `system` one [default: auto]
    #[arg(long)]
    transport: Option<TransportName>,
    /// Read GPUs only with this, such as nvidia-smi, or `auto` to undo that
    #[arg(long, value_name = "SOURCE", value_parser = gpu_source)]
    gpu_source: Option<ForcedSource>,
    /// `login` to list a Slurm cluster from one of its own nodes, or `off` to leave Slurm alone [default: auto]
    #[arg(long, value_name = "ROLE")]
    slurm: Option<SlurmRoleName>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

/// `None` to let the best be found.
#[derive(Clone)]
struct ForcedSource(Option<String>);

fn gpu_source(text: &str) -> Result<ForcedSource, String> {
    let source = (text != "auto").then(|| text.parse::<GpuSource>()).transpose()?;
    Ok(ForcedSource(source.map(|source| source.0)))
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
    notes: Vec<String>,
    agent_path: Option<String>,
}

#[derive(Serialize)]
struct Failure {
    name: String,
    error: String,
}

impl DeployAgent {
    pub(super) async fn run(self, reach: ConnectOptions) -> Result<ExitCode> {
        let settings = Settings::load()?;
        let specs = HostResolver::new(&settings, &reach).to_enrol(&self.hosts)?;
        let specs: Vec<HostSpec> = specs.into_iter().map(|spec| self.with_flags(spec)).collect();
        let client = Client::connect(reach, Prerequisite::Control(&specs)).await?;

        let mut outcomes = Outcomes::default();
        let enrolments =
            specs.into_iter().map(async |spec| (spec.name.clone(), enrol(&client, spec).await));
        let mut enrolments = stream::iter(enrolments).buffer_unordered(HOSTS_AT_ONCE);
        while let Some((name, outcome)) = enrolments.next().await {
            match outcome {
                Ok(deployed) => {
                    render::note(&format!("{name}: enrolled; {}", deployed.summary(&name)));
                    deployed.notes.iter().for_each(|note| render::note(&format!("{name}: {note}")));
                    outcomes.add(deployed);
                }
                Err(error) => {
                    let error = describe(&error);
                    render::complain(&format!("{name}: {error}"));
                    outcomes.failures.push(Failure { name, error });
                }
            }
        }

        client.announce_settings().await?;
        outcomes.hosts.sort_by(|a, b| a.host.name.cmp(&b.host.name));
        if self.json {
            render::print_json(&outcomes)?;
        } else if !outcomes.hosts.is_empty() {
            let hosts: Vec<Host> =
                outcomes.hosts.iter().map(|deployed| deployed.host.clone()).collect();
            render::print(&format!("\n{}", render::fleet(&hosts)))?;
        }
        explain_running(&outcomes.hosts);
        if client.is_standalone && !outcomes.hosts.is_empty() {
            explain_serving();
        }
        Ok(exit_code(outcomes.failures.is_empty()))
    }

    /// The host's settings so far, with this command's flags on top.
    fn with_flags(&self, mut host: HostSpec) -> HostSpec {
        host.ssh_only = (host.ssh_only || self.ssh_only) && !self.agent && self.push.is_none();
        host.push.take_if(|_| self.agent || self.ssh_only);
        host.push = self.push.clone().map(|url| url.0).or(host.push);
        (host.at_boot, host.joined) =
            (host.push.is_some() && (host.at_boot || self.at_boot), false);
        host.tmux |= self.tmux;
        host.host = self.name.as_ref().map(HostName::to_string).or(host.host);
        if self.password_command.is_some() || self.password_env.is_some() {
            host.password_command = self.password_command.clone();
            host.password_env = self.password_env.clone().map(|name| name.0);
        }
        if let Some(TransportName(transport)) = self.transport {
            host.set_transport(transport);
        }
        if let Some(SlurmRoleName(role)) = self.slurm {
            host.set_slurm(role);
        }
        if let Some(ForcedSource(source)) = &self.gpu_source {
            host.gpu_source = source.clone();
        }
        add_missing(&mut host.logs, self.logs.iter().map(|log| &log.0));
        add_missing(&mut host.labels, self.labels.iter().map(|label| &label.0));
        host
    }
}

pub(super) fn add_missing<'a>(list: &mut Vec<String>, items: impl Iterator<Item = &'a String>) {
    for item in items {
        if !list.contains(item) {
            list.push(item.clone());
        }
    }
}

impl Outcomes {
    /// A host with several accounts is listed once, as it was last seen.
    fn add(&mut self, mut deployed: Deployed) {
        let earlier = self.hosts.extract_if(.., |it| it.host.name == deployed.host.name);
        deployed.uploaded_bytes += earlier.map(|it| it.uploaded_bytes).sum::<u64>();
        self.hosts.push(deployed);
    }
}

impl Deployed {
    fn summary(&self, login: &str) -> String {
        let login = self.host.logins.iter().find(|it| it.name == login);
        match (login.map_or(self.host.mode(), |it| it.mode()), self.uploaded_bytes) {
            (Mode::Ssh, _) => "it is read with shell recipes over SSH".into(),
            (_, 0) => "the agent was already there".into(),
            (_, bytes) => format!("uploaded the agent ({})", units::size(bytes)),
        }
    }
}

async fn enrol(client: &Client, spec: HostSpec) -> Result<Deployed> {
    let spinner = render::spinner();
    let mut stages =
        client.control().enrol(EnrolRequest { host: Some(spec.clone()) }).await?.into_inner();
    loop {
        match stages.message().await?.context("the server stopped before the host answered")?.stage
        {
            Some(Stage::Doing(what)) => spinner.set_message(format!("{}: {what}", spec.name)),
            Some(Stage::Enrolled(enrolled)) => {
                settings::save_hosts(std::slice::from_ref(&spec))?;
                return Ok(Deployed {
                    host: enrolled.host.unwrap_or_default(),
                    uploaded_bytes: enrolled.uploaded_bytes,
                    notes: enrolled.notes,
                    agent_path: enrolled.agent_path,
                });
            }
            None => {}
        }
    }
}

/// Of many hosts, the first stands for all.
fn explain_running(hosts: &[Deployed]) {
    let Some((host, path)) =
        hosts.iter().find_map(|it| Some((&it.host.name, it.agent_path.as_ref()?)))
    else {
        return;
    };
    for line in [
        "",
        &format!(
            "Jobs need no change. To be certain of how one ends, start it like this on {host}:"
        ),
        &format!("    {} run -- python train.py", gpuwatch_deploy::quote(path)),
    ] {
        render::note(line);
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
