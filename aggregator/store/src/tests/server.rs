//! A model and a store, joined as the server joins them, with a clock that the test moves.

use std::{
    path::{Path, PathBuf},
    sync::mpsc,
    time::Duration,
};

use gpuwatch_core::gpu::free;
use gpuwatch_model::{
    Enrolment, Event, Faults, HostLogin, Model, Session, StallLimits, Thresholds,
    changes::SegmentId, registry::Registry, runs::RunTable,
};
use gpuwatch_proto::{GpuReading, GpuSample, Mode, Reading};
use rusqlite::{Connection, types::FromSql};
use tempfile::TempDir;

use super::{DAY, HOUR, START};
use crate::{KnownIds, Queries, Retention, Store, db::open, runs::chunks};

pub const RETENTION: Retention = Retention {
    tiers: [HOUR, 2.0 * DAY, 30.0 * DAY, 731.0 * DAY],
    events: 90.0 * DAY,
    runs: 90.0 * DAY,
    max_bytes: 100_000_000_000,
};
/// Its punctuation means something in a URI.
const FILE_NAME: &str = "odd? name#%.db";

pub struct Server {
    pub model: Model,
    pub store: Store,
    pub now: f64,
    pub retention: Retention,
    directory: TempDir,
}

impl Server {
    /// It watches "gpu1", which has the id 1.
    pub fn new() -> Self {
        let mut server = Self::with_files(|_| {});
        server.watch("gpu1", &[]);
        server
    }

    /// `prepare` is given the database's path before that is opened.
    pub fn with_files(prepare: impl FnOnce(&Path)) -> Self {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join(FILE_NAME);
        prepare(&path);
        let (model, store) = start(&path, RETENTION);
        Self { model, store, now: START, retention: RETENTION, directory }
    }

    pub fn path(&self) -> PathBuf {
        self.directory.path().join(FILE_NAME)
    }

    pub fn queries(&self) -> &Queries {
        self.store.queries()
    }

    pub fn watch(&mut self, host: &str, labels: &[&str]) {
        let ids = self.model.enrol(&[source(host)]);
        let stored = self.queries().hosts(&ids, 0.0).unwrap();
        self.model.load_hosts(&ids, stored, self.now);
        let labels = labels.iter().map(ToString::to_string).collect();
        self.apply(host, Event::Added(Enrolment { mode: Mode::Agent, labels, paused: false }));
        self.connect(host, 1, "");
    }

    pub fn connect(&mut self, host: &str, interval_seconds: u64, boot_id: &str) {
        let session = Session {
            interval: Duration::from_secs(interval_seconds),
            reads_gpus: true,
            boot_id: boot_id.into(),
            ..Session::default()
        };
        self.apply(host, Event::Session(session));
    }

    pub fn apply(&mut self, host: &str, event: Event) {
        self.model.apply(&source(host), event, self.now);
    }

    /// A reading, this many seconds after [`START`].
    pub fn read(&mut self, host: &str, second: f64, gpus: impl IntoIterator<Item = GpuReading>) {
        let number = |(index, gpu)| GpuReading { index: Some(index), ..gpu };
        let gpus = (0..).zip(gpus).map(number).collect();
        let gpus = Some(GpuSample { gpus, ..GpuSample::default() });
        self.now = START + second;
        self.apply(host, Event::Reading(Box::new(Reading { gpus, ..Reading::default() })));
    }

    pub fn save(&mut self) {
        self.store.save(self.model.take_changes(|_| false));
    }

    pub fn flush(&mut self) {
        self.save();
        let (done, written) = mpsc::channel();
        self.store.flush(self.model.watched_hosts(), self.now, move || done.send(()).unwrap());
        written.recv().unwrap();
    }

    /// Flushes in the next minute.
    pub fn fold(&mut self) {
        self.now += 60.0;
        self.flush();
    }

    /// Lets time pass until this long after [`START`]. By then nothing waits in memory.
    pub fn idle_until(&mut self, second: f64) {
        self.now = START + second - 180.0;
        (0..3).for_each(|_| self.fold());
        assert_eq!(self.store.health().error, None);
    }

    /// Starts again with no chance to write, and watches the same hosts.
    pub fn crash(&mut self) {
        let mut ids = self.model.watched_hosts();
        ids.sort();
        let names = Vec::from_iter(ids.iter().map(|id| self.model.registry.name(*id).to_owned()));
        (self.model, self.store) = start(&self.path(), self.retention);
        names.iter().for_each(|name| self.watch(name, &[]));
    }

    pub fn restart(&mut self) {
        self.save();
        self.store.close().unwrap();
        self.crash();
    }

    /// With 1, the database cannot grow, as on a full disk.
    pub fn limit_pages(&self, pages: i64) {
        let limit = move |db: &Connection| db.pragma_update(None, "max_page_count", pages);
        self.store.call(move |writer| writer.write(limit)).unwrap();
    }

    pub fn select<T: FromSql>(&self, sql: &str) -> T {
        let db = open::reader(Some(&self.path())).unwrap();
        db.query_row(sql, [], |row| row.get(0)).unwrap()
    }

    /// How many a segment's chunks hold.
    pub fn stored_points(&self, segment: SegmentId) -> u64 {
        let db = open::reader(Some(&self.path())).unwrap();
        let ids = chunks::newest_first(&db, segment).unwrap();
        let columns = ids.into_iter().flat_map(|id| chunks::read(&db, id).unwrap());
        columns.map(|column| column.points().unwrap().len() as u64).sum()
    }

    /// Those of the pages that are in use.
    pub fn used_bytes(&self) -> u64 {
        self.select::<i64>("SELECT sum(pgsize) FROM dbstat").cast_unsigned()
    }
}

fn source(host: &str) -> HostLogin {
    HostLogin { host: host.into(), login: host.into() }
}

fn start(path: &Path, retention: Retention) -> (Model, Store) {
    let (store, KnownIds { hosts, runs, last_id }) =
        Store::open(path, retention, &mut |_, _| {}, drop).unwrap();
    let free = free::Thresholds::default();
    let thresholds = Thresholds { free, held_after_seconds: 1800.0 };
    let limits = StallLimits { least_seconds: 300.0, confirms: true };
    let mut model = Model::new(thresholds, limits, Faults::default(), true);
    (model.registry, model.runs) = (Registry::new(hosts), RunTable::new(&runs, last_id));
    (model, store)
}
