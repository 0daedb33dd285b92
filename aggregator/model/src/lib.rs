//! The present state of the fleet, and every verdict on it. Reports and the time go into the
//! [`Model`], and [`Notice`]s for clients and [`changes`] for the store come out. It has no
//! database, task or clock.

pub mod alerts;
pub mod changes;
pub mod charts;
pub mod history;
mod hosts;
pub mod masking;
mod model;
mod notice;
pub mod phrases;
pub mod registry;
pub mod runs;
mod summary;
pub mod units;
mod verdicts;
pub mod why;

pub use self::{
    hosts::{Claim, ClaimedGpu, Enrolment, Faults, Hold, Session, Thresholds, by_reading, machine},
    model::{Audience, Event, Model},
    notice::{Form, Notice},
    registry::HostLogin,
    summary::with_storage_problems,
    verdicts::{LISTED_SECONDS, MAX_LISTED_RUNS, StallLimits},
};
