//! `aggregator remove`.

use std::process::ExitCode;

use anyhow::{Result, anyhow};
use clap::Args;
use futures_util::{StreamExt, stream};
use gpuwatch_proto::{HostSpec, RemoveRequest};
use gpuwatch_server::{
    names::Selector,
    settings::{self, Settings},
};

use super::{common::exit_code, deploy_agent::HOSTS_AT_ONCE};
use crate::{
    client::{Client, ConnectOptions, HostResolver, Prerequisite, describe},
    render,
};

/// Stop watching hosts, and delete the agent from them
///
/// A push agent is stopped, and its certificate is revoked. Their runs' curves stay in the database.
#[derive(Args)]
#[command(after_help = "Example:\n  aggregator remove gpu1 gpu2")]
pub struct Remove {
    /// As they were enrolled. Name an account (bo@gpu1) to remove only that
    #[arg(value_name = "HOST", required = true)]
    hosts: Vec<Selector>,
}

impl Remove {
    pub(super) async fn run(self, reach: ConnectOptions) -> Result<ExitCode> {
        let settings = Settings::load()?;
        let hosts = HostResolver::new(&settings, &reach).to_remove(&self.hosts)?;
        let client = Client::connect(reach, Prerequisite::Control(&hosts)).await?;

        let removals = hosts.into_iter().map(async |host| {
            let name = host.name.clone();
            let outcome = remove(&client, host, settings.is_enrolled(&name)).await;
            match &outcome {
                Ok(done) => render::note(&format!("{name}: {done}")),
                Err(error) => render::complain(&format!("{name}: {error:#}")),
            }
            outcome.is_ok()
        });
        let done: Vec<bool> =
            stream::iter(removals).buffer_unordered(HOSTS_AT_ONCE).collect().await;
        client.announce_settings().await?;
        Ok(exit_code(!done.contains(&false)))
    }
}

/// A host that is not enrolled may still have an agent, from `status` or `serve`.
async fn remove(client: &Client, host: HostSpec, is_enrolled: bool) -> Result<String> {
    let name = host.name.clone();
    // The server goes first, while its connection is still open.
    let removal = client.control().remove(RemoveRequest { host: Some(host) }).await;
    if is_enrolled {
        settings::remove_host(&name)?;
    }
    let standing = if is_enrolled { "no longer enrolled" } else { "not enrolled" };
    match removal {
        Ok(removed) if removed.get_ref().agent_is_left => Ok(format!(
            "{standing}, and its certificate is revoked. Its agent stops and deletes its key as soon as it reaches the server"
        )),
        Ok(_) => Ok(format!("{standing}, and the agent's files are gone")),
        Err(status) => Err(anyhow!(
            "{standing}, but the agent's files could not be deleted: {}. Then run this again",
            describe(&status.into())
        )),
    }
}
