//! Runs one command on a host, with its standard streams. The host's side is `exec.sh`.
//!
//! The channel is always drained, or it would stall the connection. So when the reader falls
//! behind, it is the command that is made to wait: a second shell pauses it.

mod outcome;
mod run;
mod signs;

use std::{future::pending, pin::pin, time::Duration};

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    sync::{mpsc, watch},
    time::{Instant, sleep_until},
};

pub use self::outcome::{Ending, Output};
use self::{
    run::{RunningCommand, WantedState},
    signs::MarkerSplitter,
};
use crate::{
    Remote, ShellError, marker,
    pipes::{Pipes, Reader, Writer},
    quote,
};

const FUNCTIONS: &str = include_str!("exec.sh");
const PIECE_BYTES: usize = 64 << 10;
/// The host enforces the timeout too, this much later, in case the link is dead by then.
const HOST_GRACE_SECONDS: u64 = 10;

pub struct Command {
    /// What `sh -c` is given.
    pub line: String,
    pub timeout: Option<Duration>,
    /// Its stdin, which ends when this closes.
    pub input: mpsc::Receiver<Vec<u8>>,
    /// Closing this interrupts it.
    pub output: mpsc::Sender<Output>,
}

/// An error means that the command was never sent. Once it has been, nothing is tried again.
pub async fn run(
    remote: &Remote,
    command: Command,
    interrupt: impl Future<Output = ()>,
) -> Result<Ending, ShellError> {
    let Command { line, timeout, input, output } = command;
    let mut interrupt = pin!(async {
        tokio::select! {
            () = interrupt => {}
            () = output.closed() => {}
        }
    });
    let Pipes { stdin, stdout, stderr } = tokio::select! {
        pipes = remote.start_sh_patiently() => pipes?,
        () = &mut interrupt => return Ok(Ending::Interrupted),
    };
    let marker = marker();
    let seconds = timeout.map_or(0, |time| time.as_secs().saturating_add(HOST_GRACE_SECONDS));
    let step = format!("{{\n{FUNCTIONS}gw_exec {marker} {seconds} {}\n}}\n", quote(&line));
    let mut run = RunningCommand::new(timeout);
    let (mut stdout, mut stderr) = (Stream::new(stdout, &marker), Stream::new(stderr, &marker));
    {
        let mut feeding = pin!(feed(stdin, step, run.pid.subscribe(), input));
        let mut steering = pin!(steer(remote, run.pid.subscribe(), run.wanted.subscribe()));
        let (mut is_steerable, mut is_interruptible) = (true, true);
        while stdout.is_open || stderr.is_open {
            let brake = run.brake();
            tokio::select! {
                (bytes, signs) = stdout.read(brake) => run.take(Output::Stdout(bytes), &signs),
                (bytes, signs) = stderr.read(brake) => run.take(Output::Stderr(bytes), &signs),
                Ok(room) = output.reserve(), if run.has_output() => {
                    if let Some(next) = run.next_output() {
                        room.send(next);
                    }
                }
                () = &mut interrupt, if is_interruptible => {
                    is_interruptible = false;
                    run.end(Ending::Interrupted);
                }
                error = &mut steering, if is_steerable => {
                    is_steerable = false;
                    run.abandon(format!("it could not be paused for its reader: {error}"));
                }
                () = until(run.deadline) => if run.reach_deadline() {
                    break;
                },
                () = &mut feeding => {}
            }
        }
    }
    run.take(Output::Stdout(stdout.signs.finish()), &[]);
    run.take(Output::Stderr(stderr.signs.finish()), &[]);
    drop((stdout, stderr));
    while let Some(next) = run.next_output() {
        if output.send(next).await.is_err() {
            break;
        }
    }
    Ok(run.into_ending())
}

struct Stream {
    reader: Reader,
    signs: MarkerSplitter,
    buffer: Vec<u8>,
    is_open: bool,
}

impl Stream {
    fn new(reader: Reader, marker: &str) -> Self {
        Self {
            reader,
            signs: MarkerSplitter::new(marker),
            buffer: vec![0; PIECE_BYTES],
            is_open: true,
        }
    }

    /// Safe to cancel.
    async fn read(&mut self, not_before: Option<Instant>) -> (Vec<u8>, Vec<String>) {
        if !self.is_open {
            return pending().await;
        }
        if let Some(time) = not_before {
            sleep_until(time).await;
        }
        let count = self.reader.read(&mut self.buffer).await.unwrap_or(0);
        self.is_open = count > 0;
        self.signs.split(&self.buffer[..count])
    }
}

/// Sends the command, and then its input. It never returns.
async fn feed(
    mut stdin: Writer,
    step: String,
    mut pid: watch::Receiver<Option<u32>>,
    mut input: mpsc::Receiver<Vec<u8>>,
) {
    // The shell would swallow input that came before the command had started.
    if stdin.write_all(step.as_bytes()).await.is_ok() && pid.wait_for(Option::is_some).await.is_ok()
    {
        while let Some(bytes) = input.recv().await {
            if stdin.write_all(&bytes).await.is_err() {
                break;
            }
        }
    }
    drop((stdin, input));
    pending().await
}

/// Signals the command into the wanted state, from a shell that is opened at the first need.
async fn steer(
    remote: &Remote,
    mut pid: watch::Receiver<Option<u32>>,
    mut wanted: watch::Receiver<WantedState>,
) -> ShellError {
    let steer = async {
        let gone = |_| ShellError::Closed(None);
        wanted.changed().await.map_err(gone)?;
        let pid = pid.wait_for(Option::is_some).await.map_err(gone)?.unwrap_or_default();
        let mut shell = remote.shell().await?;
        let mut functions = FUNCTIONS;
        loop {
            let step = match *wanted.borrow_and_update() {
                WantedState::Run => format!("gw_signal CONT {pid}"),
                WantedState::Pause => format!("kill -0 {pid} && gw_signal STOP {pid}"),
                WantedState::End => format!("gw_end {pid}"),
            };
            shell.run(&format!("{}{step}", std::mem::take(&mut functions))).await?;
            wanted.changed().await.map_err(gone)?;
        }
    };
    let Err::<std::convert::Infallible, _>(error) = steer.await;
    error
}

async fn until(deadline: Option<Instant>) {
    match deadline {
        Some(deadline) => sleep_until(deadline).await,
        None => pending().await,
    }
}
