//! The one thread that writes to the database.

use std::{
    collections::{BTreeMap, HashSet},
    fs,
    io::{self, Write},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};

use gpuwatch_model::{changes::SegmentId, registry::HostId};
use parking_lot::Mutex;
use rusqlite::Connection;

use crate::{
    buffer::{Unwritten, WriteBuffer},
    error::{StoreError, is_lack_of_room},
    expiry::{self, Cutoffs, Retention},
    fold::{self, StillChanging},
    history::{events, hosts},
    recovery,
    runs::{chunks, rows},
    size_limit,
};

/// A fold comes at the half minute too if this much waits, as in a large fleet,
const HALF_MINUTE_BYTES: usize = 4 << 20;
/// and at once if this much does, as when a large log is first read.
const FOLD_BYTES: usize = 64 << 20;
/// While nothing can be written: how much may wait before readings lose their detail, and before points are refused.
const COARSE_BYTES: usize = 128 << 20;
pub const MAX_BYTES: usize = 512 << 20;
const MAX_WAITING_NEWS: usize = 100_000;
/// With less room than this, the disk would be full again at once.
const ROOM_BYTES: usize = 2 << 20;
/// Of each flush, so that upkeep never holds up the next recovery row for long.
const UPKEEP_TIME: Duration = Duration::from_secs(1);
/// The journal is moved into the file once it has this many pages,
const JOURNAL_PAGES: usize = 1000;
/// or about a minute's worth for a large fleet, whose recovery rows would otherwise each be copied.
const JOURNAL_PAGES_A_HOST: usize = 14;

pub struct DatabaseWriter {
    db: Connection,
    path: PathBuf,
    inode: u64,
    memory: Arc<Mutex<WriteBuffer>>,
    retention: Retention,
    /// When the last fold was.
    fold_time: Option<f64>,
    /// A write has failed, so the recovery rows have a hole that only a fold can mend.
    must_fold: bool,
    /// How much waited when readings last lost their detail.
    coarse_bytes: usize,
    /// The segments whose chunks may be due a rewrite, each with whether its run is over.
    to_compact: BTreeMap<SegmentId, bool>,
    is_expiry_due: bool,
    is_checked: bool,
}

impl DatabaseWriter {
    pub fn new(
        db: Connection,
        path: &Path,
        memory: Arc<Mutex<WriteBuffer>>,
        retention: Retention,
        is_checked: bool,
    ) -> io::Result<Self> {
        Ok(Self {
            db,
            path: path.into(),
            inode: path.metadata()?.ino(),
            memory,
            retention,
            fold_time: None,
            must_fold: false,
            coarse_bytes: 0,
            to_compact: BTreeMap::new(),
            is_expiry_due: true,
            is_checked,
        })
    }

    /// Makes what has been saved durable. A failure leaves it waiting for the next time.
    pub fn flush(&mut self, watched: &[HostId], now: f64) {
        self.size_journal(watched.len());
        let (bytes, last) = (self.memory.lock().newer.bytes, *self.fold_time.get_or_insert(now));
        let period = if bytes > HALF_MINUTE_BYTES { 30.0 } else { 60.0 };
        let is_fold_due = self.must_fold
            || bytes > FOLD_BYTES
            || now.div_euclid(period) != last.div_euclid(period);
        let written = if is_fold_due { self.fold_if_room(now) } else { self.append() };
        let result = written.and_then(|()| self.keep_up(watched, now));
        self.report(result.err());
    }

    /// Leaves everything in the tables, and in the one file if it can.
    pub fn close(&mut self) -> Result<(), StoreError> {
        self.fold(None)?;
        self.compact(Instant::now() + UPKEEP_TIME)?;
        if self.is_checked {
            self.db.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)")?;
        }
        Ok(())
    }

    /// From now on the journal may be moved into the file.
    pub fn note_sound(&mut self) {
        self.is_checked = true;
        self.size_journal(0);
    }

    /// Does all of `work`, or none.
    pub fn write<T>(
        &mut self,
        work: impl FnOnce(&Connection) -> rusqlite::Result<T>,
    ) -> Result<T, StoreError> {
        let attempt = || {
            let transaction = self.db.transaction()?;
            let value = work(&transaction)?;
            transaction.commit().map(|()| value)
        };
        attempt().map_err(
            |error| if is_lack_of_room(&error) { StoreError::NoRoom } else { error.into() },
        )
    }

    fn size_journal(&self, hosts: usize) {
        let pages = JOURNAL_PAGES.max(JOURNAL_PAGES_A_HOST * hosts) as i64;
        if self.is_checked {
            // If it fails, the last size holds.
            let _ = self.db.pragma_update(None, "wal_autocheckpoint", pages);
        }
    }

    fn append(&mut self) -> Result<(), StoreError> {
        let mut unwritten = std::mem::take(&mut self.memory.lock().unwritten);
        if unwritten.is_empty() {
            return Ok(());
        }
        let rows = std::mem::take(&mut unwritten.recovery);
        self.write_with(unwritten, |db| rows.iter().try_for_each(|row| recovery::append(db, row)))
    }

    fn fold_if_room(&mut self, now: f64) -> Result<(), StoreError> {
        if self.must_fold && try_room(&self.path).is_err() && self.is_in_place() {
            return Err(StoreError::NoRoom);
        }
        self.fold(Some(now))?;
        (self.fold_time, self.is_expiry_due) = (Some(now), true);
        Ok(())
    }

    /// With no time, nothing is left to wait.
    fn fold(&mut self, now: Option<f64>) -> Result<(), StoreError> {
        let mut memory = self.memory.lock();
        let newer = std::mem::take(&mut memory.newer);
        let unwritten = Unwritten { recovery: Vec::new(), ..std::mem::take(&mut memory.unwritten) };
        let busy = now.map(|now| StillChanging::of(&newer, now)).unwrap_or_default();
        Arc::make_mut(&mut memory.older).merge(newer);
        let pending = memory.older.clone();
        drop(memory);

        let left = self.write_with(unwritten, |db| fold::fold(db, &pending, &busy))?;
        self.to_compact.extend(pending.points.keys().map(|segment| (*segment, false)));
        let settled = pending.runs.iter().filter(|(id, _)| !left.runs.contains_key(*id));
        let ended = settled.filter_map(|(_, run)| run.as_ref()).filter(|run| !run.is_live);
        self.to_compact.extend(ended.flat_map(|run| &run.segments).map(|segment| (*segment, true)));
        let mut memory = self.memory.lock();
        (memory.folds, memory.older) = (memory.folds + 1, Arc::new(left));
        (self.must_fold, self.coarse_bytes) = (false, 0);
        Ok(())
    }

    /// Writes the hosts and the news in the same transaction as `work`.
    fn write_with<T>(
        &mut self,
        mut unwritten: Unwritten,
        work: impl FnOnce(&Connection) -> rusqlite::Result<T>,
    ) -> Result<T, StoreError> {
        let result = self.write(|db| {
            unwritten.hosts.iter().try_for_each(|(id, host)| hosts::put(db, *id, host))?;
            unwritten
                .news
                .iter()
                .try_for_each(|(host, time, news)| events::add(db, *host, *time, news))?;
            unwritten.deleted_runs.iter().try_for_each(|run| rows::delete_events(db, run))?;
            work(db)
        });
        if result.is_err() {
            let since = &mut self.memory.lock().unwritten;
            unwritten.hosts.append(&mut since.hosts);
            unwritten.news.append(&mut since.news);
            unwritten.deleted_runs.append(&mut since.deleted_runs);
            (*since, self.must_fold) = (unwritten, true);
        }
        result
    }

    fn keep_up(&mut self, watched: &[HostId], now: f64) -> Result<(), StoreError> {
        let compacted = self.compact(Instant::now() + UPKEEP_TIME);
        match self.expire(watched, now).and(compacted) {
            // All is saved so far. If the disk is full, the next flush says so.
            Err(StoreError::NoRoom) => Ok(()),
            result => result,
        }
    }

    fn expire(&mut self, watched: &[HostId], now: f64) -> Result<(), StoreError> {
        if !self.is_expiry_due {
            return Ok(());
        }
        let memory = self.memory.lock();
        let waiting =
            HashSet::from_iter(memory.older.runs.keys().chain(memory.newer.runs.keys()).cloned());
        let mut full_hosts = memory.health.full_hosts.clone();
        drop(memory);
        let (retention, deadline) = (self.retention, Instant::now() + UPKEEP_TIME);
        let mut expiry = expiry::Expiry { watched, waiting, deadline, expired: Vec::new() };
        let warning = self.write(|db| {
            expiry.expire(db, &Cutoffs::of(&retention, now))?;
            size_limit::enforce(db, &mut expiry, &mut full_hosts, retention.max_bytes, now)
        })?;
        self.is_expiry_due = expiry.is_late();
        let mut memory = self.memory.lock();
        memory.expired.append(&mut expiry.expired);
        if let Some(warning) = warning.as_ref().filter(|_| warning != memory.health.warning) {
            tracing::warn!("{warning}");
        }
        (memory.health.warning, memory.health.full_hosts) = (warning, full_hosts);
        Ok(())
    }

    fn compact(&mut self, deadline: Instant) -> Result<(), StoreError> {
        let mut due = std::mem::take(&mut self.to_compact);
        let result = self.write(|db| {
            while let Some((segment, is_over)) = due.pop_first() {
                chunks::compact(db, segment, is_over)?;
                if Instant::now() > deadline {
                    break;
                }
            }
            Ok(())
        });
        self.to_compact = due;
        result
    }

    fn is_in_place(&self) -> bool {
        fs::metadata(&self.path).is_ok_and(|file| file.ino() == self.inode)
    }

    fn report(&mut self, error: Option<StoreError>) {
        let path = self.path.display();
        let error = match error {
            _ if !self.is_in_place() => Some(format!(
                "{path} has been deleted or replaced, so nothing is being saved. Start the server again"
            )),
            Some(StoreError::NoRoom) => Some(format!(
                "the disk that holds {path} is full or takes no writes, so nothing is being saved. \
                 What is new is held in memory until there is room. Free some space"
            )),
            error => error.map(|error| error.to_string()),
        };
        let mut memory = self.memory.lock();
        match &error {
            _ if error == memory.health.error => {}
            Some(error) => tracing::error!("{error}"),
            None => tracing::info!("the disk has room again, and what was held in memory is saved"),
        }
        memory.health.error = error;
        if self.must_fold {
            let WriteBuffer { older, newer, unwritten, .. } = &mut *memory;
            let older = Arc::make_mut(older);
            older.merge(std::mem::take(newer));
            unwritten.recovery.clear();
            unwritten.news.drain(..unwritten.news.len().saturating_sub(MAX_WAITING_NEWS));
            unwritten.deleted_runs.truncate(MAX_WAITING_NEWS);
            if older.bytes > self.coarse_bytes + COARSE_BYTES {
                older.coarsen();
                self.coarse_bytes = older.bytes;
            }
        }
    }
}

/// Only writing shows a quota, which the count of free blocks does not.
fn try_room(beside: &Path) -> io::Result<()> {
    let mut file = tempfile::tempfile_in(beside.parent().unwrap_or(beside))?;
    file.write_all(&vec![0; ROOM_BYTES])
}
