//! `aggregator merge`.

use std::{process::ExitCode, slice};

use anyhow::{Result, bail};
use clap::Args;
use gpuwatch_server::{
    names::{Selector, source_of},
    settings::{self, Settings},
};

use crate::{
    client::{Client, ConnectOptions, HostResolver, Prerequisite},
    render,
};

/// Count several enrolled names as one host
///
/// Every login goes on being used, for its own account's logs. `deploy-agent OTHER --name OTHER`
/// undoes it.
#[derive(Args)]
#[command(after_help = "Example:\n  aggregator merge gpu1 10.0.0.7")]
pub struct Merge {
    /// The name to keep
    host: Selector,
    /// The same machine's other names
    #[arg(value_name = "OTHER", required = true)]
    others: Vec<Selector>,
}

impl Merge {
    pub(super) async fn run(self, reach: ConnectOptions) -> Result<ExitCode> {
        let settings = Settings::load()?;
        let resolver = HostResolver::new(&settings, &reach);
        let kept = resolver.enrolled(slice::from_ref(&self.host))?;
        let mut names: Vec<String> = kept.iter().map(|spec| source_of(spec).host).collect();
        names.dedup();
        let [name] = &names[..] else {
            bail!("{} is several hosts. Name the one to keep", self.host)
        };

        let mut others = resolver.enrolled(&self.others)?;
        others.retain(|spec| source_of(spec).host != *name);
        for spec in &mut others {
            spec.host = Some(name.clone());
        }
        settings::save_hosts(&others)?;
        Client::connect(reach, Prerequisite::Control(&[])).await?.announce_settings().await?;
        let logins: Vec<&str> = kept.iter().chain(&others).map(|spec| spec.name.as_str()).collect();
        render::note(&format!("{name}: one host, watched through {}", logins.join(", ")));
        Ok(ExitCode::SUCCESS)
    }
}
