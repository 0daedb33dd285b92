//! What a login needs of the jump host that it goes through.

use futures_util::future::BoxFuture;

use crate::{ConnectError, pipes::Pipes};

pub(crate) trait JumpHost: Send + Sync {
    /// A TCP connection that is made from the jump host.
    fn tunnel<'a>(&'a self, host: &'a str, port: u16)
    -> BoxFuture<'a, Result<Pipes, ConnectError>>;

    /// The same as a ProxyCommand, if `ssh` carries the jump host's connection.
    fn proxy_command(&self) -> Option<String>;

    /// Its connection does not count as idle until this is dropped.
    fn keep_open(&self) -> Box<dyn Send + Sync>;
}
