//! What can go wrong. Each message names the cause and the next step.

use std::time::Duration;

/// There is no logged-in connection. Callers that waited for one attempt share its error.
#[derive(Clone, Debug, thiserror::Error)]
pub enum ConnectError {
    #[error("cannot read the SSH settings: {0}")]
    Settings(String),
    #[error(
        "unknown host: the name {hostname:?} does not resolve. \
         Check its spelling, or give it a Host entry in your SSH config"
    )]
    UnknownHost { hostname: String },
    #[error("cannot connect to {address}: {cause}. Check that the host is up and runs sshd")]
    Unreachable { address: String, cause: String },
    #[error(
        "the proxy to this host failed: {0}. Check ProxyJump or ProxyCommand in your SSH config"
    )]
    Proxy(String),
    #[error("the jump host {name} failed: {cause}")]
    Jump { name: String, cause: Box<Self> },
    #[error(
        "timed out: no login at {address} within {} s. Check that `{ssh}` works",
        after.as_secs_f64()
    )]
    TimedOut { address: String, after: Duration, ssh: String },
    #[error(
        "timed out: {address} takes connections, but no SSH login got through within {} s. \
         Its sshd may be overloaded or hung. Check that `{ssh}` works",
        after.as_secs_f64()
    )]
    Hung { address: String, after: Duration, ssh: String },
    #[error(
        "the host key is not in known_hosts. If {fingerprint} is this host's key, \
         run `{ssh}` once to accept it"
    )]
    UnknownKey { fingerprint: String, ssh: String },
    #[error(
        "the host key has changed: it is now {fingerprint}, unlike the one at {recorded_at}. \
         Someone may be intercepting the connection. If the host's administrator confirms \
         the new key, run `{forget}` and then `{ssh}`"
    )]
    ChangedKey { fingerprint: String, recorded_at: String, forget: String, ssh: String },
    #[error(
        "the host key {fingerprint} is revoked at {recorded_at}. Tell the host's administrator"
    )]
    RevokedKey { fingerprint: String, recorded_at: String },
    #[error("`ssh` does not trust the host key: {why}. Run `{ssh}` to see what to do")]
    Untrusted { why: String, ssh: String },
    #[error("login refused for {user}: {why}. {advice}")]
    LoginRefused { user: String, why: String, advice: String },
    #[error(
        "the built-in SSH client cannot be used, because {0}. \
         Take `transport` out of the host's settings, and `ssh` will be run"
    )]
    NeedsSystemSsh(String),
    #[error("the SSH handshake failed: {0}. Check that `ssh` reaches this host")]
    Protocol(String),
    #[error(
        "a login is waiting for an answer on the terminal of `aggregator serve`. Give it there"
    )]
    AwaitingAnswer,
    #[error("the host has been removed")]
    Removed,
}

/// The steps to a login, in order.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Step {
    Name,
    Connection,
    HostKey,
    Login,
}

impl ConnectError {
    /// Whether someone has to act first. Trying again soon would only get the account banned.
    pub fn needs_a_person(&self) -> bool {
        match self {
            Self::Jump { cause, .. } => cause.needs_a_person(),
            _ => self.step() >= Step::HostKey,
        }
    }

    /// The step that failed.
    pub fn step(&self) -> Step {
        match self {
            Self::Settings(_) | Self::UnknownHost { .. } | Self::Removed => Step::Name,
            Self::Unreachable { .. }
            | Self::Proxy(_)
            | Self::Jump { .. }
            | Self::TimedOut { .. }
            | Self::Hung { .. }
            | Self::Protocol(_) => Step::Connection,
            Self::UnknownKey { .. }
            | Self::ChangedKey { .. }
            | Self::RevokedKey { .. }
            | Self::Untrusted { .. } => Step::HostKey,
            Self::LoginRefused { .. } | Self::NeedsSystemSsh(_) | Self::AwaitingAnswer => {
                Step::Login
            }
        }
    }

    fn may_pass(&self) -> bool {
        match self {
            Self::Jump { cause, .. } => cause.may_pass(),
            _ => self.step() == Step::Connection,
        }
    }
}

impl From<russh::Error> for ConnectError {
    fn from(error: russh::Error) -> Self {
        match error {
            russh::Error::NoCommonAlgo { .. } => {
                Self::NeedsSystemSsh("it has no algorithm in common with the host".into())
            }
            error => Self::Protocol(error.to_string()),
        }
    }
}

/// There is no shell, or it is of no further use.
#[derive(Debug, thiserror::Error)]
pub enum ShellError {
    #[error(transparent)]
    Connect(#[from] ConnectError),
    #[error("the host refuses to open a session. Ask its administrator about MaxSessions")]
    SessionRefused,
    #[error("cannot start `sh`: {0}. Check that this account may run commands")]
    Start(String),
    #[error("cannot start `sh`: it ended at once. Check that this account may run commands")]
    EndedAtOnce,
    #[error(
        "this login only gives a terminal, as RunPod's ssh.runpod.io does, so no command can run \
         through it. Use the machine's own sshd (on RunPod, \"SSH over exposed TCP\"), \
         or let the host push with `aggregator join-token`"
    )]
    NeedsTerminal,
    #[error("the connection closed{}", .0.as_ref().map(|said| format!(" ({said})")).unwrap_or_default())]
    Closed(Option<String>),
    #[error(
        "the host did not answer within {} s. Check the network, and for a hung mount or login script",
        .0.as_secs_f64()
    )]
    TimedOut(Duration),
    #[error("the host sent more than {} MB in one answer. Check what its login scripts print", .0 >> 20)]
    TooMuchOutput(usize),
}

impl ShellError {
    /// Whether the same again might work.
    pub fn may_pass(&self) -> bool {
        match self {
            Self::Connect(error) => error.may_pass(),
            Self::SessionRefused | Self::Closed(_) | Self::TimedOut(_) => true,
            Self::Start(_) | Self::EndedAtOnce | Self::NeedsTerminal | Self::TooMuchOutput(_) => {
                false
            }
        }
    }
}
