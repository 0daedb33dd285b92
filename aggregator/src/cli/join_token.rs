//! `aggregator join-token`.

use std::{
    fs::{self, Permissions},
    net::SocketAddr,
    os::unix::fs::PermissionsExt,
    path::PathBuf,
    process::ExitCode,
};

use anyhow::{Context, Result, ensure};
use clap::Args;
use gpuwatch_deploy::quote;
use gpuwatch_proto::{HostSpec, InviteRequest, InviteResponse};
use gpuwatch_server::{
    agents::PUSH_AGENTS,
    directories,
    names::{Label, Selector},
    settings::{self, LogPath, PushUrl, Settings},
    state_dir::StateDir,
};
use gpuwatch_uplink::address_of;
use serde::Serialize;
use serde_json::json;

use super::deploy_agent::add_missing;
use crate::{
    client::{Client, ConnectOptions, HostResolver, Prerequisite},
    render,
};

/// Print a command that starts a push agent on a host with no SSH
///
/// Copy the agent there, from the file that this names, and run the command beside it. The command
/// works once, within a day. For a host that has joined before, it replaces that agent.
#[derive(Args)]
#[command(after_help = "\
Examples:
  aggregator join-token rented1
  aggregator join-token 'pod[1-4]' --url https://lab.example:7610 --label rented")]
pub struct JoinToken {
    /// What to call the host. With a range, there is a command for each
    #[arg(value_name = "NAME", required = true)]
    hosts: Vec<Selector>,
    /// Where the host reaches this server [default: from the address that it listens on]
    #[arg(long)]
    url: Option<PushUrl>,
    /// Have the agent started at boot, by a systemd user unit or crontab
    #[arg(long)]
    at_boot: bool,
    /// Also follow this file on the host
    #[arg(long = "log", value_name = "PATH")]
    logs: Vec<LogPath>,
    /// Add the host to this group
    #[arg(long = "label", value_name = "LABEL")]
    labels: Vec<Label>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Invitation {
    name: String,
    command: String,
    token: String,
    url: String,
    expire_time: f64,
}

#[derive(Serialize)]
struct AgentFile {
    arch: &'static str,
    path: PathBuf,
}

impl JoinToken {
    pub(super) async fn run(self, reach: ConnectOptions) -> Result<ExitCode> {
        let settings = Settings::load()?;
        let specs = HostResolver::new(&settings, &reach).to_enrol(&self.hosts)?;
        for HostSpec { name, push, .. } in &specs {
            ensure!(
                push.is_some() || !settings.is_enrolled(name),
                "{name} is watched over SSH. Use `aggregator deploy-agent {name} --push URL`, or another name"
            );
        }
        let client = Client::connect(reach, Prerequisite::Control(&[])).await?;
        let (mut invitations, mut invited) = (Vec::new(), Vec::new());
        for spec in specs {
            let request = InviteRequest { host: Some(self.with_flags(spec)) };
            let response = client.control().invite(request).await?.into_inner();
            invited.extend(response.host.clone());
            invitations.push(Invitation::of(response));
        }
        settings::save_hosts(&invited)?;
        client.announce_settings().await?;
        let agents = write_agents()?;

        if self.json {
            render::print_json(&json!({ "hosts": invitations, "agents": agents }))?;
        } else {
            explain(&invitations, &agents);
            for Invitation { name, command, .. } in &invitations {
                let whose =
                    if invitations.len() > 1 { format!("  # {name}") } else { String::new() };
                render::print(&format!("{command}{whose}\n"))?;
            }
        }
        Ok(ExitCode::SUCCESS)
    }

    fn with_flags(&self, mut host: HostSpec) -> HostSpec {
        host.joined |= host.push.is_none();
        host.push = self.url.clone().map(|url| url.0).or(host.push);
        host.at_boot |= self.at_boot;
        add_missing(&mut host.logs, self.logs.iter().map(|log| &log.0));
        add_missing(&mut host.labels, self.labels.iter().map(|label| &label.0));
        host
    }
}

impl Invitation {
    fn of(InviteResponse { host, token, expire_time }: InviteResponse) -> Self {
        let HostSpec { name, push, at_boot, .. } = host.unwrap_or_default();
        let (url, flag) = (push.unwrap_or_default(), if at_boot { " --at-boot" } else { "" });
        // A copy made through a browser has lost its permissions.
        let command = format!(
            "chmod +x gpuwatch-push && echo {token} | ./gpuwatch-push join {}{flag}",
            quote(&url)
        );
        Self { name, command, token, url, expire_time }
    }

    fn is_to_loopback(&self) -> bool {
        let address = address_of(&self.url).ok().and_then(|it| it.parse::<SocketAddr>().ok());
        address.is_some_and(|address| address.ip().is_loopback())
    }
}

fn explain(invitations: &[Invitation], agents: &[AgentFile]) {
    if invitations.iter().any(Invitation::is_to_loopback) {
        render::note(
            "Only this machine, or a tunnel to it, reaches a loopback address. For other hosts, serve with `--listen 0.0.0.0:7610` and give --url.",
        );
    }
    render::note(match agents {
        [] => {
            "This build carries no agent. Build one with `deploy/build-agent`, and copy it to the host."
        }
        _ => "Copy the agent to the host:",
    });
    for AgentFile { arch, path } in agents {
        render::note(&format!("    {}  (for {arch})", path.display()));
    }
    render::note("Then run this beside it. It works once, within a day:");
}

/// Takes the agents out of this program, for the user to copy.
fn write_agents() -> Result<Vec<AgentFile>> {
    let state = StateDir::locate()?;
    let write = |agent: &gpuwatch_deploy::install::Agent| {
        let path = directories::create(state.agents().join(agent.arch))?.join("gpuwatch-push");
        let written = directories::replace(&path, agent.bytes)
            .and_then(|()| Ok(fs::set_permissions(&path, Permissions::from_mode(0o700))?));
        written.with_context(|| format!("cannot write {}", path.display()))?;
        Ok(AgentFile { arch: agent.arch, path })
    };
    PUSH_AGENTS.iter().map(write).collect()
}
