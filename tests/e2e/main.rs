//! The built binaries against real sshd, real processes and real logs. Only the GPUs are stand-ins.

// `json!` takes a level for each key, and a GPU has many.
#![recursion_limit = "256"]

/// Makes a test of each function that takes a `Mode`, for the agent and for the recipes.
macro_rules! in_both_modes {
    ($($test:ident),* $(,)?) => {
        mod agent_mode {
            $(#[test] fn $test() { super::$test(gpuwatch_tests::Mode::Agent) })*
        }
        mod ssh_mode {
            $(#[test] fn $test() { super::$test(gpuwatch_tests::Mode::Ssh) })*
        }
    };
}

mod access;
mod accounts;
mod alerts;
mod api;
mod assistants;
mod attribution;
mod awkward;
mod big_logs;
mod checks;
mod commands;
mod connections;
mod containers;
mod deploying;
mod discovery;
mod endings;
mod fallback;
mod footprint;
mod gpu_faults;
mod gpu_sources;
mod history;
mod hostile;
mod installing;
mod logins;
mod main_job;
mod masking;
mod metrics;
mod mounts;
mod nodes;
mod parity;
mod push;
mod readings;
mod sampling;
mod scenarios;
mod settings;
mod shared_logs;
mod sharing;
mod simulated;
mod slurm;
mod ssh;
mod storage;
mod tailing;
mod tls;
mod top;
mod upkeep;
mod usable;
mod views;
mod web;
mod whole_curves;
mod why;
mod wrapper;
