//! Programs on this machine.

use std::{io, process::Stdio};

use tokio::process::Command;

use crate::{
    ShellError,
    pipes::{Pipes, Stderr},
};

pub(crate) fn start_sh() -> Result<Pipes, ShellError> {
    // In a group of its own, Ctrl-C reaches only the aggregator, which then closes the pipes.
    spawn(Command::new("sh").process_group(0)).map_err(|error| ShellError::Start(error.to_string()))
}

/// Starts a program that ends when its stdin closes.
pub(crate) fn spawn(command: &mut Command) -> io::Result<Pipes> {
    let mut child =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    let (Some(stdin), Some(stdout), Some(errors)) =
        (child.stdin.take(), child.stdout.take(), child.stderr.take())
    else {
        return Err(io::ErrorKind::BrokenPipe.into());
    };
    let (mut sink, stderr) = Stderr::channel();
    tokio::spawn(async move {
        let ((), status) = tokio::join!(sink.copy_from(errors), child.wait());
        if let Some(status) = status.ok().filter(|status| !status.success()) {
            sink.note(&status.to_string());
        }
    });
    Ok(Pipes { stdin: Box::new(stdin), stdout: Box::new(stdout), stderr })
}
