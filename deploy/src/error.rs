//! What can go wrong. Each message names the cause and the next step.

use std::{io, time::Duration};

/// There is no logged-in connection.
#[derive(Debug, thiserror::Error)]
pub enum ConnectError {
    #[error("cannot read the SSH settings: {0}")]
    Settings(String),
    #[error(
        "unknown host: the name {hostname:?} does not resolve. \
         Check its spelling, or give it a Host entry in your SSH config"
    )]
    UnknownHost { hostname: String },
    #[error("cannot connect to {address}: {cause}. Check that the host is up and runs sshd")]
    Unreachable { address: String, cause: io::Error },
    #[error(
        "the proxy to this host failed: {0}. Check ProxyJump or ProxyCommand in your SSH config"
    )]
    Proxy(String),
    #[error(
        "timed out: no login at {address} within {} s. Check that `{ssh}` works",
        after.as_secs()
    )]
    TimedOut { address: String, after: Duration, ssh: String },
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
    #[error("cannot record the new host key in {file}: {cause}. Run `{ssh}` once to accept it")]
    RecordKey { file: String, cause: io::Error, ssh: String },
    #[error(
        "login refused for {user}: {why}. Authorise a key with `ssh-copy-id`, \
         or load one with `ssh-add`, until `{ssh}` asks for no password"
    )]
    LoginRefused { user: String, why: String, ssh: String },
    #[error("the SSH handshake failed: {0}. Check that `ssh` reaches this host")]
    Protocol(#[from] russh::Error),
}

impl ConnectError {
    /// Whether someone has to act first. Trying again soon would only get the account banned.
    pub fn needs_a_person(&self) -> bool {
        matches!(
            self,
            Self::UnknownKey { .. }
                | Self::ChangedKey { .. }
                | Self::RevokedKey { .. }
                | Self::RecordKey { .. }
                | Self::LoginRefused { .. }
        )
    }
}

/// A shell is of no further use.
#[derive(Debug, thiserror::Error)]
pub enum ShellError {
    #[error("cannot start `sh`: {0}. Check that this account may run commands")]
    Start(String),
    #[error("the connection closed{}", .0.as_ref().map(|said| format!(" ({said})")).unwrap_or_default())]
    Closed(Option<String>),
    #[error(
        "the host did not answer within {} s. Check the network, and for a hung mount or login script",
        .0.as_secs()
    )]
    TimedOut(Duration),
    #[error("the host sent more than {} MB in one answer. Check what its login scripts print", .0 >> 20)]
    TooMuchOutput(usize),
}
