//! Decides how to log in to a host, and words the advice when it refuses.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    path::Path,
};

use super::{
    deadline::Deadline,
    identities::Identities,
    known_hosts::KnownKeys,
    route::Route,
    secrets::Secrets,
    settings::{Proxy, Settings},
    system::control::has_open_master,
};
use crate::{ConnectError, Limits, Login, Transport};

/// How a connection was made. This machine's has nothing to tell.
#[derive(Clone, Debug, Default)]
pub struct Description {
    pub transport: Option<Transport>,
    /// Why `ssh` is run.
    pub reason: Option<String>,
    /// The account, host, port and proxy that the SSH config gave.
    pub address: String,
    /// The fingerprint and the way of logging in. `ssh` keeps both to itself.
    pub host_key: Option<String>,
    pub method: Option<String>,
    pub(crate) place: String,
}

/// All that can be known of a login before the host is contacted.
pub(crate) struct Plan {
    pub(super) settings: Settings,
    pub(super) known: KnownKeys,
    pub(super) identities: Identities,
    pub(super) limits: Limits,
    pub(super) client: Client,
    has_password_source: bool,
}

#[derive(Debug, Hash, PartialEq)]
pub(super) enum Client {
    Builtin,
    /// Start `ssh`, for this reason.
    System(String),
    /// Use the user's own ControlMaster.
    OwnMaster,
}

/// What a host that refuses a login would have taken.
#[derive(Clone, Copy)]
pub(super) enum Credential {
    Key,
    Password,
    /// An answer that only they can give, such as a one-time code.
    Person,
}

/// Which account on which machine the SSH config now leads to.
pub(crate) async fn place(route: &Route) -> Option<String> {
    Some(Settings::resolve(route, None).await.ok()?.place())
}

impl Plan {
    /// `needs_system` is a reason to run `ssh` that the settings do not show.
    pub async fn make(
        route: &Route,
        login: &Login,
        needs_system: Option<String>,
        lent_agent: Option<&Path>,
        mut limits: Limits,
    ) -> Result<Self, ConnectError> {
        let settings = Settings::resolve(route, lent_agent).await?;
        limits.connect = settings.connect_timeout.unwrap_or(limits.connect);
        let (known, identities) = (known_keys(&settings), Identities::load(&settings).await);
        let client = match login.transport {
            Some(Transport::Builtin) => Client::Builtin,
            _ if has_open_master(&settings).await => Client::OwnMaster,
            Some(Transport::System) => Client::System("the settings say so".into()),
            None => (settings.only_for_ssh.map(|option| format!("{option} is set")))
                .or(known.has_authority.then(|| "an authority certifies the host's key".into()))
                .or(identities.only_for_ssh.clone())
                .or(needs_system)
                .map_or(Client::Builtin, Client::System),
        };
        let has_password_source = login.password_command.is_some() || login.password_env.is_some();
        Ok(Self { settings, known, identities, limits, client, has_password_source })
    }

    pub fn transport(&self) -> Transport {
        if self.client == Client::Builtin { Transport::Builtin } else { Transport::System }
    }

    /// Whether the SSH config forbids prompts.
    pub fn is_batch(&self) -> bool {
        self.settings.is_batch
    }

    /// The last of the jump hosts, which is itself reached through those before it.
    pub fn jump_host(&self) -> Result<Option<Route>, ConnectError> {
        let (Some(Proxy::Jump(chain)), false) =
            (&self.settings.proxy, self.client == Client::OwnMaster)
        else {
            return Ok(None);
        };
        let (jumps, last) = match chain.rsplit_once(',') {
            Some((earlier, last)) => (Some(earlier.into()), last),
            None => (None, chain.as_str()),
        };
        let destination = last.parse().map_err(ConnectError::Settings)?;
        Ok(Some(Route { destination, config: self.settings.route.config.clone(), jumps }))
    }

    /// A digest that changes when a refused login might no longer be.
    pub fn credentials(&self, login: &Login, secrets: &Secrets<'_>) -> u64 {
        let mut hasher = DefaultHasher::new();
        (&self.settings, &self.client, &self.identities, login, secrets.configured())
            .hash(&mut hasher);
        self.known.keys().for_each(|(key, revoked)| (key.key_data(), revoked).hash(&mut hasher));
        hasher.finish()
    }

    pub(super) fn deadline(&self) -> Deadline {
        let (address, ssh) = (self.settings.address(), self.settings.command());
        let after = self.limits.connect;
        Deadline::new(after, ConnectError::TimedOut { address, after, ssh })
    }

    pub(super) fn refusal(&self, why: String, wanted: Credential) -> ConnectError {
        let (ssh, name) = (self.settings.command(), &self.settings.route.destination);
        let be_asked = format!("`aggregator deploy-agent {name}` on a terminal to be asked");
        let mut advice = match wanted {
            Credential::Key => {
                format!(
                    "Authorise a key with `ssh-copy-id`, or load one with `ssh-add`, until `{ssh}` works"
                )
            }
            Credential::Password if self.has_password_source => {
                format!("Correct that, or run {be_asked}")
            }
            Credential::Password => {
                format!("Run {be_asked}, or give it --password-command or --password-env")
            }
            Credential::Person => format!("Run {be_asked}"),
        };
        if self.settings.control_path.is_some() {
            advice += &format!(". Or open your ControlMaster, with `{ssh}`");
        }
        ConnectError::LoginRefused { user: self.settings.user.clone(), why, advice }
    }
}

/// Files that cannot be read are skipped.
fn known_keys(settings: &Settings) -> KnownKeys {
    let has_port = settings.host_key_alias.is_none() && settings.port != 22;
    let files = settings.user_known_hosts.iter().chain(&settings.global_known_hosts);
    let texts = files.filter_map(|file| {
        Some((file.as_path(), String::from_utf8_lossy(&std::fs::read(file).ok()?).into()))
    });
    KnownKeys::of((&settings.known_name(), has_port.then_some(&settings.hostname)), texts)
}
