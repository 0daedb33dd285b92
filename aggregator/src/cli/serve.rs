//! `aggregator serve`.

use std::{
    collections::BTreeSet, convert::Infallible, future::pending, io, process::ExitCode, sync::Arc,
    time::Duration,
};

use crate::client::upgrade;
use anyhow::{Result, anyhow};
use clap::Args;
use futures_util::StreamExt;
use gpuwatch_server::{
    access::{Caller, Sessions, Tokens},
    alerts::Alerting,
    api::{self, Authenticator},
    connections,
    engine::Engine,
    metrics::RemoteWrite,
    names::{Label, Selector, source_of},
    port::{plain_clients, tls_clients},
    push::PushServer,
    settings::{Group, Interval, Settings},
    state_dir::StateDir,
};
use gpuwatch_store::Store;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::sync::oneshot;
use tokio_stream::wrappers::UnixListenerStream;
use tracing::Level;
use tracing_subscriber::{filter::Targets, layer::SubscriberExt, util::SubscriberInitExt};

use super::{common::program, listen::Listen, login_link};
use crate::{
    client::{ConnectOptions, HostResolver},
    render,
    signals::interruption,
    terminal::Terminal,
};

const OPEN_FILES: u64 = 65_536;
const SETTINGS_POLL: Duration = Duration::from_secs(1);

/// Keep every enrolled host streaming, and serve the dashboard and the API
#[derive(Args)]
#[command(after_help = "\
Examples:
  aggregator serve                       The enrolled hosts or, with none, this machine
  aggregator serve gpu1 gpu2             These too, without enrolling them
  aggregator serve --interval 5s --listen 127.0.0.1:9000
  aggregator serve --listen 0.0.0.0:7610 For the whole lab, over TLS
  aggregator serve --label site-a --remote-write http://victoria:8428/api/v1/write")]
pub struct Serve {
    /// Hosts to watch besides the enrolled ones
    #[arg(value_name = "HOST")]
    hosts: Vec<Selector>,
    #[command(flatten)]
    listen: Listen,
    /// Time between readings, 0.5s to 5m [default: 1s, or 3s in SSH-only mode]
    #[arg(long, value_name = "TIME")]
    interval: Option<Interval>,
    /// Of the enrolled hosts, watch only those with this label. It may be given several times
    #[arg(long = "label", value_name = "LABEL")]
    labels: Vec<Label>,
    /// Push the metrics to this Prometheus remote-write endpoint
    #[arg(long, value_name = "URL")]
    remote_write: Option<String>,
}

impl Serve {
    pub(super) async fn run(self, reach: ConnectOptions) -> Result<ExitCode> {
        #[cfg(target_os = "linux")]
        crate::allocator::free_pages_at_once();
        let mut settings = Settings::load()?;
        if let Some(interval) = self.interval {
            (settings.interval, settings.ssh_interval) = (interval, interval);
        }
        settings.group = Group(self.labels);
        if let Some(url) = self.remote_write {
            // Not left to clap, whose error would repeat a password in the URL.
            let url = url.parse().map_err(|problem| anyhow!("--remote-write: {problem}"))?;
            settings.remote_write.get_or_insert_default().url = Some(url);
        }
        let remote_write = RemoteWrite::prepare(&settings)?;
        let hosts = HostResolver::new(&settings, &reach).to_watch(&self.hosts)?;
        let interrupted = interruption()?;

        let open_files = allow_more_files();
        let state = StateDir::locate()?;
        let _lock = state.lock()?;
        let port = self.listen.open(&settings, &state).await?;
        let token = state.token()?;
        let tokens = Arc::new(Tokens::load(state.tokens(), &token, Caller::owner(&settings.user))?);
        let sessions = Sessions::new(state.sessions());
        let link = login_link::line(&port, &sessions, &token)?;
        let (on_damage, damage) = oneshot::channel();
        let (retention, on_damage) = (settings.history.into(), |error| drop(on_damage.send(error)));
        let store = Store::open(&state.database(), retention, &mut upgrade::progress(), on_damage)?;
        let socket =
            UnixListenerStream::new(state.listen()?).filter_map(connections::or_pause).map(Ok);

        start_logging();
        let watching = match &hosts[..] {
            [host] if host.local => format!("this machine, {}", host.name),
            hosts => match BTreeSet::from_iter(hosts.iter().map(|spec| source_of(spec).host)) {
                names if names.len() == 1 => String::from_iter(names),
                names => format!("{} hosts", names.len()),
            },
        };
        let push_server = PushServer::for_server(state.clone(), port.address)?;
        let engine =
            Engine::start(settings, reach.ssh_config, store, push_server, hosts, Terminal).await;
        engine.prompts.serve();
        engine.keep_last_lines();
        let Engine { alerts, fleet, audience, .. } = engine.clone();
        let alerting = Alerting::start(alerts, fleet, audience, tokens.clone()).await?;
        // The server is of use even if nobody reads this.
        let _ = render::print(&format!(
            "Serving on {}, with the token in {}\nWatching {watching}. Try `{} status`.\n{link}\n",
            port.url(),
            state.token_file().display(),
            program(),
        ));
        if let Some(file) = &port.authority {
            tracing::info!(
                "its certificate is generated, so give clients {} for --ca",
                file.display()
            );
        } else if port.tls.is_none() && !port.address.ip().is_loopback() {
            tracing::warn!("with --plain-text, tokens and logs cross the network unencrypted");
        }

        let gate = Authenticator::by_token(tokens, sessions);
        let connections = connections::accept(port.listener, open_files as usize / 2);
        let public = async {
            let (engine, agents) = (engine.clone(), engine.push_server.clone());
            match port.tls {
                Some(tls) => api::serve(engine, tls_clients(connections, agents, tls), gate).await,
                None => api::serve(engine, plain_clients(connections, agents), gate).await,
            }
        };
        let served = tokio::select! {
            ended = public => ended,
            ended = api::serve_owner(engine.clone(), socket) => ended,
            never = follow_settings(&engine) => match never {},
            never = keep_writing(remote_write.as_ref(), &engine) => match never {},
            Ok(error) = damage => Err(error),
            () = interrupted => Ok(()),
        };
        state.remove_socket();
        alerting.finish().await;
        engine.stop().await;
        if let Some(remote_write) = remote_write {
            remote_write.finish().await;
        }
        served.map(|()| ExitCode::SUCCESS)
    }
}

async fn keep_writing(remote_write: Option<&RemoteWrite>, engine: &Engine) -> Infallible {
    match remote_write {
        Some(remote_write) => remote_write.run(&engine.metrics, &engine.audience).await,
        None => pending().await,
    }
}

/// So that an edit to a host, or to where its password comes from, needs no restart.
async fn follow_settings(engine: &Engine) -> Infallible {
    let mut last = None;
    loop {
        tokio::time::sleep(SETTINGS_POLL).await;
        let text = Settings::path().ok().and_then(|path| std::fs::read(path).ok());
        // An editor may leave it missing or empty for a moment.
        if text.is_some() && text != last {
            tokio::time::sleep(SETTINGS_POLL / 10).await;
            if let Err(error) = engine.reload().await {
                tracing::error!("the settings stay as they were: {error:#}");
            }
            last = text;
        }
    }
}

/// Each host takes one, and the usual soft limit is 1,024. Returns how many may be counted on.
fn allow_more_files() -> u64 {
    let limit = getrlimit(Resource::Nofile);
    let wanted = limit.maximum.map_or(OPEN_FILES, |maximum| maximum.min(OPEN_FILES));
    // If it is refused, a small fleet is served all the same.
    let _ = setrlimit(
        Resource::Nofile,
        Rlimit { current: limit.current.map(|it| it.max(wanted)), ..limit },
    );
    getrlimit(Resource::Nofile).current.map_or(OPEN_FILES, |limit| limit.min(OPEN_FILES))
}

fn start_logging() {
    let lines = tracing_subscriber::fmt::layer()
        .with_writer(io::stderr)
        .with_ansi(console::colors_enabled_stderr())
        .with_target(false)
        .log_internal_errors(false);
    let ours =
        Targets::new().with_targets([("aggregator", Level::INFO), ("gpuwatch", Level::INFO)]);
    tracing_subscriber::registry().with(lines).with(ours).init();
}
