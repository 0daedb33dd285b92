//! Where writes go: to the disk or, while that is full, to an overlay in memory.
//!
//! Each call is committed at once while that is cheap. In a large fleet, many share a transaction.

use std::{
    io::{self, Write},
    path::{Path, PathBuf},
    time::Duration,
};

use rusqlite::{Connection, ErrorCode};
use tokio::sync::watch;

use super::{
    commits::Commits,
    overlay::{self, Access},
    sql::Sql,
};
use crate::{clock::steady, store::StoreError};

/// 512 MB. Past this, writes fail, and each link starts over from its last cursors.
const MAX_OVERLAY_PAGES: i64 = 125_000;
/// With less room than this, the disk would be full again at once.
const ROOM_BYTES: usize = 2 << 20;
/// SQLite's own default.
const LEAST_CACHE_KIBIBYTES: i64 = 2000;
const CACHE_KIBIBYTES_A_HOST: i64 = 64;

type Redo = Box<dyn Fn(&Connection) -> rusqlite::Result<()> + Send>;

pub struct Writer {
    db: Connection,
    /// `None` if `db` is itself in memory.
    path: Option<PathBuf>,
    overlay: Option<Connection>,
    trouble: watch::Sender<Option<String>>,
    /// The writes since the last commit. Their callers have gone on, so after a rollback they are done again.
    uncommitted: Vec<Redo>,
    commits: Commits,
}

impl Writer {
    pub fn new(db: Connection, path: Option<&Path>) -> Self {
        Self {
            db,
            path: path.map(Into::into),
            overlay: None,
            trouble: watch::Sender::new(None),
            uncommitted: Vec::new(),
            commits: Commits::default(),
        }
    }

    /// Why nothing is being saved.
    pub fn trouble(&self) -> watch::Receiver<Option<String>> {
        self.trouble.subscribe()
    }

    /// For runs and curves: all of `work`, or none. What the disk refuses is done again in memory.
    pub fn anywhere<T>(
        &mut self,
        work: impl Fn(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T, StoreError> {
        let commits = self.commits.is_due(self.uncommitted.len(), steady());
        let (value, has_written) = self.attempt_anywhere(&work, commits)?;
        if has_written && !commits {
            self.uncommitted.push(Box::new(move |db| work(db).map(drop)));
        }
        Ok(value)
    }

    /// How long until [`Self::commit`] is due, if anything awaits it.
    pub fn patience(&self) -> Option<Duration> {
        let is_open = !self.uncommitted.is_empty() || !self.current().is_autocommit();
        is_open.then(|| self.commits.wait(steady()))
    }

    pub fn commit(&mut self) -> Result<(), StoreError> {
        self.attempt_anywhere(&|_| Ok(()), true).map(drop)
    }

    /// For what its caller can hold on to. It first writes the overlay back, if there is room by now.
    pub fn on_disk<T>(
        &mut self,
        work: impl Fn(&Connection) -> rusqlite::Result<T>,
    ) -> Result<T, StoreError> {
        self.commit()?;
        if let (Some(overlay), Some(path)) = (&mut self.overlay, &self.path) {
            if try_room(path).is_err() || overlay::write_back(overlay).is_err() {
                return Err(StoreError::NoRoom);
            }
            self.overlay = None;
        }
        // Unlike points, readings cannot be read again after a power cut.
        self.db.pragma_update(None, "synchronous", "FULL")?;
        let result = self.attempt(&work, true).map(|(value, _)| value);
        self.db.pragma_update(None, "synchronous", "NORMAL")?;
        match result {
            Err(error) if self.overflow(&error) => return Err(StoreError::NoRoom),
            Ok(_) if self.trouble.send_replace(None).is_some() => {
                tracing::info!("the disk has room again, and what was held in memory is saved");
            }
            _ => {}
        }
        Ok(result?)
    }

    /// Leaves everything in the one file.
    pub fn checkpoint(&mut self) -> Result<(), StoreError> {
        self.commit()?;
        Ok(self.db.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)")?)
    }

    /// Makes room for the pages that this many hosts change between two commits.
    pub fn expect_hosts(&self, hosts: usize) -> rusqlite::Result<()> {
        let kibibytes = LEAST_CACHE_KIBIBYTES + CACHE_KIBIBYTES_A_HOST * hosts as i64;
        self.db.pragma_update(None, "cache_size", -kibibytes)
    }

    #[cfg(test)]
    pub fn pretend_that_commits_are_slow(&mut self) {
        self.commits.note(Duration::ZERO..steady() + Duration::from_secs(60));
    }

    fn current(&self) -> &Connection {
        self.overlay.as_ref().unwrap_or(&self.db)
    }

    fn attempt_anywhere<T>(
        &mut self,
        work: &dyn Fn(&Connection) -> rusqlite::Result<T>,
        commits: bool,
    ) -> Result<(T, bool), StoreError> {
        match self.attempt(work, commits) {
            Err(error) if self.overflow(&error) => Ok(self.attempt(work, commits)?),
            result => Ok(result?),
        }
    }

    /// Also says whether `work` wrote anything. A failure rolls back the whole transaction.
    fn attempt<T>(
        &mut self,
        work: &dyn Fn(&Connection) -> rusqlite::Result<T>,
        commits: bool,
    ) -> rusqlite::Result<(T, bool)> {
        let db = self.overlay.as_ref().unwrap_or(&self.db);
        let mut steps = || {
            if db.is_autocommit() {
                db.run("BEGIN", ())?;
                self.uncommitted.iter().try_for_each(|redo| redo(db))?;
            }
            let before = db.total_changes();
            let value = work(db)?;
            if commits {
                let began = steady();
                db.run("COMMIT", ())?;
                self.commits.note(began..steady());
                self.uncommitted.clear();
            }
            Ok((value, db.total_changes() != before))
        };
        steps().inspect_err(|_| {
            // Some errors have rolled it back already.
            let _ = db.run("ROLLBACK", ());
        })
    }

    /// Starts an overlay, if that is the answer to `error`.
    fn overflow(&mut self, error: &rusqlite::Error) -> bool {
        let overlay = self.overlay_for(error);
        overlay.map(|overlay| self.overlay = Some(overlay)).is_some()
    }

    fn overlay_for(&self, error: &rusqlite::Error) -> Option<Connection> {
        let path = self.path.as_deref().filter(|_| self.overlay.is_none())?;
        let problem = match error.sqlite_error_code()? {
            ErrorCode::DiskFull => "is full",
            ErrorCode::SystemIoFailure => "takes no writes, as when a quota is used up",
            _ => return None,
        };
        let overlay = overlay::open(Some(path), Access::WriteBack).ok()?;
        overlay.pragma_update(None, "max_page_count", MAX_OVERLAY_PAGES).ok()?;
        let trouble = format!(
            "the disk that holds {} {problem}, so nothing is being saved. \
             What is new is held in memory until there is room. Free some space",
            path.display()
        );
        if self.trouble.send_replace(Some(trouble.clone())).is_none() {
            tracing::error!("{trouble}");
        }
        Some(overlay)
    }
}

/// Only writing shows a quota, which the count of free blocks does not.
fn try_room(beside: &Path) -> io::Result<()> {
    let mut file = tempfile::tempfile_in(beside.parent().unwrap_or(beside))?;
    file.write_all(&vec![0; ROOM_BYTES])
}
