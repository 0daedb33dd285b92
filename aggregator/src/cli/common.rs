//! What the commands share.

use std::{env, process::ExitCode};

use gpuwatch_server::names::Selector;

/// What a shell reports for a command that Ctrl-C ended.
pub const INTERRUPTED: u8 = 130;

pub fn exit_code(all_done: bool) -> ExitCode {
    if all_done { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

pub fn names(hosts: &[Selector]) -> Vec<String> {
    hosts.iter().map(Selector::to_string).collect()
}

/// This program as the user has been typing it.
pub fn program() -> String {
    env::args_os().next().map_or("aggregator".into(), |name| name.to_string_lossy().into())
}
