//! The database. It takes the model's changes, and knows nothing of what they mean.
//!
//! Changes wait in [`memory`], where queries already see them. Every few seconds the [`writer`]
//! appends the new ones to the file as one recovery row, and once a minute it [`fold`]s all that
//! waits into the tables. What is still changing stays in memory, so that no page is written again
//! and again.

mod alerts;
mod archive;
mod backup;
mod db;
mod error;
mod expiry;
mod fold;
mod history;
mod memory;
mod pending;
mod runs;
mod size_limit;
mod store;
#[cfg(test)]
mod tests;
mod writer;

pub use self::{
    alerts::{SavedAlerts, UnsavedAlerts},
    archive::Archive,
    backup::back_up,
    db::open::{is_outdated, upgrade},
    error::StoreError,
    expiry::Retention,
    memory::Health,
    runs::points::CurveQuery,
    store::{Identities, Store},
};
