//! Answers queries from the tables and from what still waits in memory. It has connections of its
//! own, so a long query holds up no write. Every call blocks.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    path::Path,
    sync::Arc,
    thread,
    time::Duration,
};

use bytes::Bytes;
use gpuwatch_model::{
    changes::{LastLines, Points, RunRow, SegmentId, StoredHosts},
    history::{Covered, PageQuery, Query, QueryError, UsageQuery},
    registry::HostId,
    runs::Part,
};
use gpuwatch_proto::{
    GetHistoryResponse, GetUsageResponse, ListEventsResponse, ListHoldingsResponse, Point,
};
use itertools::Itertools;
use parking_lot::{Condvar, Mutex};
use rusqlite::{Connection, Params};

use crate::{
    alerts::{self, SavedAlerts},
    buffer::WriteBuffer,
    db::{
        blob, open,
        sql::{Sql, to_json},
    },
    error::StoreError,
    history::{events, holdings, hosts, packing::Readings, readings, usage},
    pending::Pending,
    runs::{
        columns::{Column, Columns},
        points::{self, CurveQuery},
        rows,
    },
};

/// One more than the server lets its clients use at once, so that the model never waits for one.
const CONNECTIONS: usize = 5;
const MAX_FOUND_RUNS: usize = 200;

type Result<T> = std::result::Result<T, StoreError>;

#[derive(Clone)]
pub struct Queries {
    memory: Arc<Mutex<WriteBuffer>>,
    /// They are opened at the start, so they go on working if the file is deleted.
    idle: Arc<(Mutex<Vec<Connection>>, Condvar)>,
    /// This process folds. If not, another may, and what is read twice is told by its index.
    has_writer: bool,
}

impl Queries {
    pub(crate) fn new(
        path: Option<&Path>,
        memory: Arc<Mutex<WriteBuffer>>,
        has_writer: bool,
    ) -> anyhow::Result<Self> {
        let connections = (0..if has_writer { CONNECTIONS } else { 1 }).map(|_| open::reader(path));
        let idle =
            Arc::new((Mutex::new(connections.collect::<anyhow::Result<_>>()?), Condvar::new()));
        Ok(Self { memory, idle, has_writer })
    }

    /// The names of all that are on record.
    pub fn host_names(&self) -> Result<Vec<String>> {
        self.read(|db| db.all("SELECT name FROM hosts ORDER BY name", [], |row| row.get(0)))
    }

    /// The logs of these hosts, and their runs that are alive or have been active `since`.
    pub fn hosts(&self, ids: &[HostId], since: f64) -> Result<StoredHosts> {
        let ids = BTreeSet::from_iter(ids.iter().copied());
        let is_wanted = |_: &str, run: &RunRow| {
            (run.is_live || run.last_active >= since) && run.hosts.iter().any(|it| ids.contains(it))
        };
        let recent = "(is_live = 1 OR is_live = 0 AND last_active >= ?1)
            AND EXISTS (SELECT 1 FROM json_each(hosts) WHERE value IN (SELECT value FROM json_each(?2)))";
        let runs = self
            .runs(recent, (since, to_json(&ids)), is_wanted)?
            .into_iter()
            .map(|run| run.record)
            .collect();
        let (mut logs, mut idle) = (Vec::new(), Vec::new());
        for &host in &ids {
            let waiting = |pending: &Pending| {
                let own = pending.logs.range((host, String::new())..(host + 1, String::new()));
                let own = own.map(|((_, path), log)| {
                    (path.clone(), log.as_ref().map(|log| log.record.clone()))
                });
                [(
                    Vec::from_iter(own),
                    pending.history.get(&host).and_then(|history| history.idle.clone()),
                )]
            };
            self.join(waiting, |db, waiting| {
                let (newer, periods): (Vec<_>, Vec<_>) = waiting.into_iter().unzip();
                let stored =
                    rows::logs(db, host)?.into_iter().map(|(path, record)| (path, Some(record)));
                let latest = BTreeMap::from_iter(stored.chain(newer.into_iter().flatten()));
                logs.extend(latest.into_values().flatten().map(|record| (host, record)));
                let periods = hosts::idle(db, host, periods.into_iter().flatten().last())?;
                idle.extend(periods.into_iter().map(|(gpu, period)| (host, gpu, period)));
                Ok(())
            })?;
        }
        Ok(StoredHosts { logs, runs, idle })
    }

    /// The latest runs whose ids start with `prefix`.
    pub fn runs_starting_with(&self, prefix: &str) -> Result<Vec<Bytes>> {
        self.starting_with(prefix).map(latest)
    }

    /// The names of the hosts that those runs were on.
    pub fn hosts_of_runs(&self, prefix: &str) -> Result<Vec<String>> {
        let ids =
            BTreeSet::from_iter(self.starting_with(prefix)?.into_iter().flat_map(|run| run.hosts));
        let sql = "SELECT name FROM hosts WHERE id IN (SELECT value FROM json_each(?))";
        self.read(|db| db.all(sql, [to_json(&ids)], |row| row.get(0)))
    }

    /// The latest runs that were on `host`, or that have `text` in a command, a path or an id.
    pub fn runs_like(&self, text: &str, host: Option<HostId>) -> Result<Vec<Bytes>> {
        let sql = format!(
            "instr(words, ?1) OR ?2 NOTNULL AND ?2 IN (SELECT value FROM json_each(hosts))
             ORDER BY last_active DESC LIMIT {MAX_FOUND_RUNS}"
        );
        let is_like = |_: &str, run: &RunRow| {
            run.words.contains(text) || host.is_some_and(|it| run.hosts.contains(&it))
        };
        self.runs(&sql, (text, host), is_like).map(latest)
    }

    pub fn curves(&self, query: &CurveQuery) -> Result<Vec<Vec<Point>>> {
        let parts = || query.curves.iter().flat_map(|(plan, _)| &plan.parts);
        let segments = BTreeSet::from_iter(parts().map(|part| part.segment));
        let series = BTreeSet::from_iter(parts().map(|part| part.series));
        let waiting = |pending: &Pending| {
            Vec::from_iter(segments.iter().flat_map(|id| columns(pending, *id).map(|it| (*id, it))))
        };
        self.join(waiting, |db, waiting| {
            let mut in_memory = HashMap::<_, Vec<Column>>::new();
            for (segment, columns) in waiting {
                let wanted = columns.unpack()?.into_iter().filter(|it| series.contains(&it.series));
                in_memory.entry(segment).or_default().extend(wanted);
            }
            points::read(db, query, &in_memory)
        })
    }

    /// The generation and the offset of the line that gave the point with this index in its curve.
    pub fn place(&self, part: &Part, index: u64, unsaved: &Points) -> Result<Option<(u32, u64)>> {
        self.join(
            |pending| Vec::from_iter(columns(pending, part.segment)),
            |db, waiting| {
                let index = index - part.first + part.stored.start;
                let mut columns: Vec<_> =
                    waiting.iter().map(Columns::unpack).flatten_ok().try_collect()?;
                columns.extend(Column::all(unsaved));
                points::place(db, part, index, columns)
            },
        )
    }

    pub fn last_lines(&self, segment: SegmentId) -> Result<Option<LastLines>> {
        let waiting = |pending: &Pending| pending.last_lines.get(&segment).cloned();
        self.join(waiting, |db, waiting| match waiting.last() {
            Some(packed) => blob::unpack(packed).map(Some),
            None => rows::last_lines(db, segment),
        })
    }

    pub fn history(
        &self,
        query: &Query,
    ) -> Result<std::result::Result<GetHistoryResponse, QueryError>> {
        // No host has the id 0, so all that follows finds nothing of an unknown one.
        let host = self.read(|db| hosts::find(db, &query.host))?.unwrap_or(0);
        self.join(
            |pending| readings_of(pending, host),
            |db, waiting| readings::read(db, host, &waiting, query),
        )
    }

    /// The time that a host's readings stand for, from `since` to `until`.
    pub fn covered(&self, host: HostId, range: (f64, f64)) -> Result<Covered> {
        self.join(
            |pending| readings_of(pending, host),
            |db, waiting| readings::covered(db, host, &waiting, range),
        )
    }

    pub fn usage(
        &self,
        query: &UsageQuery,
    ) -> Result<std::result::Result<GetUsageResponse, QueryError>> {
        let waiting = |pending: &Pending| {
            Vec::from_iter(pending.history.values().flat_map(|it| it.usage.clone()))
        };
        self.join(waiting, |db, waiting| usage::read(db, waiting, query))
    }

    pub fn events(&self, listing: &PageQuery) -> Result<ListEventsResponse> {
        self.read(|db| events::list(db, listing))
    }

    pub fn holdings(&self, listing: &PageQuery) -> Result<ListHoldingsResponse> {
        let ids = self.read(|db| hosts::ids(db, &listing.hosts))?;
        let waiting = |pending: &Pending| {
            Vec::from_iter(
                ids.iter()
                    .filter_map(|id| pending.history.get(id))
                    .flat_map(|it| it.holdings.clone()),
            )
        };
        self.join(waiting, |db, waiting| holdings::list(db, &ids, &waiting, listing))
    }

    pub fn alerts(&self) -> Result<SavedAlerts> {
        self.read(alerts::read)
    }

    fn starting_with(&self, prefix: &str) -> Result<Vec<RunRow>> {
        let sql =
            format!("id >= ?1 AND id < ?1 || 'g' AND instr(id, ?1) = 1 LIMIT {MAX_FOUND_RUNS}");
        self.runs(&sql, [prefix], |id, _| id.starts_with(prefix))
    }

    /// The runs that the query's `WHERE` finds, or that wait in memory and are `wanted`.
    fn runs(
        &self,
        sql: &str,
        parameters: impl Params,
        is_wanted: impl Fn(&str, &RunRow) -> bool,
    ) -> Result<Vec<RunRow>> {
        let waiting = |pending: &Pending| {
            let wanted = |id: &str, run: &Option<RunRow>| {
                run.as_ref().filter(|run| is_wanted(id, run)).cloned()
            };
            Vec::from_iter(pending.runs.iter().map(|(id, run)| (id.clone(), wanted(id, run))))
        };
        self.join(waiting, |db, waiting| {
            let stored =
                rows::runs(db, sql, parameters)?.into_iter().map(|(id, run)| (id, Some(run)));
            Ok(BTreeMap::from_iter(stored.chain(waiting)).into_values().flatten().collect())
        })
    }

    fn read<T>(&self, work: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T> {
        self.join(|_| None::<()>, |db, _| work(db))
    }

    /// Gives `work` the tables, and what `waiting` takes from memory at the same moment, oldest first.
    fn join<W: IntoIterator, T>(
        &self,
        waiting: impl Fn(&Pending) -> W,
        work: impl FnOnce(&Connection, Vec<W::Item>) -> rusqlite::Result<T>,
    ) -> Result<T> {
        let (idle, freed) = &*self.idle;
        let mut connections = idle.lock();
        freed.wait_while(&mut connections, |connections| connections.is_empty());
        let mut db = connections.pop().ok_or(StoreError::Closed)?;
        drop(connections);
        let attempt = || loop {
            let one_moment = db.transaction()?;
            let folds = one_moment.value::<i64>("SELECT folds FROM counters", [])?;
            let memory = self.memory.lock();
            if folds == Some(memory.folds) || !self.has_writer {
                let waiting =
                    waiting(&memory.older).into_iter().chain(waiting(&memory.newer)).collect();
                drop(memory);
                return work(&one_moment, waiting);
            }
            // A fold has been committed, and the writer is about to say so.
            drop(memory);
            thread::sleep(Duration::from_millis(1));
        };
        let result = attempt();
        idle.lock().push(db);
        freed.notify_one();
        Ok(result?)
    }
}

fn latest(mut runs: Vec<RunRow>) -> Vec<Bytes> {
    runs.sort_by(|a, b| b.last_active.total_cmp(&a.last_active));
    runs.into_iter().take(MAX_FOUND_RUNS).map(|run| run.record).collect()
}

fn columns(pending: &Pending, segment: SegmentId) -> impl Iterator<Item = Columns> {
    pending.points.get(&segment).into_iter().flat_map(|(_, columns)| columns).cloned()
}

fn readings_of(pending: &Pending, host: HostId) -> Vec<Readings> {
    pending.history.get(&host).map(|history| history.readings.clone()).unwrap_or_default()
}
