//! Commands on hosts.

use std::time::Duration;

use async_stream::try_stream;
use futures_util::Stream;
use gpuwatch_deploy::{
    Remote,
    exec::{self, Ending, Output},
};
use gpuwatch_proto::{Command, ExecRequest, ExecResponse, exec_request, exec_response::Part};
use tokio::sync::{broadcast, mpsc};
use tonic::{Status, Streaming};

const QUEUED_PIECES: usize = 8;
const QUEUED_INTERRUPTS: usize = 1024;

/// The ids of commands to interrupt.
pub struct Commands(broadcast::Sender<String>);

impl Default for Commands {
    fn default() -> Self {
        Self(broadcast::Sender::new(QUEUED_INTERRUPTS))
    }
}

impl Commands {
    pub fn interrupt(&self, id: String) {
        // It may have ended.
        let _ = self.0.send(id);
    }

    pub fn run(
        &self,
        remote: Remote,
        Command { line, timeout, id, .. }: Command,
        requests: Streaming<ExecRequest>,
    ) -> Result<impl Stream<Item = Result<ExecResponse, Status>> + use<>, Status> {
        let timeout = timeout.map(Duration::try_from_secs_f64).transpose();
        let timeout = timeout.map_err(|error| Status::invalid_argument(error.to_string()))?;
        let (stdin, input) = mpsc::channel(QUEUED_PIECES);
        let (output, mut outputs) = mpsc::channel(QUEUED_PIECES);
        let mut interrupts = self.0.subscribe();
        let interrupt = async move { while interrupts.recv().await.as_ref() != Ok(&id) {} };
        let keep_open = self.0.clone();
        // A task of its own, so that it goes on to kill the command if the client leaves.
        let running = tokio::spawn(async move {
            let _keep_open = keep_open;
            let command = exec::Command { line, timeout, input, output };
            tokio::select! {
                ending = exec::run(&remote, command, interrupt) => ending,
                never = pass_input(requests, stdin) => match never {},
            }
        });
        let reply = |part| ExecResponse { part: Some(part) };
        Ok(try_stream! {
            while let Some(output) = outputs.recv().await {
                yield reply(match output {
                    Output::Started => Part::Started(true),
                    Output::Stdout(bytes) => Part::Stdout(bytes),
                    Output::Stderr(bytes) => Part::Stderr(bytes),
                });
            }
            let ending = running.await.map_err(|error| Status::internal(error.to_string()))?;
            let ending = ending.map_err(|error| Status::unavailable(error.to_string()))?;
            yield reply(Part::ExitCode(exit_code(ending, timeout.unwrap_or_default())?.into()));
        })
    }
}

async fn pass_input(
    mut requests: Streaming<ExecRequest>,
    stdin: mpsc::Sender<Vec<u8>>,
) -> std::convert::Infallible {
    loop {
        match requests.message().await {
            // What the command does not want is dropped.
            Ok(Some(ExecRequest { part: Some(exec_request::Part::Stdin(bytes)) })) => {
                drop(stdin.send(bytes).await);
            }
            Ok(_) => break drop(stdin),
            // Input that was cut short must not look complete.
            Err(_) => break,
        }
    }
    std::future::pending().await
}

fn exit_code(ending: Ending, timeout: Duration) -> Result<u8, Status> {
    match ending {
        Ending::Exited(code) => Ok(code),
        Ending::TimedOut => Err(Status::deadline_exceeded(format!(
            "the command timed out after {}, and was killed. --timeout gives it longer",
            humantime::format_duration(timeout)
        ))),
        Ending::Interrupted => Err(Status::cancelled("the command was interrupted, and killed")),
        Ending::Lost(why) => Err(Status::aborted(format!(
            "the command was sent, but {why}. It is not run again, and may still be running. Check on the host"
        ))),
    }
}
