//! The SQLite file itself: opening and upgrading it, when to commit, and what to do on a full disk.

mod commits;
pub mod format;
pub mod open;
pub mod overlay;
pub mod sql;
pub mod writer;
