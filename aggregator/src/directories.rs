//! Where the settings and the state live.

use std::{env, fs::DirBuilder, os::unix::fs::DirBuilderExt, path::PathBuf};

use anyhow::{Context, Result};

pub fn config() -> Result<PathBuf> {
    xdg("XDG_CONFIG_HOME", ".config")
}

pub fn state() -> Result<PathBuf> {
    variable("GPUWATCH_STATE_DIR").map_or_else(|| xdg("XDG_STATE_HOME", ".local/state"), Ok)
}

/// Creates a directory for its owner alone, unless it exists.
pub fn create(directory: PathBuf) -> Result<PathBuf> {
    let created = DirBuilder::new().recursive(true).mode(0o700).create(&directory);
    created.with_context(|| format!("cannot create {}", directory.display()))?;
    Ok(directory)
}

fn xdg(name: &str, under_home: &str) -> Result<PathBuf> {
    let base = variable(name).or_else(|| Some(env::home_dir()?.join(under_home)));
    Ok(base
        .with_context(|| format!("there is no home directory. Set HOME or {name}"))?
        .join("gpuwatch"))
}

fn variable(name: &str) -> Option<PathBuf> {
    env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}
