//! The key exchange.

use std::sync::{
    Arc, OnceLock,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use futures_util::{StreamExt, stream::FuturesUnordered};
use russh::{
    Preferred,
    client::{self, DisconnectReason},
    keys::{PublicKey, PublicKeyOrCertificate},
};
use tokio::{sync::oneshot, time::sleep};

use super::dial::{self, KillSwitch};
use crate::{
    ConnectError,
    ssh::{JumpHost, Plan, settings::Proxy},
};

/// With the default keepalive, a half-dead link is noticed after 40 s.
pub(crate) const KEEPALIVES_MISSED: usize = 3;

pub(super) type Handle = client::Handle<HostKeyRelay>;
type Exchanged = Result<Handshake, ConnectError>;

pub(super) struct Handshake {
    pub handle: Handle,
    pub host_key: PublicKey,
    pub kill_switch: KillSwitch,
    pub hang_up_message: HangUpMessage,
}

/// What the host said as it hung up. A connection that is merely lost has none.
pub(super) type HangUpMessage = Arc<OnceLock<String>>;

/// Passes the host's key on to be judged, which is done before anything is sent to the host.
/// Judging it here would make a person's answer part of the handshake's time.
pub(super) struct HostKeyRelay {
    report: Option<oneshot::Sender<PublicKey>>,
    first: Option<PublicKey>,
    hang_up_message: HangUpMessage,
}

impl client::Handler for HostKeyRelay {
    type Error = ConnectError;

    async fn check_server_key(
        &mut self,
        offered: &PublicKeyOrCertificate,
    ) -> Result<bool, ConnectError> {
        let PublicKeyOrCertificate::PublicKey { key, .. } = offered else { return Ok(false) };
        if let Some(report) = self.report.take() {
            let _ = report.send(key.clone());
        }
        Ok(self.first.get_or_insert_with(|| key.clone()).key_data() == key.key_data())
    }

    async fn disconnected(
        &mut self,
        reason: DisconnectReason<ConnectError>,
    ) -> Result<(), ConnectError> {
        match reason {
            DisconnectReason::ReceivedDisconnect(said) => {
                self.hang_up_message.get_or_init(|| said.message.chars().take(200).collect());
                Ok(())
            }
            DisconnectReason::Error(error) => Err(error),
        }
    }
}

/// Some sshds hang on one new connection in ten. So while no try has got through, another is
/// started beside them now and then. The first to end decides, and the rest are dropped.
/// `is_reached` is set once the host has taken a connection.
pub(super) async fn race(
    plan: &Plan,
    jump: Option<&dyn JumpHost>,
    is_reached: &AtomicBool,
) -> Exchanged {
    // A ProxyCommand may be slow for good reasons, or be talking to a person.
    let retries = if has_proxy_command(plan) { 0 } else { plan.limits.retries };
    let gap = plan.limits.connect / (retries + 2);
    let tries = (0..=retries).map(async |number| {
        if number > 0 {
            sleep(gap * number).await;
        }
        exchange_keys(plan, jump, is_reached).await
    });
    let mut tries: FuturesUnordered<_> = tries.collect();
    tries.next().await.unwrap_or(Err(russh::Error::Disconnect.into()))
}

fn has_proxy_command(plan: &Plan) -> bool {
    matches!(plan.settings.proxy, Some(Proxy::Command(_)))
}

async fn exchange_keys(
    plan: &Plan,
    jump: Option<&dyn JumpHost>,
    is_reached: &AtomicBool,
) -> Exchanged {
    // The key types on record come first, or a host with several would seem to have changed.
    let mut preferred = Preferred::default();
    preferred.key.to_mut().sort_by_key(|algorithm| !plan.known.supports(algorithm));
    let config = client::Config {
        keepalive_interval: Some(plan.limits.keepalive),
        keepalive_max: KEEPALIVES_MISSED,
        preferred,
        ..client::Config::default()
    };
    let (stream, kill_switch, proxy_stderr) = dial::dial(plan, jump).await?;
    is_reached.fetch_or(!has_proxy_command(plan), Relaxed);
    let (report, host_key) = oneshot::channel();
    let hang_up_message = HangUpMessage::default();
    let relay = HostKeyRelay {
        report: Some(report),
        first: None,
        hang_up_message: hang_up_message.clone(),
    };
    match (client::connect_stream(Arc::new(config), stream, relay).await, proxy_stderr) {
        (Ok(handle), _) => {
            let host_key = host_key.await.map_err(|_| russh::Error::UnknownKey)?;
            Ok(Handshake { handle, host_key, kill_switch, hang_up_message })
        }
        (Err(ConnectError::Protocol(error)), Some(mut stderr)) => {
            Err(ConnectError::Proxy(stderr.last_words().await.unwrap_or(error)))
        }
        (Err(error), _) => Err(error),
    }
}
