//! The running parts. Links read the hosts, and feed the store and the fleet; the API reads those.

use std::path::PathBuf;

use gpuwatch_proto::HostSpec;

use crate::{
    fleet::Fleet,
    link::Links,
    settings::{HostName, Settings},
    store::Store,
};

#[derive(Clone)]
pub struct Engine {
    pub fleet: Fleet,
    pub store: Store,
    pub links: Links,
}

impl Engine {
    /// `ssh_config` is for the hosts that name none of their own.
    pub async fn start(
        settings: Settings,
        ssh_config: Option<PathBuf>,
        store: Store,
        hosts: Vec<HostSpec>,
    ) -> Self {
        let fleet = Fleet::spawn(settings.free);
        let links = Links::new(settings, ssh_config, fleet.clone(), store.clone());
        for host in hosts {
            links.start(host).await;
        }
        Self { fleet, store, links }
    }
}

/// The hosts to watch: those that are named and those that are enrolled or, with neither, this machine.
pub fn hosts_to_watch(settings: &Settings, named: &[HostName]) -> Vec<HostSpec> {
    let extra =
        named.iter().filter(|name| !settings.is_enrolled(name)).map(|name| settings.host(name));
    let hosts: Vec<HostSpec> = settings.enrolled().chain(extra).collect();
    if hosts.is_empty() { vec![this_machine()] } else { hosts }
}

pub fn this_machine() -> HostSpec {
    let name = rustix::system::uname().nodename().to_string_lossy().into_owned();
    HostSpec { name, local: true, ..HostSpec::default() }
}
