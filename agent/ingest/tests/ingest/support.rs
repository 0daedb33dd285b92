use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use gpuwatch_ingest::{Clock, Ingest, Point, Rules, Summary};

/// 2026-12-25 12:00 UTC, after every timestamp in the cases.
pub const CLOCK: Clock = Clock { now: 1_798_200_000.0, utc_offset: 0 };

#[derive(Clone, Debug, PartialEq)]
pub struct OwnedPoint {
    pub name: String,
    /// As text, so that NaN equals NaN.
    pub value: String,
    pub step: Option<u64>,
    pub epoch: Option<f64>,
    pub time: Option<f64>,
    pub offset: u64,
}

/// An ingest, and all the points that it has given.
pub struct Reading {
    pub ingest: Ingest,
    pub points: Vec<OwnedPoint>,
}

impl Reading {
    pub fn new() -> Self {
        Self::with_rules(Rules::default())
    }

    pub fn with_rules(rules: Rules) -> Self {
        Reading { ingest: Ingest::new(Arc::new(rules)), points: Vec::new() }
    }

    pub fn of(log: impl AsRef<[u8]>) -> Self {
        let mut reading = Self::new();
        reading.feed(log).finish();
        reading
    }

    pub fn feed(&mut self, bytes: impl AsRef<[u8]>) -> &mut Self {
        self.ingest.feed(bytes.as_ref(), CLOCK, &mut |point| self.points.push(own(point)));
        self
    }

    pub fn finish(&mut self) -> &mut Self {
        self.ingest.finish(CLOCK, &mut |point| self.points.push(own(point)));
        self
    }

    pub fn summary(&self) -> Summary {
        self.ingest.summary()
    }

    /// Takes the points so far, each as `name=value` or `name=value@step`.
    pub fn take(&mut self) -> Vec<String> {
        let brief = |point: OwnedPoint| {
            let step = point.step.map(|step| format!("@{step}")).unwrap_or_default();
            format!("{}={}{step}", point.name, point.value)
        };
        self.points.drain(..).map(brief).collect()
    }
}

fn own(point: Point) -> OwnedPoint {
    let Point { name, value, step, epoch, time, offset } = point;
    OwnedPoint { name: name.to_owned(), value: value.to_string(), step, epoch, time, offset }
}

/// The path and the bytes of every log under `tests/logs`.
pub fn case_logs() -> Vec<(PathBuf, Vec<u8>)> {
    let entries = |folder: &Path| {
        let listing = fs::read_dir(folder).expect("the folder of cases is readable");
        listing.map(|entry| entry.expect("the folder of cases is readable").path())
    };
    let mut paths: Vec<PathBuf> =
        entries(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/logs"))
            .filter(|path| path.is_dir())
            .flat_map(|folder| entries(&folder).collect::<Vec<_>>())
            .filter(|path| path.extension().is_some_and(|extension| extension == "log"))
            .collect();
    paths.sort();
    paths
        .into_iter()
        .map(|path| (path.clone(), fs::read(path).expect("the case is readable")))
        .collect()
}
