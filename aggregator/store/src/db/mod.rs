//! The SQLite file itself: opening it, upgrading it, and the encoding of its blobs.

pub mod blob;
pub mod format;
mod from_format_1;
pub mod open;
pub mod sql;
