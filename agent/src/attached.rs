//! The attached agent: one call, on the stdin and stdout of the SSH channel that started it.

use std::{
    io::{self, IsTerminal},
    os::fd::{AsFd, OwnedFd},
    pin::pin,
    process::ExitCode,
};

use gpuwatch_proto::report;
use gpuwatch_uplink::{Client, Version};
use tokio::{net::unix::pipe, sync::mpsc};

use crate::{
    Outcome,
    outbox::{Closed, ReportSender},
    program,
    refusal::Refusal,
    watch::{self, Watch},
};

const QUEUED_READINGS: usize = 2;

const HELP: &str = "\
Reports this host's GPUs, load and training logs to a gpuwatch aggregator.

The aggregator starts it over SSH and talks to it on stdin and stdout. It opens
no port, and ends when the connection does. To use it, run this on the machine
that you watch from:

    aggregator deploy-agent HOST

For a host with no SSH, `aggregator join-token NAME` gives the agent that dials
the aggregator instead, gpuwatch-push.

It can also start a job and record how it ends: see `run --help`.

Options: --help, --version";

pub fn main() -> ExitCode {
    program::run("gpuwatch-agent", HELP, |arguments| {
        (arguments.is_empty() && !io::stdin().is_terminal())
            .then(|| program::watch_host(pin!(attach())))
    })
}

/// Returns when the aggregator hangs up.
async fn attach() -> Outcome {
    // sshd gives pipes or sockets, depending on how it was built.
    let stdin = pipe::Receiver::from_owned_fd_unchecked(nonblocking(io::stdin())?)?;
    let stdout = pipe::Sender::from_owned_fd_unchecked(nonblocking(io::stdout())?)?;
    let mut client = Client::over(Box::new(tokio::io::join(stdin, stdout))).await?;

    let (readings, mut urgent) = mpsc::channel(QUEUED_READINGS);
    let (log_reports, reports) = ReportSender::open(move |context| urgent.poll_recv(context));
    let mut directives = client.attach(Version::OURS, reports).await.map_err(Refusal)?;
    let deliver = Box::new(move |reading| {
        readings.blocking_send(report::Kind::Reading(reading)).map_err(|_| Closed)
    });
    let watch =
        Watch::begin(None, watch::await_start(&mut directives).await?, deliver, log_reports)?;
    while let Ok(Some(directive)) = directives.message().await {
        directive.kind.into_iter().for_each(|directive| watch.obey(directive));
    }
    Ok(())
}

fn nonblocking(stream: impl AsFd) -> io::Result<OwnedFd> {
    rustix::io::ioctl_fionbio(&stream, true)?;
    stream.as_fd().try_clone_to_owned()
}
