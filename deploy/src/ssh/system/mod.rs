//! The transport that runs `ssh`: one master process logs in, and each shell is a client of it.

mod askpass;
pub(super) mod control;
mod master;

use std::{path::PathBuf, time::Duration};

use parking_lot::Mutex;
use tokio::process::Command;

use self::{
    control::{BARE, escaped},
    master::Master,
};
use super::{Plan, Route, Secrets, settings::Settings};
use crate::{ConnectError, ShellError, greeting::greet, local, pipes::Pipes, quote, ssh::JumpHost};

pub use self::askpass::serve_as_askpass;

pub(crate) struct Session {
    route: Route,
    socket: PathBuf,
    /// `None` once it is closed, or if the master is the user's own.
    master: Mutex<Option<Master>>,
}

impl Session {
    pub(super) async fn open(
        plan: &Plan,
        jump: Option<&dyn JumpHost>,
        secrets: &mut Secrets<'_>,
    ) -> Result<Self, ConnectError> {
        let master = Master::log_in(plan, jump, secrets).await?;
        let (route, socket) = (plan.settings.route.clone(), master.socket());
        Ok(Self { route, socket, master: Mutex::new(Some(master)) })
    }

    /// Uses the ControlMaster that the user has open.
    pub(super) fn of_own_master(settings: &Settings) -> Self {
        let socket = settings.control_path.clone().unwrap_or_default();
        Self { route: settings.route.clone(), socket, master: Mutex::new(None) }
    }

    pub fn start_sh(&self) -> Result<Pipes, ShellError> {
        self.spawn(&[], &["exec sh"]).map_err(ShellError::Start)
    }

    pub fn tunnel(&self, host: &str, port: u16) -> Result<Pipes, String> {
        self.spawn(&["-W", &format!("[{host}]:{port}")], &[])
    }

    pub fn proxy_command(&self) -> String {
        let words = self.arguments(&[]).into_iter().map(|word| quote(&word).replace('%', "%%"));
        format!("ssh -W '[%h]:%p' {}", words.collect::<Vec<_>>().join(" "))
    }

    /// `ssh` has no ping, but even a refused session is an answer.
    pub async fn answers_ping(&self, deadline: Duration) -> bool {
        let Ok(pipes) = self.start_sh() else { return false };
        matches!(greet(pipes, deadline).await, Ok(_) | Err(ShellError::SessionRefused))
    }

    pub fn is_closed(&self) -> bool {
        !self.socket.exists()
    }

    pub fn close(&self) {
        self.master.lock().take();
    }

    fn spawn(&self, options: &[&str], command: &[&str]) -> Result<Pipes, String> {
        let mut ssh = Command::new("ssh");
        ssh.args(self.arguments(options)).args(command).process_group(0);
        local::spawn(&mut ssh).map_err(|error| format!("cannot run `ssh`: {error}"))
    }

    fn arguments(&self, options: &[&str]) -> Vec<String> {
        // A client that the master fails would log in by itself, were it not for this proxy.
        let socket = escaped(&self.socket);
        let client = ["-S", &socket, "-oControlMaster=no", "-oProxyCommand=false"];
        self.route.arguments(&[&BARE[..], &client, options].concat())
    }
}
