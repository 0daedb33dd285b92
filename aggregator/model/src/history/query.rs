//! What may be asked of history, and which tier answers.

use std::ops::Range;

use gpuwatch_proto::{GetHistoryRequest, TimeRange};

use super::{
    bucket::{Millis, TIERS, millis, seconds},
    figures::figure_names,
};
use crate::units;

pub(super) const MAX_POINTS: usize = 500_000;
pub(super) const MAX_STEPS: usize = 1000;
const MAX_PAGE: u32 = 10_000;
const DEFAULT_PAGE: u32 = 1000;
/// The start of the year 2200.
const LAST_TIME: f64 = 7_258_118_400.0;
/// The most times that a step is chosen to give.
const DEFAULT_TIMES: f64 = 1000.0;
const ROUND_STEPS: [u32; 10] = [0, 10, 30, 60, 300, 600, 3600, 10_800, 21_600, 43_200];
/// The shortest interval between readings.
const LEAST_STEP: f64 = 0.5;
const DAY: u32 = 86_400;

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum QueryError {
    #[error(
        "`since` must be before `until`, which by default is now, and both between 1970 and 2200"
    )]
    BadRange,
    #[error("{:?} is not one of the figures: {}", .0, figure_names().join(", "))]
    NoSuchFigure(String),
    #[error("a page holds at most {MAX_PAGE}. Ask for fewer, and follow next_page")]
    PageTooLarge,
    #[error(
        "that is more than the {MAX_POINTS} points that a reply holds. \
         Ask for a longer step, a shorter range or fewer figures"
    )]
    TooManyPoints,
    #[error(
        "readings that old are kept in steps of {}. Ask for a multiple of that, or a later start",
        units::step(*.0)
    )]
    TooFine(u32),
    #[error(
        "that is more steps than the {MAX_STEPS} that a reply holds, or too many for its rows. Ask for a longer step"
    )]
    TooManySteps,
}

pub struct Query {
    pub host: String,
    since: Option<f64>,
    until: f64,
    step_seconds: Option<u32>,
    pub(super) figures: Vec<String>,
}

/// How a query is answered.
#[derive(Clone, Copy, Debug)]
pub struct Plan {
    pub tier: usize,
    pub since: Millis,
    pub until: Millis,
    pub(super) step: Millis,
}

/// A page of events or of holdings.
pub struct PageQuery {
    /// All if empty.
    pub hosts: Vec<String>,
    pub range: Range<f64>,
    pub size: u32,
    /// The last row of the page before.
    pub after: Option<u64>,
}

impl Query {
    pub fn new(request: GetHistoryRequest, now: f64) -> Result<Self, QueryError> {
        let GetHistoryRequest { host, range, step_seconds, figures } = request;
        if let Some(unknown) = figures.iter().find(|it| !figure_names().contains(&it.as_str())) {
            return Err(QueryError::NoSuchFigure(unknown.clone()));
        }
        let (since, until) = (range.and_then(|range| range.since), checked(range, now)?.end);
        Ok(Self { host, since, until, step_seconds, figures })
    }

    /// The host's record starts at `first`, and each tier has lost nothing after its `whole_since`.
    pub fn plan(
        &self,
        first: Option<f64>,
        whole_since: [f64; TIERS.len()],
    ) -> Result<Plan, QueryError> {
        let since = self.since.or(first).unwrap_or(self.until).min(self.until);
        let is_whole = |tier: &usize| {
            *tier == TIERS.len() - 1 || whole_since[*tier] <= since.max(first.unwrap_or(self.until))
        };
        let whole_tiers = || (0..TIERS.len()).filter(is_whole);
        let plan = |step_seconds: u32| {
            let step = (Millis::from(step_seconds) * 1000).max(1);
            let tier = whole_tiers().rfind(|tier| step % TIERS[*tier] == 0)?;
            let (since, until) = (millis(since), millis(self.until) + step - 1);
            Some(Plan { tier, step, since: since - since % step, until: until - until % step })
        };
        let least = (self.until - since) / (DEFAULT_TIMES - 1.0);
        let days = (least / f64::from(DAY)).ceil().max(1.0) as u32 * DAY;
        let mut round = ROUND_STEPS.into_iter().chain([days]);
        let chosen = match self.step_seconds {
            Some(step) => plan(step),
            None => {
                round.find_map(|it| plan(it).filter(|_| f64::from(it).max(LEAST_STEP) >= least))
            }
        };
        let finest = || whole_tiers().next().map_or(0, |tier| seconds(TIERS[tier]) as u32);
        chosen.ok_or_else(|| QueryError::TooFine(finest()))
    }
}

impl PageQuery {
    pub fn new(
        hosts: Vec<String>,
        range: Option<TimeRange>,
        (size, after): (u32, Option<u64>),
        now: f64,
    ) -> Result<Self, QueryError> {
        let size = match size {
            0 => DEFAULT_PAGE,
            1..=MAX_PAGE => size,
            _ => return Err(QueryError::PageTooLarge),
        };
        Ok(Self { hosts, range: checked(range, now)?, size, after })
    }
}

pub(super) fn checked(range: Option<TimeRange>, now: f64) -> Result<Range<f64>, QueryError> {
    let TimeRange { since, until } = range.unwrap_or_default();
    let range = since.unwrap_or(0.0)..until.unwrap_or(now);
    let is_sound = 0.0 <= range.start && range.start < range.end && range.end <= LAST_TIME;
    is_sound.then_some(range).ok_or(QueryError::BadRange)
}
