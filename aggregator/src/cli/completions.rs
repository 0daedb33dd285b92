//! `aggregator completions`, and the hidden `aggregator man-pages` that packages are built with.

use std::{path::PathBuf, process::ExitCode};

use anyhow::{Context, Result};
use clap::{Args, Command};
use clap_complete::Shell;

use crate::render;

/// Print a script that lets a shell complete commands and options
#[derive(Args)]
#[command(after_help = "\
Examples:
  source <(aggregator completions bash)
  aggregator completions fish >~/.config/fish/completions/aggregator.fish")]
pub struct Completions {
    shell: Shell,
}

/// Write a man page for each command
#[derive(Args)]
#[command(hide = true)]
pub struct ManPages {
    directory: PathBuf,
}

impl Completions {
    pub(super) fn run(self, mut whole: Command) -> Result<ExitCode> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut whole, env!("CARGO_BIN_NAME"), &mut script);
        render::print(&String::from_utf8_lossy(&script))?;
        Ok(ExitCode::SUCCESS)
    }
}

impl ManPages {
    pub(super) fn run(self, whole: Command) -> Result<ExitCode> {
        clap_mangen::generate_to(whole, &self.directory)
            .with_context(|| format!("cannot write in {}", self.directory.display()))?;
        Ok(ExitCode::SUCCESS)
    }
}
