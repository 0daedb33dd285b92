//! The store as the server holds it.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
    sync::{Arc, mpsc},
    thread,
};

use anyhow::Result;
use gpuwatch_model::{
    changes::Changes,
    registry::{HostId, HostRecord},
};
use parking_lot::Mutex;
use rusqlite::Connection;

use crate::{
    alerts::{self, UnsavedAlerts},
    buffer::{StoreHealth, WriteBuffer},
    db::{blob, open, sql::Sql},
    error::StoreError,
    expiry::Retention,
    history::hosts,
    pending::Pending,
    queries::Queries,
    recovery,
    writer::{DatabaseWriter, MAX_BYTES},
};

const QUEUED_CALLS: usize = 16;

type Call = Box<dyn FnOnce(&mut DatabaseWriter) + Send>;

#[derive(Clone)]
pub struct Store {
    memory: Arc<Mutex<WriteBuffer>>,
    /// `None` if nothing is ever written.
    writer: Option<mpsc::SyncSender<Call>>,
    queries: Queries,
}

/// What the model needs so as to give no id twice.
#[derive(Default)]
pub struct KnownIds {
    pub hosts: BTreeMap<HostId, HostRecord>,
    pub runs: Vec<String>,
    pub last_id: u64,
}

impl Store {
    /// The server's own, which is created or upgraded if need be. `progress` is told how many points
    /// an upgrade has converted, and of how many. A large file is checked for damage in the
    /// background, and is not changed before that has passed; if it fails, `on_damage` is called.
    pub fn open(
        path: &Path,
        retention: Retention,
        progress: &mut dyn FnMut(u64, u64),
        on_damage: impl FnOnce(anyhow::Error) + Send + 'static,
    ) -> Result<(Self, KnownIds)> {
        let (db, is_checked) = open::file(path, progress)?;
        let (memory, identities) =
            recover(&db).map_err(|error| open::cannot_open(path, error.into()))?;
        let queries = Queries::new(Some(path), memory.clone(), true)?;
        let mut writer = DatabaseWriter::new(db, path, memory.clone(), retention, is_checked)?;
        let (calls, queue) = mpsc::sync_channel::<Call>(QUEUED_CALLS);
        thread::Builder::new()
            .name("store".into())
            .spawn(move || queue.iter().for_each(|call| call(&mut writer)))?;
        if !is_checked {
            let (db, path, calls) = (open::reader(Some(path))?, path.to_owned(), calls.clone());
            thread::Builder::new().name("check".into()).spawn(move || match open::check(&db) {
                Ok(()) => drop(calls.send(Box::new(DatabaseWriter::note_sound))),
                Err(error) => on_damage(open::cannot_open(&path, error)),
            })?;
        }
        Ok((Self { memory, writer: Some(calls), queries }, identities))
    }

    /// For a command with no server. It starts out as the database at `saved`, if there is one, and
    /// keeps what it is given in memory.
    pub fn scratch(saved: Option<&Path>) -> Result<(Self, KnownIds)> {
        let mut db = open::reader(saved)?;
        let one_moment = db.transaction()?;
        let recovered = recover(&one_moment);
        let (memory, identities) = recovered
            .map_err(|error| open::cannot_open(saved.unwrap_or(Path::new("")), error.into()))?;
        let queries = Queries::new(saved, memory.clone(), false)?;
        Ok((Self { memory, writer: None, queries }, identities))
    }

    pub fn is_scratch(&self) -> bool {
        self.writer.is_none()
    }

    pub fn queries(&self) -> &Queries {
        &self.queries
    }

    pub fn health(&self) -> StoreHealth {
        self.memory.lock().health.clone()
    }

    /// Queries see the changes at once. It never waits for the disk.
    pub fn save(&self, mut changes: Changes) {
        if self.health().is_memory_full {
            changes.history.clear();
        }
        let pending = Pending::take_from(&mut changes);
        let row = (!self.is_scratch() && !pending.is_empty()).then(|| blob::pack_large(&pending));
        let WriteBuffer { older, newer, unwritten, health, .. } = &mut *self.memory.lock();
        if !self.is_scratch() {
            let deleted = pending.runs.iter().filter(|(_, run)| run.is_none());
            unwritten.deleted_runs.extend(deleted.map(|(id, _)| id.clone()));
            unwritten.recovery.extend(row);
            unwritten.hosts.extend(changes.hosts);
            unwritten.news.extend(changes.news);
        }
        if let Some(older) = Arc::get_mut(older) {
            older.drop_replaced(&pending);
        }
        newer.merge(pending);
        health.is_memory_full = older.bytes + newer.bytes > MAX_BYTES;
    }

    /// Has what was saved written, and calls `done` afterwards. The runs of hosts that are not
    /// `watched` will never be seen to end, so they expire by their last sign of life.
    pub fn flush(&self, watched: Vec<HostId>, now: f64, done: impl FnOnce() + Send + 'static) {
        let flush: Call = Box::new(move |writer| {
            writer.flush(&watched, now);
            done();
        });
        // If the writer is that far behind, a flush that is queued will write this too.
        let _ = self.writer.as_ref().map(|calls| calls.try_send(flush));
    }

    /// The runs that have been deleted for their age, or to make room, since this was last called.
    pub fn take_expired(&self) -> Vec<String> {
        std::mem::take(&mut self.memory.lock().expired)
    }

    /// One transaction, so that no alert is on record without its messages, nor the reverse. It blocks.
    pub fn save_alerts(&self, unsaved: Arc<UnsavedAlerts>) -> Result<(), StoreError> {
        self.call(move |writer| writer.write(|db| alerts::write(db, &unsaved)))
    }

    /// Writes all that waits. It blocks.
    pub fn close(&self) -> Result<(), StoreError> {
        self.call(DatabaseWriter::close)
    }

    pub(crate) fn call(
        &self,
        work: impl FnOnce(&mut DatabaseWriter) -> Result<(), StoreError> + Send + 'static,
    ) -> Result<(), StoreError> {
        let (reply, answer) = mpsc::sync_channel(1);
        let call: Call = Box::new(move |writer| drop(reply.send(work(writer))));
        self.writer.as_ref().and_then(|calls| calls.send(call).ok()).ok_or(StoreError::Closed)?;
        answer.recv().map_err(|_| StoreError::Closed)?
    }
}

/// Puts back in memory what the last server had there.
fn recover(db: &Connection) -> rusqlite::Result<(Arc<Mutex<WriteBuffer>>, KnownIds)> {
    let pending = recovery::read(db)?;
    let (folds, last_id): (i64, i64) =
        db.query_row("SELECT * FROM counters", [], |row| row.try_into())?;
    let mut runs = BTreeSet::from_iter(db.all("SELECT id FROM runs", [], |row| row.get(0))?);
    for (id, run) in &pending.runs {
        _ = if run.is_some() { runs.insert(id.clone()) } else { runs.remove(id) };
    }
    let last_id = pending.last_id.max(last_id.cast_unsigned());
    let identities = KnownIds { hosts: hosts::all(db)?, runs: runs.into_iter().collect(), last_id };
    Ok((
        Arc::new(Mutex::new(WriteBuffer {
            folds,
            older: Arc::new(pending),
            ..WriteBuffer::default()
        })),
        identities,
    ))
}
