//! The transport that needs no other process: russh.

mod channel;
mod dial;
mod handshake;
mod login;
mod trust;

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::Mutex;

use self::{
    dial::KillSwitch,
    handshake::{Handle, Handshake},
};
use super::{Description, Plan, Secrets};
use crate::{ConnectError, ShellError, pipes::Pipes, ssh::JumpHost};

pub(super) use self::handshake::KEEPALIVES_MISSED;

pub(crate) struct Session {
    handle: Handle,
    kill_switch: Mutex<Option<KillSwitch>>,
    environment: Vec<(String, String)>,
}

impl Session {
    pub(super) async fn open(
        plan: &Plan,
        jump: Option<&dyn JumpHost>,
        secrets: &mut Secrets<'_>,
        description: &mut Description,
    ) -> Result<Self, ConnectError> {
        let mut deadline = plan.deadline();
        let is_reached = AtomicBool::new(false);
        let Handshake { mut handle, host_key, kill_switch, hang_up_message } =
            match deadline.bound(handshake::race(plan, jump, &is_reached)).await {
                Err(ConnectError::TimedOut { address, after, ssh }) if is_reached.load(Relaxed) => {
                    return Err(ConnectError::Hung { address, after, ssh });
                }
                exchanged => exchanged??,
            };
        description.host_key = Some(trust::check(plan, &host_key, secrets, &mut deadline).await?);
        description.method =
            Some(login::log_in(&mut handle, &hang_up_message, plan, secrets, deadline).await?);
        let environment = plan.settings.environment.clone();
        Ok(Self { handle, kill_switch: Mutex::new(Some(kill_switch)), environment })
    }

    pub async fn start_sh(&self) -> Result<Pipes, ShellError> {
        let start = async {
            let channel = self.handle.channel_open_session().await?;
            for (name, value) in &self.environment {
                channel.set_env(false, name, value).await?;
            }
            // These two words mean the same to every login shell.
            channel.exec(true, "exec sh").await.map(|()| channel)
        };
        match start.await {
            Ok(channel) => Ok(channel::into_pipes(channel)),
            Err(russh::Error::ChannelOpenFailure(_)) => Err(ShellError::SessionRefused),
            Err(_) => Err(ShellError::Closed(None)),
        }
    }

    pub async fn tunnel(&self, host: &str, port: u16) -> Result<Pipes, String> {
        let opened = self.handle.channel_open_direct_tcpip(host, port.into(), "127.0.0.1", 0).await;
        opened.map(channel::into_pipes).map_err(|error| match error {
            russh::Error::ChannelOpenFailure(russh::ChannelOpenFailure::ConnectFailed) => {
                format!("the jump host cannot connect to {host} port {port}")
            }
            russh::Error::ChannelOpenFailure(_) => "the jump host does not allow forwarding".into(),
            _ => "the connection to the jump host was lost".into(),
        })
    }

    pub async fn answers_ping(&self) -> bool {
        self.handle.send_ping().await.is_ok() && !self.is_closed()
    }

    pub fn is_closed(&self) -> bool {
        self.handle.is_closed()
    }

    pub fn close(&self) {
        self.kill_switch.lock().take();
    }
}
