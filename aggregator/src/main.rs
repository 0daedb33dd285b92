//! gpuwatch's one program: the server, and the commands that are its clients.
//!
//! A [`link`] to each host yields reports, from the agent or shell recipes.
//! They go to the [`store`] and the [`fleet`], which the [`api`] serves. The [`cli`], [`top`] and
//! [`mcp`] are its clients, by way of [`client`].

mod access;
mod agent_call;
mod agents;
mod alert_kinds;
mod alerts;
mod api;
mod cli;
mod client;
mod clock;
mod connections;
mod directories;
mod engine;
mod fault_file;
mod fleet;
mod history;
mod http;
mod link;
mod masking;
mod mcp;
mod metrics;
mod names;
mod port;
mod prompts;
mod push;
mod recording;
mod render;
mod settings;
mod sharing;
mod signals;
mod state_dir;
mod state_file;
mod store;
mod tls;
mod top;
mod tuner;
mod units;
mod why;

use std::{io, process::ExitCode};

/// A reading is made on one thread and freed on another, which the system's allocator is slow at.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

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
