//! Turns an SSH channel into a program's pipes.

use std::{future::pending, time::Duration};

use russh::{Channel, ChannelMsg, ChannelReadHalf, client::Msg};
use tokio::{
    io::{self, AsyncWriteExt, DuplexStream},
    sync::oneshot,
    time::timeout,
};

use crate::pipes::Pipes;

const INPUT_BYTES: usize = 64 << 10;
const OUTPUT_BYTES: usize = 1 << 20;
/// russh has no flow control for one channel, so an unread one stalls the whole connection, and
/// every host behind it. One that stays full for this long is closed.
const STALL_DEADLINE: Duration = Duration::from_secs(5);

pub(super) fn into_pipes(channel: Channel<Msg>) -> Pipes {
    let (stdin, input) = io::duplex(INPUT_BYTES);
    let (stdout, output) = io::duplex(OUTPUT_BYTES);
    let (stderr, errors) = io::duplex(OUTPUT_BYTES);
    let (in_use, hung_up) = oneshot::channel::<()>();
    tokio::spawn(pump(channel, input, [output, errors], hung_up));
    Pipes { stdin: Box::new(stdin), stdout: Box::new(stdout), stderr: Box::new(stderr) }
        .holding(in_use)
}

/// Runs until either side ends, then closes the channel, which dropping it would not do.
async fn pump(
    channel: Channel<Msg>,
    mut input: DuplexStream,
    outputs: [DuplexStream; 2],
    hung_up: oneshot::Receiver<()>,
) {
    let (incoming, outgoing) = channel.split();
    // If a send fails, the program or the connection is gone, which `receive` will learn.
    let send = async {
        if io::copy(&mut input, &mut Box::pin(outgoing.make_writer())).await.is_ok() {
            let _ = outgoing.eof().await;
        }
        pending().await
    };
    tokio::select! {
        () = send => {}
        () = receive(incoming, outputs) => {}
        _ = hung_up => {}
    }
    // dropbear passes on only the end of the input, not the closing.
    let _ = outgoing.eof().await;
    let _ = outgoing.close().await;
}

async fn receive(mut incoming: ChannelReadHalf, [mut stdout, mut stderr]: [DuplexStream; 2]) {
    let mut ending = None;
    while let Some(message) = incoming.wait().await {
        let (pipe, bytes) = match message {
            ChannelMsg::Data { data } => (&mut stdout, data),
            ChannelMsg::ExtendedData { data, .. } => (&mut stderr, data),
            ChannelMsg::ExitStatus { exit_status: status @ 1.. } => {
                ending = Some(format!("exit status: {status}"));
                continue;
            }
            ChannelMsg::ExitSignal { signal_name, .. } => {
                ending = Some(format!("killed by signal {signal_name:?}"));
                continue;
            }
            ChannelMsg::Failure => {
                ending = Some("sshd refused the command".into());
                break;
            }
            ChannelMsg::Close => break,
            _ => continue,
        };
        if timeout(STALL_DEADLINE, pipe.write_all(&bytes)).await.is_err() {
            return;
        }
    }
    drop((incoming, stdout));
    if let Some(ending) = ending {
        let _ = timeout(STALL_DEADLINE, stderr.write_all(format!("\n{ending}\n").as_bytes())).await;
    }
}
