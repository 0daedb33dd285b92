//! Where the settings and the state live, and how their files are replaced.

use std::{
    env,
    fs::{self, DirBuilder},
    io::Write,
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use tempfile::NamedTempFile;

pub fn config() -> Result<PathBuf> {
    xdg("XDG_CONFIG_HOME", ".config")
}

pub fn state() -> Result<PathBuf> {
    variable("GPUWATCH_STATE_DIR").map_or_else(|| xdg("XDG_STATE_HOME", ".local/state"), Ok)
}

/// People write `~/` in the settings as they would in a shell.
pub fn expand_home(path: &Path) -> PathBuf {
    let expanded = path.strip_prefix("~").ok().and_then(|rest| Some(env::home_dir()?.join(rest)));
    expanded.unwrap_or_else(|| path.into())
}

/// Creates a directory for its owner alone, unless it exists.
pub fn create(directory: PathBuf) -> Result<PathBuf> {
    let created = DirBuilder::new().recursive(true).mode(0o700).create(&directory);
    created.with_context(|| format!("cannot create {}", directory.display()))?;
    Ok(directory)
}

/// Writes a file whole or not at all. It keeps its permissions or, if new, is its owner's alone.
pub fn replace(path: &Path, contents: impl AsRef<[u8]>) -> Result<()> {
    let mut file = NamedTempFile::new_in(path.parent().context("it has no directory")?)?;
    file.write_all(contents.as_ref())?;
    if let Ok(old) = fs::metadata(path) {
        file.as_file().set_permissions(old.permissions())?;
    }
    file.as_file().sync_all()?;
    file.persist(path)?;
    Ok(())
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
