//! The database. It takes the model's changes, and knows nothing of what they mean.
//!
//! Changes wait in a [`buffer`], where queries already see them. Every few seconds the [`writer`]
//! appends the new ones to the file as recovery rows, and about once a minute it [`fold`]s all that
//! waits into the tables. What is still changing stays in memory, so that no page is written again
//! and again.

mod alerts;
mod backup;
mod buffer;
mod db;
mod error;
mod expiry;
mod fold;
mod history;
mod pending;
mod queries;
mod recovery;
mod runs;
mod size_limit;
mod store;
#[cfg(test)]
mod tests;
mod writer;

pub use self::{
    alerts::{SavedAlerts, UnsavedAlerts},
    backup::back_up,
    buffer::StoreHealth,
    db::open::{is_outdated, upgrade},
    error::StoreError,
    expiry::Retention,
    queries::Queries,
    runs::points::CurveQuery,
    store::{KnownIds, Store},
};
