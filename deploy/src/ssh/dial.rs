//! A byte stream to the host's sshd: straight, or through a proxy program.

use std::time::Duration;

use tokio::{
    io::{self, Join},
    net::{TcpStream, lookup_host},
    process::Command,
    time::timeout,
};

use super::settings::{Proxy, Settings, ssh_command};
use crate::{
    ConnectError, local,
    pipes::{Reader, Stderr, Writer},
};

/// How long one of several addresses may take. A dead IPv6 route must not hide a live IPv4 one.
const ADDRESS_DEADLINE: Duration = Duration::from_secs(3);

/// Also returns the stderr of the proxy, if there is one.
pub(super) async fn dial(
    settings: &Settings,
) -> Result<(Join<Reader, Writer>, Option<Stderr>), ConnectError> {
    let Some(proxy) = &settings.proxy else {
        let (reader, writer) = connect_tcp(settings).await?.into_split();
        return Ok((io::join(Box::new(reader), Box::new(writer)), None));
    };
    let pipes = local::spawn(&mut proxy_command(proxy, settings))
        .map_err(|error| ConnectError::Proxy(error.to_string()))?;
    Ok((io::join(pipes.stdout, pipes.stdin), Some(pipes.stderr)))
}

async fn connect_tcp(settings: &Settings) -> Result<TcpStream, ConnectError> {
    let addresses: Vec<_> = lookup_host((settings.hostname.as_str(), settings.port))
        .await
        .map_err(|_| ConnectError::UnknownHost { hostname: settings.hostname.clone() })?
        .collect();
    let mut cause = io::Error::from(io::ErrorKind::TimedOut);
    for address in &addresses {
        let is_last = Some(address) == addresses.last();
        let deadline = if is_last { settings.connect_timeout } else { ADDRESS_DEADLINE };
        match timeout(deadline, TcpStream::connect(address)).await {
            Ok(Ok(stream)) => {
                // Only latency depends on it.
                let _ = stream.set_nodelay(true);
                return Ok(stream);
            }
            Ok(Err(error)) => cause = error,
            Err(_) => {}
        }
    }
    Err(ConnectError::Unreachable { address: settings.address(), cause })
}

fn proxy_command(proxy: &Proxy, settings: &Settings) -> Command {
    match proxy {
        Proxy::Command(line) => {
            let mut sh = Command::new("sh");
            sh.arg("-c").arg(format!("exec {line}"));
            sh
        }
        // What OpenSSH itself turns ProxyJump into.
        Proxy::Jump(hops) => {
            let mut ssh = ssh_command(settings.config.as_deref());
            let seconds = settings.connect_timeout.as_secs();
            ssh.args(["-o", "BatchMode=yes", "-o", &format!("ConnectTimeout={seconds}")]);
            let last = match hops.rsplit_once(',') {
                Some((earlier, last)) => {
                    ssh.args(["-J", earlier]);
                    last
                }
                None => hops,
            };
            let forward_to = format!("[{}]:{}", settings.hostname, settings.port);
            ssh.args(["-W", &forward_to, "--", &format!("ssh://{last}")]);
            ssh
        }
    }
}
