//! The past: readings in tiers, events, and who held which GPU and how much. The [`recorder`]
//! makes [`entries`] of each change for the store, and the rest answers queries of what is stored.

mod bucket;
mod columns;
mod covered;
mod entries;
mod figures;
mod idle_period;
mod query;
mod recorder;
mod run_events;
mod usage;
mod usage_totals;

pub use self::{
    bucket::{Bucket, Cell, Millis, TIERS, millis, seconds},
    columns::Columns,
    covered::Covered,
    entries::{Held, HostHistory, News, UsageKey, add_holding},
    figures::{Unit, figure_names, label_and_unit},
    idle_period::IdlePeriod,
    query::{PageQuery, Query, QueryError},
    usage::{Holder, Tally},
    usage_totals::{UsageGpu, UsageQuery},
};
pub(crate) use self::{idle_period::is_occupied, recorder::Recorder, run_events::RunEvents};
