//! Gives our stdin to every host's command.

use std::io::{self, IsTerminal};

use futures_util::{Stream, StreamExt, stream};
use gpuwatch_proto::{Command, ExecRequest, exec_request::Part};
use rustix::fs::{FileType, fstat};
use tokio::{io::AsyncReadExt, sync::mpsc};
use tokio_stream::wrappers::ReceiverStream;

use crate::terminal;

const PIECE_BYTES: usize = 64 << 10;
const QUEUED_PIECES: usize = 4;

pub struct InputFeed {
    pieces: mpsc::Receiver<Vec<u8>>,
    logging_in: LoggingIn,
}

/// A terminal is not read while any of these is kept, since a login may have a question for it.
pub type LoggingIn = Option<mpsc::Sender<()>>;

impl InputFeed {
    pub fn after(self, command: Command) -> (impl Stream<Item = ExecRequest>, LoggingIn) {
        let input = ReceiverStream::new(self.pieces).map(Part::Stdin);
        let parts = stream::iter([Part::Command(command)]).chain(input);
        (parts.map(|part| ExecRequest { part: Some(part) }), self.logging_in)
    }
}

pub fn share(hosts: usize) -> Vec<InputFeed> {
    let (logging_in, mut logins) = mpsc::channel(1);
    let (mut senders, feeds): (Vec<_>, Vec<_>) = (0..hosts)
        .map(|_| mpsc::channel(QUEUED_PIECES))
        .map(|(sender, pieces)| {
            (sender, InputFeed { pieces, logging_in: Some(logging_in.clone()) })
        })
        .unzip();
    tokio::spawn(async move {
        if io::stdin().is_terminal() {
            logins.recv().await;
            // In a pipeline, the keys are more likely meant for a pager.
            let is_piped =
                fstat(io::stdout()).is_ok_and(|it| FileType::from_raw_mode(it.st_mode).is_fifo());
            if is_piped || !terminal::is_foreground(io::stdin()) {
                return;
            }
        }
        let (mut stdin, mut buffer) = (tokio::io::stdin(), vec![0; PIECE_BYTES]);
        while let Ok(count @ 1..) = stdin.read(&mut buffer).await {
            for sender in &senders {
                // That host's command has ended.
                let _ = sender.send(buffer[..count].to_vec()).await;
            }
            senders.retain(|sender| !sender.is_closed());
            if senders.is_empty() {
                break;
            }
        }
    });
    feeds
}
