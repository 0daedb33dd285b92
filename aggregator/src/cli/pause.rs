//! `aggregator pause` and `aggregator resume`.

use std::process::ExitCode;

use anyhow::Result;
use clap::Args;
use gpuwatch_proto::{HostSpec, PauseRequest};
use gpuwatch_server::{
    fault_file,
    names::{Selector, source_of},
    settings::{self, Settings},
};

use super::common::{exit_code, names};
use crate::{
    client::{Client, ConnectOptions, HostResolver, Prerequisite},
    render,
};

#[derive(Args)]
pub struct Hosts {
    /// As they were enrolled
    #[arg(value_name = "HOST", required = true)]
    hosts: Vec<Selector>,
}

impl Hosts {
    pub(super) async fn set_paused(self, paused: bool, reach: ConnectOptions) -> Result<ExitCode> {
        let settings = Settings::load()?;
        let enrolled = HostResolver::new(&settings, &reach).enrolled(&self.hosts);
        let client = Client::connect(reach, Prerequisite::Control(&[])).await?;
        // Each host, with the reason if it is out of contact.
        let mut hosts: Vec<(String, Option<String>)> = if client.is_standalone {
            enrolled?.iter().map(|spec| (source_of(spec).host, None)).collect()
        } else {
            let request = PauseRequest { hosts: names(&self.hosts), paused };
            let hosts = client.control().pause(request).await?.into_inner().hosts;
            hosts.into_iter().map(|host| (host.name, host.error.filter(|_| !host.online))).collect()
        };
        hosts.sort();
        hosts.dedup();

        let is_named =
            |spec: &HostSpec| hosts.iter().any(|(name, _)| *name == source_of(spec).host);
        let changed = settings.enrolled().filter(is_named).map(|spec| HostSpec { paused, ..spec });
        let changed: Vec<HostSpec> = changed.collect();
        if !changed.is_empty() {
            settings::save_hosts(&changed)?;
            client.announce_settings().await?;
        }
        if paused && client.is_standalone {
            hosts.iter().try_for_each(|(name, _)| fault_file::forget(name))?;
        }
        let state = if paused { "paused" } else { "resumed" };
        for (name, problem) in &hosts {
            match problem {
                Some(why) => {
                    render::complain(&format!("{name}: {state}, but out of contact: {why}"))
                }
                None if paused => render::note(&format!("{name}: paused; its GPUs are left alone")),
                None => render::note(&format!("{name}: resumed")),
            }
        }
        Ok(exit_code(hosts.iter().all(|(_, problem)| problem.is_none())))
    }
}
