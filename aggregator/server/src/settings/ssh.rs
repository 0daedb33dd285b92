//! The settings of connections.

use gpuwatch_deploy::{Limits, Login};
use gpuwatch_proto::{HostSpec, Transport};
use serde::Deserialize;

use super::values::{Delay, Retries, Timeout, TransportName, Variable};

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Ssh {
    connect_timeout: Delay,
    recipe_timeout: Delay,
    keepalive: Delay,
    idle_close: Delay,
    retries: Retries,
    pub exec_timeout: Timeout,
}

/// A host that is only passed through.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct JumpHost {
    transport: TransportName,
    password_command: Option<String>,
    password_env: Option<Variable>,
}

impl Default for Ssh {
    fn default() -> Self {
        let Limits { connect, step, keepalive, idle, retries } = Limits::default();
        Self {
            connect_timeout: Delay(connect),
            recipe_timeout: Delay(step),
            keepalive: Delay(keepalive),
            idle_close: Delay(idle),
            retries: Retries(retries),
            exec_timeout: Timeout(Some(std::time::Duration::from_secs(60))),
        }
    }
}

impl Ssh {
    pub fn limits(&self) -> Limits {
        Limits {
            connect: self.connect_timeout.0,
            step: self.recipe_timeout.0,
            keepalive: self.keepalive.0,
            idle: self.idle_close.0,
            retries: self.retries.0,
        }
    }
}

impl JumpHost {
    pub fn login(&self) -> Login {
        Login {
            transport: forced(self.transport.0),
            password_command: self.password_command.clone(),
            password_env: self.password_env.clone().map(|name| name.0),
        }
    }
}

pub fn login(host: &HostSpec) -> Login {
    Login {
        transport: forced(host.transport()),
        password_command: host.password_command.clone(),
        password_env: host.password_env.clone(),
    }
}

fn forced(transport: Transport) -> Option<gpuwatch_deploy::Transport> {
    match transport {
        Transport::Unspecified => None,
        Transport::Builtin => Some(gpuwatch_deploy::Transport::Builtin),
        Transport::System => Some(gpuwatch_deploy::Transport::System),
    }
}
