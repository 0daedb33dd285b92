//! The options that say how hosts, or a server, are reached.

use std::path::PathBuf;

use clap::Args;

/// How hosts, or a server, are reached.
#[derive(Args, Clone)]
#[command(next_help_heading = "Connection")]
pub struct ConnectOptions {
    /// Use this SSH config file instead of your own
    #[arg(short = 'F', long, global = true, value_name = "FILE", env = "GPUWATCH_SSH_CONFIG")]
    pub ssh_config: Option<PathBuf>,
    /// Ask this server, with the token in GPUWATCH_TOKEN
    #[arg(long, global = true, value_name = "URL")]
    pub server: Option<String>,
    /// Trust the server's certificate by this file: `ca.pem` from its state directory
    #[arg(long, global = true, value_name = "FILE", env = "GPUWATCH_CA")]
    pub ca: Option<PathBuf>,
}
