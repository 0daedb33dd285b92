//! Logging in to a host, by either transport.

mod aliases;
pub(crate) mod builtin;
mod deadline;
mod identities;
mod known_hosts;
mod route;
mod secrets;
mod settings;
pub(crate) mod system;

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    path::Path,
    sync::Arc,
};

pub use self::{aliases::aliases, system::serve_as_askpass};
use self::{
    deadline::Deadline,
    identities::Identities,
    known_hosts::KnownKeys,
    settings::{Proxy, Settings},
};
pub(crate) use self::{
    route::Route,
    secrets::{Passphrases, Passwords, Secrets},
};
use crate::{
    ConnectError, Limits, Login, Transport,
    pool::{Connection, Session},
};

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
    settings: Settings,
    known: KnownKeys,
    identities: Identities,
    limits: Limits,
    way: Way,
    has_password_source: bool,
}

#[derive(Debug, Hash, PartialEq)]
enum Way {
    Builtin,
    /// Start `ssh`, for this reason.
    System(String),
    /// Use the user's own ControlMaster.
    Ride,
}

/// What a host that refuses a login would have taken.
#[derive(Clone, Copy)]
enum Wanted {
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
        let way = match login.transport {
            Some(Transport::Builtin) => Way::Builtin,
            _ if system::has_open_master(&settings).await => Way::Ride,
            Some(Transport::System) => Way::System("the settings say so".into()),
            None => (settings.only_for_ssh.map(|option| format!("{option} is set")))
                .or(known.has_authority.then(|| "an authority certifies the host's key".into()))
                .or(identities.only_for_ssh.clone())
                .or(needs_system)
                .map_or(Way::Builtin, Way::System),
        };
        let has_password_source = login.password_command.is_some() || login.password_env.is_some();
        Ok(Self { settings, known, identities, limits, way, has_password_source })
    }

    pub fn transport(&self) -> Transport {
        if self.way == Way::Builtin { Transport::Builtin } else { Transport::System }
    }

    /// Whether the SSH config forbids prompts.
    pub fn is_batch(&self) -> bool {
        self.settings.is_batch
    }

    /// The last of the jump hosts, which is itself reached through those before it.
    pub fn jump_host(&self) -> Result<Option<Route>, ConnectError> {
        let (Some(Proxy::Jump(chain)), false) = (&self.settings.proxy, self.way == Way::Ride)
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
        (&self.settings, &self.way, &self.identities, login, secrets.configured())
            .hash(&mut hasher);
        self.known.keys().for_each(|(key, revoked)| (key.key_data(), revoked).hash(&mut hasher));
        hasher.finish()
    }

    pub async fn log_in(
        &self,
        jump: Option<Arc<Connection>>,
        secrets: &mut Secrets<'_>,
    ) -> Result<(Session, Description), ConnectError> {
        if let Some(jump) = &jump {
            jump.wait_for_turn().await;
        }
        let Settings { user, proxy, .. } = &self.settings;
        let through = match proxy {
            Some(Proxy::Jump(chain)) => format!(", through {chain}"),
            Some(Proxy::Command(_)) => ", through a ProxyCommand".into(),
            None => String::new(),
        };
        let mut description = Description {
            transport: Some(self.transport()),
            address: format!("{user} at {}{through}", self.settings.address()),
            place: self.settings.place(),
            ..Description::default()
        };
        let session = match &self.way {
            Way::Builtin => {
                let opening =
                    builtin::Session::open(self, jump.as_ref(), secrets, &mut description);
                opening.await.map(Session::Builtin)
            }
            Way::System(reason) => {
                description.reason = Some(reason.clone());
                system::Session::open(self, jump.as_ref(), secrets).await.map(Session::System)
            }
            Way::Ride => {
                description.reason = Some("your ControlMaster is open".into());
                Ok(Session::System(system::Session::ride(&self.settings)))
            }
        };
        if let (Err(ConnectError::TimedOut { .. }), Some(jump)) = (&session, jump) {
            // It may be the jump host's connection that has died.
            jump.check().await;
        }
        Ok((session?, description))
    }

    fn deadline(&self) -> Deadline {
        let (address, ssh) = (self.settings.address(), self.settings.command());
        let after = self.limits.connect;
        Deadline::new(after, ConnectError::TimedOut { address, after, ssh })
    }

    fn refusal(&self, why: String, wanted: Wanted) -> ConnectError {
        let (ssh, name) = (self.settings.command(), &self.settings.route.destination);
        let be_asked = format!("`aggregator deploy-agent {name}` on a terminal to be asked");
        let mut advice = match wanted {
            Wanted::Key => {
                format!(
                    "Authorise a key with `ssh-copy-id`, or load one with `ssh-add`, until `{ssh}` works"
                )
            }
            Wanted::Password if self.has_password_source => {
                format!("Correct that, or run {be_asked}")
            }
            Wanted::Password => {
                format!("Run {be_asked}, or give it --password-command or --password-env")
            }
            Wanted::Person => format!("Run {be_asked}"),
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
