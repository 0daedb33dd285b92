//! A client for a command that outlasts servers. Each request goes to the server if there is one
//! just then, and otherwise to an engine in this process, which rests while nobody asks.

use std::{
    ops::{Deref, DerefMut},
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Result, anyhow};
use gpuwatch_proto::{Host, HostSpec};
use gpuwatch_server::{
    engine::Engine,
    fleet::Stopped,
    names::{Selector, Term},
    push::PushServer,
    settings::Settings,
    state_dir::StateDir,
};
use tokio::{sync::Mutex, task::AbortHandle};

use super::{Client, ConnectOptions, FleetClient, HostResolver, is_connecting};
use crate::terminal::Terminal;

/// Unless the settings have an `idle_stop`. It spans the pauses of a conversation.
const IDLE_STOP: Duration = Duration::from_secs(120);

#[derive(Clone)]
pub struct LastingClient {
    reach: ConnectOptions,
    own_engine: Arc<Mutex<Option<LastAsked>>>,
}

type LastAsked = (Arc<OwnEngine>, Instant);

/// What an engine of our own must have before it is asked.
#[derive(Clone, Copy)]
pub enum WaitFor {
    Readings,
    Logs,
}

/// The API, for one request. It keeps our own engine going, even once a server has taken over.
pub struct ClientLease {
    fleet: FleetClient,
    _stand_in: Option<Arc<OwnEngine>>,
}

struct OwnEngine {
    engine: Engine,
    client: Client,
    api: AbortHandle,
    idle_stop: Duration,
}

impl LastingClient {
    pub fn new(reach: ConnectOptions) -> Self {
        Self { reach, own_engine: Arc::default() }
    }

    /// With no server, this waits a while for these hosts, or for all.
    pub async fn fleet(&self, wanted: WaitFor, hosts: &[Selector]) -> Result<ClientLease> {
        if let Some(server) = Client::to_server(&self.reach).await? {
            self.own_engine.lock().await.take();
            return Ok(ClientLease { fleet: server.fleet(), _stand_in: None });
        }
        let terms = Vec::from_iter(hosts.iter().flat_map(|host| host.terms.clone()));
        // A request that is cancelled must not leave links half started.
        let own_engine = tokio::spawn(self.clone().own_engine(terms.clone())).await??;
        own_engine.settle(wanted, terms).await.map_err(|Stopped| anyhow!("it is shutting down"))?;
        Ok(ClientLease { fleet: own_engine.client.fleet(), _stand_in: Some(own_engine) })
    }

    async fn own_engine(self, named: Vec<Term>) -> Result<Arc<OwnEngine>> {
        let mut kept = self.own_engine.lock().await;
        let own_engine = match &*kept {
            Some((own_engine, asked)) => {
                own_engine.catch_up(asked.elapsed()).await?;
                own_engine.clone()
            }
            None => Arc::new(OwnEngine::start(&self.reach).await?),
        };
        *kept = Some((own_engine.clone(), Instant::now()));
        own_engine.add_aliases(&self.reach, &named).await?;
        Ok(own_engine)
    }
}

impl OwnEngine {
    /// It never takes the store's lock, so a server can start at any time.
    async fn start(reach: &ConnectOptions) -> Result<Self> {
        let (mut settings, state) = (Settings::load()?, StateDir::locate()?);
        let idle_stop = *settings.idle_stop.0.get_or_insert(IDLE_STOP);
        let hosts = HostResolver::new(&settings, reach).to_read(&[])?;
        let store = super::upgrade::scratch_store(&state)?;
        let push_server = PushServer::for_command(state);
        let engine =
            Engine::start(settings, reach.ssh_config.clone(), store, push_server, hosts, Terminal)
                .await;
        let (client, api) = Client::to_engine(engine.clone()).await?;
        Ok(Self { engine, client, api, idle_stop })
    }

    async fn catch_up(&self, unasked_for: Duration) -> Result<()> {
        let Engine { fleet, links, .. } = &self.engine;
        self.engine.reload().await?;
        // A login that was down when it came to rest would be reported so, on old evidence.
        if unasked_for >= self.idle_stop {
            let hosts = fleet.ask(|state| state.hosts(&[])).await.unwrap_or_default();
            let logins = hosts.iter().filter(|host| !host.idle).flat_map(|host| &host.logins);
            let down = Vec::from_iter(logins.filter(|it| !it.online).map(|it| &it.name));
            let mut specs = links.specs().await;
            specs.retain(|spec| down.contains(&&spec.name));
            links.change(specs, &[]).await;
        }
        Ok(())
    }

    /// The names come from a model. So of the hosts that are not enrolled, only those that the
    /// user's SSH config names are logged in to, and nothing is installed on them.
    async fn add_aliases(&self, reach: &ConnectOptions, named: &[Term]) -> Result<()> {
        for term in named {
            let (Term::Name(name), term) = (term, term.clone()) else { continue };
            let watched = self
                .engine
                .fleet
                .ask(move |state| state.select(|source, labels| term.selects(source, labels)))
                .await;
            let aliases = || gpuwatch_deploy::aliases(reach.ssh_config.as_deref());
            if watched.is_ok_and(|it| it.is_empty()) && aliases().contains(&name.to_string()) {
                let spec = HostSpec { ssh_only: true, ..Settings::load()?.host(name) };
                self.engine.links.change(vec![spec], &[]).await;
            }
        }
        Ok(())
    }

    async fn settle(&self, wanted: WaitFor, terms: Vec<Term>) -> Result<(), Stopped> {
        let (Engine { fleet, audience, .. }, is_all) = (&self.engine, terms.is_empty());
        let _presence = audience.join();
        let names = fleet
            .ask(move |state| {
                Vec::from_iter(
                    terms
                        .iter()
                        .flat_map(|it| state.select(|source, labels| it.selects(source, labels))),
                )
            })
            .await?;
        let is_busy: fn(&Host) -> bool = match wanted {
            WaitFor::Readings => |host| host.idle || is_connecting(host),
            WaitFor::Logs => |host| host.idle || is_connecting(host) || host.backfilling,
        };
        if is_all || !names.is_empty() {
            fleet.wait_while(names, is_busy).await?;
        }
        Ok(())
    }
}

impl Drop for OwnEngine {
    fn drop(&mut self) {
        let links = self.engine.links.clone();
        self.api.abort();
        tokio::spawn(async move { links.stop_all().await });
    }
}

impl Deref for ClientLease {
    type Target = FleetClient;

    fn deref(&self) -> &FleetClient {
        &self.fleet
    }
}

impl DerefMut for ClientLease {
    fn deref_mut(&mut self) -> &mut FleetClient {
        &mut self.fleet
    }
}
