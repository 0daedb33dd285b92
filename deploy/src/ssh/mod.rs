//! One SSH connection: settings, dialling, trust, login and channels.

mod channel;
mod dial;
mod known_hosts;
mod login;
mod settings;
mod trust;

use std::{path::Path, sync::Arc, time::Duration};

use russh::client::{self, Handle};
use tokio::time::timeout;

use self::{settings::Settings, trust::Trust};
use crate::{ConnectError, ShellError, pipes::Pipes};

/// Together these notice a half-dead link within 40 s.
const KEEPALIVE_INTERVAL: Duration = Duration::from_secs(10);
const KEEPALIVES_MISSED: usize = 3;
const PING_DEADLINE: Duration = Duration::from_secs(5);

pub(crate) struct Session {
    handle: Handle<Trust>,
    environment: Vec<(String, String)>,
}

impl Session {
    pub async fn open(destination: &str, config: Option<&Path>) -> Result<Self, ConnectError> {
        let settings = Settings::resolve(destination, config).await?;
        let after = settings.connect_timeout;
        let handle = timeout(after, connect(&settings)).await.map_err(|_| {
            ConnectError::TimedOut { address: settings.address(), after, ssh: settings.command() }
        })??;
        Ok(Self { handle, environment: settings.environment })
    }

    pub async fn start_sh(&self) -> Result<Pipes, ShellError> {
        channel::start_sh(&self.handle, &self.environment).await
    }

    pub async fn answers_ping(&self) -> bool {
        let answer = timeout(PING_DEADLINE, self.handle.send_ping()).await;
        matches!(answer, Ok(Ok(()))) && !self.handle.is_closed()
    }
}

async fn connect(settings: &Settings) -> Result<Handle<Trust>, ConnectError> {
    let trust = Trust::load(settings).await;
    let config = client::Config {
        keepalive_interval: Some(KEEPALIVE_INTERVAL),
        keepalive_max: KEEPALIVES_MISSED,
        preferred: trust.preferred_algorithms(),
        ..client::Config::default()
    };
    let (stream, proxy_stderr) = dial::dial(settings).await?;
    let handshake = client::connect_stream(Arc::new(config), stream, trust).await;
    let mut handle = match (handshake, proxy_stderr) {
        (Err(ConnectError::Protocol(error)), Some(mut stderr)) => {
            let said = stderr.last_words().await;
            return Err(ConnectError::Proxy(said.unwrap_or_else(|| error.to_string())));
        }
        (handshake, _) => handshake?,
    };
    login::log_in(&mut handle, settings).await?;
    Ok(handle)
}
