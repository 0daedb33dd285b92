//! gpuwatch's one program. The [`cli`], [`top`] and [`mcp`] are clients of the server, by way of
//! [`client`], and `serve` runs it.

#[cfg(target_os = "linux")]
mod allocator;
mod cli;
mod client;
mod mcp;
mod render;
mod signals;
mod terminal;
mod top;
mod why;

use std::{io, process::ExitCode};

fn main() -> ExitCode {
    if let Some(code) = gpuwatch_deploy::serve_as_askpass() {
        return code;
    }
    match cli::Cli::from_arguments().run() {
        Ok(code) => code,
        Err(error) if is_closed_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            render::complain(&client::describe(&error));
            ExitCode::FAILURE
        }
    }
}

fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}
