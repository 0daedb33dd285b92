//! `aggregator remove`.

use std::process::ExitCode;

use anyhow::{Result, anyhow};
use clap::Args;
use futures_util::{StreamExt, stream};
use gpuwatch_proto::{HostSpec, RemoveRequest};

use super::{
    Reach,
    client::{Client, Need},
    deploy_agent::HOSTS_AT_ONCE,
    describe, distinct, exit_code,
};
use crate::{
    render,
    settings::{self, HostName, Settings},
};

/// Stop watching hosts, and delete the agent from them
///
/// Their runs' curves stay in the database.
#[derive(Args)]
#[command(after_help = "Example:\n  aggregator remove gpu1 gpu2")]
pub struct Remove {
    /// As they were enrolled
    #[arg(value_name = "HOST", required = true)]
    hosts: Vec<HostName>,
}

impl Remove {
    pub(super) async fn run(self, reach: Reach) -> Result<ExitCode> {
        let settings = Settings::load()?;
        let ssh_config = reach.ssh_config.as_ref().map(|file| file.to_string_lossy().into_owned());
        let client = Client::connect(reach, Need::Control).await?;

        let removals = distinct(self.hosts).into_iter().map(async |name| {
            let mut host = settings.host(&name);
            host.ssh_config = ssh_config.clone().or(host.ssh_config);
            let outcome = remove(&client, host, settings.is_enrolled(&name)).await;
            match &outcome {
                Ok(done) => render::note(&format!("{name}: {done}")),
                Err(error) => render::complain(&format!("{name}: {error:#}")),
            }
            outcome.is_ok()
        });
        let done: Vec<bool> =
            stream::iter(removals).buffer_unordered(HOSTS_AT_ONCE).collect().await;
        Ok(exit_code(!done.contains(&false)))
    }
}

/// A host that is not enrolled may still have an agent, from `status` or `serve`.
async fn remove(client: &Client, host: HostSpec, is_enrolled: bool) -> Result<String> {
    if is_enrolled {
        settings::remove_host(&host.name)?;
    }
    let standing = if is_enrolled { "no longer enrolled" } else { "not enrolled" };
    match client.control().remove(RemoveRequest { host: Some(host) }).await {
        Ok(_) => Ok(format!("{standing}, and the agent's files are gone")),
        Err(status) => Err(anyhow!(
            "{standing}, but the agent's files could not be deleted: {}. Then run this again",
            describe(&status.into())
        )),
    }
}
