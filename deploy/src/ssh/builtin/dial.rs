//! A byte stream to the host's sshd: straight, through a jump host, or through a proxy program.

use std::{
    env,
    ffi::OsString,
    pin::Pin,
    task::{Context, Poll},
    time::Duration,
};

use tokio::{
    io::{self, AsyncRead, AsyncWrite, ReadBuf},
    net::{TcpStream, lookup_host},
    process::Command,
    sync::oneshot,
    time::timeout,
};

use crate::{
    ConnectError, local,
    pipes::{Pipes, Reader, Stderr, Writer},
    ssh::{JumpHost, Plan, settings::Proxy},
};

/// How long one of several addresses may take. A dead IPv6 route must not hide a live IPv4 one.
const ADDRESS_DEADLINE: Duration = Duration::from_secs(3);

/// Dropping it fails its stream. That is the one way to end russh's task whatever state it is in.
pub(super) struct KillSwitch {
    _sender: oneshot::Sender<()>,
}

pub(super) struct Stream {
    reader: Reader,
    writer: Writer,
    kill_switch: Option<oneshot::Receiver<()>>,
}

/// Also returns the stderr of the proxy, if there is one.
pub(super) async fn dial(
    plan: &Plan,
    jump: Option<&dyn JumpHost>,
) -> Result<(Stream, KillSwitch, Option<Stderr>), ConnectError> {
    let settings = &plan.settings;
    let proxy = match (jump, &settings.proxy) {
        (Some(jump), _) => Some(jump.tunnel(&settings.hostname, settings.port).await?),
        (None, Some(Proxy::Command(line))) => Some(
            local::spawn(Command::new(users_shell()).arg("-c").arg(format!("exec {line}")))
                .map_err(|error| ConnectError::Proxy(error.to_string()))?,
        ),
        (None, _) => None,
    };
    let (reader, writer, stderr): (Reader, Writer, _) = match proxy {
        Some(Pipes { stdin, stdout, stderr }) => (stdout, stdin, Some(Stderr::drain(stderr))),
        None => {
            let (reader, writer) = connect_tcp(plan).await?.into_split();
            (Box::new(reader), Box::new(writer), None)
        }
    };
    let (sender, kill_switch) = oneshot::channel();
    Ok((
        Stream { reader, writer, kill_switch: Some(kill_switch) },
        KillSwitch { _sender: sender },
        stderr,
    ))
}

/// The one that `ssh` would give a ProxyCommand to.
fn users_shell() -> OsString {
    env::var_os("SHELL").filter(|shell| !shell.is_empty()).unwrap_or("sh".into())
}

async fn connect_tcp(Plan { settings, limits, .. }: &Plan) -> Result<TcpStream, ConnectError> {
    let addresses: Vec<_> = (lookup_host((settings.hostname.as_str(), settings.port)).await)
        .into_iter()
        .flatten()
        .filter(|address| settings.wants_ipv6.is_none_or(|ipv6| ipv6 == address.is_ipv6()))
        .collect();
    if addresses.is_empty() {
        return Err(ConnectError::UnknownHost { hostname: settings.hostname.clone() });
    }
    let mut cause = io::Error::from(io::ErrorKind::TimedOut);
    for address in &addresses {
        let is_last = Some(address) == addresses.last();
        let deadline = if is_last { limits.connect } else { ADDRESS_DEADLINE };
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
    Err(ConnectError::Unreachable { address: settings.address(), cause: cause.to_string() })
}

impl Stream {
    fn check_plug(&mut self, context: &mut Context<'_>) -> io::Result<()> {
        self.kill_switch.take_if(|kill_switch| Pin::new(kill_switch).poll(context).is_ready());
        self.kill_switch.as_ref().map(drop).ok_or(io::ErrorKind::ConnectionAborted.into())
    }
}

impl AsyncRead for Stream {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        self.check_plug(context)?;
        Pin::new(&mut self.reader).poll_read(context, buffer)
    }
}

impl AsyncWrite for Stream {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.check_plug(context)?;
        Pin::new(&mut self.writer).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.writer).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.writer).poll_shutdown(context)
    }
}
