//! `aggregator backup`.

use std::{path::PathBuf, process::ExitCode};

use anyhow::Result;
use clap::Args;
use gpuwatch_model::units;
use gpuwatch_server::state_dir::StateDir;
use serde_json::json;

use crate::render;

/// Copy the database of history and runs to a file, even while a server is using it
///
/// It may lack a running server's last 5 seconds. To restore it, stop the server, delete
/// gpuwatch.db* in the state directory, and copy the file to gpuwatch.db there.
#[derive(Args)]
#[command(after_help = "Example:\n  aggregator backup ~/gpuwatch-$(date +%F).db")]
pub struct Backup {
    /// Where to write it. It must not exist yet
    file: PathBuf,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Backup {
    pub(super) fn run(self) -> Result<ExitCode> {
        let spinner = render::spinner().with_message("copying the database");
        let bytes = gpuwatch_store::back_up(&StateDir::locate()?.database(), &self.file)?;
        drop(spinner);
        let file = self.file.to_string_lossy();
        if self.json {
            render::print_json(&json!({ "file": file, "bytes": bytes }))?;
        } else {
            render::note(&format!("{file}: {}", units::size(bytes)));
        }
        Ok(ExitCode::SUCCESS)
    }
}
