//! Backups.

use std::path::Path;

use anyhow::{Context, Result, bail};

use crate::db::open;

/// Copies the database as it is at one moment, whether or not a server is writing to it.
/// The copy appears whole or not at all, and is its owner's alone. Returns its size.
pub fn back_up(database: &Path, to: &Path) -> Result<u64> {
    if to.symlink_metadata().is_ok() {
        bail!("{} already exists. Delete it, or give another name", to.display());
    }
    let (db, _) = open::read_only(database)?.with_context(|| {
        format!("there is nothing in {} yet. `aggregator serve` records there", database.display())
    })?;
    open::check(&db).map_err(|error| open::cannot_open(database, error))?;
    let copy = || {
        let to = std::path::absolute(to)?;
        let directory = to.parent().unwrap_or(&to);
        directory.metadata()?;
        let file = tempfile::Builder::new().prefix(".gpuwatch-").tempfile_in(directory)?;
        db.execute("VACUUM INTO ?", [file.path().to_str().context("its path is not UTF-8")?])?;
        file.as_file().sync_all()?;
        anyhow::Ok(file.persist_noclobber(&to)?.metadata()?.len())
    };
    copy().or_else(|error| {
        bail!(
            "cannot write {}: {error}. Check that its directory exists and has room",
            to.display()
        )
    })
}
