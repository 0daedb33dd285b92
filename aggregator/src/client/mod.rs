//! Reaches the services: on a remote server, on this user's own, or, with none
//! running, on an engine started in this process.

mod attend;
pub mod curves;
pub mod history;
mod lasting;
mod reach;
mod remote;
mod resolver;
pub mod upgrade;
pub mod waiting;

use std::{
    collections::BTreeMap,
    error::Error as _,
    io::{self, ErrorKind},
    path::Path,
    time::Duration,
};

use anyhow::{Context, Result, bail};
use futures_util::{FutureExt, StreamExt, future::BoxFuture, stream};
use gpuwatch_proto::{
    GetCallerRequest, GetFleetRequest, Host, HostSpec, ReloadRequest, WatchFleetRequest,
    control_service_client::ControlServiceClient, fleet_service_client::FleetServiceClient,
    watch_fleet_response::Change,
};
use gpuwatch_server::{
    api,
    engine::{Engine, this_machine},
    names::{Selector, source_of},
    push::PushServer,
    settings::Settings,
    state_dir::StateDir,
};
use gpuwatch_store::Store;
use hyper_util::rt::TokioIo;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    task::AbortHandle,
    time::timeout,
};
use tonic::{
    Code, Request, Status,
    metadata::AsciiMetadataValue,
    service::{Interceptor, interceptor::InterceptedService},
    transport::{Channel, Endpoint},
};

use crate::{render, terminal::Terminal};

pub use self::{
    lasting::{LastingClient, WaitFor},
    reach::ConnectOptions,
    resolver::HostResolver,
};

const CONNECT_DEADLINE: Duration = Duration::from_secs(10);
/// With these, a server that has frozen is noticed within half a minute.
const PING_INTERVAL: Duration = Duration::from_secs(10);
const PING_DEADLINE: Duration = Duration::from_secs(20);
const SETTLE_DEADLINE: Duration = Duration::from_secs(120);
/// Room for the largest reply that a server sends.
const MAX_REPLY_BYTES: usize = 512 << 20;
const PIPE_BYTES: usize = 256 << 10;

pub type FleetClient = FleetServiceClient<InterceptedService<Channel, Bearer>>;
/// Makes a fresh connection to the server.
pub type Redial = Box<dyn Fn() -> BoxFuture<'static, Result<FleetClient>> + Send + Sync>;

/// What a command needs started, and waited for, if there is no server.
#[derive(Clone, Copy)]
pub enum Prerequisite<'a> {
    /// Nothing, but these may be logged in to.
    Control(&'a [HostSpec]),
    /// A reading from each of these hosts, or from all.
    Readings(&'a [Selector]),
    /// Their logs too, read to the end.
    Logs(&'a [Selector]),
    /// Whatever comes, with no waiting.
    Stream(&'a [Selector]),
    /// The logs of the hosts that could have this run.
    Run(&'a str),
    /// Only what is saved.
    Record,
    /// A reading from this machine, whatever is enrolled.
    ThisMachine,
}

pub struct Client {
    channel: Channel,
    bearer: Bearer,
    /// Whether the engine is this process's own.
    pub is_standalone: bool,
}

#[derive(Clone, Default)]
pub struct Bearer(Option<AsciiMetadataValue>);

impl Interceptor for Bearer {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        if let Some(value) = &self.0 {
            request.metadata_mut().insert("authorization", value.clone());
        }
        Ok(request)
    }
}

impl Client {
    pub async fn connect(reach: ConnectOptions, need: Prerequisite<'_>) -> Result<Self> {
        let Some(client) = Self::to_server(&reach).await? else {
            return Self::standalone(reach, &StateDir::locate()?, need).await;
        };
        if let (None, Prerequisite::Control(logins)) = (&reach.server, need) {
            attend::start(client.control(), logins).await?;
        }
        Ok(client)
    }

    /// An engine of its own, even if a server is running: that may not watch this machine.
    pub async fn to_this_machine(reach: ConnectOptions) -> Result<Self> {
        Self::standalone(reach, &StateDir::locate()?, Prerequisite::ThisMachine).await
    }

    /// `None` if no server is named, and this user has none running.
    pub async fn to_server(reach: &ConnectOptions) -> Result<Option<Self>> {
        if let Some(url) = &reach.server {
            return Self::remote(url, reach.ca.as_deref()).await.map(Some);
        }
        match StateDir::locate()?.connect().await {
            Ok(socket) => {
                let channel = over(socket).await?;
                Ok(Some(Self { channel, bearer: Bearer::default(), is_standalone: false }))
            }
            Err(error)
                if [ErrorKind::NotFound, ErrorKind::ConnectionRefused].contains(&error.kind()) =>
            {
                Ok(None)
            }
            Err(error) => bail!(
                "cannot reach the server's socket: {error}. If the server is another account's, use --server"
            ),
        }
    }

    pub fn fleet(&self) -> FleetClient {
        FleetServiceClient::with_interceptor(self.channel.clone(), self.bearer.clone())
            .max_decoding_message_size(MAX_REPLY_BYTES)
    }

    /// A server that has gone is waited for. To stand in for it would log in to every host.
    pub fn redial(&self, reach: ConnectOptions) -> Option<Redial> {
        let redial: Redial = Box::new(move || {
            let reach = reach.clone();
            async move {
                let client = Self::to_server(&reach).await?;
                Ok(client.context("`aggregator serve` is not running")?.fleet())
            }
            .boxed()
        });
        (!self.is_standalone).then_some(redial)
    }

    pub fn control(&self) -> ControlServiceClient<Channel> {
        ControlServiceClient::new(self.channel.clone()).max_decoding_message_size(MAX_REPLY_BYTES)
    }

    /// After a change to the settings. A server that found it only later could undo the next command.
    pub async fn announce_settings(&self) -> Result<()> {
        if !self.is_standalone {
            self.control().reload(ReloadRequest {}).await?;
        }
        Ok(())
    }

    /// Whether this process reached every host that it had to. It complains of those that it did not.
    /// To a server, a host that is offline is a fact to report, and no failure.
    pub async fn reached_all(&self) -> Result<bool> {
        if !self.is_standalone {
            return Ok(true);
        }
        let hosts = self.fleet().get_fleet(GetFleetRequest::default()).await?.into_inner().hosts;
        let mut missed =
            hosts.iter().flat_map(|host| &host.logins).filter(|it| !it.online).peekable();
        let reached_all = missed.peek().is_none();
        missed.for_each(|login| render::complain(&format!("{}: {}", login.name, login.error())));
        Ok(reached_all)
    }

    async fn remote(url: &str, authority: Option<&Path>) -> Result<Self> {
        let (endpoint, bearer) = (patient(remote::endpoint(url, authority)?), remote::bearer()?);
        let explain = |error: anyhow::Error| remote::explain(endpoint.uri(), &error);
        let channel = endpoint.connect().await.map_err(|error| explain(error.into()))?;
        let client = Self { channel, bearer: Bearer(Some(bearer)), is_standalone: false };
        // Only an answer shows that both ends agree on TLS.
        match client.fleet().get_caller(GetCallerRequest {}).await {
            Err(status) if status.source().is_some() => Err(explain(status.into())),
            answer => Ok(answer.map(|_| client)?),
        }
    }

    /// The caller's name on the hosts, if only what is theirs is wanted.
    pub async fn me(&self, is_wanted: bool) -> Result<Option<String>> {
        Ok(match is_wanted {
            true => Some(self.fleet().get_caller(GetCallerRequest {}).await?.into_inner().user),
            false => None,
        })
    }

    /// It reads what is saved, and keeps what it learns in memory. It takes the server's lock only
    /// to upgrade an old database.
    async fn standalone(
        reach: ConnectOptions,
        state: &StateDir,
        need: Prerequisite<'_>,
    ) -> Result<Self> {
        let mut settings = Settings::load()?;
        settings.idle_stop.0 = None;
        let resolver = HostResolver::new(&settings, &reach);
        let uses_runs = !matches!(
            need,
            Prerequisite::Control(_) | Prerequisite::Readings(_) | Prerequisite::ThisMachine
        );
        let store = if uses_runs { upgrade::scratch_store(state)? } else { Store::scratch(None)? };
        let hosts = match need {
            Prerequisite::Control(_) | Prerequisite::Record => Vec::new(),
            Prerequisite::ThisMachine => vec![this_machine()],
            Prerequisite::Readings(named)
            | Prerequisite::Logs(named)
            | Prerequisite::Stream(named) => resolver.to_read(named)?,
            Prerequisite::Run(prefix) => {
                let on_record = store.0.queries().hosts_of_runs(prefix)?;
                let mut hosts = resolver.to_read(&[])?;
                // The run's hosts may have been renamed since.
                if hosts.iter().any(|host| on_record.contains(&source_of(host).host)) {
                    hosts.retain(|host| on_record.contains(&source_of(host).host));
                }
                hosts
            }
        };
        let push_server = PushServer::for_command(state.clone());
        let engine =
            Engine::start(settings, reach.ssh_config, store, push_server, hosts, Terminal).await;
        let (client, _) = Self::to_engine(engine).await?;
        match need {
            Prerequisite::Control(_) | Prerequisite::Stream(_) | Prerequisite::Record => {}
            Prerequisite::Readings(_) | Prerequisite::ThisMachine => {
                client.wait_while(is_connecting).await?
            }
            Prerequisite::Logs(_) | Prerequisite::Run(_) => {
                client.wait_while(|host| is_connecting(host) || host.backfilling).await?
            }
        }
        Ok(client)
    }

    /// With the task that serves it.
    pub async fn to_engine(engine: Engine) -> Result<(Self, AbortHandle)> {
        let (ours, theirs) = tokio::io::duplex(PIPE_BYTES);
        let connections = stream::iter([Ok(theirs)]).chain(stream::pending());
        let api = tokio::spawn(api::serve_owner(engine, connections)).abort_handle();
        let channel = over(ours).await?;
        Ok((Self { channel, bearer: Bearer::default(), is_standalone: true }, api))
    }

    async fn wait_while(&self, is_busy: fn(&Host) -> bool) -> Result<()> {
        let mut changes =
            self.fleet().watch_fleet(WatchFleetRequest::default()).await?.into_inner();
        let spinner = render::spinner();
        let mut busy = BTreeMap::new();
        let wait = async {
            while let Some(response) = changes.message().await? {
                let hosts = match response.change {
                    Some(Change::Snapshot(snapshot)) => snapshot.hosts,
                    Some(Change::Host(host)) => vec![host],
                    _ => continue,
                };
                busy.extend(hosts.iter().map(|host| (host.name.clone(), is_busy(host))));
                busy.retain(|_, is_busy| *is_busy);
                let Some(first) = busy.keys().next() else { break };
                spinner.set_message(format!("no server is running, so reading {first} directly"));
            }
            anyhow::Ok(())
        };
        let waited = timeout(SETTLE_DEADLINE, wait).await;
        spinner.finish_and_clear();
        waited.unwrap_or_else(|_| {
            render::complain("some hosts are still being read, so this is incomplete. `aggregator serve` keeps up with them");
            Ok(())
        })
    }
}

pub fn is_connecting(host: &Host) -> bool {
    let awaits_slurm = host.online && host.slurm.as_ref().is_some_and(|slurm| slurm.pending);
    host.connecting
        || host.gpus_pending
        || awaits_slurm
        || host.logins.iter().any(|login| login.connecting)
}

/// A channel on a stream that is already open.
async fn over(stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static) -> Result<Channel> {
    let mut stream = Some(TokioIo::new(stream));
    let once = tower::service_fn(move |_| {
        std::future::ready(stream.take().ok_or(io::Error::from(ErrorKind::NotConnected)))
    });
    Ok(patient(Endpoint::from_static("http://aggregator")).connect_with_connector(once).await?)
}

fn patient(endpoint: Endpoint) -> Endpoint {
    endpoint
        .initial_connection_window_size(api::CONNECTION_WINDOW_BYTES)
        .connect_timeout(CONNECT_DEADLINE)
        .http2_keep_alive_interval(PING_INTERVAL)
        .keep_alive_timeout(PING_DEADLINE)
}

/// An error as one line.
pub fn describe(error: &anyhow::Error) -> String {
    match error.downcast_ref::<Status>() {
        // Only a failure of the transport has a cause; the server's own answers are plain.
        Some(status) if std::error::Error::source(status).is_some() => {
            "the connection to the server was lost. Check that `aggregator serve` is still running"
                .into()
        }
        Some(status) if status.code() == Code::Unimplemented && status.message().is_empty() => {
            "the server is older than this command. Upgrade it, and start it again".into()
        }
        Some(status) => status.message().into(),
        None => format!("{error:#}"),
    }
}
