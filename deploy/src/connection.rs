//! One lasting way to reach a host.

use std::path::PathBuf;

use crate::{ConnectError, Shell, ShellError, local, ssh};

/// A host to connect to.
#[derive(Clone, Debug)]
pub enum Target {
    /// This machine, with no SSH.
    Local,
    /// What `ssh -F config destination` would reach.
    Ssh { destination: String, config: Option<PathBuf> },
}

/// A logged-in connection, on which any number of shells can be opened.
pub struct Connection(Option<ssh::Session>);

impl Connection {
    pub async fn open(target: &Target) -> Result<Self, ConnectError> {
        Ok(Self(match target {
            Target::Local => None,
            Target::Ssh { destination, config } => {
                Some(ssh::Session::open(destination, config.as_deref()).await?)
            }
        }))
    }

    /// Starts `sh` and waits until it answers.
    pub async fn shell(&self) -> Result<Shell, ShellError> {
        Shell::greet(match &self.0 {
            Some(session) => session.start_sh().await?,
            None => local::start_sh()?,
        })
        .await
    }

    /// Whether the host still answers. This tells a dead program from a dead link.
    pub async fn is_alive(&self) -> bool {
        match &self.0 {
            Some(session) => session.answers_ping().await,
            None => true,
        }
    }
}
