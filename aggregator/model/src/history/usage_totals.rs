//! Sums [`usage`](super::usage) up, for one question.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
};

use gpuwatch_proto::{GetUsageRequest, GetUsageResponse, Grouping, Usage};

use super::{
    query::{MAX_STEPS, QueryError, checked},
    usage::{Holder, Tally},
};

/// Of all the rows together.
const MAX_CELLS: usize = 500_000;
const HOUR_SECONDS: f64 = 3600.0;
const JOULES_IN_A_KWH: f64 = 3.6e6;

pub struct UsageQuery {
    /// All if empty.
    pub hosts: Vec<String>,
    /// The GPUs of these count towards coverage even if they have no reading in the range.
    pub expected_hosts: Vec<String>,
    since: Option<f64>,
    until: f64,
    now: f64,
    by: Grouping,
    step_hours: u32,
}

/// A GPU on record.
pub struct UsageGpu {
    pub id: i64,
    pub host: String,
    pub model: Option<String>,
    pub labels: Vec<String>,
}

pub struct UsageTotals {
    pub hours: Range<i64>,
    until: f64,
    by: Grouping,
    step_hours: i64,
    rows: BTreeMap<Option<String>, Row>,
    total: Row,
}

#[derive(Default)]
struct Row {
    gpus: BTreeSet<i64>,
    whole: Sums,
    steps: BTreeMap<i64, Sums>,
}

#[derive(Clone, Copy, Default)]
struct Sums {
    all: Tally,
    held: Tally,
}

impl UsageQuery {
    pub fn new(
        request: GetUsageRequest,
        expected_hosts: Vec<String>,
        now: f64,
    ) -> Result<Self, QueryError> {
        let by =
            Some(request.by()).filter(|by| *by != Grouping::Unspecified).unwrap_or(Grouping::User);
        let GetUsageRequest { hosts, range, step_hours, .. } = request;
        let (since, until) = (range.and_then(|range| range.since), checked(range, now)?.end);
        Ok(Self { hosts, expected_hosts, since, until, now, by, step_hours })
    }

    /// The books start in `first_hour`.
    pub fn open(&self, first_hour: Option<i64>) -> Result<UsageTotals, QueryError> {
        let until = ((self.until / HOUR_SECONDS).ceil() * HOUR_SECONDS).min(self.now);
        let last = (until / HOUR_SECONDS).ceil() as i64;
        let first = self
            .since
            .map(|since| (since / HOUR_SECONDS) as i64)
            .or(first_hour)
            .unwrap_or(last - 1);
        let (rows, total) = Default::default();
        let account = UsageTotals {
            hours: first..last,
            until,
            by: self.by,
            step_hours: self.step_hours.into(),
            rows,
            total,
        };
        match account.steps().count() {
            _ if account.hours.is_empty() => Err(QueryError::BadRange),
            ..=MAX_STEPS => Ok(account),
            _ => Err(QueryError::TooManySteps),
        }
    }
}

impl UsageTotals {
    /// Counts a GPU's time as to be covered.
    pub fn expect(&mut self, gpu: &UsageGpu) {
        self.total.gpus.insert(gpu.id);
        for name in self.names(gpu, &Holder::Nobody) {
            self.rows.entry(name).or_default().gpus.insert(gpu.id);
        }
    }

    pub fn add(&mut self, gpu: &UsageGpu, hour: i64, holder: &Holder, tally: Tally) {
        let step = (hour - self.hours.start).checked_div(self.step_hours);
        let add_to = |row: &mut Row| {
            row.gpus.insert(gpu.id);
            for sums in
                [&mut row.whole].into_iter().chain(step.map(|it| row.steps.entry(it).or_default()))
            {
                sums.all += tally;
                sums.held += if *holder == Holder::Nobody { Tally::default() } else { tally };
            }
        };
        add_to(&mut self.total);
        for name in self.names(gpu, holder) {
            add_to(self.rows.entry(name).or_default());
        }
    }

    pub fn close(self) -> Result<GetUsageResponse, QueryError> {
        if self.rows.len() * self.steps().count() > MAX_CELLS {
            return Err(QueryError::TooManySteps);
        }
        let mut rows = Vec::from_iter(self.rows.iter().map(|(name, row)| {
            // Where the readings are missing, nobody can say whose time it was.
            let basis = if self.by == Grouping::User { &self.total } else { row };
            Usage { name: name.clone(), ..self.usage(row, basis) }
        }));
        rows.sort_by(|a, b| b.held_hours().total_cmp(&a.held_hours()));
        let Sums { all, held } = self.total.whole;
        Ok(GetUsageResponse {
            since: self.hours.start as f64 * HOUR_SECONDS,
            until: self.until,
            by: self.by.into(),
            rows,
            total: Some(self.usage(&self.total, &self.total)),
            unheld_kwh: (all.metered_seconds > 0.0)
                .then(|| rounded((all.joules - held.joules) / JOULES_IN_A_KWH)),
        })
    }

    /// The rows that some time counts under.
    fn names(&self, gpu: &UsageGpu, holder: &Holder) -> Vec<Option<String>> {
        match (self.by, holder) {
            (Grouping::Host, _) => vec![Some(gpu.host.clone())],
            (Grouping::Model, _) => vec![gpu.model.clone()],
            (Grouping::Label, _) if gpu.labels.is_empty() => vec![None],
            (Grouping::Label, _) => gpu.labels.iter().cloned().map(Some).collect(),
            (_, Holder::User(name)) => vec![name.clone()],
            (_, Holder::Nobody) => Vec::new(),
        }
    }

    /// The first hour of each, and only one more than can be allowed.
    fn steps(&self) -> impl Iterator<Item = i64> + use<> {
        let limit = if self.step_hours == 0 { 0 } else { MAX_STEPS + 1 };
        self.hours.clone().step_by(self.step_hours.max(1) as usize).take(limit)
    }

    /// `basis` is the row that coverage goes by.
    fn usage(&self, row: &Row, basis: &Row) -> Usage {
        let gpu_seconds = |hours: Range<i64>| {
            let end = (hours.end as f64 * HOUR_SECONDS).min(self.until);
            basis.gpus.len() as f64 * (end - hours.start as f64 * HOUR_SECONDS)
        };
        let steps = self.steps().zip(0..).map(|(hour, step)| {
            let [sums, covered] =
                [row, basis].map(|it| it.steps.get(&step).copied().unwrap_or_default());
            sums.usage(covered.all, gpu_seconds(hour..hour + self.step_hours))
        });
        Usage {
            steps: steps.collect(),
            ..row.whole.usage(basis.whole.all, gpu_seconds(self.hours.clone()))
        }
    }
}

impl Sums {
    /// Of `gpu_seconds`, the readings have `covered`.
    fn usage(self, covered: Tally, gpu_seconds: f64) -> Usage {
        let Self { all, held } = self;
        let has_readings = covered.seconds > 0.0;
        // A user who held nothing in a stretch with readings has used nothing.
        let is_known = |known: f64, of: f64| has_readings && (known > 0.0 || of == 0.0);
        Usage {
            held_hours: has_readings.then(|| rounded(held.seconds / HOUR_SECONDS)),
            active_hours: is_known(held.rated_seconds, held.seconds)
                .then(|| rounded(held.active_seconds / HOUR_SECONDS)),
            kwh: is_known(all.metered_seconds, all.seconds)
                .then(|| rounded(all.joules / JOULES_IN_A_KWH)),
            coverage: if has_readings {
                rounded(covered.seconds / gpu_seconds).min(1.0)
            } else {
                0.0
            },
            power_coverage: (all.seconds > 0.0).then(|| rounded(all.metered_seconds / all.seconds)),
            ..Usage::default()
        }
    }
}

/// Hides what is left over from adding up fractions.
fn rounded(value: f64) -> f64 {
    (value * 1e9).round().abs() / 1e9
}
