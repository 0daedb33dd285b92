//! Reads what is saved, on connections of its own, so that a long query holds up no write.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result, bail};
use gpuwatch_proto::{
    GetHistoryResponse, GetUsageResponse, ListEventsResponse, ListHoldingsResponse,
};
use rusqlite::Connection;
use tokio::{sync::Semaphore, task::spawn_blocking};

use super::{events, holdings, hosts, readings, usage};
use crate::{
    history::{Covered, Listing, Query, Refusal, UsageQuery},
    store::{
        StoreError,
        db::{open, sql::Sql},
    },
};

const QUERIES_AT_ONCE: usize = 4;

#[derive(Clone)]
pub struct Archive {
    path: Option<PathBuf>,
    turns: Arc<Semaphore>,
}

impl Archive {
    pub(in crate::store) fn new(path: Option<&Path>) -> Self {
        Self { path: path.map(Into::into), turns: Arc::new(Semaphore::new(QUERIES_AT_ONCE)) }
    }

    /// The names of all that are on record.
    pub async fn hosts(&self) -> Result<Vec<String>, StoreError> {
        self.read(|db| db.all("SELECT name FROM hosts ORDER BY name", [], |row| row.get(0))).await
    }

    pub async fn history(
        &self,
        query: Query,
    ) -> Result<Result<GetHistoryResponse, Refusal>, StoreError> {
        self.read(move |db| readings::read(db, hosts::find(db, &query.host)?, &query)).await
    }

    pub async fn usage(
        &self,
        query: UsageQuery,
    ) -> Result<Result<GetUsageResponse, Refusal>, StoreError> {
        self.read(move |db| usage::read(db, &query)).await
    }

    pub async fn last_reading_time(&self, host: String) -> Result<Option<f64>, StoreError> {
        self.read(move |db| readings::last_time(db, hosts::find(db, &host)?.unwrap_or(0))).await
    }

    pub(super) async fn covered(
        &self,
        host: String,
        range: (f64, f64),
    ) -> Result<Covered, StoreError> {
        self.read(move |db| readings::covered(db, hosts::find(db, &host)?.unwrap_or(0), range))
            .await
    }

    pub async fn events(&self, listing: Listing) -> Result<ListEventsResponse, StoreError> {
        self.read(move |db| events::list(db, &listing)).await
    }

    pub async fn holdings(&self, listing: Listing) -> Result<ListHoldingsResponse, StoreError> {
        self.read(move |db| holdings::list(db, &listing)).await
    }

    pub(in crate::store) async fn read<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T, StoreError> {
        let turn = self.turns.clone().acquire_owned().await.map_err(|_| StoreError::Closed)?;
        let path = self.path.clone();
        let read = move || {
            let _turn = turn;
            let saved = path.map(|path| open::read_only(&path)).transpose()?.flatten();
            let mut db = saved.map_or_else(open::memory, Ok)?;
            let one_moment = db.transaction()?;
            Ok(work(&one_moment)?)
        };
        spawn_blocking(read).await.map_err(|_| StoreError::Closed)?
    }
}

/// Copies the database as it is at one moment, whether or not a server is writing to it.
/// The copy appears whole or not at all, and is its owner's alone. Returns its size.
pub fn back_up(database: &Path, to: &Path) -> Result<u64> {
    if to.symlink_metadata().is_ok() {
        bail!("{} already exists. Delete it, or give another name", to.display());
    }
    let db = open::read_only(database)?.with_context(|| {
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
