//! Turns an SSH channel into a program's pipes.

use std::time::Duration;

use russh::{
    Channel, ChannelMsg, ChannelReadHalf,
    client::{Handle, Msg},
};
use tokio::{
    io::{self, AsyncWrite, AsyncWriteExt, DuplexStream},
    time::{sleep, timeout},
};

use super::trust::Trust;
use crate::{
    ShellError,
    pipes::{Pipes, Stderr, StderrSink},
};

const OPEN_DEADLINE: Duration = Duration::from_secs(15);
const PIPE_BYTES: usize = 64 << 10;

pub(super) async fn start_sh(
    handle: &Handle<Trust>,
    environment: &[(String, String)],
) -> Result<Pipes, ShellError> {
    let start = async {
        let channel = open(handle).await?;
        for (name, value) in environment {
            channel.set_env(false, name, value).await?;
        }
        // These two words mean the same to every login shell.
        channel.exec(true, "exec sh").await.map(|()| channel)
    };
    let channel = timeout(OPEN_DEADLINE, start)
        .await
        .map_err(|_| ShellError::TimedOut(OPEN_DEADLINE))?
        .map_err(|error| match error {
            russh::Error::ChannelOpenFailure(_) => ShellError::Start(error.to_string()),
            _ => ShellError::Closed(None),
        })?;

    let (ours, theirs) = io::duplex(PIPE_BYTES);
    let (sink, stderr) = Stderr::channel();
    tokio::spawn(pump(channel, theirs, sink));
    let (stdout, stdin) = io::split(ours);
    Ok(Pipes { stdin: Box::new(stdin), stdout: Box::new(stdout), stderr })
}

/// Under `MaxSessions 1`, a channel opened right after a close is often refused.
async fn open(handle: &Handle<Trust>) -> Result<Channel<Msg>, russh::Error> {
    for pause_ms in [5, 50, 250, 1000] {
        match handle.channel_open_session().await {
            Err(russh::Error::ChannelOpenFailure(_)) => {
                sleep(Duration::from_millis(pause_ms)).await
            }
            opened => return opened,
        }
    }
    handle.channel_open_session().await
}

/// Runs until either side ends, then closes the channel, which dropping it would not do.
async fn pump(channel: Channel<Msg>, pipe: DuplexStream, stderr: StderrSink) {
    let (incoming, outgoing) = channel.split();
    let (mut stdin, stdout) = io::split(pipe);
    let mut remote_stdin = Box::pin(outgoing.make_writer());
    let send = async {
        if io::copy(&mut stdin, &mut remote_stdin).await.is_err() {
            // The program is gone, but what it said last is still to be received.
            std::future::pending::<()>().await;
        }
    };
    tokio::select! {
        () = send => {}
        () = receive(incoming, stdout, stderr) => {}
    }
    // If this fails, the connection is gone and the channel with it.
    let _ = outgoing.close().await;
}

async fn receive(
    mut incoming: ChannelReadHalf,
    mut stdout: impl AsyncWrite + Unpin,
    mut stderr: StderrSink,
) {
    while let Some(message) = incoming.wait().await {
        match message {
            ChannelMsg::Data { data } if stdout.write_all(&data).await.is_err() => return,
            ChannelMsg::ExtendedData { data, .. } => stderr.write(&data),
            ChannelMsg::ExitStatus { exit_status: status @ 1.. } => {
                stderr.note(&format!("exit status: {status}"));
            }
            ChannelMsg::ExitSignal { signal_name, .. } => {
                stderr.note(&format!("killed by signal {signal_name:?}"));
            }
            ChannelMsg::Failure => return stderr.note("sshd refused the command"),
            ChannelMsg::Close => return,
            _ => {}
        }
    }
}
